use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use checkpost_findings::limits;
use checkpost_protocol::*;
use tokio::time::Instant;

use super::body::{self, Id};
use super::signed::{Signed, Unverified, signed_bytes, signed_json};
use super::{Routes, Service, Shared};
use crate::artifacts::uploads;
use crate::error::Result;
use crate::github::oidc::Proof;
use crate::github::{probes, workflow_jobs};
use crate::runners::enrollment;
use crate::runs::leases::Outcome;
use crate::runs::results::Expected;
use crate::runs::{attempts, leases};
use crate::store::Tx;

/// Up to this size, sealing a result takes less than handing it to other threads, and it waits behind no large one.
const SMALL_RESULT_BYTES: usize = 32 * 1024;

pub(super) fn add(all: &mut Routes) {
    all.post(routes::ENROLL, enroll)
        .post(routes::ROTATE_KEY, rotate_key)
        .post(routes::CLAIM, claim)
        .post(routes::OPEN, open)
        .post(routes::OPEN_JOB, open_job)
        .post(routes::PROBE, probe)
        .post(routes::EVENTS, event)
        .post(routes::HEARTBEAT, heartbeat)
        .post(routes::RELINQUISH, relinquish)
        .post(routes::ARTIFACTS, declare_artifact)
        .post(routes::RESULT, result)
        .post(routes::PING, ping);
}

type Acknowledgement = Result<Json<Acknowledged>>;

async fn acknowledge(tx: Tx) -> Acknowledgement {
    tx.commit().await.map(|()| Json(Acknowledged {}))
}

async fn enroll(State(service): Shared, signature: Unverified, body: Body) -> Result<Json<Enrolled>> {
    let request: Enroll = signed_json(&signature.headers, body).await?;
    let (_, nonce) = signature.verify(&service.app, &request.public_key)?;
    let tx = service.app.write().await?;
    nonce.consume(&tx).await?;
    let enrolled = enrollment::enroll(&tx, &request).await?;
    tx.commit().await.map(|()| Json(enrolled))
}

async fn rotate_key(State(service): Shared, signed: Signed, body: Body) -> Acknowledgement {
    signed.runner.require_enrolled()?;
    let request = signed_json(&signed.headers, body).await?;
    let tx = signed.begin(&service.app).await?;
    enrollment::rotate_key(&tx, &signed.runner, &request).await?;
    acknowledge(tx).await
}

/// Changes nothing, and is refused whenever a claim would be.
async fn ping(State(service): Shared, signed: Signed) -> Acknowledgement {
    acknowledge(signed.begin(&service.app).await?).await
}

/// Waits end together, a few times a second. Idle daemons then ask again together, and share commits.
fn end_of_wait(seconds: u64) -> Instant {
    const BEAT_MS: u128 = 500;
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);

    let asked = START.elapsed() + Duration::from_secs(seconds.min(LONGEST_WAIT_SECONDS));
    let beat_ms = if seconds == 0 { 1 } else { BEAT_MS };
    *START + Duration::from_millis(asked.as_millis().next_multiple_of(beat_ms) as u64)
}

async fn claim(State(service): Shared, signed: Signed, body: Body) -> Result<Json<Claimed>> {
    let Service { app, public_url, lease, wakeups, stopping, .. } = &*service;
    signed.runner.require_enrolled()?;
    let request: Claim = signed_json(&signed.headers, body).await?;
    let deadline = end_of_wait(request.wait_seconds);
    let line = wakeups.join(&signed.runner, &request);
    let search = || leases::Search::new(app, &signed.runner, &request);
    let attempt = async |search, tx: Tx| {
        let granted = leases::claim(app, &tx, search, *lease).await?;
        tx.commit().await.map(|()| granted)
    };
    // Boxed, so that a claim is small while it waits.
    let mut granted = Box::pin(attempt(search(), signed.begin(app).await?)).await?;
    while matches!(granted, Outcome::NoRun) {
        let waiting = line.wait_for_run(|| Box::pin(leases::any_eligible(app, &signed.runner, &request)));
        let Some(Ok(front)) = stopping.run_until_cancelled(tokio::time::timeout_at(deadline, waiting)).await else {
            break;
        };
        let _front = front?;
        granted = Box::pin(attempt(search(), signed.begin_again(app).await?)).await?;
    }
    let Outcome::Granted(granted) = granted else { return Ok(Json(Claimed { lease: None })) };
    Ok(Json(Claimed { lease: Some(Box::pin(granted.into_lease(app, public_url, *lease)).await?) }))
}

async fn open(State(service): Shared, signed: Signed, body: Body) -> Result<Json<Lease>> {
    let Service { app, public_url, lease, .. } = &*service;
    signed.runner.require_enrolled()?;
    let request = signed_json(&signed.headers, body).await?;
    let tx = signed.begin(app).await?;
    let granted = leases::open(app, &tx, &signed.runner, request, *lease).await?;
    tx.commit().await?;
    granted.into_lease(app, public_url, *lease).await.map(Json)
}

