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
use crate::store::{self, Tx};

const LEASE: Duration = Duration::from_secs(60);
/// For jobs that other processes queued, and those whose time has come.
const POLL: Duration = Duration::from_millis(250);
const MOST_LANES: usize = 32;
/// After so many, a lane makes way for any that is waiting.
const JOBS_IN_A_TURN: usize = 20;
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
    // Under a flood of new jobs, their lanes are busy anyway.
    const PAUSE: Duration = Duration::from_millis(2);

    start_due(service).await?;
    tokio::time::sleep(PAUSE).await;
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
    let _starting = starting.lock().await;
    let busy = busy_lanes.borrow().clone();
    let due = due_lanes(&service.app).await?;
    for lane in due.iter().filter(|lane| !busy.contains(*lane)).take(MOST_LANES.saturating_sub(busy.len())) {
        let lane = lane.clone();
        busy_lanes.send_modify(|lanes| _ = lanes.insert(lane.clone()));
        let service = Arc::clone(service);
        tokio::spawn(service.stopping.clone().run_until_cancelled_owned(async move {
            // A job that is left leased is tried again when its lease runs out.
            if let Err(error) = take_turn(&service, &lane).await {
                tracing::error!(lane, error = error.for_log(), "a job could not be leased or settled");
                tokio::time::sleep(POLL).await;
            }
            service.workers.busy_lanes.send_modify(|lanes| _ = lanes.remove(&lane));
            service.app.store.new_jobs.notify_one();
        }));
    }
    Ok(!busy.is_empty() || !due.is_empty())
}

/// Longest waiting first. It steps from lane to lane through the index, so a long queue costs no more than a short one.
async fn due_lanes(app: &App) -> Result<Vec<String>> {
    const SQL: &str = "WITH RECURSIVE lanes(name) AS (
            SELECT min(lane) FROM jobs
            UNION ALL SELECT (SELECT min(lane) FROM jobs WHERE lane > name) FROM lanes WHERE name IS NOT NULL
        )
        SELECT name FROM (SELECT name, (SELECT min(due_ms) FROM jobs WHERE lane = name) AS due FROM lanes) AS firsts
        WHERE due <= $1 ORDER BY due";
    let db = &app.store.reader;
    let rows = db
        .query_all_raw(Statement::from_sql_and_values(db.get_database_backend(), SQL, [app.clock.now_ms().into()]))
        .await?;
    Ok(store::column(rows)?)
}

/// One transaction settles a job and leases the next.
async fn take_turn(service: &Arc<Service>, lane: &str) -> Result<()> {
    let mut tx = service.app.write_shared().await?;
    for done in 0..JOBS_IN_A_TURN {
        let Some(job) = lease_next(&tx, lane).await? else {
            tx.commit().await?;
            if done == 0 {
                // Another transaction has its job locked, and the lane would be found due again at once.
                tokio::time::sleep(POLL / 5).await;
            }
            return Ok(());
        };
        tx.commit().await?;
        let outcome = run(service, &job).await;
        tx = service.app.write_shared().await?;
        settle(service, &tx, &job, outcome).await?;
    }
    tx.commit().await
}

async fn lease_next(tx: &Tx, lane: &str) -> Result<Option<Job>> {
    let due =
        || Entity::find().filter(Column::Lane.eq(lane)).filter(Column::DueMs.lte(tx.now)).order_by_asc(Column::DueMs);
    let next = store::invariant(&**tx, [lane.into(), tx.now.into()], || {
        due().lock_with_behavior(LockType::Update, LockBehavior::SkipLocked)
    });
    while let Some(job) = store::first::<Job>(&**tx, next.clone()).await? {
        if job.tries >= MOST_TRIES {
            set_aside(tx, job).await?;
            continue;
        }
        // Counted before it runs, so that a job that kills the server also runs out of tries.
        let due_ms = Some(tx.now + milliseconds(LEASE));
        let job = Job { tries: job.tries + 1, fence: job.fence + 1, due_ms, is_leased: true, again_ms: None, ..job };
        return tx.save(job.clone().into_active_model()).await.map(|()| Some(job));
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

async fn settle(service: &Service, tx: &Tx, job: &Job, outcome: Result<Progress>) -> Result<()> {
    let tenant_id = job.tenant_id.as_deref().unwrap_or_default();
    let next_ms = match outcome {
        Ok(Progress::Done) => Ok(None),
        Ok(Progress::NotBefore(time)) | Err(Error::NotBefore(time)) => Ok(Some(time)),
        Err(Error::GitHub(GitHubError::RateLimited(wait))) => {
            let time = tx.now + milliseconds(wait);
            installations::block_until(tx, tenant_id, time).await.map(|()| Some(time)).map(Ok)?
        }
        Err(error) => Err(error),
    };
    let held = || Entity::find().filter(still_held(job)).lock_exclusive();
    let locking = store::invariant(&**tx, [(&job.id).into(), job.fence.into()], held);
    let Some(job) = store::first::<Job>(&**tx, locking).await? else { return Ok(()) };
    let job = Job { is_leased: false, ..job };
    match next_ms.map(|time| time.into_iter().chain(job.again_ms).min()) {
        Ok(None) => Entity::delete_by_id(job.id).exec(&**tx).await.map(drop)?,
        Ok(due_ms) => tx.save(Job { due_ms, tries: 0, failure: None, ..job }.into_active_model()).await?,
        Err(error) => {
            tracing::error!(job = job.id, tries = job.tries, error = error.for_log(), "a job failed");
            let failure = match &error {
                Error::GitHub(GitHubError::Refused { status, .. }) => {
                    service.github.forget_tokens(tenant_id);
                    // The repository has a new name, whose delivery has yet to come.
                    if *status < 400 {
                        installations::sync_now(tx, tenant_id).await?;
                    }
                    format!("GitHub refused with HTTP {status}")
                }
                Error::GitHub(_) => "GitHub gave no usable answer".into(),
                _ => "the server's log has the cause".into(),
            };
            let due_ms = Some(tx.now + Ord::min(LONGEST_BACK_OFF_MS, FIRST_BACK_OFF_MS << (job.tries - 1)));
            let job = Job { due_ms, failure: Some(failure), ..job };
            if job.tries < MOST_TRIES { tx.save(job.into_active_model()).await? } else { set_aside(tx, job).await? }
        }
    }
    Ok(())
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
