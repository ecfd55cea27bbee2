//! HTML. maud escapes every value, and nothing here opts out of that.

use axum::http::StatusCode;
use checkpost_findings::{RunResult, render};
use maud::{DOCTYPE, Markup, html};

use crate::http::api::Runs;
use crate::runs::State;
use crate::runs::view::{RunDetail, RunLine};

fn page(prefix: &str, title: &str, refreshes: bool, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if refreshes { meta http-equiv="refresh" content="5"; }
                title { (title) " · Checkpost" }
                link rel="stylesheet" href={ (prefix) "/style.css" };
            }
            body {
                header { a href={ (prefix) "/" } { "Checkpost" } }
                main { (content) }
            }
        }
    }
}

fn badge(word: &str) -> Markup {
    html! { span class={ "badge " (word) } { (word) } }
}

fn verdict(run: &RunLine) -> Markup {
    badge(&run.decision.clone().unwrap_or_else(|| run.state.to_string()))
}

fn time(timestamp: &str) -> Markup {
    html! { time datetime=(timestamp) { (timestamp.get(..19).unwrap_or_default().replace('T', " ")) " UTC" } }
}

fn branch(run: &RunLine) -> &str {
    run.target.git_ref.as_ref().map_or("", |name| name.branch().unwrap_or(name))
}

pub(super) fn refusal(prefix: &str, status: StatusCode) -> Markup {
    let title = status.canonical_reason().unwrap_or("Error");
    let content = html! {
        h1 { (title) }
        @if status == StatusCode::NOT_FOUND {
            p { "There is nothing here that you can see. A sign-in link works once, for 15 minutes. To get one:" }
            pre { "checkpost-server sign-in" }
        }
    };
    page(prefix, title, false, content)
}

pub(in crate::http) fn exports(prefix: &str, links: &[(String, String)]) -> Markup {
    let content = html! {
        h1 { "Your exports" }
        @if links.is_empty() { p { "None is ready. One is made after an uninstall, for the account and for whoever uninstalled." } }
        @for (name, url) in links { p { a href=(url) { (name) } } }
    };
    page(prefix, "Exports", false, content)
}

pub(super) fn runs(prefix: &str, Runs { runs, next_cursor }: &Runs) -> Markup {
    let content = html! {
        h1 { "Runs" }
        @if runs.is_empty() {
            p { "There are no runs yet. To queue one:" }
            pre { "checkpost-server run create OWNER/NAME --commit SHA" }
        } @else {
            div.scrolls { table {
                thead { tr { th { "Verdict" } th { "Repository" } th { "Branch" } th { "Commit" } th { "Errors" } th { "Warnings" } th { "Created" } } }
                tbody { @for run in runs { tr {
                    td { (verdict(run)) }
                    td { a href={ (prefix) "/runs/" (run.id) } { (run.repository) } }
                    td { (branch(run)) }
                    td { code { (run.target.commit.short()) } }
                    td { (run.errors) }
                    td { (run.warnings) }
                    td { (time(&run.created_at)) }
                } } }
            } }
        }
        @if let Some(cursor) = next_cursor { nav { a href={ "?cursor=" (cursor) } { "Older runs" } } }
    };
    page(prefix, "Runs", false, content)
}

pub(super) fn run(prefix: &str, run: &RunDetail, page_number: usize) -> Markup {
    let line = &run.line;
    let content = html! {
        h1 { (line.repository) " " (verdict(line)) }
        p.quiet {
            code { (line.target.commit.short()) } " " (branch(line)) " · suite " (&*line.target.suite) " · " (time(&line.created_at))
        }
        @if let Some(what) = &run.waiting_for { p.notice { "Waiting for " (what) "." } }
        @if let (Some(cause), true) = (line.cause, line.inferred) { p.notice { (cause.explanation()) } }
        @if let Some(result) = &run.result { (checks(result)) (findings(result)) }
        @if run.finding_pages > 1 {
            nav {
                @if page_number > 1 { a href={ "?page=" (page_number - 1) } { "Previous" } }
                span { "Page " (page_number) " of " (run.finding_pages) }
                @if page_number < run.finding_pages { a href={ "?page=" (page_number + 1) } { "Next" } }
            }
        }
        @if !run.artifacts.is_empty() {
            h2 { "Artifacts" }
            @for it in &run.artifacts { p { a href=[&it.url] { (&*it.declared.name) } " " span.quiet { (it.declared.size) " bytes" } } }
        }
        (history(run))
    };
    page(prefix, &line.repository, matches!(line.state, State::Queued | State::Running), content)
}

fn checks(result: &RunResult) -> Markup {
    html! {
        p { (render::run_totals(result)) "." }
        @for notice in result.reason.iter().chain(&result.notices) { p.notice { (&**notice) } }
        h2 { "Checks" }
        div.scrolls { table { tbody { @for check in &result.checks { tr {
            td { (badge(check.status.as_str())) }
            td { strong { (&*check.id) } }
            td { (render::duration(check.duration_ms)) }
            td.wide {
                (check.reason.as_ref().map_or_else(|| render::check_totals(check), ToString::to_string))
                @for (name, value) in &check.metrics { div.quiet { (&**name) ": " (value) } }
                @for (name, url) in &check.links { div { a href=(&**url) rel="noreferrer" { (&**name) } } }
            }
        } } } } }
    }
}

fn findings(result: &RunResult) -> Markup {
    html! {
        @if !result.findings.is_empty() { h2 { "Findings" } }
        @for finding in &result.findings {
            article {
                (badge(finding.severity.as_str())) " "
                @if finding.new == Some(true) { (badge("new")) " " }
                @if let Some(place) = render::place(finding) { code { (place) } }
                @if let Some(message) = &finding.message { p { (&**message) } }
                div.quiet { (&*finding.check) " · " (&*finding.rule) @if finding.out_of_scope { " · outside the gate's scope" } }
            }
        }
        @if result.omitted_findings > 0 { p.notice { (render::count(result.omitted_findings, "finding")) " did not fit the upload." } }
    }
}

fn history(run: &RunDetail) -> Markup {
    html! {
        h2 { "History" }
        div.scrolls { table { tbody { @for transition in &run.transitions { tr {
            td { (time(&transition.at)) }
            td.wide {
                (transition.to.replace('_', " "))
                @if let Some(attempt) = run.attempts.iter().find(|attempt| attempt.number == transition.attempt) {
                    @if transition.to == "claimed" { " by " strong { (attempt.runner) } ", attempt " (attempt.number) }
                    @if let Some(cause) = transition.cause { " (" (cause.to_string().replace('_', " ")) ")" }
                    @if let (Some(reason), Some(_)) = (&attempt.reason, transition.cause) { ": " (&**reason) }
                }
            }
        } } } } }
        @if let Some(signature) = &run.signature { p.quiet { "Signed with the key " code { (signature.public_key.thumbprint()) } } }
    }
}
