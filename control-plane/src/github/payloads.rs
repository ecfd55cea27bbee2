//! Reduces a webhook's body to the little that is acted on. Whatever is unknown is passed over.

use checkpost_findings::{CommitId, Name};
use checkpost_protocol::{GitRef, Label, RepositoryName, Trust};
use serde::{Deserialize, Deserializer, Serialize};

use crate::agents::triggers::{Conversation, Issue, Trigger};

/// Of a longer list, the rest comes from the API.
const MOST_REPOSITORIES: usize = 500;

/// What is stored of a delivery until it is processed.
#[derive(Serialize, Deserialize)]
pub(super) struct Delivered {
    pub(super) installation_id: Option<i64>,
    pub(super) account: Option<Account>,
    pub(super) repository: Option<RepositoryFacts>,
    pub(super) sender_id: Option<i64>,
    pub(super) action: Action,
    /// What it may ask of an agent.
    pub(super) trigger: Option<Trigger>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    pub(super) id: i64,
    #[serde(default, deserialize_with = "if_valid")]
    pub(super) login: Option<Label>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RepositoryFacts {
    pub(super) id: i64,
    pub(super) full_name: RepositoryName,
    pub(super) private: Option<bool>,
    #[serde(default, deserialize_with = "if_valid")]
    pub(super) default_branch: Option<GitRef>,
    pub(super) owner: Option<Account>,
    #[serde(default, deserialize_with = "time")]
    pub(super) pushed_at: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Action {
    Account(AccountAction),
    Repository(RepositoryAction),
    Purchase(Purchase),
}

#[derive(Serialize, Deserialize)]
pub(super) enum AccountAction {
    Select { added: Vec<RepositoryFacts>, removed: Vec<i64> },
    Uninstall,
    Suspend(bool),
    Rename,
}

#[derive(Serialize, Deserialize)]
pub(super) enum RepositoryAction {
    Update,
    TransferFrom(Option<i64>),
    Delete,
    Check(Change),
    /// The ref is gone, or its pull request is closed.
    Withdraw(Change),
    RerunCheck(Label),
    RerunCommit(CommitId),
    WorkflowEnded(i64),
    /// It can concern only an agent.
    Conversation,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) commit: CommitId,
    pub(super) previous_commit: Option<CommitId>,
    pub(super) git_ref: GitRef,
    pub(super) base: Option<GitRef>,
    pub(super) pull_number: Option<i64>,
    pub(super) is_push: bool,
    pub(super) trust: Trust,
    /// By GitHub's clock, for telling which of two is the newer.
    pub(super) at_ms: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Purchase {
    pub(super) plan: Name,
    pub(super) effective_ms: Option<i64>,
    pub(super) is_cancelled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    action: Option<String>,
    installation: Option<Installation>,
    account: Option<Account>,
    sender: Option<User>,
    repository: Option<RepositoryFacts>,
    #[serde(alias = "repositories_added")]
    repositories: Option<Vec<RepositoryFacts>>,
    repositories_removed: Option<Vec<Numbered>>,
    changes: serde_json::Value,
    pull_request: Option<PullRequest>,
    issue: Option<Issue>,
    label: serde_json::Value,
    assignee: serde_json::Value,
    comment: serde_json::Value,
    merge_group: Option<MergeGroup>,
    check_run: Option<Check>,
    check_suite: Option<Check>,
    workflow_run: Option<Numbered>,
    marketplace_purchase: Option<MarketplacePurchase>,
    #[serde(deserialize_with = "time")]
    effective_date: Option<i64>,
    #[serde(deserialize_with = "if_valid")]
    r#ref: Option<GitRef>,
    #[serde(deserialize_with = "if_valid")]
    before: Option<CommitId>,
    #[serde(deserialize_with = "if_valid")]
    after: Option<CommitId>,
}

#[derive(Deserialize)]
struct Numbered {
    id: i64,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    login: Option<String>,
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct Installation {
    id: i64,
    account: Option<Account>,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    number: i64,
    title: Option<String>,
    body: Option<String>,
    draft: Option<bool>,
    author_association: Option<String>,
    #[serde(default, deserialize_with = "time")]
    pub(super) updated_at: Option<i64>,
    pub(crate) head: Side,
    pub(crate) base: Side,
}

pub(crate) fn is_insider(author_association: Option<&str>) -> bool {
    matches!(author_association, Some("OWNER" | "MEMBER" | "COLLABORATOR"))
}

impl PullRequest {
    pub(crate) fn is_trusted(&self, repository_id: i64) -> bool {
        self.head.repo.as_ref().is_some_and(|it| it.id == repository_id)
            && is_insider(self.author_association.as_deref())
    }
}

#[derive(Deserialize)]
pub(crate) struct Side {
    pub(crate) sha: CommitId,
    #[serde(default, deserialize_with = "if_valid")]
    pub(crate) r#ref: Option<GitRef>,
    repo: Option<Numbered>,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_sha: CommitId,
    head_ref: GitRef,
    base_ref: GitRef,
}

#[derive(Deserialize)]
struct Check {
    head_sha: CommitId,
    #[serde(default, deserialize_with = "if_valid")]
    external_id: Option<Label>,
}

#[derive(Deserialize)]
struct MarketplacePurchase {
    account: Account,
    plan: Plan,
}

#[derive(Deserialize)]
struct Plan {
    name: Name,
}

fn if_valid<'de, D: Deserializer<'de>, T: std::str::FromStr>(deserializer: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| text.parse().ok()))
}

/// GitHub writes a time as text or as seconds, and the Marketplace sometimes as a date. Stored, it is seconds again.
pub(super) fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let parse = |text: &str| {
        ["", "Z", "T00:00:00Z"].iter().find_map(|rest| format!("{text}{rest}").parse::<jiff::Timestamp>().ok())
    };
    let time = value.as_str().and_then(parse);
    Ok(time.or_else(|| jiff::Timestamp::from_second(value.as_i64()?).ok()).map(|time| time.as_second()))
}

