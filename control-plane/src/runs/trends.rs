//! A repository's history by commit, from the runs' unsealed counts.

use std::collections::HashSet;

use checkpost_findings::{Coverage, Decision};
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use super::tables::run::{Column, Entity};
use super::{Origin, State, Vault};
use crate::clock::timestamp;
use crate::error::Result;

#[derive(DerivePartialModel)]
#[sea_orm(entity = "Entity")]
struct Counted {
    id: String,
    commit_id: String,
    target_digest: String,
    decision: Option<String>,
    inferred: bool,
    errors: i64,
    warnings: i64,
    notes: i64,
    tests_passed: Option<i64>,
    tests_failed: Option<i64>,
    lines_hit: Option<i64>,
    lines_total: Option<i64>,
    committed_ms: Option<i64>,
    created_ms: i64,
}

/// One commit: the sum of the latest run of each of its suites.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Point {
    pub(crate) commit: String,
    /// The worst of its suites'.
    pub(crate) decision: Decision,
    /// A run that has that decision.
    pub(crate) run_id: String,
    pub(crate) at: String,
    /// Null if a suite did not get as far as a result.
    pub(crate) findings: Option<i64>,
    pub(crate) tests_passed: Option<i64>,
    pub(crate) tests_failed: Option<i64>,
    /// In per cent of lines.
    pub(crate) coverage: Option<f64>,
}

/// From the latest `most_runs` of the default branch, or of any ref if that has none. Oldest first.
pub(crate) async fn of(db: &impl ConnectionTrait, vault: &Vault, most_runs: usize) -> Result<Vec<Point>> {
    let latest = |which| {
        let runs = Entity::find().filter(which).filter(Column::Origin.ne(Origin::Task));
        // Not by the state's index, which would have to be sorted.
        let runs = runs.filter(Column::Decision.is_not_null()).filter(Column::State.ne(State::Cancelled));
        runs.order_by_desc(Column::Id).limit(most_runs as u64).into_partial_model::<Counted>().all(db)
    };
    let default_branch = vault.ref_digest(vault.repository.default_branch.parse().ok().as_ref());
    let mut runs = latest(Column::RefDigest.eq(default_branch)).await?;
    if runs.is_empty() {
        runs = latest(Column::RepositoryId.eq(&vault.repository.id)).await?;
    }

    let mut commits: Vec<Vec<&Counted>> = Vec::new();
    for run in runs.iter().rev() {
        match commits.iter_mut().rfind(|runs| runs[0].commit_id == run.commit_id) {
            Some(runs) => runs.push(run),
            None => commits.push(vec![run]),
        }
    }
    // By the commits' own times, so that a late run of an old one does not make it the newest.
    commits.sort_by_key(|runs| runs.iter().find_map(|run| run.committed_ms).unwrap_or(runs[0].created_ms));
    // The limit may have cut some of the oldest one's suites off.
    let skipped = usize::from(runs.len() == most_runs && commits.len() > 1);
    Ok(commits.into_iter().skip(skipped).map(point).collect())
}

fn point(mut runs: Vec<&Counted>) -> Point {
    let (first, mut seen) = (runs[0], HashSet::new());
    runs.reverse();
    runs.retain(|run| seen.insert(&run.target_digest));
    let decision = |run: &Counted| run.decision.as_ref().and_then(|it| it.parse().ok()).unwrap_or(Decision::Error);
    let worst = runs.iter().max_by_key(|run| (decision(run), &run.id)).unwrap_or(&first);
    let is_whole = runs.iter().all(|run| !run.inferred && decision(run) != Decision::Error);
    let sum = |count: fn(&Counted) -> Option<i64>| {
        runs.iter().filter_map(|run| count(run)).reduce(i64::saturating_add).filter(|_| is_whole)
    };
    let lines = sum(|run| run.lines_hit).zip(sum(|run| run.lines_total));
    Point {
        commit: first.commit_id.clone(),
        decision: decision(worst),
        run_id: worst.id.clone(),
        at: timestamp(first.created_ms),
        findings: sum(|run| Some(run.errors + run.warnings + run.notes)),
        tests_passed: sum(|run| run.tests_passed),
        tests_failed: sum(|run| run.tests_failed),
        coverage: lines
            .and_then(|(hit, total)| Coverage { lines_hit: hit as u64, lines_total: total as u64 }.percent()),
    }
}
