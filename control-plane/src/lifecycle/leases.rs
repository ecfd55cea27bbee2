//! Leases on a tenant, which keep a hold or a backup apart from the steps that destroy something outside the database.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use sea_orm::sea_query::Expr;
use sea_orm::*;
use tokio_util::task::AbortOnDropHandle;

use crate::app::App;
use crate::clock::{Clock, milliseconds};
use crate::error::{Error, Result};
use crate::store::{Store, Tx, table};

const LEASE: Duration = Duration::from_secs(60);

table!(lock = "tenant_locks" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: Option<String>,
    pub is_exclusive: bool,
    pub expires_ms: i64,
});

pub(super) async fn is_locked(tx: &Tx, tenant_id: &str, exclusively: bool) -> Result<bool> {
    let live = lock::Entity::find()
        .filter(lock::Column::TenantId.eq(tenant_id).or(lock::Column::TenantId.is_null()))
        .filter(lock::Column::ExpiresMs.gt(tx.now));
    Ok(live.filter(lock::Column::IsExclusive.eq(exclusively)).exists(&**tx).await?)
}

/// Commits the lease, and keeps it until `step` has ended.
pub(super) async fn with_lease<T>(
    app: &App,
    tx: Tx,
    tenant_id: Option<&str>,
    is_exclusive: bool,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (id, tenant_id, expires_ms) = (tx.new_id(), tenant_id.map(String::from), tx.now + milliseconds(LEASE));
    tx.insert(lock::Model { id: id.clone(), tenant_id, is_exclusive, expires_ms }.into_active_model()).await?;
    tx.commit().await?;
    // In a task of its own, because a backup can go for minutes without yielding.
    let renewing = AbortOnDropHandle::new(tokio::spawn(renew(Arc::clone(&app.store), app.clock.clone(), id.clone())));
    let outcome = tokio::select! {
        biased;
        failure = renewing => failure.map_err(Error::from).flatten().map(|never| match never {}),
        outcome = step => outcome,
    };
    let tx = app.write().await?;
    lock::Entity::delete_by_id(&id).exec(&*tx).await?;
    tx.commit().await.and(outcome)
}

async fn renew(store: Arc<Store>, clock: Clock, id: String) -> Result<std::convert::Infallible> {
    loop {
        tokio::time::sleep(LEASE / 4).await;
        let tx = store.write(&clock).await?;
        let live = lock::Entity::update_many().filter(lock::Column::Id.eq(&id).and(lock::Column::ExpiresMs.gt(tx.now)));
        let renewal = live.col_expr(lock::Column::ExpiresMs, Expr::value(tx.now + milliseconds(LEASE)));
        if renewal.exec(&*tx).await?.rows_affected == 0 {
            return Err(anyhow!("this work stood still for so long that its lease ran out: try again").into());
        }
        tx.commit().await?;
    }
}
