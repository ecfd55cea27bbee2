//! Whom data belongs to.

use checkpost_protocol::{ErrorCode, Label};
use schemars::JsonSchema;
use sea_orm::sea_query::{Expr, LockType, Query};
use sea_orm::*;
use serde::Serialize;

use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::timestamp;
use crate::error::{Result, refuse};
use crate::github::Routing;
use crate::store::{self, Tx, table};

/// The tenant that every store has.
pub(crate) const LOCAL: &str = "local";

table!(tenant = "tenants" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub name: String,
    pub key_id: String,
    pub github_host: Option<String>,
    pub github_id: Option<i64>,
    pub routing: crate::github::Routing,
    pub plan: Option<String>,
    pub plan_effective_ms: Option<i64>,
    pub is_suspended: bool,
    pub closed_ms: Option<i64>,
    pub erased_ms: Option<i64>,
    pub created_ms: i64,
});
pub(crate) use tenant::Model as Tenant;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Tenant")]
pub(crate) struct TenantLine {
    pub(crate) id: String,
    pub(crate) name: String,
    /// `active`, `suspended` or `erased`.
    pub(crate) state: &'static str,
    routing: Routing,
    pub(crate) plan: Option<String>,
    github_id: Option<i64>,
    created_at: String,
}

impl Tenant {
    pub(crate) fn line(&self) -> TenantLine {
        let state = match self.erased_ms {
            Some(_) => "erased",
            None if self.is_active() => "active",
            None => "suspended",
        };
        let Self { id, name, routing, plan, github_id, created_ms, .. } = self.clone();
        TenantLine { id, name, state, routing, plan, github_id, created_at: timestamp(created_ms) }
    }

    /// Its rows. The local tenant stands for the deployment, so those of no tenant are listed with it.
    pub(crate) fn rows_with_deployments(&self) -> Expr {
        let own = Expr::col("tenant_id").eq(&self.id);
        if self.name == LOCAL { own.or(Expr::col("tenant_id").is_null()) } else { own }
    }

    pub(crate) fn is_active(&self) -> bool {
        !self.is_suspended && self.closed_ms.is_none()
    }

    pub(crate) fn require_active(&self) -> Result<()> {
        let detail =
            "this account is suspended: its GitHub App was suspended or uninstalled, or its erasure is pending";
        self.is_active().then_some(()).ok_or_else(|| refuse(ErrorCode::Suspended, detail))
    }
}

pub(crate) async fn ensure_local(app: &App) -> Result<()> {
    if !is_taken(&app.store.reader, LOCAL).await? {
        let tx = app.write().await?;
        insert(app, &tx, &Principal::Operator, LOCAL).await?;
        tx.commit().await?;
    }
    Ok(())
}

pub(crate) async fn add(app: &App, tx: &Tx, who: &Principal, name: &Label) -> Result<Tenant> {
    insert(app, tx, who, name)
        .await?
        .ok_or_else(|| refuse(ErrorCode::Conflict, format!("the tenant {name} already exists")))
}

async fn insert(app: &App, tx: &Tx, who: &Principal, name: &str) -> Result<Option<Tenant>> {
    let tenant = Tenant {
        id: tx.new_id(),
        name: name.to_owned(),
        key_id: app.keys.create(&app.clock).await?,
        github_host: None,
        github_id: None,
        routing: Routing::Workflow,
        plan: None,
        plan_effective_ms: None,
        is_suspended: false,
        closed_ms: None,
        erased_ms: None,
        created_ms: tx.now,
    };
    if !tx.insert_if_new(tenant.clone().into_active_model()).await? {
        return Ok(None);
    }
    audit::record(tx, &tenant.id, who, &tenant.id, Event::TenantCreated).await?;
    Ok(Some(tenant))
}

pub(crate) async fn is_taken(db: &impl ConnectionTrait, name: &str) -> Result<bool> {
    Ok(tenant::Entity::find().filter(tenant::Column::Name.eq(name)).exists(db).await?)
}

pub(crate) async fn on_github(db: &impl ConnectionTrait, host: &str, id: i64) -> Result<Option<Tenant>> {
    Ok(tenant::Entity::find()
        .filter(tenant::Column::GithubHost.eq(host))
        .filter(tenant::Column::GithubId.eq(id))
        .one(db)
        .await?)
}

/// Before changing it.
pub(crate) async fn lock(tx: &Tx, id: &str) -> Result<Tenant> {
    tx.lock(LockType::NoKeyUpdate, tenant::Column::Id, id).await
}

/// Keeps it as it is until the transaction ends.
pub(crate) async fn lock_shared(tx: &Tx, id: &str) -> Result<Tenant> {
    tx.lock(LockType::Share, tenant::Column::Id, id).await
}

/// For a statement's condition, which then also keeps the tenant so until the transaction ends.
pub(crate) fn stays_active(id: &str) -> Expr {
    use tenant::Column::{ClosedMs, Id, IsSuspended};
    let active = Id.eq(id).and(IsSuspended.into_expr().not()).and(ClosedMs.is_null());
    Expr::exists(Query::select().column(Id).from(tenant::Entity).and_where(active).lock(LockType::Share).take())
}

pub(crate) async fn save(tx: &Tx, tenant: &Tenant) -> Result<()> {
    tx.save(tenant.clone().into_active_model()).await
}

pub(crate) async fn named(db: &impl ConnectionTrait, name: &str) -> Result<Tenant> {
    let found = tenant::Entity::find().filter(tenant::Column::Name.eq(name)).one(db).await?;
    found.ok_or_else(|| refuse(ErrorCode::NotFound, format!("there is no tenant {name}: `tenant add` makes one")))
}

/// Whose audit log takes an event.
pub(crate) async fn or_local(db: &impl ConnectionTrait, id: Option<&str>) -> Result<String> {
    Ok(match id {
        Some(id) => id.into(),
        None => named(db, LOCAL).await?.id,
    })
}

pub(crate) async fn with_ids(db: &impl ConnectionTrait, ids: impl Iterator<Item = &String>) -> Result<Vec<Tenant>> {
    Ok(tenant::Entity::find().filter(tenant::Column::Id.is_in(ids)).all(db).await?)
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Tenant> {
    store::find(db, tenant::Column::Id, id).await?.ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such tenant"))
}

pub(crate) async fn list(db: &impl ConnectionTrait) -> Result<Vec<Tenant>> {
    Ok(tenant::Entity::find().order_by_asc(tenant::Column::Name).all(db).await?)
}
