//! Feeds reports to a collector, and turns what is wrong with them into faults.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};

use checkpost_findings::{Collector, ReadError, Report, limits};

use super::command::Ran;
use super::files::{Watched, Written};
use crate::config::{Check, Reading};

const OUTPUT: &str = "the command's output";

pub(super) fn read_reports(check: &Check, ran: &mut Ran, watched: &Watched, collector: &mut Collector<'_>) {
    let mut seen = HashSet::new();
    for glob in &check.reports {
        let tests_before = collector.test_count();
        let mut has_tests = false;
        for path in watched.paths(glob).map_err(|why| collector.fault(why)).unwrap_or_default() {
            match seen.insert(path.clone()).then(|| watched.open(&path)) {
                Some(Ok(Written { name, file, size })) => {
                    let read = Report::open(&name, file, size, collector.redactor)
                        .and_then(|report| read(check, report, collector));
                    has_tests |= noting_failure(&name, read, collector).unwrap_or(false);
                }
                Some(Err(why)) => collector.fault(why),
                None => {}
            }
        }
        if has_tests && !check.allow_empty {
            require_tests(&glob.0, tests_before, collector);
        }
    }
    if let Some(output) = ran.output.as_mut().filter(|_| check.reports.is_empty()) {
        let read = read_output(check, output, collector);
        if noting_failure(OUTPUT, read, collector) == Some(true) && !check.allow_empty {
            require_tests(OUTPUT, 0, collector);
        }
    }
}

/// Returns whether it is a test report.
fn read(check: &Check, report: Report<'_>, collector: &mut Collector<'_>) -> Result<bool, ReadError> {
    match (&check.pattern, check.format) {
        (Some(pattern), _) => collector.read_with_pattern(report, pattern).map(|()| false),
        (None, Some(Reading::Report(format))) => collector.read(report, format),
        (None, _) => report.recognise().and_then(|format| collector.read(report, format)),
    }
}

/// Standard output is the report. Compilers print their lines on either stream, so for those both are.
fn read_output(check: &Check, output: &mut [File; 2], collector: &mut Collector<'_>) -> Result<bool, ReadError> {
    let [stdout, stderr] = output.each_mut().map(|file| {
        file.rewind()?;
        let size = file.metadata()?.len();
        Report::open(OUTPUT, file, size, collector.redactor)
    });
    let (stdout, stderr) = (stdout?, stderr?);
    if check.pattern.is_some() {
        return read(check, stdout, collector).and_then(|_| read(check, stderr, collector));
    }
    let format = match check.format {
        Some(Reading::Report(format)) => format,
        _ => stdout
            .recognise()
            .or_else(|error| stderr.recognise().ok().filter(|it| it.name() == "lines").ok_or(error))?,
    };
    let has_tests = collector.read(stdout, format)?;
    if format.name() == "lines" {
        collector.read(stderr, format)?;
    }
    Ok(has_tests)
}

fn noting_failure<T>(name: &str, read: Result<T, ReadError>, collector: &mut Collector<'_>) -> Option<T> {
    read.inspect_err(|error| {
        collector.fault(format!("{name} {error}"));
        if let Some(words) = error.parser_says() {
            collector.explain(&format!("{name}: {words}"));
        }
    })
    .ok()
}

fn require_tests(name: &str, before: u64, collector: &mut Collector<'_>) {
    if collector.test_count() == before && !collector.has_failed_build() {
        collector.fault(format!("{name} has no tests: check the test command, or set `allow_empty = true`"));
    }
}

pub(super) fn read_metrics(check: &Check, watched: &Watched, collector: &mut Collector<'_>) {
    const LARGEST: u64 = 64 * 1024;
    let Some(glob) = &check.metrics else { return };
    let mut metrics = BTreeMap::new();
    let read = watched.paths(glob).and_then(|paths| {
        paths.iter().try_for_each(|path| {
            let Written { name, file, .. } = watched.open(path)?;
            let mut bytes = Vec::new();
            file.take(LARGEST).read_to_end(&mut bytes).map_err(|error| format!("{name} cannot be read: {error}"))?;
            let numbers: Option<BTreeMap<String, f64>> =
                serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok();
            numbers.map(|numbers| metrics.extend(numbers)).filter(|()| metrics.len() <= limits::METRICS).ok_or_else(
                || format!("{name} must be one JSON object of at most {} numbers, in at most 64 KiB", limits::METRICS),
            )
        })
    });
    match read {
        Ok(()) => metrics.into_iter().for_each(|(name, value)| collector.metric(name, value)),
        Err(why) => collector.fault(why),
    }
}
