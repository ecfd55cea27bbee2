//! What a runner asks under a task's lease: a verdict on its report, and a token for git.

use checkpost_protocol::ErrorCode;
use checkpost_protocol::agents::{GitAccess, Judged, MEMORY_ENTRIES, TaskReport};
use sea_orm::ConnectionTrait;

use super::tasks::{self, Kind, Task};
use super::{Verdict, memory};
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::github::tokens::{Remote, Role};
use crate::runners::Runner;
use crate::runs::{Run, Vault, attempts};
use crate::service::Service;
use crate::store::Tx;

async fn leased(tx: &Tx, runner: &Runner, lease_id: &str) -> Result<(Run, Task)> {
    let run = attempts::lock_live(tx, Some(runner), lease_id).await?;
    let task = tasks::of(&**tx, &run).await?.ok_or_else(|| refuse(ErrorCode::Forbidden, "this run is not a task"))?;
    Ok((run, task))
}

pub(super) async fn touches_revoked(db: &impl ConnectionTrait, vault: &Vault, report: &TaskReport) -> Result<bool> {
    let prefixes = memory::revoked_prefixes(db, vault).await?;
    Ok(report
        .memory_read
        .iter()
        .chain(&report.memory_written)
        .any(|key| prefixes.iter().any(|it| key.starts_with(&**it))))
}

/// A later report under the same lease replaces this one, but does not undo its rejection.
pub(crate) async fn judge(
    app: &App,
    tx: &Tx,
    runner: &Runner,
    lease_id: &str,
    mut report: TaskReport,
) -> Result<Judged> {
    let (run, task) = leased(tx, runner, lease_id).await?;
    let (memory_reads, memory_writes) = (report.memory_read.len(), report.memory_written.len());
    let most_keys = if task.has_memory { MEMORY_ENTRIES } else { 0 };
    if memory_reads.max(memory_writes) > most_keys || report.has_commits && task.kind != Kind::Fix {
        return Err(refuse(
            ErrorCode::InvalidResult,
            format!("this task may use {most_keys} keys of memory, and only a fix has commits"),
        ));
    }
    let vault = Vault::for_run(app, tx, &run).await?;
    let verdict = match task.verdict {
        Some(earlier) if earlier != Verdict::Accepted => earlier,
        _ if touches_revoked(&**tx, &vault, &report).await? => Verdict::RevokedMemory,
        _ if memory_writes > 0 && task.has_outside_input => Verdict::UntrustedMemoryWrite,
        _ => Verdict::Accepted,
    };
    let is_accepted = verdict == Verdict::Accepted;
    report.has_commits &= is_accepted;
    audit::record(
        tx,
        &run.tenant_id,
        &runner.principal(),
        &run.id,
        Event::TaskJudged { verdict, memory_reads, memory_writes },
    )
    .await?;
    let (sealed_report, status) =
        (Some(vault.key.seal(&task.place("report"), &report)), Some(report.status.as_str().into()));
    Task { sealed_report, status, verdict: Some(verdict), ..task }.save(tx).await.map(|()| Judged { is_accepted })
}

pub(crate) async fn git_access(
    service: &Service,
    tx: Tx,
    runner: &Runner,
    lease_id: &str,
    may_push: bool,
) -> Result<GitAccess> {
    let (run, task) = leased(&tx, runner, lease_id).await?;
    if may_push && !(run.trusted && task.kind == Kind::Fix && task.verdict == Some(Verdict::Accepted)) {
        return Err(refuse(ErrorCode::Forbidden, "only a fix whose report was accepted may push"));
    }
    audit::record(&tx, &run.tenant_id, &runner.principal(), &run.id, Event::GitAccessGranted { may_push }).await?;
    tx.commit().await?;
    let remote =
        Remote::open(service, &run.repository_id, if may_push { Role::PushBranch } else { Role::ReadCode }).await?;
    let Remote { repository, token, .. } =
        remote.ok_or_else(|| refuse(ErrorCode::Suspended, "the GitHub App no longer reaches this repository"))?;
    Ok(GitAccess { url: service.github.git_url(&repository), token })
}
