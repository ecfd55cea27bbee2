//! What an agent is given, and what it may write.

use std::io::Read;
use std::num::NonZeroU32;
use std::path::Path;

use checkpost_findings::Severity;
use checkpost_protocol::agents::{Kind, Request, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks;

const ENVELOPE_BYTES: u64 = 1 << 20;

/// The file that `CHECKPOST_BRIEF` names.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Brief {
    pub(super) kind: Kind,
    pub(super) repository: String,
    /// Of the issue or the pull request.
    pub(super) number: i64,
    /// The one that is checked out.
    pub(super) commit: String,
    /// The git ref of the branch that the change goes into.
    pub(super) base: Option<String>,
    pub(super) request: Request,
    /// If not, there is no network and no secret.
    pub(super) trusted: bool,
    /// A folder with one file for each key, if the agent has memory.
    pub(super) memory: Option<String>,
}

/// The file that `CHECKPOST_ENVELOPE` names, of at most 1 MiB.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Envelope {
    pub(super) status: Status,
    /// For the status comment. With `needs_input`, the question.
    #[serde(default)]
    pub(super) summary: String,
    /// Of the pull request.
    pub(super) title: Option<String>,
    /// Of the pull request.
    pub(super) body: Option<String>,
    /// Of a review.
    #[serde(default)]
    pub(super) findings: Vec<ReviewFinding>,
    /// The keys that it read. Without this, all count as read.
    pub(super) memory_used: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewFinding {
    pub(super) severity: Severity,
    pub(super) message: String,
    pub(super) rule: Option<String>,
    pub(super) path: Option<String>,
    pub(super) line: Option<NonZeroU32>,
    /// It may quote source, and goes only to the daemon's log.
    pub(super) evidence: Option<String>,
}

impl Envelope {
    pub(super) fn bare(status: Status) -> Self {
        Self { status, summary: String::new(), title: None, body: None, findings: Vec::new(), memory_used: None }
    }

    /// The error quotes nothing of the file.
    pub(super) fn read(folder: &Path, path: &Path) -> Result<Option<Self>, String> {
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let ((file, _), mut bytes) =
            (checks::open_inside(folder, path).map_err(|why| format!("its envelope {why}"))?, Vec::new());
        if !file.take(ENVELOPE_BYTES + 1).read_to_end(&mut bytes).is_ok_and(|size| size as u64 <= ENVELOPE_BYTES) {
            return Err("its envelope is larger than 1 MiB".into());
        }
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map(Some).map_err(|error| {
            format!(
                "its envelope does not follow `checkpost schema envelope`, at line {}, column {}",
                error.line(),
                error.column()
            )
        })
    }
}
