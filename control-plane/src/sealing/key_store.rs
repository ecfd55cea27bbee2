//! The keys live in a database of their own, so that a backup of the data cannot be read without them.

use anyhow::{Context, ensure};
use checkpost_protocol::random_hex;
use sea_orm::EntityTrait;

use super::SealingKey;
use crate::clock::Clock;
use crate::error::Result;
use crate::store::{self, Location, Store, settings, table};

table!(key = "sealing_keys" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub material: Vec<u8>,
    pub created_ms: i64,
});

pub(crate) struct KeyStore(Store);

impl KeyStore {
    /// The two databases are paired on their first start, and refuse any other partner from then on.
    pub(crate) async fn open(location: &Location, data: &Store) -> anyhow::Result<Self> {
        const STORE_ID: &str = "store_id";
        const PAIRED: &str = "has_key_store";
        let keys = Store::open(location, store::KEY_MIGRATIONS).await.context("cannot open the key store")?;
        let clock = Clock::default();
        let tx = data.write(&clock).await?;
        let id = settings::get_or_set(&tx, STORE_ID, &random_hex::<16>()).await?;
        let is_paired = settings::get(&*tx, PAIRED).await?.is_some();
        tx.commit().await?;

        let tx = keys.write(&clock).await?;
        let owner = if is_paired {
            settings::get(&*tx, STORE_ID).await?
        } else {
            Some(settings::get_or_set(&tx, STORE_ID, &id).await?)
        };
        ensure!(
            owner == Some(id),
            "the key store does not belong to this database: restore its own keys/ folder, or name its own key database"
        );
        tx.commit().await?;
        if !is_paired {
            let tx = data.write(&clock).await?;
            settings::set(&tx, PAIRED, "true").await?;
            tx.commit().await?;
        }
        Ok(Self(keys))
    }

    /// The key is on disk before its id is returned.
    pub(crate) async fn create(&self, clock: &Clock) -> Result<String> {
        let (id, mut material) = (random_hex::<16>(), vec![0; 64]);
        getrandom::fill(&mut material).expect("the operating system gives random bytes");
        let tx = self.0.write(clock).await?;
        tx.insert(key::ActiveModel::from(key::Model { id: id.clone(), material, created_ms: tx.now })).await?;
        tx.commit().await?;
        Ok(id)
    }

    pub(crate) async fn get(&self, id: &str) -> Result<SealingKey> {
        let row = key::Entity::find_by_id(id).one(&self.0.reader).await?;
        let halves = row.and_then(|row| row.material.as_chunks().0.try_into().ok());
        Ok(halves
            .map(SealingKey)
            .with_context(|| format!("the key {id} is missing: restore the key store from its backup"))?)
    }
}
