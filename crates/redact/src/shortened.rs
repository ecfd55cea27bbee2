//! Test runners shorten a long value to `start...end`, which shows most of a secret.

use std::collections::BTreeSet;

use foldhash::HashMap;
use memchr::memmem::Finder;

use crate::{MIN_SECRET_LENGTH, Span};

/// No runner keeps more than this at either end.
const LONGEST_END: usize = 256;

type Piece = [u8; MIN_SECRET_LENGTH];

pub(crate) struct Shortened {
    values: Vec<Vec<u8>>,
    /// For each piece near an end of a value: which value, and at what offset.
    pieces: HashMap<Piece, Vec<(usize, usize)>>,
    ellipses: [Finder<'static>; 2],
}

impl Shortened {
    pub(crate) fn new(values: &BTreeSet<String>) -> Option<Self> {
        let mut pieces = HashMap::<_, Vec<_>>::default();
        for (index, value) in values.iter().enumerate() {
            let all = value.as_bytes().array_windows().enumerate();
            for (offset, piece) in all.filter(|(offset, _)| *offset < LONGEST_END || value.len() - offset < LONGEST_END)
            {
                pieces.entry(*piece).or_default().push((index, offset));
            }
        }
        let values = values.iter().map(|value| value.clone().into_bytes()).collect();
        (!pieces.is_empty()).then(|| Self { values, pieces, ellipses: ["...", "…"].map(Finder::new) })
    }

    pub(crate) fn find(&self, text: &[u8], spans: &mut Vec<Span>) {
        let places = |piece: Option<&Piece>| piece.and_then(|piece| self.pieces.get(piece)).into_iter().flatten();
        // Both ellipses have three bytes.
        for (start, end) in self.ellipses.iter().flat_map(|it| it.find_iter(text)).map(|at| (at, at + 3)) {
            let starts =
                places(text[..start].last_chunk()).map(|(index, at)| &self.values[*index][..at + MIN_SECRET_LENGTH]);
            spans.extend(starts.filter(|kept| text[..start].ends_with(kept)).map(|kept| start - kept.len()..start));
            let ends = places(text[end..].first_chunk()).map(|(index, at)| &self.values[*index][*at..]);
            spans.extend(ends.filter(|kept| text[end..].starts_with(kept)).map(|kept| end..end + kept.len()));
        }
    }
}