pub(crate) fn pull_ref(number: i64) -> GitRef {
    format!("refs/pull/{number}/head").parse().expect("digits make a ref")
}

/// The events that the App subscribes to. It gets those of its installations without asking.
pub(super) const SUBSCRIBED: [&str; 7] =
    ["check_run", "check_suite", "merge_group", "pull_request", "push", "repository", "workflow_run"];

pub(super) const FOR_AGENTS: [&str; 2] = ["issue_comment", "issues"];

/// The error is why the delivery is ignored.
pub(super) fn parse(event: &str, body: &[u8]) -> Result<Delivered, &'static str> {
    if !SUBSCRIBED.contains(&event)
        && !FOR_AGENTS.contains(&event)
        && !["installation", "installation_repositories", "installation_target", "marketplace_purchase"]
            .contains(&event)
    {
        return Err("unknown_event");
    }
    let form_field = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    let json = form_field.as_ref().map_or(body, |(_, value)| value.as_bytes());
    let mut payload: Payload = serde_json::from_slice(json).map_err(|_| "malformed")?;
    let trigger = payload.trigger(event);
    let action = payload
        .action(event)
        .or(trigger.as_ref().map(|_| Action::Repository(RepositoryAction::Conversation)))
        .ok_or("unknown_action")?;
    let Payload { installation, account, repository, sender, marketplace_purchase, .. } = payload;
    let (installation_id, installed_on) = installation.map(|it| (it.id, it.account)).unzip();
    let owner = repository.as_ref().and_then(|repository| repository.owner.clone());
    let account = marketplace_purchase.map(|it| it.account).or(account).or(installed_on.flatten()).or(owner);
    Ok(Delivered { installation_id, account, repository, sender_id: sender.map(|user| user.id), action, trigger })
}

