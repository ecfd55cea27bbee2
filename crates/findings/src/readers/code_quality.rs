//! GitLab Code Quality, and the Code Climate format that it comes from.

use serde::Deserialize;

use super::input::Input;
use super::json::{Json, Number, Str, or_default};
use super::{Reader, Result, severity_named};
use crate::collector::{RawFinding, Region};
use crate::{Collector, Severity};

pub(super) const READER: Reader = Reader {
    name: "code-quality",
    may_be_empty: false,
    recognises: |head| head.is_empty_array() || (head.is_array_with("description") && head.is_array_with("location")),
    read,
};

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Issue<'a> {
    r#type: Str<'a>,
    check_name: Str<'a>,
    description: Str<'a>,
    severity: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    location: Location<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Location<'a> {
    path: Str<'a>,
    lines: Option<Span<Number>>,
    positions: Option<Span<Position>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Span<T: Default> {
    begin: T,
    end: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Position {
    line: Number,
    column: Number,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    Json::new(input).documents(|json| json.entries(|entry| entry.parse().map(|issue| add(issue, collector))))
}

fn add(issue: Issue<'_>, collector: &mut Collector<'_>) {
    if issue.r#type.eq_ignore_ascii_case("measurement") {
        return;
    }
    let region = match (issue.location.positions, issue.location.lines) {
        (Some(Span { begin, end }), _) if begin.line.0 > 0 => Region::new(begin.line.0, begin.column.0, end.line.0),
        (_, Some(Span { begin, end })) => Region::new(begin.0, 0, end.0),
        _ => Region::default(),
    };
    let place = collector.place(&issue.location.path, region);
    let repeats_rule = issue.description.strip_prefix(&*issue.check_name).and_then(|rest| rest.strip_prefix(": "));
    let severity = severity_named(&issue.severity).unwrap_or(Severity::Error);
    collector.add(RawFinding::new(&issue.check_name, severity, repeats_rule.unwrap_or(&issue.description), place));
}
