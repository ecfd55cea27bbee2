//! Takes in a result: checked, redacted once more, sealed, and on disk before it is acknowledged.

use std::collections::HashSet;
use std::mem;

use checkpost_findings::{Baseline, Commit, Decision, Finding, Fingerprint, RESULT_SCHEMA, RunResult, Status, limits};
use checkpost_protocol::ErrorCode;
use checkpost_protocol::signature::Evidence;
use serde::{Deserialize, Serialize};

use super::attempts::{self, Attempt, Leased};
use super::content::{Part, Vault};
use super::findings::{self, Index};
use super::tables::content;
use super::{Ending, Origin, Run, State, baselines};
use crate::app::App;
use crate::audit::{self, Event};
use crate::dismissals;
use crate::error::{Result, refuse};
use crate::github::check_runs;
use crate::runners::Runner;
use crate::store::Tx;

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) result: RunResult,
    pub(super) index: Index,
    /// They come first.
    pub(super) findings_in_scope: usize,
    pub(super) signature: Evidence,
}

/// A lease that a result is about to arrive under.
pub(crate) struct Expected {
    runner: Runner,
    attempt: Attempt,
    run: Run,
    vault: Vault,
    /// What the result may be for. Empty for a job that may have checked out anything, and publishes nothing.
    commits: Vec<String>,
}

/// A result that only has to be written.
pub(crate) struct Complete(Sealed);

/// A result whose own findings are sealed.
pub(crate) struct Sealed {
    expected: Expected,
    digest: String,
    summary: Summary,
    /// Of all its findings, if any of the baseline's are gone.
    seen: HashSet<Fingerprint>,
    /// Dismissed findings whose files have a new name.
    moved: Vec<Finding>,
    parts: Vec<content::ActiveModel>,
    baseline: Option<(Commit, content::ActiveModel)>,
}

impl Expected {
    pub(crate) async fn under(app: &App, runner: &Runner, lease_id: &str) -> Result<Self> {
        let Leased { attempt, run, vault } = attempts::leased_to(app, runner, lease_id).await?;
        let mut commits =
            Vec::from_iter((run.trusted || run.has_check_run || !runner.row.is_job).then(|| run.commit_id.clone()));
        if runner.row.is_job {
            commits.extend(check_runs::head_of(&app.store.reader, &run.id).await?);
        }
        Ok(Self { runner: runner.clone(), attempt, run, vault, commits })
    }

    /// Tells a repeated result from a different one.
    pub(crate) fn digest(&self, json: &[u8]) -> String {
        self.vault.key.digest(&[json])
    }

    /// The slow part, so it is done outside any transaction. Parsing `result` has redacted it again.
    pub(crate) fn seal(self, mut result: RunResult, digest: String, signature: Evidence) -> Result<Sealed> {
        validate(&result, &self.commits)?;
        let Self { vault, run, runner, .. } = &self;
        let candidate = baselines::candidate(&runner.principal(), run, &result);
        let mut index = Index::default();
        let seal_baseline = || {
            candidate.map(|commit| (commit.clone(), vault.seal(&run.id, Part::Fingerprints, &Baseline::of(&result))))
        };
        let mut seal_pages = || index.add(vault, &run.id, &result.findings, false);
        let is_large = result.findings.len() > findings::PER_PAGE;
        let (baseline, parts) = match is_large {
            true => rayon::join(seal_baseline, seal_pages),
            false => (seal_baseline(), seal_pages()),
        };
        let findings = mem::take(&mut result.findings);
        let findings_in_scope = findings.iter().filter(|finding| !finding.out_of_scope).count();
        let has_fixed = result.comparison_with_fixed().is_some();
        let seen = findings.iter().filter(|_| has_fixed).flat_map(Finding::fingerprints).collect();
        let has_moved = |it: &&Finding| run.trusted && it.dismissed && it.previous_fingerprint.is_some();
        let moved = findings.iter().filter(has_moved).cloned().collect();
        if is_large {
            rayon::spawn(move || drop(findings));
        }
        let summary = Summary { result, index, findings_in_scope, signature };
        Ok(Sealed { digest, summary, seen, moved, parts, baseline, expected: self })
    }
}

impl Sealed {
    pub(crate) fn must_read_baseline(&self) -> bool {
        self.summary.result.comparison_with_fixed().is_some()
    }

    /// Adds the summary, and the fixed findings: the runner knows only how many, and the baseline's run has their text.
    pub(crate) async fn complete(mut self, app: &App) -> Result<Complete> {
        let (Expected { run, vault, .. }, Summary { result, index, .. }) = (&self.expected, &mut self.summary);
        if let Some(baseline_id) = &run.baseline_run_id {
            let fixed = findings::fixed(&app.store.reader, vault, baseline_id, result, &self.seen).await?;
            self.parts.extend(index.add(vault, &run.id, &fixed, true));
        }
        self.parts.push(vault.seal(&run.id, Part::Summary, &self.summary));
        Ok(Complete(self))
    }
}

