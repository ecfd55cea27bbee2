//! For Prometheus. What is in the store is counted when it asks, so every replica gives the same figures for that.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QuerySelect, Select};

use crate::app::App;
use crate::error::Result;
use crate::lifecycle::sweep::Counts;
use crate::lifecycle::{erasures, holds};
use crate::{jobs, runs};

type ByLabel = Family<[(&'static str, &'static str); 1], Counter>;

/// How many wait, and since when.
#[derive(Default, FromQueryResult)]
pub(crate) struct Backlog {
    pub(crate) count: i64,
    pub(crate) since: Option<i64>,
}

impl Backlog {
    pub(crate) async fn of<E: EntityTrait>(
        db: &impl ConnectionTrait,
        rows: Select<E>,
        time: E::Column,
    ) -> Result<Self> {
        let totals = rows.select_only().column_as(time.count(), "count").column_as(time.min(), "since");
        Ok(totals.into_model().one(db).await?.unwrap_or_default())
    }
}

/// This replica's own.
#[derive(Default)]
pub(crate) struct Metrics {
    sweeps: ByLabel,
    swept: ByLabel,
    last_sweep: Gauge,
}

impl Metrics {
    /// With no counts, it failed.
    pub(crate) fn note_sweep(&self, counts: Option<&Counts>, now: i64) {
        self.sweeps.get_or_create(&[("outcome", if counts.is_some() { "ok" } else { "failed" })]).inc();
        for (class, count) in counts.inspect(|_| _ = self.last_sweep.set(now / 1000)).into_iter().flatten() {
            self.swept.get_or_create(&[("class", *class)]).inc_by(count.unsigned_abs());
        }
    }

    pub(crate) async fn encode(&self, app: &App) -> Result<String> {
        let (db, now) = (&app.store.reader, app.clock.now_ms());
        let age = |since: Option<i64>| since.map_or(0, |since| (now - since).max(0) / 1000);
        let (queued, due) = (runs::queued(db).await?, jobs::due(db, now).await?);
        let [overdue, held] = erasures::overdue(db, now).await?;
        let gauges = [
            ("runs_queued", "Runs that wait for a runner", queued.count),
            ("queue_age_seconds", "How long the oldest of them has waited", age(queued.since)),
            ("leases", "Leases that runners hold", runs::attempts::holders(db, None).await?.len() as i64),
            ("jobs_due", "Background jobs that wait for a worker", due.count),
            ("job_age_seconds", "How long the oldest of them has waited", age(due.since)),
            ("dead_letters", "Background jobs that ran out of tries", jobs::count_dead(db).await?),
            ("erasures_overdue", "Erasures that were due an hour ago, and that no hold stops", overdue),
            ("erasures_held", "Erasures that were due an hour ago, and that a hold stops", held),
            (
                "awaiting_holds",
                "1 while deletion is paused after a restore",
                holds::await_confirmation(db).await?.into(),
            ),
        ];
        let mut registry = Registry::with_prefix("checkpost");
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value));
        }
        registry.register("sweeps", "Retention sweeps by this replica", self.sweeps.clone());
        registry.register("swept", "What they deleted", self.swept.clone());
        registry.register("last_sweep_timestamp_seconds", "When one last succeeded", self.last_sweep.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map_err(anyhow::Error::from)?;
        Ok(text)
    }
}
