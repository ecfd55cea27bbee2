mod upload;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use checkpost_findings::{Baseline, Decision, Format, Outcome, RESULT_SCHEMA, RunResult};
use checkpost_protocol::{Lease, Stage};
use tokio_util::sync::CancellationToken;

use self::upload::UploadOptions;
pub(super) use self::upload::{TargetOptions, Uploader};
use crate::actions::{Job, Level, Step};
use crate::artifacts;
use crate::checks::{self, Comparison, Execution, Progress, Project};
use crate::config::{Config, Glob};
use crate::output::{self, OutputFile, OutputFormat, explained};
use crate::server::Patience;
use crate::signals::Signals;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    check: CheckOptions,
    /// What to print; `json` is exactly what --upload sends
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
    /// Also write a format to a file
    #[arg(long, value_name = "FORMAT=PATH")]
    output: Vec<OutputFile>,
    #[command(flatten)]
    upload: UploadOptions,
}

#[derive(Default, clap::Args)]
pub(super) struct CheckOptions {
    /// The folder that holds checkpost.toml
    #[arg(default_value = ".")]
    pub(super) dir: PathBuf,
    /// Read these reports, relative to DIR, and run nothing
    #[arg(long, value_name = "GLOB")]
    report: Vec<Glob>,
    /// The format of those reports [default: recognised from the content]
    #[arg(long, value_name = "FORMAT", requires = "report")]
    from: Option<Format>,
    /// The branch or commit to compare with [default: in GitHub Actions, from the event]
    #[arg(long, env = "CHECKPOST_BASE", value_name = "REF")]
    base: Option<String>,
    /// An earlier result, from `--format json`, to tell new findings by
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How many checks to run at a time [default: the number of cores, and at least 8]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// In GitHub Actions: keep one comment on the pull request, and suggest the tools' fixes
    #[arg(long)]
    comment: bool,
    /// Upload the result, and no artifacts
    #[arg(long)]
    metadata_only: bool,
}

pub(super) struct Checked {
    pub(super) outcome: Outcome,
    /// The lease that the result was accepted under, if an upload was asked for.
    pub(super) upload: Option<anyhow::Result<Lease>>,
    /// The result's JSON, if it was sent.
    sent: Option<Vec<u8>>,
    execution: Arc<Execution>,
}

pub(super) async fn run(options: Options) -> anyhow::Result<Decision> {
    let job = Job::from_environment()?;
    let mut step = job.as_ref().map(|job| {
        let suite = options.upload.suite().unwrap_or_else(|| job.suite(&options.check.dir, &options.check.report));
        Step::new(job, suite, options.format == OutputFormat::Text)
    });
    let decision = check_and_report(&options, step.as_mut()).await;
    match step {
        Some(step) => step.finish(decision),
        None => decision,
    }
}

async fn check_and_report<'a>(options: &'a Options, mut step: Option<&mut Step<'a>>) -> anyhow::Result<Decision> {
    let job = step.as_ref().map(|step| step.job);
    ensure!(job.is_some() || !options.check.comment, "--comment works only in GitHub Actions");
    let uploader = options.upload.uploader(step.as_deref_mut())?;
    let checked = check(&options.check, uploader, job).await;
    if let (Err(_), Some(step), true) = (&checked, &mut step, options.check.comment) {
        step.comment_on_error().await;
    }
    let Checked { outcome, upload, sent, execution } = checked?;
    match sent.filter(|_| options.format == OutputFormat::Json) {
        Some(json) => output::print_json(&json)?,
        None => options.format.print(&outcome)?,
    }
    options.output.iter().try_for_each(|file| file.write(&outcome))?;

    let upload = upload.transpose().context("the upload failed");
    let run_url = upload.as_ref().ok().and_then(|lease| Some(lease.as_ref()?.run_url.clone()));
    run_url.iter().for_each(|url| eprintln!("Uploaded: {url}"));
    if let Some(step) = &mut step {
        if options.check.comment {
            step.comment(&outcome, Some(&execution), run_url.as_deref()).await;
        }
        if let (Err(error), true) = (&upload, options.upload.upload_optional) {
            step.say(Level::Warning, &explained(error));
        }
    }
    let decision = outcome.result.decision;
    match step {
        Some(step) => step.show(outcome, run_url),
        // The process is about to end, and freeing many findings takes a while.
        None => std::mem::forget(outcome),
    }
    match upload {
        Err(error) if !options.upload.upload_optional => return Err(error),
        Err(error) if job.is_none() => eprintln!("warning: {}", &*explained(&error)),
        _ => {}
    }
    Ok(decision)
}

