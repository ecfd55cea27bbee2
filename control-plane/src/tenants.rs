//! Whom data belongs to.

use checkpost_protocol::{ErrorCode, Label};
use sea_orm::*;

use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::store::{Tx, table};

/// The tenant that every store has.
pub(crate) const LOCAL: &str = "local";

table!(tenant = "tenants" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub name: String,
    pub created_ms: i64,
});
pub(crate) use tenant::Model as Tenant;

pub(crate) async fn ensure_local(app: &App) -> Result<()> {
    let tx = app.write().await?;
    insert(&tx, LOCAL).await?;
    tx.commit().await
}

pub(crate) async fn add(tx: &Tx, name: &Label) -> Result<Tenant> {
    insert(tx, name).await?.ok_or_else(|| refuse(ErrorCode::Conflict, format!("the tenant {name} already exists")))
}

async fn insert(tx: &Tx, name: &str) -> Result<Option<Tenant>> {
    let tenant = Tenant { id: tx.new_id(), name: name.to_owned(), created_ms: tx.now };
    if !tx.insert_if_new(tenant.clone().into_active_model()).await? {
        return Ok(None);
    }
    audit::record(tx, &tenant.id, &Principal::Operator, &tenant.id, Event::TenantCreated).await?;
    Ok(Some(tenant))
}

pub(crate) async fn named(db: &impl ConnectionTrait, name: &str) -> Result<Tenant> {
    let found = tenant::Entity::find().filter(tenant::Column::Name.eq(name)).one(db).await?;
    found.ok_or_else(|| refuse(ErrorCode::NotFound, format!("there is no tenant {name}: `tenant add` makes one")))
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Tenant> {
    tenant::Entity::find_by_id(id).one(db).await?.ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such tenant"))
}

pub(crate) async fn list(db: &impl ConnectionTrait) -> Result<Vec<Tenant>> {
    Ok(tenant::Entity::find().order_by_asc(tenant::Column::Name).all(db).await?)
}
