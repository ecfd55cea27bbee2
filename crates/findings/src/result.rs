//! The document that leaves the machine. Every free text in it is a [`Text`], so all of it has been redacted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::AddAssign;

use checkpost_redact::Text;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CommitId, Fingerprint, HttpsUrl, RepoPath, limits};

pub const RESULT_SCHEMA: u32 = 1;

pub type CheckId = Text<64>;
pub type Name = Text<256>;
pub type Message = Text<4000>;

/// The result of one run of a repository's checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    pub schema: u32,
    pub decision: Decision,
    /// Why the run did not pass, where no single check is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Message>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The gate as it was applied: its scope is `all` if there was nothing to compare with.
    #[serde(default)]
    pub gate: Gate,
    pub checks: Vec<CheckResult>,
    /// Exact, also when findings were left out.
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
    /// How many findings were left out to fit the upload limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_findings: u64,
    /// Those in scope come first, and then the worst.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub id: CheckId,
    pub status: Status,
    pub duration_ms: u64,
    /// Why the status is not simply what the findings and the gate give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Message>,
    /// The tool looked at everything, so what it did not report is not there.
    #[serde(default)]
    pub complete: bool,
    #[serde(default)]
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky_tests: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowest_tests: Vec<TimedTest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<Name, f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<Name, HttpsUrl>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub check: CheckId,
    /// The tool's rule, the name of a failed test, or else the check's id.
    pub rule: Name,
    pub severity: Severity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    /// Left out under `messages = false`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<RepoPath>,
    /// The file is outside the repository, and `path` is only its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<NonZeroU32>,
    /// Given only if it is after `line`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<NonZeroU32>,
    pub fingerprint: Fingerprint,
    /// The fingerprint under the file's earlier name, if it was renamed since the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_fingerprint: Option<Fingerprint>,
    /// Left out if there was no baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<bool>,
    /// The gate's scope does not cover it, or it is dismissed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub out_of_scope: bool,
    /// Someone has dismissed it on the server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dismissed: bool,
}

/// Declares an enum whose variants have one name in JSON, in TOML and on the screen.
macro_rules! named_variants {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    };
}

named_variants!(
    Decision {
        Pass = "pass",
        Fail = "fail",
        /// Something kept the runner from telling.
        Error = "error",
    }
);
named_variants!(
    Status {
        Pass = "pass",
        Fail = "fail",
        Error = "error",
        /// A check that it needs did not pass.
        Skipped = "skipped",
    }
);
named_variants!(Severity { Error = "error", Warning = "warning", Note = "note", });
named_variants!(
    /// Failed tests and failed builds count whatever the gate says.
    #[derive(Default)]
    Kind {
        #[default]
        Lint = "lint",
        Test = "test",
        Build = "build",
    }
);
named_variants!(
    /// The mildest severity that fails the gate.
    #[derive(Default)]
    FailOn {
        #[default]
        Error = "error",
        Warning = "warning",
        Note = "note",
        Never = "never",
    }
);
named_variants!(
    /// Which findings the gate looks at.
    #[derive(Default)]
    Scope {
        #[default]
        All = "all",
        /// Those on lines that differ from the merge base.
        Changed = "changed",
        /// Those that the baseline does not have.
        New = "new",
    }
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub fail_on: FailOn,
    pub scope: Scope,
    /// In per cent of lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_coverage: Option<f64>,
}

impl FailOn {
    pub fn covers(self, severity: Severity) -> bool {
        match self {
            Self::Error => severity == Severity::Error,
            Self::Warning => severity != Severity::Note,
            Self::Note => true,
            Self::Never => false,
        }
    }
}

impl Finding {
    /// Under its file's name, and under the earlier one.
    pub fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> + use<> {
        std::iter::once(self.fingerprint).chain(self.previous_fingerprint)
    }

    /// Failed tests and failed builds always count.
    pub fn is_dismissible(&self) -> bool {
        self.kind == Kind::Lint
    }
}

impl Gate {
    pub fn is_failed_by(&self, finding: &Finding) -> bool {
        finding.kind != Kind::Lint || (self.fail_on.covers(finding.severity) && !finding.out_of_scope)
    }
}

/// What was checked. The time and the ancestors let the server keep an older commit from becoming the baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: CommitId,
    /// The working tree differed from the commit.
    pub dirty: bool,
    /// The committer's time, in seconds since 1970.
    pub time: i64,
    pub ancestors: Vec<CommitId>,
    /// The commit is a pull request's test merge, and the findings' paths and lines are those of this, its head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<CommitId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub error: u64,
    pub warning: u64,
    pub note: u64,
    /// Suppressed in the source, by the tool's own settings, or by the check's `ignore`.
    pub suppressed: u64,
    /// Those of the errors, warnings and notes that are dismissed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dismissed: u64,
}

impl Commit {
    /// The commit whose paths and lines the findings have.
    pub fn of_findings(&self) -> &CommitId {
        self.head.as_ref().unwrap_or(&self.id)
    }
}

