//! The routes. Handlers parse, call a subject's function, and answer.

mod agents;
mod api;
mod body;
mod call;
pub(crate) mod connections;
mod files;
pub(crate) mod limits;
mod operation;
mod pages;
mod runner_api;
mod signed;
pub(crate) mod trail;
mod visitors;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::handler::Handler;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use checkpost_protocol::{ErrorCode, Problem};

use crate::error::{Error, refuse};
use crate::service::Service;

const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("x-robots-tag"), "noindex"),
    (header::CACHE_CONTROL, "no-store"),
];

type Shared = State<Arc<Service>>;

/// The only way to add a route, so that a test can be sure that it has tried them all.
#[derive(Default)]
struct Routes {
    router: Router<Arc<Service>>,
    listed: Vec<(Method, String)>,
}

impl Routes {
    fn all() -> Self {
        let mut all = Self::default();
        for add in [operation::add, runner_api::add, agents::add, webhooks::add, files::add, api::add, pages::add] {
            add(&mut all);
        }
        all
    }

    fn on<T: 'static>(&mut self, method: Method, path: &str, handler: impl Handler<T, Arc<Service>>) -> &mut Self {
        let only = method.clone().try_into().expect("it is a standard method");
        self.router = std::mem::take(&mut self.router).route(path, axum::routing::on(only, handler));
        self.listed.push((method, path.into()));
        self
    }

    fn get<T: 'static>(&mut self, path: &str, handler: impl Handler<T, Arc<Service>>) -> &mut Self {
        self.on(Method::GET, path, handler)
    }

    fn post<T: 'static>(&mut self, path: &str, handler: impl Handler<T, Arc<Service>>) -> &mut Self {
        self.on(Method::POST, path, handler)
    }

    fn put<T: 'static>(&mut self, path: &str, handler: impl Handler<T, Arc<Service>>) -> &mut Self {
        self.on(Method::PUT, path, handler)
    }
}

/// Each route's method and path, such as `GET /runs/{id}`.
pub fn routes() -> Vec<String> {
    Routes::all().listed.iter().map(|(method, path)| format!("{method} {path}")).collect()
}

pub(crate) fn router(service: Arc<Service>) -> Router {
    let wrong_method = async || refuse(ErrorCode::MethodNotAllowed, "this path does not take this method");
    let routes = Routes::all().router.method_not_allowed_fallback(wrong_method);
    // A proxy may strip the public URL's path, or pass it on.
    let routes = match service.public_url.prefix() {
        "" => routes,
        prefix => {
            routes.clone().nest(prefix, routes).route(&format!("{prefix}/"), axum::routing::get(pages::front_door))
        }
    };
    routes.fallback(pages::nowhere).layer(axum::middleware::map_response(with_security_headers)).with_state(service)
}

/// The same for what does not exist, and for what its caller may not know of.
fn not_found() -> Error {
    refuse(ErrorCode::NotFound, "there is nothing here that you can see")
}

async fn with_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

impl Error {
    fn into_problem(self) -> Problem {
        match self {
            Self::Refused(problem) => problem,
            Self::NotBefore(_) | Self::GitHub(_) => Problem::new(ErrorCode::Unavailable, self.to_string()),
            Self::Internal(_) => {
                tracing::error!(error = self.for_log(), "a request failed");
                Problem::new(ErrorCode::Internal, "the server failed: its log has the cause")
            }
        }
    }
}

/// A problem's status and headers, with any body.
fn refusal(problem: &Problem, body: impl IntoResponse) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = problem.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
    let challenge = (problem.code == ErrorCode::InvalidToken).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    // The request's body may be unread, and the connection is then of no use for another.
    (status, retry_after, challenge, [(header::CONNECTION, "close")], body).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = self.into_problem();
        refusal(&problem, ([(header::CONTENT_TYPE, "application/problem+json")], axum::Json(&problem)))
    }
}
