//! How a run ends without a result.

use checkpost_findings::Decision;
use sea_orm::sea_query::Expr;
use sea_orm::*;

use super::tables::run::{Column, Entity};
use super::{Ending, Origin, Run, State, attempts};
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::{DAY_MS, HOUR_MS};
use crate::error::Result;
use crate::jobs::{self, Progress, Work};
use crate::store::Tx;

const LONGEST_WAIT_MS: i64 = DAY_MS;

/// The run is locked, and not over.
pub(crate) async fn cancel(tx: &Tx, who: &Principal, run: &mut Run, cause: Ending) -> Result<()> {
    attempts::end_current(tx, run, cause).await?;
    super::enter(tx, run, State::Cancelled, Some(cause)).await?;
    audit::record(tx, &run.tenant_id, who, &run.id, Event::RunCancelled { cause }).await
}

/// The run is locked, and has no live attempt.
pub(crate) async fn infer_error(tx: &Tx, who: &Principal, run: &mut Run, cause: Ending) -> Result<()> {
    (run.decision, run.inferred) = (Some(Decision::Error.to_string()), true);
    super::enter(tx, run, State::Completed, Some(cause)).await?;
    let event = Event::RunCompleted { attempt: run.attempts, decision: Decision::Error, inferred: true };
    audit::record(tx, &run.tenant_id, who, &run.id, event).await
}

async fn cancel_unfinished(tx: &Tx, tenant_id: &str, which: Expr, cause: Ending) -> Result<()> {
    let unfinished = Entity::find()
        .filter(Column::State.is_in([State::Queued, State::Running]))
        .filter(Column::TenantId.eq(tenant_id));
    for mut run in
        unfinished.filter(which).order_by_asc(Column::Id).lock(sea_query::LockType::NoKeyUpdate).all(&**tx).await?
    {
        cancel(tx, &Principal::System, &mut run, cause).await?;
    }
    Ok(())
}

/// Cancels what the server started for a ref, but for `kept_commit`. A workflow's own runs are left to the workflow.
pub(crate) async fn supersede(tx: &Tx, tenant_id: &str, ref_digest: &str, kept_commit: Option<&str>) -> Result<()> {
    let routed =
        Column::RefDigest.eq(ref_digest).and(Column::HasCheckRun.eq(true)).and(Column::Origin.ne(Origin::Opened));
    let cause = if kept_commit.is_some() { Ending::Superseded } else { Ending::Cancelled };
    cancel_unfinished(tx, tenant_id, routed.and(Column::CommitId.ne(kept_commit.unwrap_or_default())), cause).await
}

pub(crate) async fn cancel_all(tx: &Tx, tenant_id: &str, repository_id: Option<&str>) -> Result<()> {
    cancel_unfinished(
        tx,
        tenant_id,
        repository_id.map_or(Expr::value(true), |id| Column::RepositoryId.eq(id)),
        Ending::Cancelled,
    )
    .await
}

/// Sees to it that a run whose Check Run is pending does not wait for ever.
pub(crate) async fn limit_waiting(tx: &Tx, run: &Run) -> Result<()> {
    jobs::enqueue(tx, run, &Work::GiveUpWaiting { run_id: run.id.clone() }, run.created_ms + LONGEST_WAIT_MS).await
}

pub(crate) async fn give_up_waiting(app: &App, run_id: &str) -> Result<Progress> {
    let Some(run) = super::find(&app.store.reader, run_id).await?.filter(|run| !run.is_over()) else {
        return Ok(Progress::Done);
    };
    let tx = app.write().await?;
    let mut run = super::lock(&tx, &run.id).await?;
    match run.state {
        _ if tx.now < run.created_ms + LONGEST_WAIT_MS => {
            return Ok(Progress::NotBefore(run.created_ms + LONGEST_WAIT_MS));
        }
        // It may yet be requeued.
        State::Running => return Ok(Progress::NotBefore(tx.now + HOUR_MS)),
        State::Queued => infer_error(&tx, &Principal::System, &mut run, Ending::NoRunner).await?,
        State::Completed | State::Cancelled => {}
    }
    tx.commit().await.map(|()| Progress::Done)
}
