use std::time::Duration;

use http::{HeaderMap, Method, Uri, header};
use octocrab::{Octocrab, OctocrabBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{GitHubError, Result};

/// With the time-outs that octocrab lacks. Octocrab follows a read's redirects itself, and keeps the token from other hosts.
pub fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("checkpost/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(20))
        .redirect(reqwest::redirect::Policy::none())
}

/// github.com's or an Enterprise Server's API, under one credential. Answers are parsed into the caller's own small
/// types, because octocrab's refuse values that GitHub has added since.
pub struct Api(Octocrab);

pub struct Page<T> {
    pub content: T,
    /// The next page's path.
    pub next: Option<String>,
}

fn unsure(error: impl std::error::Error) -> GitHubError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    GitHubError::Unsure(causes.last().map(ToString::to_string).unwrap_or_default())
}

impl Api {
    pub fn new(http: &reqwest::Client, url: &str, token: Option<&str>) -> Result<Self> {
        let mut builder = OctocrabBuilder::new().base_uri(url).map_err(unsure)?;
        if let Some(token) = token {
            header::HeaderValue::from_str(token).map_err(unsure)?;
            builder = builder.user_access_token(token.to_owned());
        }
        builder.build_with_reqwest(http.clone()).map(Self).map_err(unsure)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.page(path).await?.content)
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        Ok(self.request(method, path, body).await?.content)
    }

    pub async fn page<T: DeserializeOwned>(&self, path: &str) -> Result<Page<T>> {
        self.request(Method::GET, path, None).await
    }

    /// Every page of a list. `key` names the member that holds it, where the answer is an object.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, key: Option<&str>) -> Result<Vec<T>> {
        let mut next = Some(format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' }));
        let mut items = Vec::new();
        while let Some(path) = next {
            let mut page: Page<Value> = self.page(&path).await?;
            let list = key.and_then(|key| page.content.get_mut(key).map(Value::take)).unwrap_or(page.content);
            items.extend(serde_json::from_value::<Vec<T>>(list).map_err(|_| not_understood())?);
            next = page.next;
        }
        Ok(items)
    }

    async fn request<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Page<T>> {
        let request =
            http::Request::builder().method(method).uri(path).header(header::ACCEPT, "application/vnd.github+json");
        let response = self.0.execute(self.0.build_request(request, body).map_err(unsure)?).await.map_err(unsure)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let text = self.0.body_to_string(response).await.map_err(unsure)?;
        if !status.is_success() {
            return Err(GitHubError::from_answer(status, &headers, &text));
        }
        let content =
            serde_json::from_str(if text.is_empty() { "null" } else { &text }).map_err(|_| not_understood())?;
        Ok(Page { content, next: next_page(&headers) })
    }
}

/// The parser's own message could quote a token.
fn not_understood() -> GitHubError {
    GitHubError::Unsure("it does not have the documented form".into())
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let link = headers.get(header::LINK)?.to_str().ok()?.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('>')?.0.parse::<Uri>().ok()?.path_and_query()?.to_string())
}
