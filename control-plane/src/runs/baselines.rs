//! For each suite and branch, the run that others are compared with.

use checkpost_findings::{Commit, RunResult};
use checkpost_protocol::{GitRef, Suite};
use sea_orm::sea_query::OnConflict;
use sea_orm::*;

use super::Run;
use super::content::{Part, Vault};
use super::results::Summary;
use super::tables::{baseline, content, run};
use crate::access::{self, Action, Principal};
use crate::audit::{self, Event};
use crate::error::Result;
use crate::repositories;
use crate::store::{self, Tx};

fn branch_digest(vault: &Vault, suite: &Suite, branch: &str) -> String {
    vault.key.digest(&[b"baseline", suite.as_bytes(), branch.as_bytes()])
}

async fn current(tx: &Tx, vault: &Vault, suite: &Suite, branch: &str) -> Result<Option<Run>> {
    let (repository_id, digest) = (&vault.repository.id, &branch_digest(vault, suite, branch));
    let key = || baseline::Entity::find_by_id((repository_id.clone(), digest.clone()));
    let finding = store::invariant(&**tx, [repository_id.into(), digest.into()], key);
    let Some(baseline) = store::first::<baseline::Model>(&**tx, finding).await? else { return Ok(None) };
    super::find(&**tx, &baseline.run_id).await
}

/// The base branch's baseline, or else the default branch's.
pub(super) async fn to_compare_with(tx: &Tx, vault: &Vault, run: &Run) -> Result<Option<String>> {
    let target = vault.target(run)?;
    let Some(branch) = target.base.as_ref().map_or(Some(&*vault.repository.default_branch), GitRef::branch) else {
        return Ok(None);
    };
    let Some(baseline) = current(tx, vault, &target.suite, branch).await? else { return Ok(None) };
    if target.git_ref.as_ref().is_some_and(|own| own.branch() != Some(branch)) {
        return Ok(Some(baseline.id));
    }
    // Compared with itself or with a later commit, a re-run would find nothing new, and pass where the first run failed.
    let same = run::Column::RepositoryId.eq(&run.repository_id).and(run::Column::TargetDigest.eq(&run.target_digest));
    let earlier =
        run::Entity::find().filter(same).filter(run::Column::Rerun.lt(run.rerun)).filter(run::Column::Attempts.gt(0));
    Ok(match earlier.order_by_asc(run::Column::Rerun).one(&**tx).await? {
        Some(first) => first.baseline_run_id,
        None if baseline.commit_id == run.commit_id => baseline.baseline_run_id,
        None => Some(baseline.id),
    })
}

/// The commit that a result could be a baseline for.
pub(super) fn candidate<'a>(who: &Principal, run: &Run, result: &'a RunResult) -> Option<&'a Commit> {
    let may_write = run.from_push || access::authorize(who, Action::WriteBaseline, run.subject()).is_ok();
    result.commit.as_ref().filter(|commit| may_write && run.trusted && !commit.dirty && result.is_complete())
}

pub(super) async fn offer(
    tx: &Tx,
    who: &Principal,
    vault: &Vault,
    run: &Run,
    commit: &Commit,
    fingerprints: content::ActiveModel,
) -> Result<()> {
    let target = vault.target(run)?;
    let Some(branch) = target.git_ref.as_ref().and_then(GitRef::branch) else { return Ok(()) };
    repositories::lock(tx, &vault.repository.id).await?;
    if let Some(current) = current(tx, vault, &target.suite, branch).await? {
        let summary: Option<Summary> = vault.read(&**tx, &current.id, Part::Summary).await?;
        if summary.and_then(|summary| summary.result.commit).is_some_and(|current| is_older(commit, &current)) {
            return Ok(());
        }
    }
    let row = baseline::Model {
        tenant_id: run.tenant_id.clone(),
        repository_id: run.repository_id.clone(),
        branch_digest: branch_digest(vault, &target.suite, branch),
        run_id: run.id.clone(),
    };
    let key = [baseline::Column::RepositoryId, baseline::Column::BranchDigest];
    let replace = OnConflict::columns(key).update_column(baseline::Column::RunId).to_owned();
    baseline::Entity::insert(row.into_active_model()).on_conflict(replace).exec_without_returning(&**tx).await?;
    tx.insert(fingerprints).await?;
    audit::record(tx, &run.tenant_id, who, &run.id, Event::BaselineUpdated).await
}

/// History decides where either result shows it. After a force-push or a long gap, the commits' times do.
fn is_older(commit: &Commit, than: &Commit) -> bool {
    than.ancestors.contains(&commit.id) || (commit.time < than.time && !commit.ancestors.contains(&than.id))
}
