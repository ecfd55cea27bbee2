//! Lets an account's owner fetch its exports, also while the tenant is suspended and has no sessions.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use checkpost_protocol::random_hex;
use serde::Deserialize;

use super::{Parameters, Shared, answer, cookie_in, markup, not_found, redirect_with_cookie};
use crate::access::credentials::SINGLE_USE_LIFETIME;
use crate::github::owners::challenge;
use crate::lifecycle::exports;

const VERIFIER_COOKIE: &str = "checkpost_verifier";

pub(super) async fn start(State(service): Shared) -> Response {
    let verifier = random_hex::<32>();
    match service.github.sign_in_url(&verifier).await {
        Ok(url) => redirect_with_cookie(&service, &url, VERIFIER_COOKIE, &verifier, SINGLE_USE_LIFETIME),
        Err(error) => answer(&service, Err(error)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Callback {
    code: String,
    state: String,
}

pub(super) async fn finish(
    State(service): Shared,
    headers: HeaderMap,
    Parameters(callback): Parameters<Callback>,
) -> Response {
    let page = async {
        let verifier =
            cookie_in(&headers, VERIFIER_COOKIE).filter(|it| challenge(it) == callback.state).ok_or_else(not_found)?;
        let user_id = service.github.user_id(&callback.code, &verifier).await?.ok_or_else(not_found)?;
        Ok(markup::exports(
            service.public_url.prefix(),
            &exports::links_for_owner(&service.app, &service.public_url, user_id).await?,
        ))
    };
    answer(&service, page.await)
}
