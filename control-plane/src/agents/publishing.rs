//! A task's draft pull request and its one comment. Both are part of publishing its Check Run, and may be repeated.

use checkpost_findings::render::{code, fence_for};
use checkpost_github::{Method, marker};
use checkpost_protocol::agents::{Status, TaskReport};
use sea_orm::*;
use serde::Deserialize;
use serde_json::json;

use super::tasks::{self, Kind, Task, TaskLine};
use super::{Verdict, reports};
use crate::access::Principal::System;
use crate::audit::{self, Event};
use crate::error::Result;
use crate::github::encoded;
use crate::github::payloads::PullRequest;
use crate::github::tokens::{Remote, Role};
use crate::runs::{self, Ending, Run, State, Vault};
use crate::service::Service;

#[derive(Deserialize)]
struct Opened {
    number: i64,
}

/// Once for a task that has reported: the last look at its verdict, and its pull request.
pub(crate) async fn prepare(service: &Service, vault: &Vault, run: &Run) -> Result<()> {
    let db = &service.app.store.reader;
    let unsettled = |task: &Task| {
        run.cause == Some(Ending::Reported) && !task.is_settled && task.verdict == Some(Verdict::Accepted)
    };
    let Some((mut task, line)) = tasks::of(db, run).await?.filter(unsettled).zip(tasks::line(db, vault, run).await?)
    else {
        return Ok(());
    };
    let role = if task.kind == Kind::Fix { Role::OpenPullRequest } else { Role::ReadPullRequest };
    let Some((remote, report)) = Remote::open(service, &run.repository_id, role).await?.zip(line.report) else {
        return Ok(());
    };
    let mut rejection = None;
    if reports::touches_revoked(db, vault, &report).await? {
        rejection = Some(Verdict::RevokedMemory);
    } else if task.kind == Kind::Review {
        let pull: PullRequest = remote.api.get(&remote.path(&format!("/pulls/{}", task.number))).await?;
        rejection = (pull.head.sha.as_str() != run.commit_id).then_some(Verdict::HeadMoved);
    } else if let Some(branch) = &line.branch {
        let base = vault.target(run)?.base;
        task.pull_number =
            open_pull_request(&remote, &task, &report, branch, base.as_ref().and_then(|it| it.branch())).await?;
        rejection = task.pull_number.is_none().then_some(Verdict::PullRequestRefused);
    }
    let tx = service.app.write().await?;
    if let Some(verdict) = rejection {
        let (memory_reads, memory_writes) = (report.memory_read.len(), report.memory_written.len());
        audit::record(
            &tx,
            &run.tenant_id,
            &System,
            &run.id,
            Event::TaskJudged { verdict, memory_reads, memory_writes },
        )
        .await?;
    }
    Task { is_settled: true, verdict: rejection.or(task.verdict), ..task }.save(&tx).await?;
    tx.commit().await
}

/// `None` if GitHub will not have it, as when its base is gone.
async fn open_pull_request(
    remote: &Remote,
    task: &Task,
    report: &TaskReport,
    branch: &str,
    base: Option<&str>,
) -> Result<Option<i64>> {
    let owner = remote.repository.name.split('/').next().unwrap_or_default();
    let query = format!("/pulls?state=all&head={}", encoded(&format!("{owner}:{branch}")));
    if let Some(earlier) = remote.api.get::<Vec<Opened>>(&remote.path(&query)).await?.first() {
        return Ok(Some(earlier.number));
    }
    let (number, agent) = (task.number, &task.agent);
    let title = report
        .title
        .as_ref()
        .filter(|it| !it.trim().is_empty())
        .map_or(format!("Changes for #{number}"), |it| it.replace('\n', " "));
    let verb = if task.is_pull || report.status != Status::Success { "For" } else { "Closes" };
    let body = format!(
        "{}\n{verb} #{number}. Written by the agent {}.\n",
        quoted(report.body.as_deref().unwrap_or(&report.summary)),
        code(agent)
    );
    let request = json!({"title": title, "body": body, "head": branch, "base": base, "draft": true});
    match remote.api.send::<Opened>(Method::POST, &remote.path("/pulls"), Some(&request)).await {
        Err(error) if error.status() == Some(422) => Ok(None),
        opened => Ok(Some(opened?.number)),
    }
}

