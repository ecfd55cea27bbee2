//! How a report was saved, and how its bytes arrive, change nothing.

use std::io::{self, Read};
use std::path::Path;

use proptest::prelude::*;

use crate::samples::SAMPLES;
use crate::{ROOT, read, seeded, try_read};

/// The readers' window is refilled at multiples of this.
const CHUNK: usize = 128 * 1024;

struct Trickle<'a> {
    rest: &'a [u8],
    size: usize,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.rest).take(self.size as u64).read(buffer)
    }
}

fn encoded(text: &str, encoding: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn marks_line_endings_colours_and_splits_change_nothing(
        (report, _) in prop::sample::select(SAMPLES),
        encoding in 0..4u8,
        crlf: bool,
        colours in prop::collection::vec(any::<prop::sample::Index>(), 0..4),
        size in 1..5000usize,
    ) {
        let mut pieces: Vec<String> = report.chars().map(String::from).collect();
        for index in colours {
            index.get_mut(&mut pieces).insert_str(0, "\x1b[1;31m");
        }
        let text = if crlf { pieces.concat().replace('\n', "\r\n") } else { pieces.concat() };
        let bytes = encoded(&text, encoding);
        prop_assert_eq!(try_read(Path::new(ROOT), "", Trickle { rest: &bytes, size }).unwrap(), read(report));
    }

    #[test]
    fn the_windows_edge_may_fall_anywhere(
        (report, _) in prop::sample::select(SAMPLES),
        edge: prop::sample::Index,
    ) {
        // Past the part that is read ahead, and after the first line, so that the format is still recognised.
        let (first, rest) = report.split_once('\n').unwrap();
        let blank = " ".repeat(3 * CHUNK - first.len() - 1 - edge.index(rest.len()));
        let padded = format!("{first}{blank}\n{rest}");
        let whole = read(report);
        let format = whole.checks[0].id.parse().unwrap();
        prop_assert_eq!(crate::read_as(Path::new(ROOT), "", padded.as_bytes(), Some(format)).unwrap(), whole);
    }
}
