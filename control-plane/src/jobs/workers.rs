//! Leases the jobs that are due, runs them, and records how they went.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use checkpost_github::GitHubError;
use sea_orm::sea_query::{Expr, LockBehavior, LockType};
use sea_orm::*;
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Column, Entity, Job, Progress, Work};
use crate::access::Principal;
use crate::app::App;
use crate::audit::Event;
use crate::clock::{MINUTE_MS, milliseconds};
use crate::error::{Error, Result};
use crate::github::{inbox, installations};
use crate::service::Service;
use crate::store::Tx;

const LEASE: Duration = Duration::from_secs(60);
/// For jobs that other processes queued, and those whose time has come.
const POLL: Duration = Duration::from_millis(250);
const MOST_LANES: usize = 32;
/// With the back-off below, they span about four hours.
const MOST_TRIES: i32 = 25;
const FIRST_BACK_OFF_MS: i64 = 1000;
const LONGEST_BACK_OFF_MS: i64 = 15 * MINUTE_MS;

#[derive(Default)]
pub(crate) struct Workers {
    busy_lanes: watch::Sender<HashSet<String>>,
    starting: Mutex<()>,
}

/// Returns when there may be more to start.
pub(crate) async fn start_due_and_wait(service: &Arc<Service>) -> Result<()> {
    start_due(service).await?;
    let _ = tokio::time::timeout(POLL, service.app.store.new_jobs.notified()).await;
    Ok(())
}

pub(crate) async fn run_until_idle(service: &Arc<Service>) -> Result<()> {
    let mut busy_lanes = service.workers.busy_lanes.subscribe();
    while start_due(service).await? {
        let _ = busy_lanes.wait_for(HashSet::is_empty).await;
    }
    Ok(())
}

/// Returns whether any job was running meanwhile.
async fn start_due(service: &Arc<Service>) -> Result<bool> {
    let Workers { busy_lanes, starting } = &service.workers;
    let (_starting, mut is_busy) = (starting.lock().await, false);
    loop {
        let busy = busy_lanes.borrow().clone();
        is_busy |= !busy.is_empty();
        let next = if busy.len() < MOST_LANES { lease_next(&service.app, &busy).await? } else { None };
        let Some(job) = next else { return Ok(is_busy) };
        busy_lanes.send_modify(|lanes| _ = lanes.insert(job.lane.clone()));
        is_busy = true;
        let service = Arc::clone(service);
        tokio::spawn(service.stopping.clone().run_until_cancelled_owned(async move {
            let outcome = run(&service, &job).await;
            // Its lease then runs out, and it is tried again.
            if let Err(error) = settle(&service, &job, outcome).await {
                tracing::error!(job = job.id, error = error.for_log(), "a job could not be settled");
            }
            service.workers.busy_lanes.send_modify(|lanes| _ = lanes.remove(&job.lane));
            service.app.store.new_jobs.notify_one();
        }));
    }
}

async fn lease_next(app: &App, busy: &HashSet<String>) -> Result<Option<Job>> {
    let due = |now: i64| {
        Entity::find().filter(Column::DueMs.lte(now)).filter(Column::Lane.is_not_in(busy)).order_by_asc(Column::DueMs)
    };
    // Looking first keeps an idle server from taking the write lock.
    while due(app.clock.now_ms()).one(&app.store.reader).await?.is_some() {
        let tx = app.write().await?;
        let Some(job) = due(tx.now).lock_with_behavior(LockType::Update, LockBehavior::SkipLocked).one(&*tx).await?
        else {
            break;
        };
        if job.tries >= MOST_TRIES {
            set_aside(&tx, job).await?;
            tx.commit().await?;
            continue;
        }
        // Counted before it runs, so that a job that kills the server also runs out of tries.
        let due_ms = Some(tx.now + milliseconds(LEASE));
        let job = Job { tries: job.tries + 1, fence: job.fence + 1, due_ms, is_leased: true, again_ms: None, ..job };
        tx.save(job.clone().into_active_model()).await?;
        return tx.commit().await.map(|()| Some(job));
    }
    Ok(None)
}

