//! PEM and PGP private key blocks.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::Span;

/// A 16,384-bit RSA key fits, with a time stamp before each line.
pub(crate) const LONGEST_BLOCK: usize = 24 * 1024;

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the tests use each pattern")
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile("^-BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-+"));
static FOOTER: LazyLock<Regex> = LazyLock::new(|| compile("-END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-+"));
/// The body of a block that was cut off: each following line that holds a run of base64.
static OPEN_BODY: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:[^\n]*[[:alnum:]+/]{20,}=*)?(?:[^\n]*\n(?:[^\n]*\n){0,3}?[^\n]*[[:alnum:]+/]{40,}=*)*")
});

/// The block whose header has its last leading dash at `at`.
pub(crate) fn find(text: &[u8], at: usize) -> Option<Span> {
    let (body_start, body) = body(text, at)?;
    let length = FOOTER.find(body).or_else(|| OPEN_BODY.find(body)).map_or(0, |found| found.end());
    let dashes = text[..at].iter().rev().take(4).take_while(|byte| **byte == b'-').count();
    Some(at - dashes..body_start + length)
}

/// Where a block begins whose footer may yet follow `text`.
pub(crate) fn unfinished(text: &[u8]) -> Option<usize> {
    let recent = text.len().saturating_sub(LONGEST_BLOCK + 64);
    let mut headers = memchr::memmem::find_iter(&text[recent..], b"-BEGIN ").map(|at| recent + at);
    headers.find(|at| body(text, *at).is_some_and(|(_, body)| body.len() < LONGEST_BLOCK && !FOOTER.is_match(body)))
}

fn body(text: &[u8], at: usize) -> Option<(usize, &[u8])> {
    let start = at + HEADER.find(&text[at..])?.end();
    Some((start, &text[start..text.len().min(start + LONGEST_BLOCK)]))
}
