//! Connections that only read, as many as are needed at one time.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, ErrorCode};
use sea_orm::{DbErr, QueryResult, Statement};
use tokio::sync::Semaphore;

use super::{Transaction, failed, statements};

/// Of SQLite's virtual machine: about a millisecond. A query that needs more starts again on a thread of its own.
const QUICK_STEPS: i32 = 10_000;
const SLOW_AT_ONCE: usize = 4;

pub(crate) struct Readers {
    pool: Arc<Pool>,
    slow: Arc<Semaphore>,
}

struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    fn open(&self) -> rusqlite::Result<Connection> {
        super::open(&self.path, "PRAGMA query_only = ON")
    }

    fn query(&self, statement: &Statement, most: usize, may_be_slow: bool) -> rusqlite::Result<Vec<QueryResult>> {
        let idle = || self.idle.lock().expect("no holder panics");
        let unused = idle().pop();
        let mut connection = unused.map_or_else(|| self.open(), Ok)?;
        // A statement counts its steps over all its uses, so the first call can come at once.
        let mut calls = 0;
        let is_too_slow = move || {
            calls += 1;
            calls > 1
        };
        connection.progress_handler(QUICK_STEPS, (!may_be_slow).then_some(is_too_slow))?;
        let rows = statements::query(&connection, statement, most);
        idle().push(connection);
        rows
    }
}

impl Readers {
    pub(crate) fn of(path: &Path) -> Self {
        Self {
            pool: Pool { path: path.into(), idle: Mutex::default() }.into(),
            slow: Semaphore::new(SLOW_AT_ONCE).into(),
        }
    }

    pub(crate) async fn query(&self, statement: Statement, most: usize) -> Result<Vec<QueryResult>, DbErr> {
        tokio::task::coop::consume_budget().await;
        match self.pool.query(&statement, most, false) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {}
            rows => return rows.map_err(failed),
        }
        let (pool, place) = (Arc::clone(&self.pool), Arc::clone(&self.slow).acquire_owned().await);
        let slowly = move || {
            let _place = place;
            pool.query(&statement, most, true).map_err(failed)
        };
        tokio::task::spawn_blocking(slowly).await.map_err(failed)?
    }

    pub(crate) fn snapshot(&self) -> Result<Transaction, DbErr> {
        self.pool.open().and_then(Transaction::reading).map_err(failed)
    }
}
