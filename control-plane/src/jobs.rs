//! Durable background work. A job is committed with the change that calls for it, and then leased, retried with
//! back-off, and at last set aside as a dead letter that can be replayed. It may run twice, so it must be idempotent.

use std::sync::Arc;

use checkpost_protocol::ErrorCode;
use sea_orm::sea_query::{LockBehavior, LockType};
use sea_orm::*;
use serde::{Deserialize, Serialize};

use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::runs;
use crate::store::{Tx, table};

const LEASE_MS: i64 = 60_000;
const MOST_TRIES: i32 = 10;
const FIRST_BACK_OFF_MS: i64 = 1000;

table!(job = "jobs" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub work: String,
    pub due_ms: Option<i64>,
    pub tries: i32,
    pub fence: i64,
});
pub(crate) use job::Model as Job;
use job::{Column, Entity};

/// Holds ids only.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Work {
    ExpireLease { attempt_id: String },
}

pub(crate) enum Progress {
    Done,
    NotBefore(i64),
}

impl Work {
    /// The same work has the same id, so it is queued once.
    fn id(&self) -> String {
        match self {
            Self::ExpireLease { attempt_id } => format!("expire-{attempt_id}"),
        }
    }

    async fn run(self, app: &App) -> Result<Progress> {
        match self {
            Self::ExpireLease { attempt_id } => runs::attempts::expire(app, &attempt_id).await,
        }
    }
}

pub(crate) async fn enqueue(tx: &Tx, tenant_id: &str, work: &Work, due_ms: i64) -> Result<()> {
    let json = serde_json::to_string(work).map_err(anyhow::Error::from)?;
    let job = Job { id: work.id(), tenant_id: tenant_id.into(), work: json, due_ms: Some(due_ms), tries: 0, fence: 0 };
    tx.insert_if_new(job.into_active_model()).await.map(drop)
}

pub(crate) async fn withdraw(tx: &Tx, work: &Work) -> Result<()> {
    Entity::delete_by_id(work.id()).exec(&**tx).await?;
    Ok(())
}

/// Runs jobs until none is due.
pub(crate) async fn run_due(app: &Arc<App>) -> Result<()> {
    while let Some(job) = lease_next(app).await? {
        let (own_app, work) = (Arc::clone(app), serde_json::from_str::<Work>(&job.work).map_err(anyhow::Error::from));
        // In a task of its own, so that a panic fails the job and not the worker.
        let running = tokio::spawn(async move { work?.run(&own_app).await });
        let outcome = running.await.unwrap_or_else(|panic| Err(panic.into()));
        settle(app, &job, outcome).await?;
    }
    Ok(())
}

async fn lease_next(app: &App) -> Result<Option<Job>> {
    let due = |now: i64| Entity::find().filter(Column::DueMs.lte(now)).order_by_asc(Column::DueMs);
    // Looking first keeps an idle server from taking the write lock.
    while due(app.clock.now_ms()).one(&app.store.reader).await?.is_some() {
        let tx = app.write().await?;
        let Some(job) = due(tx.now).lock_with_behavior(LockType::Update, LockBehavior::SkipLocked).one(&*tx).await?
        else {
            break;
        };
        // Counted before it runs, so that a job that kills the server also runs out of tries.
        let job = Job { tries: job.tries + 1, fence: job.fence + 1, due_ms: Some(tx.now + LEASE_MS), ..job };
        let has_tries = job.tries <= MOST_TRIES;
        job.clone().into_active_model().reset_all().update(&*tx).await?;
        if !has_tries {
            reschedule(&tx, &job, None, MOST_TRIES).await?;
        }
        tx.commit().await?;
        if has_tries {
            return Ok(Some(job));
        }
    }
    Ok(None)
}

async fn settle(app: &App, job: &Job, outcome: Result<Progress>) -> Result<()> {
    let tx = app.write().await?;
    match outcome {
        Ok(Progress::Done) => Entity::delete_many().filter(still_held(job)).exec(&*tx).await.map(drop)?,
        Ok(Progress::NotBefore(due_ms)) => reschedule(&tx, job, Some(due_ms), 0).await?,
        Err(error) => {
            tracing::error!("job {} failed on try {}: {error:#}", job.id, job.tries);
            let due_ms = (job.tries < MOST_TRIES).then(|| tx.now + (FIRST_BACK_OFF_MS << (job.tries - 1)));
            reschedule(&tx, job, due_ms, job.tries).await?;
        }
    }
    tx.commit().await
}

fn still_held(job: &Job) -> sea_query::Expr {
    Column::Id.eq(&job.id).and(Column::Fence.eq(job.fence))
}

/// With no due time, the job is a dead letter.
async fn reschedule(tx: &Tx, job: &Job, due_ms: Option<i64>, tries: i32) -> Result<()> {
    let change = job::ActiveModel { due_ms: Set(due_ms), tries: Set(tries), ..Default::default() };
    let changed = Entity::update_many().set(change).filter(still_held(job)).exec(&**tx).await?.rows_affected > 0;
    if changed && due_ms.is_none() {
        audit::record(tx, &job.tenant_id, &Principal::System, &job.id, Event::JobDeadLettered).await?;
    }
    Ok(())
}

pub(crate) async fn dead_letters(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Job>> {
    let dead = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::DueMs.is_null());
    Ok(dead.order_by_asc(Column::Id).all(db).await?)
}

/// Replaying one that is already queued again changes nothing.
pub(crate) async fn replay(tx: &Tx, tenant_id: &str, id: &str) -> Result<()> {
    let job = Entity::find_by_id(id).filter(Column::TenantId.eq(tenant_id)).lock_exclusive().one(&**tx).await?;
    let job = job.ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such job: `dead-letter list` shows them"))?;
    if job.due_ms.is_none() {
        reschedule(tx, &job, Some(tx.now), 0).await?;
        audit::record(tx, tenant_id, &Principal::Operator, id, Event::JobReplayed).await?;
    }
    Ok(())
}
