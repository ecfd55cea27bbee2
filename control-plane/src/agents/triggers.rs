//! What a label, an assignment, a pull request or a comment asks of an agent, and whether its sender may.

use checkpost_findings::CommitId;
use checkpost_protocol::agents::Request;
use checkpost_protocol::{Label, Target, Trust};
use sea_orm::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::{self, Agent};
use super::starting::Cleared;
use super::tasks::{self, Column, Entity, Kind};
use crate::error::Result;
use crate::github::encoded;
use crate::github::inbox::Found;
use crate::github::payloads::{self, PullRequest};
use crate::github::tokens::{Remote, Role};
use crate::repositories::Repository;
use crate::runs::Vault;
use crate::service::Service;

/// Its text is the delivery's, and so what the sender saw, whatever was edited since.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trigger {
    pub(super) cause: Cause,
    pub(super) number: i64,
    pub(super) is_pull: bool,
    pub(super) is_by_insider: bool,
    sender: Label,
    pub(super) request: Request,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Cause {
    Labelled(String),
    Assigned(String),
    PullChanged,
    Comment { mention: String, command: Command },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Command {
    Fix,
    Review,
    Retry,
    Cancel,
    Status,
}

/// What a delivery from a person says about an issue or a pull request.
pub(crate) struct Conversation<'a> {
    pub(crate) issue: Issue,
    pub(crate) sender: &'a str,
    pub(crate) label: Option<&'a str>,
    pub(crate) assignee: Option<&'a str>,
    pub(crate) comment: Option<&'a str>,
    pub(crate) has_new_base: bool,
}

#[derive(Deserialize)]
pub(crate) struct Issue {
    pub(crate) number: i64,
    pub(crate) title: String,
    pub(crate) body: Option<String>,
    pub(crate) author_association: Option<String>,
    pub(crate) draft: Option<bool>,
    pub(crate) pull_request: Option<serde::de::IgnoredAny>,
}

impl Trigger {
    pub(crate) fn of(event: &str, action: &str, conversation: Conversation<'_>) -> Option<Self> {
        let Conversation { issue, sender, label, assignee, comment, has_new_base } = conversation;
        let cause = match (event, action) {
            ("issues", "labeled") => Cause::Labelled(label?.into()),
            ("issues", "assigned") => Cause::Assigned(assignee?.into()),
            ("pull_request", "opened" | "synchronize" | "reopened" | "ready_for_review")
                if issue.draft != Some(true) =>
            {
                Cause::PullChanged
            }
            ("pull_request", "edited") if has_new_base && issue.draft != Some(true) => Cause::PullChanged,
            ("issue_comment", "created") => {
                let mut words =
                    comment?.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', '!']).to_lowercase());
                let mention = words.next()?.strip_prefix('@')?.into();
                Cause::Comment { mention, command: serde_json::from_value(words.next()?.into()).ok()? }
            }
            _ => return None,
        };
        Some(Self {
            cause,
            number: issue.number,
            is_pull: issue.pull_request.is_some(),
            is_by_insider: payloads::is_insider(issue.author_association.as_deref()),
            sender: sender.parse().ok()?,
            request: Request {
                title: issue.title,
                body: issue.body.unwrap_or_default(),
                comment: comment.map(String::from),
                previous_summary: None,
            },
        })
    }

    /// The first, by name, that it is meant for. A comment about a task goes first to the agent that had the last one.
    pub(crate) async fn agent(&self, db: &impl ConnectionTrait, repository: &Repository) -> Result<Option<Agent>> {
        let mut agents = settings::list(db, &repository.tenant_id).await?;
        if matches!(self.command(), Command::Retry | Command::Cancel | Command::Status) {
            let there =
                Entity::find().filter(Column::RepositoryId.eq(&repository.id)).filter(Column::Number.eq(self.number));
            let last = there.order_by_desc(Column::RunId).one(db).await?;
            agents.sort_by_key(|agent| last.as_ref().is_none_or(|task| task.agent != agent.name));
        }
        if agents.iter().any(|agent| agent.has_login(&self.sender)) {
            return Ok(None);
        }
        Ok(agents.into_iter().filter(|agent| agent.reaches(repository)).find(|agent| match &self.cause {
            Cause::Labelled(label) => agent.has_label(label),
            Cause::Assigned(login) => agent.has_login(login),
            Cause::PullChanged => agent.reviews,
            Cause::Comment { mention, .. } => {
                mention == "agent" || agent.name.eq_ignore_ascii_case(mention) || agent.has_login(mention)
            }
        }))
    }

