//! Runs as the API, the pages and the admin commands show them.

use checkpost_findings::{Message, RunResult};
use checkpost_protocol::signature::Evidence;
use checkpost_protocol::{Target, Trust};
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use super::content::{Part, Vault};
use super::findings::{self, Tally};
use super::results::Summary;
use super::tables::{Stage, attempt, run, transition};
use super::{Authorized, Ending, Run, State, reruns};
use crate::access::Reach;
use crate::agents::tasks::{self, TaskLine};
use crate::app::App;
use crate::artifacts::{self, ArtifactLine};
use crate::clock::timestamp;
use crate::error::Result;
use crate::paging::{Page, Paging};
use crate::runners;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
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

#[derive(Serialize, JsonSchema)]
pub(crate) struct RunDetail {
    #[serde(flatten)]
    pub(crate) line: RunLine,
    pub(crate) tenant: String,
    pub(crate) labels: Vec<String>,
    pub(crate) can_rerun: bool,
    pub(crate) waiting_for: Option<String>,
    pub(crate) baseline_run_id: Option<String>,
    pub(crate) attempts: Vec<AttemptLine>,
    pub(crate) transitions: Vec<TransitionLine>,
    pub(crate) artifacts: Vec<ArtifactLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<TaskLine>,
    pub(crate) signature: Option<Evidence>,
    /// How many findings are stored, by status.
    pub(crate) stored_findings: Tally,
    pub(crate) result: Option<RunResult>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct AttemptLine {
    pub(crate) number: i32,
    pub(crate) runner: String,
    pub(crate) stage: Stage,
    pub(crate) ending: Option<Ending>,
    pub(crate) reason: Option<Message>,
    pub(crate) started_at: String,
}

#[derive(Serialize, JsonSchema)]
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
    /// Up to 500, with the others counted as omitted.
    Worst,
    None,
}

pub(crate) fn line(vault: &Vault, run: &Run) -> Result<RunLine> {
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

/// Newest first.
pub(crate) async fn list(reach: Reach<'_>, paging: &Paging) -> Result<Page<RunLine>> {
    let runs = run::Entity::find().filter(reach.rows());
    let runs = paging.newest(reach.db(), runs, run::Column::Id, |run| run.id.clone()).await?;
    reach.open(runs, |run| &run.repository_id, |vault, run| line(vault, &run)).await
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

pub(crate) async fn detail(app: &App, authorized: &Authorized, wanted: Findings) -> Result<RunDetail> {
    let (db, Authorized { run, vault, tenant }) = (&app.store.reader, authorized);
    let (id, mut summary) = (&run.id, findings::summary(db, vault, run).await?);
    if let Some(Summary { result, index, .. }) = &mut summary {
        let pages = match wanted {
            Findings::All => index.pages(),
            Findings::Worst => Ord::min(index.pages(), 1),
            Findings::None => 0,
        };
        for page in 0..pages {
            result.findings.extend(findings::read(db, vault, id, Part::Findings { page }).await?);
        }
        if matches!(wanted, Findings::Worst) {
            result.omitted_findings = result.counts.findings() - result.findings.len() as u64;
        }
    }
    let stored_findings = summary.as_ref().map(|summary| summary.index.tally()).unwrap_or_default();
    let (result, signature) = summary.map(|summary| (summary.result, summary.signature)).unzip();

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
    let labels = super::labels(db, id).await?;
    Ok(RunDetail {
        line: line(vault, run)?,
        tenant: tenant.name.clone(),
        waiting_for: super::waiting_for(run, &labels),
        can_rerun: reruns::obstacle(run).is_none(),
        task: tasks::line(db, vault, run).await?,
        labels,
        baseline_run_id: run.baseline_run_id.clone(),
        attempts,
        transitions: transitions.collect(),
        artifacts: artifacts::of_run(db, vault, id).await?,
        signature,
        stored_findings,
        result,
    })
}
