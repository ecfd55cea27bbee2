//! `run`.

use std::fmt::Write;

use checkpost_findings::{CommitId, LocalDetail, render};
use checkpost_protocol::{GitRef, Label, RepositoryName, Suite, Target, Trust};
use clap::Subcommand;

use super::{Context, Output};
use crate::access::Action;
use crate::access::Principal::Operator;
use crate::paging::Paging;
use crate::runs::view::{self, Findings, RunDetail};
use crate::runs::{self, Ending, Vault};

#[derive(Subcommand)]
pub enum RunCommand {
    /// Queue a run for a daemon
    Create {
        #[arg(value_name = "OWNER/NAME")]
        repository: RepositoryName,
        /// The commit's full id
        #[arg(long, value_name = "SHA")]
        commit: CommitId,
        /// The branch or ref that the commit is on; only a branch's run can become a baseline
        #[arg(long = "ref", value_name = "REF")]
        git_ref: Option<GitRef>,
        /// The branch to compare with
        #[arg(long, value_name = "BRANCH")]
        base: Option<GitRef>,
        /// Keeps apart runs of one commit
        #[arg(long, default_value_t, value_name = "NAME")]
        suite: Suite,
        /// Only a runner with this label may claim it; may be repeated
        #[arg(long = "label", value_name = "LABEL")]
        labels: Vec<Label>,
        /// Run it in safe mode, as a fork's pull request is
        #[arg(long)]
        untrusted: bool,
    },
    /// List runs, newest first
    List {
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
        #[arg(long, default_value_t = 1000, value_name = "N")]
        limit: u32,
    },
    /// Print a run, with its attempts and its result
    Show { id: Label },
    /// Stop a run that has not completed
    Cancel { id: Label },
}

impl RunCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let app = &context.app;
        Ok(match self {
            Self::Create { repository, commit, git_ref, base, suite, labels, untrusted } => {
                let (vault, target) = (
                    Vault::of(app, context.repository(&repository).await?).await?,
                    Target { commit, git_ref, base, suite },
                );
                let run = runs::queue(
                    app,
                    &Operator,
                    &vault,
                    target,
                    if untrusted { Trust::Untrusted } else { Trust::Trusted },
                    &labels,
                )
                .await?;
                Output::sentence(view::line(&vault, &run)?, format!("Queued the run {}.", run.id))
            }
            Self::List { repository, limit } => {
                let reach = context.reach(context.optional_repository(repository.as_ref()).await?.as_ref());
                let columns =
                    ["id", "state", "decision", "repository", "ref", "suite", "errors", "warnings", "created_at"];
                Output::table(view::list(reach, &Paging::first(limit)).await?.items, &columns)
            }
            Self::Show { id } => {
                let run =
                    view::detail(app, &runs::get(app, &Operator, Action::Read, &id).await?, Findings::All).await?;
                Output::sentence(&run, described(&run)?)
            }
            Self::Cancel { id } => {
                let run = runs::get(app, &Operator, Action::Write, &id).await?;
                Output::sentence(
                    view::line(&run.vault, &runs::cancel(app, &Operator, &run).await?)?,
                    format!("Cancelled the run {id}."),
                )
            }
        })
    }
}

fn described(run: &RunDetail) -> anyhow::Result<String> {
    let (line, target) = (&run.line, &run.line.target);
    let on_ref = target.git_ref.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    let mut text = format!(
        "run {}: {}\n{} at {}{on_ref}, suite {}\n",
        line.id, line.state, line.repository, target.commit, target.suite
    );
    if let Some(what) = &run.waiting_for {
        writeln!(text, "waiting for {what}")?;
    }
    for attempt in &run.attempts {
        let state = attempt.ending.map_or(attempt.stage.to_string(), |ending| ending.to_string());
        let reason = attempt.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        writeln!(text, "attempt {} by {}, {}: {state}{reason}", attempt.number, attempt.runner, attempt.started_at)?;
    }
    for artifact in &run.artifacts {
        writeln!(text, "artifact {}: {}, {} bytes", artifact.id, &*artifact.declared.name, artifact.declared.size)?;
    }
    if let Some(signature) = &run.signature {
        writeln!(text, "signed with the key {}\n", signature.public_key.thumbprint())?;
    }
    let mut text = text.into_bytes();
    match &run.result {
        Some(result) => render::text(result, &LocalDetail::default(), false, &mut text)?,
        None if line.inferred => {
            text.extend(["\nERROR: ", line.cause.map_or("", Ending::explanation)].concat().bytes())
        }
        None => {}
    }
    Ok(String::from_utf8(text)?.trim_end().to_owned())
}
