//! One run.

use axum::response::Redirect;
use checkpost_findings::{CheckResult, RunResult, render};
use maud::{Markup, html};

use super::layout::{Section, page};
use super::repositories::{branch, repository_link, verdict};
use super::widgets::*;
use super::{agents, findings};
use crate::access::Action;
use crate::error::Result;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::runs::view::{Findings, RunDetail};

const SLOWEST_SHOWN: usize = 10;

pub(super) async fn show(call: Call) -> Result<Markup> {
    let authorized = call.run(Action::Read).await?;
    let run = api::runs::with_links(&call, &authorized, Findings::None).await?;
    let (line, [is_member, may_write]) =
        (&run.line, [Action::Read, Action::Write].map(|it| call.who.may(it, authorized.subject())));
    let (findings, failed_tests) = match &run.result {
        Some(result) => tokio::try_join!(
            findings::section(&call, &authorized, &run, result),
            findings::failed_tests(&call, &authorized, result)
        )?,
        None => Default::default(),
    };
    let commit = html! { code { (line.target.commit.short()) } };
    let commit_url = call
        .service
        .github
        .web_url(&authorized.vault.repository)
        .map(|url| format!("{url}/commit/{}", line.target.commit));
    let content = html! {
        (live(!authorized.run.is_over()))
        div.heading {
            div {
                h1 { @if is_member { (repository_link(&call, &line.repository)) } @else { (line.repository) } " " (verdict(line)) }
                p.facts {
                    @if let Some(url) = commit_url { a href=(url) { (commit) } } @else { (commit) }
                    @if let Some(branch) = branch(line) { span { (branch) } }
                    span { "suite " (&*line.target.suite) }
                    @if line.rerun > 0 { span { "re-run " (line.rerun) } }
                    @if !authorized.run.trusted { span { "untrusted" } }
                    (time(&line.created_at))
                }
            }
            @if may_write && run.can_rerun { (action(&call.url("/runs/{id}/rerun"), "Re-run")) }
            @if may_write && !authorized.run.is_over() { (action(&call.url("/runs/{id}/cancel"), "Cancel")) }
        }
        @if call.query == "asked" { p.notice { "GitHub was asked to re-run the workflow. Its job will open a new run." } }
        (state(&run))
        @if let Some(task) = run.task.as_ref().filter(|_| is_member) { (agents::task(task)) }
        @if let Some(result) = &run.result {
            (totals(result))
            (checks(result))
            (failed_tests)
            (findings)
            (tests(result))
            (metrics(result))
        }
        (artifacts(&run))
        (history(&run))
    };
    Ok(page(&call, Section::Runs, &format!("{} {}", line.repository, line.target.commit.short()), content))
}

pub(super) async fn rerun(call: Call) -> Result<Redirect> {
    let new = api::runs::rerun(call.clone(), Nothing {}).await?.run_id;
    Ok(Redirect::to(&call.url(&new.map_or("/runs/{id}?asked".into(), |id| format!("/runs/{id}")))))
}

fn state(run: &RunDetail) -> Markup {
    let result_says = run.result.iter().flat_map(|result| result.reason.iter().chain(&result.notices));
    html! {
        @if let Some(what) = &run.waiting_for {
            p.notice role="status" { "Waiting for " (what) "." }
        } @else if let Some(attempt) = run.attempts.last().filter(|it| it.ending.is_none()) {
            p.notice role="status" { strong { (attempt.runner) } " has it: " (words(attempt.stage)) "." }
        } @else if let Some(cause) = run.line.cause.filter(|_| run.result.is_none()) {
            p.notice.warning { (cause.explanation()) }
        }
        @for notice in result_says { p.notice.warning { (&**notice) } }
    }
}

fn totals(result: &RunResult) -> Markup {
    let total = |name: &str, value: String, is_bad: bool| html! { div { dt { (name) } dd.bad[is_bad] { (value) } } };
    html! {
        dl.totals {
            (total("Errors", number(result.counts.error), result.counts.error > 0))
            (total("Warnings", number(result.counts.warning), false))
            (total("Notes", number(result.counts.note), false))
            @if let Some(baseline) = &result.baseline { (total("New", number(baseline.new), false)) (total("Fixed", number(baseline.fixed), false)) }
            @if let Some(tests) = result.tests { (total("Tests passed", format!("{} of {}", number(tests.passed), number(tests.total())), tests.failed > 0)) }
            @if let Some(percent) = result.coverage.and_then(|it| it.percent()) { (total("Coverage", format!("{percent}%"), false)) }
        }
    }
}

