//! A tool's own fix for a finding. It holds source, so it is local detail.

use checkpost_redact::Redactor;

use crate::Checkout;

const MOST_LINES: usize = 50;
const MOST_BYTES: usize = 16 * 1024;

/// What a column or an offset counts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Character,
    Utf16,
    /// Characters or UTF-16 units: a position past a character on which they differ is not used.
    BasicPlane,
    /// Bytes or characters, likewise.
    Ascii,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    /// Both count from 0.
    Column {
        line: usize,
        column: usize,
        unit: Unit,
    },
    Offset(usize, Unit),
}

impl Position {
    /// Both count from 1. A column past the line's end is that end.
    pub(crate) fn at(line: i64, column: i64, unit: Unit) -> Self {
        let [line, column] = [line, column].map(|number| usize::try_from(number.max(1) - 1).unwrap_or(usize::MAX));
        Self::Column { line, column, unit }
    }

    fn byte_in(self, text: &str) -> Option<usize> {
        let (start, stretch, wanted, unit) = match self {
            Self::Offset(offset, unit) => (0, text, offset, unit),
            Self::Column { line, column, unit } => {
                let start = text.split_inclusive('\n').take(line).map(str::len).sum();
                (start, text[start..].lines().next().unwrap_or_default(), column, unit)
            }
        };
        let mut passed = 0;
        for (at, character) in stretch.char_indices() {
            if passed >= wanted {
                return Some(start + at);
            }
            passed += match unit {
                Unit::Utf16 => character.len_utf16(),
                Unit::BasicPlane if character.len_utf16() > 1 => return None,
                Unit::Ascii if !character.is_ascii() => return None,
                _ => 1,
            };
        }
        Some(start + stretch.len())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub(crate) start: Position,
    pub(crate) end: Position,
    pub(crate) text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Fix {
    path: String,
    edits: Vec<Edit>,
}

/// Whole lines, and what to put in their place. Neither holds a secret.
#[derive(Debug, PartialEq)]
pub struct Suggestion {
    pub path: String,
    pub first_line: u32,
    /// Never empty.
    pub original: Vec<String>,
    pub replacement: Vec<String>,
}

impl Fix {
    pub(crate) fn new(path: &str, edits: Vec<Edit>) -> Option<Self> {
        (1..=MOST_LINES).contains(&edits.len()).then(|| Self { path: path.to_owned(), edits })
    }

    pub(crate) fn suggestion(&self, checkout: &Checkout, redactor: &Redactor) -> Option<Suggestion> {
        let before = checkout.read(&self.path)?;
        let after = self.applied_to(&before)?;
        let [old, new] = [&before, &after].map(|text| text.lines().collect::<Vec<_>>());
        // At least one old line stays in the block, because a comment needs a line to stand on.
        let lead = old.iter().zip(&new).take_while(|(old, new)| old == new).count().min(old.len().checked_sub(1)?);
        let from_end = old[lead + 1..].iter().rev().zip(new[lead..].iter().rev());
        let tail = from_end.take_while(|(old, new)| old == new).count();
        let [original, replacement] = [&old, &new].map(|lines| &lines[lead..lines.len() - tail]);
        let is_fit = |lines: &[&str]| {
            let text = lines.join("\n");
            lines.len() <= MOST_LINES
                && text.len() <= MOST_BYTES
                && redactor.mask(&checkpost_redact::plain(&text)) == text
        };
        let owned = |lines: &[&str]| lines.iter().map(ToString::to_string).collect();
        (original != replacement && is_fit(original) && is_fit(replacement)).then(|| Suggestion {
            path: self.path.clone(),
            first_line: lead as u32 + 1,
            original: owned(original),
            replacement: owned(replacement),
        })
    }

    /// `None` if the edits overlap.
    fn applied_to(&self, text: &str) -> Option<String> {
        let located =
            self.edits.iter().map(|edit| Some((edit.start.byte_in(text)?, edit.end.byte_in(text)?, &edit.text)));
        let mut edits: Vec<_> = located.collect::<Option<_>>()?;
        edits.sort_by_key(|(start, end, _)| (*start, *end));
        let (mut fixed, mut copied) = (String::new(), 0);
        for (start, end, replacement) in edits {
            fixed.extend([text.get(copied..start).filter(|_| start <= end)?, replacement]);
            copied = end;
        }
        Some(fixed + &text[copied..])
    }
}