    pub(super) fn command(&self) -> Command {
        match self.cause {
            Cause::Labelled(_) | Cause::Assigned(_) => Command::Fix,
            Cause::PullChanged => Command::Review,
            Cause::Comment { command, .. } => command,
        }
    }

    pub(crate) async fn look_up(self, service: &Service, repository_id: &str) -> Found<Cleared> {
        let db = &service.app.store.reader;
        let Some(remote) = Remote::open(service, repository_id, Role::ReadPermission).await? else {
            return Ok(Err("removed"));
        };
        let Some(agent) = self.agent(db, &remote.repository).await? else { return Ok(Err("no_agent")) };
        match remote.api.get::<Value>(&remote.path(&format!("/collaborators/{}/permission", self.sender))).await {
            Ok(access) if matches!(access["permission"].as_str(), Some("admin" | "write")) => {}
            Err(error) if error.status() != Some(404) => return Err(error.into()),
            _ => return Ok(Err("no_write_access")),
        }
        let kind = match self.command() {
            Command::Fix => Some(Kind::Fix),
            Command::Review => Some(Kind::Review),
            Command::Cancel | Command::Status => None,
            Command::Retry => match tasks::on_number(repository_id, self.number, &agent.name).one(db).await? {
                Some(last) => Some(last.kind),
                None => return Ok(Err("no_task")),
            },
        };
        let start = match kind {
            Some(kind) => match self.target(service, repository_id, &agent, kind).await? {
                Ok((target, trust)) => Some((kind, target, trust)),
                Err(reason) => return Ok(Err(reason)),
            },
            None => None,
        };
        Ok(Ok(Cleared { trigger: self, agent, vault: Vault::of(&service.app, remote.repository).await?, start }))
    }

    /// A fix has no ref, so that no push supersedes it. Its base is where its pull request goes.
    async fn target(
        &self,
        service: &Service,
        repository_id: &str,
        agent: &Agent,
        kind: Kind,
    ) -> Found<(Target, Trust)> {
        let role = if self.is_pull { Role::ReadPullRequest } else { Role::ReadCode };
        let Some(remote) = Remote::open(service, repository_id, role).await? else { return Ok(Err("removed")) };
        let suite = format!("{} {kind}", agent.name).parse().map_err(anyhow::Error::from)?;
        if self.is_pull {
            let pull: PullRequest = remote.api.get(&remote.path(&format!("/pulls/{}", self.number))).await?;
            let is_trusted = pull.is_trusted(remote.repository.github_id.unwrap_or_default());
            let (git_ref, base) = match kind {
                Kind::Review => (Some(payloads::pull_ref(self.number)), pull.base.r#ref),
                Kind::Fix if is_trusted => (None, pull.head.r#ref),
                // Pushing it would turn an outsider's code into a trusted branch.
                Kind::Fix => return Ok(Err("untrusted")),
            };
            return Ok(Ok((
                Target { commit: pull.head.sha, git_ref, base, suite },
                if is_trusted { Trust::Trusted } else { Trust::Untrusted },
            )));
        }
        if kind == Kind::Review {
            return Ok(Err("not_a_pull_request"));
        }
        let branch = &remote.repository.default_branch;
        let tip: Value =
            remote.api.get(&remote.path(&format!("/git/ref/heads/{}", encoded(branch).replace("%2F", "/")))).await?;
        let commit: CommitId = serde_json::from_value(tip["object"]["sha"].clone()).map_err(anyhow::Error::from)?;
        Ok(Ok((Target { commit, git_ref: None, base: branch.parse().ok(), suite }, Trust::Trusted)))
    }
}
