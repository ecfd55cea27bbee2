//! One comment that is edited in place.

use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Api, Result};

/// The first line of a comment, by which it is found again. It does not show.
pub fn marker(key: &str) -> String {
    format!("<!-- checkpost:{key} -->\n")
}

#[derive(Deserialize)]
pub struct Comment {
    id: u64,
    #[serde(default)]
    body: String,
    user: Option<Author>,
}

#[derive(Deserialize)]
struct Author {
    login: String,
    r#type: String,
}

impl Comment {
    /// Anyone can copy a marker, so the author counts too: `login`, or any bot where a token cannot learn its own.
    pub fn is_ours(&self, marker: &str, login: Option<&str>) -> bool {
        let is_author = |author: &Author| login.map_or(author.r#type == "Bot", |login| author.login == login);
        self.body.starts_with(marker.trim_end()) && self.user.as_ref().is_some_and(is_author)
    }
}

impl Api {
    /// Looks before it posts, so it may be repeated after a lost reply. `repository` is `OWNER/NAME`.
    pub async fn upsert_comment(
        &self,
        repository: &str,
        issue: u64,
        login: Option<&str>,
        marker: &str,
        text: &str,
    ) -> Result<()> {
        let path = format!("/repos/{repository}/issues/{issue}/comments");
        let body = format!("{marker}{text}");
        let comments: Vec<Comment> = self.list(&path, None).await?;
        let (method, path) = match comments.iter().find(|comment| comment.is_ours(marker, login)) {
            Some(own) if own.body.trim_end() == body.trim_end() => return Ok(()),
            Some(own) => (Method::PATCH, format!("/repos/{repository}/issues/comments/{}", own.id)),
            None => (Method::POST, path),
        };
        self.send(method, &path, Some(&json!({"body": body}))).await.map(|IgnoredAny| ())
    }
}
