//! A job as GitHub's runner sets it up, and what that runner makes of its output.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::github::Pull;
use super::{Done, Folder, REPOSITORY, World, run};

pub(crate) struct WorkflowJob<'a> {
    world: &'a World,
    pub(crate) checkout: Folder,
    pub(crate) temporary: Folder,
    pub(crate) claims: Value,
    pub(crate) variables: BTreeMap<&'static str, String>,
}

pub(crate) struct Finished {
    pub(crate) done: Done,
    /// Every line that GitHub would take for a command, in either syntax.
    pub(crate) commands: Vec<String>,
    pub(crate) outputs: BTreeMap<String, String>,
    pub(crate) summary: String,
}

impl World {
    pub(crate) fn push_job(&self) -> WorkflowJob<'_> {
        let event =
            json!({"ref": "refs/heads/main", "before": "0".repeat(40), "repository": {"default_branch": "main"}});
        self.workflow_job("push", event, "refs/heads/main")
    }

    pub(crate) fn pull_request_job(&self, pull: &Pull) -> WorkflowJob<'_> {
        self.workflow_job(
            "pull_request",
            json!({"pull_request": pull.json()}),
            &format!("refs/pull/{}/merge", pull.number),
        )
    }

    /// With one commit fetched and the credential left behind, as `actions/checkout` has it.
    pub(crate) fn workflow_job(&self, event_name: &str, event: Value, git_ref: &str) -> WorkflowJob<'_> {
        let (checkout, temporary, github) = (Folder::repository(), Folder::new(), &self.github);
        let token = github.token("github-actions[bot]", &["contents:read", "pull_requests:read"]);
        let header = format!("AUTHORIZATION: basic {}", STANDARD.encode(format!("x-access-token:{token}")));
        checkout.git(&["remote", "add", "origin", &format!("{}/{REPOSITORY}.git", github.url)]);
        checkout.git(&["config", "http.extraheader", &header]);
        checkout.git(&["fetch", "--quiet", "--depth=1", "origin", git_ref]);
        checkout.git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]);
        temporary.write("event.json", event.to_string());
        let variables = [
            ("GITHUB_ACTIONS", "true".into()),
            ("GITHUB_API_URL", github.api_url()),
            ("GITHUB_SERVER_URL", github.url.clone()),
            ("GITHUB_EVENT_NAME", event_name.into()),
            ("GITHUB_EVENT_PATH", temporary.text_path("event.json")),
            ("GITHUB_JOB", "check".into()),
            ("GITHUB_OUTPUT", temporary.text_path("output")),
            ("GITHUB_REPOSITORY", REPOSITORY.into()),
            ("GITHUB_STEP_SUMMARY", temporary.text_path("summary")),
            ("GITHUB_TOKEN", token),
            ("RUNNER_TEMP", temporary.text_path("")),
        ];
        let claims = github.job_claims(event_name, git_ref, &checkout.git(&["rev-parse", "HEAD"]));
        WorkflowJob { world: self, checkout, temporary, claims, variables: variables.into() }
    }
}

impl WorkflowJob<'_> {
    pub(crate) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.insert(name, value.into());
        self
    }

    pub(crate) fn with_oidc(mut self) -> Self {
        self.variables.extend(self.world.github.oidc_variables(self.claims.clone()));
        self
    }

    pub(crate) fn with_write_access(self) -> Self {
        let token = self.world.github.token("github-actions[bot]", &["pull_requests:write"]);
        self.with("GITHUB_TOKEN", &token)
    }

    #[track_caller]
    pub(crate) fn upload(&self, exit_code: i32) -> Finished {
        self.check(&["--server", &self.world.url], exit_code)
    }

    #[track_caller]
    pub(crate) fn check(&self, arguments: &[&str], exit_code: i32) -> Finished {
        self.temporary.write("output", "").write("summary", "");
        let done = run(self.checkout.checkpost(&["check"]).args(arguments).envs(&self.variables)).exits(exit_code);
        let log = [&done.stdout, &done.stderr].into_iter().flat_map(|stream| stream.split(['\n', '\r']));
        let commands =
            log.filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).map(String::from).collect();
        let (written, mut outputs) = (self.temporary.read("output"), BTreeMap::new());
        let mut lines = written.lines().filter(|line| !line.is_empty());
        while let Some((name, end)) = lines.next().map(|line| line.split_once("<<").unwrap()) {
            outputs.insert(name.into(), lines.by_ref().take_while(|line| *line != end).collect());
        }
        let summary = self.temporary.read("summary");
        assert!(summary.len() <= 1 << 20, "GitHub drops a summary of {} bytes", summary.len());
        Finished { done, commands, outputs, summary }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn annotates(self, level: &str, words: &str) -> Self {
        let is_it = |line: &String| line.starts_with(&format!("::{level} ")) && line.contains(words);
        assert!(self.commands.iter().any(is_it), "no {level} with {words:?} in {:#?}", self.commands);
        self
    }
}
