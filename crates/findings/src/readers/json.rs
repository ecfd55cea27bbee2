//! Walks the outer levels of a JSON document, and hands each entry to serde as a borrowed slice.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{self, DeserializeOwned, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::input::{Input, LineError};
use super::{ReadError, Result};
use crate::limits;

pub(super) struct Json<'i, 's> {
    input: &'i mut Input<'s>,
    depth: usize,
}

/// An entry's text, and whatever follows it in the window.
pub(super) struct Entry<'a> {
    text: &'a str,
    depth: usize,
    length: usize,
}

pub(super) enum EntryError {
    Parser(serde_json::Error),
    TooDeep,
}

type EntryResult<T> = std::result::Result<T, EntryError>;

impl<'a> Entry<'a> {
    pub(super) fn parse<T: Deserialize<'a>>(&mut self) -> EntryResult<T> {
        let mut values = serde_json::Deserializer::from_str(self.text).into_iter();
        let parsed = values.next().unwrap_or_else(|| serde_json::from_str(""));
        self.length = if parsed.is_ok() { values.byte_offset() } else { self.text.len() };
        if is_too_deep(&self.text[..self.length], self.depth) {
            return Err(EntryError::TooDeep);
        }
        parsed.map_err(EntryError::Parser)
    }
}

impl<'i, 's> Json<'i, 's> {
    pub(super) fn new(input: &'i mut Input<'s>) -> Self {
        Self { input, depth: 0 }
    }

    /// Calls `each` for every top-level value: two tools may have written into one output.
    pub(super) fn documents(&mut self, mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while self.peek()?.is_some() {
            each(self)?;
        }
        Ok(())
    }

    /// The first byte of the next value.
    pub(super) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.input.rest();
            let start = rest.trim_ascii_start();
            let (first, blank) = (start.bytes().next(), rest.len() - start.len());
            self.input.advance(blank);
            if first.is_some() || !self.input.grow()? {
                return Ok(first);
            }
        }
    }

    /// `member` must consume the value of each key that it is given.
    pub(super) fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.container(b'{', b'}', |json| {
            let key: String = json.value()?;
            json.expect(b':')?;
            member(json, &key)
        })
    }

    /// `null` reads as an empty array, as Go writes one.
    pub(super) fn array(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.peek()? == Some(b'n') { self.value() } else { self.container(b'[', b']', item) }
    }

    /// Parses the next value through `using`, which is called again if the window did not hold it whole.
    pub(super) fn entry<T>(&mut self, mut using: impl FnMut(&mut Entry<'_>) -> EntryResult<T>) -> Result<T> {
        // A number that the window cuts short would parse, so a short window is filled first.
        const LONGEST_NUMBER: usize = 512;
        self.peek()?;
        if self.input.rest().len() < LONGEST_NUMBER {
            self.input.grow()?;
        }
        loop {
            let mut entry = Entry { text: self.input.rest(), depth: self.depth, length: 0 };
            let error = match using(&mut entry) {
                Ok(value) => {
                    let length = entry.length;
                    self.input.advance(length);
                    return Ok(value);
                }
                Err(EntryError::TooDeep) => return Err(ReadError::TooDeep),
                Err(EntryError::Parser(error)) => error,
            };
            if !error.is_eof() && (self.input.has_ended() || !is_at_end(&error, self.input.rest())) {
                let line = self.input.line() + error.line().saturating_sub(1) as u64;
                return Err(ReadError::Malformed { line, parser_says: without_position(&error) });
            }
            if !self.input.grow()? {
                return Err(self.input.cut_off());
            }
        }
    }

    pub(super) fn entries(&mut self, mut using: impl FnMut(&mut Entry<'_>) -> EntryResult<()>) -> Result<()> {
        self.array(|json| json.entry(&mut using))
    }

    pub(super) fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.entry(|entry| entry.parse())
    }

    /// Skips a value of any size in flat memory.
    pub(super) fn skip(&mut self) -> Result<()> {
        match self.peek()? {
            Some(b'{') => self.object(|json, _| json.skip()),
            Some(b'[') => self.array(|json| json.value().map(|IgnoredAny| ())),
            _ => self.value().map(|IgnoredAny| ()),
        }
    }

    fn container(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > limits::NESTING {
            return Err(ReadError::TooDeep);
        }
        let mut is_first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            item(self)?;
        }
        self.depth -= 1;
        self.expect(close)
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        match self.peek()? {
            Some(byte) if byte == wanted => {
                self.input.advance(1);
                Ok(())
            }
            Some(_) => Err(self.input.malformed(format_args!("expected `{}`", char::from(wanted)))),
            None => Err(self.input.cut_off()),
        }
    }
}

/// One line of a JSON Lines report.
pub(super) fn parse_line<'a, T: Deserialize<'a>>(line: &'a str) -> std::result::Result<T, LineError> {
    if nests_too_deep(line) {
        return Err(LineError::TooDeep);
    }
    let mut deserializer = serde_json::Deserializer::from_str(line);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(|error| LineError::Malformed(without_position(&error)))
}

/// serde_json calls a skipped number that the input cuts short invalid, not unfinished.
fn is_at_end(error: &serde_json::Error, text: &str) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    error.line() > text.matches('\n').count() && error.column() >= last_line.len()
}

fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(words, _)| words).to_owned()
}

/// Whether a JSON document nests deeper than [`limits::NESTING`].
pub fn nests_too_deep(json: &str) -> bool {
    is_too_deep(json, 0)
}

/// Whether the value that starts `text`, at `depth`, passes the limit. Counting brackets settles nearly every case.
fn is_too_deep(text: &str, mut depth: usize) -> bool {
    let room = limits::NESTING - depth;
    if text.len() <= room || text.bytes().map(|byte| u32::from(byte | 0x20 == b'{')).sum::<u32>() as usize <= room {
        return false;
    }
    let (start, mut rest) = (depth, text.as_bytes());
    while let Some(byte) = rest.split_off_first() {
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' if depth == limits::NESTING => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= start + 1 => return false,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// `rest` starts inside a string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// A string that is borrowed where it can be. `null` reads as empty, and a number as its digits.
#[derive(Clone, Default)]
pub(super) struct Str<'a>(Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(StrVisitor).map(Str)
    }
}

struct StrVisitor;

impl<'de> Visitor<'de> for StrVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> std::result::Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> std::result::Result<Self::Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_unit<E: de::Error>(self) -> std::result::Result<Self::Value, E> {
        Ok("".into())
    }
}

/// A line or a column, also written as `3.0` or `"3"`. Missing or `null`, it is 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Number(pub(super) i64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Number)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> std::result::Result<i64, E> {
        Ok(number.try_into().unwrap_or_default())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> std::result::Result<i64, E> {
        Ok(number)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> std::result::Result<i64, E> {
        Ok(number as i64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<i64, E> {
        text.trim().parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }

    fn visit_unit<E: de::Error>(self) -> std::result::Result<i64, E> {
        Ok(0)
    }
}

/// A member that is parsed only if it is wanted, and whose faults spoil nothing else.
#[derive(Default, Deserialize)]
#[serde(transparent, bound = "'de: 'a")]
pub(super) struct Deferred<'a>(Option<&'a RawValue>);

impl Deferred<'_> {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }
}

/// For a member that some tools write as `null`.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