impl Counts {
    pub fn findings(&self) -> u64 {
        self.error.saturating_add(self.warning).saturating_add(self.note)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.error += other.error;
        self.warning += other.warning;
        self.note += other.note;
        self.suppressed += other.suppressed;
        self.dismissed += other.dismissed;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// Those of `passed` that needed a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flaky: u64,
}

impl TestCounts {
    pub fn total(&self) -> u64 {
        self.passed.saturating_add(self.failed).saturating_add(self.skipped)
    }
}

impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.flaky += other.flaky;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TimedTest {
    pub name: Name,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub lines_hit: u64,
    pub lines_total: u64,
}

impl Coverage {
    /// Rounded down to two decimals, so that it never shows a minimum as met when it is not.
    pub fn percent(&self) -> Option<f64> {
        (u128::from(self.lines_hit) * 10_000).checked_div(self.lines_total.into()).map(|parts| parts as f64 / 100.0)
    }
}

/// How the run differs from its baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    pub new: u64,
    /// The baseline's findings that a complete check no longer reports.
    pub fixed: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl RunResult {
    /// A run that could not get as far as its checks.
    pub fn error(reason: Message) -> Self {
        Self {
            schema: RESULT_SCHEMA,
            decision: Decision::Error,
            reason: Some(reason),
            notices: Vec::new(),
            commit: None,
            gate: Gate::default(),
            checks: Vec::new(),
            counts: Counts::default(),
            tests: None,
            coverage: None,
            baseline: None,
            omitted_findings: 0,
            findings: Vec::new(),
        }
    }

    /// Whether it shows every finding that its commit has.
    pub fn is_complete(&self) -> bool {
        self.omitted_findings == 0 && !self.checks.is_empty() && self.checks.iter().all(|check| check.complete)
    }

    /// How it differs from its baseline, if any of that one's findings are gone.
    pub fn comparison_with_fixed(&self) -> Option<&Comparison> {
        self.baseline.as_ref().filter(|comparison| comparison.fixed > 0)
    }

    /// The JSON document, with as many of the worst findings as the upload limits allow.
    pub fn fitted_json(&self) -> Vec<u8> {
        self.fitted_to(limits::RESULT_FINDINGS, limits::RESULT_BYTES)
    }

    /// The findings come last, and are written on all cores.
    fn json(&self) -> Vec<u8> {
        const PER_PIECE: usize = 2000;
        const END: &[u8] = b"]}";

        let write = |findings: &[Finding]| serde_json::to_vec(findings).expect("a finding has only string keys");
        let lists: Vec<_> = self.findings.par_chunks(PER_PIECE).map(write).collect();
        let head = serde_json::to_vec(&self.without_findings()).expect("a result has only string keys");
        let mut pieces = vec![head.strip_suffix(END).expect("the findings come last")];
        pieces.extend(lists.iter().flat_map(|list| [&b","[..], &list[1..list.len() - 1]]).skip(1));
        pieces.extend([END, b"\n"]);
        pieces.concat()
    }

    fn without_findings(&self) -> Self {
        Self {
            reason: self.reason.clone(),
            notices: self.notices.clone(),
            commit: self.commit.clone(),
            checks: self.checks.clone(),
            baseline: self.baseline.clone(),
            findings: Vec::new(),
            ..*self
        }
    }

    fn fitted_to(&self, most_findings: usize, most_bytes: usize) -> Vec<u8> {
        let mut result = Cow::Borrowed(self);
        let mut kept = self.findings.len().min(most_findings);
        loop {
            if kept < result.findings.len() {
                let result = result.to_mut();
                result.omitted_findings += (result.findings.len() - kept) as u64;
                result.findings.truncate(kept);
                result.baseline.iter_mut().for_each(|comparison| comparison.fixed = 0);
            }
            let json = result.json();
            if json.len() <= most_bytes || kept == 0 {
                return json;
            }
            kept = (kept as u64 * most_bytes as u64 / json.len() as u64 * 99 / 100) as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_over_a_limit_keeps_its_first_findings_and_its_counts() {
        let finding =
            |line| json!({"check": "c", "rule": "r", "severity": "error", "line": line, "fingerprint": "0".repeat(32)});
        let whole: RunResult = serde_json::from_value(json!({
            "schema": 1, "decision": "fail", "checks": [], "baseline": {"new": 1, "fixed": 7},
            "counts": {"error": 100, "warning": 0, "note": 0, "suppressed": 0},
            "findings": (1..=100).map(finding).collect::<Vec<_>>(),
        }))
        .unwrap();
        for (most_findings, most_bytes) in [(10, usize::MAX), (100, 2000)] {
            let json = whole.fitted_to(most_findings, most_bytes);
            let fitted: RunResult = serde_json::from_slice(&json).unwrap();
            let kept = fitted.findings.len();
            assert!(json.len() <= most_bytes && (10..=most_findings).contains(&kept));
            assert_eq!(fitted.findings, whole.findings[..kept]);
            assert_eq!(json.trim_ascii_end(), serde_json::to_vec(&fitted).unwrap());
            assert_eq!((fitted.omitted_findings, fitted.counts), (100 - kept as u64, whole.counts));
            assert_eq!(fitted.baseline.unwrap().fixed, 0);
        }
    }
}
