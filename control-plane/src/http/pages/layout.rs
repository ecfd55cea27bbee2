//! What surrounds every page.

use checkpost_protocol::{ErrorCode, Problem};
use maud::{DOCTYPE, Markup, html};

use super::widgets::command;
use crate::access::{Action, Subject};
use crate::http::call::Call;
use crate::service::Service;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Repositories,
    Runs,
    Dismissals,
    Runners,
    Agents,
    Setup,
    DeadLetters,
    Audit,
    Data,
    None,
}

const SECTIONS: [(Section, &str, &str, Action); 9] = [
    (Section::Repositories, "Repositories", "", Action::List),
    (Section::Runs, "Runs", "/runs", Action::List),
    (Section::Dismissals, "Dismissals", "/dismissals", Action::List),
    (Section::Runners, "Runners", "/runners", Action::Read),
    (Section::Agents, "Agents", "/agents", Action::List),
    (Section::Setup, "Set-up", "/setup", Action::List),
    (Section::DeadLetters, "Dead letters", "/dead-letters", Action::Read),
    (Section::Audit, "Audit log", "/audit", Action::Administer),
    (Section::Data, "Data & Retention", "/data", Action::Administer),
];

fn document(service: &Service, title: &str, corner: Markup, navigation: Markup, content: Markup) -> Markup {
    let prefix = service.public_url.prefix();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Checkpost" }
                link rel="stylesheet" href={ (prefix) "/assets/style.css" };
                link rel="icon" href={ (prefix) "/assets/icon.svg" };
                script src={ (prefix) "/assets/live.js" } defer {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.top {
                    div.bar {
                        a.brand href={ (prefix) "/" } { img src={ (prefix) "/assets/icon.svg" } alt="" width="24" height="24"; "Checkpost" }
                        (corner)
                    }
                    (navigation)
                }
                main #content { (content) }
                footer { "Times are in UTC." }
            }
        }
    }
}

pub(super) fn page(call: &Call, section: Section, title: &str, content: Markup) -> Markup {
    let tenant =
        call.touched().map(|(tenant, _)| tenant).filter(|it| call.who.may(Action::List, Subject::of(it, None)));
    let corner = html! {
        @if let Some(tenant) = tenant { a.tenant href=(call.url("/t/{tenant}")) { (tenant.name) } }
        div.account {
            @if call.service.is_open {
                span.badge.warning { "open mode" }
            } @else if call.who.member().is_some() {
                @if let Some(user) = call.who.github_user() { span.quiet { (user.login) } }
                form method="post" action=(call.url("/sign-out")) { button.plain { "Sign out" } }
            } @else if call.service.github.has_sign_in() {
                a href={ (call.url("/github/sign-in")) @if section == Section::Runs { "?to=/runs/" (call.id()) } } { "Sign in" }
            }
        }
    };
    let navigation = html! {
        @if let Some(tenant) = tenant {
            nav.sections aria-label="Sections" {
                @for (own, name, path, _) in SECTIONS.iter().filter(|(.., action)| call.who.may(*action, Subject::of(tenant, None))) {
                    a href={ (call.url("/t/{tenant}")) (path) } aria-current=[(*own == section).then_some("page")] { (name) }
                }
            }
        }
    };
    let content = html! {
        @if tenant.is_some_and(|it| !it.is_active()) { p.notice.warning { "This tenant is suspended. Only the operator can see it." } }
        (content)
    };
    document(&call.service, title, corner, navigation, content)
}

pub(super) fn ways_to_sign_in(service: &Service) -> Markup {
    html! {
        @if service.github.has_sign_in() {
            p { a.button.primary href={ (service.public_url.prefix()) "/github/sign-in" } { "Sign in with GitHub" } }
        }
        p.quiet { "On the server, this prints a link that signs a browser in. It works once, within 15 minutes." }
        (command("checkpost-server sign-in --admin"))
    }
}

/// It depends on nothing but the problem, so a private run's is that of a run that does not exist.
pub(super) fn refusal(service: &Service, problem: &Problem) -> Markup {
    let title = match problem.code {
        ErrorCode::NotFound => "Not found",
        ErrorCode::Forbidden => "Not allowed",
        ErrorCode::RateLimited => "Too many requests",
        _ if problem.status >= 500 => "Something failed",
        _ => "That did not work",
    };
    let (first, rest) = problem.detail.split_at_checked(1).unwrap_or_default();
    let content = html! {
        div.alone {
            h1 { (title) }
            p { (first.to_uppercase()) (rest) "." }
            @if problem.code == ErrorCode::NotFound { (ways_to_sign_in(service)) } @else { p.quiet { "Go back to try again." } }
        }
    };
    document(service, title, html! {}, html! {}, content)
}
