//! The keys live in a database of their own, so that a backup of the data cannot be read without them.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, ensure};
use checkpost_protocol::{ErrorCode, SecretKey, random_hex};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect, QueryTrait};

use super::SealingKey;
use crate::clock::Clock;
use crate::error::{Result, refuse};
use crate::store::{self, Location, Store, Tx, settings, table};

table!(key = "sealing_keys" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    /// Empty in a tombstone.
    pub material: Vec<u8>,
    pub created_ms: i64,
});

/// The server's own keys, which are made with the key store.
#[derive(Clone, Copy)]
pub(crate) enum OwnKey {
    /// Seals deliveries of repositories that are not known yet, and makes the digests of what was erased.
    Inbox,
    /// Signs download links.
    Links,
    /// Seals the GitHub token in a browser's cookie.
    Cookies,
    /// Signs receipts, manifests and checkpoints.
    Signing,
}

impl OwnKey {
    pub(crate) const ALL: [Self; 4] = [Self::Inbox, Self::Links, Self::Cookies, Self::Signing];

    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Inbox => "inbox",
            Self::Links => "links",
            Self::Cookies => "cookies",
            Self::Signing => "signing",
        }
    }
}

fn fresh(id: &str, tx: &Tx) -> key::ActiveModel {
    let mut material = vec![0; 64];
    getrandom::fill(&mut material).expect("the operating system gives random bytes");
    key::Model { id: id.into(), material, created_ms: tx.now }.into()
}

const STORE_ID: &str = "store_id";
/// In the key store, once a database has taken its id.
const PAIRED: &str = "has_database";

/// The key store chooses the id, so of two that come at once only one fits. Each step can be repeated.
async fn pair(keys: &Store, data: &Store) -> Result<()> {
    let clock = Clock::default();
    if store_id(&data.reader).await?.is_empty() {
        let tx = keys.write(&clock).await?;
        let id = settings::get_or_set(&tx, STORE_ID, &random_hex::<16>()).await?;
        for own in OwnKey::ALL {
            tx.insert_if_new(fresh(own.id(), &tx)).await?;
        }
        tx.commit().await?;

        let tx = data.write(&clock).await?;
        settings::get_or_set(&tx, STORE_ID, &id).await?;
        tx.commit().await?;
    }
    if store_id(&data.reader).await? == store_id(&keys.reader).await? {
        let tx = keys.write(&clock).await?;
        settings::set(&tx, PAIRED, "true").await?;
        tx.commit().await?;
    }
    Ok(())
}

pub(crate) async fn store_id(db: &impl ConnectionTrait) -> Result<String> {
    Ok(settings::get(db, STORE_ID).await?.unwrap_or_default())
}

/// By id, in hexadecimal. A tombstone is empty.
pub(crate) type Materials = BTreeMap<String, String>;

pub(crate) struct KeyStore(Store);

impl KeyStore {
    /// The two databases are paired on their first start, and refuse any other partner from then on.
    pub(crate) async fn open(location: &Location, data: &Store) -> anyhow::Result<Self> {
        let keys = Store::open(location, store::KEY_MIGRATIONS).await.context("cannot open the key store")?;
        if settings::get(&keys.reader, PAIRED).await?.is_none() {
            pair(&keys, data).await?;
        }
        let id = store_id(&data.reader).await?;
        ensure!(
            !id.is_empty(),
            "the key store does not belong to this database, which is new or was emptied: restore the database from its backup, or give it an empty key store"
        );
        ensure!(
            store_id(&keys.reader).await? == id,
            "the key store does not belong to this database: restore its own keys/ folder, or name its own key database"
        );
        Ok(Self(keys))
    }

