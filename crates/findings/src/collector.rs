//! Gathers what one check's reports say, before any of it is redacted or judged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU32;

use checkpost_redact::Redactor;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::coverage::CoveredLines;
use crate::fix::Edit;
use crate::paths::{Resolved, Resolver};
use crate::{Checkout, Kind, Severity, TestCounts, limits};

/// Well past what is kept, so that the redactor sees whole any secret that begins in the kept part.
const LONGEST_RAW_TEXT: usize = 64 * 1024;
/// Only a failure's first line is kept. The redactor needs some more, in case a secret is wrapped over its end.
const FAILURE_CONTEXT: usize = 1024;
const LOCAL_DETAIL_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId(pub(crate) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub(crate) line: Option<NonZeroU32>,
    pub(crate) column: Option<NonZeroU32>,
    pub(crate) end_line: Option<NonZeroU32>,
}

impl Region {
    /// Tools write 0 or -1 for "unknown".
    pub(crate) fn new(line: i64, column: i64, end_line: i64) -> Self {
        let known = |number: i64| u32::try_from(number).ok().and_then(NonZeroU32::new);
        let line = known(line);
        Self {
            line,
            column: line.and(known(column)),
            end_line: known(end_line).filter(|end| line.is_some_and(|it| *end > it)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) file: Option<FileId>,
    pub(crate) region: Region,
}

/// A finding as a reader sees it.
#[derive(Clone, Copy)]
pub(crate) struct RawFinding<'a> {
    pub(crate) rule: &'a str,
    pub(crate) severity: Severity,
    pub(crate) kind: Kind,
    pub(crate) message: &'a str,
    pub(crate) place: Place,
    /// The report's copy of the source, for when the checkout does not have the file.
    pub(crate) snippet: &'a str,
    pub(crate) detail: &'a str,
}

impl<'a> RawFinding<'a> {
    pub(crate) fn new(rule: &'a str, severity: Severity, message: &'a str, place: Place) -> Self {
        Self { rule, severity, kind: Kind::Lint, message, place, snippet: "", detail: "" }
    }
}

/// A finding's message and snippet, in one allocation.
#[derive(Default)]
pub(crate) struct Wording {
    text: Box<str>,
    message_length: u32,
}

impl Wording {
    pub(crate) fn new(message: &str, snippet: &str) -> Self {
        let message = clipped(message.trim(), LONGEST_RAW_TEXT);
        Self {
            text: [message, clipped(snippet, LONGEST_RAW_TEXT)].concat().into(),
            message_length: message.len() as u32,
        }
    }

    pub(crate) fn parts(&self) -> (&str, &str) {
        self.text.split_at(self.message_length as usize)
    }
}

pub(crate) struct Draft {
    pub(crate) rule: u32,
    pub(crate) severity: Severity,
    pub(crate) kind: Kind,
    pub(crate) retry: Retry,
    pub(crate) place: Place,
    pub(crate) wording: Wording,
    pub(crate) local: Option<Box<LocalDraft>>,
}

/// The part of a draft that stays on this machine.
#[derive(Default)]
pub(crate) struct LocalDraft {
    pub(crate) detail: Box<str>,
    pub(crate) edits: Vec<Edit>,
}

/// Whether a failed test passed later on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    No,
    /// A case of the same name passed, but it may be another test. The tool's exit code tells.
    Perhaps,
    Yes,
}

#[derive(Clone, Copy)]
pub(crate) struct FailureId(usize);

/// Something that keeps a check from passing or failing.
pub(crate) struct Fault {
    /// In Checkpost's words.
    pub(crate) reason: String,
    /// In the tool's.
    pub(crate) message: String,
}

