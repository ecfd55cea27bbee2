//! Cobertura's coverage XML.

use super::Reader;
use super::xml::{self, Content, Tag, Visitor, number};
use crate::Collector;
use crate::paths::is_absolute;

pub(super) const READER: Reader = Reader {
    name: "cobertura",
    may_be_empty: false,
    // Clover has the same root, and a `project` in it.
    recognises: |head| head.has_root("coverage") && !head.text.contains("<project"),
    read: |input, collector| {
        collector.coverage();
        let (sources, file, lines) = Default::default();
 xml::read(input, &mut Cobertura { collector, sources, file, lines, in_methods: false })
    },
};

struct Cobertura<'c, 'a> {
    collector: &'c mut Collector<'a>,
    sources: Vec<String>,
    file: String,
    lines: Vec<(u32, bool)>,
    in_methods: bool,
}

impl Visitor for Cobertura<'_, '_> {
    const FORMAT: &'static str = "Cobertura";
    const ROOTS: &'static [&'static str] = &["coverage"];

    fn open(&mut self, tag: &Tag<'_>) -> Content {
        match tag.name() {
            "line" => {
                let [line, hits] = tag.attributes(["number", "hits"]);
                self.lines.push((number(&line), hits != "0" && number::<f64>(&hits) != 0.0));
            }
            // Methods repeat the class's lines, and some add their own signatures.
            "lines" if !self.in_methods => self.lines.clear(),
            "methods" => self.in_methods = true,
            "class" => self.file = self.below_its_source(&tag.attributes(["filename"])[0]),
            "source" => return Content::Keep,
            _ => {}
        }
        Content::Skip
    }

    fn close(&mut self, name: &str, text: &str) {
        match name {
            "methods" => self.in_methods = false,
            "class" => self.collector.cover(&self.file, self.lines.drain(..)),
            "source" if !text.trim().is_empty() => self.sources.push(text.trim().to_owned()),
            _ => {}
        }
    }
}

impl Cobertura<'_, '_> {
    fn below_its_source(&self, file: &str) -> String {
        let resolver = &self.collector.resolver;
        let mut joined = self.sources.iter().filter(|_| !is_absolute(file)).map(|source| format!("{source}/{file}"));
        let exists = |path: &String| resolver.resolve(path).is_some_and(|it| !it.external && resolver.checkout.has(&it.path));
        joined.clone().find(exists).or_else(|| joined.next()).unwrap_or_else(|| file.to_owned())
    }
}
