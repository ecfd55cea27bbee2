//! A store for one test, and a way to look into it that goes round the server.

use std::collections::BTreeMap;

use checkpost_control_plane::StoreOptions;
use checkpost_protocol::random_hex;
use rusqlite::types::ValueRef;
use sea_orm::{ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DbBackend, QueryResult, Statement};

use super::Folder;

pub(crate) fn postgres_url() -> Option<String> {
    std::env::var("CHECKPOST_TEST_POSTGRES_URL").ok()
}

pub(crate) fn wants_postgres() -> bool {
    std::env::var("CHECKPOST_TEST_DATABASE").is_ok_and(|name| name == "postgres")
}

pub(crate) async fn new_store(folder: &Folder, on_postgres: bool) -> StoreOptions {
    let mut options = StoreOptions { data_dir: Some(folder.path("data")), ..StoreOptions::default() };
    if on_postgres {
        (options.database_url, options.key_database_url) =
            (Some(new_database("template0").await), Some(new_database("template0").await));
    }
    options
}

/// A backup of a PostgreSQL database. It ends that database's connections.
pub(crate) async fn copy_of(url: Option<&str>) -> Option<String> {
    Some(new_database(url?.rsplit('/').next()?).await)
}

async fn new_database(template: &str) -> String {
    let server = postgres_url().expect("CHECKPOST_TEST_POSTGRES_URL is set");
    let name = format!("checkpost_{}", random_hex::<8>());
    let connection = Database::connect(&server).await.unwrap();
    let disconnect =
        format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{template}'");
    connection.execute_unprepared(&disconnect).await.unwrap();
    connection.execute_unprepared(&format!("CREATE DATABASE {name} TEMPLATE {template}")).await.unwrap();
    connection.close().await.unwrap();
    let mut url: url::Url = server.parse().unwrap();
    url.set_path(&name);
    url.into()
}

/// Each column's bytes, or its number's digits.
pub(crate) type Row = BTreeMap<String, Vec<u8>>;

/// One connection, so a `BEGIN` lasts.
pub(crate) enum Inspector {
    Sqlite(std::sync::Mutex<rusqlite::Connection>),
    Postgres(DatabaseConnection),
}

impl Inspector {
    pub(crate) async fn data(options: &StoreOptions) -> Self {
        Self::open(options, &options.database_url, "checkpost.db").await
    }

    pub(crate) async fn keys(options: &StoreOptions) -> Self {
        Self::open(options, &options.key_database_url, "keys/keys.db").await
    }

    async fn open(options: &StoreOptions, url: &Option<String>, file: &str) -> Self {
        match url {
            Some(url) => {
                Self::Postgres(Database::connect(ConnectOptions::new(url).max_connections(1).to_owned()).await.unwrap())
            }
            None => {
                let path = options.folder().unwrap().join(file);
                let connection =
                    rusqlite::Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE);
                Self::Sqlite(connection.unwrap().into())
            }
        }
    }

    pub(crate) async fn execute(&self, sql: &str) -> anyhow::Result<()> {
        match self {
            Self::Sqlite(connection) => connection.lock().unwrap().execute_batch(sql)?,
            Self::Postgres(connection) => _ = connection.execute_unprepared(sql).await?,
        }
        Ok(())
    }

    pub(crate) async fn rows(&self, sql: &str) -> Vec<Row> {
        match self {
            Self::Sqlite(connection) => {
                let connection = connection.lock().unwrap();
                connection.prepare(sql).unwrap().query_map([], sqlite_row).unwrap().map(Result::unwrap).collect()
            }
            Self::Postgres(connection) => {
                let rows = connection.query_all_raw(Statement::from_string(DbBackend::Postgres, sql)).await.unwrap();
                rows.iter()
                    .map(|row| row.column_names().into_iter().map(|name| (name.clone(), cell(row, &name))).collect())
                    .collect()
            }
        }
    }

    /// Keeps every writer waiting until its `ROLLBACK`.
    pub(crate) async fn lock_tenants(self) -> Self {
        self.execute("BEGIN; UPDATE tenants SET plan = plan").await.unwrap();
        self
    }

    /// Every row of every table.
    pub(crate) async fn everything(&self) -> BTreeMap<String, Vec<Row>> {
        let listing = match self {
            Self::Postgres(_) => "SELECT tablename::text AS name FROM pg_tables WHERE schemaname = 'public'",
            Self::Sqlite(_) => "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'",
        };
        let mut tables = BTreeMap::new();
        for table in self.rows(listing).await {
            let name = text(&table, "name");
            let mut rows = self.rows(&format!("SELECT * FROM {name}")).await;
            rows.sort();
            tables.insert(name, rows);
        }
        tables
    }
}

fn sqlite_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let cell = |name: &str| match row.get_ref_unwrap(name) {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.to_vec(),
        number => number.as_i64_or_null().unwrap().map(|it| it.to_string()).unwrap_or_default().into(),
    };
    Ok(row.as_ref().column_names().map(|name| (name.into(), cell(name))).collect())
}

fn cell(row: &QueryResult, name: &str) -> Vec<u8> {
    let printed = |value: Option<String>| value.unwrap_or_default().into_bytes();
    (row.try_get::<Option<String>>("", name).map(printed))
        .or_else(|_| row.try_get::<Vec<u8>>("", name))
        .or_else(|_| row.try_get::<i64>("", name).map(|it| it.to_string().into()))
        .or_else(|_| row.try_get::<i32>("", name).map(|it| it.to_string().into()))
        .or_else(|_| row.try_get::<bool>("", name).map(|it| u8::from(it).to_string().into()))
        .unwrap()
}

pub(crate) fn text(row: &Row, column: &str) -> String {
    String::from_utf8(row[column].clone()).unwrap()
}