fn checks(result: &RunResult) -> Markup {
    let row = |check: &CheckResult| {
        let said = check.reason.as_ref().map_or_else(|| render::check_totals(check), ToString::to_string);
        [badge(check.status), html! { strong { (&*check.id) } }, text(said), text(render::duration(check.duration_ms))]
    };
    html! { @if !result.checks.is_empty() { h2 { "Checks" } (table(["Status", "Check", "Result", ">Time"], result.checks.iter().map(row))) } }
}

fn tests(result: &RunResult) -> Markup {
    let flaky: Vec<_> =
        result.checks.iter().flat_map(|check| check.flaky_tests.iter().map(move |name| (check, name))).collect();
    let mut slowest: Vec<_> =
        result.checks.iter().flat_map(|check| check.slowest_tests.iter().map(move |test| (check, test))).collect();
    slowest.sort_by_key(|(_, test)| std::cmp::Reverse(test.duration_ms));
    html! {
        @if !flaky.is_empty() {
            h2 { "Flaky tests" }
            (table(["Test", "Check"], flaky.iter().map(|(check, name)| [html! { code { (&***name) } }, text(&check.id)])))
        }
        @if !slowest.is_empty() {
            h2 { "Slowest tests" }
            (table(["Test", "Check", ">Time"], slowest.iter().take(SLOWEST_SHOWN).map(|(check, test)| {
                [html! { code { (&*test.name) } }, text(&check.id), text(render::duration(test.duration_ms))]
            })))
        }
    }
}

fn metrics(result: &RunResult) -> Markup {
    let mut rows = Vec::new();
    for check in &result.checks {
        rows.extend(check.metrics.iter().map(|(name, value)| [text(name), text(&check.id), text(value)]));
        rows.extend(check.links.iter().map(|(name, url)| {
            [text(name), text(&check.id), html! { a href=(&**url) rel="noreferrer nofollow" { (&**url) } }]
        }));
    }
    html! { @if !rows.is_empty() { h2 { "Metrics and links" } (table(["Name", "Check", "Value"], rows)) } }
}

fn artifacts(run: &RunDetail) -> Markup {
    let rows = run.artifacts.iter().map(|it| {
        let name =
            html! { a href=[&it.url] download { (&*it.declared.name) } @if it.replaced { " " (badge("replaced")) } };
        [
            name,
            text(&it.declared.role),
            html! { code title=(&*it.declared.sha256) { (it.declared.sha256.get(..12).unwrap_or_default()) } },
            text(size(it.declared.size)),
        ]
    });
    html! { @if !run.artifacts.is_empty() { h2 { "Artifacts" } (table(["File", "Check", "SHA-256", ">Size"], rows)) } }
}

fn history(run: &RunDetail) -> Markup {
    let attempts = run.attempts.iter().map(|it| {
        let outcome = html! { (words(it.ending.map_or(it.stage.to_string(), |ending| ending.to_string()))) @if let Some(reason) = &it.reason { ": " (&**reason) } };
        [html! { "Attempt " (it.number) }, html! { strong { (it.runner) } }, outcome, time(&it.started_at)]
    });
    html! {
        h2 { "History" }
        @if let Some((signature, attempt)) = run.signature.as_ref().zip(run.attempts.last()) {
            p.signed { "Signed by " strong { (attempt.runner) } " with the key " code { (signature.public_key.thumbprint()) } }
        }
        @if !run.attempts.is_empty() { (table(["Attempt", "Runner", "Outcome", ">Started"], attempts)) }
        ol.steps { @for step in &run.transitions {
            li {
                strong { (words(&step.to)) }
                @if let Some(cause) = step.cause { " (" (words(cause)) ")" }
                time.quiet datetime=(step.at) title=(step.at) { (step.at.get(11..19).unwrap_or_default()) }
            }
        } }
    }
}
