//! All that differs between SQLite and PostgreSQL.

use std::path::PathBuf;
use std::time::Duration;

use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbBackend, DbErr, SqlxPostgresConnector, SqlxSqliteConnector, Statement,
};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

use super::Tx;

const STATEMENTS: usize = 300;
const WAIT: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(String),
}

/// A pool for reading, and one for writing.
pub(super) async fn connect(location: &Location) -> anyhow::Result<(DatabaseConnection, DatabaseConnection)> {
    match location {
        Location::Sqlite(path) => {
            // SQLite gives its log the mode of the main file.
            let mut file = std::fs::OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
            let _ = file.write(true).create_new(true).open(path);
            let options = SqliteConnectOptions::new()
                .filename(path)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                .pragma("secure_delete", "ON")
                .foreign_keys(true)
                .statement_cache_capacity(STATEMENTS)
                .busy_timeout(WAIT)
                .disable_statement_logging();
            let pool =
                |size| SqlitePoolOptions::new().max_connections(size).acquire_timeout(WAIT).test_before_acquire(false);
            // With one connection, writers queue here and not in SQLite's busy loop.
            let writer = pool(1).connect_with(options.clone()).await?;
            let reader = pool(4).connect_lazy_with(options.pragma("query_only", "ON"));
            Ok((SqlxSqliteConnector::from_sqlx_sqlite_pool(reader), SqlxSqliteConnector::from_sqlx_sqlite_pool(writer)))
        }
        Location::Postgres(url) => {
            let settings = [("synchronous_commit", "on"), ("client_min_messages", "warning")];
            let options = url
                .parse::<PgConnectOptions>()?
                .options(settings)
                .statement_cache_capacity(STATEMENTS)
                .disable_statement_logging();
            // Once, directly: a pool would retry for a while, and then name no cause.
            sqlx::Connection::close(options.connect().await?).await?;
            // Two pools, so that a transaction that also reads never waits for a connection that another holds.
            let pool = |size| {
                PgPoolOptions::new().max_connections(size).acquire_timeout(WAIT).connect_lazy_with(options.clone())
            };
            Ok((
                SqlxPostgresConnector::from_sqlx_postgres_pool(pool(4)),
                SqlxPostgresConnector::from_sqlx_postgres_pool(pool(8)),
            ))
        }
    }
}

/// Replicas that start together migrate once. On SQLite the transaction is already exclusive.
pub(super) async fn lock_schema(tx: &Tx) -> Result<(), DbErr> {
    if tx.get_database_backend() == DbBackend::Postgres {
        tx.execute_unprepared("SELECT pg_advisory_xact_lock(hashtext('checkpost schema'))").await?;
    }
    Ok(())
}

/// SQLite's read transactions always do.
pub(super) async fn keep_one_state(db: &impl ConnectionTrait) -> Result<(), DbErr> {
    if db.get_database_backend() == DbBackend::Postgres {
        db.execute_unprepared("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(crate) enum ColumnType {
    Text,
    Integer,
    BigInteger,
    Boolean,
    Bytes,
}

pub(crate) async fn columns(db: &impl ConnectionTrait, table: &str) -> Result<Vec<(String, ColumnType)>, DbErr> {
    let sql = match db.get_database_backend() {
        DbBackend::Postgres => {
            "SELECT column_name::text, data_type::text FROM information_schema.columns \
             WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position"
        }
        _ => "SELECT name, lower(type) FROM pragma_table_info(?) ORDER BY cid",
    };
    let is_postgres = db.get_database_backend() == DbBackend::Postgres;
    let rows = db.query_all_raw(Statement::from_sql_and_values(db.get_database_backend(), sql, [table.into()])).await?;
    let column = |row: &sea_orm::QueryResult| {
        let column_type = match row.try_get_by_index::<String>(1)?.as_str() {
            "integer" if is_postgres => ColumnType::Integer,
            "integer" | "bigint" => ColumnType::BigInteger,
            "boolean" => ColumnType::Boolean,
            "blob" | "bytea" => ColumnType::Bytes,
            _ => ColumnType::Text,
        };
        Ok((row.try_get_by_index(0)?, column_type))
    };
    rows.iter().map(column).collect()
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

/// Removes the earlier versions of deleted rows: on SQLite all of them, from its log; on PostgreSQL, `small_table`'s.
pub(super) async fn scrub(writer: &DatabaseConnection, small_table: Option<&str>) -> anyhow::Result<()> {
    match (writer.get_database_backend(), small_table) {
        (DbBackend::Postgres, Some(table)) => _ = writer.execute_unprepared(&format!("VACUUM FULL {table}")).await?,
        (DbBackend::Postgres, None) => {}
        (backend, _) => {
            let row = writer.query_one_raw(Statement::from_string(backend, "PRAGMA wal_checkpoint(TRUNCATE)")).await?;
            let is_busy = row.map(|row| row.try_get_by_index::<i32>(0)).transpose()? != Some(0);
            anyhow::ensure!(
                !is_busy,
                "a reader keeps SQLite's log from being emptied: close other programs that have the database open"
            );
        }
    }
    Ok(())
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
