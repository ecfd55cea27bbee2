//! Text with parts left out, and the way back to where each byte stood.

use std::borrow::Cow;

use crate::{Span, escape_length};

pub(crate) struct Excerpt<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    /// Where each piece after a gap starts: in `bytes`, and in the original.
    pieces: Vec<(usize, usize)>,
}

impl<'a> Excerpt<'a> {
    /// A gap may open at each of `starts` that is in no earlier gap, and `gap_end` says where it closes.
    pub(crate) fn new(
        text: &'a [u8],
        starts: impl Iterator<Item = usize>,
        mut gap_end: impl FnMut(usize) -> usize,
    ) -> Self {
        let (mut bytes, mut pieces, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in starts {
            if at >= copied {
                bytes.reserve(text.len() - copied);
                bytes.extend_from_slice(&text[copied..at]);
                copied = gap_end(at);
                pieces.push((bytes.len(), copied));
            }
        }
        if pieces.is_empty() {
            return Self::whole(text);
        }
        bytes.extend_from_slice(&text[copied..]);
        Self { bytes: bytes.into(), pieces }
    }

    pub(crate) fn whole(text: &'a [u8]) -> Self {
        Self { bytes: text.into(), pieces: Vec::new() }
    }

    pub(crate) fn original(&self, at: usize) -> usize {
        let pieces_before = self.pieces.partition_point(|(start, _)| *start <= at);
        self.pieces[..pieces_before].last().map_or(at, |(start, original)| original + at - start)
    }

    /// `span` is not empty.
    pub(crate) fn original_span(&self, span: Span) -> Span {
        self.original(span.start)..self.original(span.end - 1) + 1
    }
}

/// Of the escape sequence that starts at `at`.
pub(crate) fn escape_end(text: &[u8], at: usize) -> usize {
    at + escape_length(&text[at..]).unwrap_or(1)
}
