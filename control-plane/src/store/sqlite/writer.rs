//! The one connection that writes. Transactions take turns on it, and those that wait together can share a commit.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use rusqlite::{Connection, ErrorCode};
use sea_orm::{DbErr, ExecResult, ProxyExecResult, QueryResult, Statement};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};
use tokio::task::coop::consume_budget;
use tokio::task::spawn_blocking;

use super::{failed, statements};
use crate::store::engine::WAIT;

const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8000; PRAGMA wal_autocheckpoint = 0";
/// How long the log gets before it is copied to the main file.
const LOG_PAGES: i64 = 1000;
/// Under load, commits keep rewriting the same pages, and each is copied only once.
const LOG_PAGES_UNDER_LOAD: i64 = 6000;
/// While another process writes. A busy server leaves only short gaps, so there is no back-off.
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(1);

const ROLLED_BACK: &str = "the transaction was rolled back";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Commit {
    Alone,
    /// It sees the changes of those before it, which are not on disk yet, and which the store's reader does not see.
    /// So it reads only through itself, and nothing but a refusal may follow from it before it has committed.
    Shared,
}

struct Batch {
    connection: Connection,
    /// Those whose changes are in the open transaction.
    members: Vec<oneshot::Sender<Result<(), String>>>,
}

type Turn = OwnedMutexGuard<Batch>;

impl Batch {
    fn run(&self, sql: &str) -> rusqlite::Result<()> {
        self.connection.prepare_cached(sql)?.raw_execute().map(drop)
    }

    /// A full disk makes SQLite roll back all that was open.
    fn is_open(&self) -> bool {
        !self.connection.is_autocommit()
    }

    fn commit(&mut self) {
        if !self.members.is_empty() {
            let most_pages = if self.members.len() > 1 { LOG_PAGES_UNDER_LOAD } else { LOG_PAGES };
            let outcome = self.run("COMMIT").map_err(|error| error.to_string());
            self.end(&outcome);
            // The commit is durable without this, and the next one tries again.
            let _ = self.copy_log_from(most_pages);
        }
    }

    /// SQLite would do it within the commit, and keep its members waiting.
    fn copy_log_from(&self, pages: i64) -> rusqlite::Result<()> {
        let checkpoint = |sql| self.connection.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(1));
        if checkpoint("PRAGMA wal_checkpoint(NOOP)")? >= pages {
            checkpoint("PRAGMA wal_checkpoint(PASSIVE)")?;
        }
        Ok(())
    }

    fn end(&mut self, outcome: &Result<(), String>) {
        if self.is_open() {
            let _ = self.run("ROLLBACK");
        }
        self.members.drain(..).for_each(|member| _ = member.send(outcome.clone()));
    }
}

pub(crate) struct Writer(Arc<Mutex<Batch>>);

impl Writer {
    pub(crate) fn open(path: &Path) -> rusqlite::Result<Self> {
        // SQLite gives its log the mode of the main file.
        let mut file = std::fs::OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        let _ = file.write(true).create_new(true).open(path);
        let connection = super::open(path, PRAGMAS)?;
        connection.busy_timeout(Duration::ZERO)?;
        Ok(Self(Arc::new(Batch { connection, members: Vec::new() }.into())))
    }

    pub(crate) async fn begin(&self, commit: Commit) -> Result<Transaction, DbErr> {
        let beginning = async {
            let mut turn = Arc::clone(&self.0).lock_owned().await;
            if turn.is_open() && commit == Commit::Shared {
                turn.run("SAVEPOINT member").map_err(failed)?;
                return Ok(turn);
            } else if turn.is_open() {
                turn = commit_elsewhere(turn).await?;
            }
            loop {
                match turn.run("BEGIN IMMEDIATE") {
                    Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
                    begun => return begun.map(|()| turn).map_err(failed),
                }
                tokio::time::sleep(TRY_AGAIN_AFTER).await;
            }
        };
        let turn = tokio::time::timeout(WAIT, beginning).await.map_err(|_| failed("the database is locked"))??;
        Ok(Transaction { turn: Some(turn).into(), commit })
    }

