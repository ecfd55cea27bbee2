//! Legal holds. Once one is acknowledged, nothing that it covers is destroyed.
//!
//! A step that only deletes rows looks for holds in its own transaction, with the tenant's row locked. A step that
//! destroys something outside the database first takes a shared lease on the tenant, and keeps it to its end. Adding a
//! hold takes that lease exclusively, and so waits for those steps.

use std::time::Duration;

use checkpost_findings::Message;
use checkpost_protocol::ErrorCode;
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use super::leases::{is_locked, with_lease};
use super::{Scope, erasures};
use crate::access::Principal;
use crate::app::App;
use crate::artifacts::deletions;
use crate::audit::{self, Event};
use crate::clock::{HOUR_MS, timestamp};
use crate::error::{Error, Result, refuse};
use crate::sealing::SealingKey;
use crate::store::{Tx, settings, table};
use crate::{jobs, repositories, tenants};

const PAUSED_SETTING: &str = "awaits_holds";
const LOCK_POLL: Duration = Duration::from_millis(10);

table!(hold = "holds" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: Option<String>,
    pub sealed_reason: Vec<u8>,
    pub created_ms: i64,
    pub released_ms: Option<i64>,
});
use hold::{Column, Entity, Model as Hold};

/// A transaction in which a scope is known to be under no hold. Whatever deletes a tenant's rows asks for one.
pub(crate) struct Unheld<'a> {
    pub(crate) tx: &'a Tx,
}

