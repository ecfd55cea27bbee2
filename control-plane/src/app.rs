use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use sea_orm::ActiveModelTrait;

use crate::clock::Clock;
use crate::error::Result;
use crate::objects::{self, Objects};
use crate::private_files::create_private_folder;
use crate::sealing::KeyStore;
use crate::store::{self, Commit, Location, Store, Tx};
use crate::tenants;

const DATABASE_FILE: &str = "checkpost.db";
const DATABASE_URL: &str = "CHECKPOST_DATABASE_URL";
const KEY_DATABASE_URL: &str = "CHECKPOST_KEY_DATABASE_URL";

/// Where the server keeps what it has.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreOptions {
    /// The server's folder [default: checkpost-server in the user's data folder]
    #[arg(long, env = "CHECKPOST_DATA_DIR", global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A postgres:// URL [default: SQLite, in the server's folder]
    #[arg(long, env = DATABASE_URL, hide_env_values = true, global = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Another PostgreSQL database, for the keys that replicas share [default: keys/ in the server's folder]
    #[arg(long, env = KEY_DATABASE_URL, hide_env_values = true, global = true, value_name = "URL")]
    pub key_database_url: Option<String>,
    /// s3://BUCKET[/PREFIX], set up by the AWS_* variables [default: objects/ in the server's folder]
    #[arg(long, env = "CHECKPOST_OBJECT_STORE", global = true, value_name = "URL")]
    pub object_store: Option<String>,
}

impl StoreOptions {
    /// Of the data, and of the keys.
    pub(crate) fn locations(&self) -> anyhow::Result<(Location, Location)> {
        let data = location(self.database_url.as_deref(), DATABASE_URL, &self.folder()?.join(DATABASE_FILE))?;
        let keys = location(self.key_database_url.as_deref(), KEY_DATABASE_URL, &self.folder()?.join("keys/keys.db"))?;
        ensure!(data != keys, "the keys need a database of their own, so that the data's backups do not hold them");
        Ok((data, keys))
    }

    /// False if opening it would make a new SQLite file.
    pub(crate) fn exists(&self) -> anyhow::Result<bool> {
        Ok(self.database_url.as_ref().is_some_and(|url| !url.is_empty()) || self.folder()?.join(DATABASE_FILE).exists())
    }

    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let default = || dirs::data_local_dir().map(|data| data.join("checkpost-server"));
        self.data_dir.clone().or_else(default).context("there is no home folder: give --data-dir")
    }
}

/// What every command and request works with.
pub(crate) struct App {
    pub(crate) store: Arc<Store>,
    pub(crate) keys: KeyStore,
    pub(crate) objects: Objects,
    pub(crate) clock: Clock,
}

impl App {
    /// Creates and migrates the store as needed.
    pub(crate) async fn open(options: &StoreOptions, clock: Clock) -> anyhow::Result<Self> {
        let folder = options.folder()?;
        let (data, keys) = options.locations()?;
        // SQLite cannot be switched to its write-ahead log by two processes at once.
        let lock = folder.exists().then(|| File::create(folder.join("start.lock"))).transpose()?;
        let _lock = tokio::task::spawn_blocking(|| lock.map(|lock| lock.lock().map(|()| lock)).transpose()).await??;

        let store = Store::open(&data, store::DATA_MIGRATIONS).await.context("cannot open the database")?;
        let keys = KeyStore::open(&keys, &store).await?;
        let app = Self {
            store: store.into(),
            keys,
            objects: Objects::open(options.object_store.as_deref(), &folder)?,
            clock,
        };
        objects::bind(&app, options.object_store.as_deref(), &folder).await?;
        tenants::ensure_local(&app).await?;
        Ok(app)
    }

    pub(crate) async fn write(&self) -> Result<Tx> {
        self.store.write(&self.clock).await
    }

    /// One row, in a transaction of its own.
    pub(crate) async fn change(&self, row: impl ActiveModelTrait) -> Result<()> {
        let tx = self.write().await?;
        tx.change(row).await?;
        tx.commit().await
    }

    /// For the frequent requests. See `Commit::Shared`.
    pub(crate) async fn write_shared(&self) -> Result<Tx> {
        self.store.begin(&self.clock, Commit::Shared).await
    }
}

fn location(url: Option<&str>, variable: &str, file: &Path) -> anyhow::Result<Location> {
    let Some(text) = url.filter(|url| !url.is_empty()) else {
        create_private_folder(file.parent().unwrap_or(file))?;
        return Ok(Location::Sqlite(file.to_owned()));
    };
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    let url = url.with_context(|| format!("{variable} must be a postgres:// URL; without it, SQLite is used"))?;
    let has_password = url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
    let is_argument = std::env::args_os().any(|argument| argument.to_string_lossy().ends_with(text));
    ensure!(!(has_password && is_argument), "other users can read a command's arguments: put this URL in {variable}");
    Ok(Location::Postgres(text.to_owned()))
}
