//! Removes what a terminal would act on.

use std::borrow::Cow;

/// Longer sequences are taken for text, so that a stray escape byte cannot hide a whole report.
pub(crate) const LONGEST_ESCAPE: usize = 2048;

/// The length of the terminal escape sequence that starts `bytes`, or `None` if it is cut off there.
pub fn escape_length(bytes: &[u8]) -> Option<usize> {
    let window = &bytes[..bytes.len().min(LONGEST_ESCAPE)];
    let length = match *window.get(1)? {
        b'[' => window[2..]
            .iter()
            .position(|byte| !(0x20..0x40).contains(byte))
            .map(|at| 2 + at + usize::from((0x40..0x7f).contains(&window[2 + at]))),
        b']' => window[2..].iter().position(|byte| *byte < 0x20).and_then(|at| match window[2 + at] {
            0x07 => Some(at + 3),
            0x1b => window.get(at + 3).map(|next| if *next == b'\\' { at + 4 } else { at + 2 }),
            _ => Some(1),
        }),
        b'(' | b')' => window.get(2).map(|set| if set.is_ascii_graphic() { 3 } else { 1 }),
        _ => Some(1),
    };
    length.or((bytes.len() >= LONGEST_ESCAPE).then_some(1))
}

/// `text` without escape sequences, control characters and direction overrides, and with `\n` line endings.
pub fn plain(text: &str) -> Cow<'_, str> {
    let suspect = |byte: u8| (byte < 0x20 && byte != b'\n' && byte != b'\t') | (byte >= 0x7f);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) || !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((at, hidden)) = rest.char_indices().find(|(_, character)| is_hidden(*character)) {
        kept.push_str(&rest[..at]);
        rest = &rest[at..];
        if hidden == '\r' && !rest.starts_with("\r\n") {
            kept.push('\n');
        }
        let length = if hidden == '\x1b' { escape_length(rest.as_bytes()).unwrap_or(1) } else { hidden.len_utf8() };
        rest = &rest[length..];
    }
    Cow::Owned(kept + rest)
}

fn is_hidden(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => true,
        other => other.is_control(),
    }
}
