//! For load balancers and monitoring.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use checkpost_protocol::ErrorCode;

use super::{Routes, Shared, visitors};
use crate::access::{Action, Subject};
use crate::error::{Result, refuse};
use crate::sealing;

pub(super) fn add(all: &mut Routes) {
    all.get("/healthz", "ok\n").get("/readyz", ready).get("/metrics", metrics).get("/public-key.pem", public_key);
}

async fn ready(State(service): Shared) -> Result<&'static str> {
    let app = &service.app;
    let is_ready =
        tokio::try_join!(sealing::store_id(&app.store.reader), sealing::store_id(&app.keys.store().reader)).is_ok();
    is_ready.then_some("ready\n").ok_or_else(|| refuse(ErrorCode::Unavailable, "a database does not answer"))
}

async fn metrics(State(service): Shared, headers: HeaderMap) -> Result<impl IntoResponse> {
    let is_operator = visitors::by_token(&service, &headers).await?.who.may(Action::Read, Subject::deployment());
    if !is_operator && !visitors::is_on_this_machine(&service, &headers) {
        return Err(refuse(
            ErrorCode::InvalidToken,
            "send a token from `checkpost-server token create --operator` as a bearer",
        ));
    }
    let form = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((form, service.metrics.encode(&service.app).await?))
}

async fn public_key(State(service): Shared) -> Result<String> {
    Ok(service.app.keys.signing_key().await?.public_key().to_pem())
}
