//! Events are chained in batches, for each tenant, under signed checkpoints. The newest checkpoint is also noted in
//! the key store, so that cutting off the log's end shows too.

use anyhow::{anyhow, ensure};
use checkpost_protocol::PublicKey;
use checkpost_protocol::documents::{self, Document};
use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::event::{self, Column, Entity};
use crate::app::App;
use crate::clock::Clock;
use crate::error::Result;
use crate::lifecycle::holds::Unheld;
use crate::sealing::KeyStore;
use crate::store::{self, settings, table};
use crate::tenants;

const EVENTS_PER_CHECKPOINT: u64 = 200;

table!(checkpoint = "audit_checkpoints" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub number: i64,
    pub newest_ms: i64,
    pub envelope: String,
});

table!(trim = "audit_trims" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub tenant_id: String,
    pub number: i64,
    pub envelope: String,
});

/// `digest` covers the one before it, and this checkpoint's events.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Checkpoint {
    tenant_id: String,
    number: i64,
    digest: String,
}

impl Document for Checkpoint {
    const PAYLOAD_TYPE: &str = "application/vnd.checkpost.audit-checkpoint.v1+json";
}

/// Says that the events up to a checkpoint were removed on purpose.
#[derive(Serialize, Deserialize)]
struct Trim(Checkpoint);

impl Document for Trim {
    const PAYLOAD_TYPE: &str = "application/vnd.checkpost.audit-trim.v1+json";
}

impl Checkpoint {
    fn followed_by(&self, events: &[event::Model]) -> Self {
        let mut digest = Sha256::new_with_prefix(&self.digest);
        for it in events {
            digest.update(serde_json::json!([it.id, it.at_ms, it.kind, it.actor, it.subject, it.metadata]).to_string());
        }
        Self { tenant_id: self.tenant_id.clone(), number: self.number + 1, digest: hex::encode(digest.finalize()) }
    }
}

fn checkpoints(tenant_id: &str) -> Select<checkpoint::Entity> {
    checkpoint::Entity::find().filter(checkpoint::Column::TenantId.eq(tenant_id))
}

fn events(tenant_id: &str, checkpoint: Option<i64>) -> Select<Entity> {
    let under = checkpoint.map_or(Column::Checkpoint.is_null(), |number| Column::Checkpoint.eq(number));
    Entity::find().filter(under).filter(Column::TenantId.eq(tenant_id)).order_by_asc(Column::Id)
}

fn open<D: Document>(key: &PublicKey, what: &str, envelope: &str) -> anyhow::Result<D> {
    documents::open(key, envelope).map_err(|why| anyhow!("the audit log is broken: {what} {why}"))
}

/// Where the chain starts now.
async fn anchor(db: &impl ConnectionTrait, key: &PublicKey, tenant_id: &str) -> Result<Checkpoint> {
    Ok(match trim::Entity::find_by_id(tenant_id).one(db).await? {
        Some(trim) => open::<Trim>(key, "the record of its trimming", &trim.envelope)?.0,
        None => Checkpoint { tenant_id: tenant_id.into(), number: 0, digest: String::new() },
    })
}

fn head_setting(tenant_id: &str) -> String {
    format!("audit_head/{tenant_id}")
}

async fn noted_head(app: &App, tenant_id: &str) -> Result<Option<Checkpoint>> {
    Ok(settings::get(&app.keys.store().reader, &head_setting(tenant_id))
        .await?
        .and_then(|json| serde_json::from_str(&json).ok()))
}

pub(crate) async fn chain_all(app: &App) -> Result<()> {
    let waiting = Entity::find().select_only().column(Column::TenantId).distinct().filter(Column::Checkpoint.is_null());
    for tenant_id in store::column::<String, Vec<_>>(app.store.reader.query_all(waiting.as_query()).await?)? {
        // One tenant's broken log must not stop the others'.
        if let Err(error) = chain(app, &tenant_id).await {
            tracing::error!(tenant = tenant_id, error = error.for_log(), "an audit log cannot be chained");
        }
    }
    Ok(())
}

