//! Set-up, dead letters and the audit log.

use maud::{Markup, html};

use super::layout::{Section, page};
use super::widgets::*;
use crate::access::{Action, Subject};
use crate::audit::EventLine;
use crate::error::Result;
use crate::github::probes::State;
use crate::http::api::repositories::RepositorySetup;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::jobs::DeadLetter;

pub(super) async fn setup(call: Call) -> Result<Markup> {
    let setup = api::repositories::setup(call.clone(), Nothing {}).await?;
    let row = |it: &RepositorySetup| {
        let probe = it.latest_probe.as_ref().map(|probe| {
            html! {
                (badge(probe.state)) " " span.quiet { "revision " (probe.revision) ", " (time(&probe.created_at)) }
                @for diagnostic in &probe.diagnostics { div.bad[!diagnostic.ok] { (&*diagnostic.message) } }
                (live(probe.state == State::Pending))
            }
        });
        let button = html! { @if it.can_probe { form method="post" { button name="repository" value=(it.repository) { "Probe" } } } };
        [html! { strong { (it.repository) } }, text(it.routing), or_dash(probe), button]
    };
    let if_empty = empty("There are no repositories yet.", Some(&server_command(&call, "repo add OWNER/NAME")));
    let content = html! {
        (heading("Set-up", "How changes on GitHub become runs. A probe starts a repository's workflow only to see whether it works."))
        ul.cards {
            li { p { (badge(if setup.has_app { "ready" } else { "missing" })) " The server's GitHub App" }
                @if !setup.has_app { p.quiet { "Without one there are no Check Runs and no GitHub sign-in. To create it:" } (command("checkpost-server github setup --public-url URL")) } }
            li { p { (badge(if setup.is_installed { "ready" } else { "missing" })) " Its installation on this account" }
                @if !setup.is_installed { p.quiet { "Installing the App on a GitHub account makes a tenant for that account." } } }
        }
        h2 { "Repositories" }
        (listing(&call, &setup.repositories, if_empty, ["Repository", "Routing", "Latest probe", ""], row))
    };
    Ok(page(&call, Section::Setup, "Set-up", content))
}

pub(super) async fn dead_letters(call: Call) -> Result<Markup> {
    let jobs = api::deployment::dead_letters(call.clone(), Nothing {}).await?;
    let may_write = call.touched().is_some_and(|(tenant, _)| call.who.may(Action::Write, Subject::of(tenant, None)));
    let row = |job: &DeadLetter| {
        let replay = html! { @if may_write { (action(&call.url(&format!("/t/{{tenant}}/dead-letters/{}/replay", job.id)), "Replay")) } };
        [
            html! { strong { (words(&job.kind)) } div.quiet { code { (job.id) } } },
            or_dash(job.failure.as_ref()),
            text(job.tries),
            replay,
        ]
    };
    let content = html! {
        (heading("Dead letters", "Background jobs that ran out of tries. Mend the cause, and replay them."))
        (listing(&call, &jobs, empty("There are none: every job has succeeded, or is still being tried.", None), ["Job", "Last failure", ">Tries", ""], row))
    };
    Ok(page(&call, Section::DeadLetters, "Dead letters", content))
}

pub(super) async fn audit(call: Call) -> Result<Markup> {
    let events = api::deployment::audit(call.clone(), Nothing {}).await?;
    let row = |event: &EventLine| {
        let details = event.metadata.iter().filter(|(_, value)| !value.is_null());
        let what = html! {
            strong { (event.r#type) }
            div.quiet.facts { @for (name, value) in details { span { (words(name)) ": " (value.as_str().map_or_else(|| value.to_string(), String::from)) } } }
        };
        [time(&event.at), what, html! { code.id { (event.actor) } }, html! { code.id { (event.subject) } }]
    };
    let content = html! {
        (heading("Audit log", "Append-only and chained. It holds ids and counts, and no names or content."))
        (listing(&call, &events, empty("There are no events.", None), ["Time", "Event", "Actor", "Subject"], row))
        p.quiet { "To check that no event was edited or removed:" }
        (command(&server_command(&call, "audit verify")))
    };
    Ok(page(&call, Section::Audit, "Audit log", content))
}
