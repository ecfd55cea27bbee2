//! Searches coloured lines as a terminal shows them, because a highlight can fall inside a secret or after its label.

use crate::{Span, escape_length};

pub(crate) fn find(text: &[u8], search: impl Fn(&[u8]) -> Vec<Span>, spans: &mut Vec<Span>) {
    let (mut shown, mut from) = (Shown::default(), 0);
    while let Some(escape) = memchr::memchr(0x1b, &text[from..]).map(|at| from + at) {
        let start = memchr::memrchr2(b'\n', b'\r', &text[from..escape]).map_or(from, |at| from + at + 1);
        from = memchr::memchr2(b'\n', b'\r', &text[escape..]).map_or(text.len(), |at| escape + at);
        for keeps_endings in [false, true] {
            let has_doubt = shown.fill(&text[start..from], keeps_endings);
            let original = |span: Span| start + shown.original(span.start)..start + shown.original(span.end - 1) + 1;
            spans.extend(search(&shown.bytes).into_iter().filter(|span| !span.is_empty()).map(original));
            if !has_doubt {
                break;
            }
        }
    }
}

#[derive(Default)]
struct Shown {
    bytes: Vec<u8>,
    /// Where each piece starts: in `bytes`, and in the line.
    pieces: Vec<(usize, usize)>,
}

impl Shown {
    /// Returns whether an escape sequence ends as no colour code does. It may have been cut off, and its ending be text.
    fn fill(&mut self, line: &[u8], keeps_endings: bool) -> bool {
        self.bytes.clear();
        self.pieces.clear();
        let (mut from, mut has_doubt) = (0, false);
        while from < line.len() {
            let end = memchr::memchr(0x1b, &line[from..]).map_or(line.len(), |at| from + at);
            self.pieces.push((self.bytes.len(), from));
            self.bytes.extend_from_slice(&line[from..end]);
            from = end + escape_length(&line[end..]).unwrap_or(1);
            let ending = line.get(from - 1).filter(|last| last.is_ascii_alphabetic() && !b"mK".contains(last));
            has_doubt |= ending.is_some();
            from -= usize::from(keeps_endings && ending.is_some());
        }
        has_doubt
    }

    fn original(&self, at: usize) -> usize {
        let (start, original) = self.pieces[self.pieces.partition_point(|(start, _)| *start <= at) - 1];
        original + at - start
    }
}
