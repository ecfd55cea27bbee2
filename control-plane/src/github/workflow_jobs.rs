//! Opens a run for a GitHub Actions job, from what its token proves.

use std::time::Duration;

use checkpost_protocol::{ErrorCode, OpenJob, Target, Trust};

use super::check_runs::{self, CheckRun};
use super::oidc::{self, Proof};
use super::{Routing, dispatches, installations, routing};
use crate::access::Principal;
use crate::app::App;
use crate::error::{Error, Result, refuse};
use crate::repositories::{self, GitHubIds, Repository};
use crate::runners::nonces::Nonce;
use crate::runners::{self, enrollment};
use crate::runs::attempts::Leased;
use crate::runs::leases;
use crate::runs::{self, Origin, Provenance, Run, State, Vault};
use crate::store::Tx;
use crate::tenants::{self, Tenant};

pub(super) async fn repository_of(tx: &Tx, proof: &Proof) -> Result<(Tenant, Repository)> {
    let ids = GitHubIds { repository: proof.repository_id, owner: proof.repository_owner_id };
    let repository = repositories::on_github(&**tx, ids)
        .await?
        .filter(|it| it.removed_ms.is_none())
        .ok_or_else(|| unregistered(proof))?;
    let tenant = tenants::lock_shared(tx, &repository.tenant_id).await?;
    tenant.require_active().map(|()| (tenant, repository))
}

pub(crate) async fn open(app: &App, tx: &Tx, request: OpenJob, proof: &Proof, lease: Duration) -> Result<Leased> {
    let (tenant, repository) = repository_of(tx, proof).await?;
    let used = || oidc::invalid("was used before, or its key was");
    if let Some(runner) = runners::find_by_key(&**tx, &request.public_key.thumbprint()).await? {
        runner.row.is_job.then_some(()).ok_or_else(used)?;
        return leases::granted_earlier(app, tx, &runner, &request.request_id).await?.ok_or_else(used)?.still_live(tx);
    }
    Nonce::new(&proof.iss, &proof.jti, proof.exp).consume(tx).await.map_err(|error| match error {
        Error::Refused(_) => used(),
        internal => internal,
    })?;
    let runner =
        enrollment::admit_job(tx, &repository, format!("actions-{}", proof.run_id), &request.public_key).await?;
    let (who, vault) = (runner.principal(), Vault::of(app, repository).await?);
    let dispatch = match proof.event_name.as_str() {
        "workflow_dispatch" => {
            dispatches::matched(tx, &vault.repository, proof.run_id, request.dispatch.as_ref()).await?
        }
        _ => None,
    };
    let run = match dispatch.and_then(|dispatch| dispatch.run_id) {
        Some(run_id) => dispatched_run(tx, &who, &vault, &run_id).await?,
        None => own_run(tx, &who, &tenant, &vault, &request, proof).await?,
    };
    leases::grant(tx, &runner, &request.request_id, vault, run, lease).await
}

/// Its commit, ref and provenance are the server's own record, whatever the token names.
async fn dispatched_run(tx: &Tx, who: &Principal, vault: &Vault, run_id: &str) -> Result<Run> {
    let run = runs::lock(tx, run_id).await?;
    match run.state {
        State::Queued => Ok(run),
        State::Completed if run.inferred => Ok(run),
        State::Running | State::Cancelled => {
            Err(refuse(ErrorCode::Conflict, "the dispatched run was superseded, or another job has it"))
        }
        // The workflow was run again on GitHub.
        State::Completed => {
            let again = runs::create(tx, who, vault, vault.target(&run)?, run.provenance()).await?;
            let pull_number = check_runs::find(&**tx, run_id).await?.and_then(|check| check.pull_number);
            check_runs::add(tx, &again, CheckRun { pull_number, ..CheckRun::of(&again) }).await.map(|()| again)
        }
    }
}

async fn own_run(
    tx: &Tx,
    who: &Principal,
    tenant: &Tenant,
    vault: &Vault,
    request: &OpenJob,
    proof: &Proof,
) -> Result<Run> {
    // The tokens of other events name the default branch, whatever code their jobs run.
    let names_its_code = matches!(proof.event_name.as_str(), "push" | "merge_group");
    let number = proof.r#ref.strip_prefix("refs/pull/").and_then(|rest| rest.strip_suffix("/merge")?.parse().ok());
    let pull = number.zip(request.head.as_ref()).filter(|_| proof.event_name == "pull_request");
    // Under any other routing, its pass could stand in for the run that the server started.
    let publishes = routing::of(tenant, &vault.repository) == Routing::Workflow
        && installations::live(&**tx, &tenant.id).await?.is_some();
    let provenance = Provenance {
        origin: Origin::Opened,
        trust: if names_its_code { Trust::Trusted } else { Trust::Untrusted },
        from_push: proof.event_name == "push",
        has_check_run: publishes && (names_its_code || pull.is_some()),
    };
    let target = Target {
        commit: proof.sha.clone(),
        git_ref: proof.r#ref.parse().ok(),
        base: request.base.clone(),
        suite: request.suite.clone(),
    };
    let run = runs::create(tx, who, vault, target, provenance).await?;
    if run.has_check_run {
        let mut check = CheckRun { workflow_run_id: Some(proof.run_id), ..CheckRun::of(&run) };
        if let Some((number, head)) = pull {
            (check.pull_number, check.head_id, check.is_confirmed) = (Some(number), head.to_string(), false);
        }
        check_runs::add(tx, &run, check).await?;
    }
    Ok(run)
}

fn unregistered(Proof { repository, repository_id, repository_owner_id, .. }: &Proof) -> Error {
    let command = format!(
        "checkpost-server repo add {repository} --github-id {repository_id} --github-owner-id {repository_owner_id}"
    );
    refuse(
        ErrorCode::NotFound,
        format!(
            "the server does not know this repository: install its GitHub App, or have its operator run `{command}`"
        ),
    )
}
