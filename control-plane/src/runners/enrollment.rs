//! How a runner gets its key registered, and replaced.

use checkpost_protocol::{Enroll, Enrolled, ErrorCode, Label, PublicKey, RotateKey};
use sea_orm::*;

use super::{Column, Entity, Runner, runner, scope};
use crate::access::Principal;
use crate::access::credentials::{self, Grant, Issued, Kind, SINGLE_USE_LIFETIME};
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::repositories::Repository;
use crate::store::Tx;
use crate::tenants;

pub(crate) struct Invitation<'a> {
    pub(crate) name: &'a Label,
    pub(crate) labels: &'a [Label],
    /// With none, the runner serves the whole tenant.
    pub(crate) repositories: &'a [Repository],
    pub(crate) writes_baselines: bool,
}

/// Replaces an invitation of the same name that was never used.
pub(crate) async fn invite(tx: &Tx, who: &Principal, tenant_id: &str, invitation: Invitation<'_>) -> Result<Issued> {
    let Invitation { name, labels, repositories, writes_baselines } = invitation;
    let taken = || {
        refuse(ErrorCode::Conflict, format!("the runner {name} is enrolled: revoke it first, or choose another name"))
    };
    tenants::lock_shared(tx, tenant_id).await?;
    match super::lock(tx, tenant_id, name).await? {
        Some(earlier) if earlier.key_id.is_some() => return Err(taken()),
        Some(earlier) => super::revoke(tx, who, tenant_id, &earlier.id).await?,
        None => {}
    }
    let id = tx.new_id();
    let row = runner::Model {
        id: id.clone(),
        tenant_id: tenant_id.into(),
        name: name.to_string(),
        labels: labels.iter().map(|label| &**label).collect::<Vec<_>>().join(" "),
        all_repositories: repositories.is_empty(),
        writes_baselines,
        is_job: false,
        is_daemon: false,
        key_id: None,
        public_key: None,
        created_ms: tx.now,
        last_seen_ms: None,
        revoked_ms: None,
    };
    tx.insert_if_new(row.into_active_model()).await?.then_some(()).ok_or_else(taken)?;
    for repository in repositories {
        let scope =
            scope::Model { tenant_id: tenant_id.into(), runner_id: id.clone(), repository_id: repository.id.clone() };
        tx.insert_if_new(scope.into_active_model()).await?;
    }
    audit::record(tx, tenant_id, who, &id, Event::RunnerInvited { writes_baselines }).await?;
    let grant = Grant { tenant_id: Some(tenant_id.into()), runner_id: Some(id), ..Grant::default() };
    credentials::issue(tx, Kind::Enrollment, SINGLE_USE_LIFETIME, grant).await
}

/// Registers the key of a GitHub Actions job, which reaches one repository.
pub(crate) async fn admit_job(tx: &Tx, repository: &Repository, name: String, key: &PublicKey) -> Result<Runner> {
    let row = runner::Model {
        id: tx.new_id(),
        tenant_id: repository.tenant_id.clone(),
        name,
        labels: String::new(),
        all_repositories: false,
        writes_baselines: false,
        is_job: true,
        is_daemon: false,
        key_id: Some(key.thumbprint()),
        public_key: Some((*key).into()),
        created_ms: tx.now,
        last_seen_ms: Some(tx.now),
        revoked_ms: None,
    };
    tx.insert(row.clone().into_active_model()).await?;
    let scope = scope::Model {
        tenant_id: row.tenant_id.clone(),
        runner_id: row.id.clone(),
        repository_id: repository.id.clone(),
    };
    tx.insert(scope.into_active_model()).await?;
    Ok(Runner { row, repository_ids: Some(vec![repository.id.clone()]) })
}

/// The same token with the same key gets the same answer again.
pub(crate) async fn enroll(tx: &Tx, request: &Enroll) -> Result<Enrolled> {
    let invalid = || {
        let detail =
            "the enrollment token is unknown, used or expired: get a new one from `checkpost-server runner invite`";
        refuse(ErrorCode::InvalidToken, detail)
    };
    let token = credentials::find(&**tx, Kind::Enrollment, &request.token).await?.ok_or_else(invalid)?;
    let tenant = tenants::lock_shared(tx, token.tenant_id.as_ref().ok_or_else(invalid)?).await?;
    tenant.require_active()?;
    let runner_id = token.runner_id.as_deref().unwrap_or_default();
    let row = super::lock(tx, &tenant.id, runner_id).await?.ok_or_else(invalid)?;
    let runner = Runner::load(&**tx, row).await?;
    let key_id = request.public_key.thumbprint();
    if runner.row.key_id.as_ref() != Some(&key_id) {
        credentials::use_up(tx, &token).await?.then_some(()).ok_or_else(invalid)?;
        set_key(tx, &runner, &request.public_key, Event::RunnerEnrolled { key_id: &key_id }).await?;
    }
    let label = |name: String| Label::try_from(name).map_err(anyhow::Error::from);
    Ok(Enrolled { runner_id: runner.row.id, name: label(runner.row.name)?, tenant: label(tenant.name)? })
}

/// The old key stops working at once. A repeat is signed by the new key, and changes nothing.
pub(crate) async fn rotate_key(tx: &Tx, runner: &Runner, request: &RotateKey) -> Result<()> {
    let (old, new) = (runner.public_key()?, &request.public_key);
    if old == *new {
        return Ok(());
    }
    if !new.succeeds(&old, &request.proof) {
        return Err(refuse(ErrorCode::InvalidSignature, "the proof was not made with the new key"));
    }
    set_key(tx, runner, new, Event::RunnerKeyRotated { key_id: &new.thumbprint() }).await
}

async fn set_key(tx: &Tx, runner: &Runner, key: &PublicKey, event: Event<'_>) -> Result<()> {
    if Entity::find().filter(Column::KeyId.eq(key.thumbprint())).exists(&**tx).await? {
        return Err(refuse(
            ErrorCode::Conflict,
            "this key belongs to another runner: enroll with an empty identity folder",
        ));
    }
    let change = runner::ActiveModel {
        id: Unchanged(runner.row.id.clone()),
        key_id: Set(Some(key.thumbprint())),
        public_key: Set(Some((*key).into())),
        ..Default::default()
    };
    tx.change(change).await?;
    audit::record(tx, &runner.row.tenant_id, &runner.principal(), &runner.row.id, event).await
}
