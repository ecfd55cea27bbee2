//! Data & Retention: the inventory, windows, holds and exports.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use maud::{Markup, html};

use super::layout::{Section, page};
use super::widgets::*;
use crate::access::{Action, Subject};
use crate::error::Result;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::lifecycle::exports::ExportLine;
use crate::lifecycle::holds::{self, HoldLine};
use crate::lifecycle::inventory::Line;
use crate::lifecycle::windows::WindowLine;
use crate::repositories::{self, Repository};

const TABS: [(&str, &str); 5] = [
    ("Inventory", "/data"),
    ("Retention", "/data/retention"),
    ("Holds", "/data/holds"),
    ("Exports", "/data/exports"),
    ("Erasure", "/data/erasure"),
];
pub(super) const WHOLE: Option<&str> = Some("The whole tenant");

pub(super) async fn tab(call: &Call, name: &str, content: Markup) -> Result<Markup> {
    let content = html! {
        (heading("Data & Retention", "What is held about you, for how long, and how to take it away."))
        @if holds::await_confirmation(call.db()).await? {
            p.notice.warning { "The server was restored from a backup. Nothing expires or is erased until its operator has confirmed the holds." }
        }
        (tabs(call, &TABS, name))
        (content)
    };
    Ok(page(call, Section::Data, name, content))
}

/// The tenant's repositories, also those whose erasure is pending.
pub(super) struct Names(Vec<Repository>);

impl Names {
    pub(super) async fn of(call: &Call) -> Result<Self> {
        Ok(Self(repositories::list(call.db(), &call.tenant(Action::Administer).await?.id).await?))
    }

    pub(super) fn choice(&self, whole: Option<&str>) -> Markup {
        repository_choice(self.0.iter().map(|it| &it.name), whole)
    }

    pub(super) fn scope(&self, repository_id: Option<&String>) -> Markup {
        let name = |id: &String| self.0.iter().find(|it| it.id == *id).map_or("An erased repository", |it| &it.name);
        html! { strong { (repository_id.map(name).or(WHOLE).unwrap_or_default()) } }
    }
}

pub(super) async fn inventory(call: Call) -> Result<Markup> {
    let classes = api::data::inventory(call.clone(), Nothing {}).await?.classes;
    let row = |it: &Line| {
        let class = html! { strong.capital { (it.class) } div.quiet.capital { (it.lifetime) } };
        let [oldest, next] = [&it.oldest, &it.next_deletion].map(|at| or_dash(at.as_deref().map(time)));
        [class, text(number(it.count)), or_dash(it.bytes.map(|bytes| size(bytes.unsigned_abs()))), oldest, next]
    };
    tab(
        &call,
        "Inventory",
        table(["Class and lifetime", ">Count", ">Size", ">Oldest", ">Next deletion"], classes.iter().map(row)),
    )
    .await
}

fn windows(lines: &[WindowLine], may_change: bool) -> Markup {
    let row = |it: &WindowLine| {
        let help = it
            .class
            .to_possible_value()
            .and_then(|value| value.get_help().map(ToString::to_string))
            .unwrap_or_default();
        let what = html! { strong.capital { (it.class.to_string()) @if let Some(name) = &it.repository { " of " (name) } } div.quiet { (if it.repository.is_some() { "Overrides the tenant's window" } else { &help }) } };
        let label = format!("Days to keep {} {}", it.class, it.repository.as_deref().unwrap_or_default());
        let change = html! {
            @if may_change {
                form.inline method="post" {
                    input type="hidden" name="class" value=(it.class.to_string());
                    input type="hidden" name="repository" value=[&it.repository];
                    input name="days" required size="8" aria-label=(label) placeholder="Days" pattern="[0-9]+|forever|default" list="windows";
                    button { "Set" }
                }
            }
        };
        [
            what,
            text(
                it.days.map_or("For ever".into(), |days| checkpost_findings::render::count(days.unsigned_abs(), "day")),
            ),
            change,
        ]
    };
    table(["Class", ">Kept", ""], lines.iter().map(row))
}

