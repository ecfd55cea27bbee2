//! Connecting to SQLite or PostgreSQL, and the SQL that differs between them.

use std::path::PathBuf;
use std::time::Duration;

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbBackend, DbErr, SqlxPostgresConnector, Statement, TransactionTrait,
};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};

use super::sqlite::{self, Commit};
use super::{Db, Tx};

pub(super) const STATEMENTS: usize = 300;
pub(super) const WAIT: Duration = Duration::from_secs(30);
/// A connection that was used since is taken without asking whether it is still there.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

#[derive(PartialEq)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(String),
}

pub(super) enum Writer {
    Sqlite(sqlite::Writer),
    Postgres(DatabaseConnection),
}

/// What reads, and what writes.
pub(super) async fn connect(location: &Location) -> anyhow::Result<(Db, Writer)> {
    match location {
        Location::Sqlite(path) => Ok((
            Db::Sqlite(sqlite::Readers::of(path)),
            Writer::Sqlite(sqlite::Writer::open(path).map_err(|error| {
                anyhow::anyhow!("{}: {error}: check its permissions, or restore a backup", path.display())
            })?),
        )),
        Location::Postgres(url) => {
            let settings = [("synchronous_commit", "on"), ("client_min_messages", "warning")];
            let options = url
                .parse::<PgConnectOptions>()?
                .options(settings)
                .statement_cache_capacity(STATEMENTS)
                .disable_statement_logging();
            // Once, directly: a pool would retry for a while, and then name no cause.
            options.connect().await?.close().await?;
            // Two pools, so that a transaction that also reads never waits for a connection that another holds.
            let pool = |size| {
                let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(WAIT).test_before_acquire(false);
                let pool = pool.before_acquire(|connection, about| {
                    Box::pin(async move { Ok(about.idle_for < TRUSTED_FOR || connection.ping().await.is_ok()) })
                });
                SqlxPostgresConnector::from_sqlx_postgres_pool(pool.connect_lazy_with(options.clone()))
            };
            Ok((Db::Postgres(pool(4)), Writer::Postgres(pool(8))))
        }
    }
}

impl Writer {
    /// PostgreSQL shares its flushes by itself.
    pub(super) async fn begin(&self, commit: Commit) -> Result<Db, DbErr> {
        match self {
            Self::Sqlite(writer) => writer.begin(commit).await.map(Db::SqliteTransaction),
            Self::Postgres(pool) => pool.begin().await.map(Db::PostgresTransaction),
        }
    }

    /// Removes the earlier versions of deleted rows: on SQLite all, from its log; on PostgreSQL, `small_table`'s.
    pub(super) async fn scrub(&self, small_table: Option<&str>) -> anyhow::Result<()> {
        match (self, small_table) {
            (Self::Sqlite(writer), _) => writer.empty_log().await?,
            (Self::Postgres(pool), Some(table)) => _ = pool.execute_unprepared(&format!("VACUUM FULL {table}")).await?,
            (Self::Postgres(_), None) => {}
        }
        Ok(())
    }
}

