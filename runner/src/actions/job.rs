//! What GitHub tells a job about itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use checkpost_findings::CommitId;
use checkpost_protocol::{GitRef, Label, Suite};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::variable;
use crate::config::Glob;

const OIDC_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const OIDC_BEARER: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";

pub(crate) struct Job {
    pub(super) event_name: String,
    event: Value,
    pull_request: Option<PullRequest>,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    pub(super) number: u64,
    pub(crate) head: Head,
}

#[derive(Deserialize)]
pub(crate) struct Head {
    pub(crate) sha: CommitId,
}

impl Job {
    /// `None` outside GitHub Actions.
    pub(crate) fn from_environment() -> anyhow::Result<Option<Self>> {
        if !super::is_active() {
            return Ok(None);
        }
        // A container that a step starts may have the variable and not the file.
        let bytes = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
        let event = bytes.map(|bytes| serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)).transpose();
        let event: Value = event.context("the file that GITHUB_EVENT_PATH names is not JSON")?.unwrap_or_default();
        let pull_request = PullRequest::deserialize(&event["pull_request"]).ok();
        Ok(Some(Self { event_name: variable("GITHUB_EVENT_NAME").unwrap_or_default(), event, pull_request }))
    }

    pub(crate) fn pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_ref()
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.event.pointer(pointer)?.as_str()
    }

    /// The server's id for this job, if it dispatched it.
    pub(crate) fn dispatch(&self) -> Option<Label> {
        self.text("/inputs/checkpost-id")?.parse().ok()
    }

    /// The branch that the change is meant for.
    pub(crate) fn base_branch(&self) -> Option<GitRef> {
        self.text("/pull_request/base/ref")
            .or(self.text("/merge_group/base_ref"))
            .or(self.text("/repository/default_branch"))?
            .parse()
            .ok()
    }

    /// What git compares with: the base, the commit before a push to the default branch, or else that branch.
    pub(crate) fn base(&self) -> Option<String> {
        let default_branch = self.text("/repository/default_branch");
        let pushed =
            self.text("/ref").and_then(|name| name.strip_prefix("refs/heads/")).filter(|_| self.event_name == "push");
        let of_push = pushed
            .and_then(|branch| if default_branch == Some(branch) { self.text("/before") } else { default_branch });
        let base = self.text("/pull_request/base/sha").or(self.text("/merge_group/base_sha")).or(of_push);
        base.filter(|base| base.bytes().any(|byte| byte != b'0')).map(String::from)
    }

    /// Who this is, if GitHub gives the job a read-only token and no OIDC by default.
    pub(crate) fn restricted_as(&self) -> Option<&'static str> {
        let [head, base] = ["head", "base"].map(|side| &self.event["pull_request"][side]["repo"]["full_name"]);
        if head != base && self.event_name != "pull_request_target" {
            Some("a pull request from a fork")
        } else {
            (variable("GITHUB_ACTOR").as_deref() == Some("dependabot[bot]")).then_some("Dependabot")
        }
    }

    /// Whether the checkout is the base, although the job is about a pull request.
    pub(crate) fn has_checked_out_the_base(&self, commit: &CommitId) -> bool {
        self.event_name == "pull_request_target" && variable("GITHUB_SHA").as_deref() == Some(commit.as_str())
    }

    /// The job's id, the folder that is checked, any reports, and the matrix: `test/web *.xml (node=22, os=linux)`.
    pub(crate) fn suite(&self, folder: &Path, reports: &[Glob]) -> Suite {
        let mut name = variable("GITHUB_JOB").unwrap_or_else(|| Suite::default().to_string());
        let folder = folder.strip_prefix(variable("GITHUB_WORKSPACE").unwrap_or_default()).unwrap_or(folder);
        name.extend(folder.iter().filter(|part| *part != ".").map(|part| format!("/{}", part.display())));
        name.extend(reports.iter().map(|Glob(glob)| format!(" {glob}")));
        let matrix =
            variable("CHECKPOST_MATRIX").and_then(|json| serde_json::from_str::<BTreeMap<String, Value>>(&json).ok());
        if let Some(matrix) = matrix.filter(|matrix| !matrix.is_empty()) {
            let pairs = matrix.iter().map(|(key, value)| {
                format!("{key}={}", value.as_str().map_or_else(|| value.to_string(), String::from))
            });
            name += &format!(" ({})", pairs.collect::<Vec<_>>().join(", "));
        }
        name.parse().unwrap_or_else(|_| format!("job-{}", short_digest(&name)).parse().expect("digits make a suite"))
    }

    pub(crate) fn has_oidc(&self) -> bool {
        variable(OIDC_URL).and(variable(OIDC_BEARER)).is_some()
    }

    pub(crate) async fn oidc_token(&self, http: &reqwest::Client, audience: &str) -> anyhow::Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }

        let (url, bearer) = variable(OIDC_URL)
            .zip(variable(OIDC_BEARER))
            .context("the job has no OIDC token: give it `permissions: id-token: write`")?;
        let ask = async || {
            let request = http.get(&url).query(&[("audience", audience)]).bearer_auth(&bearer);
            request.timeout(Duration::from_secs(20)).send().await?.error_for_status()?.json::<Answer>().await
        };
        let answer = ask
            .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(5))
            .when(|error| error.status().is_none_or(|status| status.is_server_error() || status == 429));
        Ok(answer.await.map_err(reqwest::Error::without_url).context("GitHub gave no OIDC token")?.value)
    }
}

pub(super) fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
