//! A source file's lines, and their removal from messages that quote them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::num::NonZeroU32;

use checkpost_redact::{MASK, Redactor};
use foldhash::HashMap;

const STAND_IN: &str = "[source line]";
/// A shorter line gives nothing away, and turns up in messages by chance.
const SHORTEST_LINE: usize = 8;

/// Lines by their first bytes, and then by length, so that a look-up stays cheap however many begin alike.
struct Index<'a> {
    lengths: HashMap<[u8; SHORTEST_LINE], Vec<usize>>,
    lines: foldhash::HashSet<Cow<'a, str>>,
}

pub(super) struct Source<'a> {
    text: &'a str,
    lines: Vec<&'a str>,
    redactor: &'a Redactor,
    index: OnceCell<Index<'a>>,
    /// A message that held a secret quotes the line as masked.
    masked_index: OnceCell<Index<'a>>,
}

impl<'a> Source<'a> {
    pub(super) fn new(text: &'a str, redactor: &'a Redactor) -> Self {
        Self { text, lines: text.lines().collect(), redactor, index: OnceCell::new(), masked_index: OnceCell::new() }
    }

    pub(super) fn line(&self, number: NonZeroU32) -> Option<&'a str> {
        self.lines.get(number.get() as usize - 1).copied()
    }

    pub(super) fn remove_quoted_lines(&self, message: &mut String) {
        let index = if message.contains(MASK) {
            self.masked_index.get_or_init(|| {
                Index::new(
                    self.redactor.mask(self.text).lines().flat_map(as_quoted).map(|line| Cow::Owned(line.to_owned())),
                )
            })
        } else {
            self.index.get_or_init(|| Index::new(self.lines.iter().flat_map(|line| as_quoted(line)).map(Cow::Borrowed)))
        };
        let mut at = 0;
        while let Some(start) = message.as_bytes()[at..].first_chunk() {
            let quoted = index.lengths.get(start).into_iter().flatten().copied().find(|length| {
                message.get(at..at + length).is_some_and(|text| index.lines.contains(text) && is_code(text))
            });
            if let Some(length) = quoted {
                message.replace_range(at..at + length, STAND_IN);
            }
            at += quoted.map_or(1, |_| STAND_IN.len());
        }
    }
}

impl<'a> Index<'a> {
    fn new(lines: impl Iterator<Item = Cow<'a, str>>) -> Self {
        let lines: foldhash::HashSet<_> = lines.filter(|line| line.len() >= SHORTEST_LINE).collect();
        let mut lengths = HashMap::<_, Vec<_>>::default();
        for line in &lines {
            lengths
                .entry(*line.as_bytes().first_chunk().expect("short lines were left out"))
                .or_default()
                .push(line.len());
        }
        for lengths in lengths.values_mut() {
            lengths.sort_unstable_by(|one, other| other.cmp(one));
            lengths.dedup();
        }
        Self { lengths, lines }
    }
}

pub(super) fn remove_quoted_snippet(message: &mut String, snippet: &str, redactor: &Redactor) {
    let masked = if message.contains(MASK) { redactor.mask(snippet) } else { Cow::Borrowed(snippet) };
    for line in masked.lines().map(str::trim) {
        if line.len() >= SHORTEST_LINE && message.contains(line) && is_code(line) {
            *message = message.replace(line, STAND_IN);
        }
    }
}

/// A tool may quote a statement without what ends it.
fn as_quoted(line: &str) -> [&str; 2] {
    [line.trim(), line.trim().trim_end_matches([';', ','])]
}

/// Messages may name identifiers, also one that has a line to itself.
fn is_code(line: &str) -> bool {
    line != MASK && line.contains(|character: char| !character.is_alphanumeric() && !"_.".contains(character))
}
