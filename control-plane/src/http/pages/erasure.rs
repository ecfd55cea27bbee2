//! Asking for an erasure, and following it to its receipt.

use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use checkpost_protocol::documents::{self, Receipt};
use maud::{Markup, html};

use super::data::{Names, WHOLE, tab, verifying};
use super::layout::{Section, page};
use super::widgets::*;
use crate::clock::DAY_MS;
use crate::error::Result;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::http::not_found;
use crate::lifecycle::erasures::{self, ErasureLine, State};
use crate::lifecycle::policies::{self, Class};

pub(super) async fn list(call: Call) -> Result<Markup> {
    let (erasures, names) = (api::data::erasures(call.clone(), Nothing {}).await?, Names::of(&call).await?);
    let wait = checkpost_findings::render::count(
        (policies::window_ms(call.db(), Class::Erasure).await? / DAY_MS).unsigned_abs(),
        "day",
    );
    let hint = format!("{}, or OWNER/NAME", call.path["tenant"]);
    let row = |it: &ErasureLine| {
        let buttons = html! {
            div.inline {
                a.button href={ (call.url("/erasures/")) (it.id) } { (if it.state == "done" { "Receipt" } else { "Details" }) }
                @if it.can_cancel { (action(&call.url(&format!("/t/{{tenant}}/data/erasure/{}/cancel", it.id)), "Call off")) }
            }
        };
        [badge(&it.state), names.scope(it.repository_id.as_ref()), text(words(it.cause)), time(&it.due_at), buttons]
    };
    let content = html! {
        (listing(&call, &erasures, empty("Nothing has been erased, and no erasure is pending.", None), ["State", "Covers", "Cause", "Due", ""], row))
        form.panel.dangerous method="post" {
            h2 { "Erase" }
            p { "What you choose is suspended at once, and erased for good after " (wait) ", with an export kept until then. It ends in a signed receipt." }
            p.quiet { "Erasing the whole tenant signs you out, and ends its tokens and runners. Only the operator can call that off, so download an export first." }
            div.fields { (names.choice(WHOLE)) label.grows { "Type its name to confirm" input name="confirm" placeholder=(hint) required autocomplete="off" spellcheck="false"; } }
            label.choice { input type="checkbox" name="now" value="true"; "Erase now, with no wait and no export" }
            button.danger { "Erase" }
        }
    };
    tab(&call, "Erasure", content).await
}

pub(super) async fn request(call: Call) -> Result<Redirect> {
    let erasure = api::data::erase(call.clone(), call.input()?).await?;
    Ok(Redirect::to(&call.url(&format!("/erasures/{}", erasure.line.id))))
}

/// Open to whoever has its id, because an erased tenant has nobody who can sign in. It shows only opaque ids and counts.
pub(super) async fn progress(call: Call) -> Result<Markup> {
    let erasure = erasures::find(call.db(), call.id()).await?.ok_or_else(not_found)?;
    let (line, key) = (erasure.line(call.db()).await?, call.app().keys.signing_key().await?.public_key());
    let receipt = erasure.receipt.as_ref().and_then(|envelope| documents::open::<Receipt>(&key, envelope).ok());
    let is_under_way =
        matches!(erasure.state, State::Scheduled | State::Erasing) && erasure.due_ms <= call.app().clock.now_ms();
    let content = html! {
        (live(is_under_way))
        div.heading {
            div {
                h1 { "Erasure of a " (if line.repository_id.is_some() { "repository" } else { "tenant" }) " " (badge(&line.state)) }
                p.facts { code { (line.id) } span { (words(line.cause)) } span { "due " (time(&line.due_at)) } }
            }
            @if receipt.is_some() { a.button.primary href=(call.url("/erasures/{id}/receipt.json")) download { "Download the receipt" } }
        }
        p.notice { "Keep this page's address. It needs no sign-in, and it is where the signed receipt stays." }
        @if erasure.export_id.is_some() && erasure.state == State::Scheduled && call.service.github.has_sign_in() {
            p { "Until then, the export is among " a href=(call.url("/exports")) { "your exports" } "." }
        }
        @if let Some(receipt) = receipt {
            h2 { "Erased" }
            (table(["Class", ">Count"], receipt.erased.iter().filter(|(_, count)| **count > 0).map(|(class, count)| [text(class), text(number(count))])))
            h2 { "Kept" }
            (table(["Class", "Why"], receipt.kept.iter().map(|(class, why)| [text(class), text(why)])))
            h2 { "Out of reach" }
            ul { @for what in &receipt.out_of_reach { li { (what) } } }
            (verifying(&call, "receipt.json"))
        }
    };
    Ok(page(&call, Section::None, "Erasure", content))
}

pub(super) async fn receipt(call: Call) -> Result<impl IntoResponse> {
    let receipt = erasures::find(call.db(), call.id()).await?.and_then(|it| it.receipt).ok_or_else(not_found)?;
    Ok((
        [
            (header::CONTENT_TYPE, "application/json"),
            (header::CONTENT_DISPOSITION, "attachment; filename=receipt.json"),
        ],
        receipt,
    ))
}
