//! Shows coloured lines as a terminal would, because a highlight can fall inside a secret or after its label.

use crate::Span;
use crate::excerpt::{Excerpt, escape_end};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    WithoutEscapes,
    /// An escape sequence that ends as no colour code does may have been cut off, and its last letter be text.
    WithDoubtfulEndings,
    /// What is highlighted may lie inside another sequence, such as a hyperlink.
    WithOtherEscapes,
}

pub(crate) fn find(text: &[u8], search: impl Fn(&[u8], Reading) -> Vec<Span>, spans: &mut Vec<Span>) {
    let mut from = 0;
    while let Some(escape) = memchr::memchr(0x1b, &text[from..]).map(|at| from + at) {
        let start = memchr::memrchr2(b'\n', b'\r', &text[from..escape]).map_or(from, |at| from + at + 1);
        from = memchr::memchr2(b'\n', b'\r', &text[escape..]).map_or(text.len(), |at| escape + at);
        let line = &text[start..from];
        for reading in [Reading::WithoutEscapes, Reading::WithDoubtfulEndings, Reading::WithOtherEscapes] {
            let mut has_only_colours = true;
            let shown = Excerpt::new(line, memchr::memchr_iter(0x1b, line), |at| {
                let end = escape_end(line, at);
                let is_colour = matches!(line[at..end], [_, b'[', .., b'm' | b'K']);
                has_only_colours &= is_colour;
                match reading {
                    Reading::WithDoubtfulEndings if !is_colour && line[end - 1].is_ascii_alphabetic() => end - 1,
                    Reading::WithOtherEscapes if !is_colour => at,
                    _ => end,
                }
            });
            let found = search(&shown.bytes, reading).into_iter().filter(|span| !span.is_empty());
            spans.extend(found.map(|span| shown.original_span(span)).map(|span| start + span.start..start + span.end));
            if has_only_colours {
                break;
            }
        }
    }
}
