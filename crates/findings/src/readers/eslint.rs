//! ESLint's `json` and `json-with-metadata`.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::input::Input;
use super::json::{Deferred, Json, Number, Str};
use super::{ReadError, Reader, Result};
use crate::collector::{RawFinding, Region};
use crate::fix::{Edit, Position, Unit};
use crate::{Collector, Kind, Severity};

pub(super) const READER: Reader = Reader {
    name: "eslint",
    may_be_empty: false,
    recognises: |head| head.is_array_with("filePath") || (head.is_object_with("results") && head.text.contains("\"filePath\"")),
    read,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
struct File<'a> {
    file_path: Str<'a>,
    messages: Vec<Message<'a>>,
    #[serde(default)]
    suppressed_messages: Vec<IgnoredAny>,
    #[serde(default)]
    source: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Message<'a> {
    rule_id: Str<'a>,
    severity: Number,
    fatal: bool,
    message: Str<'a>,
    line: Number,
    column: Number,
    end_line: Number,
    fix: Deferred<'a>,
}

#[derive(Deserialize)]
struct Fix {
    range: [usize; 2],
    text: String,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let mut files = |json: &mut Json<'_, '_>| json.entries(|entry| entry.parse().map(|file| add(file, collector)));
    Json::new(input).documents(|json| {
        if json.peek()? != Some(b'{') {
            return files(json);
        }
        let mut has_results = false;
        json.object(|json, key| {
            has_results |= key == "results";
            if key == "results" { files(json) } else { json.skip() }
        })?;
        if has_results { Ok(()) } else { Err(ReadError::NotA("ESLint")) }
    })
}

fn add(file: File<'_>, collector: &mut Collector<'_>) {
    collector.suppressed += file.suppressed_messages.len() as u64;
    let lines: Vec<_> = file.source.lines().collect();
    for message in &file.messages {
        let region = Region::new(message.line.0, message.column.0, message.end_line.0);
        let place = collector.place(&file.file_path, region);
        let severity = if message.severity.0 == 1 { Severity::Warning } else { Severity::Error };
        let snippet = region.line.and_then(|line| lines.get(line.get() as usize - 1)).copied();
        let snippet = snippet.filter(|line| line.len() <= crate::limits::SOURCE_LINE_BYTES).unwrap_or_default();
        // A file that does not parse was not linted at all.
        let (rule, kind) = if message.fatal { ("parse-error", Kind::Build) } else { (&*message.rule_id, Kind::Lint) };
        collector.add(RawFinding { kind, snippet, ..RawFinding::new(rule, severity, &message.message, place) });
        collector.fix(|| {
            let Fix { range, text } = message.fix.parse()?;
            let [start, end] = range.map(|offset| Position::Offset(offset, Unit::Utf16));
            Some(vec![Edit { start, end, text }])
        });
    }
}
