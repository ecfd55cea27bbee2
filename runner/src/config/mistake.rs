//! A mistake in the configuration, with its line and the likely fix.

use std::fmt;
use std::ops::Range;
use std::path::Path;

/// Keys that people put in the wrong table, or know under another name.
const ADVICE: &[(&[&str], &str)] = &[
    (&["fail_on", "scope", "min_coverage"], "it belongs under `[gate]`"),
    (&["messages"], "put it at the top of the file, before any table, or in a `[[check]]`"),
    (&["patterns"], "it belongs under `[redact]`"),
    (&["id", "run", "reports", "timeout", "ignore"], "it belongs under a `[[check]]`"),
    (&["name"], "did you mean `id`?"),
    (&["command", "cmd", "script"], "did you mean `run`?"),
    (&["cwd", "directory", "working-directory", "working_directory"], "did you mean `dir`?"),
    (&["env"], "set a variable in the command, as in `run = \"NAME=value tool\"`"),
];

#[derive(Debug)]
pub(crate) struct Mistake {
    span: Range<usize>,
    message: String,
    help: Option<String>,
    file: Box<str>,
    line_number: usize,
    /// The line, split where the mistake begins.
    line: (Box<str>, Box<str>),
}

impl Mistake {
    pub(super) fn new(span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Self {
        let (file, line_number, line) = Default::default();
        Self { span, message: message.into(), help: Some(help.into()), file, line_number, line }
    }

    pub(super) fn from_parser(error: &toml::de::Error, text: &str) -> Self {
        let (span, message) = (error.span().unwrap_or_default(), error.message().trim_end());
        let line_start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
        let line = text[line_start..].lines().next().unwrap_or_default().trim();
        let mistake = Self::new(
            span,
            message.replace("unknown field", "unknown key").replace("missing field", "missing key"),
            "",
        );
        Self { help: likely_fix(message, line), ..mistake }
    }

    pub(super) fn in_file(self, path: &Path, text: &str) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(self.span.start));
        let start = before.rsplit('\n').next().unwrap_or_default();
        let line = (start.into(), after.split(['\r', '\n']).next().unwrap_or_default().into());
        let file = path.strip_prefix(".").unwrap_or(path).to_string_lossy().into();
        Self { file, line_number: before.matches('\n').count() + 1, line, ..self }
    }

    /// Quotes nothing from the file, so it may be uploaded.
    pub(crate) fn summary(&self) -> String {
        format!("{} has a mistake on line {}: `checkpost check` shows it", super::FILE_NAME, self.line_number)
    }
}

fn likely_fix(message: &str, line: &str) -> Option<String> {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let key = line.split('=').next().unwrap_or_default().trim();
    let help = if message.starts_with("unknown ") {
        let typed = quoted.next()?;
        let advice = ADVICE.iter().find(|(keys, _)| keys.contains(&typed) && message.starts_with("unknown field"));
        return advice.map(|(_, advice)| (*advice).to_owned()).or_else(|| closest(typed, quoted));
    } else if message.starts_with("missing field") {
        return Some(format!("add `{} = \"…\"` to this table", quoted.next()?));
    } else if line == "[check]" {
        "each check starts with `[[check]]`, in double brackets"
    } else if line.contains(['“', '”', '‘', '’']) {
        "use straight quotes"
    } else if message.contains("expected a sequence") {
        return Some(format!("make it a list: `{key} = [{}]`", line.split_once('=')?.1.trim()));
    } else if key == "timeout" && message.starts_with("invalid type") {
        "give a unit, in quotes: `timeout = \"90s\"`"
    } else if message.contains("expected a boolean") {
        "write `true` or `false`, without quotes"
    } else if message.contains("escape") && line.contains('"') {
        "use single quotes, in which a backslash is an ordinary character"
    } else if message.contains("must be quoted") || message.contains("expected a string") {
        "put the value in quotes"
    } else if message.starts_with("duplicate key") {
        "remove one of the two, or start another check with `[[check]]`"
    } else if !line.contains('=') && !line.starts_with('[') {
        "write `key = value`"
    } else {
        return None;
    };
    Some(help.into())
}

pub(super) fn closest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let scored = known.map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), name), name));
    let (_, name) = scored.filter(|(score, _)| *score > 0.75).max_by(|one, other| one.0.total_cmp(&other.0))?;
    Some(format!("did you mean `{name}`?"))
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line_number, line: (before, rest), message, .. } = self;
        let column = before.chars().count();
        let marks = "^".repeat(rest[..rest.floor_char_boundary(self.span.len())].chars().count().max(1));
        writeln!(formatter, "{file}:{line_number}:{}: {message}", column + 1)?;
        write!(formatter, "{line_number:>5} | {}{rest}\n      | {:column$}{marks}", before.replace('\t', " "), "")?;
        self.help.iter().try_for_each(|help| write!(formatter, "\n help: {help}"))
    }
}

impl std::error::Error for Mistake {}
