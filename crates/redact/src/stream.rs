use std::io::{self, Write};

use crate::{MASK, Redactor, private_key};

/// A line is normally judged whole. One longer than this is cut, well behind its end.
const LONGEST_LINE: usize = 1 << 20;
/// How far back a secret that is still arriving may have begun.
const LOOK_BEHIND: usize = 32 * 1024;

/// Redacts what is written through it, however the writes are split. It holds back an unfinished line, and
/// whatever may be the start of a secret, until [`finish`](Self::finish).
pub struct RedactingWriter<'a, W: Write> {
    redactor: &'a Redactor,
    output: W,
    pending: Vec<u8>,
    /// The start of `pending` that is already written, and is kept so that its line is judged whole.
    written: usize,
    has_masked: bool,
}

impl Redactor {
    pub fn writer<W: Write>(&self, output: W) -> RedactingWriter<'_, W> {
        RedactingWriter { redactor: self, output, pending: Vec::new(), written: 0, has_masked: false }
    }
}

impl<W: Write> RedactingWriter<'_, W> {
    /// Writes what was held back.
    pub fn finish(mut self) -> io::Result<W> {
        self.release(self.pending.len(), self.pending.len())?;
        self.output.flush()?;
        Ok(self.output)
    }

    /// Finishes, and says whether there was any secret.
    pub fn found_secret(mut self) -> io::Result<bool> {
        self.release(self.pending.len(), self.pending.len()).map(|()| self.has_masked)
    }

    /// How much of `pending[..end]` no later input can turn into a secret.
    fn settled(&self, end: usize) -> usize {
        let text = &self.pending[..end];
        let live = self.redactor.live.as_ref().and_then(|live| {
            let recent = end.saturating_sub(live.longest() * 4 + 4096);
            live.unfinished(&text[recent..]).map(|at| recent + at)
        });
        live.into_iter().chain(private_key::unfinished(text)).fold(end, usize::min)
    }

    /// Judges `pending[..end]`, and writes it up to `cut` or to a secret that lies across `cut`.
    fn release(&mut self, end: usize, mut cut: usize) -> io::Result<()> {
        for span in self.redactor.find(&self.pending[..end]) {
            if span.start >= cut {
                break;
            }
            if span.end > cut && cut - span.start < LONGEST_LINE {
                cut = span.start;
                break;
            }
            if span.end > self.written {
                self.output.write_all(&self.pending[self.written..span.start.max(self.written)])?;
                self.output.write_all(MASK.as_bytes())?;
                (self.written, self.has_masked) = (span.end, true);
            }
        }
        let cut = cut.max(self.written);
        self.output.write_all(&self.pending[self.written..cut])?;

        let recent = cut.saturating_sub(LOOK_BEHIND);
        let line_start =
            memchr::memrchr2(b'\n', b'\r', &self.pending[recent..cut]).map_or(recent, |at| recent + at + 1);
        self.pending.drain(..line_start);
        self.written = cut - line_start;
        Ok(())
    }
}

impl<W: Write> Write for RedactingWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.pending.len();
        self.pending.extend_from_slice(bytes);
        let length = self.pending.len();
        if let Some(at) = memchr::memrchr2(b'\n', b'\r', bytes) {
            let end = before + at + 1;
            self.release(end, self.settled(end))?;
        } else if length / LONGEST_LINE > before / LONGEST_LINE {
            self.release(length, self.settled(length).min(length - LOOK_BEHIND))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
