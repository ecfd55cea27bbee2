//! The pull request's one comment for each suite, posted with the job's own token.

use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use checkpost_findings::render::{Markdown, code};
use checkpost_findings::{Outcome, RunResult};
use checkpost_github::{Api, GitHubError, limits, marker};
use checkpost_protocol::Suite;
use checkpost_redact::Redactor;
use serde_json::Value;

use super::job::{PullRequest, short_digest};
use super::step::run_link;
use super::{Level, Step, variable};
use crate::checks::Execution;
use crate::output::explained;

const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// A pull request, as this job's token reaches it.
pub(super) struct Conversation<'a> {
    pub(super) api: Api,
    pub(super) repository: String,
    pub(super) pull: &'a PullRequest,
    /// Known only for a person's token.
    pub(super) login: Option<String>,
}

impl Step<'_> {
    /// Replaces the comment, so that an earlier pass does not stand.
    pub(crate) async fn comment_on_error(&mut self) {
        let reason = Redactor::without_secrets().text("the checks did not run: the job's log says why");
        self.comment(&RunResult::error(reason).into(), None, None).await;
    }

    /// A comment that cannot be posted changes no verdict.
    pub(crate) async fn comment(&mut self, outcome: &Outcome, execution: Option<&Execution>, run_url: Option<&str>) {
        let Some(pull) = self.job.pull_request() else { return };
        let posting = async {
            let conversation = Conversation::open(pull).await?;
            if conversation.has_moved_on().await? {
                return Ok(false);
            }
            conversation.summarize(outcome, &self.suite, run_url).await?;
            if let Some(execution) = execution {
                retried(|| conversation.suggest(execution, outcome)).await?;
            }
            anyhow::Ok(true)
        };
        let posted = posting.await;
        let is_forbidden = posted
            .as_ref()
            .is_err_and(|error| matches!(error.downcast_ref().and_then(GitHubError::status), Some(403 | 404)));
        match (posted, self.job.restricted_as()) {
            (Ok(true), _) => {}
            (Ok(false), _) => {
                self.say(Level::Notice, "The comment is left to the run of the pull request's newer commit.")
            }
            (_, Some(who)) if is_forbidden => {
                self.say(Level::Notice, &format!("There is no comment, because {who} gets no write access."))
            }
            _ if is_forbidden => {
                self.say(Level::Warning, "The comment was refused: give the job `permissions: pull-requests: write`.")
            }
            (Err(error), _) => {
                self.say(Level::Warning, &explained(&error.context("the comment or its suggestions were not posted")))
            }
        }
    }
}

impl<'a> Conversation<'a> {
    async fn open(pull: &'a PullRequest) -> anyhow::Result<Self> {
        let required = |name| variable(name).with_context(|| format!("{name} is not set"));
        let token = required("CHECKPOST_GITHUB_TOKEN").or_else(|_| required("GITHUB_TOKEN"))?;
        let api =
            Api::new(&checkpost_github::client_builder().build()?, &required("GITHUB_API_URL")?, Some(token.trim()))?;
        let user: Value = match retried(|| api.get("/user")).await {
            Err(error) if error.status() == Some(403) => Value::Null,
            user => user?,
        };
        Ok(Self {
            api,
            repository: required("GITHUB_REPOSITORY")?,
            pull,
            login: user["login"].as_str().map(String::from),
        })
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/repos/{}/pulls/{}{rest}", self.repository, self.pull.number)
    }

    async fn has_moved_on(&self) -> Result<bool, GitHubError> {
        let path = self.path("");
        Ok(retried(|| self.api.get::<PullRequest>(&path)).await?.head.sha != self.pull.head.sha)
    }

    async fn summarize(&self, outcome: &Outcome, suite: &Suite, run_url: Option<&str>) -> Result<(), GitHubError> {
        let marker = marker(&short_digest(suite));
        let closing = format!(
            "{}\n<sub>{} at {}</sub>\n",
            run_url.map(run_link).unwrap_or_default(),
            code(suite),
            self.pull.head.sha
        );
        let most_bytes = limits::COMMENT_BYTES - marker.len() - closing.len();
        let text = Markdown { result: &outcome.outgoing(), local: None, most_bytes }.render() + &closing;
        retried(|| self.api.upsert_comment(&self.repository, self.pull.number, self.login.as_deref(), &marker, &text))
            .await
    }
}

/// For work that looks before it writes.
async fn retried<T, F: Future<Output = Result<T, GitHubError>>>(work: impl FnMut() -> F) -> Result<T, GitHubError> {
    work.retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(5))
        .when(|error| error.status().is_none())
        .adjust(|error, delay| match error {
            GitHubError::RateLimited(wait) => delay.map(|_| *wait).filter(|wait| *wait <= LONGEST_WAIT),
            _ => delay,
        })
        .await
}