/// The transaction for a request that a job signed with a fresh key, and what its token proves.
async fn begin_as_job(service: &Service, signature: &Unverified, key: &PublicKey, token: &str) -> Result<(Tx, Proof)> {
    let Service { app, public_url, github, .. } = service;
    let (_, nonce) = signature.verify(app, key)?;
    let proof = github.issuers.verify(token, &public_url.audience(key), app.clock.now_ms()).await?;
    let tx = app.write().await?;
    nonce.consume(&tx).await.map(|()| (tx, proof))
}

async fn open_job(State(service): Shared, signature: Unverified, body: Body) -> Result<Json<Lease>> {
    let Service { app, public_url, lease, .. } = &*service;
    let request: OpenJob = signed_json(&signature.headers, body).await?;
    let (tx, proof) = begin_as_job(&service, &signature, &request.public_key, &request.token).await?;
    let granted = workflow_jobs::open(app, &tx, request, &proof, *lease).await?;
    tx.commit().await?;
    granted.into_lease(app, public_url, *lease).await.map(Json)
}

async fn probe(State(service): Shared, signature: Unverified, body: Body) -> Acknowledgement {
    let request: Probe = signed_json(&signature.headers, body).await?;
    let (tx, proof) = begin_as_job(&service, &signature, &request.public_key, &request.token).await?;
    probes::report(&service.app, &tx, &request, &proof).await?;
    acknowledge(tx).await
}

async fn event(State(service): Shared, signed: Signed, body: Body) -> Acknowledgement {
    signed.runner.require_enrolled()?;
    let RunnerEvent::WorkspaceCleanupFailed { lease } = signed_json(&signed.headers, body).await?;
    let tx = signed.begin(&service.app).await?;
    attempts::note_failed_cleanup(&tx, &signed.runner, lease.as_deref()).await?;
    acknowledge(tx).await
}

async fn heartbeat(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Acknowledgement {
    let Heartbeat { stage } = signed_json(&signed.headers, body).await?;
    let tx = signed.begin(&service.app).await?;
    attempts::heartbeat(&tx, &signed.runner, &lease, stage, service.lease).await?;
    acknowledge(tx).await
}

async fn relinquish(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Acknowledgement {
    let Relinquish { reason } = signed_json(&signed.headers, body).await?;
    let tx = signed.begin(&service.app).await?;
    attempts::relinquish(&service.app, &tx, &signed.runner, &lease, &reason).await?;
    acknowledge(tx).await.inspect(|_| service.wakeups.wake(&signed.runner.row.tenant_id))
}

async fn declare_artifact(
    State(service): Shared,
    signed: Signed,
    Id(lease): Id,
    body: Body,
) -> Result<Json<UploadGrant>> {
    let declared = signed_json(&signed.headers, body).await?;
    let twin = uploads::twin(&service.app, &signed.runner, &lease, &declared).await?;
    let tx = signed.begin(&service.app).await?;
    let capability = uploads::declare(&service.app, &tx, &signed.runner, &lease, &declared, twin).await?;
    tx.commit().await.map(|()| Json(UploadGrant { capability }))
}

/// For work that takes a whole core, and much memory.
async fn on_a_slot<T: Send + 'static>(
    service: &Service,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let slot = Arc::clone(&service.result_slots).acquire_owned().await;
    tokio::task::spawn_blocking(move || (work(), slot).0).await?
}

async fn result(State(service): Shared, signed: Signed, Id(lease): Id, body: Body) -> Acknowledgement {
    let expected = Expected::under(&service.app, &signed.runner, &lease).await?;
    let bytes = signed_bytes(&signed.headers, body, limits::RESULT_BYTES).await?;
    let (headers, evidence) = (signed.headers.clone(), signed.evidence.clone());
    let small =
        (bytes.len() <= SMALL_RESULT_BYTES).then(|| body::decompressed(&headers, bytes.clone(), SMALL_RESULT_BYTES));
    let sealed = if let Some(Ok(json)) = small {
        let digest = expected.digest(&json);
        expected.seal(body::json(&json)?, digest, evidence)?
    } else {
        let sealing = on_a_slot(&service, move || {
            let json = body::decompressed(&headers, bytes, limits::RESULT_BYTES)?;
            let text = body::text(&json)?;
            let (result, (depth, digest)) =
                rayon::join(|| body::parse(text), || (body::check_depth(text), expected.digest(&json)));
            rayon::spawn(move || drop(json));
            expected.seal(depth.and(result)?, digest, evidence)
        });
        sealing.await?
    };
    let complete = if sealed.must_read_baseline() {
        let (app, runtime) = (Arc::clone(&service.app), tokio::runtime::Handle::current());
        on_a_slot(&service, move || runtime.block_on(sealed.complete(&app))).await?
    } else {
        sealed.complete(&service.app).await?
    };
    let tx = signed.begin(&service.app).await?;
    complete.store(&tx).await?;
    acknowledge(tx).await
}
