use checkpost_findings::render;
use maud::{Markup, html};

use super::layout::{Section, page};
use super::repositories::verdict;
use super::widgets::*;
use crate::agents::memory::{CopyLine, RevocationLine};
use crate::agents::tasks::{TaskLine, TaskRun};
use crate::agents::usage::UsageLine;
use crate::error::Result;
use crate::http::api;
use crate::http::call::Call;

fn tab(call: &Call, name: &str, content: Markup) -> Markup {
    let content = html! {
        (heading("Agents", "Coding agents work on your runners. Only their redacted reports come here."))
        (tabs(call, &[("Tasks", "/agents"), ("Usage", "/agents/usage"), ("Memory", "/agents/memory")], name))
        (content)
    };
    page(call, Section::Agents, name, content)
}

fn outcome(task: &TaskLine) -> Option<Markup> {
    let refusal = task.verdict.filter(|it| *it != crate::agents::Verdict::Accepted).map(badge);
    refusal.or_else(|| task.report.as_ref().map(|report| badge(report.status.as_str())))
}

/// On its run's page.
pub(super) fn task(task: &TaskLine) -> Markup {
    html! {
        section.panel {
            h2 { (task.agent) ": " (task.kind.to_string()) " of #" (task.number) " " @if let Some(outcome) = outcome(task) { (outcome) } }
            @if let Some(report) = &task.report {
                p.message { (&*report.summary) }
                @if let Some(error) = &report.error { p.notice.warning { (&**error) } }
                @for (verb, keys) in [("Read", &report.memory_read), ("Wrote", &report.memory_written)] {
                    @if !keys.is_empty() { p.quiet { (verb) " memory:" @for key in keys { " " code { (&**key) } } } }
                }
            }
            @if let Some(branch) = &task.branch { p { "Pushed " code { (branch) } @if let Some(number) = task.pull_number { ", as #" (number) } "." } }
        }
    }
}

pub(super) async fn tasks(call: Call) -> Result<Markup> {
    let tasks = api::agents::tasks(call.clone(), call.input()?).await?;
    let row = |TaskRun { run, task }: &TaskRun| {
        let name = html! { a href={ (call.url("/runs/")) (run.id) } { (run.repository) " #" (task.number) } };
        let pull = or_dash(task.pull_number.map(|number| format!("#{number}")));
        [
            outcome(task).unwrap_or_else(|| verdict(run)),
            name,
            text(&task.agent),
            text(task.kind),
            pull,
            time(&run.created_at),
        ]
    };
    let if_empty = empty(
        "There are no tasks yet. Add an agent, and then give an issue its label:",
        Some(&server_command(&call, "agent add NAME --label LABEL")),
    );
    Ok(tab(
        &call,
        "Tasks",
        listing(&call, &tasks, if_empty, ["Outcome", "Task", "Agent", "Kind", "Pull request", ">Created"], row),
    ))
}

pub(super) async fn usage(call: Call) -> Result<Markup> {
    let usage = api::agents::usage(call.clone(), call.input()?).await?;
    let row = |it: &UsageLine| {
        let spent = render::duration(it.seconds.unsigned_abs() * 1000);
        [text(&it.day), text(&it.repository), text(&it.agent), badge(&it.outcome), text(number(it.tasks)), text(spent)]
    };
    let if_empty =
        empty("No task has ended yet. To see or set the quotas:", Some(&server_command(&call, "agent quota")));
    Ok(tab(
        &call,
        "Usage",
        listing(&call, &usage, if_empty, ["Day", "Repository", "Agent", "Outcome", ">Tasks", ">Time"], row),
    ))
}

pub(super) async fn memory(call: Call) -> Result<Markup> {
    let revocations = api::agents::revocations(call.clone(), call.input()?).await?;
    let copies = api::agents::copies(call.with_query("limit=500"), call.input()?).await?.items;
    let writable = call.reach(None).await?.writable().await?;
    let copy = |it: &CopyLine| [text(&it.repository), text(&it.runner), badge(it.state), time(&it.seen_at)];
    let revocation =
        |it: &RevocationLine| [html! { code { (&*it.prefix) } }, text(&it.repository), time(&it.created_at)];
    let content = html! {
        h2 { "Where it is" }
        @if copies.is_empty() {
            (empty("No runner has an agent's memory. To let an agent keep notes:", Some(&server_command(&call, "agent add NAME --memory"))))
        } @else { (table(["Repository", "Runner", "State", ">Last seen"], copies.iter().map(copy))) }
        h2 { "Revoked" }
        (listing(&call, &revocations, empty("Nothing is revoked.", None), ["Prefix", "Repository", ">Revoked"], revocation))
        @if !writable.is_empty() {
            form.panel method="post" {
                h2 { "Revoke memory" }
                p.quiet { "Entries whose keys start with the prefix are deleted before the next task. This cannot be undone." }
                div.fields {
                    (repository_choice(&writable, None))
                    label { "Prefix" input name="prefix" required pattern="[A-Za-z0-9._\\-]+" maxlength="100"; }
                    button.danger { "Revoke" }
                }
            }
        }
    };
    Ok(tab(&call, "Memory", content))
}
