//! Streaming readers. A new format is one file that defines `READER`, and one line in the list below.

mod dotnet;
mod head;
mod input;
mod json;
mod trace;
mod xml;

use std::io::{self, Read};

use checkpost_redact::Redactor;

use self::head::Head;
use self::input::Input;
pub use self::json::nests_too_deep;
pub use self::lines::LinePattern;
use crate::{Collector, Format, Severity, limits};

macro_rules! readers {
    ($($module:ident,)+) => {
        $(mod $module;)+
        pub(crate) static READERS: &[Reader] = &[$($module::READER),+];
    };
}

// The first that recognises a report reads it, so the loosest comes last.
readers! {
    sarif,
    eslint,
    code_quality,
    kicad,
    rdjson,
    junit,
    trx,
    nunit,
    xunit,
    checkstyle,
    cobertura,
    jacoco,
    go_test,
    cargo,
    libtest,
    tap,
    lcov,
    lines,
}

pub(crate) struct Reader {
    pub(crate) name: &'static str,
    pub(crate) may_be_empty: bool,
    recognises: fn(&Head<'_>) -> bool,
    read: fn(&mut Input<'_>, &mut Collector<'_>) -> Result<()>,
}

type Result<T> = std::result::Result<T, ReadError>;

/// Why a report could not be read. Each text follows the report's name, and quotes nothing from it.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is empty: check that the tool ran and wrote it")]
    Empty,
    #[error("is in no format that Checkpost recognises: have the tool write one, or name the format")]
    Unrecognised,
    #[error("is not a {0} report: check the format that was named")]
    NotA(&'static str),
    #[error("is cut off at line {line}: check that the tool finished, and that the disk is not full")]
    CutOff { line: u64 },
    #[error("is malformed at line {line}: check that nothing else writes into it")]
    Malformed { line: u64, parser_says: String },
    #[error("is nested deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
    #[error("is larger than the limit of {} GiB: split it", limits::REPORT_BYTES >> 30)]
    TooLarge,
    #[error("has an entry larger than the limit of {} MiB", limits::ENTRY_BYTES >> 20)]
    EntryTooLarge,
    #[error("could not be read: {0}")]
    Io(#[from] io::Error),
}

impl ReadError {
    /// The parser's own words. They may quote the report, so they stay on this machine.
    pub fn parser_says(&self) -> Option<&str> {
        match self {
            Self::Malformed { parser_says, .. } => Some(parser_says),
            _ => None,
        }
    }
}

/// A report whose beginning has been read.
pub struct Report<'a> {
    name: String,
    input: Input<'a>,
}

impl<'a> Report<'a> {
    /// `name` is how messages refer to it; `size` lets one that is too large be refused at once.
    pub fn open(name: &str, source: impl Read + 'a, size: u64, redactor: &'a Redactor) -> Result<Self> {
        if size > limits::REPORT_BYTES {
            return Err(ReadError::TooLarge);
        }
        Ok(Self { name: name.to_owned(), input: Input::open(Box::new(source), redactor)? })
    }

    pub fn is_empty(&self) -> bool {
        self.input.rest().is_empty()
    }

    pub fn recognise(&self) -> Result<Format> {
        if self.is_empty() {
            return Err(ReadError::Empty);
        }
        let head = Head::of(self.input.rest());
        let reader = READERS.iter().find(|reader| (reader.recognises)(&head));
        reader.map(Format).ok_or(ReadError::Unrecognised)
    }
}

impl Collector<'_> {
    /// Returns whether it is a test report.
    pub fn read(&mut self, mut report: Report<'_>, format: Format) -> Result<bool> {
        if report.is_empty() && !format.may_be_empty() {
            return Err(ReadError::Empty);
        }
        // A line format skips what it does not know, so it would read any other report as a clean one.
        if report
            .recognise()
            .is_ok_and(|seen| seen != format && !report.input.rest().starts_with(char::is_alphanumeric))
            && format.may_be_empty()
        {
            return Err(ReadError::NotA(format.name()));
        }
        if format.name() == "lines" && Head::of(report.input.rest()).is_json() {
            return Err(ReadError::NotA(format.name()));
        }
        self.report_name = report.name;
        let earlier = self.tests.take();
        let read = (format.0.read)(&mut report.input, self);
        let has_tests = self.tests.is_some();
        if let Some(earlier) = earlier {
            *self.tests() += earlier;
        }
        read.map(|()| has_tests)
    }

    pub fn read_with_pattern(&mut self, mut report: Report<'_>, pattern: &LinePattern) -> Result<()> {
        self.report_name = report.name;
        pattern.read(&mut report.input, self)
    }
}

/// The many words that tools have for three severities.
fn severity_named(word: &str) -> Option<Severity> {
    let is_one_of = |words: &[&str]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    if is_one_of(&["error", "fatal", "fatal error", "critical", "blocker", "major", "high", "failure", "e", "f"]) {
        Some(Severity::Error)
    } else if is_one_of(&["warning", "warn", "minor", "medium", "moderate", "w"]) {
        Some(Severity::Warning)
    } else if is_one_of(&["note", "info", "information", "notice", "style", "hint", "help", "remark", "low", "i", "n"])
    {
        Some(Severity::Note)
    } else {
        None
    }
}

/// The number that `text` starts with, and the rest.
fn leading_number(text: &str) -> Option<(i64, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}
