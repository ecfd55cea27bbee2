use foldhash::HashMap;

use crate::Coverage;

/// Line coverage by file. A line counts once, however many records, methods or reports name it.
#[derive(Debug, Default)]
pub(crate) struct CoveredLines {
    files: HashMap<String, FileLines>,
    /// From reports that give totals and no lines.
    pub(crate) unlisted: Coverage,
}

#[derive(Debug, Default)]
struct FileLines {
    /// Each line's number, doubled, plus one if it was missed: sorted, a hit comes before a miss.
    lines: Vec<u32>,
    distinct: usize,
}

impl FileLines {
    fn compact(&mut self) {
        self.lines.sort();
        self.lines.dedup_by_key(|line| *line >> 1);
        self.distinct = self.lines.len();
    }

    fn extend(&mut self, lines: impl IntoIterator<Item = u32>) {
        self.lines.extend(lines);
        if self.lines.len() > self.distinct * 2 {
            self.compact();
        }
    }
}

impl CoveredLines {
    pub(crate) fn add(&mut self, file: String, lines: impl IntoIterator<Item = (u32, bool)>) {
        self.files.entry(file).or_default().extend(lines.into_iter().map(|(line, hit)| line << 1 | u32::from(!hit)));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (file, lines) in other.files {
            self.files.entry(file).or_default().extend(lines.lines);
        }
        self.unlisted.lines_hit += other.unlisted.lines_hit;
        self.unlisted.lines_total += other.unlisted.lines_total;
    }

    pub(crate) fn total(&mut self) -> Coverage {
        let mut total = self.unlisted;
        for file in self.files.values_mut() {
            file.compact();
            total.lines_total += file.lines.len() as u64;
            total.lines_hit += file.lines.iter().filter(|line| *line & 1 == 0).count() as u64;
        }
        total
    }
}
