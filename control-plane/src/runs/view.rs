//! Runs as the API, the pages and the admin commands show them.

use std::collections::HashMap;

use checkpost_findings::{Finding, Message, RunResult};
use checkpost_protocol::signature::Evidence;
use checkpost_protocol::{ErrorCode, Target, Trust};
use sea_orm::*;
use serde::Serialize;

use super::content::{FINDINGS_PER_PAGE, Part, Vault};
use super::results::Summary;
use super::tables::{Stage, attempt, label, run, transition};
use super::{Ending, Run, State};
use crate::access::{self, Action, Principal};
use crate::agents::tasks::{self, TaskLine};
use crate::app::App;
use crate::artifacts::{self, ArtifactLine};
use crate::clock::timestamp;
use crate::error::{Result, refuse};
use crate::{repositories, runners};

#[derive(Serialize)]
pub(crate) struct RunLine {
    pub(crate) id: String,
    pub(crate) state: State,
    pub(crate) decision: Option<String>,
    /// The server gave the decision, because no runner reported.
    pub(crate) inferred: bool,
    /// Why it is in its state.
    pub(crate) cause: Option<Ending>,
    pub(crate) repository: String,
    #[serde(flatten)]
    pub(crate) target: Target,
    pub(crate) rerun: i32,
    pub(crate) trust: Trust,
    pub(crate) errors: i64,
    pub(crate) warnings: i64,
    pub(crate) notes: i64,
    pub(crate) created_at: String,
    pub(crate) finished_at: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct RunDetail {
    #[serde(flatten)]
    pub(crate) line: RunLine,
    pub(crate) labels: Vec<String>,
    pub(crate) waiting_for: Option<String>,
    pub(crate) baseline_run_id: Option<String>,
    pub(crate) attempts: Vec<AttemptLine>,
    pub(crate) transitions: Vec<TransitionLine>,
    pub(crate) artifacts: Vec<ArtifactLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<TaskLine>,
    pub(crate) signature: Option<Evidence>,
    pub(crate) finding_pages: usize,
    pub(crate) result: Option<RunResult>,
}

#[derive(Serialize)]
pub(crate) struct AttemptLine {
    pub(crate) number: i32,
    pub(crate) runner: String,
    pub(crate) stage: Stage,
    pub(crate) ending: Option<Ending>,
    pub(crate) reason: Option<Message>,
    pub(crate) started_at: String,
}

#[derive(Serialize)]
pub(crate) struct TransitionLine {
    pub(crate) attempt: i32,
    pub(crate) to: String,
    pub(crate) cause: Option<Ending>,
    pub(crate) at: String,
}

/// Which of a result's findings to unseal.
#[derive(Clone, Copy)]
pub(crate) enum Findings {
    All,
    /// Counted from 1.
    Page(usize),
}

#[derive(Default)]
pub(crate) struct Filter {
    pub(crate) repository_id: Option<String>,
    /// The id of the last run on the page before.
    pub(crate) before: Option<String>,
    pub(crate) limit: u32,
}

fn line_in(vault: &Vault, run: &Run) -> Result<RunLine> {
    Ok(RunLine {
        id: run.id.clone(),
        state: run.state,
        decision: run.decision.clone(),
        inferred: run.inferred,
        cause: run.cause,
        repository: vault.repository.name.clone(),
        target: vault.target(run)?,
        rerun: run.rerun,
        trust: run.trust(),
        errors: run.errors,
        warnings: run.warnings,
        notes: run.notes,
        created_at: timestamp(run.created_ms),
        finished_at: run.finished_ms.map(timestamp),
    })
}

pub(crate) async fn line(app: &App, run: &Run) -> Result<RunLine> {
    line_in(&Vault::for_run(app, run).await?, run)
}

/// Until a removed repository is erased, only the operator sees its runs.
fn require_present(who: &Principal, vault: &Vault) -> Result<()> {
    let is_hidden = vault.repository.removed_ms.is_some() && who.tenant_id().is_some();
    if is_hidden { Err(refuse(ErrorCode::NotFound, "there is no such run")) } else { Ok(()) }
}

/// Newest first.
pub(crate) async fn list(app: &App, who: &Principal, tenant_id: &str, filter: Filter) -> Result<Vec<RunLine>> {
    let runs = run::Entity::find()
        .filter(run::Column::TenantId.eq(tenant_id))
        .apply_if(who.repository_ids(), |runs, ids| runs.filter(run::Column::RepositoryId.is_in(ids)))
        .apply_if(filter.repository_id, |runs, id| runs.filter(run::Column::RepositoryId.eq(id)))
        .apply_if(filter.before, |runs, id| runs.filter(run::Column::Id.lt(id)))
        .order_by_desc(run::Column::Id)
        .limit(u64::from(filter.limit));
    let (mut vaults, mut lines) = (HashMap::new(), Vec::new());
    for run in runs.all(&app.store.reader).await? {
        if access::authorize(who, Action::ReadRuns, &run.tenant_id, &run.repository_id).is_ok() {
            if !vaults.contains_key(&run.repository_id) {
                let repository = repositories::get(&app.store.reader, &run.repository_id).await?;
                let vault =
                    Vault::unless_erased(app, repository).await?.filter(|vault| require_present(who, vault).is_ok());
                vaults.insert(run.repository_id.clone(), vault);
            }
            if let Some(vault) = &vaults[&run.repository_id] {
                lines.push(line_in(vault, &run)?);
            }
        }
    }
    Ok(lines)
}

/// A run's result with only its worst findings in scope, and the others counted as omitted.
pub(crate) async fn digest(db: &impl ConnectionTrait, vault: &Vault, run_id: &str) -> Result<Option<RunResult>> {
    let Some(Summary { mut result, findings_in_scope, .. }) = vault.read(db, run_id, Part::Summary).await? else {
        return Ok(None);
    };
    result.findings = vault.read(db, run_id, Part::Findings { page: 0 }).await?.unwrap_or_default();
    result.findings.retain(|finding| !finding.out_of_scope);
    result.omitted_findings += (findings_in_scope - result.findings.len()) as u64;
    Ok(Some(result))
}

pub(crate) async fn detail(app: &App, who: &Principal, id: &str, findings: Findings) -> Result<RunDetail> {
    let db = &app.store.reader;
    let run = super::get(db, who, Action::ReadRuns, id).await?;
    let vault = Vault::for_run(app, &run).await?;
    require_present(who, &vault)?;
    let summary: Option<Summary> =
        if run.state == State::Completed { vault.read(db, id, Part::Summary).await? } else { None };
    let finding_pages = summary.as_ref().map_or(0, |summary| summary.stored_findings.div_ceil(FINDINGS_PER_PAGE));
    let (mut result, signature) = summary.map(|summary| (summary.result, summary.signature)).unzip();
    if let Some(result) = &mut result {
        for page in (0..finding_pages).filter(|page| !matches!(findings, Findings::Page(wanted) if wanted != page + 1))
        {
            let stored: Option<Vec<Finding>> = vault.read(db, id, Part::Findings { page }).await?;
            result.findings.extend(stored.ok_or(DbErr::RecordNotFound(format!("page {page} of run {id}")))?);
        }
    }

    let mut attempts = Vec::new();
    let tries = attempt::Entity::find().filter(attempt::Column::RunId.eq(id)).order_by_asc(attempt::Column::Number);
    for attempt::Model { number, runner_id, stage, ending, started_ms, .. } in tries.all(db).await? {
        let runner = runners::get(db, &runner_id).await?.map_or(runner_id, |runner| runner.name);
        let reason = vault.read(db, id, Part::Reason { attempt: number }).await?;
        attempts.push(AttemptLine { number, runner, stage, ending, reason, started_at: timestamp(started_ms) });
    }
    let changes =
        transition::Entity::find().filter(transition::Column::RunId.eq(id)).order_by_asc(transition::Column::Id);
    let transitions = changes.all(db).await?.into_iter().map(|it| TransitionLine {
        attempt: it.attempt,
        to: it.entered,
        cause: it.cause,
        at: timestamp(it.at_ms),
    });
    let labels = label::Entity::find().filter(label::Column::RunId.eq(id)).all(db).await?;
    let labels: Vec<_> = labels.into_iter().map(|row| row.label).collect();
    Ok(RunDetail {
        line: line_in(&vault, &run)?,
        waiting_for: super::waiting_for(&run, &labels),
        task: tasks::line(db, &vault, &run).await?,
        labels,
        baseline_run_id: run.baseline_run_id,
        attempts,
        transitions: transitions.collect(),
        artifacts: artifacts::of_run(db, &vault, id).await?,
        signature,
        finding_pages,
        result,
    })
}