pub(super) async fn retention(call: Call) -> Result<Markup> {
    let (retention, names) = (api::data::retention(call.clone(), Nothing {}).await?, Names::of(&call).await?);
    let content = html! {
        h2 { "Your windows" }
        p.quiet { "Give a number of days, " code { "forever" } " or " code { "default" } ". A shorter window first shows what it would delete." }
        datalist #windows { option { "forever" } option { "default" } }
        (windows(&retention.tenant, true))
        @if !names.0.is_empty() {
            form.panel method="post" {
                h2 { "Override for one repository's artifacts" }
                input type="hidden" name="class" value="artifacts";
                div.fields { (names.choice(None)) label { "Days" input name="days" required pattern="[0-9]+|forever|default" list="windows"; } button { "Override" } }
            }
        }
        h2 { "The deployment's windows" }
        p.quiet { "They are the same for every tenant, and the operator sets them." }
        (windows(&retention.deployment, call.who.may(Action::Administer, Subject::deployment())))
    };
    tab(&call, "Retention", content).await
}

pub(super) async fn set_window(call: Call) -> Result<Response> {
    let changed = api::data::set_window(call.clone(), call.input()?).await?;
    if changed.applied {
        return Ok(call.go_on_to("/t/{tenant}/data/retention").into_response());
    }
    let fields: BTreeMap<String, String> = call.input()?;
    let content = html! {
        form.panel method="post" {
            h2 { "This shortens the window" }
            @if changed.would_delete.is_empty() { p { "The next sweep would delete nothing yet." } } @else {
                p { "The next sweep would delete, for good:" }
                ul { @for (class, count) in &changed.would_delete { li { (class) ": " strong { (number(count)) } } } }
            }
            @for (name, value) in fields.iter().filter(|(name, _)| *name != "confirm") { input type="hidden" name=(name) value=(value); }
            div.fields { button.danger name="confirm" value="true" { "Shorten it" } a.button href="" { "Keep it as it is" } }
        }
    };
    Ok(tab(&call, "Retention", content).await?.into_response())
}

pub(super) async fn holds(call: Call) -> Result<Markup> {
    let (holds, names) = (api::data::holds(call.clone(), Nothing {}).await?, Names::of(&call).await?);
    let row = |it: &HoldLine| {
        let url = call.url(&format!("/t/{{tenant}}/data/holds/{}/release", it.id));
        let release = html! { @if it.released_at.is_none() { (guarded_action(&url, "Release", "Whatever only this hold keeps is then deleted.")) } };
        let state = badge(if it.released_at.is_some() { "released" } else { "standing" });
        [state, names.scope(it.repository_id.as_ref()), or_dash(it.reason.as_deref()), time(&it.created_at), release]
    };
    let content = html! {
        (listing(&call, &holds, empty("There are no legal holds.", None), ["State", "Covers", "Reason", "Added", ""], row))
        form.panel method="post" {
            h2 { "Add a legal hold" }
            p.quiet { "Nothing that it covers expires or is erased until it is released." }
            div.fields { (names.choice(WHOLE)) label.grows { "Reason" input name="reason" required maxlength="4000"; } button.primary { "Add the hold" } }
        }
    };
    tab(&call, "Holds", content).await
}

pub(super) async fn exports(call: Call) -> Result<Markup> {
    let (exports, names) = (api::data::exports(call.clone(), Nothing {}).await?, Names::of(&call).await?);
    let row = |it: &ExportLine| {
        let link = html! { @if let Some(url) = &it.url { a.button href=(url) download { "Download" } } @else { (badge("pending")) (live(true)) } };
        [
            names.scope(it.repository_id.as_ref()),
            time(&it.created_at),
            time(&it.expires_at),
            or_dash(it.size.map(|bytes| size(bytes.unsigned_abs()))),
            link,
        ]
    };
    let content = html! {
        (listing(&call, &exports, empty("There are no exports.", None), ["Covers", "Started", "Kept until", ">Size", ""], row))
        form.panel method="post" {
            h2 { "Export" }
            p.quiet { "A zip with every class as JSON Lines, the results as SARIF, the artifacts, and a signed manifest." }
            div.fields { (names.choice(WHOLE)) button.primary { "Start the export" } }
        }
        (verifying(&call, "FILE.zip"))
    };
    tab(&call, "Exports", content).await
}

pub(super) fn verifying(call: &Call, file: &str) -> Markup {
    html! {
        p.quiet { "To check it offline, against " a href=(call.url("/public-key.pem")) download { "the server's public key" } ":" }
        (command(&format!("checkpost verify {file} --key public-key.pem")))
    }
}
