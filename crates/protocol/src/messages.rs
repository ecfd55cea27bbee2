use checkpost_findings::{Baseline, CommitId, Fingerprint, Message, Name, RepoPath};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agents::Task;
use crate::{GitRef, GitUrl, Label, PublicKey, RepositoryName, Suite};

/// Every one is a signed `POST`. `{lease}` stands for a lease's id.
pub mod routes {
    pub const ENROLL: &str = "/runner/v1/enroll";
    pub const ROTATE_KEY: &str = "/runner/v1/rotate-key";
    pub const PING: &str = "/runner/v1/ping";
    pub const CLAIM: &str = "/runner/v1/claim";
    pub const OPEN: &str = "/runner/v1/open";
    pub const OPEN_JOB: &str = "/runner/v1/open-job";
    pub const PROBE: &str = "/runner/v1/probe";
    pub const EVENTS: &str = "/runner/v1/events";
    pub const HEARTBEAT: &str = "/runner/v1/leases/{lease}/heartbeat";
    pub const RELINQUISH: &str = "/runner/v1/leases/{lease}/relinquish";
    pub const ARTIFACTS: &str = "/runner/v1/leases/{lease}/artifacts";
    /// The exception: a `PUT` under a capability.
    pub const UPLOAD: &str = "/runner/v1/upload";
    pub const GIT_ACCESS: &str = "/runner/v1/leases/{lease}/git-access";
    pub const ENVELOPE: &str = "/runner/v1/leases/{lease}/envelope";
    pub const MEMORY: &str = "/runner/v1/memory";
    pub const RESULT: &str = "/runner/v1/leases/{lease}/result";
}

/// Signed by the key that it registers.
#[derive(Serialize, Deserialize)]
pub struct Enroll {
    pub token: String,
    pub public_key: PublicKey,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolled {
    pub runner_id: String,
    pub name: Label,
    pub tenant: Label,
}

#[derive(Serialize, Deserialize)]
pub struct RotateKey {
    pub public_key: PublicKey,
    /// From [`SecretKey::succession_proof`](crate::SecretKey::succession_proof).
    pub proof: String,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// The same on each retry, so that a lease whose reply was lost is handed out again.
    pub request_id: Label,
    #[serde(default)]
    pub wait_seconds: u64,
    /// The runner can take untrusted runs.
    #[serde(default)]
    pub safe_mode: bool,
    /// The agents whose tasks it can take.
    #[serde(default)]
    pub agents: Vec<Label>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Claimed {
    pub lease: Option<Lease>,
}

/// Starts a run of code that the runner already has.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub request_id: Label,
    pub repository: RepositoryName,
    #[serde(flatten)]
    pub target: Target,
}

/// Starts a run for a GitHub Actions job. It is signed by a fresh key, which is then good for that run only.
#[derive(Serialize, Deserialize)]
pub struct OpenJob {
    pub request_id: Label,
    /// An OIDC token for [`ServerUrl::audience`](crate::ServerUrl::audience).
    pub token: String,
    pub public_key: PublicKey,
    #[serde(default)]
    pub base: Option<GitRef>,
    #[serde(default)]
    pub suite: Suite,
    /// A pull request's head, if the token names its test merge. The server confirms it with GitHub.
    #[serde(default)]
    pub head: Option<CommitId>,
    /// The id that the server gave as an input, if it dispatched the workflow.
    #[serde(default)]
    pub dispatch: Option<Label>,
}

/// What a dispatched job found of its repository's set-up. It is signed as [`OpenJob`] is.
#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub token: String,
    pub public_key: PublicKey,
    pub dispatch: Label,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub ok: bool,
    pub message: Message,
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", if self.ok { "ok   " } else { "fault" }, self.message)
    }
}

/// What a run checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub commit: CommitId,
    #[serde(default, rename = "ref")]
    pub git_ref: Option<GitRef>,
    /// The branch to compare with.
    #[serde(default)]
    pub base: Option<GitRef>,
    #[serde(default)]
    pub suite: Suite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Trusted,
    /// Also any level that is not known.
    #[default]
    #[serde(other)]
    Untrusted,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Lease {
    pub id: Label,
    pub run_id: Label,
    pub run_url: String,
    pub attempt: u32,
    pub repository: RepositoryName,
    /// Never given to another repository, as a name may be.
    pub repository_id: Label,
    pub git_url: Option<GitUrl>,
    #[serde(flatten)]
    pub target: Target,
    #[serde(default)]
    pub trust: Trust,
    pub heartbeat_ms: u64,
    pub baseline: Option<Baseline>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dismissed: Vec<Dismissed>,
    /// Set if the run is an agent's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

/// A finding that leaves the gate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dismissed {
    /// One for each name that its file has had.
    pub fingerprints: Vec<Fingerprint>,
    /// Where it was last seen, so that the runner can follow a rename.
    pub path: Option<RepoPath>,
    pub commit: CommitId,
}

/// In order. An attempt never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Claimed,
    PreparingSource,
    Running,
    UploadingArtifacts,
    Reporting,
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub stage: Stage,
}

/// Declares a file, before any of its bytes are sent.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub kind: Label,
    /// Another of the same name in the run is replaced.
    pub name: RepoPath,
    pub role: Label,
    pub size: u64,
    /// In hexadecimal.
    pub sha256: Label,
    pub media_type: Name,
    /// In seconds since 1970. It comes before any policy.
    #[serde(default)]
    pub retain_until: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct UploadGrant {
    /// Missing if the repository already has these bytes.
    pub capability: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Relinquish {
    pub reason: Message,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RunnerEvent {
    /// No lease is named for what an earlier process left.
    WorkspaceCleanupFailed { lease: Option<Label> },
}

/// The answer to a request that has nothing else to say.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledged {}
