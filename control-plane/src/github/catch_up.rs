//! GitHub never retries a delivery by itself, so the server asks again for those that it does not have.

use std::collections::BTreeMap;

use checkpost_github::{Method, Page};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{inbox, payloads};
use crate::clock::MINUTE_MS;
use crate::error::Result;
use crate::jobs::Progress;
use crate::lifecycle::policies::{self, Class};
use crate::service::Service;
use crate::store::settings;

const INTERVAL_MS: i64 = 5 * MINUTE_MS;
/// A delivery can show up in the list some time after its date.
const OVERLAP_SECONDS: i64 = 15 * 60;
/// In seconds, by GitHub's clock: no delivery before it is missing.
const COMPLETE_UNTIL: &str = "deliveries_complete_until";

#[derive(Deserialize)]
struct Attempt {
    id: i64,
    guid: String,
    redelivery: bool,
    #[serde(deserialize_with = "payloads::time")]
    delivered_at: Option<i64>,
}

pub(crate) async fn run(service: &Service) -> Result<Progress> {
    let Service { app, github, .. } = service;
    if github.credentials.app.is_none() {
        return Ok(Progress::Done);
    }
    let complete_until =
        settings::get(&app.store.reader, COMPLETE_UNTIL).await?.and_then(|text| text.parse().ok()).unwrap_or(0);
    // One whose row has expired would seem to be missing.
    let forgotten_until = (app.clock.now_ms() - policies::window_ms(&app.store.reader, Class::Deliveries).await?)
        / 1000
        + OVERLAP_SECONDS;
    let (mut next, mut newest, mut missing) =
        (Some("/app/hook/deliveries?per_page=100".to_owned()), complete_until, BTreeMap::new());
    while let Some(path) = next.take() {
        let page: Page<Vec<Attempt>> = github.as_app()?.page(&path).await?;
        next = page.next;
        for attempt in page.content.into_iter().filter(|attempt| !attempt.redelivery) {
            let time = attempt.delivered_at.unwrap_or_default();
            newest = newest.max(time);
            if time < complete_until - OVERLAP_SECONDS || time <= complete_until.min(forgotten_until) {
                next = None;
            } else if !inbox::has(&app.store.reader, &attempt.guid).await? {
                missing.insert(attempt.id, time);
            }
        }
    }
    for id in missing.keys() {
        match github
            .as_app()?
            .send::<IgnoredAny>(Method::POST, &format!("/app/hook/deliveries/{id}/attempts"), None)
            .await
        {
            // It has just left GitHub's window.
            Err(error) if error.status().is_some() => {}
            asked => drop(asked?),
        }
    }
    let tx = app.write().await?;
    settings::set(&tx, COMPLETE_UNTIL, &missing.into_values().min().unwrap_or(newest).to_string()).await?;
    let next_ms = tx.now + INTERVAL_MS;
    tx.commit().await.map(|()| Progress::NotBefore(next_ms))
}
