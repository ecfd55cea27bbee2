//! An HTTP proxy in front of a test's own server.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;

use super::World;

#[derive(Default)]
pub(crate) struct Rules {
    /// The server's address.
    pub(crate) upstream: String,
    pub(crate) stripped_prefix: &'static str,
    /// The next request whose path ends with each of these gets through, and its reply does not.
    pub(crate) lost_replies: Vec<&'static str>,
    pub(crate) seen: Vec<String>,
}

pub(crate) struct Proxy {
    pub(crate) url: String,
    rules: Arc<Mutex<Rules>>,
}

impl Proxy {
    pub(crate) fn start(world: &World) -> Self {
        let listener = world.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), rules: Arc::default() };
        let (rules, http) = (Arc::clone(&proxy.rules), world.http.clone());
        let router = axum::Router::new().fallback(move |request| forward(Arc::clone(&rules), http.clone(), request));
        world.runtime.spawn(axum::serve(listener, router).into_future());
        proxy
    }

    pub(crate) fn rules(&self) -> std::sync::MutexGuard<'_, Rules> {
        self.rules.lock().unwrap()
    }
}

async fn forward(rules: Arc<Mutex<Rules>>, http: reqwest::Client, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let (url, loses_reply) = {
        let mut rules = rules.lock().unwrap();
        rules.seen.push(parts.uri.to_string());
        let lost = rules.lost_replies.iter().position(|ending| parts.uri.path().ends_with(ending));
        let path = parts.uri.path_and_query().unwrap().as_str().strip_prefix(rules.stripped_prefix).unwrap();
        (format!("http://{}{path}", rules.upstream), lost.map(|at| rules.lost_replies.remove(at)).is_some())
    };
    parts.headers.insert("host", "internal.invalid".parse().unwrap());
    parts.headers.insert("x-forwarded-host", "elsewhere.invalid".parse().unwrap());
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    match http.request(parts.method, url).headers(parts.headers).body(body).send().await {
        Ok(reply) if !loses_reply => {
            (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
        }
        _ => StatusCode::BAD_GATEWAY.into_response(),
    }
}
