//! The newest commit of each branch and pull request, so that a late event starts nothing.

use checkpost_findings::CommitId;
use checkpost_protocol::GitRef;
use sea_orm::*;

use crate::error::Result;
use crate::runs::Vault;
use crate::store::{Tx, table};

table!(head = "heads" {
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub repository_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub ref_digest: String,
    pub commit_id: String,
    pub previous_commit_id: Option<String>,
    pub at_ms: i64,
});

async fn find(db: &impl ConnectionTrait, vault: &Vault, git_ref: &GitRef) -> Result<Option<head::Model>> {
    Ok(head::Entity::find_by_id((vault.repository.id.clone(), vault.ref_digest(Some(git_ref)))).one(db).await?)
}

pub(super) async fn commit_of(db: &impl ConnectionTrait, vault: &Vault, git_ref: &GitRef) -> Result<Option<String>> {
    Ok(find(db, vault, git_ref).await?.map(|head| head.commit_id))
}

/// False if something newer is known. GitHub's times are in seconds, so within one the commit before decides.
/// The caller has locked the tenant.
pub(super) async fn advance(
    tx: &Tx,
    vault: &Vault,
    git_ref: &GitRef,
    commit: &CommitId,
    previous: Option<&CommitId>,
    at_ms: i64,
) -> Result<bool> {
    let row = head::Model {
        tenant_id: vault.repository.tenant_id.clone(),
        repository_id: vault.repository.id.clone(),
        ref_digest: vault.ref_digest(Some(git_ref)),
        commit_id: commit.to_string(),
        previous_commit_id: previous.map(ToString::to_string),
        at_ms,
    };
    match find(&**tx, vault, git_ref).await? {
        None => tx.insert(row.into_active_model()).await?,
        Some(known) if at_ms < known.at_ms => return Ok(false),
        Some(known) if at_ms == known.at_ms && known.previous_commit_id.as_ref() == Some(&row.commit_id) => {
            return Ok(false);
        }
        Some(_) => tx.save(row.into_active_model()).await?,
    }
    Ok(true)
}
