//! The App: its key, its installations and their tokens.

use std::sync::LazyLock;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::rest::{Answer, Answered, answer, found, refusal, require};
use super::{Call, FakeGitHub, OWNER_ID, REPOSITORY_ID, RsaKey, State, Token};
use crate::support::REPOSITORY;

pub(crate) const APP_ID: u64 = 12;
pub(crate) const BOT: &str = "checkpost[bot]";
pub(crate) const WEBHOOK_SECRET: &str = "between the fake and the server";
pub(crate) const CLIENT_SECRET: &str = "known to the server alone";
const GRANTED: [&str; 6] =
    ["actions:write", "checks:write", "contents:write", "issues:write", "metadata:read", "pull_requests:write"];
static APP_KEY: LazyLock<RsaKey> = LazyLock::new(RsaKey::generate);

#[derive(Clone)]
pub(crate) struct Repository {
    pub(crate) id: i64,
    pub(crate) owner_id: i64,
    pub(crate) name: String,
    pub(crate) is_private: bool,
}

impl Repository {
    pub(super) fn shop() -> Self {
        Self { id: REPOSITORY_ID, owner_id: OWNER_ID, name: REPOSITORY.into(), is_private: true }
    }

    pub(crate) fn json(&self) -> Value {
        let owner = json!({"id": self.owner_id, "login": self.name.split('/').next()});
        json!({"id": self.id, "full_name": self.name, "private": self.is_private, "default_branch": "main", "owner": owner})
    }
}

#[derive(Clone)]
pub(crate) struct Installation {
    pub(crate) account: Value,
    pub(crate) repository_ids: Vec<i64>,
    pub(crate) is_suspended: bool,
}

impl FakeGitHub {
    pub(crate) fn app_key(&self) -> &str {
        &APP_KEY.pem
    }

    /// On the owner of the first repository.
    pub(crate) fn install(&self, id: i64, repository_ids: &[i64]) {
        let repositories: Vec<_> = repository_ids.iter().map(|id| self.repository(*id)).collect();
        let account = repositories[0]["owner"].clone();
        self.state().installations.insert(
            id,
            Installation { account: account.clone(), repository_ids: repository_ids.into(), is_suspended: false },
        );
        self.deliver(
            "installation",
            json!({"action": "created", "installation": {"id": id, "account": account}, "repositories": repositories}),
        )
        .unwrap();
    }

    pub(crate) fn repository(&self, id: i64) -> Value {
        self.state().repositories.iter().find(|it| it.id == id).unwrap().json()
    }
}

impl State {
    pub(super) fn usable_installation(&self, id: i64) -> Result<Installation, Answer> {
        let installation = found(self.installations.get(&id))?.clone();
        if installation.is_suspended {
            Err(refusal(403, "This installation has been suspended"))
        } else {
            Ok(installation)
        }
    }

    pub(super) fn app(&mut self, call: &Call, path: &[&str]) -> Answered {
        if let ["app-manifests", "code-from-the-page", "conversions"] = path {
            let html_url = format!("{}/apps/checkpost", self.url);
            return answer(
                201,
                json!({"id": APP_ID, "html_url": html_url, "pem": APP_KEY.pem, "webhook_secret": WEBHOOK_SECRET, "client_secret": CLIENT_SECRET}),
            );
        }
        let token = jsonwebtoken::decode::<Value>(
            call.credential(),
            &DecodingKey::from_jwk(&APP_KEY.public()).unwrap(),
            &Validation::new(Algorithm::RS256),
        );
        let is_short = |claims: &Value| claims["exp"].as_i64() <= Some(jiff::Timestamp::now().as_second() + 600);
        if !token.is_ok_and(|it| {
            it.claims["iss"].to_string().trim_matches('"') == APP_ID.to_string() && is_short(&it.claims)
        }) {
            return Err(refusal(401, "A JSON web token could not be decoded"));
        }
        match (call.method.as_str(), &path[1..]) {
            ("GET", []) => answer(200, json!({"id": APP_ID, "slug": "checkpost", "client_id": "client"})),
            ("GET", ["installations", id]) => {
                let installation = found(self.installations.get(&id.parse().unwrap()))?;
                answer(
                    200,
                    json!({"account": installation.account, "suspended_at": installation.is_suspended.then_some("2027-01-01T00:00:00Z")}),
                )
            }
            ("POST", ["installations", id, "access_tokens"]) => self.mint(id.parse().unwrap(), &call.json()),
            (_, ["hook", "deliveries", rest @ ..]) => self.past_deliveries(call, rest),
            _ => found(None),
        }
    }

    fn mint(&mut self, id: i64, request: &Value) -> Answered {
        let installation = self.usable_installation(id)?;
        let asked = request["permissions"]
            .as_object()
            .map(|it| it.iter().map(|(name, level)| format!("{name}:{}", level.as_str().unwrap())).collect());
        let granted = Token { permissions: GRANTED.map(String::from).into(), ..Token::default() };
        let permissions: Vec<String> = asked.unwrap_or(granted.permissions.clone());
        require(
            permissions.iter().all(|it| granted.needs(&[it]).is_ok()),
            "The permissions requested are not granted to this installation.",
        )?;
        let repository_ids: Option<Vec<i64>> = serde_json::from_value(request["repository_ids"].clone()).unwrap();
        require(
            repository_ids.iter().flatten().all(|id| installation.repository_ids.contains(id)),
            "A repository is not accessible.",
        )?;
        let token =
            self.issue(Token { login: BOT.into(), permissions, installation: Some(id), repository_ids, user_id: 0 });
        answer(201, json!({"token": token}))
    }
}