impl Complete {
    /// The same result again is accepted, and a different one is a conflict.
    pub(crate) async fn store(self, tx: &Tx) -> Result<()> {
        let Sealed {
            expected: Expected { runner, attempt, vault, .. }, digest, summary, moved, parts, baseline, ..
        } = self.0;
        let RunResult { decision, counts, tests, coverage, .. } = summary.result;
        let (mut run, attempt) = attempts::lock(tx, &attempt).await?;
        match &attempt.result_digest {
            Some(stored) if *stored == digest => return Ok(()),
            Some(_) => {
                return Err(refuse(ErrorCode::ResultConflict, "this attempt has already reported another result"));
            }
            // A signed result replaces what the server only inferred from its runner's silence.
            None if run.origin != Origin::Task
                && run.inferred
                && attempt.number == run.attempts
                && attempt.ending == Some(Ending::LeaseExpired) => {}
            None => attempt.require_live(tx.now)?,
        }
        for part in parts {
            tx.insert(part).await?;
        }
        attempts::end(tx, &attempt, Ending::Reported, Some(digest)).await?;
        (run.decision, run.inferred) = (Some(decision.to_string()), false);
        [run.errors, run.warnings, run.notes] = [counts.error, counts.warning, counts.note].map(stored);
        (run.tests_passed, run.tests_failed) = tests.map(|it| (stored(it.passed), stored(it.failed))).unzip();
        (run.lines_hit, run.lines_total) = coverage.map(|it| (stored(it.lines_hit), stored(it.lines_total))).unzip();
        run.committed_ms =
            summary.result.commit.as_ref().map(|commit| commit.time.saturating_mul(1000).min(run.created_ms));
        super::enter(tx, &mut run, State::Completed, Some(Ending::Reported)).await?;
        let who = runner.principal();
        let event = Event::RunCompleted { attempt: attempt.number, decision, inferred: false };
        audit::record(tx, &run.tenant_id, &who, &run.id, event).await?;
        if let Some(commit) = summary.result.commit.as_ref().filter(|it| !it.dirty && !moved.is_empty()) {
            dismissals::follow(tx, &vault, commit.of_findings(), &moved).await?;
        }
        match baseline {
            Some((commit, fingerprints)) => baselines::offer(tx, &who, &vault, &run, &commit, fingerprints).await,
            None => Ok(()),
        }
    }
}

/// Bounded, so that sums cannot overflow.
fn stored(count: u64) -> i64 {
    count.min(1 << 48) as i64
}

/// The runner decides, but a result that contradicts itself is not taken.
fn validate(result: &RunResult, commits: &[String]) -> Result<()> {
    let most = |size: fn(&checkpost_findings::CheckResult) -> usize| result.checks.iter().map(size).max().unwrap_or(0);
    let sizes = [
        ("findings", result.findings.len(), limits::RESULT_FINDINGS),
        ("checks", result.checks.len(), limits::CHECKS),
        ("metrics for a check", most(|check| check.metrics.len()), limits::METRICS),
        ("links for a check", most(|check| check.links.len()), limits::LINKS),
        ("flaky tests for a check", most(|check| check.flaky_tests.len()), limits::FLAKY_TESTS),
        ("slowest tests for a check", most(|check| check.slowest_tests.len()), limits::SLOWEST_TESTS),
        ("ancestors", result.commit.as_ref().map_or(0, |commit| commit.ancestors.len()), limits::ANCESTORS),
    ];
    if let Some((what, size, limit)) = sizes.into_iter().find(|(_, size, limit)| size > limit) {
        return Err(refuse(ErrorCode::TooLarge, format!("the result has {size} {what}, and the limit is {limit}")));
    }
    let all_pass = !result.checks.is_empty() && result.checks.iter().all(|check| check.status == Status::Pass);
    let has_failures =
        result.tests.is_some_and(|it| it.failed > 0) || result.findings.iter().any(|it| result.gate.is_failed_by(it));
    let contradiction = if result.schema != RESULT_SCHEMA {
        "the result has a schema that this server does not know: upgrade the server"
    } else if result.decision == Decision::Pass && (!all_pass || has_failures) {
        "the result says pass, but its checks and findings do not"
    } else if result
        .commit
        .as_ref()
        .is_some_and(|commit| !commits.is_empty() && !commits.contains(&commit.id.to_string()))
    {
        "the result is for another commit than its run: check out the commit that started it"
    } else if result.counts.findings() != (result.findings.len() as u64).saturating_add(result.omitted_findings) {
        "the result's counts do not add up to its findings"
    } else {
        return Ok(());
    };
    Err(refuse(ErrorCode::InvalidResult, contradiction))
}