impl Payload {
    fn trigger(&mut self, event: &str) -> Option<Trigger> {
        let sender = self.sender.as_ref().filter(|user| user.r#type.as_deref() != Some("Bot"))?.login.as_ref()?;
        let issue = match &mut self.pull_request {
            Some(pull) => Issue {
                number: pull.number,
                title: pull.title.take()?,
                body: pull.body.take(),
                author_association: pull.author_association.clone(),
                draft: pull.draft,
                pull_request: Some(serde::de::IgnoredAny),
            },
            None => self.issue.take()?,
        };
        let conversation = Conversation {
            issue,
            sender,
            label: self.label["name"].as_str(),
            assignee: self.assignee["login"].as_str(),
            comment: self.comment["body"].as_str(),
            has_new_base: self.changes["base"].is_object(),
        };
        Trigger::of(event, self.action.as_deref()?, conversation)
    }

    fn action(&mut self, event: &str) -> Option<Action> {
        use {AccountAction as OfAccount, RepositoryAction as OfRepository};
        let name = self.action.take().unwrap_or_default();
        Some(match (event, name.as_str()) {
            ("installation", "created" | "new_permissions_accepted")
            | ("installation_repositories", "added" | "removed") => {
                let added = self.repositories.take().into_iter().flatten().take(MOST_REPOSITORIES).collect();
                let removed =
                    self.repositories_removed.iter().flatten().map(|it| it.id).take(MOST_REPOSITORIES).collect();
                Action::Account(OfAccount::Select { added, removed })
            }
            ("installation", "deleted") => Action::Account(OfAccount::Uninstall),
            ("installation", "suspend" | "unsuspend") => Action::Account(OfAccount::Suspend(name == "suspend")),
            ("installation_target", "renamed") => Action::Account(OfAccount::Rename),
            ("marketplace_purchase", "purchased" | "changed" | "cancelled") => Action::Purchase(Purchase {
                plan: self.marketplace_purchase.as_ref()?.plan.name.clone(),
                effective_ms: self.effective_date.map(|seconds| seconds * 1000),
                is_cancelled: name == "cancelled",
            }),
            (event, action) => Action::Repository(match (event, action) {
                ("repository", "renamed" | "edited" | "privatized" | "publicized") => OfRepository::Update,
                ("repository", "transferred") => {
                    let from = &self.changes["owner"]["from"];
                    OfRepository::TransferFrom(from["organization"]["id"].as_i64().or(from["user"]["id"].as_i64()))
                }
                ("repository", "deleted") => OfRepository::Delete,
                ("pull_request", "opened" | "synchronize" | "reopened" | "ready_for_review") => {
                    OfRepository::Check(self.pull_request()?)
                }
                ("pull_request", "edited") if self.changes["base"].is_object() => {
                    OfRepository::Check(self.pull_request()?)
                }
                ("pull_request", "closed") => OfRepository::Withdraw(self.pull_request()?),
                ("push", _) if self.after.as_ref()?.as_str().bytes().all(|digit| digit == b'0') => {
                    OfRepository::Withdraw(self.push()?)
                }
                ("push", _) => OfRepository::Check(self.push()?),
                ("merge_group", "checks_requested") => OfRepository::Check(self.merge_group()?),
                ("merge_group", "destroyed") => OfRepository::Withdraw(self.merge_group()?),
                ("check_run", "rerequested") => OfRepository::RerunCheck(self.check_run.take()?.external_id?),
                ("check_suite", "rerequested") => OfRepository::RerunCommit(self.check_suite.take()?.head_sha),
                ("workflow_run", "completed") => OfRepository::WorkflowEnded(self.workflow_run.as_ref()?.id),
                _ => return None,
            }),
        })
    }

    fn change(&self, commit: CommitId, git_ref: GitRef, is_trusted: bool) -> Change {
        let trust = if is_trusted { Trust::Trusted } else { Trust::Untrusted };
        Change {
            commit,
            previous_commit: self.before.clone(),
            git_ref,
            base: None,
            pull_number: None,
            is_push: false,
            trust,
            at_ms: None,
        }
    }

    fn pull_request(&mut self) -> Option<Change> {
        let is_trusted = self.pull_request.as_ref()?.is_trusted(self.repository.as_ref()?.id);
        let PullRequest { number, updated_at, head, base, .. } = self.pull_request.take()?;
        let change = self.change(head.sha, pull_ref(number), is_trusted);
        Some(Change {
            base: base.r#ref,
            pull_number: Some(number),
            at_ms: updated_at.map(|seconds| seconds * 1000),
            ..change
        })
    }

    /// Not of a tag, nor of the merge queue's own branches.
    fn push(&self) -> Option<Change> {
        let git_ref = self
            .r#ref
            .clone()
            .filter(|name| name.starts_with("refs/heads/") && !name.starts_with("refs/heads/gh-readonly-queue/"))?;
        let repository = self.repository.as_ref()?;
        // What Dependabot pushes to its own branches is code that no one has looked at.
        let is_unreviewed = self.sender.as_ref().is_some_and(|user| user.login.as_deref() == Some("dependabot[bot]"))
            && git_ref.branch() != repository.default_branch.as_deref();
        let change = self.change(self.after.clone()?, git_ref, !is_unreviewed);
        Some(Change { is_push: true, at_ms: repository.pushed_at.map(|seconds| seconds * 1000), ..change })
    }

    fn merge_group(&mut self) -> Option<Change> {
        let MergeGroup { head_sha, head_ref, base_ref } = self.merge_group.take()?;
        Some(Change { base: Some(base_ref), ..self.change(head_sha, head_ref, true) })
    }
}
