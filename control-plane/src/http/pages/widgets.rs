//! The parts that pages are made of.

use std::fmt::Display;

use maud::{Markup, html};

use crate::http::call::Call;
use crate::paging::Page;

pub(super) fn words(name: impl Display) -> String {
    name.to_string().replace('_', " ")
}

/// The word is also its class, which gives it its colour.
pub(super) fn badge(word: impl Display) -> Markup {
    html! { span class={ "badge " (word.to_string()) } { (words(&word)) } }
}

pub(super) fn time(timestamp: &str) -> Markup {
    let shown = timestamp.parse::<jiff::Timestamp>().map(|time| time.strftime("%-d %b %Y, %H:%M").to_string());
    html! { time datetime=(timestamp) title=(timestamp) { (shown.unwrap_or_default()) } }
}

pub(super) fn or_dash(content: Option<impl maud::Render>) -> Markup {
    html! { @if let Some(content) = content { (content) } @else { span.quiet { "–" } } }
}

pub(super) fn text(content: impl Display) -> Markup {
    html! { (content.to_string()) }
}

/// `1,234,567`.
pub(super) fn number(value: impl Display) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn size(bytes: u64) -> String {
    match [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

pub(super) fn command(line: &str) -> Markup {
    // In words, so that no line breaks inside a flag.
    html! { pre.command { code { @for (at, word) in line.split(' ').enumerate() { @if at > 0 { " " } span { (word) } } } } }
}

pub(super) fn heading(title: &str, explanation: &str) -> Markup {
    html! { div.heading { div { h1 { (title) } p.quiet { (explanation) } } } }
}

pub(super) fn empty(what: &str, next_command: Option<&str>) -> Markup {
    html! { div.empty { p { (what) } @if let Some(line) = next_command { (command(line)) } } }
}

/// The operator's command for the tenant that is shown.
pub(super) fn server_command(call: &Call, arguments: &str) -> String {
    let tenant = call.touched().map(|(tenant, _)| &tenant.name).filter(|name| *name != crate::tenants::LOCAL);
    format!("checkpost-server {arguments}{}", tenant.map(|name| format!(" --tenant {name}")).unwrap_or_default())
}

/// A name that starts with `>` is of a column of numbers, and an empty one of a column of buttons. A phone shows no
/// header, so each cell has its column's name.
pub(super) fn table<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    let columns = columns.map(|name| (name.trim_start_matches('>'), name.is_empty() || name.starts_with('>')));
    html! {
        table {
            thead { tr { @for (name, is_right) in columns { th.right[is_right] { @if name.is_empty() { span.unseen { "Actions" } } @else { (name) } } } } }
            tbody { @for row in rows { tr { @for (cell, (name, is_right)) in row.iter().zip(columns) {
                td.right[is_right] data-label=(name) { @if !cell.0.is_empty() { div { (cell) } } }
            } } } }
        }
    }
}

/// A page of a list as a table, or `if_empty`.
pub(super) fn listing<T, const N: usize>(
    call: &Call,
    page: &Page<T>,
    if_empty: Markup,
    columns: [&str; N],
    row: impl Fn(&T) -> [Markup; N],
) -> Markup {
    html! {
        @if page.items.is_empty() { (if_empty) } @else { (table(columns, page.items.iter().map(row))) }
        (pager(call, page, ""))
    }
}

pub(super) fn pager<T>(call: &Call, page: &Page<T>, fragment: &str) -> Markup {
    let is_first = !call.paging().is_ok_and(|paging| paging.cursor.is_some());
    html! {
        @if !is_first || page.next_cursor.is_some() {
            div.pager {
                @if !is_first { a.button href={ (call.query_with("cursor", None)) (fragment) } { "First page" } }
                @if let Some(cursor) = &page.next_cursor { a.button rel="next" href={ (call.query_with("cursor", Some(cursor))) (fragment) } { "Next page" } }
            }
        }
    }
}

/// A form that is only a button.
pub(super) fn action(url: &str, label: &str) -> Markup {
    html! { form method="post" action=(url) { button { (label) } } }
}

/// For what cannot be undone: a first click shows what it does.
pub(super) fn guarded_action(url: &str, label: &str, consequence: &str) -> Markup {
    html! {
        details.confirm {
            summary.button { (label) "…" }
            form method="post" action=(url) { p { (consequence) } button.danger { (label) } }
        }
    }
}

/// Links to the pages of one section, each with its path below the tenant's.
pub(super) fn tabs(call: &Call, all: &[(&str, &str)], current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Pages" {
            @for (name, path) in all { a href={ (call.url("/t/{tenant}")) (path) } aria-current=[(*name == current).then_some("page")] { (name) } }
        }
    }
}

/// With `whole`, that is the first choice, and stands for no repository.
pub(super) fn repository_choice<'a>(names: impl IntoIterator<Item = &'a String>, whole: Option<&str>) -> Markup {
    html! {
        label { (if whole.is_some() { "Covers" } else { "Repository" })
            select name="repository" {
                @if let Some(whole) = whole { option value="" { (whole) } }
                @for name in names { option { (name) } }
            }
        }
    }
}

/// The page fetches itself again while this is in it.
pub(super) fn live(is_live: bool) -> Markup {
    html! { @if is_live { span hidden data-live {} } }
}
