//! One attempt, from its lease to its result.

use std::io;
use std::path::Path;
use std::sync::Arc;

use checkpost_findings::RunResult;
use checkpost_protocol::{Label, RunnerEvent, Stage, Trust, routes};
use checkpost_redact::Redactor;
use tokio_util::sync::CancellationToken;

use super::Daemon;
use crate::artifacts;
use crate::checks::{self, Comparison, Execution, Progress, Project};
use crate::config::{self, Config, Mistake};
use crate::git::source;
use crate::isolation::Workspace;
use crate::output::explained;
use crate::server::{HeldLease, Patience};

/// Why an attempt has no result, in words that may be uploaded.
pub(crate) type GivenUp = &'static str;

impl Daemon {
    pub(super) async fn run_job(&self, mut held: HeldLease) {
        let run = held.lease.run_id.clone();
        tracing::info!("run {run}: attempt {} at commit {}", held.lease.attempt, held.lease.target.commit);
        let cancelled = self.stopping.child_token();
        let (lost, cancel) = (held.lost.clone(), cancelled.clone());
        let _watching = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            lost.cancelled().await;
            cancel.cancel();
        }));

        let is_task = held.lease.task.is_some();
        let attempted = match self.work.create() {
            Ok(workspace) => {
                let attempted = self.attempt(&mut held, &workspace, &cancelled).await;
                self.dispose(workspace, &held, is_task).await;
                attempted
            }
            Err(error) => {
                tracing::error!("run {run}: cannot make a workspace: {error}");
                Err("the runner could not make a workspace")
            }
        };
        let reported = match attempted {
            _ if held.lost.is_cancelled() => return tracing::warn!("run {run}: stopped, because its lease was lost"),
            _ if cancelled.is_cancelled() => Err("the runner was shut down"),
            Ok(result) => self.report(&held, &result).await,
            Err(reason) => Err(reason),
        };
        if let Err(reason) = reported {
            tracing::warn!("run {run}: given back: {reason}");
            held.relinquish(reason).await;
        }
    }

    async fn attempt(
        &self,
        held: &mut HeldLease,
        workspace: &Workspace,
        cancelled: &CancellationToken,
    ) -> Result<RunResult, GivenUp> {
        if let Some(task) = held.lease.task.take() {
            return self.agents.carry_out(&task, held, workspace, cancelled).await;
        }
        let cell = self.isolation.cell(&held.lease, workspace).map_err(|error| {
            tracing::error!("run {}: {error:#}", held.lease.run_id);
            "the runner could not isolate the job"
        })?;
        held.enter(Stage::PreparingSource);
        let folder = workspace.source();
        let fetching = async {
            source::check_out(&held.lease, self.options.mirror_root.as_deref(), &folder).await?;
            match held.lease.trust {
                Trust::Trusted => Ok(None),
                Trust::Untrusted => source::base_config(&held.lease, &folder).await.map(Some),
            }
        };
        let base_config = cancelled.run_until_cancelled(fetching).await.ok_or("stopped")?.map_err(|error| {
            tracing::error!("run {}: {}", held.lease.run_id, &*explained(&error));
            "the commit could not be fetched: the runner's log has git's message"
        })?;
        let (config, proposed_config) = match base_config {
            None => (read_config(&folder), None),
            Some(base) => (parse_base_config(base), Some(read_config(&folder).unwrap_or_default())),
        };
        let config = match config {
            Ok(config) => config,
            Err(reason) => return Ok(RunResult::error(Redactor::without_secrets().text(&reason))),
        };

        let mut secrets = config.secrets();
        secrets.add_value("the runner's key", &self.client.secret());
        self.isolation.add_secrets(&mut secrets);
        let base = held.lease.target.base.as_ref().map(ToString::to_string);
        let (baseline, dismissed) = (held.lease.baseline.take(), std::mem::take(&mut held.lease.dismissed));
        let comparison = Comparison { base, baseline, dismissed, ..Comparison::default() };
        let mut project = Project::open(&folder, config, &[]).await.map_err(|_| "the workspace could not be read")?;
        if proposed_config.is_some() {
            project
                .notices
                .push("this run is in safe mode: no network, no secrets, and the base branch's checkpost.toml".into());
        }
        project.proposed_config = proposed_config;
        let judge = cancelled.run_until_cancelled(project.judge(&secrets, comparison)).await.ok_or("stopped")?;
        held.enter(Stage::Running);
        let execution = Arc::new(Execution {
            project,
            judge,
            most_at_once: cell.most_at_once().unwrap_or_else(checks::default_parallelism),
            cell: Some(cell),
            progress: Progress::Silent,
            cancelled: cancelled.clone(),
        });
        let checks = execution.run_checks().await;
        let mut result = execution.project.conclude(&execution.judge, checks).outgoing().into_owned();
        if held.lease.trust == Trust::Trusted && !self.options.metadata_only {
            let uploading = artifacts::upload(held, &execution.project, &secrets, &mut result);
            if let Some(Err(error)) = cancelled.run_until_cancelled(uploading).await {
                tracing::error!("run {}: {error}", held.lease.run_id);
            }
        }
        Ok(result)
    }

    async fn dispose(&self, workspace: Workspace, held: &HeldLease, is_task: bool) {
        // A task's workspace has what people wrote to the agent, and maybe its transcript.
        let keeps = !is_task && self.options.keep_workspace && held.lease.trust == Trust::Trusted;
        let emptied = self.isolation.remove_container(is_task || held.lease.trust != Trust::Trusted, &workspace).await;
        let disposing = tokio::task::spawn_blocking(move || {
            emptied?;
            if keeps { workspace.keep().map(Some) } else { workspace.remove().map(|()| None) }
        });
        match disposing.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(Some(kept)) => tracing::info!("run {}: its workspace is kept in {}", held.lease.run_id, kept.display()),
            Ok(None) => {}
            Err(error) => self
                .stopping
                .run_until_cancelled(self.report_failed_cleanup(&error, Some(&held.lease.id)))
                .await
                .unwrap_or_default(),
        }
    }

    pub(super) async fn report_failed_cleanup(&self, error: &io::Error, lease: Option<&Label>) {
        tracing::error!("a workspace could not be removed: {error}");
        let event = RunnerEvent::WorkspaceCleanupFailed { lease: lease.cloned() };
        if let Err(error) = self.client.send(routes::EVENTS, &event, Patience::Endless).await {
            tracing::error!("that could not be reported: {error}");
        }
    }

    async fn report(&self, held: &HeldLease, result: &RunResult) -> Result<(), GivenUp> {
        let run = &held.lease.run_id;
        held.enter(Stage::Reporting);
        let json = result.fitted_json();
        let reporting = self.stopping.run_until_cancelled(held.report(&json, Patience::Endless));
        reporting.await.ok_or("the runner was shut down")?.map_err(|error| {
            tracing::error!("run {run}: {error}");
            "the server did not accept the result"
        })?;
        tracing::info!("run {run}: reported {}", result.decision);
        Ok(())
    }
}

fn parse_base_config(bytes: Option<Vec<u8>>) -> Result<Config, String> {
    let bytes = bytes
        .ok_or_else(|| format!("the base branch has no {}, and an untrusted run uses no other", config::FILE_NAME))?;
    Config::decode(Path::new(config::FILE_NAME), &bytes)
        .map_err(|mistake| format!("the base branch's {}", mistake.summary()))
}

fn read_config(folder: &Path) -> Result<Config, String> {
    let (name, path) = (config::FILE_NAME, folder.join(config::FILE_NAME));
    if path.symlink_metadata().is_err() {
        return Err(format!("the commit has no {name}: `checkpost init` writes one"));
    }
    checks::open_inside(folder, &path).map_err(|why| format!("{name} {why}"))?;
    Config::read(&path).map_err(|error| {
        error.downcast_ref().map_or(format!("{name} cannot be read, or is over 1 MiB"), Mistake::summary)
    })
}
