//! What GitHub is told of a run.

use checkpost_findings::render::{self, Markdown, code};
use checkpost_findings::{Decision, Finding, RunResult, Severity};
use checkpost_github::limits;
use checkpost_protocol::{Suite, Target};
use serde_json::{Value, json};

use crate::agents::publishing;
use crate::agents::tasks::{self, TaskLine};
use crate::error::Result;
use crate::runs::{self, Ending, Run, State, Vault, view};
use crate::service::Service;

/// Five requests' worth. The run's page has the rest.
const MOST_ANNOTATIONS: usize = 250;

pub(super) struct Report {
    run: Run,
    url: String,
    pub(super) suite: Suite,
    /// The branch that it compares with, unless that is the default one.
    other_base: Option<String>,
    result: Option<RunResult>,
    task: Option<TaskLine>,
    /// In per cent.
    baseline_coverage: Option<f64>,
}

impl Report {
    pub(super) async fn of(service: &Service, vault: &Vault, run: Run) -> Result<Self> {
        let db = &service.app.store.reader;
        let task = tasks::line(db, vault, &run).await?;
        let result =
            if run.state == State::Completed && !run.inferred && task.as_ref().is_none_or(TaskLine::shows_findings) {
                view::digest(db, vault, &run.id).await?
            } else {
                None
            };
        let baseline =
            match run.baseline_run_id.as_ref().filter(|_| result.as_ref().is_some_and(|it| it.coverage.is_some())) {
                Some(id) => view::digest(db, vault, id).await?,
                None => None,
            };
        let baseline_coverage = baseline.and_then(|result| result.coverage?.percent());
        let Target { suite, base, .. } = vault.target(&run)?;
        let other_base = base
            .and_then(|base| base.branch().map(String::from))
            .filter(|base| *base != vault.repository.default_branch);
        Ok(Self { url: service.run_url(&run.id), suite, other_base, run, result, task, baseline_coverage })
    }

    /// A push's has a name of its own, so that its pass cannot stand in for a pull request's on the same commit.
    /// So has that of a second pull request from the same commit into another branch.
    pub(super) fn name(&self, shares_head: bool) -> String {
        let suite = if self.suite == Suite::default() { String::new() } else { format!(" / {}", self.suite) };
        match &self.other_base {
            _ if self.run.from_push => format!("Checkpost{suite} (push)"),
            Some(base) if shares_head => format!("Checkpost{suite} (into {base})"),
            _ => format!("Checkpost{suite}"),
        }
    }

    /// GitHub lets `neutral` and `skipped` merge, so only a reported pass is anything but a failure or a cancellation.
    pub(super) fn check_run(&self) -> Value {
        let mut state = self.pending_check_run();
        let (conclusion, title) = match (&self.result, self.run.state) {
            (_, State::Queued | State::Running) => return state,
            (_, State::Cancelled) => ("cancelled", "Cancelled".into()),
            (None, _) if let Some(conclusion) = self.task.as_ref().and_then(publishing::conclusion) => conclusion,
            (Some(result), _) if result.decision == Decision::Pass => ("success", render::run_totals(result)),
            (Some(result), _) if result.decision == Decision::Fail => ("failure", render::run_totals(result)),
            _ => ("failure", "Could not tell".into()),
        };
        (state["status"], state["conclusion"], state["output"]["title"]) =
            ("completed".into(), conclusion.into(), title.into());
        state
    }

    pub(super) fn pending_check_run(&self) -> Value {
        let (status, title) =
            if self.run.state == State::Queued { ("queued", "Waiting") } else { ("in_progress", "Checking") };
        json!({"status": status, "details_url": self.url, "output": {"title": title, "summary": self.summary(limits::CHECK_RUN_SUMMARY_BYTES)}})
    }

    pub(super) fn summary(&self, most_bytes: usize) -> String {
        let mut closing = String::new();
        if let Some((now, before)) =
            self.result.as_ref().and_then(|it| it.coverage?.percent()).zip(self.baseline_coverage)
        {
            closing += &format!("\nCoverage is {now}%, {:+.2} points from the baseline's {before}%.\n", now - before);
        }
        closing += &format!("\n[The whole run](<{}>) of {}\n", self.url, code(&self.suite));
        let opening = self.task.as_ref().map(|task| publishing::describe(task, &self.run)).unwrap_or_default();
        let most_bytes = most_bytes.saturating_sub(opening.len());
        let why = self.run.cause.map_or("", Ending::explanation);
        let page = match (&self.result, self.run.state) {
            (Some(result), _) => {
                Markdown { result, local: None, most_bytes: most_bytes.saturating_sub(closing.len()) }.render()
            }
            (None, _) if self.task.is_some() => String::new(),
            (None, State::Queued) => format!(
                "## ⏳ Checkpost: waiting\n\nWaiting for {}.\n",
                runs::waiting_for(&self.run, &[]).unwrap_or_default()
            ),
            (None, State::Running) => "## ⏳ Checkpost: checking\n".into(),
            (None, State::Cancelled) => format!("## ⏹️ Checkpost: cancelled\n\n{why}\n"),
            (None, State::Completed) => format!("## ⚠️ Checkpost: could not tell\n\n{why}\n"),
        };
        opening + &page + &closing
    }

    /// Always the same, in the same order.
    pub(super) fn annotations(&self) -> Vec<Value> {
        self.result.iter().flat_map(|result| &result.findings).filter_map(annotation).take(MOST_ANNOTATIONS).collect()
    }
}

fn annotation(finding: &Finding) -> Option<Value> {
    let path = finding.path.as_deref().filter(|path| !finding.external && !path.is_empty())?;
    let level = match finding.severity {
        Severity::Error => "failure",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let start_line = finding.line.map_or(1, |line| line.get()).min(i32::MAX as u32);
    let end_line = finding.end_line.map_or(start_line, |line| line.get().clamp(start_line, i32::MAX as u32));
    Some(json!({
        "path": path, "start_line": start_line, "end_line": end_line, "annotation_level": level,
        "title": render::title(finding, limits::ANNOTATION_TITLE_BYTES), "message": Some(render::message(finding)).filter(|it| !it.is_empty())?,
    }))
}