/// Replicas that start together migrate once. On SQLite the transaction is already exclusive.
pub(super) async fn lock_schema(tx: &Tx) -> Result<(), DbErr> {
    if tx.get_database_backend() == DbBackend::Postgres {
        tx.execute_unprepared("SELECT pg_advisory_xact_lock(hashtext('checkpost schema'))").await?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ColumnType {
    Text,
    Integer,
    BigInteger,
    Boolean,
    Bytes,
}

impl ColumnType {
    pub(super) fn of(column: &str, declared: &str) -> Self {
        let types = [
            // SQLite has serial numbers only under this name.
            ("integer", if column == "id" { Self::BigInteger } else { Self::Integer }),
            ("bigint", Self::BigInteger),
            ("boolean", Self::Boolean),
            ("blob", Self::Bytes),
            ("bytea", Self::Bytes),
        ];
        types.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(declared)).map_or(Self::Text, |(_, it)| it)
    }
}

pub(crate) async fn columns(db: &impl ConnectionTrait, table: &str) -> Result<Vec<(String, ColumnType)>, DbErr> {
    let sql = match db.get_database_backend() {
        DbBackend::Postgres => {
            "SELECT column_name::text AS name, data_type::text AS type FROM information_schema.columns \
             WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position"
        }
        _ => "SELECT name, type FROM pragma_table_info(?) ORDER BY cid",
    };
    let rows = db.query_all_raw(Statement::from_sql_and_values(db.get_database_backend(), sql, [table.into()])).await?;
    let column = |row: &sea_orm::QueryResult| {
        let name: String = row.try_get_by("name")?;
        let column_type = ColumnType::of(&name, &row.try_get_by::<String, _>("type")?);
        Ok((name, column_type))
    };
    rows.iter().map(column).collect()
}

/// Reads all of a SQLite file. PostgreSQL has tools of its own for that.
pub(crate) async fn check_file(db: &Db) -> anyhow::Result<()> {
    let Db::Sqlite(readers) = db else { return Ok(()) };
    let verdicts = readers.query(Statement::from_string(DbBackend::Sqlite, "PRAGMA quick_check(1)"), 1).await?;
    let verdict: String = super::column::<String, _>(verdicts)?;
    anyhow::ensure!(verdict == "ok", "{}", verdict.replace('\n', " "));
    Ok(())
}

/// For a restore, whose rows come in any order within a table.
pub(crate) async fn begin_loading(tx: &Tx) -> Result<(), DbErr> {
    let is_postgres = tx.get_database_backend() == DbBackend::Postgres;
    tx.execute_unprepared(if is_postgres { "SET CONSTRAINTS ALL DEFERRED" } else { "PRAGMA defer_foreign_keys = ON" })
        .await
        .map(drop)
}

/// Has new rows' numbers go on from those that were loaded, as SQLite's do by themselves.
pub(crate) async fn end_loading(tx: &Tx) -> Result<(), DbErr> {
    const SQL: &str = "SET CONSTRAINTS ALL IMMEDIATE; DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT table_name FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity = 'YES' LOOP
            EXECUTE format('SELECT setval(pg_get_serial_sequence(%L, ''id''), max(id)) FROM %I', name, name);
        END LOOP; END $$; ANALYZE";
    if tx.get_database_backend() == DbBackend::Postgres {
        tx.execute_unprepared(SQL).await?;
    }
    Ok(())
}

/// The hidden column that names a row in any table.
pub(crate) fn row_address(backend: DbBackend) -> &'static str {
    if backend == DbBackend::Postgres { "ctid" } else { "rowid" }
}

/// Fills in a migration's placeholders.
pub(super) fn dialect(migration: &str, tx: &Tx) -> String {
    let backend = tx.get_database_backend();
    let placeholders = [
        ("{bytes}", "BLOB", "BYTEA"),
        ("{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"),
        (
            "{audit_events are append-only}",
            "CREATE TRIGGER audit_events_no_update BEFORE UPDATE ON audit_events
             WHEN OLD.checkpoint IS NOT NULL OR (OLD.id, OLD.tenant_id, OLD.at_ms, OLD.kind, OLD.actor, OLD.subject, OLD.metadata)
                 <> (NEW.id, NEW.tenant_id, NEW.at_ms, NEW.kind, NEW.actor, NEW.subject, NEW.metadata)
             BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
             CREATE TRIGGER audit_events_no_delete BEFORE DELETE ON audit_events
             WHEN NOT EXISTS (SELECT 1 FROM audit_trims WHERE tenant_id = OLD.tenant_id AND number >= OLD.checkpoint)
             BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
             CREATE TRIGGER audit_events_no_replace BEFORE INSERT ON audit_events
             WHEN EXISTS (SELECT 1 FROM audit_events WHERE id = NEW.id)
             BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END",
            "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN RAISE EXCEPTION 'the audit log is append-only'; END $$;
             CREATE FUNCTION is_trimmed(tenant TEXT, checkpoint BIGINT) RETURNS BOOLEAN LANGUAGE sql STABLE
             AS 'SELECT EXISTS (SELECT 1 FROM audit_trims WHERE tenant_id = tenant AND number >= checkpoint)';
             CREATE TRIGGER audit_events_no_update BEFORE UPDATE ON audit_events FOR EACH ROW
             WHEN (OLD.checkpoint IS NOT NULL OR (OLD.id, OLD.tenant_id, OLD.at_ms, OLD.kind, OLD.actor, OLD.subject, OLD.metadata)
                 <> (NEW.id, NEW.tenant_id, NEW.at_ms, NEW.kind, NEW.actor, NEW.subject, NEW.metadata))
             EXECUTE FUNCTION refuse_audit_change();
             CREATE TRIGGER audit_events_no_delete BEFORE DELETE ON audit_events FOR EACH ROW
             WHEN (NOT is_trimmed(OLD.tenant_id, OLD.checkpoint)) EXECUTE FUNCTION refuse_audit_change();
             CREATE TRIGGER audit_events_no_truncate BEFORE TRUNCATE ON audit_events
             FOR EACH STATEMENT EXECUTE FUNCTION refuse_audit_change()",
        ),
    ];
    placeholders.into_iter().fold(migration.to_owned(), |sql, (placeholder, sqlite, postgres)| {
        sql.replace(placeholder, if backend == DbBackend::Postgres { postgres } else { sqlite })
    })
}
