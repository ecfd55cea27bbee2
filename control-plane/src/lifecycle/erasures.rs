//! Requests for erasure, and their receipts. A scope has at most one that is open.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use super::{Scope, exports, holds};
use crate::access::Principal;
use crate::audit::{self, Event};
use crate::clock::{HOUR_MS, MINUTE_MS, timestamp};
use crate::error::{Error, Result};
use crate::jobs::{self, Owner, Work};
use crate::paging::{Page, Paging};
use crate::store::{Tx, stored_enum, table};

stored_enum!(Cause {
    Uninstall = "delete_on_uninstall",
    Cancellation = "marketplace_cancellation",
    RepositoryRemoved = "repository_removed",
    /// A person's. No event from GitHub cancels it.
    Request = "request",
    /// A restored database has rows whose key is a tombstone.
    Restored = "restored_backup",
});

stored_enum!(State { Scheduled = "scheduled", Erasing = "erasing", Done = "done", Cancelled = "cancelled", });

table!(erasure = "erasures" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: Option<String>,
    pub cause: super::Cause,
    pub state: super::State,
    pub export_id: Option<String>,
    pub counts: Option<String>,
    pub receipt: Option<String>,
    pub created_ms: i64,
    pub due_ms: i64,
});
pub(crate) use erasure::Model as Erasure;
use erasure::{Column, Entity};

impl Erasure {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope { tenant_id: &self.tenant_id, repository_id: self.repository_id.as_deref() }
    }

    pub(super) fn work(&self) -> Work {
        Work::Erase { erasure_id: self.id.clone() }
    }

    /// Its job is no tenant's, so that it outlasts what it erases.
    pub(super) async fn look_at(&self, tx: &Tx, time_ms: i64) -> Result<()> {
        jobs::enqueue(tx, Owner::default(), &self.work(), time_ms).await
    }

    /// A server takes over only if the caller has died.
    pub(crate) async fn leave_to_caller(&self, tx: &Tx) -> Result<()> {
        self.look_at(tx, tx.now + 10 * MINUTE_MS).await
    }

    pub(super) async fn save(&self, tx: &Tx) -> Result<()> {
        tx.save(self.clone().into_active_model()).await
    }

    pub(crate) async fn line(&self, db: &impl ConnectionTrait) -> Result<ErasureLine> {
        let is_open = matches!(self.state, State::Scheduled | State::Erasing);
        let state = match &self.export_id {
            _ if is_open && holds::is_paused(db, self.scope()).await? => "paused_by_restore".into(),
            _ if is_open && holds::is_held(db, self.scope()).await? => "blocked_by_hold".into(),
            Some(id) if self.state == State::Scheduled && exports::is_pending(db, id).await? => {
                "waiting_for_export".into()
            }
            _ => self.state.to_string(),
        };
        let Self { id, tenant_id, repository_id, cause, due_ms, .. } = self.clone();
        let can_cancel = self.state == State::Scheduled && cause == Cause::Request;
        Ok(ErasureLine { id, tenant_id, repository_id, cause, state, due_at: timestamp(due_ms), can_cancel })
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Erasure")]
pub(crate) struct ErasureLine {
    pub(crate) id: String,
    tenant_id: String,
    pub(crate) repository_id: Option<String>,
    pub(crate) cause: Cause,
    /// `scheduled`, `waiting_for_export`, `blocked_by_hold`, `paused_by_restore`, `erasing`, `done` or `cancelled`.
    pub(crate) state: String,
    pub(crate) due_at: String,
    /// It was asked for, and has not begun.
    pub(crate) can_cancel: bool,
}

pub(crate) async fn find(db: &impl ConnectionTrait, id: &str) -> Result<Option<Erasure>> {
    Ok(Entity::find_by_id(id).one(db).await?)
}

/// Newest first, of one tenant or of all.
pub(crate) async fn list(
    db: &impl ConnectionTrait,
    tenant_id: Option<&str>,
    paging: &Paging,
) -> Result<Page<ErasureLine>> {
    let erasures = Entity::find().apply_if(tenant_id, |all, id| all.filter(Column::TenantId.eq(id)));
    let Page { items, next_cursor } = paging.newest(db, erasures, Column::Id, |it| it.id.clone()).await?;
    Ok(Page { items: try_join_all(items.iter().map(|it| it.line(db))).await?, next_cursor })
}

/// How many were due an hour ago and are not done: those that nothing stops, and those that a hold does.
pub(crate) async fn overdue(db: &impl ConnectionTrait, now: i64) -> Result<[i64; 2]> {
    let open = Entity::find().filter(Column::State.is_in([State::Scheduled, State::Erasing]));
    let mut counts = [0, 0];
    for erasure in open.filter(Column::DueMs.lt(now - HOUR_MS)).all(db).await? {
        counts[usize::from(holds::has_hold(db, erasure.scope()).await?)] += 1;
    }
    Ok(counts)
}

pub(super) async fn open_in_tenant(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Erasure>> {
    Ok(Entity::find()
        .filter(Column::TenantId.eq(tenant_id))
        .filter(Column::State.is_in([State::Scheduled, State::Erasing]))
        .all(db)
        .await?)
}

pub(super) async fn open(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<Option<Erasure>> {
    Ok(open_in_tenant(db, scope.tenant_id)
        .await?
        .into_iter()
        .find(|it| it.repository_id.as_deref() == scope.repository_id))
}

/// The tenant is locked, and the scope has no open erasure.
pub(super) async fn request(
    tx: &Tx,
    who: &Principal,
    scope: Scope<'_>,
    cause: Cause,
    export_id: Option<String>,
    due_ms: i64,
) -> Result<Erasure> {
    let erasure = Erasure {
        id: tx.new_id(),
        tenant_id: scope.tenant_id.into(),
        repository_id: scope.repository_id.map(String::from),
        cause,
        state: State::Scheduled,
        export_id,
        counts: None,
        receipt: None,
        created_ms: tx.now,
        due_ms,
    };
    tx.insert(erasure.clone().into_active_model()).await?;
    audit::record(
        tx,
        scope.tenant_id,
        who,
        &erasure.id,
        Event::ErasureRequested { cause, repository_id: scope.repository_id },
    )
    .await?;
    erasure.look_at(tx, due_ms).await.map(|()| erasure)
}

/// Returns whether the scope may be used again. One that has begun cannot be stopped, so the caller must wait for it.
pub(super) async fn cancel(tx: &Tx, who: &Principal, scope: Scope<'_>) -> Result<bool> {
    let Some(erasure) = open(&**tx, scope).await? else { return Ok(true) };
    if erasure.state == State::Erasing || erasure.cause == Cause::Restored {
        return Err(Error::NotBefore(tx.now + 5000));
    }
    if erasure.cause == Cause::Request && matches!(who, Principal::System) {
        return Ok(false);
    }
    if let Some(id) = &erasure.export_id {
        exports::keep_for_the_default_time(tx, id).await?;
    }
    jobs::withdraw(tx, &erasure.work()).await?;
    audit::record(tx, scope.tenant_id, who, &erasure.id, Event::ErasureCancelled).await?;
    Erasure { state: State::Cancelled, ..erasure }.save(tx).await.map(|()| true)
}

/// After a hold's release, or when an export is ready.
pub(super) async fn wake(tx: &Tx, tenant_id: &str) -> Result<()> {
    for erasure in open_in_tenant(&**tx, tenant_id).await? {
        erasure.look_at(tx, Ord::max(erasure.due_ms, tx.now)).await?;
    }
    Ok(())
}
