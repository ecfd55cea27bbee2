//! Runners as the API, the pages and the admin commands show them.

use schemars::JsonSchema;
use serde::Serialize;

use super::Runner;
use crate::app::App;
use crate::clock::{MINUTE_MS, timestamp};
use crate::error::Result;
use crate::repositories;
use crate::runs::attempts;
use crate::store::stored_enum;

/// An idle daemon asks for work twice a minute.
const SILENCE_MS: i64 = 2 * MINUTE_MS;

stored_enum!(State {
    Invited = "invited",
    Enrolled = "enrolled",
    Revoked = "revoked",
});

stored_enum!(Health {
    Busy = "busy",
    Idle = "idle",
    /// A daemon that has not been heard from for two minutes.
    Offline = "offline",
    /// It has never asked for a queued run.
    UploadsOnly = "uploads_only",
});

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Runner")]
pub(crate) struct RunnerLine {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) state: State,
    /// Of one that is enrolled.
    pub(crate) health: Option<Health>,
    pub(crate) labels: Vec<String>,
    /// Null is all of the tenant's.
    pub(crate) repositories: Option<Vec<String>>,
    pub(crate) baseline: bool,
    key_id: Option<String>,
    pub(crate) last_seen_at: Option<String>,
}

/// Oldest first.
pub(crate) async fn list(app: &App, tenant_id: &str) -> Result<Vec<RunnerLine>> {
    let (db, now) = (&app.store.reader, app.clock.now_ms());
    let (runners, repositories, busy) = tokio::try_join!(
        super::list(db, tenant_id),
        repositories::list(db, tenant_id),
        attempts::holders(db, Some(tenant_id))
    )?;
    let names =
        |ids: Vec<String>| repositories.iter().filter(|it| ids.contains(&it.id)).map(|it| it.name.clone()).collect();
    let line = |runner: Runner| {
        let labels = runner.labels().map(String::from).collect();
        let Runner { row, repository_ids } = runner;
        let state = match (row.revoked_ms, &row.key_id) {
            (Some(_), _) => State::Revoked,
            (None, Some(_)) => State::Enrolled,
            (None, None) => State::Invited,
        };
        let health = match row.is_daemon {
            _ if busy.contains(&row.id) => Health::Busy,
            true if row.last_seen_ms > Some(now - SILENCE_MS) => Health::Idle,
            true => Health::Offline,
            false => Health::UploadsOnly,
        };
        RunnerLine {
            id: row.id,
            name: row.name,
            state,
            health: (state == State::Enrolled).then_some(health),
            labels,
            repositories: repository_ids.map(names),
            baseline: row.writes_baselines,
            key_id: row.key_id,
            last_seen_at: row.last_seen_ms.map(timestamp),
        }
    };
    Ok(runners.into_iter().map(line).collect())
}
