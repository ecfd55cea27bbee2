//! Requests for erasure, and their receipts. A scope has at most one that is open.

use sea_orm::*;
use serde_json::{Value, json};

use super::{Scope, exports, holds};
use crate::access::Principal;
use crate::audit::{self, Event};
use crate::clock::{MINUTE_MS, timestamp};
use crate::error::{Error, Result};
use crate::jobs::{self, Owner, Work};
use crate::store::{Tx, stored_enum, table};

stored_enum!(Cause {
    Uninstall = "delete_on_uninstall",
    Cancellation = "marketplace_cancellation",
    RepositoryRemoved = "repository_removed",
    /// The operator's. No event from GitHub cancels it.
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

    pub(crate) async fn line(&self, db: &impl ConnectionTrait) -> Result<Value> {
        let is_blocked =
            matches!(self.state, State::Scheduled | State::Erasing) && holds::is_held(db, self.scope()).await?;
        let state = match &self.export_id {
            _ if is_blocked => "blocked_by_hold".into(),
            Some(id) if self.state == State::Scheduled && exports::is_pending(db, id).await? => {
                "waiting_for_export".into()
            }
            _ => self.state.to_string(),
        };
        let Self { id, tenant_id, repository_id, cause, .. } = self;
        Ok(
            json!({"id": id, "tenant_id": tenant_id, "repository_id": repository_id, "cause": cause, "state": state, "due_at": timestamp(self.due_ms)}),
        )
    }
}

pub(crate) async fn find(db: &impl ConnectionTrait, id: &str) -> Result<Option<Erasure>> {
    Ok(Entity::find_by_id(id).one(db).await?)
}

/// Of every tenant, because an erased one has lost its name.
pub(crate) async fn list(db: &impl ConnectionTrait) -> Result<Vec<Erasure>> {
    Ok(Entity::find().order_by_asc(Column::Id).all(db).await?)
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
    if erasure.cause == Cause::Request && !matches!(who, Principal::Operator) {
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
