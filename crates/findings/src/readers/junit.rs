//! JUnit XML, in the dialects of pytest, Jest, Node, Surefire, Gradle, nextest, GoogleTest, CTest, PHPUnit and others.

use std::borrow::Cow;
use std::mem;

use foldhash::HashMap;

use checkpost_redact::Redactor;

use super::xml::{self, Content, Tag, Visitor, number};
use super::{Reader, trace};
use crate::Collector;
use crate::collector::{FailureId, Place, Region, Retry};
use crate::paths::is_absolute;

pub(super) const READER: Reader = Reader {
    name: "junit",
    may_be_empty: false,
    recognises: |head| Junit::ROOTS.iter().any(|root| head.has_root(root)),
    read: |input, collector| {
        collector.tests();
        let (suites, case, previous, failed, failures) = Default::default();
        xml::read(input, &mut Junit { collector, suites, case, in_case: false, previous, failed, failures })
    },
};

#[derive(Clone, Copy, Default)]
struct Failures {
    /// Every failure element, also those of retried and expected failures.
    shown: u64,
    cases: u64,
}

struct Suite {
    name: String,
    file: String,
    admitted: u64,
    before: Failures,
}

/// Reused from case to case, so that one that passes allocates nothing.
#[derive(Default)]
struct Case {
    name: String,
    file: String,
    line: Option<i64>,
    column: i64,
    failed: bool,
    skipped: bool,
    expected_to_fail: bool,
    retried: bool,
    message: String,
    trace: String,
    output: String,
}

struct Junit<'c, 'a> {
    collector: &'c mut Collector<'a>,
    suites: Vec<Suite>,
    case: Case,
    in_case: bool,
    /// The name of the last case, if it passed.
    previous: String,
    /// By name, in the current suite.
    failed: HashMap<String, Vec<FailureId>>,
    failures: Failures,
}

impl Visitor for Junit<'_, '_> {
    const FORMAT: &'static str = "JUnit";
    const ROOTS: &'static [&'static str] = &["testsuites", "testsuite"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "testcase" => self.open_case(tag),
            "testsuite" | "testsuites" => {
                let [name, file, failures, errors] = tag.attributes(["name", "file", "failures", "errors"]);
                let admitted = number::<u64>(&failures).saturating_add(number(&errors));
                self.suites.push(Suite { name: name.into(), file: file.into(), admitted, before: self.failures });
            }
            "failure" | "error" | "rerunFailure" | "rerunError" => {
                if !self.in_case {
                    // The suite itself failed, in its set-up say.
                    self.case = Case { name: self.suites.last().map(|it| it.name.clone()).unwrap_or_default(), ..Case::default() };
                }
                self.failures.shown += 1;
                self.case.failed = true;
                if self.case.message.is_empty() && self.case.trace.is_empty() {
                    let [message] = tag.attributes(["message"]);
                    self.case.message.push_str(&message);
                }
                return Content::Keep;
            }
            "flakyFailure" | "flakyError" | "rerun" => {
                self.failures.shown += 1;
                self.case.retried = true;
            }
            "skipped" => {
                self.case.skipped = true;
                self.case.expected_to_fail = tag.attributes(["type"]) == ["todo"];
            }
            "system-out" | "system-err" if self.in_case && self.case.failed && self.collector.wants_detail() => {
                return Content::Keep;
            }
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, text: &str) {
        match name {
            "testcase" => self.close_case(),
            "testsuite" | "testsuites" => self.close_suite(),
            "failure" | "error" | "rerunFailure" | "rerunError" => {
                self.case.trace.extend([text, "\n"]);
                if !self.in_case {
                    self.close_case();
                }
            }
            "system-out" | "system-err" if !text.trim().is_empty() => self.case.output.extend([text, "\n"]),
            _ => {}
        }
    }
}

