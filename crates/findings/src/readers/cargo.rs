//! cargo's `--message-format=json`. `cargo test` follows its messages with libtest's text.

use std::hash::BuildHasher;

use foldhash::HashSet;
use serde::Deserialize;

use super::input::Input;
use super::json::{self, Deferred, Number, Str};
use super::libtest::Libtest;
use super::{ReadError, Reader, Result};
use crate::collector::{Place, RawFinding, Region};
use crate::fix::{Edit, Position, Unit};
use crate::paths::{is_absolute, normalized};
use crate::{Collector, Kind, Severity};

pub(super) const READER: Reader =
    Reader { name: "cargo", may_be_empty: false, recognises: |head| head.has_line(is_message), read };

fn is_message(line: &str) -> bool {
    line.starts_with('{') && ["\"compiler-", "\"build-finished\"", "\"build-script-"].iter().any(|it| line.contains(it))
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Message<'a> {
    reason: Str<'a>,
    manifest_path: Str<'a>,
    message: Option<Diagnostic<'a>>,
    success: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Diagnostic<'a> {
    level: Str<'a>,
    message: Str<'a>,
    code: Option<Code<'a>>,
    spans: Vec<Span<'a>>,
    rendered: Str<'a>,
    children: Deferred<'a>,
}

#[derive(Deserialize)]
struct Help {
    spans: Vec<Replacement>,
}

#[derive(Deserialize)]
struct Replacement {
    file_name: String,
    line_start: i64,
    line_end: i64,
    column_start: i64,
    column_end: i64,
    suggested_replacement: Option<String>,
    suggestion_applicability: Option<String>,
}

impl Help {
    /// Only what `cargo fix` would apply.
    fn into_edits(self, file: &str) -> Option<Vec<Edit>> {
        let edit = |span: Replacement| {
            let is_sure = span.file_name == file && span.suggestion_applicability.as_deref() == Some("MachineApplicable");
            Some(Edit {
                start: Position::at(span.line_start, span.column_start, Unit::Character),
                end: Position::at(span.line_end, span.column_end, Unit::Character),
                text: span.suggested_replacement.filter(|_| is_sure)?,
            })
        };
        self.spans.into_iter().map(edit).collect::<Option<Vec<_>>>().filter(|edits| !edits.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Code<'a> {
    code: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Span<'a> {
    file_name: Str<'a>,
    line_start: Number,
    line_end: Number,
    column_start: Number,
    is_primary: bool,
    text: Vec<SourceLine<'a>>,
    expansion: Option<Box<Expansion<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct SourceLine<'a> {
    text: Str<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Expansion<'a> {
    span: Span<'a>,
}

#[derive(Default)]
struct Cargo {
    /// A library and its tests are compiled apart, and each reports the same warning.
    seen: HashSet<(u64, Place)>,
    hasher: foldhash::quality::RandomState,
    errors: usize,
    is_building: bool,
    has_messages: bool,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let (mut cargo, mut libtest) = (Cargo::default(), Libtest::default());
    input.lines(|line| {
        if line.starts_with('{') && !libtest.is_running() {
            // Between test binaries, one without the usual harness may print anything.
            match json::parse_line(line) {
                Ok(message) => cargo.message(&message, collector),
                Err(error) if cargo.is_building || !cargo.has_messages || is_message(line) => return Err(error),
                Err(_) => {}
            }
        } else {
            libtest.line(line, collector);
        }
        Ok(())
    })?;
    libtest.finish(collector);
    if cargo.is_building {
        collector.tool_failed("is cut off: cargo did not say that the build finished", "");
    }
    if cargo.has_messages { Ok(()) } else { Err(ReadError::NotA("cargo JSON")) }
}

impl Cargo {
    fn message(&mut self, message: &Message<'_>, collector: &mut Collector<'_>) {
        match &*message.reason {
            "compiler-message" | "compiler-artifact" | "build-script-executed" => self.is_building = true,
            "build-finished" => self.is_building = false,
            _ => return,
        }
        self.has_messages = true;
        if !self.is_building && !message.success && self.errors == 0 {
            collector.tool_failed("says that the build failed, and shows no error", "");
        }
        if let Some(diagnostic) = &message.message {
            self.diagnostic(diagnostic, &message.manifest_path, collector);
        }
    }

    fn diagnostic(&mut self, diagnostic: &Diagnostic<'_>, manifest: &str, collector: &mut Collector<'_>) {
        // Even a denied lint stops the build, and leaves the crates that depend on this one unchecked.
        let (severity, kind) = match &*diagnostic.level {
            "warning" => (Severity::Warning, Kind::Lint),
            level if level.starts_with("error") => (Severity::Error, Kind::Build),
            _ => return,
        };
        let message = &*diagnostic.message;
        let primary = diagnostic.spans.iter().find(|span| span.is_primary).or(diagnostic.spans.first());
        if primary.is_none() && (message.starts_with("aborting due to") || message.ends_with(" emitted")) {
            return;
        }
        // A span inside someone else's macro leads, through its expansions, to the call.
        let expansions = std::iter::successors(primary, |span| span.expansion.as_ref().map(|it| &it.span));
        let span = expansions.clone().find(|span| is_own(&span.file_name, collector)).or(primary);
        let place = span.map_or(Place::default(), |span| {
            let region = Region::new(span.line_start.0, span.column_start.0, span.line_end.0);
            collector.place(&in_workspace(&span.file_name, manifest, collector), region)
        });
        let rule = diagnostic.code.as_ref().map_or("rustc", |code| &code.code);
        if self.seen.insert((self.hasher.hash_one((rule, message, severity as u8)), place)) {
            self.errors += usize::from(severity == Severity::Error);
            let snippet = span.and_then(|span| span.text.first()).map_or("", |line| &line.text);
            // Its first two lines repeat the message and the place.
            let rendered = &*diagnostic.rendered;
            let detail = rendered.splitn(3, '\n').nth(2).filter(|_| span.is_some()).unwrap_or(rendered);
            collector.add(RawFinding { kind, snippet, detail, ..RawFinding::new(rule, severity, message, place) });
            let file = span.map_or("", |span| &span.file_name);
            collector.fix(|| diagnostic.children.parse::<Vec<Help>>()?.into_iter().find_map(|help| help.into_edits(file)));
        }
    }
}

fn is_own(file: &str, collector: &Collector<'_>) -> bool {
    !file.starts_with('<') && (!is_absolute(file) || collector.resolver.resolve(file).is_some_and(|it| !it.external))
}

/// rustc's paths are relative to the workspace: the package's folder, or the one above it where the path continues it.
fn in_workspace(file: &str, manifest: &str, collector: &Collector<'_>) -> String {
    let manifest = normalized(manifest);
    let package = manifest.rsplit_once('/').map(|(folder, _)| folder).filter(|_| !is_absolute(file));
    let Some(package) = package else { return file.to_owned() };
    let file = normalized(file);
    let mut overlaps = file.rmatch_indices('/').filter_map(|(at, _)| package.strip_suffix(&file[..at])?.strip_suffix('/'));
    let joined = format!("{}/{file}", overlaps.next().unwrap_or(package));
    let checkout = collector.resolver.checkout;
    let is_there = collector.resolver.resolve(&joined).is_some_and(|it| !it.external && (!checkout.exists() || checkout.has(&it.path)));
    if is_there { joined } else { file }
}
