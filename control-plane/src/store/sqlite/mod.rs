//! Runs SQLite on the caller's thread, because handing a statement to another costs several times as much as most take.
//! Commits go to another, and so do long queries outside a transaction.

mod readers;
mod statements;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use sea_orm::{DbErr, RuntimeErr};

pub(crate) use self::readers::Readers;
pub(crate) use self::writer::{Commit, Transaction, Writer};
use super::engine::{STATEMENTS, WAIT};

fn open(path: &Path, pragmas: &str) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(WAIT)?;
    connection.set_prepared_statement_cache_capacity(STATEMENTS);
    // Or a statement with a limit would be planned again whenever its values are bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(pragmas).map(|()| connection)
}

fn failed(error: impl ToString) -> DbErr {
    DbErr::Query(RuntimeErr::Internal(error.to_string()))
}
