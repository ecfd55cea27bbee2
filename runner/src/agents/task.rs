//! One attempt at a task. A fault of the machine's gives it back, and a fault of the agent's is its outcome.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Context;
use checkpost_findings::{CheckRules, Ending, Judge, Report, RunResult, Severity};
use checkpost_protocol::agents::{GitAccess, GitAccessRequest, Judged, Kind, MEMORY_ENTRIES, Status, Task, TaskReport};
use checkpost_protocol::{Stage, Trust, routes};
use checkpost_redact::{Redactor, Secrets};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::changes::{Changes, with_access};
use super::documents::ReviewFinding;
use super::memory::{self, Entries};
use super::{Agent, Agents, Brief, Envelope, process};
use crate::checks::{Comparison, Project};
use crate::config::{self, Config, Mistake};
use crate::daemon::job::GivenUp;
use crate::git::source;
use crate::isolation::{Workspace, create_private};
use crate::output::explained;
use crate::server::HeldLease;

struct Attempt<'a> {
    agents: &'a Agents,
    agent: &'a Agent,
    task: &'a Task,
    held: &'a HeldLease,
    workspace: &'a Workspace,
    /// The runner's own checkout.
    clean: PathBuf,
}

/// What an agent left, once its container is gone.
struct Work {
    envelope: Envelope,
    tip: Option<String>,
    memory_changes: Vec<(String, Option<Vec<u8>>)>,
}

impl Agents {
    pub(crate) async fn carry_out(
        &self,
        task: &Task,
        held: &HeldLease,
        workspace: &Workspace,
        cancelled: &CancellationToken,
    ) -> Result<RunResult, GivenUp> {
        let agent = self.all.iter().find(|agent| agent.name == task.agent).ok_or("the runner has no such agent")?;
        let attempt = Attempt { agents: self, agent, task, held, workspace, clean: workspace.hidden("clean") };
        attempt.run(cancelled).await.map_err(|error| {
            tracing::error!("run {}: {}", held.lease.run_id, &*explained(&error));
            "the task could not be carried out: the runner's log has the cause"
        })
    }
}

