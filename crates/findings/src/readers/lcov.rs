//! LCOV's trace files.

use super::input::{Input, LineError};
use super::{ReadError, Reader, Result};
use crate::Collector;

pub(super) const READER: Reader = Reader {
    name: "lcov",
    may_be_empty: false,
    recognises: |head| head.has_line(|line| line.starts_with("SF:")),
    read,
};

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let (mut file, mut lines, mut has_records) = (None::<String>, Vec::new(), false);
    input.lines(|line| {
        if let Some(data) = line.strip_prefix("DA:") {
            lines.push(line_data(data).ok_or_else(|| LineError::Malformed("expected DA:LINE,HITS".into()))?);
        } else if line.starts_with("SF:") || line.trim() == "end_of_record" {
            if let Some(file) = file.take() {
                collector.cover(&file, lines.drain(..));
            }
            file = line.strip_prefix("SF:").map(String::from);
            has_records |= file.is_some();
        }
        Ok(())
    })?;
    match file {
        Some(_) => Err(input.cut_off()),
        None if has_records => Ok(()),
        None => Err(ReadError::NotA("LCOV")),
    }
}

/// A count can be too large for any integer, or be written with an exponent.
fn line_data(data: &str) -> Option<(u32, bool)> {
    let (line, rest) = data.split_once(',')?;
    let hits = rest.split(',').next()?.trim();
    let hit = hits.parse::<u64>().map(|hits| hits > 0).or_else(|_| hits.parse::<f64>().map(|hits| hits > 0.0));
    Some((line.parse().ok()?, hit.ok()?))
}
