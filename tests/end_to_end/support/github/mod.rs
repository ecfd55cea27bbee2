//! A stateful GitHub on loopback: REST, an OIDC issuer and a git remote. It holds callers to GitHub's limits and
//! permissions, and fails when it is told to.

mod actions;
mod app;
mod checks;
mod git;
mod issues;
mod oidc;
mod pulls;
mod rest;
mod users;
mod webhooks;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use checkpost_control_plane::Clock;
use checkpost_protocol::random_hex;
use serde_json::Value;
use tokio::runtime::Runtime;

pub(crate) use self::app::{APP_ID, BOT, CLIENT_SECRET, Installation, Repository, WEBHOOK_SECRET};
pub(crate) use self::oidc::{KEY_ID, RsaKey, sign_token};
pub(crate) use self::pulls::Pull;
pub(crate) use self::users::User;
use super::Folder;

pub(crate) const REPOSITORY_ID: i64 = 4001;
pub(crate) const OWNER_ID: i64 = 301;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// A 502, and the request has no effect.
    Down,
    /// A 403 that says how many seconds to wait.
    RateLimit(u64),
    /// The request has its effect, and the connection is cut.
    LostReply,
}

#[derive(Clone, Default)]
struct Token {
    /// A bot's ends in `[bot]`.
    login: String,
    /// Such as `contents:read`.
    permissions: Vec<String>,
    installation: Option<i64>,
    /// `None` reaches all.
    repository_ids: Option<Vec<i64>>,
    user_id: i64,
}

#[derive(Default)]
pub(crate) struct State {
    url: String,
    clock: Clock,
    git_folder: PathBuf,
    last_id: u64,
    tokens: HashMap<String, Token>,
    /// By the bearer that may ask for them.
    oidc_claims: HashMap<String, Value>,
    pub(crate) pulls: BTreeMap<u64, Pull>,
    /// Those that were opened through the API.
    pub(crate) drafts: Vec<Value>,
    pub(crate) comments: Vec<Value>,
    pub(crate) review_comments: Vec<Value>,
    /// By path.
    pub(crate) downloads: HashMap<String, Vec<u8>>,
    /// Each befalls the next request whose method and path, as in `POST /user`, hold its words.
    pub(crate) faults: Vec<(&'static str, Fault)>,
    /// Each request's method and path.
    pub(crate) seen: Vec<String>,
    /// Each REST call that was answered, with its answer.
    pub(crate) traffic: Vec<Value>,
    /// So many REST calls in a hundred fail or lose their reply.
    pub(crate) failure_rate: u64,
    random: u64,
    pub(crate) repositories: Vec<Repository>,
    pub(crate) installations: BTreeMap<i64, Installation>,
    pub(crate) check_runs: Vec<Value>,
    pub(crate) workflow_runs: Vec<Value>,
    pub(crate) has_workflow: bool,
    /// As an older Enterprise Server does.
    pub(crate) hides_workflow_run_ids: bool,
    pub(crate) webhook_url: String,
    deliveries: Vec<webhooks::Delivery>,
    pub(crate) users: HashMap<i64, User>,
    /// Who is signed in to GitHub.
    pub(crate) at_the_browser: i64,
    /// The user and the PKCE challenge that each code stands for.
    oauth_codes: HashMap<String, (i64, String)>,
    pub(crate) callback_url: String,
}

struct Call {
    method: String,
    path: String,
    query: String,
    headers: http::HeaderMap,
    body: Vec<u8>,
}

impl Call {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn credential(&self) -> &str {
        self.header("authorization").split_once(' ').map_or("", |(_, credential)| credential)
    }

    fn parameter(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(crate) struct FakeGitHub {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl FakeGitHub {
    pub(crate) fn start(runtime: &Runtime, origin: &Folder, clock: Clock) -> Self {
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            url: url.clone(),
            clock,
            git_folder: origin.path(""),
            repositories: vec![Repository::shop()],
            has_workflow: true,
            ..State::default()
        }));
        let shared = Arc::clone(&state);
        runtime.spawn(
            axum::serve(listener, axum::Router::new().fallback(move |request| serve(Arc::clone(&shared), request)))
                .into_future(),
        );
        Self { url, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Below a path, as on Enterprise Server.
    pub(crate) fn api_url(&self) -> String {
        format!("{}/api/v3", self.url)
    }

    pub(crate) fn token(&self, login: &str, permissions: &[&str]) -> String {
        self.state().issue(Token {
            login: login.into(),
            permissions: permissions.iter().map(ToString::to_string).collect(),
            ..Token::default()
        })
    }
}

impl State {
    fn issue(&mut self, token: Token) -> String {
        let secret = format!("gh{}_{}", 's', random_hex::<18>());
        self.tokens.insert(secret.clone(), token);
        secret
    }

    /// Each call is a second later than the last.
    pub(crate) fn now(&mut self) -> String {
        jiff::Timestamp::from_second(self.clock.now_ms() / 1000 + self.next_id() as i64).unwrap().to_string()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn take_fault(&mut self, call: &Call) -> Option<Fault> {
        let line = format!("{} {}", call.method, call.path.trim_start_matches("/api/v3"));
        let at = self.faults.iter().position(|(words, _)| words.split(' ').all(|word| line.contains(word)));
        self.seen.push(line);
        // A fixed sequence, so that a run can be repeated.
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let roll = (self.random >> 33) % 100;
        let by_chance = (roll < self.failure_rate && call.path.starts_with("/api/"))
            .then_some([Fault::Down, Fault::LostReply][roll as usize % 2]);
        at.map(|at| self.faults.remove(at).1).or(by_chance)
    }

    fn answer(&mut self, call: &Call) -> Response {
        if let Some(path) = call.path.strip_prefix("/api/v3") {
            let answer = self.rest(call, path).unwrap_or_else(|refusal| refusal);
            self.traffic.push(serde_json::json!({
                "method": call.method, "path": path, "query": call.query, "request": call.json(), "status": answer.status, "response": answer.body,
            }));
            answer.into_response()
        } else if call.path == "/login/oauth/authorize" {
            self.authorize(call)
        } else if call.path == "/login/oauth/access_token" {
            self.exchange_code(call).into_response()
        } else if let Some(path) = call.path.strip_prefix("/_services/token") {
            self.oidc(call, path).into_response()
        } else if let Some((_, path)) = call.path.split_once(".git/") {
            self.git_remote(call, path)
        } else {
            self.downloads.get(&call.path).cloned().ok_or(http::StatusCode::NOT_FOUND).into_response()
        }
    }
}

async fn serve(state: Arc<Mutex<State>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let call = Call {
        method: parts.method.to_string(),
        path: parts.uri.path().into(),
        query: parts.uri.query().unwrap_or_default().into(),
        headers: parts.headers,
        body: axum::body::to_bytes(body, usize::MAX).await.unwrap().into(),
    };
    let answering = tokio::task::spawn_blocking(move || {
        let mut state = state.lock().unwrap();
        match state.take_fault(&call) {
            None => Some(state.answer(&call)),
            Some(Fault::Down) => Some(http::StatusCode::BAD_GATEWAY.into_response()),
            Some(Fault::RateLimit(seconds)) => {
                let refusal = rest::refusal(403, "You have exceeded a secondary rate limit.");
                Some(([("retry-after", seconds.to_string())], refusal).into_response())
            }
            Some(Fault::LostReply) => Some(state.answer(&call)).filter(|_| false),
        }
    });
    // Unwinding drops the connection.
    answering.await.unwrap().unwrap_or_else(|| std::panic::resume_unwind(Box::new(())))
}
