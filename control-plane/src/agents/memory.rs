//! Memory lives on runners. Here is only what is revoked, and who has a copy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use checkpost_protocol::agents::{MemoryHeld, MemoryToDrop};
use checkpost_protocol::{LONGEST_WAIT_SECONDS, Label};
use schemars::JsonSchema;
use sea_orm::sea_query::Expr;
use sea_orm::*;
use serde::Serialize;

use crate::access::{Principal, Reach};
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::{MINUTE_MS, timestamp};
use crate::error::Result;
use crate::lifecycle::Scope;
use crate::paging::{Page, Paging};
use crate::repositories::Repository;
use crate::runners::{self, Runner};
use crate::runs::{Run, Vault};
use crate::store::{Tx, stored_enum, table};

table!(revocation = "memory_revocations" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub sealed_prefix: Vec<u8>,
    pub created_ms: i64,
});

stored_enum!(State { Kept = "kept", ToDrop = "to_drop", Dropped = "dropped", });

table!(copy = "memory_copies" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub runner_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub repository_id: String,
    pub tenant_id: String,
    pub key_id: String,
    pub state: super::State,
    pub seen_ms: i64,
});
use copy::{Column, Entity};

/// The caller has authorized `who`.
pub(crate) async fn revoke(app: &App, who: &Principal, repository: Repository, prefix: &Label) -> Result<()> {
    let (Vault { repository, key }, tx) = (Vault::of(app, repository).await?, app.write().await?);
    let id = tx.new_id();
    audit::record(&tx, &repository.tenant_id, who, &repository.id, Event::MemoryRevoked).await?;
    let (sealed_prefix, tenant_id, repository_id) = (key.seal(&id, prefix), repository.tenant_id, repository.id);
    tx.insert(
        revocation::Model { id, tenant_id, repository_id, sealed_prefix, created_ms: tx.now }.into_active_model(),
    )
    .await?;
    tx.commit().await
}

pub(crate) async fn revoked_prefixes(db: &impl ConnectionTrait, vault: &Vault) -> Result<Vec<Label>> {
    let rows =
        revocation::Entity::find().filter(revocation::Column::RepositoryId.eq(&vault.repository.id)).all(db).await?;
    rows.iter().map(|row| vault.key.open(&row.id, &row.sealed_prefix)).collect()
}

pub(super) async fn note_copy(tx: &Tx, run: &Run, runner: &Runner) -> Result<()> {
    let (runner_id, repository_id) = (runner.row.id.clone(), run.repository_id.clone());
    let (tenant_id, key_id) = (run.tenant_id.clone(), runner.row.key_id.clone().unwrap_or_default());
    tx.insert_if_new(
        copy::Model { runner_id, repository_id, tenant_id, key_id, state: State::Kept, seen_ms: tx.now }
            .into_active_model(),
    )
    .await
    .map(drop)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MemoryRevocation")]
pub(crate) struct RevocationLine {
    pub(crate) repository: String,
    pub(crate) prefix: Label,
    pub(crate) created_at: String,
}

/// Newest first.
pub(crate) async fn revocations(reach: Reach<'_>, paging: &Paging) -> Result<Page<RevocationLine>> {
    let rows = revocation::Entity::find().filter(reach.rows());
    let rows = paging.newest(reach.db(), rows, revocation::Column::Id, |it| it.id.clone()).await?;
    let line = |Vault { repository, key }: &Vault, row: revocation::Model| {
        let (repository, created_at) = (repository.name.clone(), timestamp(row.created_ms));
        Ok(RevocationLine { repository, prefix: key.open(&row.id, &row.sealed_prefix)?, created_at })
    };
    reach.open(rows, |it| &it.repository_id, line).await
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MemoryCopy")]
pub(crate) struct CopyLine {
    pub(crate) repository: String,
    pub(crate) runner: String,
    pub(crate) state: State,
    pub(crate) seen_at: String,
}

pub(crate) async fn copies(reach: Reach<'_>, paging: &Paging) -> Result<Page<CopyLine>> {
    let rows = Entity::find().filter(reach.rows()).all(reach.db()).await?;
    let rows = paging.ascending(rows, |it| format!("{}-{}", it.repository_id, it.runner_id));
    let runners = runners::list(reach.db(), &reach.tenant.id).await?;
    let line = |vault: &Vault, copy::Model { runner_id, state, seen_ms, .. }| {
        let runner = runners.iter().find(|it| it.row.id == runner_id).map_or(runner_id, |it| it.row.name.clone());
        Ok(CopyLine { repository: vault.repository.name.clone(), runner, state, seen_at: timestamp(seen_ms) })
    };
    reach.open(rows, |it| &it.repository_id, line).await
}

pub(crate) async fn ask_to_drop(tx: &Tx, scope: Scope<'_>) -> Result<()> {
    let asking = Entity::update_many().col_expr(Column::State, Expr::value(State::ToDrop));
    Ok(asking.filter(scope.rows()).filter(Column::State.eq(State::Kept)).exec(&**tx).await.map(drop)?)
}

/// A daemon asks between its claims. Its key may have been rotated since it got its copy.
pub(crate) async fn compare(tx: &Tx, held: &MemoryHeld) -> Result<MemoryToDrop> {
    let key_id = held.public_key.thumbprint();
    let runner_id = runners::find_by_key(&**tx, &key_id).await?.map(|runner| runner.row.id);
    let own = Entity::find().filter(Column::KeyId.eq(&key_id).or(Column::RunnerId.eq(runner_id)));
    let mut repository_ids = Vec::new();
    for mut copy in own.filter(Column::State.ne(State::Dropped)).lock_exclusive().all(&**tx).await? {
        if copy.state == State::ToDrop {
            match held.repository_ids.iter().find(|id| ***id == copy.repository_id) {
                Some(id) => repository_ids.push(id.clone()),
                None => copy.state = State::Dropped,
            }
        }
        tx.save(copy::Model { key_id: key_id.clone(), seen_ms: tx.now, ..copy }.into_active_model()).await?;
    }
    Ok(MemoryToDrop { repository_ids })
}

/// Gives the daemons that are running the time to end one claim.
pub(crate) async fn await_confirmations(app: &App, scope: Scope<'_>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(LONGEST_WAIT_SECONDS + 10);
    let awaited =
        scope.rows().and(Column::State.eq(State::ToDrop)).and(Column::SeenMs.gt(app.clock.now_ms() - MINUTE_MS));
    while Instant::now() < deadline && Entity::find().filter(awaited.clone()).exists(&app.store.reader).await? {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// By runner: whether it has dropped all that it had.
pub(crate) async fn confirmations(db: &impl ConnectionTrait, scope: Scope<'_>) -> Result<BTreeMap<String, bool>> {
    let mut runners = BTreeMap::new();
    for copy in Entity::find().filter(scope.rows()).all(db).await? {
        *runners.entry(copy.runner_id).or_insert(true) &= copy.state == State::Dropped;
    }
    Ok(runners)
}
