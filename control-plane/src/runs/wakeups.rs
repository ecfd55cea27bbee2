//! Wakes the claims that are waiting, when their tenant's queue changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use checkpost_protocol::Claim;
use sea_orm::*;
use tokio::sync::watch;

use super::State;
use super::tables::run;
use crate::app::App;
use crate::error::Result;
use crate::runners::Runner;

/// Enough of a tenant's queue to tell that it has changed.
#[derive(Clone, PartialEq, FromQueryResult)]
struct Queue {
    tenant_id: String,
    queued: i64,
    newest: String,
}

#[derive(Default)]
pub(crate) struct Wakeups(Mutex<HashMap<String, Waiting>>);

#[derive(Default)]
struct Waiting {
    queue: watch::Sender<Option<Queue>>,
    /// By what their runners can take.
    lines: HashMap<String, Weak<Line>>,
}

/// Claims that can take the same runs. Only the first looks at the queue, so a new run wakes one and not thousands.
pub(crate) struct Line(tokio::sync::Mutex<Front>);

pub(crate) struct Front {
    changes: watch::Receiver<Option<Queue>>,
    /// It stays set for the next in line, if this one leaves or finds a run.
    must_look: bool,
}

impl Waiting {
    fn has_front(&self) -> bool {
        self.lines.values().filter_map(Weak::upgrade).any(|line| line.0.try_lock().is_err())
    }
}

impl Line {
    /// The next in line waits until the answer is dropped.
    pub(crate) async fn wait_for_run<F: Future<Output = Result<bool>>>(
        &self,
        has_run: impl Fn() -> F,
    ) -> Result<tokio::sync::MutexGuard<'_, Front>> {
        let mut front = self.0.lock().await;
        loop {
            if !front.must_look {
                front.changes.changed().await.map_err(anyhow::Error::from)?;
                front.must_look = true;
            }
            front.changes.mark_unchanged();
            if has_run().await? {
                return Ok(front);
            }
            front.must_look = false;
        }
    }
}

impl Wakeups {
    /// Join before looking at the queue, so that no change falls between the two.
    pub(crate) fn join(&self, runner: &Runner, claim: &Claim) -> Arc<Line> {
        let abilities = format!("{:?}", (&runner.row.labels, &runner.repository_ids, claim.safe_mode, &claim.agents));
        let mut tenants = self.tenants();
        let Waiting { queue, lines } = tenants.entry(runner.row.tenant_id.clone()).or_default();
        lines.get(&abilities).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Line(Front { changes: queue.subscribe(), must_look: false }.into()));
            lines.insert(abilities, Arc::downgrade(&line));
            line
        })
    }

    pub(crate) fn wake(&self, tenant_id: &str) {
        if let Some(waiting) = self.tenants().get(tenant_id) {
            waiting.queue.send_modify(|_| {});
        }
    }

    /// Notices what other processes did: the admin commands, and other replicas.
    pub(crate) async fn poll(&self, app: &App) -> Result<()> {
        self.tenants().retain(|_, waiting| {
            waiting.lines.retain(|_, line| line.strong_count() > 0);
            !waiting.lines.is_empty()
        });
        // While every claim finds a run at once, the queues are long, and counting them would help nobody.
        let is_anyone_waiting = self.tenants().values().any(Waiting::has_front);
        let queues = if is_anyone_waiting { queues(app).await? } else { Vec::new() };
        let mut queues: HashMap<_, _> = queues.into_iter().map(|queue| (queue.tenant_id.clone(), queue)).collect();
        for (tenant, waiting) in self.tenants().iter() {
            let now = queues.remove(tenant);
            waiting.queue.send_if_modified(|before| std::mem::replace(before, now.clone()) != now && now.is_some());
        }
        Ok(())
    }

    fn tenants(&self) -> std::sync::MutexGuard<'_, HashMap<String, Waiting>> {
        self.0.lock().expect("no holder panics")
    }
}

async fn queues(app: &App) -> Result<Vec<Queue>> {
    let queued = run::Entity::find().filter(run::Column::State.eq(State::Queued)).group_by(run::Column::TenantId);
    let totals = queued
        .select_only()
        .column(run::Column::TenantId)
        .column_as(run::Column::Id.count(), "queued")
        .column_as(run::Column::Id.max(), "newest");
    Ok(totals.into_model().all(&app.store.reader).await?)
}
