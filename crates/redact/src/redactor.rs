use std::borrow::Cow;
use std::collections::BTreeSet;

use regex::bytes::Regex;

use crate::excerpt::escape_end;
use crate::live::LiveValues;
use crate::plain::LONGEST_ESCAPE;
use crate::shortened::Shortened;
use crate::uncoloured::{self, Reading};
use crate::{Span, encodings, shapes};

/// What stands in for a secret.
pub const MASK: &str = "[REDACTED]";

/// Masking anything shorter would hide ordinary words, and show the secret by where the masks fall.
pub const MIN_SECRET_LENGTH: usize = 6;

/// The secrets that a [`Redactor`] is built from.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    patterns: Vec<Regex>,
    too_short: BTreeSet<String>,
}

impl Secrets {
    /// Adds a live value. `name` says where it came from, for the warning about short ones.
    pub fn add_value(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.len() >= MIN_SECRET_LENGTH {
            self.values.insert(value.to_owned());
        } else if !value.is_empty() {
            self.too_short.insert(name.to_owned());
        }
    }

    /// Masks each match within a line, or only its first group if the pattern has one.
    pub fn add_pattern(&mut self, pattern: Regex) {
        self.patterns.push(pattern);
    }

    /// One for each value that is too short to mask.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.too_short.iter().map(|name| format!("the value of {name} is too short to mask: make it longer"))
    }

    /// For binary data, in which a credential's shape turns up by chance.
    pub fn live_values_only(&self) -> Redactor {
        Redactor { knows_shapes: false, patterns: Vec::new(), ..self.redactor() }
    }

    pub fn redactor(&self) -> Redactor {
        let spellings = self.values.iter().flat_map(|value| encodings::spellings(value));
        Redactor {
            live: LiveValues::new(spellings),
            shortened: Shortened::new(&self.values),
            patterns: self.patterns.clone(),
            knows_shapes: true,
        }
    }
}

/// Finds secrets and masks them.
pub struct Redactor {
    pub(crate) live: Option<LiveValues>,
    shortened: Option<Shortened>,
    knows_shapes: bool,
    patterns: Vec<Regex>,
}

impl Redactor {
    /// A redactor that knows only the built-in shapes.
    pub const fn without_secrets() -> Self {
        Self { live: None, shortened: None, knows_shapes: true, patterns: Vec::new() }
    }

    /// `text` with each secret replaced by [`MASK`].
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replaced(text, self.find(text.as_bytes()), MASK)
    }

    /// Masked, and without what a terminal would act on.
    pub fn readable<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        match self.plain(raw) {
            Cow::Borrowed(text) => self.mask(text),
            Cow::Owned(text) => self.mask(&text).into_owned().into(),
        }
    }

    /// As [`plain`](crate::plain), and every secret stays whole, so that it can still be masked.
    pub fn plain<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        match crate::plain(raw) {
            Cow::Owned(text) => match self.with_escapes_ended(raw) {
                Cow::Owned(mended) => crate::plain(&mended).into_owned().into(),
                Cow::Borrowed(_) => text.into(),
            },
            unchanged => unchanged,
        }
    }

    /// An escape sequence that was cut off takes the next letter for its end. Here it ends before any secret.
    pub fn with_escapes_ended<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        let bytes = raw.as_bytes();
        if !bytes.contains(&0x1b) {
            return raw.into();
        }
        let leaves_an_escape = |secret: &Span| {
            let from = secret.start.saturating_sub(LONGEST_ESCAPE);
            memchr::memrchr(0x1b, &bytes[from..secret.start]).is_some_and(|at| {
                let end = escape_end(bytes, from + at);
                secret.start < end && end < secret.end
            })
        };
        let starts =
            self.find_each(bytes).into_iter().filter(leaves_an_escape).map(|secret| secret.start..secret.start);
        replaced(raw, merged(starts.collect()), "\x1b[m")
    }

    /// Where the secrets are, in order and with overlaps merged.
    pub(crate) fn find(&self, text: &[u8]) -> Vec<Span> {
        merged(self.find_each(text))
    }

    fn find_each(&self, text: &[u8]) -> Vec<Span> {
        let mut spans = self.find_as_written(text, self.live.as_ref());
        // The search for live values passes over whole escape sequences by itself.
        let live = |reading| self.live.as_ref().filter(|_| reading != Reading::WithoutEscapes);
        uncoloured::find(text, |line, reading| self.find_as_written(line, live(reading)), &mut spans);
        spans
    }

    fn find_as_written(&self, text: &[u8], live: Option<&LiveValues>) -> Vec<Span> {
        let mut spans = Vec::new();
        if self.knows_shapes {
            shapes::find(text, &mut spans);
        }
        if let Some(live) = live {
            live.find(text, &mut spans);
        }
        if let Some(shortened) = &self.shortened {
            shortened.find(text, &mut spans);
        }
        self.find_patterns(text, &mut spans);
        spans
    }

    // Line by line, so that a match never depends on where a stream was split.
    fn find_patterns(&self, text: &[u8], spans: &mut Vec<Span>) {
        if self.patterns.is_empty() {
            return;
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
            let line = &text[start..end];
            for pattern in self.patterns.iter().filter(|pattern| pattern.is_match(line)) {
                let secrets = pattern.captures_iter(line).filter_map(|groups| groups.get(1).or(groups.get(0)));
                spans.extend(secrets.filter(|it| !it.is_empty()).map(|it| start + it.start()..start + it.end()));
            }
            start = end + 1;
        }
    }
}

fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

fn replaced<'a>(text: &'a str, spans: Vec<Span>, by: &str) -> Cow<'a, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for span in spans {
        masked.push_str(&text[copied..text.floor_char_boundary(span.start).max(copied)]);
        masked.push_str(by);
        copied = text.ceil_char_boundary(span.end);
    }
    Cow::Owned(masked + &text[copied..])
}
