//! The routes for agents' tasks and memory.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use checkpost_protocol::agents::*;
use checkpost_protocol::routes;

use super::body::Id;
use super::signed::{Signed, Unverified, signed_json, signed_json_within};
use super::{Routes, Shared};
use crate::agents::{memory, reports};
use crate::error::Result;

pub(super) fn add(all: &mut Routes) {
    all.post(routes::GIT_ACCESS, git_access).post(routes::ENVELOPE, envelope).post(routes::MEMORY, memory_held);
}

async fn git_access(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Result<Json<GitAccess>> {
    let GitAccessRequest { may_push } = signed_json(&signed.headers, body).await?;
    reports::git_access(&service, signed.begin(&service.app).await?, &signed.runner, &lease, may_push).await.map(Json)
}

async fn envelope(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Result<Json<Judged>> {
    let report = signed_json_within(&signed.headers, body, REPORT_BYTES).await?;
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
