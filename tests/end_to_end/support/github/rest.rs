//! Routes, tokens' permissions, and paging.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Call, State, Token};
use crate::support::REPOSITORY;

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
        json!({"login": self.login, "type": if self.login.ends_with("[bot]") { "Bot" } else { "User" }})
    }
}

impl State {
    pub(super) fn rest(&mut self, call: &Call, path: &str) -> Answered {
        if call.header("user-agent").is_empty() {
            return Err(refusal(403, "Please make sure your request has a User-Agent header"));
        }
        let token = self.tokens.get(call.credential()).cloned().ok_or_else(|| refusal(401, "Bad credentials"))?;
        match (call.method.as_str(), &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", ["user"]) if token.user()["type"] == "User" => answer(200, token.user()),
            ("GET", ["user"]) => Err(refusal(403, "Resource not accessible by integration")),
            (_, ["repos", owner, name, rest @ ..]) if format!("{owner}/{name}") == REPOSITORY => {
                self.pull_requests(call, &token, rest)
            }
            _ => found(None),
        }
    }

    pub(super) fn paged(&self, call: &Call, items: Vec<Value>) -> Answered {
        let number = |name, default| call.parameter(name).map_or(default, |text| text.parse::<usize>().unwrap());
        let (size, page) = (number("per_page", 30).min(100), number("page", 1));
        let others: String = call
            .query
            .split('&')
            .filter(|it| !it.is_empty() && !it.starts_with("page="))
            .flat_map(|it| [it, "&"])
            .collect();
        let next_page =
            (items.len() > size * page).then(|| format!("{}{}?{others}page={}", self.url, call.path, page + 1));
        Ok(Answer { status: 200, body: items.into_iter().skip(size * (page - 1)).take(size).collect(), next_page })
    }
}
