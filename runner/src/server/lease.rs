use std::fs::File;
use std::time::Duration;

use checkpost_protocol::{Acknowledged, Artifact, ErrorCode, Heartbeat, Lease, Relinquish, Stage, UploadGrant, routes};
use checkpost_redact::Redactor;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::client::retried;
use super::{CallError, Client, Patience};

/// A lease that is renewed, from the moment it is made until it is dropped.
pub(crate) struct HeldLease {
    pub(crate) lease: Lease,
    /// Cancelled when the server says that the lease is gone. An outage alone does not stop the work.
    pub(crate) lost: CancellationToken,
    client: Client,
    stages: mpsc::UnboundedSender<Stage>,
    _heartbeats: AbortOnDropHandle<()>,
}

impl HeldLease {
    pub(crate) fn hold(client: &Client, lease: Lease) -> Self {
        let (lost, (stages, changes)) = (CancellationToken::new(), mpsc::unbounded_channel());
        let every = Duration::from_millis(lease.heartbeat_ms.max(10));
        let beating = beat(client.clone(), route(routes::HEARTBEAT, &lease), every, changes, lost.clone());
        Self { lease, lost, client: client.clone(), stages, _heartbeats: AbortOnDropHandle::new(tokio::spawn(beating)) }
    }

    pub(crate) fn enter(&self, stage: Stage) {
        let _ = self.stages.send(stage);
    }

    /// `json` is a result's.
    pub(crate) async fn report(&self, json: &[u8], patience: Patience) -> Result<(), CallError> {
        const FRAME_BYTES: usize = 1 << 20;

        let compress = |part| zstd::bulk::compress(part, 1).expect("compressing to memory succeeds");
        let body = json.par_chunks(FRAME_BYTES).map(compress).collect::<Vec<_>>().concat();
        let path = route(routes::RESULT, &self.lease);
        self.client.post(&path, &body, Some("zstd"), patience).await.map(|Acknowledged {}| ())
    }

    /// A capability works once, so each try declares the file again.
    pub(crate) async fn upload(&self, artifact: &Artifact, file: &File) -> Result<(), CallError> {
        let path = route(routes::ARTIFACTS, &self.lease);
        retried(Patience::Long, || async {
            match self.client.call(&path, artifact, Patience::None).await? {
                UploadGrant { capability: Some(capability) } => self.client.put(&capability, file, artifact.size).await,
                UploadGrant { capability: None } => Ok(()),
            }
        })
        .await
    }

    /// A request under this lease.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        template: &str,
        request: &impl Serialize,
    ) -> Result<T, CallError> {
        self.client.call(&route(template, &self.lease), request, Patience::Long).await
    }

    /// Gives the run back at once. If that fails, the lease runs out to the same effect.
    pub(crate) async fn relinquish(&self, reason: &str) {
        const LONGEST_TRY: Duration = Duration::from_secs(5);
        let request = Relinquish { reason: Redactor::without_secrets().text(reason) };
        let path = route(routes::RELINQUISH, &self.lease);
        let _ = tokio::time::timeout(LONGEST_TRY, self.client.send(&path, &request, Patience::Brief)).await;
    }
}

fn route(template: &str, lease: &Lease) -> String {
    template.replace("{lease}", &lease.id)
}

async fn beat(
    client: Client,
    path: String,
    every: Duration,
    mut changes: mpsc::UnboundedReceiver<Stage>,
    lost: CancellationToken,
) {
    const SHORTEST_TIMEOUT: Duration = Duration::from_secs(5);
    let mut stage = Stage::Claimed;
    loop {
        tokio::select! {
            Some(next) = changes.recv() => stage = next,
            () = tokio::time::sleep(every) => {}
        }
        // One that hangs must not use up the lease.
        let sent =
            tokio::time::timeout(every.max(SHORTEST_TIMEOUT), client.send(&path, &Heartbeat { stage }, Patience::None))
                .await;
        let Ok(Err(error)) = sent else { continue };
        use ErrorCode::{LeaseExpired, NotFound, RunnerRevoked, UnknownKey};
        if matches!(error.code(), Some(LeaseExpired | NotFound | RunnerRevoked | UnknownKey)) {
            return lost.cancel();
        }
        tracing::warn!("a heartbeat failed: {error}");
    }
}