pub struct Collector<'a> {
    pub redactor: &'a Redactor,
    pub(crate) resolver: Resolver<'a>,
    pub(crate) report_name: String,
    pub(crate) drafts: Vec<Draft>,
    pub(crate) rules: IndexSet<Box<str>, RandomState>,
    pub(crate) files: IndexSet<Resolved, RandomState>,
    files_by_spelling: HashMap<Box<str>, Option<FileId>>,
    files_by_suffix: HashMap<Box<str>, Option<FileId>>,
    pub(crate) suppressed: u64,
    pub(crate) tests: Option<TestCounts>,
    pub(crate) flaky: Vec<String>,
    pub(crate) slowest: BinaryHeap<Reverse<(u64, String)>>,
    pub(crate) coverage: Option<CoveredLines>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) metrics: Vec<(String, f64)>,
    /// Shown beside a check that broke.
    pub(crate) explanation: String,
    detail_budget: usize,
    pub(crate) keeps_fixes: bool,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(checkout: &'a Checkout, redactor: &'a Redactor, dir: &str) -> Self {
        Self {
            redactor,
            resolver: Resolver::new(checkout, dir),
            report_name: String::new(),
            drafts: Vec::new(),
            rules: IndexSet::default(),
            files: IndexSet::default(),
            files_by_spelling: HashMap::default(),
            files_by_suffix: HashMap::default(),
            suppressed: 0,
            tests: None,
            flaky: Vec::new(),
            slowest: BinaryHeap::new(),
            coverage: None,
            faults: Vec::new(),
            metrics: Vec::new(),
            explanation: String::new(),
            detail_budget: LOCAL_DETAIL_BYTES,
            keeps_fixes: false,
        }
    }

    /// Keeps no traces or output, for callers that show none.
    pub fn without_local_detail(self) -> Self {
        Self { detail_budget: 0, ..self }
    }

    /// Makes the check an error. `reason` is uploaded, so it must not quote a report or a tool's output.
    pub fn fault(&mut self, reason: String) {
        self.faults.push(Fault { reason, message: String::new() });
    }

    /// Adds text that is shown, on this machine only, if the check breaks.
    pub fn explain(&mut self, text: &str) {
        self.explanation.push_str(text);
        self.explanation.push('\n');
    }

    pub fn metric(&mut self, name: String, value: f64) {
        self.metrics.push((name, value));
    }

    /// How many test cases were read so far.
    pub fn test_count(&self) -> u64 {
        self.tests.map_or(0, |tests| tests.total())
    }

    pub fn has_failed_build(&self) -> bool {
        self.drafts.iter().any(|draft| draft.kind == Kind::Build)
    }

    /// Records the failure of a command that has no report.
    pub fn command_failed(&mut self, message: &str, output: &str) {
        let finding = RawFinding::new("", Severity::Error, message, Place::default());
        self.add(RawFinding { kind: Kind::Build, detail: output, ..finding });
    }

    /// The report itself shows that the tool did not finish its work.
    pub(crate) fn tool_failed(&mut self, what: &str, message: &str) {
        const MOST_FAULTS: usize = 8;
        if self.faults.len() < MOST_FAULTS {
            let reason = format!("{} {what}", self.report_name);
            self.faults.push(Fault { reason, message: clipped(message.trim(), LONGEST_RAW_TEXT).to_owned() });
        }
    }

    /// A report whose summary admits failures that its entries do not show is not a pass.
    pub(crate) fn reconcile(&mut self, what: &str, admitted: u64, shown: u64) {
        if admitted > shown {
            self.tool_failed(&format!("counts {admitted} {what} in its summary, but shows {shown}"), "");
        }
    }

    pub(crate) fn file(&mut self, spelling: &str) -> Option<FileId> {
        if let Some(known) = self.files_by_spelling.get(spelling) {
            return *known;
        }
        let id = self.resolver.resolve(spelling).map(|file| self.resolved_file(file));
        self.files_by_spelling.insert(spelling.into(), id);
        id
    }

    /// The one file in the checkout whose path ends with `suffix`.
    pub(crate) fn find_file(&mut self, suffix: &str) -> Option<FileId> {
        if let Some(known) = self.files_by_suffix.get(suffix) {
            return *known;
        }
        let id = self.resolver.find(suffix).map(|file| self.resolved_file(file));
        self.files_by_suffix.insert(suffix.into(), id);
        id
    }

    pub(crate) fn resolved_file(&mut self, file: Resolved) -> FileId {
        FileId(self.files.insert_full(file).0 as u32)
    }

    pub(crate) fn place(&mut self, path: &str, region: Region) -> Place {
        Place { file: self.file(path), region }
    }

    pub(crate) fn rule(&mut self, name: &str) -> u32 {
        let name = clipped(name.trim(), LONGEST_RAW_TEXT);
        self.rules.get_index_of(name).unwrap_or_else(|| self.rules.insert_full(name.into()).0) as u32
    }

    pub(crate) fn add(&mut self, finding: RawFinding<'_>) {
        let (rule, wording) = (self.rule(finding.rule), Wording::new(finding.message, finding.snippet));
        let RawFinding { severity, kind, place, .. } = finding;
        let detail = clipped(finding.detail, LONGEST_RAW_TEXT);
        let local = (!detail.is_empty() && detail.len() <= self.detail_budget).then(|| {
            self.detail_budget -= detail.len();
            Box::new(LocalDraft { detail: detail.into(), edits: Vec::new() })
        });
        self.drafts.push(Draft { rule, severity, kind, retry: Retry::No, place, wording, local });
    }

    /// Gives the latest finding its tool's fix, which is parsed only if fixes are kept.
    pub(crate) fn fix(&mut self, edits: impl FnOnce() -> Option<Vec<Edit>>) {
        if let Some(edits) = self.keeps_fixes.then(edits).flatten()
            && let Some(draft) = self.drafts.last_mut()
        {
            draft.local.get_or_insert_default().edits = edits;
        }
    }

    pub(crate) fn wants_detail(&self) -> bool {
        self.detail_budget > 0
    }

    pub(crate) fn tests(&mut self) -> &mut TestCounts {
        self.tests.get_or_insert_default()
    }

    pub(crate) fn test_failed(&mut self, name: &str, message: &str, place: Place, detail: &str) -> FailureId {
        self.tests().failed += 1;
        let message = Some(message.trim()).filter(|message| !message.is_empty()).unwrap_or("failed");
        let first_line = message.find('\n').unwrap_or(message.len());
        let finding = RawFinding::new(name, Severity::Error, clipped(message, first_line + FAILURE_CONTEXT), place);
        self.add(RawFinding { kind: Kind::Test, detail, ..finding });
        FailureId(self.drafts.len() - 1)
    }

    /// For a test that is counted as passed, and had an attempt that failed.
    pub(crate) fn note_flaky(&mut self, name: &str) {
        self.tests().flaky += 1;
        if self.flaky.len() < limits::FLAKY_TESTS {
            self.flaky.push(name.to_owned());
        }
    }

    pub(crate) fn passed_later(&mut self, failure: FailureId, retry: Retry) {
        self.drafts[failure.0].retry = retry;
    }

    pub(crate) fn test_took(&mut self, seconds: f64, name: impl FnOnce() -> String) {
        let milliseconds = (seconds * 1000.0).round() as u64;
        let is_full = self.slowest.len() == limits::SLOWEST_TESTS;
        if milliseconds > self.slowest.peek().filter(|_| is_full).map_or(0, |Reverse((fastest, _))| *fastest) {
            if is_full {
                self.slowest.pop();
            }
            self.slowest.push(Reverse((milliseconds, name())));
        }
    }

    pub(crate) fn coverage(&mut self) -> &mut CoveredLines {
        self.coverage.get_or_insert_default()
    }

    pub(crate) fn cover(&mut self, path: &str, lines: impl IntoIterator<Item = (u32, bool)>) {
        // External files keep their folders here, where only the totals come out, so that namesakes stay apart.
        let inside = self.resolver.resolve(path).filter(|file| !file.external);
        self.coverage().add(inside.map_or_else(|| path.to_owned(), |file| file.path), lines);
    }
}

pub(crate) fn clipped(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}
