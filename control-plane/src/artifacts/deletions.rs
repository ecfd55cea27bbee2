//! An artifact's row goes in the transaction that queues its object's deletion.

use sea_orm::*;

use super::Artifact;
use crate::access::Principal::System;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::Result;
use crate::jobs::{self, Work};
use crate::lifecycle::holds::{self, Unheld};
use crate::lifecycle::{Scope, exports};
use crate::objects::Locator;
use crate::repositories;
use crate::runs::Vault;
use crate::store::{Tx, stored_enum, table};

stored_enum!(Reason { Expired = "expired", Replaced = "replaced", });
stored_enum!(Outcome { Deleted = "deleted", Missing = "missing", });

table!(deletion = "deletions" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub run_id: String,
    pub locator: String,
    pub reason: super::Reason,
    pub content_digest: String,
    pub sealed_artifact: Option<Vec<u8>>,
    pub outcome: Option<super::Outcome>,
    pub created_ms: i64,
});
use deletion::{Column, Entity, Model as Deletion};

async fn is_referred_to(db: &impl ConnectionTrait, locator: &str) -> Result<bool> {
    Ok(super::Entity::find().filter(super::Column::Locator.eq(locator)).exists(db).await?)
}

/// The repository is locked, so no other row can come to refer to the object meanwhile.
pub(crate) async fn remove(unheld: &Unheld<'_>, vault: &Vault, artifact: Artifact, reason: Reason) -> Result<()> {
    let tx = unheld.tx;
    if super::Entity::delete_by_id(&artifact.id).exec(&**tx).await?.rows_affected == 0 {
        return Ok(());
    }
    audit::record(tx, &artifact.tenant_id, &System, &artifact.id, Event::ArtifactRemoved { reason }).await?;
    if is_referred_to(&**tx, &artifact.locator).await? {
        return audit::record(tx, &artifact.tenant_id, &System, &artifact.id, Event::ObjectDeletionSkipped { reason })
            .await;
    }
    let sealed_artifact = Some(vault.key.seal(&format!("deletion/{}", artifact.id), &artifact));
    let Artifact { id, tenant_id, repository_id, run_id, locator, content_digest, .. } = artifact;
    jobs::enqueue(tx, &vault.repository, &Work::DeleteObject { deletion_id: id.clone() }, tx.now).await?;
    let deletion = Deletion {
        id,
        tenant_id,
        repository_id,
        run_id,
        locator,
        reason,
        content_digest,
        sealed_artifact,
        outcome: None,
        created_ms: tx.now,
    };
    tx.insert(deletion.into_active_model()).await
}

fn pending() -> Select<Entity> {
    Entity::find().filter(Column::Outcome.is_null())
}

pub(crate) async fn carry_out(app: &App, id: &str) -> Result<()> {
    let find = || pending().filter(Column::Id.eq(id));
    let Some(deletion) = find().one(&app.store.reader).await? else { return Ok(()) };
    let scope = Scope { tenant_id: &deletion.tenant_id, repository_id: Some(&deletion.repository_id) };
    holds::while_unheld(app, scope, async {
        // A hold may have brought the artifact back, and been released, before the lock was taken.
        let Some(deletion) = find().one(&app.store.reader).await? else { return Ok(()) };
        let locator = Locator::parse(&deletion.locator)?;
        if !deletion.locator.starts_with(&format!("{}/{}/", deletion.tenant_id, deletion.repository_id)) {
            return Err(anyhow::anyhow!("the locator of the deletion {id} is outside its repository").into());
        }
        let outcome = if app.objects.delete(&locator).await? { Outcome::Deleted } else { Outcome::Missing };
        let tx = app.write().await?;
        if let Some(deletion) = find().lock_exclusive().one(&*tx).await? {
            audit::record(
                &tx,
                &deletion.tenant_id,
                &System,
                id,
                Event::ObjectDeleted { reason: deletion.reason, outcome },
            )
            .await?;
            tx.save(Deletion { outcome: Some(outcome), sealed_artifact: None, ..deletion }.into_active_model()).await?;
        }
        tx.commit().await
    })
    .await
}

/// For a new hold: brings back each artifact whose object is still whole. No deletion is running.
pub(crate) async fn restore(app: &App, tx: &Tx, scope: Scope<'_>) -> Result<()> {
    let in_scope = pending()
        .filter(Column::TenantId.eq(scope.tenant_id))
        .apply_if(scope.repository_id, |all, id| all.filter(Column::RepositoryId.eq(id)));
    // A store that does not answer must not keep the hold from standing, and the hold stops the jobs anyway.
    let deadline = tokio::time::Instant::now() + std::time::Duration::from_secs(5);
    for deletion in in_scope.all(&**tx).await? {
        let Some(vault) = Vault::unless_erased(app, repositories::get(&**tx, &deletion.repository_id).await?).await?
        else {
            continue;
        };
        let artifact: Artifact =
            vault.key.open(&format!("deletion/{}", deletion.id), &deletion.sealed_artifact.unwrap_or_default())?;
        let stored =
            tokio::time::timeout_at(deadline, app.objects.stored_bytes(&Locator::parse(&artifact.locator)?)).await;
        if matches!(stored, Ok(Ok(bytes)) if bytes != Some(artifact.stored_bytes as u64)) {
            continue;
        }
        Entity::delete_by_id(&deletion.id).exec(&**tx).await?;
        jobs::withdraw(tx, &Work::DeleteObject { deletion_id: deletion.id }).await?;
        audit::record(tx, scope.tenant_id, &System, &artifact.id, Event::ArtifactRestored).await?;
        tx.insert(artifact.into_active_model()).await?;
    }
    Ok(())
}

/// Removes what a write that never finished has left. No hold covers that, because it was never acknowledged.
pub(crate) async fn discard_unless_kept(app: &App, locator: &str) -> Result<()> {
    let db = &app.store.reader;
    if !is_referred_to(db, locator).await? && !exports::has_pack_at(db, locator).await? {
        app.objects.delete(&Locator::parse(locator)?).await?;
    }
    Ok(())
}
