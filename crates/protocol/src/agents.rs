//! What runners and the control plane say of agents' tasks. See `docs/agents.md`.

use std::fmt;

use checkpost_findings::{Message, Name};
use checkpost_redact::Text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GitRef, Label, PublicKey};

pub const MEMORY_ENTRIES: usize = 100;
/// For a [`TaskReport`].
pub const REPORT_BYTES: usize = 512 * 1024;

/// What people wrote to an agent: the one text that is not redacted. It cannot be printed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// Of the issue or the pull request.
    pub title: String,
    pub body: String,
    /// The comment that started the task, if one did.
    pub comment: Option<String>,
    /// On a retry, what the agent said last time, such as its question.
    pub previous_summary: Option<Message>,
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Request")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Fix,
    Review,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub agent: Label,
    pub kind: Kind,
    /// Of the issue or the pull request.
    pub number: i64,
    pub request: Request,
    /// The only one that the runner may push.
    pub branch: GitRef,
    /// Missing if the agent has no memory. Entries whose keys start with one of these go before the task.
    pub revoked_memory: Option<Vec<Label>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    Partial,
    Failure,
    NeedsInput,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Partial => "partial",
            Self::Failure => "failure",
            Self::NeedsInput => "needs_input",
        }
    }
}

/// What may leave of an agent's envelope. A review's findings go in the result.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskReport {
    pub status: Status,
    pub summary: Message,
    pub title: Option<Name>,
    pub body: Option<Text<12_000>>,
    /// The runner's own words.
    pub error: Option<Message>,
    /// The runner will push them, if the report is accepted.
    pub has_commits: bool,
    pub memory_read: Vec<Name>,
    pub memory_written: Vec<Name>,
}

#[derive(Serialize, Deserialize)]
pub struct Judged {
    /// Only then may the runner push, and keep what the agent wrote to its memory.
    pub is_accepted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct GitAccessRequest {
    pub may_push: bool,
}

#[derive(Serialize, Deserialize)]
pub struct GitAccess {
    pub url: String,
    pub token: String,
}

/// Signed by `public_key`, which may be a revoked or an erased runner's.
#[derive(Serialize, Deserialize)]
pub struct MemoryHeld {
    pub public_key: PublicKey,
    /// Leaving one out confirms that it was dropped.
    pub repository_ids: Vec<Label>,
}

#[derive(Serialize, Deserialize)]
pub struct MemoryToDrop {
    pub repository_ids: Vec<Label>,
}
