//! Exports that the server keeps for their owner to fetch. Each is sealed under a key of its own, which goes with it.

use axum::body::Bytes;
use checkpost_protocol::{ErrorCode, ServerUrl};
use futures_util::Stream;
use schemars::JsonSchema;
use sea_orm::sea_query::Expr;
use sea_orm::*;
use serde::Serialize;

use super::pack::{self, Sink};
use super::policies::{self, Class};
use super::rows::{in_scope, select};
use super::{Scope, erasures, holds};
use crate::access::Principal::{self, System};
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::{DAY_MS, timestamp};
use crate::error::{Result, refuse};
use crate::jobs::{self, Owner, Work};
use crate::objects::{Blob, Locator};
use crate::store::{Tx, table};
use crate::{links, repositories, tenants};

table!(export = "exports" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: Option<String>,
    pub key_id: String,
    pub owner_id: Option<i64>,
    pub size: Option<i64>,
    pub stored_bytes: Option<i64>,
    pub created_ms: i64,
    pub expires_ms: i64,
});
pub(super) use export::Model as Export;
use export::{Column, Entity};

impl Export {
    fn scope(&self) -> Scope<'_> {
        Scope { tenant_id: &self.tenant_id, repository_id: self.repository_id.as_deref() }
    }

    pub(super) fn locator(&self) -> Result<Locator> {
        Ok(Locator::of(&[&self.tenant_id, "exports", &self.key_id])?)
    }

    async fn blob(&self, app: &App) -> Result<Option<Blob>> {
        let (key, locator) = (app.keys.unless_destroyed(&self.key_id).await?, self.locator()?);
        Ok(key.map(|key| Blob { objects: app.objects.clone(), key, locator }))
    }

    async fn write_later(&self, tx: &Tx) -> Result<()> {
        let owner = Owner { tenant_id: Some(&self.tenant_id), repository_id: self.repository_id.as_deref() };
        jobs::enqueue(tx, owner, &Work::Export { export_id: self.id.clone() }, tx.now).await
    }
}

/// Returns its id.
pub(super) async fn request(
    app: &App,
    tx: &Tx,
    scope: Scope<'_>,
    owner_id: Option<i64>,
    expires_ms: i64,
) -> Result<String> {
    let export = Export {
        id: tx.new_id(),
        tenant_id: scope.tenant_id.into(),
        repository_id: scope.repository_id.map(String::from),
        key_id: app.keys.create(&app.clock).await?,
        owner_id,
        size: None,
        stored_bytes: None,
        created_ms: tx.now,
        expires_ms,
    };
    tx.insert(export.clone().into_active_model()).await?;
    export.write_later(tx).await.map(|()| export.id)
}

/// Returns its id, which is that of the scope's unfinished one if there is any.
pub(crate) async fn ask_for(app: &App, who: &Principal, scope: Scope<'_>) -> Result<String> {
    const MOST_KEPT: usize = 20;

    let tx = app.write().await?;
    tenants::lock(&tx, scope.tenant_id).await?;
    let kept = touching(&*tx, Scope::tenant(scope.tenant_id)).await?;
    if let Some(pending) =
        kept.iter().find(|it| it.size.is_none() && it.repository_id.as_deref() == scope.repository_id)
    {
        return Ok(pending.id.clone());
    }
    if kept.len() >= MOST_KEPT {
        return Err(refuse(
            ErrorCode::Conflict,
            format!("the tenant has the limit of {MOST_KEPT} exports: wait for one to expire"),
        ));
    }
    let id = request(app, &tx, scope, None, tx.now + policies::window_ms(&*tx, Class::Exports).await?).await?;
    audit::record(&tx, scope.tenant_id, who, &id, Event::ExportRequested { repository_id: scope.repository_id })
        .await?;
    tx.commit().await.map(|()| id)
}

pub(super) async fn is_pending(db: &impl ConnectionTrait, id: &str) -> Result<bool> {
    Ok(Entity::find_by_id(id).filter(Column::Size.is_null()).exists(db).await?)
}

/// For one whose erasure is off.
pub(super) async fn keep_for_the_default_time(tx: &Tx, id: &str) -> Result<()> {
    let expires_ms = tx.now + policies::window_ms(&**tx, Class::Exports).await?;
    Entity::update_many()
        .col_expr(Column::ExpiresMs, Expr::value(expires_ms))
        .filter(Column::Id.eq(id))
        .exec(&**tx)
        .await?;
    Ok(())
}

/// No hold stops it.
pub(crate) async fn write_pack(app: &App, id: &str) -> Result<()> {
    let Some(export) = Entity::find_by_id(id).filter(Column::Size.is_null()).one(&app.store.reader).await? else {
        return Ok(());
    };
    let (Some(blob), locator) = (export.blob(app).await?, export.locator()?) else { return Ok(()) };
    let (tx, discard) = (app.write().await?, Work::DiscardUnlessKept { locator: locator.to_string() });
    jobs::enqueue(&tx, Owner::default(), &discard, tx.now + DAY_MS).await?;
    tx.commit().await?;

    app.objects.delete(&locator).await?;
    let mut writer = blob.writer();
    pack::write(app, export.scope(), Sink::Blob(&mut writer)).await?;
    let (size, stored_bytes) = (Some(writer.size as i64), Some(writer.finish().await?));
    let tx = app.write().await?;
    tenants::lock(&tx, &export.tenant_id).await?;
    let Some(export) = Entity::find_by_id(id).filter(Column::KeyId.eq(&export.key_id)).one(&*tx).await? else {
        drop(tx);
        return Ok(app.objects.delete(&locator).await.map(drop)?);
    };
    audit::record(
        &tx,
        &export.tenant_id,
        &System,
        id,
        Event::ExportCreated { repository_id: export.repository_id.as_deref() },
    )
    .await?;
    jobs::withdraw(&tx, &discard).await?;
    erasures::wake(&tx, &export.tenant_id).await?;
    tx.save(Export { size, stored_bytes, ..export }.into_active_model()).await?;
    tx.commit().await
}