pub(crate) async fn chain(app: &App, tenant_id: &str) -> Result<()> {
    let (key, mut newest) = (app.keys.signing_key().await?, None);
    loop {
        let tx = app.write().await?;
        tenants::lock(&tx, tenant_id).await?;
        let batch = events(tenant_id, None).limit(EVENTS_PER_CHECKPOINT).all(&*tx).await?;
        let Some(newest_ms) = batch.iter().map(|it| it.at_ms).max() else { break };
        let previous = match checkpoints(tenant_id).order_by_desc(checkpoint::Column::Number).one(&*tx).await? {
            Some(last) => open(&key.public_key(), "its last checkpoint", &last.envelope)?,
            None => anchor(&*tx, &key.public_key(), tenant_id).await?,
        };
        let next = previous.followed_by(&batch);
        let marking = Entity::update_many().col_expr(Column::Checkpoint, Expr::value(next.number));
        marking.filter(Column::Id.is_in(batch.iter().map(|it| it.id))).exec(&*tx).await?;
        tx.insert(
            checkpoint::Model {
                tenant_id: tenant_id.into(),
                number: next.number,
                newest_ms,
                envelope: documents::sign(&key, &next),
            }
            .into_active_model(),
        )
        .await?;
        tx.commit().await?;
        newest = Some(next);
        if batch.len() < EVENTS_PER_CHECKPOINT as usize {
            break;
        }
    }
    // A head that the log no longer has stays noted, as evidence.
    if let Some(newest) = newest
        && has_noted_head(app, &key.public_key(), tenant_id).await?
    {
        let tx = app.keys.store().write(&app.clock).await?;
        settings::set(&tx, &head_setting(tenant_id), &serde_json::json!(newest).to_string()).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn has_noted_head(app: &App, key: &PublicKey, tenant_id: &str) -> Result<bool> {
    let Some(head) = noted_head(app, tenant_id).await? else { return Ok(true) };
    match checkpoint::Entity::find_by_id((tenant_id.to_owned(), head.number)).one(&app.store.reader).await? {
        Some(row) => Ok(documents::open(key, &row.envelope).is_ok_and(|it: Checkpoint| it == head)),
        None => Ok(anchor(&app.store.reader, key, tenant_id).await?.number >= head.number),
    }
}

/// Removes the oldest checkpoint's events, if all are from before `cut_off_ms`. Returns how many.
pub(crate) async fn trim_oldest(app: &App, unheld: &Unheld<'_>, tenant_id: &str, cut_off_ms: i64) -> Result<u64> {
    let tx = unheld.tx;
    let oldest = checkpoints(tenant_id).order_by_asc(checkpoint::Column::Number).lock_exclusive().one(&**tx).await?;
    let Some(oldest) = oldest.filter(|it| it.newest_ms < cut_off_ms) else { return Ok(0) };
    let key = app.keys.signing_key().await?;
    let envelope = documents::sign(&key, &Trim(open(&key.public_key(), "its oldest checkpoint", &oldest.envelope)?));
    let replace = OnConflict::column(trim::Column::TenantId)
        .update_columns([trim::Column::Number, trim::Column::Envelope])
        .to_owned();
    let record = trim::Model { tenant_id: tenant_id.into(), number: oldest.number, envelope };
    trim::Entity::insert(record.into_active_model()).on_conflict(replace).exec_without_returning(&**tx).await?;
    let removed = Entity::delete_many()
        .filter(Column::Checkpoint.eq(oldest.number))
        .filter(Column::TenantId.eq(tenant_id))
        .exec(&**tx)
        .await?;
    oldest.delete(&**tx).await?;
    Ok(Ord::max(removed.rows_affected, 1))
}

/// For an erasure, after which the log starts anew, and for a restore, after which it goes on from an earlier end.
pub(crate) async fn forget_head(keys: &KeyStore, clock: &Clock, tenant_id: &str) -> Result<()> {
    let tx = keys.store().write(clock).await?;
    settings::set(&tx, &head_setting(tenant_id), "").await?;
    tx.commit().await
}

#[derive(Serialize)]
pub(crate) struct Verified {
    pub(crate) events: u64,
    pub(crate) checkpoint: i64,
    pub(crate) unchained: u64,
}

pub(crate) async fn verify(app: &App, tenant_id: &str) -> anyhow::Result<Verified> {
    chain(app, tenant_id).await?;
    let (db, key) = (&app.store.reader, app.keys.signing_key().await?.public_key());
    let (mut reached, mut count) = (anchor(db, &key, tenant_id).await?, 0);
    let start = reached.number;
    ensure!(reached.tenant_id == tenant_id, "the audit log is broken: the record of its trimming is another tenant's");
    while let Some(row) = checkpoint::Entity::find_by_id((tenant_id.to_owned(), reached.number + 1)).one(db).await? {
        let batch = events(tenant_id, Some(row.number)).all(db).await?;
        reached = reached.followed_by(&batch);
        let signed: Checkpoint = open(&key, &format!("checkpoint {}", row.number), &row.envelope)?;
        let first = batch.first().map_or(0, |it| it.id);
        ensure!(
            signed == reached,
            "the audit log is broken: an event of checkpoint {}, from event {first} on, was edited, added or removed",
            row.number
        );
        count += batch.len() as u64;
    }
    let outside = Column::Checkpoint.lte(start).or(Column::Checkpoint.gt(reached.number));
    let has_strays = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(outside).exists(db).await?;
    ensure!(
        !has_strays,
        "the audit log is broken: it has events outside its chain, which ends at checkpoint {}",
        reached.number
    );
    ensure!(
        has_noted_head(app, &key, tenant_id).await?,
        "the audit log is broken: its end was cut off, or the database was restored from a backup"
    );
    Ok(Verified { events: count, checkpoint: reached.number, unchained: events(tenant_id, None).count(db).await? })
}
