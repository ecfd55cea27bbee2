//! Coding agents. A task is a run, under the same leases, with a row of its own. See `docs/agents.md`.

pub(crate) mod memory;
pub(crate) mod publishing;
pub(crate) mod reports;
pub(crate) mod settings;
mod starting;
pub(crate) mod tasks;
pub(crate) mod triggers;
pub(crate) mod usage;

use crate::store::stored_enum;

stored_enum!(
    /// Whether what an agent made may be published.
    Verdict {
        Accepted = "accepted",
        RevokedMemory = "revoked_memory",
        UntrustedMemoryWrite = "untrusted_memory_write",
        HeadMoved = "head_moved",
        PullRequestRefused = "pull_request_refused",
    }
);
