//! Reports that no check made, for `normalize` and `check --report`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpost_findings::{CheckOutcome, CheckRules, Collector, Ending, Format, Judge, ReadError, Report};

use super::files;
use crate::config::Glob;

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
