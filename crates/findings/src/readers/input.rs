//! A window that slides over a report's text.

use std::io::{self, BufRead, Read};

use checkpost_redact::{Redactor, escape_length};
use encoding_rs::{Decoder, UTF_8};

use super::{ReadError, Result};
use crate::limits;

const CHUNK: usize = 128 * 1024;
/// How much of a report its format is recognised from.
const HEAD: usize = 256 * 1024;
/// More than an escape sequence can have, and enough after it to know a secret.
const LOOK_AHEAD: usize = 4096;

/// Always valid UTF-8, whatever the report's byte-order mark says, and without colour codes.
pub(super) struct Input<'a> {
    source: Box<dyn Read + 'a>,
    redactor: &'a Redactor,
    decoder: Decoder,
    raw: Vec<u8>,
    window: String,
    position: usize,
    /// From an escape sequence so near the end of what was read that it, or a secret in it, may go on.
    held: String,
    ended: bool,
    bytes_read: u64,
    lines_passed: u64,
    /// What the XML parser has taken into its own buffer since its last event.
    entry_bytes: usize,
}

impl<'a> Input<'a> {
    pub(super) fn open(source: Box<dyn Read + 'a>, redactor: &'a Redactor) -> Result<Self> {
        let mut input = Self {
            source,
            redactor,
            decoder: UTF_8.new_decoder(),
            raw: Vec::new(),
            window: String::new(),
            position: 0,
            held: String::new(),
            ended: false,
            bytes_read: 0,
            lines_passed: 0,
            entry_bytes: 0,
        };
        input.skip_preamble()?;
        while input.rest().len() < HEAD && input.grow()? {}
        Ok(input)
    }

    /// Blank lines, and the lines with which `npm run` announces a script.
    fn skip_preamble(&mut self) -> Result<()> {
        loop {
            match self.rest().split_once('\n') {
                Some((line, _)) if line.trim().is_empty() || line.starts_with("> ") => self.position += line.len() + 1,
                Some(_) => return Ok(()),
                None if !self.rest().trim().is_empty() => return Ok(()),
                None if self.ended => break,
                None => drop(self.grow()?),
            }
        }
        self.position = self.window.len();
        Ok(())
    }

    pub(super) fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    /// Reads more, at least doubling a large unread part so that retried parses stay linear. False at the end.
    pub(super) fn grow(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        self.lines_passed = self.line() - 1;
        self.window.drain(..self.position);
        self.position = 0;
        if self.window.len() >= limits::ENTRY_BYTES {
            return Err(ReadError::EntryTooLarge);
        }

        let wanted = CHUNK.max(self.window.len());
        self.raw.clear();
        self.raw.reserve(wanted);
        self.bytes_read += self.source.by_ref().take(wanted as u64).read_to_end(&mut self.raw)? as u64;
        if self.bytes_read > limits::REPORT_BYTES {
            return Err(ReadError::TooLarge);
        }
        self.ended = self.raw.len() < wanted;
        let start = self.window.len();
        self.window.extend(self.held.drain(..));
        self.window.reserve(self.decoder.max_utf8_buffer_length(self.raw.len()).ok_or(ReadError::EntryTooLarge)?);
        let _ = self.decoder.decode_to_string(&self.raw, &mut self.window, self.ended);
        self.remove_escapes(start);
        Ok(true)
    }

    fn remove_escapes(&mut self, from: usize) {
        let Some(first) = memchr::memchr(0x1b, &self.window.as_bytes()[from..]) else { return };
        let coloured = self.window.split_off(from + first);
        let coloured = self.redactor.with_escapes_ended(&coloured);
        let mut rest = &*coloured;
        while let Some(at) = memchr::memchr(0x1b, rest.as_bytes()) {
            self.window.push_str(&rest[..at]);
            if !self.ended && rest.len() - at < LOOK_AHEAD {
                return self.held.push_str(&rest[at..]);
            }
            rest = &rest[at + escape_length(&rest.as_bytes()[at..]).unwrap_or(1)..];
        }
        self.window.push_str(rest);
    }

    /// The number of the line that is read next.
    pub(super) fn line(&self) -> u64 {
        self.lines_passed + memchr::memchr_iter(b'\n', &self.window.as_bytes()[..self.position]).count() as u64 + 1
    }

    pub(super) fn malformed(&self, parser_says: impl ToString) -> ReadError {
        ReadError::Malformed { line: self.line(), parser_says: parser_says.to_string() }
    }

    pub(super) fn cut_off(&self) -> ReadError {
        ReadError::CutOff { line: self.line() + self.rest().trim_end().matches('\n').count() as u64 }
    }

    /// Calls `each` with every line, without its ending. An error of its own makes that line a malformed one.
    pub(super) fn lines(&mut self, mut each: impl FnMut(&str) -> std::result::Result<(), LineError>) -> Result<()> {
        loop {
            let length = match memchr::memchr(b'\n', self.rest().as_bytes()) {
                Some(at) => at + 1,
                None if self.grow()? => continue,
                None if self.rest().is_empty() => return Ok(()),
                None => self.rest().len(),
            };
            let line = &self.rest()[..length];
            // A progress display goes back over its line, and what follows is then a line of its own.
            match line.trim_end_matches(['\n', '\r']).split('\r').try_for_each(&mut each) {
                Ok(()) => self.position += length,
                Err(LineError::TooDeep) => return Err(ReadError::TooDeep),
                Err(LineError::Malformed(_)) if !line.ends_with('\n') => return Err(self.cut_off()),
                Err(LineError::Malformed(why)) => return Err(self.malformed(why)),
            }
        }
    }

    /// Passes over everything before the next `byte`, in flat memory.
    pub(super) fn skip_to(&mut self, byte: u8) -> Result<()> {
        loop {
            let found = memchr::memchr(byte, &self.window.as_bytes()[self.position..]);
            self.position = found.map_or(self.window.len(), |at| self.position + at);
            if found.is_some() || !self.grow()? {
                return Ok(());
            }
        }
    }

    pub(super) fn start_entry(&mut self) {
        self.entry_bytes = 0;
    }
}

pub(super) enum LineError {
    Malformed(String),
    TooDeep,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Input<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.window.len() && !self.ended {
            let grown =
                if self.entry_bytes > limits::ENTRY_BYTES { Err(ReadError::EntryTooLarge) } else { self.grow() };
            grown.map_err(io::Error::other)?;
        }
        Ok(&self.window.as_bytes()[self.position..])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.position += bytes;
        self.entry_bytes += bytes;
    }
}
