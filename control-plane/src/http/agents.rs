//! The routes for agents' tasks and memory.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use checkpost_protocol::agents::*;
use checkpost_protocol::{Acknowledged, Label, REQUEST_BYTES, RepositoryName, routes};
use serde::Deserialize;

use super::api::Caller;
use super::body::{self, Id};
use super::signed::{Signed, Unverified, signed_bytes, signed_json};
use super::{Service, Shared};
use crate::access::Action;
use crate::agents::{memory, reports};
use crate::error::Result;
use crate::repositories;

pub(super) fn runner_routes() -> Router<Arc<Service>> {
    Router::new()
        .route(routes::GIT_ACCESS, post(git_access))
        .route(routes::ENVELOPE, post(envelope))
        .route(routes::MEMORY, post(memory_held))
}

pub(super) fn api_routes() -> Router<Arc<Service>> {
    Router::new().route("/api/v1/memory/revoke", post(revoke))
}

async fn git_access(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Result<Json<GitAccess>> {
    let GitAccessRequest { may_push } = signed_json(&signed.headers, body).await?;
    reports::git_access(&service, signed.begin(&service.app).await?, &signed.runner, &lease, may_push).await.map(Json)
}

async fn envelope(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Result<Json<Judged>> {
    let report = body::json(&signed_bytes(&signed.headers, body, REPORT_BYTES).await?)?;
    let tx = signed.begin(&service.app).await?;
    let judged = reports::judge(&service.app, &tx, &signed.runner, &lease, report).await?;
    tx.commit().await.map(|()| Json(judged))
}

async fn memory_held(State(service): Shared, signature: Unverified, body: Body) -> Result<Json<MemoryToDrop>> {
    let held: MemoryHeld = signed_json(&signature.headers, body).await?;
    let (_, nonce) = signature.verify(&service.app, &held.public_key)?;
    let tx = service.app.write().await?;
    nonce.consume(&tx).await?;
    let to_drop = memory::compare(&tx, &held).await?;
    tx.commit().await.map(|()| Json(to_drop))
}

#[derive(Deserialize)]
struct Revocation {
    repository: RepositoryName,
    prefix: Label,
}

async fn revoke(State(service): Shared, Caller { who, tenant_id }: Caller, body: Body) -> Result<Json<Acknowledged>> {
    let Revocation { repository, prefix } = body::json(&body::read(body, REQUEST_BYTES).await?)?;
    let repository =
        repositories::named(&service.app.store.reader, &who, Action::ManageRuns, &tenant_id, &repository).await?;
    memory::revoke(&service.app, &who, repository, &prefix).await.map(|()| Json(Acknowledged {}))
}
