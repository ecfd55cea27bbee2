//! A run's findings, and the tenant's dismissals.

use checkpost_findings::{Finding, Kind, RunResult, Severity, render};
use maud::{Markup, html};

use super::layout::{Section, page};
use super::repositories::repository_link;
use super::widgets::*;
use crate::access::Action;
use crate::dismissals::Dismissal;
use crate::error::Result;
use crate::http::api;
use crate::http::api::findings::FindingLine;
use crate::http::call::Call;
use crate::runs::Authorized;
use crate::runs::findings::{Filter, Status, Tally};
use crate::runs::view::RunDetail;

const FINDINGS_PER_PAGE: u32 = 30;

pub(super) async fn section(call: &Call, run: &Authorized, detail: &RunDetail, result: &RunResult) -> Result<Markup> {
    let (filter, Tally { new, existing, dismissed, fixed }) = (call.input::<Filter>()?, &detail.stored_findings);
    if new + existing + dismissed + fixed == 0 {
        return Ok(html! {});
    }
    let (found, may_write) = (
        api::findings::of(&call.with_page_size(FINDINGS_PER_PAGE), run, &filter).await?,
        call.who.may(Action::Write, run.subject()),
    );
    let mut statuses = vec![(None, "All", new + existing + dismissed)];
    if result.baseline.is_some() {
        statuses.extend([
            (Some(Status::New), "New", *new),
            (Some(Status::Existing), "Existing", *existing),
            (Some(Status::Fixed), "Fixed", *fixed),
        ]);
    }
    statuses.extend((*dismissed > 0).then_some((Some(Status::Dismissed), "Dismissed", *dismissed)));
    Ok(html! {
        h2 #findings { "Findings" }
        nav.tabs aria-label="Findings by status" { @for (status, name, count) in statuses {
            @let query = call.query_with("status", status.map(|it| it.to_string()).as_deref());
            a href={ (query) "#findings" } aria-current=[(status == filter.status).then_some("true")] { (name) " " span.count { (number(count)) } }
        } }
        (filters(&filter, result))
        @if let Some(total) = found.total.filter(|total| *total > found.page.items.len()) { p.quiet { (number(total)) " findings match." } }
        @if found.page.items.is_empty() { (empty("No finding matches.", None)) } @else {
            ul.cards { @for line in &found.page.items {
                li.finding { div { (described(&line.finding, line.url.as_deref(), marks(line))) (dismissal(line)) } @if may_write { (dismissing(call, line)) } }
            } }
        }
        (pager(call, &found.page, "#findings"))
        @if result.omitted_findings > 0 { p.notice { (render::count(result.omitted_findings, "finding")) " did not fit the upload." } }
    })
}

fn filters(filter: &Filter, result: &RunResult) -> Markup {
    html! {
        form.fields.filters role="search" action="#findings" {
            @if let Some(status) = filter.status { input type="hidden" name="status" value=(status.to_string()); }
            label.grows { "Search" input type="search" name="text" value=[filter.text.as_deref()] placeholder="Path, rule or message" maxlength="256"; }
            label { "Severity" select name="severity" {
                option value="" { "Any" }
                @for it in [Severity::Error, Severity::Warning, Severity::Note] { option selected[filter.severity == Some(it)] { (it.as_str()) } }
            } }
            label { "Check" select name="check" {
                option value="" { "Any" }
                @for it in &result.checks { option selected[filter.check.as_ref() == Some(&it.id)] value=(&*it.id) { (&*it.id) } }
            } }
            button { "Filter" }
        }
    }
}

fn marks(line: &FindingLine) -> Markup {
    html! {
        @if matches!(line.status, Status::New | Status::Fixed) { (badge(line.status)) }
        @if line.status == Status::Dismissed || line.dismissal.is_some() { (badge("dismissed")) }
        @else if line.finding.out_of_scope && line.status != Status::Fixed { span.quiet { "outside the gate's scope" } }
    }
}

fn described(finding: &Finding, url: Option<&str>, marks: Markup) -> Markup {
    html! {
        p.facts {
            (badge(finding.severity))
            @if let Some(place) = render::place(finding) { @if let Some(url) = url { a href=(url) { code { (place) } } } @else { code { (place) } } }
            (marks)
        }
        @if let Some(message) = &finding.message { p.message { (&**message) } }
        p.quiet { (&*finding.check) @if *finding.rule != *finding.check { " · " (&*finding.rule) } }
    }
}

fn dismissal(line: &FindingLine) -> Markup {
    html! {
        @if let Some(dismissal) = &line.dismissal {
            p.reason { "Dismissed: " (&*dismissal.reason) @if line.status != Status::Dismissed { " " span.quiet { "(from the next run on)" } } }
        }
    }
}

fn dismissing(call: &Call, line: &FindingLine) -> Markup {
    html! {
        @if let Some(dismissal) = &line.dismissal {
            (action(&call.url_keeping_query(&format!("/runs/{{id}}/dismissals/{}/undo", dismissal.id)), "Undo"))
        } @else if line.finding.is_dismissible() && line.status != Status::Fixed {
            details.confirm {
                summary.button { "Dismiss…" }
                form method="post" action=(call.url_keeping_query("/runs/{id}/dismissals")) {
                    input type="hidden" name="fingerprint" value=(line.finding.fingerprint.to_string());
                    label { "Why should it not count?" input name="reason" required maxlength="4000"; }
                    button.primary { "Dismiss" }
                }
            }
        }
    }
}

pub(super) async fn failed_tests(call: &Call, run: &Authorized, result: &RunResult) -> Result<Markup> {
    if result.tests.is_none_or(|tests| tests.failed == 0) {
        return Ok(html! {});
    }
    let failed =
        api::findings::of(&call.with_query("limit=10"), run, &Filter { kind: Some(Kind::Test), ..Filter::default() })
            .await?
            .page;
    let row = |FindingLine { finding, url, .. }: &FindingLine| {
        let place = render::place(finding).map(|place| html! { a href=[url] { code { (place) } } });
        [html! { code { (&*finding.rule) } }, text(&finding.check), or_dash(place)]
    };
    Ok(html! {
        h2 { "Failed tests" }
        (table(["Test", "Check", "Where"], failed.items.iter().map(row)))
        @if failed.next_cursor.is_some() { p { a href="?kind=test#findings" { "All failed tests" } } }
    })
}

pub(super) async fn dismissals(call: Call) -> Result<Markup> {
    let dismissals = api::findings::dismissals(call.clone(), call.input()?).await?;
    let reach = call.reach(None).await?;
    let writable = reach.writable().await?;
    let card = |it: &Dismissal| {
        html! {
            li.finding {
                div {
                    (described(&it.content.finding, None, html! { (repository_link(&call, &it.repository)) @if it.is_undone() { (badge("undone")) } }))
                    p.reason { (&*it.content.reason) }
                    p.quiet { "By " (it.content.login.as_ref().unwrap_or(&it.actor)) ", " (time(&it.created_at)) }
                }
                @if writable.contains(&it.repository) && !it.is_undone() { (action(&call.url(&format!("/t/{{tenant}}/dismissals/{}/undo", it.id)), "Undo")) }
            }
        }
    };
    let content = html! {
        (heading("Dismissals", "Findings that leave the gate on later runs, also when their files are renamed."))
        @if dismissals.items.is_empty() { (empty("Nothing is dismissed. Open a run, and choose Dismiss on a finding.", None)) }
        @else { ul.cards { @for it in &dismissals.items { (card(it)) } } }
        (pager(&call, &dismissals, ""))
    };
    Ok(page(&call, Section::Dismissals, "Dismissals", content))
}
