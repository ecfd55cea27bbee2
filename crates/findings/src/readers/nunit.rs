//! NUnit 3's XML.

use super::Reader;
use super::dotnet::{Case, Outcome};
use super::xml::{self, Content, Tag, Visitor, number};
use crate::Collector;

pub(super) const READER: Reader = Reader {
    name: "nunit",
    may_be_empty: false,
    recognises: |head| head.has_root("test-run"),
    read: |input, collector| {
        collector.tests();
        xml::read(input, &mut Nunit { collector, open: Vec::new(), failed: 0, admitted: 0 })
    },
};

struct Nunit<'c, 'a> {
    collector: &'c mut Collector<'a>,
    /// The run, its suites and the current case, each with the number of failures before it.
    open: Vec<(Case, u64)>,
    failed: u64,
    admitted: u64,
}

impl Visitor for Nunit<'_, '_> {
    const FORMAT: &'static str = "NUnit 3";
    const ROOTS: &'static [&'static str] = &["test-run"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "test-run" => {
                let [failed, result] = tag.attributes(["failed", "result"]);
                self.admitted = number::<u64>(&failed).max(result.starts_with("Failed").into());
            }
            element @ ("test-suite" | "test-case") => {
                let [full_name, name, result, duration] = tag.attributes(["fullname", "name", "result", "duration"]);
                let name = if full_name.is_empty() { name } else { full_name };
                let outcome = match &*result {
                    "Passed" | "Warning" => Outcome::Passed,
                    "Skipped" | "Inconclusive" => Outcome::Skipped,
                    "" if element == "test-suite" => Outcome::Passed,
                    _ => Outcome::Failed,
                };
                if element == "test-case" {
                    self.collector.test_took(xml::seconds(&duration), || name.to_string());
                }
                self.open.push((Case::new(&name, outcome), self.failed));
            }
            "message" | "stack-trace" => return Content::Keep,
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, text: &str) {
        match (name, self.open.last_mut()) {
            ("message", Some((case, _))) if case.message.is_empty() => case.message = text.to_owned(),
            ("stack-trace", Some((case, _))) if case.trace.is_empty() => case.trace = text.to_owned(),
            ("test-case" | "test-suite", Some((case, failed_before))) => {
                // A suite repeats its cases' failures. It counts only if it failed by itself, in a tear-down say.
                if name == "test-case" || (case.outcome == Outcome::Failed && *failed_before == self.failed) {
                    self.failed += case.record(self.collector);
                }
                self.open.pop();
            }
            ("test-run", _) if self.failed == 0 => self.collector.reconcile("failures", self.admitted, 0),
            _ => {}
        }
    }
}
