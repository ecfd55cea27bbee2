//! The routes. Handlers parse, call a subject's function, and answer.

mod agents;
mod api;
pub(crate) mod api_audit;
mod body;
mod files;
mod pages;
mod runner_api;
mod signed;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use checkpost_protocol::{ErrorCode, Problem};

use crate::error::{Error, Result, refuse};
use crate::service::Service;

const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

type Shared = State<Arc<Service>>;

pub(crate) fn router(service: Arc<Service>) -> Router {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .merge(runner_api::routes())
        .merge(agents::runner_routes())
        .merge(webhooks::routes())
        .merge(files::routes())
        .merge(
            api::routes()
                .merge(agents::api_routes())
                .route_layer(axum::middleware::from_fn_with_state(Arc::clone(&service), api_audit::record)),
        )
        .merge(pages::routes())
        .method_not_allowed_fallback(async || {
            refuse(ErrorCode::MethodNotAllowed, "this path does not take this method")
        });
    // A proxy may strip the public URL's path, or pass it on.
    let routes = match service.public_url.prefix() {
        "" => routes,
        prefix => routes.clone().nest(prefix, routes).route(&format!("{prefix}/"), get(pages::home)),
    };
    routes
        .fallback(async || refuse(ErrorCode::NotFound, "there is nothing at this path"))
        .layer(axum::middleware::map_response(with_security_headers))
        .with_state(service)
}

async fn ready(State(service): Shared) -> Result<&'static str> {
    service.app.store.reader.ping().await?;
    Ok("ready\n")
}

async fn with_security_headers(mut response: Response) -> Response {
    response.headers_mut().extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Error {
    fn into_problem(self) -> Problem {
        match self {
            Self::Refused(problem) => problem,
            Self::NotBefore(_) | Self::GitHub(_) => Problem::new(ErrorCode::Unavailable, self.to_string()),
            Self::Internal(error) => {
                tracing::error!("a request failed: {error:#}");
                Problem::new(ErrorCode::Internal, "the server failed: its log has the cause")
            }
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = self.into_problem();
        let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        // The body may be unread, and the connection is then of no use for another request.
        let headers = [(header::CONTENT_TYPE, "application/problem+json"), (header::CONNECTION, "close")];
        (status, headers, axum::Json(problem)).into_response()
    }
}
