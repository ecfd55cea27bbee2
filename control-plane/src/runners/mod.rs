//! Runners: who they are, what they may reach, and their keys.

pub(crate) mod enrollment;
pub(crate) mod nonces;
pub(crate) mod view;

use std::collections::HashMap;

use checkpost_protocol::{ErrorCode, PublicKey};
use sea_orm::sea_query::{Expr, LockType};
use sea_orm::*;

use crate::access::{self, Action, Principal, Subject, credentials};
use crate::audit::{self, Event};
use crate::error::{Error, Result, refuse};
use crate::repositories::Repository;
use crate::store::{self, Tx, table};
use crate::{runs, tenants};

table!(runner = "runners" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub name: String,
    /// With a space between them.
    pub labels: String,
    pub all_repositories: bool,
    pub writes_baselines: bool,
    pub is_job: bool,
    pub is_daemon: bool,
    pub key_id: Option<String>,
    pub public_key: Option<String>,
    pub created_ms: i64,
    pub last_seen_ms: Option<i64>,
    pub revoked_ms: Option<i64>,
});
use runner::{Column, Entity};

table!(scope = "runner_repositories" {
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub runner_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub repository_id: String,
});

#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) row: runner::Model,
    /// `None` is the whole tenant.
    pub(crate) repository_ids: Option<Vec<String>>,
}

impl Runner {
    async fn load(db: &impl ConnectionTrait, row: runner::Model) -> Result<Self> {
        if row.all_repositories {
            return Ok(Self { row, repository_ids: None });
        }
        let scopes = scope::Entity::find().filter(scope::Column::RunnerId.eq(&row.id)).all(db).await?;
        Ok(Self { row, repository_ids: Some(scopes.into_iter().map(|scope| scope.repository_id).collect()) })
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = &str> {
        self.row.labels.split_whitespace()
    }

    pub(crate) fn public_key(&self) -> Result<PublicKey> {
        self.row.public_key.clone().and_then(|key| key.try_into().ok()).ok_or_else(unknown_key)
    }

    pub(crate) fn require_enrolled(&self) -> Result<()> {
        (!self.row.is_job).then_some(()).ok_or_else(one_run_only)
    }

    pub(crate) fn principal(&self) -> Principal {
        Principal::Runner(self.clone().into())
    }
}

pub(crate) fn one_run_only() -> Error {
    refuse(ErrorCode::Forbidden, "a job's key is good for its one run only")
}

fn unknown_key() -> Error {
    refuse(ErrorCode::UnknownKey, "no runner has this key: run `checkpost enroll`")
}

pub(crate) fn revoked() -> Error {
    refuse(
        ErrorCode::RunnerRevoked,
        "this runner was revoked: remove its identity folder, and enroll with a new invitation",
    )
}

pub(crate) async fn by_key(db: &impl ConnectionTrait, key_id: &str) -> Result<Runner> {
    find_by_key(db, key_id).await?.ok_or_else(unknown_key)
}

pub(crate) async fn find_by_key(db: &impl ConnectionTrait, key_id: &str) -> Result<Option<Runner>> {
    let Some(row) = store::find(db, Column::KeyId, key_id).await? else { return Ok(None) };
    Runner::load(db, row).await.map(Some)
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Option<runner::Model>> {
    store::find(db, Column::Id, id).await
}

/// Confirms that the runner still has its key and an active tenant, and holds them so until the transaction ends.
pub(crate) async fn confirm(tx: &Tx, runner: &Runner) -> Result<()> {
    let runner::Model { id, tenant_id, key_id, .. } = &runner.row;
    let key_id = key_id.as_deref().unwrap_or_default();
    let seeing = store::invariant(&**tx, [tx.now.into(), tenant_id.into(), id.into(), key_id.into()], || {
        let unchanged = Column::Id.eq(id).and(Column::KeyId.eq(key_id)).and(Column::RevokedMs.is_null());
        let seen = Entity::update_many().col_expr(Column::LastSeenMs, Expr::value(tx.now));
        seen.filter(tenants::stays_active(tenant_id)).filter(unchanged)
    });
    if tx.execute_raw(seeing).await?.rows_affected() == 1 {
        return Ok(());
    }
    tenants::get(&**tx, &runner.row.tenant_id).await?.require_active()?;
    let is_revoked = get(&**tx, &runner.row.id).await?.is_some_and(|row| row.revoked_ms.is_some());
    Err(if is_revoked { revoked() } else { unknown_key() })
}

pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Runner>> {
    let enrolled = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::IsJob.eq(false));
    let theirs = scope::Column::RunnerId.in_subquery(enrolled.clone().select_only().column(Column::Id).into_query());
    let (rows, mut scopes) = (enrolled.order_by_asc(Column::Id).all(db).await?, HashMap::<_, Vec<_>>::new());
    for scope in scope::Entity::find().filter(theirs).all(db).await? {
        scopes.entry(scope.runner_id).or_default().push(scope.repository_id);
    }
    let runner = |row: runner::Model| Runner {
        repository_ids: (!row.all_repositories).then(|| scopes.remove(&row.id).unwrap_or_default()),
        row,
    };
    Ok(rows.into_iter().map(runner).collect())
}

/// One that is not revoked, by id or by name.
async fn lock(tx: &Tx, tenant_id: &str, id_or_name: &str) -> Result<Option<runner::Model>> {
    let live = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::RevokedMs.is_null());
    let named = live.filter(Column::IsJob.eq(false)).filter(Column::Id.eq(id_or_name).or(Column::Name.eq(id_or_name)));
    Ok(named.lock(LockType::NoKeyUpdate).one(&**tx).await?)
}

/// Whether a daemon that may take the repository's runs has been heard from since then.
pub(crate) async fn any_seen_since(db: &impl ConnectionTrait, repository: &Repository, since_ms: i64) -> Result<bool> {
    let runners = list(db, &repository.tenant_id).await?.into_iter();
    let mut live =
        runners.filter(|it| it.row.revoked_ms.is_none() && it.row.is_daemon && it.row.last_seen_ms >= Some(since_ms));
    Ok(live.any(|it| {
        access::authorize(&it.principal(), Action::Report, Subject::by_ids(&repository.tenant_id, &repository.id))
            .is_ok()
    }))
}

/// A runner that only uploads from some CI takes no queued run.
pub(crate) async fn note_claim(tx: &Tx, runner: &Runner) -> Result<()> {
    if !runner.row.is_daemon {
        tx.change(runner::ActiveModel {
            id: Unchanged(runner.row.id.clone()),
            is_daemon: Set(true),
            ..Default::default()
        })
        .await?;
    }
    Ok(())
}

/// Its leases end at once, and their runs go back to the queue.
pub(crate) async fn revoke(tx: &Tx, who: &Principal, tenant_id: &str, id_or_name: &str) -> Result<()> {
    let missing =
        || refuse(ErrorCode::NotFound, format!("there is no runner {id_or_name} to revoke: `runner list` shows them"));
    let id = lock(tx, tenant_id, id_or_name).await?.ok_or_else(missing)?.id;
    tx.change(runner::ActiveModel { id: Unchanged(id.clone()), revoked_ms: Set(Some(tx.now)), ..Default::default() })
        .await?;
    credentials::end_invitations(tx, tenant_id, &id).await?;
    audit::record(tx, tenant_id, who, &id, Event::RunnerRevoked).await?;
    runs::attempts::take_back_from(tx, who, &id).await
}
