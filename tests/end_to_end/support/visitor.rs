//! Someone who calls the API with a token, or opens pages with a cookie.

use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Reply, World};

pub(crate) struct Visitor<'a> {
    world: &'a World,
    pub(crate) token: String,
    pub(crate) cookie: String,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn cookie(&self) -> String {
        self.header("set-cookie").split(';').next().unwrap().into()
    }
}

impl World {
    pub(crate) fn stranger(&self) -> Visitor<'_> {
        Visitor { world: self, token: String::new(), cookie: String::new() }
    }

    pub(crate) fn token(&self, arguments: &[&str]) -> Visitor<'_> {
        Visitor {
            token: self.admin(&[&["token", "create"], arguments].concat())["token"].as_str().unwrap().into(),
            ..self.stranger()
        }
    }

    pub(crate) fn sign_in_link(&self, arguments: &[&str]) -> String {
        self.admin(&[&["sign-in"], arguments].concat())["url"].as_str().unwrap().into()
    }

    /// With a token and a session that grant the same.
    pub(crate) fn member(&self, arguments: &[&str]) -> Visitor<'_> {
        Visitor { cookie: self.send(self.http.get(self.sign_in_link(arguments))).cookie(), ..self.token(arguments) }
    }

    pub(crate) fn github_user(&self, user_id: i64) -> Visitor<'_> {
        self.github.state().at_the_browser = user_id;
        let start = self.stranger().get("/github/sign-in");
        let callback = self.http.get(self.send(self.http.get(start.header("location"))).header("location"));
        assert_eq!(self.send(callback.try_clone().unwrap()).status, 404, "in another browser");
        Visitor { cookie: self.send(callback.header("cookie", start.cookie())).cookie(), ..self.stranger() }
    }
}

impl Visitor<'_> {
    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self
            .world
            .http
            .request(method.parse().unwrap(), format!("{}{path}", self.world.url))
            .header("cookie", &self.cookie);
        if self.token.is_empty() || !(self.cookie.is_empty() || path.starts_with("/api/")) {
            request
        } else {
            request.bearer_auth(&self.token)
        }
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.world.send(self.request("GET", path))
    }

    /// JSON for the API, and else a form as one of the server's own pages sends it.
    pub(crate) fn post(&self, path: &str, fields: Value) -> Reply {
        let request = self.request("POST", path);
        if path.starts_with("/api/") {
            return self.world.send(if fields.is_null() { request } else { request.json(&fields) });
        }
        let pairs = fields
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, it)| (name, it.as_str().map_or(it.to_string(), String::from)));
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.world.send(request.header("sec-fetch-site", "same-origin").body(form))
    }

    /// The id of what a `POST` made.
    #[track_caller]
    pub(crate) fn create(&self, path: &str, fields: Value) -> String {
        self.post(path, fields).ok()["id"].as_str().unwrap().into()
    }

    /// Every item of a list. `path` has a query.
    pub(crate) fn all(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = self.get(&format!("{path}&cursor={after}")).ok();
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            cursor = page["next_cursor"].as_str().map(String::from);
        }
        items
    }
}