pub(crate) async fn has_pack_at(db: &impl ConnectionTrait, locator: &str) -> Result<bool> {
    Ok(Entity::find().filter(Column::KeyId.eq(locator.rsplit('/').next())).exists(db).await?)
}

/// Those that may hold something of the scope's.
pub(super) async fn touching(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<Vec<Export>> {
    let of_tenant = Entity::find().filter(Column::TenantId.eq(scope.tenant_id));
    Ok(of_tenant
        .apply_if(scope.repository_id, |all, id| {
            all.filter(Column::RepositoryId.is_null().or(Column::RepositoryId.eq(id)))
        })
        .all(db)
        .await?)
}

/// For a tenant's export, once one of its repositories has been erased.
pub(super) async fn write_again(app: &App, tx: &Tx, export: Export) -> Result<()> {
    let export = Export { key_id: app.keys.create(&app.clock).await?, size: None, stored_bytes: None, ..export };
    export.write_later(tx).await?;
    tx.save(export.into_active_model()).await
}

/// Returns whether there was one.
pub(super) async fn expire_one(app: &App, which: Expr) -> Result<bool> {
    let Some(export) = Entity::find().filter(which).one(&app.store.reader).await? else { return Ok(false) };
    holds::while_unheld(app, export.scope(), async {
        app.keys.destroy(&app.clock, std::slice::from_ref(&export.key_id)).await?;
        app.objects.delete(&export.locator()?).await?;
        let tx = app.write().await?;
        if Entity::delete_by_id(&export.id).exec(&*tx).await?.rows_affected > 0 {
            audit::record(&tx, &export.tenant_id, &System, &export.id, Event::ExportExpired).await?;
        }
        tx.commit().await.map(|()| true)
    })
    .await
}

pub(crate) fn download_path(id: &str) -> String {
    format!("/exports/{id}")
}

/// Its size, and its bytes.
pub(crate) async fn download(
    app: &App,
    id: &str,
) -> Result<Option<(i64, impl Stream<Item = Result<Bytes>> + Send + use<>)>> {
    let Some(export) = Entity::find_by_id(id).one(&app.store.reader).await? else { return Ok(None) };
    let Some(((size, stored_bytes), blob)) = export.size.zip(export.stored_bytes).zip(export.blob(app).await?) else {
        return Ok(None);
    };
    let Some(bytes) = blob.read(size, stored_bytes).await? else { return Ok(None) };
    audit::record_alone(app, &export.tenant_id, &System, id, Event::ExportDownloaded).await?;
    Ok(Some((size, bytes)))
}

/// A name and a link for each that a GitHub user may have: their own account's, and those of what they uninstalled.
pub(crate) async fn links_for_owner(app: &App, public_url: &ServerUrl, user_id: i64) -> Result<Vec<(String, String)>> {
    let (db, mut links) = (&app.store.reader, Vec::new());
    let own_account = Column::TenantId.in_subquery(select("tenants", "id", Expr::col("github_id").eq(user_id)));
    for export in Entity::find()
        .filter(Column::OwnerId.eq(user_id).or(own_account))
        .filter(Column::Size.is_not_null())
        .all(db)
        .await?
    {
        let name = match &export.repository_id {
            Some(id) => repositories::get(db, id).await?.name,
            None => tenants::get(db, &export.tenant_id).await?.name,
        };
        links.push((
            format!("{name}, until {}", &timestamp(export.expires_ms)[..10]),
            links::sign(app, public_url, &download_path(&export.id)).await?,
        ));
    }
    Ok(links)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Export")]
pub(crate) struct ExportLine {
    pub(crate) id: String,
    pub(crate) repository_id: Option<String>,
    pub(crate) size: Option<i64>,
    pub(crate) created_at: String,
    pub(crate) expires_at: String,
    /// Once it is ready. It works for 15 minutes.
    pub(crate) url: Option<String>,
}

/// Oldest first.
pub(crate) async fn list(app: &App, public_url: &ServerUrl, tenant_id: &str) -> Result<Vec<ExportLine>> {
    let mut lines = Vec::new();
    for it in Entity::find()
        .filter(in_scope(Scope::tenant(tenant_id), ""))
        .order_by_asc(Column::Id)
        .all(&app.store.reader)
        .await?
    {
        let url =
            if it.size.is_some() { Some(links::sign(app, public_url, &download_path(&it.id)).await?) } else { None };
        let (created_at, expires_at) = (timestamp(it.created_ms), timestamp(it.expires_ms));
        lines.push(ExportLine {
            id: it.id,
            repository_id: it.repository_id,
            size: it.size,
            created_at,
            expires_at,
            url,
        });
    }
    Ok(lines)
}
