//! The pages, behind a session that a single-use link starts.

mod markup;
mod owner;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use checkpost_protocol::{ErrorCode, Label};
use cookie::{Cookie, SameSite};
use maud::Markup;
use serde::Deserialize;

use super::api::{self, Caller, Listing, Paging};
use super::body::Parameters;
use super::{Service, Shared};
use crate::access::credentials::{self, Kind, SESSION_LIFETIME};
use crate::error::{Error, Result, refuse};

const SESSION_COOKIE: &str = "checkpost_session";

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/", get(home))
        .route("/runs/{id}", get(run))
        // A link checker's HEAD must not use the link up.
        .route("/sign-in/{link}", get(sign_in).head(async || StatusCode::OK))
        .route("/exports", get(owner::start))
        .route("/github/callback", get(owner::finish))
        .route("/style.css", get(([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"))))
}

/// The same for a run that does not exist, one that is another tenant's, and a visitor who is not signed in.
fn not_found() -> Error {
    refuse(ErrorCode::NotFound, "")
}

fn answer(service: &Service, page: Result<Markup>) -> Response {
    page.map(IntoResponse::into_response).unwrap_or_else(|error| {
        let status = StatusCode::from_u16(error.into_problem().status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, markup::refusal(service.public_url.prefix(), status)).into_response()
    })
}

fn cookie_in(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

/// Sets a cookie that no script can read, and redirects.
fn redirect_with_cookie(service: &Service, to: &str, name: &str, value: &str, lifetime: Duration) -> Response {
    let cookie = Cookie::build((name, value))
        .path(format!("{}/", service.public_url.prefix()))
        .http_only(true)
        .secure(service.public_url.is_https())
        .same_site(SameSite::Lax)
        .max_age(lifetime.try_into().unwrap_or_default());
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(to)).into_response()
}

async fn visitor(service: &Service, headers: &HeaderMap) -> Result<Caller> {
    Caller::holding(service, Kind::Session, cookie_in(headers, SESSION_COOKIE).as_deref()).await?.ok_or_else(not_found)
}

pub(super) async fn home(
    State(service): Shared,
    headers: HeaderMap,
    Parameters(listing): Parameters<Listing>,
) -> Response {
    let page = async {
        let runs = api::list_runs(&service, &visitor(&service, &headers).await?, listing).await?;
        Ok(markup::runs(service.public_url.prefix(), &runs))
    };
    answer(&service, page.await)
}

async fn run(
    State(service): Shared,
    headers: HeaderMap,
    Path(id): Path<String>,
    Parameters(paging): Parameters<Paging>,
) -> Response {
    let page = async {
        let visitor = visitor(&service, &headers).await?;
        let run = api::run_with_links(&service, &visitor, &id, &paging).await?;
        Ok(markup::run(service.public_url.prefix(), &run, paging.number()))
    };
    answer(&service, page.await)
}

#[derive(Deserialize)]
struct Destination {
    run: Option<Label>,
}

async fn sign_in(
    State(service): Shared,
    Path(link): Path<String>,
    Parameters(to): Parameters<Destination>,
) -> Response {
    let session = async {
        let link = credentials::find(&service.app.store.reader, Kind::SignIn, &link).await?.ok_or_else(not_found)?;
        let tx = service.app.write().await?;
        let session = credentials::start_session(&tx, link).await?.ok_or_else(not_found)?;
        tx.commit().await.map(|()| session)
    };
    let session = match session.await {
        Ok(session) => session,
        Err(error) => return answer(&service, Err(error)),
    };
    let prefix = service.public_url.prefix();
    let destination = to.run.map_or(format!("{prefix}/"), |id| format!("{prefix}/runs/{id}"));
    redirect_with_cookie(&service, &destination, SESSION_COOKIE, &session, SESSION_LIFETIME)
}
