//! The text that Rust's test harness prints.

use indexmap::IndexMap;

use super::input::Input;
use super::{ReadError, Reader, Result, leading_number, trace};
use crate::collector::{Region, clipped};
use crate::{Collector, TestCounts};

pub(super) const READER: Reader = Reader {
    name: "libtest",
    may_be_empty: false,
    recognises: |head| head.has_line(|line| announced(line).is_some()),
    read,
};

const LONGEST_OUTPUT: usize = 32 * 1024;

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let mut libtest = Libtest::default();
    input.lines(|line| {
        libtest.line(line, collector);
        Ok(())
    })?;
    libtest.finish(collector);
    if libtest.has_run { Ok(()) } else { Err(ReadError::NotA("libtest")) }
}

fn announced(line: &str) -> Option<u64> {
    let (count, rest) = leading_number(line.strip_prefix("running ")?)?;
    matches!(rest.trim_end(), " test" | " tests").then_some(count as u64)
}

#[derive(Default)]
pub(super) struct Libtest {
    binary: Option<Binary>,
    has_run: bool,
}

#[derive(Default)]
struct Binary {
    announced: u64,
    seen: TestCounts,
    /// With each, what it printed.
    failed: IndexMap<String, String>,
    /// Past `failures:`, lines are what tests printed, and may look like anything.
    in_failures: bool,
    /// Past `successes:`, which `--show-output` adds.
    in_successes: bool,
    printing: Option<usize>,
    /// The names under the latest `failures:`.
    listed: Option<Vec<String>>,
}

impl Libtest {
    pub(super) fn is_running(&self) -> bool {
        self.binary.is_some()
    }

    pub(super) fn line(&mut self, line: &str, collector: &mut Collector<'_>) {
        let line = line.trim_end();
        let in_output = self.binary.as_ref().is_some_and(|binary| binary.in_failures || binary.in_successes);
        if let Some(announced) = announced(line).filter(|_| !in_output) {
            self.finish(collector);
            (self.binary, self.has_run) = (Some(Binary { announced, ..Binary::default() }), true);
            collector.tests();
        } else if let Some(binary) = &mut self.binary {
            match summary(line).filter(|(counts, measured)| !in_output || counts.total() + measured == binary.announced) {
                Some((counts, _)) => self.binary.take().into_iter().for_each(|binary| binary.end(counts, collector)),
                None => binary.line(line),
            }
        }
    }

    pub(super) fn finish(&mut self, collector: &mut Collector<'_>) {
        if let Some(binary) = self.binary.take() {
            collector.tool_failed("is cut off: a test binary crashed or was killed before its summary", "");
            binary.end(TestCounts::default(), collector);
        }
    }
}

/// The counts of a `test result:` line, and how many benchmarks it measured.
fn summary(line: &str) -> Option<(TestCounts, u64)> {
    let (_, counts) = line.strip_prefix("test result: ")?.split_once(". ")?;
    let mut counts = counts.split("; ").map(|part| leading_number(part).map(|(count, _)| count as u32 as u64));
    let (passed, failed, skipped) = (counts.next()??, counts.next()??, counts.next()??);
    Some((TestCounts { passed, failed, skipped, flaky: 0 }, counts.next().flatten().unwrap_or(0)))
}

impl Binary {
    fn line(&mut self, line: &str) {
        if line == "failures:" {
            (self.in_failures, self.listed, self.printing) = (true, Some(Vec::new()), None);
        } else if self.in_failures {
            self.failure_line(line);
        } else if line == "successes:" {
            self.in_successes = true;
        } else if self.in_successes {
        } else if let Some((name, outcome)) = line.strip_prefix("test ").and_then(|it| it.rsplit_once(" ... ")) {
            match outcome.split([' ', ',']).next() {
                Some("ok") => self.seen.passed += 1,
                Some("ignored") => self.seen.skipped += 1,
                Some("FAILED") => drop(self.failed.entry(without_mode(name).to_owned()).or_default()),
                _ => {}
            }
        }
    }

    fn failure_line(&mut self, line: &str) {
        if let Some(name) = line.strip_prefix("---- ").and_then(|it| it.strip_suffix(" stdout ----")) {
            let entry = self.failed.entry(name.to_owned());
            (self.printing, self.listed) = (Some(entry.index()), None);
            entry.or_default();
        } else if let Some(listed) = &mut self.listed {
            listed.extend(line.strip_prefix("    ").map(String::from));
        } else if let Some(output) = self.printing.map(|index| &mut self.failed[index]) {
            // The panic comes last, so the beginning makes room.
            if output.len() > LONGEST_OUTPUT && !output.contains(" panicked at ") {
                output.clear();
            }
            if output.len() <= LONGEST_OUTPUT * 2 {
                output.extend([clipped(line, LONGEST_OUTPUT), "\n"]);
            }
        }
    }

    fn end(mut self, summary: TestCounts, collector: &mut Collector<'_>) {
        // The closing list is the harness's own word on which tests failed.
        if let Some(listed) = self.listed.take().filter(|listed| listed.len() as u64 == summary.failed) {
            self.failed = listed.into_iter().map(|name| self.failed.swap_remove_entry(&name).unwrap_or((name, String::new()))).collect();
        }
        // `--quiet` prints a dot for each test, and `--nocapture` puts output between a name and its outcome.
        collector.tests().passed += self.seen.passed.max(summary.passed);
        collector.tests().skipped += self.seen.skipped.max(summary.skipped);
        if self.failed.is_empty() {
            collector.reconcile("failures", summary.failed, 0);
        }
        for (name, output) in &self.failed {
            let line_at = |start: &str| output.match_indices(start).map(|it| it.0).find(|at| *at == 0 || output[..*at].ends_with('\n'));
            // An earlier panic may have been caught. One that only passes another thread's on says nothing itself.
            let starts = output.rmatch_indices("thread '").map(|it| it.0).filter(|at| *at == 0 || output[..*at].ends_with('\n'));
            let says_why = |panic: &&str| panic.contains(" panicked at ") && !panic.lines().nth(1).is_some_and(|it| it.ends_with("Any { .. }") || it == "a scoped thread panicked");
            let panic = starts.map(|at| &output[at..]).find(says_why);
            let returned = || line_at("Error: ").or(line_at("note: test did not panic")).map(|at| &output[at..]);
            let message = panic.map(trace::without_location).or_else(returned).unwrap_or_default();
            // A doctest is named `src/lib.rs - item (line 3)`, and its line moves.
            let doctest = name.rsplit_once(" (line ").and_then(|(item, line)| Some((item, item.split_once(" - ")?.0, leading_number(line)?.0)));
            let (name, place) = match doctest {
                Some((item, path, line)) => (item, collector.place(path, Region::new(line, 0, 0))),
                None => (name.as_str(), trace::locate(collector, panic.unwrap_or_default(), None).unwrap_or_default()),
            };
            collector.test_failed(name, message, place, output);
        }
    }
}

fn without_mode(name: &str) -> &str {
    [" - should panic", " - compile fail", " - compile"].iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name)
}
