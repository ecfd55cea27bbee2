use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use checkpost_github::limits::WEBHOOK_BYTES;
use checkpost_protocol::{ErrorCode, Label};

use super::{Routes, Shared, body};
use crate::error::{Result, refuse};
use crate::github::intake;

pub(super) fn add(all: &mut Routes) {
    all.post("/webhooks/github", receive);
}

async fn receive(State(service): Shared, headers: HeaderMap, body: Body) -> Result<(StatusCode, &'static str)> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (signature, event) = (header("x-hub-signature-256"), header("x-github-event"));
    let forged =
        || refuse(ErrorCode::InvalidSignature, "X-Hub-Signature-256 does not verify: check the webhook's secret");
    if signature.is_empty() {
        return Err(forged());
    }
    let bytes = body::read(body, WEBHOOK_BYTES, &body::WEBHOOKS).await?;
    service.github.has_signed(event, signature, &bytes).then_some(()).ok_or_else(forged)?;

    let [Ok(id), Ok(event)] = [header("x-github-delivery"), event].map(str::parse::<Label>) else {
        return Err(refuse(ErrorCode::InvalidRequest, "X-GitHub-Delivery or X-GitHub-Event is missing or malformed"));
    };
    let is_new = intake::store(&service, &id, &event, bytes).await?;
    Ok((StatusCode::ACCEPTED, if is_new { "stored\n" } else { "already stored\n" }))
}