impl Junit<'_, '_> {
    fn open_case(&mut self, tag: &Tag<'_>) {
        let [name, class, time, file, line, column, status] =
            tag.attributes(["name", "classname", "time", "file", "line", "column", "status"]);
        let case = &mut self.case;
        for text in [&mut case.name, &mut case.file, &mut case.message, &mut case.trace, &mut case.output] {
            text.clear();
        }
        // Linters that pose as tests put the file's path in `classname`.
        let repeats_class = name.strip_prefix(&*class).is_some_and(|rest| !rest.starts_with(|it: char| it.is_alphanumeric() || it == '_'));
        if !class.is_empty() && !repeats_class && !is_absolute(&class) && !is_absolute(&name) {
            case.name.extend([&*class, "."]);
        }
        case.name.push_str(&name);
        case.file.push_str(&file);
        (case.line, case.column) = (line.parse().ok(), number(&column));
        case.failed = matches!(&*status, "fail" | "failed" | "failure" | "error" | "FAILED" | "FAILURE" | "ERROR");
        case.skipped = matches!(&*status, "notrun" | "disabled" | "skipped" | "ignored" | "SKIPPED");
        (case.retried, case.expected_to_fail, self.in_case) = (false, false, true);
        self.collector.test_took(xml::seconds(&time), || case.name.clone());
    }

    fn close_case(&mut self) {
        self.in_case = false;
        let is_pytest = self.suites.last().is_some_and(|suite| suite.name == "pytest");
        if is_pytest && self.case.name.is_empty() {
            return self.collector.tool_failed("shows that pytest was interrupted", "");
        }
        // pytest writes an attempt that it went on to retry as an empty case of the same name.
        if is_pytest && self.previous == self.case.name {
            self.collector.tests().passed -= 1;
            self.case.retried = true;
        }
        self.previous.clear();
        if self.case.failed && !self.case.expected_to_fail {
            return self.fail(is_pytest);
        }
        if self.case.skipped {
            self.collector.tests().skipped += 1;
            return;
        }
        self.collector.tests().passed += 1;
        if self.case.retried && self.collector.flaky.last() != Some(&self.case.name) {
            self.collector.note_flaky(&self.case.name);
        }
        if !self.failed.is_empty() {
            for failure in self.failed.remove(&self.case.name).into_iter().flatten() {
                self.collector.passed_later(failure, Retry::Perhaps);
            }
        }
        if !self.case.name.is_empty() {
            mem::swap(&mut self.previous, &mut self.case.name);
        }
    }

    fn fail(&mut self, is_pytest: bool) {
        let case = &self.case;
        let suite = self.suites.last();
        let named_for_file = suite.map(|it| it.name.as_str()).filter(|name| is_file_name(name));
        let paths = [Some(case.file.as_str()), suite.map(|suite| suite.file.as_str()), named_for_file];
        let file = paths.into_iter().flatten().find(|path| !path.is_empty()).and_then(|path| self.collector.file(path));
        // pytest counts lines from 0.
        let line = case.line.map_or(0, |line| line.saturating_add(is_pytest.into()));
        let declared = Place { file, region: Region::new(line, case.column, 0) };
        let place = trace::locate(self.collector, &case.trace, file).unwrap_or(declared);

        let (stated, trace) = (uncoloured(&case.message, self.collector.redactor), uncoloured(&case.trace, self.collector.redactor));
        let says_something = |message: &&str| !matches!(message.trim(), "" | "Failed" | "failed");
        let message = [&stated, &trace].into_iter().map(|it| trace::without_location(it)).find(says_something);
        let detail = match self.collector.wants_detail() {
            true if trace.contains(stated.lines().next().unwrap_or_default()) => format!("{trace}\n{}", case.output),
            true => format!("{stated}\n{trace}\n{}", case.output),
            false => String::new(),
        };
        let failure = self.collector.test_failed(&case.name, message.unwrap_or(&stated), place, &detail);
        self.failed.entry(case.name.clone()).or_default().push(failure);
        self.failures.cases += 1;
    }

    fn close_suite(&mut self) {
        self.failed.clear();
        // Headers count failures in many ways, which matters only where no failed case fails the check anyway.
        if let Some(suite) = self.suites.pop()
            && self.failures.cases == suite.before.cases
        {
            self.collector.reconcile("failures", suite.admitted, self.failures.shown - suite.before.shown);
        }
    }
}

fn is_file_name(name: &str) -> bool {
    const SOURCE_EXTENSIONS: &[&str] = &["py", "js", "jsx", "mjs", "cjs", "ts", "tsx", "rb", "php", "sh", "bats", "rs", "go"];
    name.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
}

/// XML cannot hold an escape character, so pytest spells it out.
fn uncoloured<'a>(text: &'a str, redactor: &Redactor) -> Cow<'a, str> {
    if memchr::memchr2(b'#', 0x1b, text.as_bytes()).is_none() {
        return Cow::Borrowed(text);
    }
    redactor.plain(&text.replace("#x1B[", "\x1b[")).into_owned().into()
}
