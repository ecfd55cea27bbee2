//! What is shown where the checks ran, and never uploaded. Nothing here can be serialized.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Deref;

use checkpost_redact::Redactor;

use crate::fix::Fix;
use crate::{CheckId, Finding, Fingerprint, RunResult};

/// Redacted text that may hold source, a stack trace or a tool's output.
#[derive(Clone, Debug)]
pub struct LocalText(Box<str>);

impl LocalText {
    pub fn new(redactor: &Redactor, raw: &str) -> Self {
        Self(redactor.readable(raw).trim_matches('\n').trim_end().into())
    }
}

impl Deref for LocalText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The local side of one finding.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    pub source_line: Option<LocalText>,
    /// The tool's own rendering, or a test's whole message, trace and output.
    pub text: Option<LocalText>,
    pub(crate) fix: Option<Fix>,
}

#[derive(Debug, Default)]
pub struct LocalDetail {
    pub findings: HashMap<Fingerprint, Detail>,
    /// The end of a broken check's output, or the parser's words on its report.
    pub checks: HashMap<CheckId, LocalText>,
}

/// A result, and what stays behind when it is uploaded.
#[derive(Debug)]
pub struct Outcome {
    /// With every finding and every message.
    pub result: RunResult,
    pub local: LocalDetail,
    /// The checks whose messages stay on this machine.
    pub(crate) withheld: Vec<CheckId>,
}

impl From<RunResult> for Outcome {
    fn from(result: RunResult) -> Self {
        Self { result, local: LocalDetail::default(), withheld: Vec::new() }
    }
}

impl Outcome {
    /// The result as it may leave the machine.
    pub fn outgoing(&self) -> Cow<'_, RunResult> {
        let mut result = Cow::Borrowed(&self.result);
        if !self.withheld.is_empty() {
            let withheld = |finding: &&mut Finding| self.withheld.contains(&finding.check);
            result.to_mut().findings.iter_mut().filter(withheld).for_each(|finding| finding.message = None);
        }
        result
    }
}
