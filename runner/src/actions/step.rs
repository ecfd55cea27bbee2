//! The step's annotations, summary and outputs. They are written once, at the end, however the run went.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use checkpost_findings::render::{Markdown, code};
use checkpost_findings::{Decision, Outcome, RunResult};
use checkpost_github::limits::STEP_SUMMARY_BYTES;
use checkpost_protocol::{Suite, random_hex};

use super::annotations::annotations;
use super::{Job, Level, variable};
use crate::output::{OutputFile, explained, unless_closed};

pub(crate) struct Step<'a> {
    pub(crate) job: &'a Job,
    pub(crate) suite: Suite,
    /// Otherwise standard output holds a document, and commands go to standard error.
    owns_stdout: bool,
    messages: Vec<(Level, String)>,
    outcome: Option<Outcome>,
    run_url: Option<String>,
}

impl<'a> Step<'a> {
    pub(crate) fn new(job: &'a Job, suite: Suite, owns_stdout: bool) -> Self {
        Self { job, suite, owns_stdout, messages: Vec::new(), outcome: None, run_url: None }
    }

    pub(crate) fn say(&mut self, level: Level, text: &str) {
        self.messages.push((level, text.to_owned()));
    }

    pub(crate) fn show(&mut self, outcome: Outcome, run_url: Option<String>) {
        let is_dirty = outcome.result.commit.as_ref().is_some_and(|commit| commit.dirty);
        if is_dirty && run_url.is_some() && self.job.event_name == "push" {
            let text = "This run is no baseline, because an earlier step changed the checkout. Have git ignore what that step writes.";
            self.say(Level::Warning, text);
        }
        (self.outcome, self.run_url) = (Some(outcome), run_url);
    }

    /// Hands `ending` back, unless the step's own files cannot be written.
    pub(crate) fn finish(mut self, ending: anyhow::Result<Decision>) -> anyhow::Result<Decision> {
        if let Err(error) = &ending {
            self.messages.insert(0, (Level::Error, explained(error).to_string()));
        }
        let commands = annotations(&self.messages, self.outcome.as_ref().map(|outcome| &outcome.result));
        let mut log: Box<dyn Write> = if self.owns_stdout { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
        unless_closed(log.write_all(commands.as_bytes()))?;
        append("GITHUB_STEP_SUMMARY", |used| Ok(self.summary(STEP_SUMMARY_BYTES.saturating_sub(used))))?;
        append("GITHUB_OUTPUT", |_| self.outputs(*ending.as_ref().unwrap_or(&Decision::Error)))?;
        ending
    }

    /// GitHub drops a summary that is too large, and a check may have used some of the room.
    fn summary(&self, room: usize) -> String {
        let mut closing = self.run_url.as_deref().map(run_link).unwrap_or_default();
        closing.extend(self.messages.iter().map(|(_, text)| format!("\n> {}\n", code(text))));
        let page = match &self.outcome {
            Some(Outcome { result, local, .. }) => {
                Markdown { result, local: Some(local), most_bytes: room.saturating_sub(closing.len() + 1) }.render()
            }
            None => "## ⚠️ Checkpost: could not tell\n".into(),
        };
        Some(format!("\n{page}{closing}")).filter(|page| page.len() <= room).unwrap_or_default()
    }

    fn outputs(&self, decision: Decision) -> anyhow::Result<String> {
        let mut outputs = vec![("decision", decision.to_string())];
        outputs.extend(self.run_url.clone().map(|url| ("run-url", url)));
        if let Some(outcome) = &self.outcome {
            let folder = variable("RUNNER_TEMP").map_or_else(std::env::temp_dir, PathBuf::from);
            let path = folder.join(format!("checkpost-{}.json", random_hex::<6>()));
            OutputFile::json(path.clone()).write(outcome)?;
            outputs.push(("result-file", path.display().to_string()));
            outputs.extend(numbers(&outcome.result));
        }
        let end = random_hex::<16>();
        Ok(outputs.iter().map(|(name, value)| format!("{name}<<{end}\n{value}\n{end}\n")).collect())
    }
}

pub(super) fn run_link(url: &str) -> String {
    format!("\n[The whole run](<{url}>)\n")
}

fn numbers(result: &RunResult) -> impl Iterator<Item = (&'static str, String)> {
    let (counts, baseline) = (result.counts, result.baseline.as_ref());
    let counts = [
        ("errors", Some(counts.error)),
        ("warnings", Some(counts.warning)),
        ("notes", Some(counts.note)),
        ("new", baseline.map(|it| it.new)),
        ("fixed", baseline.map(|it| it.fixed)),
        ("tests-passed", result.tests.map(|it| it.passed)),
        ("tests-failed", result.tests.map(|it| it.failed)),
    ];
    let coverage = result.coverage.and_then(|it| it.percent()).map(|percent| ("coverage", percent.to_string()));
    counts.into_iter().filter_map(|(name, count)| Some((name, count?.to_string()))).chain(coverage)
}

/// Adds to the file that a variable names, if it is here. `text` is told how many bytes it already has.
fn append(name: &str, text: impl FnOnce(usize) -> anyhow::Result<String>) -> anyhow::Result<()> {
    let Some(path) =
        variable(name).map(PathBuf::from).filter(|path| path.parent().is_some_and(|it| it.join(".").is_dir()))
    else {
        return Ok(());
    };
    let text = text(fs::metadata(&path).map_or(0, |file| file.len() as usize))?;
    let file = OpenOptions::new().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write the file that {name} names"))
}
