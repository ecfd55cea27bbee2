//! reviewdog's rdjson (one object with `diagnostics`) and rdjsonl (one diagnostic a line).

use serde::Deserialize;

use super::head::Head;
use super::input::Input;
use super::json::{Deferred, Json, Number, Str, or_default};
use super::{ReadError, Reader, Result, severity_named};
use crate::collector::{RawFinding, Region};
use crate::fix::{self, Edit, Unit};
use crate::{Collector, Severity};

pub(super) const READER: Reader = Reader {
    name: "rdjson",
    may_be_empty: true,
    recognises: |head| {
        let has = |key| head.is_object_with(key);
        is_document(head) || (has("message") && (has("location") || (has("severity") && has("source"))))
    },
    read,
};

fn is_document(head: &Head<'_>) -> bool {
    head.is_object_with("diagnostics")
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Diagnostic<'a> {
    message: Str<'a>,
    #[serde(default, deserialize_with = "or_default")]
    location: Location<'a>,
    #[serde(default)]
    severity: Str<'a>,
    #[serde(default, deserialize_with = "or_default")]
    code: Code<'a>,
    #[serde(default)]
    suggestions: Deferred<'a>,
}

#[derive(Deserialize)]
struct Suggestion {
    range: Range,
    #[serde(default)]
    text: String,
}

impl Suggestion {
    fn into_edit(self) -> Edit {
        let Self { range: Range { start, end }, mut text } = self;
        // With no columns, whole lines are meant.
        if start.column.0 == 0 && end.column.0 == 0 {
            text.extend((!text.is_empty()).then_some('\n'));
            let after = fix::Position::at(end.line.0.max(start.line.0).saturating_add(1), 1, Unit::Ascii);
            return Edit { start: fix::Position::at(start.line.0, 1, Unit::Ascii), end: after, text };
        }
        // The format counts bytes, and some of its writers count characters.
        let [start, end] = [&start, if end.line.0 == 0 { &start } else { &end }].map(|it| fix::Position::at(it.line.0, it.column.0, Unit::Ascii));
        Edit { start, end, text }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Code<'a> {
    value: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Location<'a> {
    path: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    range: Range,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    start: Position,
    #[serde(deserialize_with = "or_default")]
    end: Position,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Position {
    line: Number,
    column: Number,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let head = Head::of(input.rest());
    // A clean rdjson report has no `diagnostics` at all if Go wrote it.
    if !is_document(&head) && (head.is_object_with("message") || !head.is_object_with("source")) {
        return Json::new(input).documents(|json| json.entry(|entry| entry.parse().map(|it| add(it, collector))).map(drop));
    }
    Json::new(input).documents(|json| {
        // The default severity may come after the diagnostics.
        let (mut default, mut unrated, mut is_rdjson) = (None, Vec::new(), false);
        json.object(|json, key| {
            is_rdjson |= matches!(key, "diagnostics" | "source");
            match key {
                "diagnostics" => json.entries(|entry| entry.parse().map(|it| unrated.extend(add(it, collector)))),
                "severity" => json.entry(|entry| entry.parse().map(|word: Str<'_>| default = severity(&word))),
                _ => json.skip(),
            }
        })?;
        if let Some(default) = default {
            unrated.into_iter().for_each(|draft: usize| collector.drafts[draft].severity = default);
        }
        if is_rdjson { Ok(()) } else { Err(ReadError::NotA("rdjson")) }
    })
}

/// Protocol Buffers' JSON allows an enum's number for its name.
fn severity(word: &str) -> Option<Severity> {
    match word {
        "1" => Some(Severity::Error),
        "2" => Some(Severity::Warning),
        "3" => Some(Severity::Note),
        word => severity_named(word),
    }
}

/// Returns the draft's index if the diagnostic has no severity of its own.
fn add(diagnostic: Diagnostic<'_>, collector: &mut Collector<'_>) -> Option<usize> {
    let Range { start, end } = diagnostic.location.range;
    let place = collector.place(&diagnostic.location.path, Region::new(start.line.0, start.column.0, end.line.0));
    let own = severity(&diagnostic.severity);
    collector.add(RawFinding::new(&diagnostic.code.value, own.unwrap_or(Severity::Error), &diagnostic.message, place));
    collector.fix(|| Some(diagnostic.suggestions.parse::<Vec<_>>()?.into_iter().map(Suggestion::into_edit).collect()));
    own.is_none().then(|| collector.drafts.len() - 1)
}
