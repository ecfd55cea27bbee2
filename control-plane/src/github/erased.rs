//! Remembers, by keyed digests only, which of GitHub's ids were erased, so that nothing late brings them back.

use sea_orm::sea_query::OnConflict;
use sea_orm::*;

use super::installations;
use crate::app::App;
use crate::error::Result;
use crate::repositories::Repository;
use crate::sealing::OwnKey;
use crate::store::{Tx, table};
use crate::tenants::Tenant;

table!(erased = "erased_on_github" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub digest: String,
    pub erased_ms: i64,
});

#[derive(Clone, Copy)]
pub(super) enum Id {
    Account(i64),
    Installation(i64),
    Repository { owner: i64, id: i64 },
}

async fn digest(app: &App, id: Id) -> Result<String> {
    let text = match id {
        Id::Account(id) => format!("account {id}"),
        Id::Installation(id) => format!("installation {id}"),
        Id::Repository { owner, id } => format!("repository {owner} {id}"),
    };
    Ok(app.keys.get(OwnKey::Inbox.id()).await?.digest(&[text.as_bytes()]))
}

pub(super) async fn when(app: &App, tx: &Tx, id: Id) -> Result<Option<i64>> {
    Ok(erased::Entity::find_by_id(digest(app, id).await?).one(&**tx).await?.map(|row| row.erased_ms))
}

pub(super) async fn remember(app: &App, tx: &Tx, id: Id) -> Result<()> {
    let row = erased::Model { digest: digest(app, id).await?, erased_ms: tx.now };
    let replace = OnConflict::column(erased::Column::Digest).update_column(erased::Column::ErasedMs).to_owned();
    Ok(erased::Entity::insert(row.into_active_model())
        .on_conflict(replace)
        .exec_without_returning(&**tx)
        .await
        .map(drop)?)
}

pub(crate) async fn remember_tenant(app: &App, tx: &Tx, tenant: &Tenant) -> Result<()> {
    let installations = installations::all(&**tx, &tenant.id).await?.into_iter().map(|it| Id::Installation(it.id));
    for id in installations.chain(tenant.github_id.map(Id::Account)).collect::<Vec<_>>() {
        remember(app, tx, id).await?;
    }
    Ok(())
}

pub(crate) async fn remember_repository(app: &App, tx: &Tx, repository: &Repository) -> Result<()> {
    match repository.github_owner_id.zip(repository.github_id) {
        Some((owner, id)) => remember(app, tx, Id::Repository { owner, id }).await,
        None => Ok(()),
    }
}
