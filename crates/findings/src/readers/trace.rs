//! Finds where a test failed, from its stack trace.

use super::leading_number;
use crate::Collector;
use crate::collector::{FileId, Place, Region};
use crate::paths::{is_absolute, is_dependency};

/// The first frame that is in `own_file`, or, if that is not known, in the repository's own code.
pub(super) fn locate(collector: &mut Collector<'_>, trace: &str, own_file: Option<FileId>) -> Option<Place> {
    const MOST_LINES: usize = 200;
    let on_disk = collector.resolver.checkout.exists();
    trace.lines().take(MOST_LINES).find_map(|text| {
        let (frame, line) = frame(text, on_disk)?;
        let file = match frame {
            Frame::Path(path) if is_dependency(&path.replace('\\', "/")) || path.starts_with("node:") => None,
            Frame::Path(path) => {
                let file = collector.file(path)?;
                let resolved = &collector.files[file.0 as usize];
                (!resolved.external && (!on_disk || collector.resolver.checkout.has(&resolved.path))).then_some(file)
            }
            Frame::Jvm { method, file_name } => {
                let package = method.rsplit('/').next()?.rsplitn(3, '.').nth(2).unwrap_or_default().replace('.', "/");
                collector.find_file(format!("{package}/{file_name}").trim_start_matches('/'))
            }
        };
        file.filter(|file| own_file.is_none_or(|own| own == *file))
            .map(|_| Place { file, region: Region::new(line, 0, 0) })
    })
}

enum Frame<'a> {
    Path(&'a str),
    /// It names a class and a file, and no folder.
    Jvm {
        method: &'a str,
        file_name: &'a str,
    },
}

fn frame(text: &str, on_disk: bool) -> Option<(Frame<'_>, i64)> {
    if text.starts_with("\tat ") && !on_disk {
        return None;
    }
    if let Some((path, rest)) = text.trim_start().strip_prefix("File \"").and_then(|it| it.split_once("\", line ")) {
        return Some((Frame::Path(path), leading_number(rest)?.0));
    }
    let (before, line) = text.match_indices(':').find_map(|(at, _)| {
        let rest = &text[at + 1..];
        let (line, _) = leading_number(rest.strip_prefix("line ").unwrap_or(rest))?;
        let (_, extension) = text[..at].rsplit_once('.')?;
        (extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric))
            .then(|| (&text[..at], line))
    })?;
    let called = before.trim_start().strip_prefix("at ");
    let path = if let Some((_, path)) = before.split_once(" panicked at ").or_else(|| before.split_once(") in ")) {
        path
    } else if let Some((_, path)) = before.split_once(" (").filter(|(_, path)| called.is_some() || is_absolute(path)) {
        path
    } else if let Some((method, file_name)) = called.and_then(|it| it.split_once('(')).filter(|it| !it.1.contains('/'))
    {
        return on_disk.then_some((Frame::Jvm { method, file_name }, line));
    } else if let Some(path) = called.or_else(|| before.trim_start().strip_prefix("❯ ")) {
        path
    } else {
        // Without the checkout to ask, only an unindented path is believed.
        Some(before.trim_start()).filter(|path| on_disk || (path.len() == before.len() && !path.contains(": ")))?
    };
    (on_disk || is_absolute(path) || !path.contains(' ')).then_some((Frame::Path(path), line))
}

/// A failure's message without the lines that only say where it happened, as Rust's and GoogleTest's begin.
pub(super) fn without_location(message: &str) -> &str {
    let message = message.trim_start();
    let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
    let is_location = |line: &str| {
        line.rsplit_once(':').is_some_and(|(path, number)| {
            path.contains('.')
                && !path.contains(": ")
                && !number.is_empty()
                && number.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    let is_panic = first.starts_with("thread '") && first.contains(" panicked at ");
    if is_panic || is_location(first.trim_end()) { rest } else { message }
}
