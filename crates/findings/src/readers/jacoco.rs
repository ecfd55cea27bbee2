//! JaCoCo's coverage XML.

use super::Reader;
use super::xml::{self, Content, Tag, Visitor, number};
use crate::{Collector, Coverage};

pub(super) const READER: Reader = Reader {
    name: "jacoco",
    may_be_empty: false,
    recognises: |head| head.has_root("report") && ["JACOCO", "<sessioninfo", "<counter"].iter().any(|it| head.text.contains(it)),
    read: |input, collector| {
        collector.coverage();
        let (package, file, lines, last_counter) = Default::default();
        xml::read(input, &mut Jacoco { collector, package, file, lines, lists_lines: false, last_counter })
    },
};

struct Jacoco<'c, 'a> {
    collector: &'c mut Collector<'a>,
    package: String,
    file: String,
    lines: Vec<(u32, bool)>,
    lists_lines: bool,
    /// Counters repeat at every level, and the report's own comes last.
    last_counter: Coverage,
}

impl Visitor for Jacoco<'_, '_> {
    const FORMAT: &'static str = "JaCoCo";
    const ROOTS: &'static [&'static str] = &["report"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "line" => {
                let [line, covered_instructions] = tag.attributes(["nr", "ci"]);
                self.lines.push((number(&line), number::<u64>(&covered_instructions) > 0));
                self.lists_lines = true;
            }
            "package" => self.package = tag.attributes(["name"])[0].to_string(),
            "sourcefile" => self.file = format!("./{}/{}", self.package, tag.attributes(["name"])[0]),
            "counter" if !self.lists_lines => {
                let [kind, missed, covered] = tag.attributes(["type", "missed", "covered"]);
                if kind == "LINE" {
                    let [missed, lines_hit] = [missed, covered].map(|count| u64::from(number::<u32>(&count)));
                    self.last_counter = Coverage { lines_hit, lines_total: lines_hit + missed };
                }
            }
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, _: &str) {
        match name {
            "sourcefile" => self.collector.cover(&self.file, self.lines.drain(..)),
            "report" if !self.lists_lines => {
                let unlisted = &mut self.collector.coverage().unlisted;
                unlisted.lines_hit += self.last_counter.lines_hit;
                unlisted.lines_total += self.last_counter.lines_total;
            }
            _ => {}
        }
    }
}