    pub(crate) async fn empty_log(&self) -> anyhow::Result<()> {
        let mut turn = Arc::clone(&self.0).lock_owned().await;
        let emptying = move || {
            turn.commit();
            turn.connection.busy_timeout(WAIT)?;
            let is_busy = turn.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
            turn.connection.busy_timeout(Duration::ZERO).and(is_busy)
        };
        ensure!(
            !spawn_blocking(emptying).await??,
            "a reader keeps SQLite's log from being emptied: close other programs that have the database open"
        );
        Ok(())
    }
}

async fn commit_elsewhere(mut turn: Turn) -> Result<Turn, DbErr> {
    let committing = move || {
        turn.commit();
        turn
    };
    spawn_blocking(committing).await.map_err(failed)
}

/// Dropping it undoes its own changes. One that follows other members is a savepoint in their transaction.
pub(crate) struct Transaction {
    /// Taken by the commit.
    turn: std::sync::Mutex<Option<Turn>>,
    commit: Commit,
}

impl Transaction {
    pub(super) fn reading(connection: Connection) -> rusqlite::Result<Self> {
        connection.execute_batch("BEGIN")?;
        let turn = Arc::new(Mutex::new(Batch { connection, members: Vec::new() })).try_lock_owned();
        Ok(Self { turn: turn.ok().into(), commit: Commit::Alone })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, DbErr> {
        let turn = self.turn.lock().map_err(failed)?;
        let open = turn.as_ref().filter(|turn| turn.is_open()).ok_or_else(|| failed(ROLLED_BACK));
        work(&open?.connection).map_err(failed)
    }

    pub(crate) async fn execute(&self, statement: &Statement) -> Result<ExecResult, DbErr> {
        consume_budget().await;
        let changed = self.with(|connection| statements::execute(connection, statement))?;
        Ok(ProxyExecResult::new(0, changed as u64).into())
    }

    pub(crate) fn execute_script(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.with(|connection| connection.execute_batch(sql)).map(|()| ProxyExecResult::default().into())
    }

    pub(crate) async fn query(&self, statement: &Statement, most: usize) -> Result<Vec<QueryResult>, DbErr> {
        consume_budget().await;
        self.with(|connection| statements::query(connection, statement, most))
    }

    pub(crate) fn for_each(
        &self,
        statement: &Statement,
        take: impl FnMut(QueryResult) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.with(|connection| Ok(statements::for_each(connection, statement, usize::MAX, take)))?
    }

    pub(crate) async fn commit(mut self) -> Result<(), DbErr> {
        let mut turn = self.take_turn().expect("only this and `drop` take it");
        let is_first = turn.members.is_empty();
        if !turn.is_open() || (!is_first && turn.run("RELEASE member").is_err()) {
            turn.end(&Err(ROLLED_BACK.into()));
            return Err(failed(ROLLED_BACK));
        }
        let (member, outcome) = oneshot::channel();
        turn.members.push(member);
        // In tasks of their own, so that no caller's leaving keeps the others waiting.
        if self.commit == Commit::Alone {
            spawn_blocking(move || turn.commit());
        } else if is_first {
            let batch = Arc::clone(OwnedMutexGuard::mutex(&turn));
            drop(turn);
            // It waits behind all that are waiting now, and they join.
            spawn_blocking(move || batch.blocking_lock().commit());
        } else {
            drop(turn);
        }
        outcome.await.map_err(failed)?.map_err(failed)
    }

    fn take_turn(&mut self) -> Option<Turn> {
        self.turn.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner).take()
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(mut turn) = self.take_turn() else { return };
        if turn.members.is_empty() || turn.run("ROLLBACK TO member").and_then(|()| turn.run("RELEASE member")).is_err()
        {
            turn.end(&Err(ROLLED_BACK.into()));
        }
    }
}
