//! xUnit.net's XML, versions 2 and 3.

use super::Reader;
use super::dotnet::{Case, Outcome};
use super::xml::{self, Content, Tag, Visitor, number};
use crate::Collector;

pub(super) const READER: Reader = Reader {
    name: "xunit",
    may_be_empty: false,
    recognises: |head| Xunit::ROOTS.iter().any(|root| head.has_root(root)),
    read: |input, collector| {
        collector.tests();
        xml::read(input, &mut Xunit { collector, case: Case::default(), failed: 0, admitted: 0 })
    },
};

struct Xunit<'c, 'a> {
    collector: &'c mut Collector<'a>,
    case: Case,
    /// In the current assembly.
    failed: u64,
    admitted: u64,
}

impl Visitor for Xunit<'_, '_> {
    const FORMAT: &'static str = "xUnit";
    const ROOTS: &'static [&'static str] = &["assemblies", "assembly"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "assembly" => {
                let [failed, errors] = tag.attributes(["failed", "errors"]);
                (self.failed, self.admitted) = (0, number::<u64>(&failed).saturating_add(number(&errors)));
            }
            // An `error` is a failure outside any test, in a fixture's clean-up say, and has no `result`.
            "test" | "error" => {
                let [name, result, time] = tag.attributes(["name", "result", "time"]);
                let outcome = match &*result {
                    "Pass" => Outcome::Passed,
                    "Skip" | "NotRun" => Outcome::Skipped,
                    _ => Outcome::Failed,
                };
                self.collector.test_took(xml::seconds(&time), || name.to_string());
                self.case = Case::new(&name, outcome);
            }
            "message" | "stack-trace" => return Content::Keep,
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, text: &str) {
        match name {
            "message" => self.case.message = text.to_owned(),
            "stack-trace" => self.case.trace = text.to_owned(),
            "test" | "error" => self.failed += self.case.record(self.collector),
            "assembly" if self.failed == 0 => self.collector.reconcile("failures", self.admitted, 0),
            _ => {}
        }
    }
}