/// A server that cannot be reached keeps no check from running: its error comes back beside the outcome.
pub(super) async fn check(
    options: &CheckOptions,
    uploader: Option<Uploader<'_>>,
    job: Option<&Job>,
) -> anyhow::Result<Checked> {
    let config =
        if options.report.is_empty() { Config::required_in(&options.dir)? } else { Config::optional_in(&options.dir)? };
    let mut secrets = config.secrets();
    let mut project = Project::open(&options.dir, config, &options.report).await?;
    if job.zip(project.commit.as_ref()).is_some_and(|(job, commit)| job.has_checked_out_the_base(&commit.id)) {
        bail!(
            "a pull_request_target job checks out the base, so its verdict would not be the pull request's: run on `pull_request`"
        );
    }
    let base = options.base.clone().filter(|base| !base.is_empty());

    let mut held = match &uploader {
        Some(uploader) => Some(uploader.open(&project, base.as_deref(), &mut secrets).await),
        None => None,
    };
    let lease = held.as_mut().and_then(|held| held.as_mut().ok());
    let cancelled = lease.as_ref().map_or_else(CancellationToken::new, |held| held.lost.child_token());
    let dispatched_base =
        job.and_then(Job::dispatch).and(lease.as_ref().and_then(|held| held.lease.target.base.clone()));
    let (stored, dismissed) = lease.map_or_else(Default::default, |held| {
        held.enter(Stage::Running);
        (held.lease.baseline.take(), std::mem::take(&mut held.lease.dismissed))
    });
    let baseline = match &options.baseline {
        Some(path) => read_baseline(path).map_err(|why| project.notices.push(why)).ok(),
        None => stored,
    };

    let pull_request_head = job.and_then(Job::pull_request).map(|pull| pull.head.sha.clone());
    let comparison = Comparison {
        is_base_given: base.is_some(),
        base: base.or(dispatched_base.map(|base| base.to_string())).or_else(|| job?.base()),
        baseline,
        dismissed,
        pull_request_head,
    };
    let mut judge = project.judge(&secrets, comparison).await;
    judge.keeps_fixes = options.comment;
    let execution = Arc::new(Execution {
        project,
        judge,
        cell: None,
        progress: Progress::for_stderr(),
        most_at_once: options.jobs.map_or_else(checks::default_parallelism, usize::from),
        cancelled,
    });
    let mut outcome = judged(&execution, options.from).await;

    let mut sent = None;
    let upload = match (held, &mut outcome) {
        (Some(Ok(held)), Ok(outcome)) => {
            let mut uploaded = Ok(());
            if !options.metadata_only && execution.project.reports.is_empty() && !execution.cancelled.is_cancelled() {
                uploaded = artifacts::upload(&held, &execution.project, &secrets, &mut outcome.result).await;
            }
            held.enter(Stage::Reporting);
            let reporting = held.report(sent.insert(outcome.outgoing().fitted_json()), Patience::Long).await;
            Some(
                reporting
                    .map_err(Into::into)
                    .and(uploaded.context("an artifact is missing from it"))
                    .map(|()| held.lease),
            )
        }
        (Some(Ok(held)), Err(_)) => {
            held.relinquish("a report could not be read").await;
            None
        }
        (held, _) => held.and_then(Result::err).map(Err),
    };
    Ok(Checked { outcome: outcome?, upload, sent, execution })
}

async fn judged(execution: &Arc<Execution>, from: Option<Format>) -> anyhow::Result<Outcome> {
    let Execution { project, judge, cancelled, .. } = &**execution;
    let checks = if project.reports.is_empty() {
        cancel_on_signal(cancelled.clone())?;
        execution.run_checks().await
    } else {
        let new_collector = || judge.collector(&project.relative(&project.folder));
        checks::judge_existing(judge, &project.config.default_rules(), &project.reports, from, new_collector)?
    };
    let mut outcome = project.conclude(judge, checks);
    judge.add_source_lines(&mut outcome);
    if let Some(lines) = &project.lines_at_head {
        lines.apply(&mut outcome.result, &judge.redactor);
    }
    Ok(outcome)
}

/// The error is a notice, and so is uploaded: it names no path.
fn read_baseline(path: &Path) -> Result<Baseline, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("the baseline file cannot be read ({})", error.kind()))?;
    let result = serde_json::from_str::<RunResult>(&encoding_rs::UTF_8.decode(&bytes).0).ok();
    let result = result.filter(|result| result.schema == RESULT_SCHEMA);
    result.as_ref().map(Baseline::of).ok_or_else(|| "the baseline file is not a result from `--format json`".into())
}

/// The checks are in process groups of their own, so a Ctrl-C does not reach them. A second one ends everything.
fn cancel_on_signal(cancelled: CancellationToken) -> std::io::Result<()> {
    let mut signals = Signals::listen()?;
    tokio::spawn(async move {
        signals.next().await;
        cancelled.cancel();
        signals.next().await;
        std::process::exit(2);
    });
    Ok(())
}
