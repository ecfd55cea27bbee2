//! Opens a run for a GitHub Actions job, from what its token proves.

use std::time::Duration;

use checkpost_protocol::{ErrorCode, OpenJob, Target, Trust};

use super::oidc::{self, Proof};
use crate::app::App;
use crate::error::{Error, Result, refuse};
use crate::repositories::{self, GitHubIds};
use crate::runners::nonces::Nonce;
use crate::runners::{self, enrollment};
use crate::runs::leases::{self, Granted, Opening};
use crate::store::Tx;

pub(crate) async fn open(app: &App, tx: &Tx, request: OpenJob, proof: &Proof, lease: Duration) -> Result<Granted> {
    let used = || oidc::invalid("was used before, or its key was");
    if let Some(runner) = runners::find_by_key(&**tx, &request.public_key.thumbprint()).await? {
        runner.row.is_job.then_some(()).ok_or_else(used)?;
        return leases::granted_earlier(app, tx, &runner, &request.request_id).await?.ok_or_else(used)?.still_live(tx);
    }
    Nonce::new(&proof.iss, &proof.jti, proof.exp).consume(tx).await.map_err(|error| match error {
        Error::Refused(_) => used(),
        internal => internal,
    })?;
    let ids = GitHubIds { repository: proof.repository_id, owner: proof.repository_owner_id };
    let repository = repositories::on_github(&**tx, ids).await?.ok_or_else(|| unregistered(proof))?;

    // The tokens of other events name the default branch too, whatever code their jobs run.
    let is_push = proof.event_name == "push";
    let runner =
        enrollment::admit_job(tx, &repository, format!("actions-{}", proof.run_id), &request.public_key, is_push)
            .await?;
    let target = Target {
        commit: proof.sha.clone(),
        git_ref: proof.r#ref.parse().ok(),
        base: request.base,
        suite: request.suite,
    };
    let trust = if is_push { Trust::Trusted } else { Trust::Untrusted };
    leases::open_new(app, tx, &runner, Opening { request_id: request.request_id, repository, target, trust }, lease)
        .await
}

fn unregistered(Proof { repository, repository_id, repository_owner_id, .. }: &Proof) -> Error {
    let command = format!(
        "checkpost-server repo add {repository} --github-id {repository_id} --github-owner-id {repository_owner_id}"
    );
    refuse(ErrorCode::NotFound, format!("the server does not know this repository: its operator can run `{command}`"))
}