impl Attempt<'_> {
    fn changes(&self) -> Changes<'_> {
        Changes {
            clean: &self.clean,
            workspace: self.workspace,
            start: self.held.lease.target.commit.as_str(),
            agent: &self.task.agent,
        }
    }

    async fn run(&self, cancelled: &CancellationToken) -> anyhow::Result<RunResult> {
        let (start, lease) = (Instant::now(), &self.held.lease);
        self.held.enter(Stage::PreparingSource);
        let (project, judge, secrets, mistake) =
            cancelled.run_until_cancelled(self.prepare()).await.context("stopped")??;
        let memory_folder = self.workspace.temporary().join("memory");
        let lent = self
            .task
            .revoked_memory
            .as_ref()
            .map(|revoked| self.agents.memory.lend(&lease.repository_id, revoked, &memory_folder))
            .transpose()?;

        self.held.enter(Stage::Running);
        let failure = match mistake {
            Some(mistake) => Some(format!("it was not started, because of the base branch's {mistake}")),
            None => self.run_agent(lent.is_some().then_some(&memory_folder), cancelled).await?,
        };
        let redactor = secrets.redactor();
        let collected = match failure {
            None => self.collect(lent.as_ref(), &memory_folder, &redactor).await,
            Some(why) => Err(why),
        };
        let error = collected.as_ref().err().cloned();
        let work = collected.unwrap_or_else(|_| Work {
            envelope: Envelope::bare(Status::Failure),
            tip: None,
            memory_changes: Vec::new(),
        });

        let Work { envelope, tip, memory_changes } = work;
        let lent_keys = lent.iter().flatten().map(|(key, _)| key);
        let is_read = |key: &&String| envelope.memory_used.as_ref().is_none_or(|used| used.contains(key));
        let mut report = TaskReport {
            status: envelope.status,
            summary: redactor.text(&envelope.summary),
            title: envelope.title.as_ref().map(|text| redactor.text(text)),
            body: envelope.body.as_ref().map(|text| redactor.text(text)),
            error: error.map(|why| redactor.text(&format!("The agent failed: {why}."))),
            has_commits: tip.is_some(),
            memory_read: lent_keys.filter(is_read).map(|key| redactor.text(key)).collect(),
            memory_written: memory_changes.iter().map(|(key, _)| redactor.text(key)).collect(),
        };
        if self.held.call::<Judged>(routes::ENVELOPE, &report).await?.is_accepted {
            if let Some(tip) = tip
                && !self.push(&tip).await?
            {
                (report.status, report.has_commits) = (Status::Failure, false);
                report.error =
                    Some(redactor.text(
                        "GitHub refused the branch. It may change a workflow, or break a rule of the repository.",
                    ));
                self.held.call::<Judged>(routes::ENVELOPE, &report).await?;
            }
            if let Err(error) = self.agents.memory.keep(&lease.repository_id, &memory_changes, &redactor) {
                tracing::error!("run {}: its memory could not be kept: {error}", lease.run_id);
            }
        } else {
            report.status = Status::Failure;
        }
        let findings = if self.task.kind == Kind::Review { &envelope.findings[..] } else { &[] };
        self.conclude(&project, &judge, findings, report.status, start)
    }

    /// The gate and the further secrets are the base branch's. The last is the mistake in its file, if it has one.
    async fn prepare(&self) -> anyhow::Result<(Project, Judge, Secrets, Option<String>)> {
        let lease = &self.held.lease;
        let access: GitAccess = self.held.call(routes::GIT_ACCESS, &GitAccessRequest { may_push: false }).await?;
        create_private(&self.clean)?;
        source::fetch(&with_access(&self.clean, &access), &access.url, lease, Trust::Untrusted).await?;
        self.changes().hand_out().await?;
        let config = source::base_config(lease, &self.clean)
            .await?
            .map(|bytes| Config::decode(Path::new(config::FILE_NAME), &bytes));
        let mistake = config.as_ref().and_then(|config| config.as_ref().err()).map(Mistake::summary);
        let config = config.and_then(Result::ok).unwrap_or_default();
        let mut secrets = config.secrets();
        for (name, value) in self.agents.all.iter().flat_map(|agent| &agent.secrets) {
            secrets.add_value(name, value);
        }
        let mut project = Project::open(&self.clean, config, &[]).await?;
        let base = lease.target.base.as_ref().filter(|_| self.task.kind == Kind::Review).map(ToString::to_string);
        let judge = project.judge(&secrets, Comparison { base, ..Comparison::default() }).await;
        Ok((project, judge, secrets, mistake))
    }

    async fn run_agent(
        &self,
        memory: Option<&PathBuf>,
        cancelled: &CancellationToken,
    ) -> anyhow::Result<Option<String>> {
        let (lease, temporary) = (&self.held.lease, self.workspace.temporary());
        let brief = Brief {
            kind: self.task.kind,
            repository: lease.repository.to_string(),
            number: self.task.number,
            commit: lease.target.commit.to_string(),
            base: lease.target.base.as_ref().map(source::tracking_ref),
            request: self.task.request.clone(),
            trusted: lease.trust == Trust::Trusted,
            memory: memory.map(|folder| folder.display().to_string()),
        };
        std::fs::write(temporary.join("brief.json"), serde_json::to_vec_pretty(&brief)?)?;
        let files = [("BRIEF", temporary.join("brief.json")), ("ENVELOPE", temporary.join("envelope.json"))];
        let places = files.into_iter().chain(memory.map(|folder| ("MEMORY", folder.clone())));
        let mut variables: Vec<_> =
            places.map(|(name, path)| (format!("CHECKPOST_{name}"), path.display().to_string())).collect();
        variables.extend(self.agent.secrets.iter().filter(|_| brief.trusted).cloned());
        let cell = self.agent.image.cell(self.workspace, self.agent.has_network && brief.trusted, variables);
        Ok(process::run(self.agent, &cell, &self.workspace.source(), cancelled).await?)
    }

    /// The error says how the agent failed.
    async fn collect(&self, lent: Option<&Entries>, memory_folder: &Path, redactor: &Redactor) -> Result<Work, String> {
        let temporary = self.workspace.temporary();
        let envelope = match (Envelope::read(&temporary, &temporary.join("envelope.json"))?, self.task.kind) {
            (Some(envelope), _) => envelope,
            (None, Kind::Fix) => Envelope::bare(Status::Success),
            (None, Kind::Review) => return Err("a review must write an envelope".into()),
        };
        let mut memory_changes = Vec::new();
        let unkept =
            |why: anyhow::Error| tracing::warn!("run {}: its notes are not kept: {why}", self.held.lease.run_id);
        if let Some((lent, left)) =
            lent.and_then(|lent| Some((lent, memory::read(&temporary, memory_folder).map_err(unkept).ok()?)))
        {
            memory_changes.extend(
                left.iter()
                    .filter(|(key, bytes)| lent.get(*key) != Some(bytes))
                    .map(|(key, bytes)| (key.clone(), Some(bytes.clone()))),
            );
            memory_changes.extend(lent.keys().filter(|key| !left.contains_key(*key)).map(|key| (key.clone(), None)));
            memory_changes.truncate(MEMORY_ENTRIES);
        }
        let mut tip = None;
        if self.task.kind == Kind::Fix && matches!(envelope.status, Status::Success | Status::Partial) {
            let unreadable = |error: anyhow::Error| {
                tracing::warn!("run {}: {}", self.held.lease.run_id, redactor.mask(&explained(&error)));
                "its changes are damaged or too large, as the runner's log says"
            };
            let title = envelope.title.clone().unwrap_or_else(|| format!("Changes for #{}", self.task.number));
            tip = self.changes().take_in(&title, redactor).await.map_err(unreadable)?;
            if let Some(tip) = &tip
                && self.changes().holds_a_secret(tip, redactor).await.map_err(unreadable)?
            {
                return Err("its changes hold a secret, so they were not pushed".into());
            }
        }
        Ok(Work { envelope, tip, memory_changes })
    }

    /// Only as a new branch. False if GitHub refuses it, which no other try would change.
    async fn push(&self, tip: &str) -> anyhow::Result<bool> {
        let access: GitAccess = self.held.call(routes::GIT_ACCESS, &GitAccessRequest { may_push: true }).await?;
        let branch = format!(
            "refs/heads/checkpost/{}",
            self.task.branch.strip_prefix("checkpost/").context("the branch is not an agent's")?
        );
        let arguments = [
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            &format!("--force-with-lease={branch}:"),
            "--",
            &access.url,
            &format!("{tip}:{branch}"),
        ];
        match with_access(&self.clean, &access).run(&arguments).await {
            Err(error) if error.to_string().contains("[remote rejected]") => Ok(false),
            pushed => pushed.map(|_| true),
        }
    }

    /// Findings go through the reader, the redactor and the gate of any check's.
    fn conclude(
        &self,
        project: &Project,
        judge: &Judge,
        findings: &[ReviewFinding],
        status: Status,
        start: Instant,
    ) -> anyhow::Result<RunResult> {
        let diagnostic = |ReviewFinding { severity, message, rule, path, line, evidence }: &ReviewFinding| {
            if let Some(evidence) = evidence {
                let line: checkpost_findings::Message = judge.redactor.text(&format!("{message}: {evidence}"));
                tracing::info!("run {}: evidence for {line:?}", self.held.lease.run_id);
            }
            let severity = if *severity == Severity::Note { "INFO".into() } else { severity.as_str().to_uppercase() };
            json!({"message": message, "severity": severity, "code": {"value": rule.as_deref().unwrap_or("review")}, "location": {"path": path, "range": {"start": {"line": line}}}})
        };
        let report = json!({"diagnostics": findings.iter().map(diagnostic).collect::<Vec<_>>()}).to_string();
        let mut collector = judge.collector("");
        collector.read(
            Report::open("the envelope", report.as_bytes(), report.len() as u64, &judge.redactor)?,
            "rdjson".parse().map_err(anyhow::Error::msg)?,
        )?;
        if status != Status::Success {
            collector.fault(format!("the agent's status is {}", status.as_str()));
        }
        let rules: CheckRules = project.config.default_rules();
        let check = judge.check(&self.task.agent, &rules, &Ending::ReportsOnly, start.elapsed(), collector);
        Ok(project.conclude(judge, vec![check]).outgoing().into_owned())
    }
}
