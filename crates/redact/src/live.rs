//! Searches for the spellings of live values.
//!
//! Needles and text are both compared *unwrapped*: without line breaks, the indentation after them, and colour
//! codes. That one rule finds wrapped base64, re-indented keys and either line ending.
//!
//! Twenty secrets have hundreds of spellings, too many for a vectorized multi-pattern search. But every needle is
//! long, so it is enough to look up four bytes of the text every few bytes.

use foldhash::HashMap;

use crate::excerpt::{Excerpt, escape_end};
use crate::{MIN_SECRET_LENGTH, Span};

const GRAM: usize = 4;
const LONGEST_STRIDE: usize = 16;
const FILTER_BITS: u32 = 18;

pub(crate) struct LiveValues {
    /// Sorted, for the search by prefix.
    needles: Vec<Vec<u8>>,
    longest: usize,
    stride: usize,
    /// For each gram near the start of a needle: which needle, and at what offset.
    grams: HashMap<u32, Vec<(usize, usize)>>,
    filter: Box<[u64; 1 << (FILTER_BITS - 6)]>,
}

impl LiveValues {
    pub(crate) fn new(spellings: impl Iterator<Item = String>) -> Option<Self> {
        let unwrap = |text: &str| unwrapped(text.as_bytes(), drop).bytes.into_owned();
        let mut needles = Vec::new();
        for spelling in spellings {
            needles.extend(Some(unwrap(&spelling)).filter(|whole| whole.len() > GRAM));
            // After a colour code that was cut off, a start such as `m` or `42m` looks just like its end.
            needles
                .extend(Some(unwrap(&format!("\x1b[{spelling}"))).filter(|rest| rest.len() + 1 >= MIN_SECRET_LENGTH));
        }
        needles.sort_unstable();
        needles.dedup();
        let shortest = needles.iter().map(Vec::len).min()?;
        let longest = needles.iter().map(Vec::len).max().unwrap_or(MIN_SECRET_LENGTH);
        let stride = (shortest + 1 - GRAM).min(LONGEST_STRIDE);

        let mut grams = HashMap::<_, Vec<_>>::default();
        let mut filter = Box::new([0; 1 << (FILTER_BITS - 6)]);
        for (index, needle) in needles.iter().enumerate() {
            for (offset, bytes) in needle.array_windows().take(stride).enumerate() {
                let gram = u32::from_le_bytes(*bytes);
                grams.entry(gram).or_default().push((index, offset));
                let (word, bit) = filter_slot(gram);
                filter[word] |= bit;
            }
        }
        Some(Self { needles, longest, stride, grams, filter })
    }

    pub(crate) fn find(&self, text: &[u8], spans: &mut Vec<Span>) {
        let mut escapes = Vec::new();
        let unwrapped = unwrapped(text, |escape| escapes.push(escape));
        self.probe(&unwrapped, 0..unwrapped.bytes.len(), spans);
        // Those that start inside an escape sequence, such as a hyperlink's or one that was cut off.
        let (whole, mut near) = (Excerpt::whole(text), Vec::new());
        for escape in escapes {
            self.probe(&whole, escape.start..escape.end + self.stride, &mut near);
            spans.extend(near.drain(..).filter(|span| escape.contains(&span.start)));
        }
    }

    fn probe(&self, text: &Excerpt, places: Span, spans: &mut Vec<Span>) {
        let mut at = places.start;
        let searched = &text.bytes[..text.bytes.len().min(places.end + GRAM)];
        while let Some(bytes) = searched.get(at..).and_then(<[u8]>::first_chunk) {
            let gram = u32::from_le_bytes(*bytes);
            let (word, bit) = filter_slot(gram);
            if self.filter[word] & bit != 0 {
                self.confirm(text, at, gram, spans);
            }
            at += self.stride;
        }
    }

    #[cold]
    fn confirm(&self, text: &Excerpt, at: usize, gram: u32, spans: &mut Vec<Span>) {
        for &(index, offset) in self.grams.get(&gram).into_iter().flatten() {
            let needle = &self.needles[index];
            if let Some(start) = at.checked_sub(offset)
                && text.bytes[start..].starts_with(needle)
            {
                spans.push(text.original_span(start..start + needle.len()));
            }
        }
    }

    /// Where a needle may have begun that `text` ends in the middle of.
    pub(crate) fn unfinished(&self, text: &[u8]) -> Option<usize> {
        let text = unwrapped(text, drop);
        let length = text.bytes.len();
        let start = (length.saturating_sub(self.longest)..length).find(|start| {
            let tail = &text.bytes[*start..];
            let next = self.needles.partition_point(|needle| needle.as_slice() <= tail);
            self.needles.get(next).is_some_and(|needle| needle.starts_with(tail))
        })?;
        Some(text.original(start))
    }

    pub(crate) fn longest(&self) -> usize {
        self.longest
    }
}

fn filter_slot(gram: u32) -> (usize, u64) {
    let hash = gram.wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

fn unwrapped(text: &[u8], mut note_escape: impl FnMut(Span)) -> Excerpt<'_> {
    Excerpt::new(text, memchr::memchr3_iter(b'\n', b'\r', 0x1b, text), |at| {
        if text[at] != 0x1b {
            return text.len() - text[at..].trim_ascii_start().len();
        }
        let end = escape_end(text, at);
        note_escape(at..end);
        end
    })
}
