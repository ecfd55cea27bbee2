//! Getting in and out: by a single-use link, or with GitHub.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use checkpost_protocol::{Label, random_hex};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Section, page, ways_to_sign_in};
use super::widgets::*;
use crate::access::credentials::{self, Kind, SESSION_LIFETIME, SINGLE_USE_LIFETIME};
use crate::error::Result;
use crate::github::users;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::http::visitors::{SESSION_COOKIE, cookie_in, set_cookie};
use crate::http::{Shared, not_found};
use crate::lifecycle::exports;
use crate::service::Service;
use crate::tenants::TenantLine;

const VERIFIER_COOKIE: &str = "checkpost_verifier";
const DESTINATION_COOKIE: &str = "checkpost_destination";

pub(super) async fn home(call: Call) -> Result<Response> {
    if call.who.member().is_none() {
        let content = html! { div.alone { h1 { "Checkpost" } p { "Your checks' history, without your source." } (ways_to_sign_in(&call.service)) } };
        return Ok(page(&call, Section::None, "Sign in", content).into_response());
    }
    let tenants = api::deployment::tenants(call.clone(), Nothing {}).await?;
    if let ([only], "") = (&tenants.items[..], call.query.as_str()) {
        return Ok(Redirect::to(&call.url(&format!("/t/{}", only.name))).into_response());
    }
    let row = |it: &TenantLine| {
        [
            html! { a href={ (call.url("/t/")) (it.name) } { strong { (it.name) } } },
            badge(it.state),
            or_dash(it.plan.as_ref()),
        ]
    };
    let if_empty = html! {
        div.empty {
            p { "This server's GitHub App is not installed on any repository that you can see. Ask an owner to install it." }
            p { "After an uninstall, the data is among " a href=(call.url("/exports")) { "your exports" } "." }
        }
    };
    let content = html! { (heading("Tenants", "The accounts that you can see.")) (listing(&call, &tenants, if_empty, ["Tenant", "State", "Plan"], row)) };
    Ok(page(&call, Section::None, "Tenants", content).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arrival {
    run: Option<Label>,
    to: String,
    code: String,
    state: String,
}

fn signed_in(call: &Call, session: &str, destination: &str) -> Response {
    (set_cookie(&call.service, SESSION_COOKIE, session, SESSION_LIFETIME), Redirect::to(&call.url(destination)))
        .into_response()
}

pub(super) async fn by_link(call: Call) -> Result<Response> {
    let Arrival { run, .. } = call.input()?;
    let link = credentials::find(call.db(), Kind::SignIn, call.id()).await?.ok_or_else(not_found)?;
    let tx = call.app().write().await?;
    let session = credentials::start_session(&tx, link).await?.ok_or_else(not_found)?;
    tx.commit().await?;
    Ok(signed_in(&call, &session, &run.map_or("/".into(), |id| format!("/runs/{id}"))))
}

/// Only one of this server's own pages, so that signing in cannot lead elsewhere.
fn is_destination(path: &str) -> bool {
    (path == "/exports" || path.starts_with("/runs/") || path.starts_with("/t/"))
        && path.len() < 400
        && !path.contains("..")
        && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte))
}

/// A link to a private run leads to a 404, from which its reader signs in and comes back.
pub(super) fn remember_destination(service: &Service, uri: &Uri, response: &mut Response) {
    if service.github.has_sign_in() && is_destination(uri.path()) {
        let [(name, value)] = set_cookie(service, DESTINATION_COOKIE, uri.path(), SINGLE_USE_LIFETIME);
        response.headers_mut().extend(value.parse().ok().map(|value: axum::http::HeaderValue| (name, value)));
    }
}

async fn start_at_github(call: &Call, destination: &str) -> Result<Response> {
    let verifier = random_hex::<32>();
    let url = call.service.github.sign_in_url(&verifier).await?;
    let cookie = set_cookie(&call.service, VERIFIER_COOKIE, &format!("{verifier}{destination}"), SINGLE_USE_LIFETIME);
    Ok((cookie, Redirect::to(&url)).into_response())
}

pub(super) async fn go_to_github(call: Call) -> Result<Response> {
    let destinations = [Some(call.input::<Arrival>()?.to), cookie_in(&call.service, &call.headers, DESTINATION_COOKIE)];
    start_at_github(&call, &destinations.into_iter().flatten().find(|it| is_destination(it)).unwrap_or_default()).await
}

pub(super) async fn return_from_github(call: Call) -> Result<Response> {
    let (Arrival { code, state, .. }, cookie) =
        (call.input()?, cookie_in(&call.service, &call.headers, VERIFIER_COOKIE).unwrap_or_default());
    let (verifier, destination) =
        cookie.split_at_checked(64).filter(|(it, _)| users::challenge(it) == state).ok_or_else(not_found)?;
    call.service.limits.charge("sign-ins")?;
    let session = users::start_session(&call.service, &code, verifier).await?.ok_or_else(not_found)?;
    Ok(signed_in(&call, &session, if is_destination(destination) { destination } else { "/" }))
}

/// It works while GitHub does not answer, and over the rate limit.
pub(super) async fn sign_out(State(service): Shared, headers: HeaderMap) -> Result<Response> {
    super::require_own_page(&service, &headers)?;
    let cookie = cookie_in(&service, &headers, SESSION_COOKIE).unwrap_or_default();
    let (kind, secret) =
        cookie.split_once('.').map_or((Kind::Session, cookie.as_str()), |(secret, _)| (Kind::GitHubSession, secret));
    if let Some(session) = credentials::find(&service.app.store.reader, kind, secret).await? {
        let tx = service.app.write().await?;
        credentials::use_up(&tx, &session).await?;
        tx.commit().await?;
    }
    let home = Redirect::to(&format!("{}/", service.public_url.prefix()));
    Ok((set_cookie(&service, SESSION_COOKIE, "", Duration::ZERO), home).into_response())
}

/// An account's owner can fetch its exports while the tenant is suspended, and has no other page.
pub(super) async fn owners_exports(call: Call) -> Result<Response> {
    let Some(user) = call.who.github_user() else { return start_at_github(&call, "/exports").await };
    let links = exports::links_for_owner(call.app(), &call.service.public_url, user.id).await?;
    let content: Markup = html! {
        (heading("Your exports", "One is made after an uninstall or a request for erasure, for the account and for whoever asked."))
        @if links.is_empty() { (empty("None is ready.", None)) } @else { ul.cards { @for (name, url) in &links { li { a href=(url) download { (name) } } } } }
    };
    Ok(page(&call, Section::None, "Your exports", content).into_response())
}