/// An agent's words stay text: they mention no one, close no issue and load no image.
fn quoted(text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("{0}text\n{text}\n{0}\n", fence_for(text, 3)) }
}

/// For a completed task that has no findings to show. A fix gates nothing, so it never marks its commit as failed.
pub(crate) fn conclusion(task: &TaskLine) -> Option<(&'static str, String)> {
    let status = task.report.as_ref().filter(|_| task.verdict == Some(Verdict::Accepted)).map(|it| it.status);
    match (task.kind, status) {
        (Kind::Review, _) => {
            (task.verdict == Some(Verdict::HeadMoved)).then(|| ("cancelled", "The head has moved".into()))
        }
        (Kind::Fix, Some(Status::Success)) if task.pull_number.is_some() => {
            Some(("success", "Opened a draft pull request".into()))
        }
        (Kind::Fix, _) => Some(("neutral", "See the summary".into())),
    }
}

pub(crate) fn describe(task: &TaskLine, run: &Run) -> String {
    let unpublished = |why: &str| ("not published", format!("{why}\n"));
    let (state, text) = match (run.state, task.verdict.zip(task.report.as_ref()).filter(|_| !run.inferred)) {
        (State::Queued, _) => {
            ("waiting", format!("Waiting for {}.\n", runs::waiting_for(run, &[]).unwrap_or_default()))
        }
        (State::Running, _) => ("working", String::new()),
        (State::Cancelled, _) => ("cancelled", String::new()),
        (_, None) => (
            "did not finish",
            format!("{} Comment `@agent retry` to try again.\n", run.cause.map_or("", Ending::explanation)),
        ),
        (_, Some((Verdict::RevokedMemory, _))) => unpublished("It used memory that is revoked."),
        (_, Some((Verdict::UntrustedMemoryWrite, _))) => {
            unpublished("It wrote to its memory, which untrusted work may not.")
        }
        (_, Some((Verdict::HeadMoved, _))) => unpublished("The pull request has a newer commit."),
        (_, Some((Verdict::PullRequestRefused, _))) => unpublished(&format!(
            "GitHub refused a draft pull request from {}.",
            code(task.branch.as_deref().unwrap_or_default())
        )),
        (_, Some((Verdict::Accepted, report))) => {
            let ending = match (task.pull_number, report.status) {
                (Some(number), _) => format!("The draft pull request is #{number}.\n"),
                (None, Status::NeedsInput) => "Answer in a comment that begins `@agent retry`.\n".into(),
                (None, Status::Success | Status::Partial) if task.kind == Kind::Fix => "It changed nothing.\n".into(),
                _ => String::new(),
            };
            (
                report.status.as_str(),
                quoted(&report.summary) + &quoted(report.error.as_deref().unwrap_or_default()) + &ending,
            )
        }
    };
    format!("## The agent {}, {}: {}\n\n{text}\n", code(&task.agent), task.kind, state.replace('_', " "))
}

/// The comment is that of the agent's latest task there.
pub(crate) async fn comment(service: &Service, run: &Run, check_run_url: Option<String>, text: &str) -> Result<()> {
    let db = &service.app.store.reader;
    let Some(task) = tasks::of(db, run).await? else { return Ok(()) };
    if task.check_run_url != check_run_url {
        let (run_id, check_run_url) = (Unchanged(run.id.clone()), Set(check_run_url));
        service.app.change(tasks::task::ActiveModel { run_id, check_run_url, ..Default::default() }).await?;
    }
    let latest = tasks::on_number(&task.repository_id, task.number, &task.agent).one(db).await?;
    let remote =
        Remote::open(service, &run.repository_id, if task.is_pull { Role::Comment } else { Role::CommentOnIssue })
            .await?;
    let Some(Remote { api, repository, .. }) = remote.filter(|_| latest.is_some_and(|it| it.run_id == run.id)) else {
        return Ok(());
    };
    let (login, marker) = (service.github.profile().await?.login(), marker(&format!("agent:{}", task.agent)));
    Ok(api.upsert_comment(&repository.name, task.number as u64, Some(&login), &marker, text).await?)
}
