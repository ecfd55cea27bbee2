//! A tenant has at most one live installation. Those that were deleted stay, so that their late events are known.

use sea_orm::sea_query::Expr;
use sea_orm::*;

use crate::error::Result;
use crate::jobs::{self, Owner, Work};
use crate::store::{self, Tx, table};

table!(installation = "installations" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i64,
    pub tenant_id: String,
    pub is_deleted: bool,
    pub blocked_until_ms: i64,
});
pub(crate) use installation::Model as Installation;
use installation::{Column, Entity};

pub(super) async fn find(db: &impl ConnectionTrait, id: i64) -> Result<Option<Installation>> {
    store::find(db, Column::Id, id).await
}

pub(crate) async fn live(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Option<Installation>> {
    Ok(all(db, tenant_id).await?.into_iter().find(|installation| !installation.is_deleted))
}

pub(super) async fn all(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Installation>> {
    Ok(Entity::find().filter(Column::TenantId.eq(tenant_id)).all(db).await?)
}

/// Returns whether it is now the live one. GitHub's ids only grow, so one below a known id is an older installation.
pub(super) async fn add(tx: &Tx, tenant_id: &str, id: i64) -> Result<bool> {
    let is_newest = all(&**tx, tenant_id).await?.iter().all(|other| other.id < id);
    if is_newest {
        delete(tx, tenant_id).await?;
    }
    let installation = Installation { id, tenant_id: tenant_id.into(), is_deleted: !is_newest, blocked_until_ms: 0 };
    tx.insert(installation.into_active_model()).await.map(|()| is_newest)
}

pub(super) async fn delete(tx: &Tx, tenant_id: &str) -> Result<()> {
    set(tx, tenant_id, Column::IsDeleted, true).await
}

/// No replica calls GitHub for the tenant before then.
pub(crate) async fn block_until(tx: &Tx, tenant_id: &str, time_ms: i64) -> Result<()> {
    set(tx, tenant_id, Column::BlockedUntilMs, time_ms).await
}

async fn set(tx: &Tx, tenant_id: &str, column: Column, value: impl Into<Value>) -> Result<()> {
    Entity::update_many()
        .col_expr(column, Expr::value(value.into()))
        .filter(Column::TenantId.eq(tenant_id))
        .exec(&**tx)
        .await?;
    Ok(())
}

pub(crate) async fn sync_now(tx: &Tx, tenant_id: &str) -> Result<()> {
    let Some(installation) = live(&**tx, tenant_id).await? else { return Ok(()) };
    let owner = Owner { tenant_id: Some(tenant_id), repository_id: None };
    jobs::enqueue(tx, owner, &Work::SyncInstallation { installation_id: installation.id }, tx.now).await
}