async fn run(service: &Arc<Service>, job: &Job) -> Result<Progress> {
    let (own_service, work) =
        (Arc::clone(service), serde_json::from_str::<Work>(&job.work).map_err(anyhow::Error::from)?);
    // In a task of its own, so that a panic fails the job and not the worker.
    let mut running = AbortOnDropHandle::new(tokio::spawn(async move { work.run(&own_service).await }));
    loop {
        if let Ok(outcome) = tokio::time::timeout(LEASE / 3, &mut running).await {
            return outcome?;
        }
        let tx = service.app.write().await?;
        let renewal = Entity::update_many().col_expr(Column::DueMs, Expr::value(tx.now + milliseconds(LEASE)));
        renewal.filter(still_held(job)).exec(&*tx).await?;
        tx.commit().await?;
    }
}

fn still_held(job: &Job) -> Expr {
    Column::Id.eq(&job.id).and(Column::Fence.eq(job.fence))
}

async fn settle(service: &Service, job: &Job, outcome: Result<Progress>) -> Result<()> {
    let tx = service.app.write().await?;
    let tenant_id = job.tenant_id.as_deref().unwrap_or_default();
    let next_ms = match outcome {
        Ok(Progress::Done) => Ok(None),
        Ok(Progress::NotBefore(time)) | Err(Error::NotBefore(time)) => Ok(Some(time)),
        Err(Error::GitHub(GitHubError::RateLimited(wait))) => {
            let time = tx.now + milliseconds(wait);
            installations::block_until(&tx, tenant_id, time).await.map(|()| Some(time)).map(Ok)?
        }
        Err(error) => Err(error),
    };
    let Some(job) = Entity::find().filter(still_held(job)).lock_exclusive().one(&*tx).await? else {
        return tx.commit().await;
    };
    let job = Job { is_leased: false, ..job };
    match next_ms.map(|time| time.into_iter().chain(job.again_ms).min()) {
        Ok(None) => Entity::delete_by_id(job.id).exec(&*tx).await.map(drop)?,
        Ok(due_ms) => tx.save(Job { due_ms, tries: 0, failure: None, ..job }.into_active_model()).await?,
        Err(error) => {
            tracing::error!(job = job.id, tries = job.tries, error = error.for_log(), "a job failed");
            let failure = match &error {
                Error::GitHub(GitHubError::Refused { status, .. }) => {
                    service.github.forget_tokens(tenant_id);
                    // The repository has a new name, whose delivery has yet to come.
                    if *status < 400 {
                        installations::sync_now(&tx, tenant_id).await?;
                    }
                    format!("GitHub refused with HTTP {status}")
                }
                Error::GitHub(_) => "GitHub gave no usable answer".into(),
                _ => "the server's log has the cause".into(),
            };
            let due_ms = Some(tx.now + Ord::min(LONGEST_BACK_OFF_MS, FIRST_BACK_OFF_MS << (job.tries - 1)));
            let job = Job { due_ms, failure: Some(failure), ..job };
            if job.tries < MOST_TRIES { tx.save(job.into_active_model()).await? } else { set_aside(&tx, job).await? }
        }
    }
    tx.commit().await
}

/// Makes it a dead letter.
async fn set_aside(tx: &Tx, job: Job) -> Result<()> {
    if let Ok(Work::ProcessDelivery { delivery_id } | Work::TriggerAgent { delivery_id }) =
        serde_json::from_str(&job.work)
    {
        inbox::note_dead_letter(tx, &delivery_id).await?;
    }
    super::record(tx, &job, &Principal::System, Event::JobDeadLettered).await?;
    tx.save(Job { due_ms: None, is_leased: false, ..job }.into_active_model()).await
}
