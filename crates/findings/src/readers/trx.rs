//! Visual Studio's TRX, as `dotnet test --logger trx` writes it.

use super::Reader;
use super::dotnet::{Case, Outcome};
use super::xml::{self, Content, Tag, Visitor, number};
use crate::Collector;

pub(super) const READER: Reader = Reader {
    name: "trx",
    may_be_empty: false,
    recognises: |head| head.has_root("TestRun"),
    read: |input, collector| {
        collector.tests();
        xml::read(input, &mut Trx { collector, open: Vec::new(), failed: 0 })
    },
};

struct Trx<'c, 'a> {
    collector: &'c mut Collector<'a>,
    /// A data-driven test holds its rows as inner results. With each: once a row was seen, how many have failed.
    open: Vec<(Case, Option<u64>)>,
    failed: u64,
}

fn is_result(name: &str) -> bool {
    matches!(name, "UnitTestResult" | "WebTestResult" | "TestResultAggregation" | "GenericTestResult")
}

impl Visitor for Trx<'_, '_> {
    const FORMAT: &'static str = "TRX";
    const ROOTS: &'static [&'static str] = &["TestRun"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            name if is_result(name) => {
                let [name, outcome, duration] = tag.attributes(["testName", "outcome", "duration"]);
                let outcome = match &*outcome {
                    "Passed" | "Warning" | "Completed" | "PassedButRunAborted" => Outcome::Passed,
                    "NotExecuted" | "Inconclusive" | "Pending" => Outcome::Skipped,
                    _ => Outcome::Failed,
                };
                let seconds = duration.split(':').fold(0.0, |total, part| total * 60.0 + xml::seconds(part));
                self.collector.test_took(seconds, || name.to_string());
                self.open.push((Case::new(&name, outcome), None));
            }
            "Message" | "StackTrace" => return Content::Keep,
            "ResultSummary" => {
                let [outcome] = tag.attributes(["outcome"]);
                let stopped = matches!(&*outcome, "Aborted" | "Timeout" | "InProgress" | "Disconnected");
                if stopped || (self.failed == 0 && matches!(&*outcome, "Failed" | "Error")) {
                    self.collector.tool_failed("says that the test run itself failed or was aborted", "");
                }
            }
            "Counters" if self.failed == 0 => {
                let counts = tag.attributes(["failed", "error", "timeout", "aborted"]);
                self.collector.reconcile("failures", counts.iter().map(|it| u64::from(number::<u32>(it))).sum(), 0);
            }
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, text: &str) {
        match (name, self.open.last_mut()) {
            ("Message", Some((case, _))) => case.message = text.to_owned(),
            ("StackTrace", Some((case, _))) => case.trace = text.to_owned(),
            (name, Some((case, rows))) if is_result(name) => {
                let speaks_for_itself = rows.is_none_or(|failed| failed == 0 && case.outcome == Outcome::Failed);
                let own = if speaks_for_itself { case.record(self.collector) } else { 0 };
                let failed = own + rows.unwrap_or(0);
                self.failed += own;
                self.open.pop();
                if let Some((_, rows)) = self.open.last_mut() {
                    *rows.get_or_insert(0) += failed;
                }
            }
            _ => {}
        }
    }
}