    /// For a restore: the key store of the database `id`, which is made if there is none.
    pub(crate) async fn of_store(location: &Location, id: &str) -> anyhow::Result<Self> {
        let keys = Store::open(location, store::KEY_MIGRATIONS).await.context("cannot open the key store")?;
        let tx = keys.write(&Clock::default()).await?;
        let owner = settings::get_or_set(&tx, STORE_ID, id).await?;
        ensure!(
            owner == id,
            "the key store here belongs to another database: restore into an empty folder, or an empty key database"
        );
        settings::set(&tx, PAIRED, "true").await?;
        tx.commit().await?;
        Ok(Self(keys))
    }

    pub(crate) async fn materials(&self) -> Result<Materials> {
        Ok(key::Entity::find()
            .all(&self.0.reader)
            .await?
            .into_iter()
            .map(|row| (row.id, hex::encode(row.material)))
            .collect())
    }

    /// A key that is here stays as it is, unless the other side has its tombstone.
    pub(crate) async fn merge(&self, clock: &Clock, materials: &Materials) -> Result<()> {
        let tx = self.0.write(clock).await?;
        for (id, digits) in materials {
            let material = hex::decode(digits)
                .ok()
                .filter(|it| matches!(it.len(), 0 | 64))
                .context("a key in the file is damaged")?;
            tx.insert_if_new(key::Model { id: id.clone(), material, created_ms: tx.now }.into_active_model()).await?;
        }
        tx.commit().await?;
        self.destroy(
            clock,
            &Vec::from_iter(materials.iter().filter(|(_, digits)| digits.is_empty()).map(|(id, _)| id.clone())),
        )
        .await
    }

    /// The key is on disk before its id is returned.
    pub(crate) async fn create(&self, clock: &Clock) -> Result<String> {
        let (id, tx) = (random_hex::<16>(), self.0.write(clock).await?);
        tx.insert(fresh(&id, &tx)).await?;
        tx.commit().await?;
        Ok(id)
    }

    pub(crate) async fn get(&self, id: &str) -> Result<SealingKey> {
        self.unless_destroyed(id).await?.ok_or_else(|| refuse(ErrorCode::NotFound, "this was erased"))
    }

    pub(crate) async fn signing_key(&self) -> Result<SecretKey> {
        Ok(SecretKey::from_seed(&self.get(OwnKey::Signing.id()).await?.0[0]))
    }

    pub(crate) async fn rotate_link_key(&self, clock: &Clock) -> Result<()> {
        let tx = self.0.write(clock).await?;
        tx.save(fresh(OwnKey::Links.id(), &tx)).await?;
        tx.commit().await
    }

    /// Puts tombstones in their place. No key is cached, so every replica sees them at once.
    pub(crate) async fn destroy(&self, clock: &Clock, ids: &[String]) -> Result<()> {
        let tx = self.0.write(clock).await?;
        for some in ids.chunks(1000) {
            let emptying = key::Entity::update_many().col_expr(key::Column::Material, Expr::value(Vec::<u8>::new()));
            emptying.filter(key::Column::Id.is_in(some)).exec(&*tx).await?;
        }
        tx.commit().await?;
        self.0.scrub(Some("sealing_keys")).await
    }

    pub(crate) async fn tombstones(&self) -> Result<HashSet<String>> {
        let ids = key::Entity::find()
            .select_only()
            .column(key::Column::Id)
            .filter(key::Column::Material.eq(Vec::<u8>::new()));
        Ok(store::column(self.0.reader.query_all(ids.as_query()).await?)?)
    }

    /// For facts that the data's database must not be able to rewrite.
    pub(crate) fn store(&self) -> &Store {
        &self.0
    }

    /// `None` for a tombstone. A key that is missing without one is an error.
    pub(crate) async fn unless_destroyed(&self, id: &str) -> Result<Option<SealingKey>> {
        let row = store::find(&self.0.reader, key::Column::Id, id).await?;
        if row.as_ref().is_some_and(|row| row.material.is_empty()) {
            return Ok(None);
        }
        let halves = row.and_then(|row| row.material.as_chunks().0.try_into().ok());
        Ok(Some(SealingKey(
            halves.with_context(|| format!("the key {id} is missing: restore the key store from its backup"))?,
        )))
    }
}
