//! Repositories, and lists of runs.

use maud::{Markup, html};

use super::charts::charts;
use super::layout::{Section, page};
use super::widgets::*;
use crate::error::Result;
use crate::http::api::repositories::WithHistory;
use crate::http::api::{self, Narrowing, Nothing};
use crate::http::call::Call;
use crate::paging::Page;
use crate::runs::State;
use crate::runs::view::RunLine;

const REPOSITORIES_PER_PAGE: u32 = 20;

pub(super) fn repository_link(call: &Call, name: &str) -> Markup {
    html! { a href={ (call.url("/t/{tenant}/repositories/")) (name) } { (name) } }
}

pub(super) fn verdict(run: &RunLine) -> Markup {
    badge(run.decision.clone().unwrap_or_else(|| run.state.to_string()))
}

pub(super) fn branch(run: &RunLine) -> Option<String> {
    let name = run.target.git_ref.as_ref()?;
    let pull = name.strip_prefix("refs/pull/").and_then(|rest| rest.split('/').next());
    Some(pull.map_or_else(|| name.branch().unwrap_or(name).into(), |number| format!("#{number}")))
}

fn latest(call: &Call, WithHistory { line, history }: &WithHistory) -> Markup {
    html! {
        p.facts {
            @if let Some(point) = history.last() {
                a href={ (call.url("/runs/")) (point.run_id) } { (badge(point.decision)) " " code { (&point.commit[..10]) } }
                (time(&point.at))
            } @else { span { "No result yet" } }
            @if line.public { span { "public" } }
            @if line.removed { (badge("removed")) }
        }
    }
}

pub(super) async fn list(call: Call) -> Result<Markup> {
    let repositories = api::repositories::list(call.with_page_size(REPOSITORIES_PER_PAGE), Nothing {}).await?;
    let content = html! {
        (heading("Repositories", "The latest verdict on each default branch, and how it got there."))
        @if repositories.items.is_empty() {
            (empty("There are no repositories yet. Install the GitHub App on one, or register one:", Some(&server_command(&call, "repo add OWNER/NAME"))))
        } @else {
            ul.cards { @for repository in &repositories.items {
                li.repository { div { h2 { (repository_link(&call, &repository.line.name)) } (latest(&call, repository)) } (charts(&repository.history, false)) }
            } }
        }
        (pager(&call, &repositories, ""))
    };
    Ok(page(&call, Section::Repositories, "Repositories", content))
}

pub(super) async fn show(call: Call) -> Result<Markup> {
    let repository = api::repositories::get(call.clone(), Nothing {}).await?;
    let name = &repository.line.name;
    let runs = api::runs::list(call.clone(), Narrowing { repository: name.parse().ok() }).await?;
    let content = html! {
        div.heading { div { h1 { (name) } (latest(&call, &repository)) } }
        @if !repository.history.is_empty() { (charts(&repository.history, true)) }
        h2 { "Runs" }
        (runs_table(&call, &runs, name))
    };
    Ok(page(&call, Section::Repositories, name, content))
}

pub(super) async fn runs(call: Call) -> Result<Markup> {
    let runs = api::runs::list(call.clone(), call.input()?).await?;
    let content =
        html! { (heading("Runs", "Newest first, from every repository.")) (runs_table(&call, &runs, "OWNER/NAME")) };
    Ok(page(&call, Section::Runs, "Runs", content))
}

fn runs_table(call: &Call, runs: &Page<RunLine>, repository: &str) -> Markup {
    let if_empty = html! {
        div.empty {
            p { "There are no runs yet. In a checkout, on an enrolled machine:" }
            (command("checkpost check --upload"))
            p { "Or queue one for a daemon:" }
            (command(&server_command(call, &format!("run create {repository} --commit SHA"))))
        }
    };
    let runs_url = call.url("/runs/");
    let row = |run: &RunLine| {
        let count = |count: i64| or_dash((run.state == State::Completed && !run.inferred).then(|| number(count)));
        [
            verdict(run),
            html! { a href={ (runs_url) (run.id) } { (run.repository) " " code { (run.target.commit.short()) } } },
            or_dash(branch(run)),
            text(&run.target.suite),
            count(run.errors),
            count(run.warnings),
            time(&run.created_at),
        ]
    };
    listing(call, runs, if_empty, ["Verdict", "Run", "Branch", "Suite", ">Errors", ">Warnings", ">Created"], row)
}
