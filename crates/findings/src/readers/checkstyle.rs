//! Checkstyle's XML, which many other linters write too.

use super::xml::{self, Content, Tag, Visitor, number};
use super::{Reader, severity_named};
use crate::collector::{FileId, Place, RawFinding, Region};
use crate::{Collector, Severity};

pub(super) const READER: Reader = Reader {
    name: "checkstyle",
    may_be_empty: false,
    recognises: |head| head.has_root("checkstyle"),
    read: |input, collector| xml::read(input, &mut Checkstyle { collector, file: None }),
};

struct Checkstyle<'c, 'a> {
    collector: &'c mut Collector<'a>,
    file: Option<FileId>,
}

impl Visitor for Checkstyle<'_, '_> {
    const FORMAT: &'static str = "Checkstyle";
    const ROOTS: &'static [&'static str] = &["checkstyle"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "file" => self.file = self.collector.file(&tag.attributes(["name"])[0]),
            "error" => {
                let [line, column, severity, message, source] =
                    tag.attributes(["line", "column", "severity", "message", "source"]);
                if severity == "ignore" {
                    self.collector.suppressed += 1;
                } else {
                    let place = Place { file: self.file, region: Region::new(number(&line), number(&column), 0) };
                    let severity = severity_named(&severity).unwrap_or(Severity::Error);
                    self.collector.add(RawFinding::new(&source, severity, &message, place));
                }
            }
            "exception" => self.collector.tool_failed("says that its tool crashed on a file", ""),
            _ => {}
        }
        Content::Skip
    }
}
