//! Wakes the claims that are waiting, when their tenant's queue changes.

use std::collections::HashMap;
use std::sync::Mutex;

use sea_orm::*;
use tokio::sync::watch;

use super::State;
use super::tables::run;
use crate::app::App;
use crate::error::Result;

/// How many runs are queued, and the newest one's id.
type Queue = Option<(i64, String)>;

#[derive(Default)]
pub(crate) struct Wakeups(Mutex<HashMap<String, watch::Sender<Queue>>>);

impl Wakeups {
    /// Subscribe before looking at the queue, so that no change falls between the two.
    pub(crate) fn subscribe(&self, tenant_id: &str) -> watch::Receiver<Queue> {
        self.tenants().entry(tenant_id.to_owned()).or_default().subscribe()
    }

    pub(crate) fn wake(&self, tenant_id: &str) {
        if let Some(waiting) = self.tenants().get(tenant_id) {
            waiting.send_modify(|_| {});
        }
    }

    /// Notices what other processes did: the admin commands, and other replicas.
    pub(crate) async fn poll(&self, app: &App) -> Result<()> {
        self.tenants().retain(|_, waiting| waiting.receiver_count() > 0);
        if self.tenants().is_empty() {
            return Ok(());
        }
        let queues: Vec<(String, i64, String)> = run::Entity::find()
            .select_only()
            .column(run::Column::TenantId)
            .column_as(run::Column::Id.count(), "queued")
            .column_as(run::Column::Id.max(), "newest")
            .filter(run::Column::State.eq(State::Queued))
            .group_by(run::Column::TenantId)
            .into_tuple()
            .all(&app.store.reader)
            .await?;
        let mut queues: HashMap<_, _> =
            queues.into_iter().map(|(tenant, count, newest)| (tenant, (count, newest))).collect();
        for (tenant, waiting) in self.tenants().iter() {
            let now = queues.remove(tenant);
            waiting.send_if_modified(|before| std::mem::replace(before, now.clone()) != now && now.is_some());
        }
        Ok(())
    }

    fn tenants(&self) -> std::sync::MutexGuard<'_, HashMap<String, watch::Sender<Queue>>> {
        self.0.lock().expect("no holder panics")
    }
}
