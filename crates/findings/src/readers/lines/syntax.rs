//! The shapes that one line of a compiler's output can have.

use crate::Severity;
use crate::collector::Region;
use crate::readers::{leading_number, severity_named};

pub(super) struct Diagnostic<'a> {
    pub(super) path: &'a str,
    pub(super) region: Region,
    pub(super) severity: Severity,
    pub(super) rule: &'a str,
    pub(super) message: &'a str,
}

pub(super) enum Summary {
    Found(u64),
    Crashed,
}

/// `path:line:column: rest` or `path(line,column): rest`, with one to four numbers.
pub(in crate::readers) fn location(line: &str) -> Option<(&str, Region, &str)> {
    if line.starts_with(char::is_whitespace) {
        return None;
    }
    let first = memchr::memchr2_iter(b':', b'(', line.as_bytes()).filter(|at| *at > 0).find_map(|at| {
        let (path, mut rest) = line.split_at(at);
        let (separator, closing) = if rest.starts_with('(') { (',', "):") } else { (':', ":") };
        let (mut numbers, mut count) = ([0; 4], 0);
        while let Some((number, after)) = rest.get(1..).and_then(leading_number).filter(|_| count < numbers.len()) {
            (numbers[count], count, rest) = (number, count + 1, after);
            if !rest.starts_with(separator) {
                break;
            }
        }
        // hadolint and markdownlint put a space, and no colon, before their rule.
        let before_rule = || rest.strip_prefix(' ').filter(|rest| leading_code(rest).is_some());
        let rest = (count > 0).then(|| rest.strip_prefix(closing).or_else(before_rule))??;
        Some((path, Region::new(numbers[0], numbers[1], numbers[2]), rest))
    });
    first.filter(|(path, ..)| !path.contains(": ") && !path.contains("://") && !path.contains('"'))
}

pub(super) fn located(line: &str) -> Option<Diagnostic<'_>> {
    let (path, region, rest) = location(line)?;
    // gcc says how it got to a diagnostic with lines that end at the place, or go on with three spaces.
    if rest.is_empty() || rest.starts_with("   ") || path.starts_with("In file included from ") || is_gutter(path) {
        return None;
    }
    // A time of day looks like a place too, so a bare name needs a severity or a rule after it.
    let unlabelled = || {
        let (message, rule) = trailing_rule(rest.trim_start());
        let is_file = path.contains(['.', '/', '\\']) && !path.ends_with(|it: char| it.is_ascii_digit());
        is_file.then_some(Diagnostic { path, region, severity: Severity::Error, rule, message })
    };
    let is_time = path.trim_start_matches('[').bytes().all(|byte| byte.is_ascii_digit() || b"-/T ".contains(&byte));
    heading(rest.trim_start()).map(|diagnostic| Diagnostic { path, region, ..diagnostic }).or_else(unlabelled).filter(|_| !is_time)
}

/// `error TS5023: …`, `collect2: error: …` and `setup.py: error: …`.
pub(super) fn unlocated(line: &str) -> Option<Diagnostic<'_>> {
    if line.starts_with("error ") {
        return labelled(line).filter(|diagnostic| !diagnostic.rule.is_empty());
    }
    let (who, rest) = line.split_once(": ").filter(|(who, _)| !who.contains(char::is_whitespace) && !who.is_empty())?;
    let diagnostic = labelled(rest).filter(|it| it.severity == Severity::Error && severity_named(who).is_none())?;
    Some(Diagnostic { path: if who.contains('.') && !who.ends_with(".exe") { who } else { "" }, ..diagnostic })
}

/// ` --> path:line:column`.
pub(super) fn arrow(line: &str) -> Option<(&str, Region)> {
    let mut parts = line.trim_start().strip_prefix("--> ")?.rsplitn(3, ':');
    let (column, line, path) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
    Some((path, Region::new(line, column, 0)))
}

