//! Routes, tokens' permissions, and paging.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Call, State, Token};

pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) body: Value,
    next_page: Option<String>,
}

pub(super) type Answered = Result<Answer, Answer>;

pub(super) fn answer(status: u16, body: Value) -> Answered {
    Ok(Answer { status, body, next_page: None })
}

pub(super) fn refusal(status: u16, message: &str) -> Answer {
    Answer { status, body: json!({"message": message}), next_page: None }
}

pub(super) fn require(holds: bool, message: &str) -> Result<(), Answer> {
    holds.then_some(()).ok_or_else(|| refusal(422, message))
}

pub(super) fn found<T>(thing: Option<T>) -> Result<T, Answer> {
    thing.ok_or_else(|| refusal(404, "Not Found"))
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let link = self.next_page.map(|url| [("link", format!("<{url}>; rel=\"next\""))]);
        let body = if self.body.is_null() { String::new() } else { self.body.to_string() };
        (http::StatusCode::from_u16(self.status).unwrap(), link, [("content-type", "application/json")], body)
            .into_response()
    }
}

impl Token {
    /// Any one of `permissions` will do, and to write includes to read.
    pub(super) fn needs(&self, permissions: &[&str]) -> Result<(), Answer> {
        let has = |wanted: &&str| {
            self.permissions.iter().any(|held| held == wanted || *held == wanted.replace(":read", ":write"))
        };
        permissions.iter().any(has).then_some(()).ok_or_else(|| refusal(403, "Resource not accessible by integration"))
    }

    pub(super) fn user(&self) -> Value {
        json!({"id": self.user_id, "login": self.login, "type": if self.login.ends_with("[bot]") { "Bot" } else { "User" }})
    }
}

impl State {
    pub(super) fn rest(&mut self, call: &Call, path: &str) -> Answered {
        if call.header("user-agent").is_empty() {
            return Err(refusal(403, "Please make sure your request has a User-Agent header"));
        }
        let path: Vec<_> = path.split('/').skip(1).collect();
        if matches!(path[0], "app" | "app-manifests") {
            return self.app(call, &path);
        }
        let token = self.tokens.get(call.credential()).cloned().ok_or_else(|| refusal(401, "Bad credentials"))?;
        let installation = token.installation.map(|id| self.usable_installation(id)).transpose()?;
        match (call.method.as_str(), &path[..]) {
            ("GET", ["installation", "repositories"]) => {
                let selected = found(installation)?.repository_ids;
                let repositories =
                    self.repositories.iter().filter(|it| selected.contains(&it.id)).map(|it| it.json()).collect();
                self.paged_under("repositories", call, repositories)
            }
            ("GET", ["user"]) if token.user()["type"] == "User" => answer(200, token.user()),
            ("GET", ["user"]) => Err(refusal(403, "Resource not accessible by integration")),
            ("GET", ["user", rest @ ..]) => self.for_users(call, &token, rest),
            (_, ["repos", owner, name, rest @ ..]) => {
                let id = found(self.repositories.iter().find(|it| it.name == format!("{owner}/{name}")))?.id;
                let limits = [token.repository_ids.clone(), installation.map(|it| it.repository_ids)];
                found(limits.iter().flatten().all(|ids| ids.contains(&id)).then_some(()))?;
                let access = if call.method == "GET" { "read" } else { "write" };
                match rest {
                    ["collaborators" | "git", ..] | ["pulls"] => self.for_agents(call, &token, rest),
                    ["issues", ..] if token.needs(&["issues:write"]).is_ok() => self.pull_requests(call, &token, rest),
                    ["pulls" | "issues", ..] => token
                        .needs(&[&format!("pull_requests:{access}")])
                        .and_then(|()| self.pull_requests(call, &token, rest)),
                    ["actions", rest @ ..] => {
                        token.needs(&[&format!("actions:{access}")]).and_then(|()| self.actions(call, &token, rest))
                    }
                    _ => token.needs(&[&format!("checks:{access}")]).and_then(|()| self.checks(call, id, rest)),
                }
            }
            _ => found(None),
        }
    }

    pub(super) fn paged_under(&self, key: &str, call: &Call, items: Vec<Value>) -> Answered {
        let total = items.len();
        self.paged(call, items).map(|page| Answer { body: json!({"total_count": total, key: page.body}), ..page })
    }

    pub(super) fn paged(&self, call: &Call, items: Vec<Value>) -> Answered {
        let number = |name, default| call.parameter(name).map_or(default, |text| text.parse::<usize>().unwrap());
        let key = if call.path.ends_with("/deliveries") { "cursor" } else { "page" };
        let (size, page) = (number("per_page", 30).min(100), number(key, 1));
        let others: String = call
            .query
            .split('&')
            .filter(|it| !it.is_empty() && !it.starts_with(key))
            .flat_map(|it| [it, "&"])
            .collect();
        let next_page =
            (items.len() > size * page).then(|| format!("{}{}?{others}{key}={}", self.url, call.path, page + 1));
        Ok(Answer { status: 200, body: items.into_iter().skip(size * (page - 1)).take(size).collect(), next_page })
    }
}
