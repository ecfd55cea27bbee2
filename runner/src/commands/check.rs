use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use checkpost_findings::{Baseline, Collector, CommitId, Decision, Format, Outcome, RESULT_SCHEMA, RunResult};
use checkpost_protocol::{GitRef, Lease, Open, RepositoryName, Stage, Suite, Target, routes};
use tokio_util::sync::CancellationToken;

use super::IdentityOptions;
use super::filters::optional_config;
use crate::checks::{self, Comparison, Environment, Execution, ExistingReport, Progress, Project};
use crate::config::{self, Config, Glob};
use crate::output::{OutputFile, OutputFormat};
use crate::server::{self, Client, HeldLease, Patience};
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
    /// Send the result to the server that this machine is enrolled with
    #[arg(long, help_heading = "Upload")]
    upload: bool,
    #[command(flatten, next_help_heading = "Upload")]
    target: TargetOptions,
    #[command(flatten, next_help_heading = "Upload")]
    identity: IdentityOptions,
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
    /// The branch or commit to compare with
    #[arg(long, env = "CHECKPOST_BASE", value_name = "REF")]
    base: Option<String>,
    /// An earlier result, from `--format json`, to tell new findings by
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How many checks to run at a time [default: the number of cores, and at least 8]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

#[derive(Default, clap::Args)]
pub(super) struct TargetOptions {
    /// The repository's name on the server [default: from the `origin` remote]
    #[arg(long, env = "CHECKPOST_REPOSITORY", value_name = "OWNER/NAME")]
    pub(super) repository: Option<RepositoryName>,
    /// The branch or ref that is being checked [default: the current branch]
    #[arg(long = "ref", env = "CHECKPOST_REF", value_name = "REF")]
    git_ref: Option<GitRef>,
    /// Keeps apart runs of one commit, such as the jobs of a matrix
    #[arg(long, env = "CHECKPOST_SUITE", value_name = "NAME")]
    suite: Option<Suite>,
}

pub(super) struct Checked {
    pub(super) outcome: Outcome,
    /// The lease that the result was accepted under, if an upload was asked for.
    pub(super) upload: Option<anyhow::Result<Lease>>,
}

pub(super) async fn run(options: Options) -> anyhow::Result<Decision> {
    let client = options.upload.then(|| options.identity.client()).transpose()?;
    let Checked { outcome, upload } = check(&options.check, client.as_ref().map(|it| (it, &options.target))).await?;
    options.format.print(&outcome)?;
    options.output.iter().try_for_each(|file| file.write(&outcome))?;
    if let Some(lease) = upload.transpose().context("the result was not uploaded")? {
        eprintln!("Uploaded: {}", lease.run_url);
    }
    Ok(outcome.result.decision)
}

/// A server that cannot be reached keeps no check from running: its error comes back beside the outcome.
pub(super) async fn check(
    options: &CheckOptions,
    upload: Option<(&Client, &TargetOptions)>,
) -> anyhow::Result<Checked> {
    let config =
        if options.report.is_empty() { required_config(&options.dir)? } else { optional_config(&options.dir)? };
    let mut secrets = config.secrets();
    let mut project = Project::open(&options.dir, config).await?;
    let reports = ExistingReport::matching(&project.root, &project.folder, &options.report)?;
    let base = options.base.clone().filter(|base| !base.is_empty());

    let mut held = None;
    if let Some((client, target)) = upload {
        secrets.add_value("the runner's key", &client.secret());
        let request = open_request(&project, target, base.as_deref()).await?;
        held = Some(
            client.call(routes::OPEN, &request, Patience::Brief).await.map(|lease| HeldLease::hold(client, lease)),
        );
    }
    let lease = held.as_mut().and_then(|held| held.as_mut().ok());
    let cancelled = lease.as_ref().map_or_else(CancellationToken::new, |held| held.lost.child_token());
    let stored = lease.and_then(|held| {
        held.enter(Stage::Running);
        held.lease.baseline.take()
    });
    let baseline = match &options.baseline {
        Some(path) => read_baseline(path).map_err(|why| project.notices.push(why)).ok(),
        None => stored,
    };

    let judge = project.judge(&secrets, Comparison { base, baseline }).await;
    let execution = Arc::new(Execution {
        project,
        judge,
        environment: Environment::Inherited,
        progress: Progress::for_stderr(),
        most_at_once: options.jobs.map_or_else(checks::default_parallelism, usize::from),
        cancelled,
    });
    let Execution { project, judge, cancelled, .. } = &*execution;
    let checks = if reports.is_empty() {
        cancel_on_signal(cancelled.clone())?;
        execution.run_checks().await
    } else {
        let new_collector = || Collector::new(&judge.checkout, &project.relative(&project.folder));
        match checks::judge_existing(judge, &project.config.default_rules(), &reports, options.from, new_collector) {
            Ok(checks) => checks,
            Err(error) => {
                if let Some(Ok(held)) = &held {
                    held.relinquish("a report could not be read").await;
                }
                return Err(error);
            }
        }
    };
    let mut outcome = project.conclude(judge, checks);
    judge.add_source_lines(&mut outcome);

    let upload = match held {
        Some(Ok(held)) => {
            held.enter(Stage::Reporting);
            let reporting = held.report(&outcome.outgoing(), Patience::Long).await;
            Some(reporting.map(|()| held.lease).map_err(Into::into))
        }
        Some(Err(error)) => Some(Err(error.into())),
        None => None,
    };
    Ok(Checked { outcome, upload })
}

fn required_config(folder: &Path) -> anyhow::Result<Config> {
    let path = folder.join(config::FILE_NAME);
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    if !path.exists() {
        bail!("there is no {}: `checkpost init` writes one, and --report reads existing reports", path.display());
    }
    Config::read(&path)
}

async fn open_request(project: &Project, target: &TargetOptions, base: Option<&str>) -> anyhow::Result<Open> {
    let (mut repository, mut git_ref) = (target.repository.clone(), target.git_ref.clone());
    if let Some(git) = &project.git {
        repository = repository.or(git.repository_name().await);
        git_ref = git_ref.or(git.branch().await);
    }
    Ok(Open {
        request_id: server::request_id(),
        repository: repository.context("there is no `origin` remote to name the repository by: give --repository")?,
        target: Target {
            commit: project.commit.as_ref().map_or_else(CommitId::zero, |commit| commit.id.clone()),
            git_ref,
            base: base.and_then(|base| base.strip_prefix("origin/").unwrap_or(base).parse().ok()),
            suite: target.suite.clone().unwrap_or_default(),
        },
    })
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
