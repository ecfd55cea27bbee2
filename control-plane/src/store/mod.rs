//! Connections, transactions and migrations.

mod db;
pub(crate) mod engine;
mod rows;
pub(crate) mod settings;
mod sqlite;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use checkpost_protocol::random_hex;
use sea_orm::*;
use tokio::sync::{Notify, Semaphore};

pub(crate) use self::db::{Db, column};
pub(crate) use self::engine::{Location, row_address};
pub(crate) use self::rows::{find, first, invariant};
pub(crate) use self::sqlite::Commit;
use crate::clock::Clock;
use crate::error::{Result, overloaded};

/// More would only wait until their callers had given up.
const MOST_WAITING_WRITERS: usize = 512;
const SCHEMA_VERSION: &str = "schema_version";
pub(crate) const DATA_MIGRATIONS: &[&str] = &[include_str!("migrations/data_1.sql")];
pub(crate) const KEY_MIGRATIONS: &[&str] = &[include_str!("migrations/keys_1.sql")];

tokio::task_local! {
    /// Set for requests, whose senders can come back. The server's own work always waits its turn.
    pub(crate) static SHEDDABLE: ();
}

/// Declares a module with a table's row type. Keys and constraints are in the migrations.
macro_rules! table {
    ($(#[$meta:meta])* $module:ident = $name:literal { $($columns:tt)+ }) => {
        #[allow(unreachable_pub, reason = "the derived items are `pub`")]
        pub(crate) mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
            $(#[$meta])*
            #[sea_orm(table_name = $name)]
            pub struct Model {
                $($columns)+
            }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}
pub(crate) use table;

/// Declares an enum that has the same names in the database and in JSON.
macro_rules! stored_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, sea_orm::EnumIter, sea_orm::DeriveActiveEnum, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[schemars(inline)]
        #[sea_orm(rs_type = "String", db_type = "Text")]
        #[allow(unreachable_pub, reason = "a row's columns must be as visible as the row")]
        pub enum $name {
            $($(#[$variant_meta])* #[sea_orm(string_value = $text)] #[serde(rename = $text)] $variant,)+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&sea_orm::ActiveEnum::to_value(self))
            }
        }
    };
}
pub(crate) use stored_enum;

pub(crate) struct Store {
    pub(crate) reader: Db,
    writer: engine::Writer,
    waiting_writers: Semaphore,
    /// Told when this process has committed a job.
    pub(crate) new_jobs: Arc<Notify>,
}

/// A write transaction, and the time at which it began. On SQLite it excludes all others. On PostgreSQL it does
/// not, so whatever is read in order to be changed is locked: a tenant, then a runner, then a run,
/// then its repository.
pub(crate) struct Tx {
    transaction: Db,
    pub(crate) now: i64,
    has_jobs: AtomicBool,
    new_jobs: Arc<Notify>,
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.transaction
    }
}

impl Tx {
    /// When this returns, the change is on disk.
    pub(crate) async fn commit(self) -> Result<()> {
        self.transaction.commit().await?;
        crate::crash::point();
        if self.has_jobs.into_inner() {
            self.new_jobs.notify_one();
        }
        Ok(())
    }

    /// 0 for an empty database. No other process migrates until the transaction ends.
    pub(crate) async fn schema_version(&self) -> anyhow::Result<usize> {
        engine::lock_schema(self).await?;
        self.execute_unprepared("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            .await?;
        Ok(settings::get(&**self, SCHEMA_VERSION).await?.map_or(Ok(0), |version| version.parse())?)
    }

    pub(crate) async fn migrate(&self, migrations: &[&str]) -> anyhow::Result<()> {
        let version = self.schema_version().await?;
        ensure!(
            version <= migrations.len(),
            "it has schema version {version}, which is newer than this server: upgrade it"
        );
        for (migration, number) in migrations.iter().zip(1usize..).skip(version) {
            self.execute_unprepared(&engine::dialect(migration, self)).await?;
            settings::set(self, SCHEMA_VERSION, &number.to_string()).await?;
        }
        Ok(())
    }

    pub(crate) fn wake_workers_on_commit(&self) {
        self.has_jobs.store(true, Ordering::Relaxed);
    }

    /// Ordered by time, and with 80 random bits, so that it cannot be guessed.
    pub(crate) fn new_id(&self) -> String {
        format!("{:012x}{}", self.now, random_hex::<10>())
    }
}

impl Store {
    pub(crate) async fn open(location: &Location, migrations: &[&str]) -> anyhow::Result<Self> {
        let store = Self::connect(location).await?;
        // A command that only reads then waits for no writer. An empty database has no settings to read.
        let version = settings::get(&store.reader, SCHEMA_VERSION).await.ok().flatten();
        if version == Some(migrations.len().to_string()) {
            return Ok(store);
        }
        let tx = store.write(&Clock::default()).await?;
        tx.migrate(migrations).await?;
        tx.commit().await?;
        Ok(store)
    }

    /// Without migrating it.
    pub(crate) async fn connect(location: &Location) -> anyhow::Result<Self> {
        let (reader, writer) = engine::connect(location).await?;
        Ok(Self { reader, writer, waiting_writers: Semaphore::new(MOST_WAITING_WRITERS), new_jobs: Arc::default() })
    }

    pub(crate) async fn scrub(&self, small_table: Option<&str>) -> Result<()> {
        Ok(self.writer.scrub(small_table).await?)
    }

    pub(crate) async fn write(&self, clock: &Clock) -> Result<Tx> {
        self.begin(clock, Commit::Alone).await
    }

    pub(crate) async fn begin(&self, clock: &Clock, commit: Commit) -> Result<Tx> {
        let _place =
            SHEDDABLE.try_with(|()| self.waiting_writers.try_acquire()).ok().transpose().map_err(|_| overloaded())?;
        let transaction = self.writer.begin(commit).await?;
        Ok(Tx { transaction, now: clock.now_ms(), has_jobs: false.into(), new_jobs: Arc::clone(&self.new_jobs) })
    }
}
