//! Feeds reports to a collector, and turns what is wrong with them into faults.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpost_findings::{CheckOutcome, CheckRules, Collector, Ending, Format, Judge, ReadError, Report, limits};

use super::command::Ran;
use super::files::{self, Watched, Written};
use crate::config::{Check, Glob, Reading};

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

/// A report that no check made.
pub(crate) struct ExistingReport {
    pub(crate) path: PathBuf,
    name: String,
    /// Of the reports in one group, at least one must have a test.
    group: usize,
}

impl ExistingReport {
    pub(crate) fn named(paths: &[PathBuf]) -> Vec<Self> {
        let report =
            |(group, path): (usize, &PathBuf)| Self { path: path.clone(), name: path.display().to_string(), group };
        paths.iter().enumerate().map(report).collect()
    }

    /// A path that is typed outside the checkout is taken as meant. One that a link takes there is not.
    pub(crate) fn matching(root: &Path, folder: &Path, globs: &[Glob]) -> anyhow::Result<Vec<Self>> {
        let mut reports = BTreeMap::new();
        for (group, glob) in globs.iter().enumerate() {
            let paths = files::matching(folder, glob);
            anyhow::ensure!(!paths.is_empty(), "no file matches `{}` in {}", glob.0, folder.display());
            for path in paths {
                let name = path.strip_prefix(folder).unwrap_or(&path).display().to_string();
                if path.starts_with(root) && !glob.0.starts_with("../") {
                    files::open_inside(root, &path).map_err(|why| anyhow::anyhow!("{name} {why}"))?;
                }
                reports.insert(path.clone(), Self { path, name, group });
            }
        }
        Ok(reports.into_values().collect())
    }

    fn open<'a>(&self, judge: &'a Judge) -> Result<Report<'a>, ReadError> {
        if self.path == Path::new("-") {
            return Report::open("standard input", std::io::stdin(), 0, &judge.redactor);
        }
        let file = File::open(&self.path)?;
        let size = file.metadata()?.len();
        Report::open(&self.name, file, size, &judge.redactor)
    }
}

/// Reports of one format make one check, named for the format, so that a file's name does not change fingerprints.
pub(crate) fn judge_existing<'a>(
    judge: &Judge,
    rules: &CheckRules,
    reports: &[ExistingReport],
    from: Option<Format>,
    new_collector: impl Fn() -> Collector<'a>,
) -> anyhow::Result<Vec<CheckOutcome>> {
    let mut collectors = BTreeMap::new();
    // For each group of test reports: where to note a fault, and whether it had a test.
    let mut groups = BTreeMap::new();
    for existing in reports {
        let read = existing.open(judge).and_then(|report| {
            let format = from.map_or_else(|| report.recognise(), Ok)?;
            let collector = collectors.entry(format.name()).or_insert_with(&new_collector);
            let before = collector.test_count();
            if collector.read(report, format)? {
                let has_tests = collector.test_count() > before || collector.has_failed_build();
                groups.entry(existing.group).or_insert((format.name(), &existing.name, false)).2 |= has_tests;
            }
            Ok(())
        });
        read.map_err(|error| {
            let words = error.parser_says().map(|words| format!(" ({words})")).unwrap_or_default();
            anyhow::anyhow!("{} {error}{words}", existing.name)
        })?;
    }
    for (format, name, _) in groups.into_values().filter(|(_, _, has_tests)| !has_tests) {
        collectors.entry(format).and_modify(|collector| collector.fault(format!("{name} has no tests")));
    }
    Ok(collectors
        .into_iter()
        .map(|(id, it)| judge.check(id, rules, &Ending::ReportsOnly, Duration::ZERO, it))
        .collect())
}
