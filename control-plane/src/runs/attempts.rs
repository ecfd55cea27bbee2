//! One try at a run, from its first heartbeat to whatever ends it.

use std::time::Duration;

use checkpost_findings::Message;
use checkpost_protocol::ErrorCode;
use sea_orm::sea_query::Expr;
use sea_orm::*;

use super::content::{Part, Vault};
pub(super) use super::tables::attempt::Model as Attempt;
use super::tables::attempt::{self, Column, Entity};
use super::tables::{Origin, Stage};
use super::{Ending, Run, State};
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::milliseconds;
use crate::error::{Error, Result, refuse};
use crate::runners::Runner;
use crate::store::{self, Tx};

const MOST_ATTEMPTS: i32 = 3;

/// Another runner's lease is refused just as one that does not exist.
pub(crate) async fn held_by(db: &impl ConnectionTrait, runner: &Runner, lease_id: &str) -> Result<Attempt> {
    let attempt = store::find(db, Column::Id, lease_id).await?.filter(|attempt| attempt.runner_id == runner.row.id);
    attempt.ok_or_else(|| refuse(ErrorCode::NotFound, "this runner has no such lease"))
}

/// An attempt, with what it is an attempt at.
pub(crate) struct Leased {
    pub(super) attempt: Attempt,
    pub(crate) run: Run,
    pub(crate) vault: Vault,
}

/// Takes no lock, and the lease may have ended.
pub(crate) async fn leased_to(app: &App, runner: &Runner, lease_id: &str) -> Result<Leased> {
    let db = &app.store.reader;
    let attempt = held_by(db, runner, lease_id).await?;
    let run = super::find(db, &attempt.run_id).await?.ok_or_else(gone)?;
    Ok(Leased { vault: Vault::for_run(app, db, &run).await?, attempt, run })
}

fn gone() -> Error {
    refuse(ErrorCode::LeaseExpired, "the run is gone")
}

/// Locks the run of an attempt that may still speak for it.
pub(crate) async fn lock_live(tx: &Tx, runner: Option<&Runner>, lease_id: &str) -> Result<Run> {
    let attempt = match runner {
        Some(runner) => held_by(&**tx, runner, lease_id).await?,
        None => store::find(&**tx, Column::Id, lease_id).await?.ok_or_else(gone)?,
    };
    let (run, attempt) = lock(tx, &attempt).await?;
    attempt.require_live(tx.now).map(|()| run)
}

/// Locks the attempt's run, and reads the attempt again under that lock.
pub(super) async fn lock(tx: &Tx, attempt: &Attempt) -> Result<(Run, Attempt)> {
    let run = super::lock(tx, &attempt.run_id).await?;
    Ok((run, store::find(&**tx, Column::Id, &attempt.id).await?.ok_or(DbErr::RecordNotFound(attempt.id.clone()))?))
}

impl Attempt {
    /// The fence: only the current attempt, within its lease, may speak for a run.
    pub(super) fn require_live(&self, now: i64) -> Result<()> {
        match self.ending.or((self.lease_until_ms <= now).then_some(Ending::LeaseExpired)) {
            Some(ending) => {
                Err(refuse(ErrorCode::LeaseExpired, format!("the lease has ended ({ending}): stop the job")))
            }
            None => Ok(()),
        }
    }
}

/// A stage that arrives late changes nothing but the deadline.
pub(crate) async fn heartbeat(
    tx: &Tx,
    runner: &Runner,
    lease_id: &str,
    stage: impl Into<Stage>,
    lease: Duration,
) -> Result<()> {
    let (run, attempt) = lock(tx, &held_by(&**tx, runner, lease_id).await?).await?;
    attempt.require_live(tx.now)?;
    let stage = Ord::max(attempt.stage, stage.into());
    if stage > attempt.stage {
        super::record_transition(tx, &run, stage, None).await?;
    }
    let (stage, lease_until_ms) = (Set(stage), Set(tx.now + milliseconds(lease)));
    tx.change(attempt::ActiveModel { id: Unchanged(attempt.id), stage, lease_until_ms, ..Default::default() }).await
}

pub(crate) async fn relinquish(app: &App, tx: &Tx, runner: &Runner, lease_id: &str, reason: &Message) -> Result<()> {
    let (mut run, attempt) = lock(tx, &held_by(&**tx, runner, lease_id).await?).await?;
    if attempt.ending == Some(Ending::Relinquished) {
        return Ok(());
    }
    attempt.require_live(tx.now)?;
    tx.insert(Vault::for_run(app, tx, &run).await?.seal(&run.id, Part::Reason { attempt: attempt.number }, reason))
        .await?;
    abandon(tx, &runner.principal(), &mut run, &attempt, Ending::Relinquished).await
}