pub(crate) async fn is_held(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<bool> {
    Ok(has_hold(db, scope).await? || is_paused(db, scope).await?)
}

/// A restored database may have forgotten a hold, so everything counts as held until the operator has confirmed them.
pub(crate) async fn await_confirmation(db: &impl ConnectionTrait) -> Result<bool> {
    Ok(settings::get(db, PAUSED_SETTING).await?.is_some_and(|value| value == "true"))
}

/// What has already lost its key does not wait.
pub(super) async fn is_paused(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<bool> {
    Ok(await_confirmation(db).await?
        && erasures::open(db, scope).await?.is_none_or(|it| it.cause != erasures::Cause::Restored))
}

pub(crate) async fn pause(tx: &Tx) -> Result<()> {
    settings::set(tx, PAUSED_SETTING, "true").await
}

/// Resumes expiry and erasure after a restore.
pub(crate) async fn confirm(tx: &Tx, who: &Principal) -> Result<()> {
    if await_confirmation(&**tx).await? {
        settings::set(tx, PAUSED_SETTING, "false").await?;
        for tenant in tenants::list(&**tx).await?.iter().filter(|it| it.erased_ms.is_none()) {
            audit::record(tx, &tenant.id, who, &tenant.id, Event::HoldsConfirmed).await?;
            resume(tx, &tenant.id).await?;
        }
    }
    Ok(())
}

async fn resume(tx: &Tx, tenant_id: &str) -> Result<()> {
    jobs::hurry(tx, tenant_id).await?;
    erasures::wake(tx, tenant_id).await
}

/// A tenant is held by any of its holds, and a repository by its own and by the tenant's.
pub(super) async fn has_hold(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<bool> {
    let standing = Entity::find().filter(Column::TenantId.eq(scope.tenant_id)).filter(Column::ReleasedMs.is_null());
    Ok(standing
        .apply_if(scope.repository_id, |all, id| {
            all.filter(Column::RepositoryId.is_null().or(Column::RepositoryId.eq(id)))
        })
        .exists(db)
        .await?)
}

pub(crate) async fn unless_held<'a>(tx: &'a Tx, scope: Scope<'_>) -> Result<Option<Unheld<'a>>> {
    tenants::lock_shared(tx, scope.tenant_id).await?;
    Ok((!is_held(&**tx, scope).await?).then_some(Unheld { tx }))
}

/// What a job answers when a hold stops it. Releasing the hold wakes it sooner.
pub(super) fn blocked(now: i64) -> Error {
    Error::NotBefore(now + HOUR_MS)
}

/// Runs a step that destroys something outside the database. Under a hold, the answer is to wait.
pub(crate) async fn while_unheld<T>(app: &App, scope: Scope<'_>, step: impl Future<Output = Result<T>>) -> Result<T> {
    let tx = app.write().await?;
    unless_held(&tx, scope).await?.ok_or_else(|| blocked(tx.now))?;
    if is_locked(&tx, scope.tenant_id, true).await? {
        return Err(Error::NotBefore(tx.now + 1000));
    }
    with_lease(app, tx, Some(scope.tenant_id), false, step).await
}

/// No step that destroys a key or an object begins while `backup` runs.
pub(crate) async fn while_nothing_is_destroyed<T>(app: &App, backup: impl Future<Output = Result<T>>) -> Result<T> {
    with_lease(app, app.write().await?, None, true, backup).await
}

async fn key_of(app: &App, scope: Scope<'_>) -> Result<SealingKey> {
    let db = &app.store.reader;
    app.keys
        .get(&match scope.repository_id {
            Some(id) => repositories::get(db, id).await?.key_id,
            None => tenants::get(db, scope.tenant_id).await?.key_id,
        })
        .await
}

/// Returns its id.
pub(crate) async fn add(app: &App, who: &Principal, scope: Scope<'_>, reason: &Message) -> Result<String> {
    if reason.trim().is_empty() {
        return Err(refuse(ErrorCode::InvalidRequest, "the reason is empty: say why the data is held"));
    }
    let tx = app.write().await?;
    tenants::lock(&tx, scope.tenant_id).await?;
    with_lease(app, tx, Some(scope.tenant_id), true, async {
        let tx = loop {
            let tx = app.write().await?;
            tenants::lock(&tx, scope.tenant_id).await?;
            if !is_locked(&tx, scope.tenant_id, false).await? {
                break tx;
            }
            drop(tx);
            tokio::time::sleep(LOCK_POLL).await;
        };
        let (id, repository_id) = (tx.new_id(), scope.repository_id);
        let sealed_reason = key_of(app, scope).await?.seal(&id, reason);
        let hold = Hold {
            id: id.clone(),
            tenant_id: scope.tenant_id.into(),
            repository_id: repository_id.map(String::from),
            sealed_reason,
            created_ms: tx.now,
            released_ms: None,
        };
        tx.insert(hold.into_active_model()).await?;
        audit::record(&tx, scope.tenant_id, who, &id, Event::HoldAdded { repository_id }).await?;
        deletions::restore(app, &tx, scope).await?;
        tx.commit().await.map(|()| id)
    })
    .await
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Hold> {
    Entity::find_by_id(id)
        .one(db)
        .await?
        .ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such hold: `hold list` shows them"))
}

/// Resumes what it blocked. Releasing it again changes nothing.
pub(crate) async fn release(tx: &Tx, who: &Principal, id: &str) -> Result<()> {
    tenants::lock(tx, &get(&**tx, id).await?.tenant_id).await?;
    let hold = get(&**tx, id).await?;
    if hold.released_ms.is_none() {
        audit::record(tx, &hold.tenant_id, who, id, Event::HoldReleased).await?;
        resume(tx, &hold.tenant_id).await?;
        tx.save(Hold { released_ms: Some(tx.now), ..hold }.into_active_model()).await?;
    }
    Ok(())
}

/// For a restored database: a hold cannot stand over what has already lost its key.
pub(super) async fn forget(tx: &Tx, scope: Scope<'_>) -> Result<()> {
    super::rows::delete(tx, "holds", scope.rows()).await.map(drop)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Hold")]
pub(crate) struct HoldLine {
    pub(crate) id: String,
    pub(crate) repository_id: Option<String>,
    pub(crate) reason: Option<Message>,
    pub(crate) created_at: String,
    pub(crate) released_at: Option<String>,
}

/// Oldest first.
pub(crate) async fn list(app: &App, scope: Scope<'_>) -> Result<Vec<HoldLine>> {
    let mut lines = Vec::new();
    for hold in Entity::find().filter(scope.rows()).order_by_asc(Column::Id).all(&app.store.reader).await? {
        let key = key_of(app, Scope { repository_id: hold.repository_id.as_deref(), ..scope }).await;
        let reason: Option<Message> = key.ok().map(|key| key.open(&hold.id, &hold.sealed_reason)).transpose()?;
        let (created_at, released_at) = (timestamp(hold.created_ms), hold.released_ms.map(timestamp));
        lines.push(HoldLine { id: hold.id, repository_id: hold.repository_id, reason, created_at, released_at });
    }
    Ok(lines)
}
