//! Reads unified diffs.

use std::collections::HashMap;
use std::ops::Range;

/// The lines that a hunk covers on each side. An empty range stands before the line that follows it.
pub(crate) struct Hunk {
    pub(crate) old: Range<u32>,
    pub(crate) new: Range<u32>,
}

impl Hunk {
    /// From a line such as `@@ -1,2 +1 @@`.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let side = |text: &str| {
            let (first, count) = text.split_once(',').unwrap_or((text, "1"));
            let count: u32 = count.parse().ok()?;
            let first = first.parse::<u32>().ok()?.checked_add((count == 0).into())?;
            Some(first..first.checked_add(count)?)
        };
        let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
        Some(Self { old: side(old)?, new: side(rest.split(' ').next()?)? })
    }
}

/// By each file's new path.
pub(super) fn hunks(patch: &str) -> HashMap<String, Vec<Hunk>> {
    let mut files = HashMap::<_, Vec<_>>::new();
    let (mut path, mut in_header) = (None, false);
    // A content line starts with `+` or `-`, so it can pass for `+++` but never for `diff` or `@@`.
    for line in patch.split('\n') {
        if line.starts_with("diff --git ") {
            (path, in_header) = (None, true);
        } else if let Some(name) = line.strip_prefix("+++ ").filter(|_| in_header) {
            path = unquoted(name.trim_end_matches('\t')).strip_prefix("b/").map(String::from);
        } else if let Some(hunk) = Hunk::parse(line) {
            in_header = false;
            if let Some(path) = &path {
                files.entry(path.clone()).or_default().push(hunk);
            }
        }
    }
    files
}

/// git writes a name with a quote, a backslash or a control character in it as a C string.
fn unquoted(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else { return name.to_owned() };
    let (mut text, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next() {
        text.extend(match (character == '\\').then(|| characters.next()).flatten() {
            None => Some(character),
            Some(first @ '0'..='7') => {
                let digits: String = [first].into_iter().chain(characters.by_ref().take(2)).collect();
                u8::from_str_radix(&digits, 8).ok().map(char::from)
            }
            Some(escape) => "abtnvfr".find(escape).map(|at| char::from(7 + at as u8)).or(Some(escape)),
        });
    }
    text
}
