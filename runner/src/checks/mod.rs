//! Runs a project's checks, in parallel, and has each one judged as it ends.

mod command;
mod existing;
mod files;
mod progress;
mod project;
mod reading;
mod script;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use checkpost_findings::{CheckOutcome, Collector, Ending, Judge, Status};
use tokio::sync::Barrier;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::existing::{ExistingReport, judge_existing};
use self::files::Watched;
pub(crate) use self::files::{matching, open_inside};
pub(crate) use self::progress::Progress;
pub(crate) use self::project::{Comparison, Project};
use crate::config::{Check, Reading};
use crate::isolation::Cell;

/// Reports may go here: it is made before a check starts, and git ignores it.
pub(crate) const SCRATCH_FOLDER: &str = ".checkpost";

pub(crate) struct Execution {
    pub(crate) project: Project,
    pub(crate) judge: Judge,
    /// Where a daemon's job runs. Without one, commands run as this process does.
    pub(crate) cell: Option<Cell>,
    pub(crate) progress: Progress,
    pub(crate) most_at_once: usize,
    pub(crate) cancelled: CancellationToken,
}

/// Checks mostly wait, for a lock, a compiler or the network, so there may be more than there are cores.
pub(crate) fn default_parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).max(8)
}

impl Execution {
    /// The outcomes, in the configuration's order.
    pub(crate) async fn run_checks(self: &Arc<Self>) -> Vec<CheckOutcome> {
        let checks = &self.project.config.checks;
        let mut waiting: Vec<_> = (0..checks.len()).collect();
        let (mut running, mut statuses, mut outcomes) = (JoinSet::new(), HashMap::new(), Vec::new());
        loop {
            let is_ready = |index: &mut usize| checks[*index].needs().all(|need| statuses.contains_key(need));
            // A confined job could swap a file for a link while it is being opened. So its checks go in waves, and its
            // files are touched only while none of its processes exists.
            let in_waves = self.cell.as_ref().is_some_and(Cell::is_confined);
            let room = if in_waves && !running.is_empty() { 0 } else { self.most_at_once - running.len() };
            let ready: Vec<_> = waiting.extract_if(.., is_ready).take(room).collect();
            let wave = Arc::new(Barrier::new(if in_waves { ready.len() } else { 1 }));
            for index in ready {
                let unmet = checks[index].needs().find(|need| statuses[need] != Status::Pass).map(String::from);
                let (execution, wave) = (Arc::clone(self), Arc::clone(&wave));
                running.spawn(async move { (index, execution.run_check(index, unmet, &wave).await) });
            }
            let Some(joined) = running.join_next().await else { break };
            let (index, outcome) = joined.expect("a check's task does not panic");
            statuses.insert(checks[index].id(), outcome.result.status);
            outcomes.push((index, outcome));
        }
        outcomes.sort_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    async fn run_check(self: Arc<Self>, index: usize, unmet: Option<String>, wave: &Barrier) -> CheckOutcome {
        let check = &self.project.config.checks[index];
        let started = match unmet {
            Some(needs) => Err(Ending::Skipped { needs }),
            None if self.cancelled.is_cancelled() => Err(Ending::Cancelled),
            None => self.project.folder_of(check).map_err(Ending::NotStarted),
        };
        let started = started.map(|folder| (Watched::before(&self.project.root, &folder, check), folder));
        wave.wait().await;
        let (watched, folder) = match started {
            Ok(started) => started,
            Err(ending) => {
                wave.wait().await;
                return self.judged(check, &ending, Duration::ZERO, self.judge.collector(""));
            }
        };

        let _spinner = self.progress.started(check.id());
        let start = Instant::now();
        let mut ran = command::run(check, &folder, self.cell.as_ref(), &self.cancelled).await;
        let duration = start.elapsed();
        wave.wait().await;
        let execution = Arc::clone(&self);
        let judging = tokio::task::spawn_blocking(move || {
            let Self { project, judge, .. } = &*execution;
            let check = &project.config.checks[index];
            let mut collector = judge.collector(&project.relative(&folder));
            let output_end = ran.output_end(&judge.redactor);
            collector.explain(&output_end);
            match ran.ending {
                Ending::Exited(_) if check.format != Some(Reading::ExitCode) => {
                    reading::read_reports(check, &mut ran, &watched, &mut collector)
                }
                Ending::Exited(code @ 1..) if check.findings_exit_codes().contains(&code) => {
                    collector.command_failed(&format!("the command exited with {code}"), &output_end);
                }
                _ => {}
            }
            if matches!(ran.ending, Ending::Exited(_)) {
                reading::read_metrics(check, &watched, &mut collector);
            }
            execution.judged(check, &ran.ending, duration, collector)
        });
        judging.await.expect("judging does not panic")
    }

    fn judged(&self, check: &Check, ending: &Ending, duration: Duration, collector: Collector<'_>) -> CheckOutcome {
        let rules = self.project.config.rules(check, &self.project.relative(&self.project.folder));
        let outcome = self.judge.check(check.id(), &rules, ending, duration, collector);
        self.progress.finished(&outcome.result);
        outcome
    }
}