pub(crate) async fn note_failed_cleanup(tx: &Tx, runner: &Runner, lease_id: Option<&str>) -> Result<()> {
    let attempt = match lease_id {
        Some(id) => Some(held_by(&**tx, runner, id).await?),
        None => None,
    };
    let event = Event::WorkspaceCleanupFailed { run_id: attempt.as_ref().map(|attempt| attempt.run_id.as_str()) };
    audit::record(tx, &runner.row.tenant_id, &runner.principal(), &runner.row.id, event).await
}

/// Those whose lease had run out by then, and that have not been taken back.
pub(crate) async fn overdue(db: &impl ConnectionTrait, by_ms: i64) -> Result<Vec<Attempt>> {
    let overdue = Entity::find().filter(Column::Ending.is_null()).filter(Column::LeaseUntilMs.lte(by_ms));
    Ok(overdue.order_by_asc(Column::RunId).all(db).await?)
}

/// Several replicas may do so at once.
pub(crate) async fn expire_overdue(app: &App) -> Result<()> {
    let mut outcome = Ok(());
    for attempt in overdue(&app.store.reader, app.clock.now_ms()).await? {
        // One run's fault must not keep the others from their next attempt.
        if let Err(error) = expire(app, &attempt).await {
            tracing::error!(run = attempt.run_id, error = error.for_log(), "a lease could not be taken back");
            outcome = Err(error);
        }
    }
    outcome
}

async fn expire(app: &App, attempt: &Attempt) -> Result<()> {
    let tx = app.write().await?;
    let (mut run, attempt) = lock(&tx, attempt).await?;
    if attempt.ending.is_none() && attempt.lease_until_ms <= tx.now {
        abandon(&tx, &Principal::System, &mut run, &attempt, Ending::LeaseExpired).await?;
    }
    tx.commit().await
}

/// Runners cannot renew while the server is away, so a server that starts gives each of them a whole lease.
pub(crate) async fn extend_live(tx: &Tx, lease: Duration) -> Result<()> {
    let until = tx.now + milliseconds(lease);
    let short = Column::Ending.is_null().and(Column::LeaseUntilMs.lt(until));
    Entity::update_many().col_expr(Column::LeaseUntilMs, Expr::value(until)).filter(short).exec(&**tx).await?;
    Ok(())
}

pub(crate) async fn take_back_from(tx: &Tx, who: &Principal, runner_id: &str) -> Result<()> {
    for attempt in
        Entity::find().filter(Column::RunnerId.eq(runner_id)).filter(Column::Ending.is_null()).all(&**tx).await?
    {
        let (mut run, attempt) = lock(tx, &attempt).await?;
        if attempt.ending.is_none() {
            abandon(tx, who, &mut run, &attempt, Ending::RunnerRevoked).await?;
        }
    }
    Ok(())
}

/// The runner of each lease that is live, in one tenant or in all.
pub(crate) async fn holders(db: &impl ConnectionTrait, tenant_id: Option<&str>) -> Result<Vec<String>> {
    let live = Entity::find().select_only().column(Column::RunnerId).filter(Column::Ending.is_null());
    let live = live.apply_if(tenant_id, |all, id| all.filter(Column::TenantId.eq(id)));
    Ok(store::column(db.query_all(live.as_query()).await?)?)
}

/// Requeues the run, or ends it as an error if no other attempt is possible.
async fn abandon(tx: &Tx, who: &Principal, run: &mut Run, attempt: &Attempt, cause: Ending) -> Result<()> {
    end(tx, attempt, cause, None).await?;
    if !matches!(run.origin, Origin::Queue | Origin::Task) || run.attempts >= MOST_ATTEMPTS {
        return super::endings::infer_error(tx, who, run, cause).await;
    }
    super::enter(tx, run, State::Queued, Some(cause)).await?;
    audit::record(tx, &run.tenant_id, who, &run.id, Event::RunRequeued { attempt: attempt.number, cause }).await
}

pub(super) async fn end_current(tx: &Tx, run: &Run, ending: Ending) -> Result<()> {
    match Entity::find().filter(Column::RunId.eq(&run.id)).filter(Column::Ending.is_null()).one(&**tx).await? {
        Some(attempt) => end(tx, &attempt, ending, None).await,
        None => Ok(()),
    }
}

pub(super) async fn end(tx: &Tx, attempt: &Attempt, ending: Ending, result_digest: Option<String>) -> Result<()> {
    let (id, ending, result_digest) = (Unchanged(attempt.id.clone()), Set(Some(ending)), Set(result_digest));
    tx.change(attempt::ActiveModel { id, ending, result_digest, ..Default::default() }).await
}
