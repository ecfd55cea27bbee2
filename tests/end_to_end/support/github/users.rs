//! People: signing in, and what their own tokens reach.

use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use checkpost_protocol::random_hex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::rest::{Answered, answer, found};
use super::{CLIENT_SECRET, Call, FakeGitHub, OWNER_ID, State, Token};

#[derive(Clone, Default)]
pub(crate) struct User {
    /// In the shop's organization: `admin` or `member`.
    pub(crate) role: Option<&'static str>,
    /// Each repository's id, and whether they may push to it.
    pub(crate) repositories: Vec<(i64, bool)>,
}

impl FakeGitHub {
    /// As when a user revokes the App.
    pub(crate) fn revoke_tokens_of(&self, user_id: i64) {
        self.state().tokens.retain(|_, token| token.user_id != user_id);
    }
}

impl State {
    pub(super) fn authorize(&mut self, call: &Call) -> Response {
        let code = random_hex::<10>();
        self.oauth_codes.insert(code.clone(), (self.at_the_browser, call.parameter("code_challenge").unwrap()));
        Redirect::to(&format!("{}?code={code}&state={}", self.callback_url, call.parameter("state").unwrap()))
            .into_response()
    }

    pub(super) fn exchange_code(&mut self, call: &Call) -> Answered {
        let request = call.json();
        let proof = base64::engine::general_purpose::URL_SAFE_NO_PAD
            .encode(Sha256::digest(request["code_verifier"].as_str().unwrap()));
        match self.oauth_codes.remove(request["code"].as_str().unwrap()) {
            Some((user_id, challenge)) if challenge == proof && request["client_secret"] == CLIENT_SECRET => answer(
                200,
                json!({"access_token": self.issue(Token { login: format!("user-{user_id}"), user_id, ..Token::default() })}),
            ),
            _ => answer(200, json!({"error": "bad_verification_code"})),
        }
    }

    pub(super) fn for_users(&self, call: &Call, token: &Token, path: &[&str]) -> Answered {
        let user = self.users.get(&token.user_id).cloned().unwrap_or_default();
        let reached = |installation: &super::Installation| -> Vec<Value> {
            let owns = user.role == Some("admin") || installation.account["id"] == token.user_id;
            let line = |it: &super::Repository| {
                let may_push =
                    user.repositories.iter().find(|(id, _)| *id == it.id).map(|it| it.1).or(owns.then_some(true))?;
                let mut line = it.json();
                line["permissions"] = json!({"admin": owns, "push": may_push, "pull": true});
                Some(line)
            };
            self.repositories
                .iter()
                .filter(|it| installation.repository_ids.contains(&it.id))
                .filter_map(line)
                .collect()
        };
        match path {
            ["installations"] => {
                let own = self.installations.iter().filter(|(_, it)| !reached(it).is_empty());
                self.paged_under(
                    "installations",
                    call,
                    own.map(|(id, it)| json!({"id": id, "account": it.account})).collect(),
                )
            }
            ["installations", id, "repositories"] => {
                self.paged_under("repositories", call, reached(found(self.installations.get(&id.parse().unwrap()))?))
            }
            ["memberships", "orgs", "acme"] => {
                answer(200, json!({"state": "active", "role": found(user.role)?, "organization": {"id": OWNER_ID}}))
            }
            _ => found(None),
        }
    }
}