/// A message that starts with a severity, with a rule, or with both.
pub(super) fn heading(text: &str) -> Option<Diagnostic<'_>> {
    labelled(text).or_else(|| {
        let (rule, rest) = leading_code(text)?;
        let rest = rest.trim_start().trim_start_matches("[*] ");
        let (severity, message) = labelled(rest).map_or((Severity::Error, rest), |it| (it.severity, it.message));
        Some(Diagnostic { path: "", region: Region::default(), severity, rule, message })
    })
}

/// `warning: …`, `error TS2322: …`, `error[E0308]: …` and yamllint's `[error] …`.
fn labelled(text: &str) -> Option<Diagnostic<'_>> {
    let (label, message) = match text.strip_prefix('[') {
        Some(rest) => rest.split_once("] ")?,
        None => text.split_once(':')?,
    };
    let (word, own_rule) = match label.split_once([' ', '[']) {
        Some((word, rule)) if label != "fatal error" => (word, rule.trim_end_matches(']')),
        _ => (label, ""),
    };
    let severity = severity_named(word).filter(|_| word.len() > 1 && !own_rule.contains(' '))?;
    let (message, rule) = if own_rule.is_empty() { trailing_rule(message.trim()) } else { (message.trim(), own_rule) };
    Some(Diagnostic { path: "", region: Region::default(), severity, rule, message })
}

/// `F401`, `[F401]`, `C0114:`, `MD013/line-length` and ruff's `invalid-syntax:`.
fn leading_code(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(' ')?;
    let code = word.strip_suffix(':').or_else(|| word.strip_prefix('[')?.strip_suffix(']')).unwrap_or(word);
    let digits = code.split('/').next()?.trim_start_matches(|it: char| it.is_ascii_uppercase());
    let is_numbered = code.starts_with(|it: char| it.is_ascii_uppercase()) && digits.len() >= 2 && digits.bytes().all(|it| it.is_ascii_digit());
    let is_named = code.len() < word.len() && code.contains('-') && code.bytes().all(|it| it.is_ascii_lowercase() || it == b'-');
    (is_numbered || is_named).then_some((code, rest))
}

/// Splits `message [rule]`, and golangci-lint's `message (linter)`.
pub(super) fn trailing_rule(text: &str) -> (&str, &str) {
    let in_rule = |byte: u8| byte.is_ascii_alphanumeric() || b"-_=+,./:#".contains(&byte);
    let bracketed = text.strip_suffix(']').and_then(|it| it.rsplit_once('[')).filter(|it| it.1.bytes().all(in_rule));
    let in_name = |byte: u8| byte.is_ascii_lowercase() || byte == b'-';
    let parenthesized = || text.strip_suffix(')')?.rsplit_once('(').filter(|it| it.1.bytes().all(in_name));
    match bracketed.or_else(parenthesized) {
        Some((message, rule)) if rule.len() > 2 && (message.is_empty() || message.ends_with(' ')) => (message.trim_end(), rule),
        _ => (text, ""),
    }
}

pub(super) fn summary(line: &str) -> Option<Summary> {
    if let Some((count, rest)) = line.strip_prefix("Found ").and_then(leading_number) {
        // `ruff --fix` counts what it fixed too, and does not show it.
        let shown = if rest.contains("fixed") { 0 } else { count as u64 };
        return rest.starts_with(" error").then_some(Summary::Found(shown));
    }
    let is_clean = line.starts_with("Success: no issues found") || matches!(line, "All checks passed!" | "0 issues.");
    let crashed = line == "Traceback (most recent call last):" || line.contains("INTERNAL ERROR");
    crashed.then_some(Summary::Crashed).or(is_clean.then_some(Summary::Found(0)))
}

/// The shell's own complaint. In a pipeline it changes no exit code.
pub(super) fn is_missing_command(line: &str) -> bool {
    line.ends_with("not found") && line.split_once(": ").is_some_and(|(who, _)| matches!(who.rsplit('/').next(), Some("sh" | "bash")))
}

/// `12 | source`, which starts at the margin when the number fills the gutter.
pub(super) fn is_gutter(line: &str) -> bool {
    leading_number(line).is_some_and(|(_, rest)| rest.starts_with(" |"))
}
