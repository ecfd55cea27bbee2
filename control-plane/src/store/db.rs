//! One type for whatever statements can be sent to.

use futures_util::TryStreamExt;
use sea_orm::prelude::async_trait::async_trait;
use sea_orm::sea_query::SelectStatement;
use sea_orm::*;

use super::sqlite;

pub(crate) enum Db {
    Sqlite(sqlite::Readers),
    SqliteTransaction(sqlite::Transaction),
    Postgres(DatabaseConnection),
    PostgresTransaction(DatabaseTransaction),
}

/// The values of rows that have one column.
pub(crate) fn column<T: TryGetable, C: FromIterator<T>>(rows: Vec<QueryResult>) -> Result<C, DbErr> {
    rows.iter().map(|row| row.try_get_by(0)).collect()
}

fn misused(how: &str) -> DbErr {
    DbErr::Custom(how.into())
}

impl Db {
    /// Sees one state of the whole database, and keeps no writer waiting.
    pub(crate) async fn snapshot(&self) -> Result<Self, DbErr> {
        match self {
            Self::Sqlite(readers) => readers.snapshot().map(Self::SqliteTransaction),
            Self::Postgres(pool) => pool
                .begin_with_config(Some(IsolationLevel::RepeatableRead), Some(AccessMode::ReadOnly))
                .await
                .map(Self::PostgresTransaction),
            _ => Err(misused("a transaction is already open")),
        }
    }

    /// For a snapshot's rows, when there are too many to hold.
    pub(crate) async fn for_each(
        &self,
        query: &SelectStatement,
        mut take: impl FnMut(QueryResult) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match self {
            Self::SqliteTransaction(transaction) => transaction.for_each(&DbBackend::Sqlite.build(query), take),
            Self::PostgresTransaction(transaction) => {
                let mut rows = transaction.stream(query).await?;
                while let Some(row) = rows.try_next().await? {
                    take(row)?;
                }
                Ok(())
            }
            _ => Err(misused("no transaction is open").into()),
        }
    }

    pub(super) async fn commit(self) -> Result<(), DbErr> {
        match self {
            Self::SqliteTransaction(transaction) => transaction.commit().await,
            Self::PostgresTransaction(transaction) => transaction.commit().await,
            _ => Err(misused("no transaction is open")),
        }
    }
}

#[async_trait]
impl ConnectionTrait for Db {
    fn get_database_backend(&self) -> DbBackend {
        match self {
            Self::Sqlite(_) | Self::SqliteTransaction(_) => DbBackend::Sqlite,
            Self::Postgres(_) | Self::PostgresTransaction(_) => DbBackend::Postgres,
        }
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        match self {
            Self::SqliteTransaction(transaction) => transaction.execute(&statement).await,
            Self::PostgresTransaction(transaction) => transaction.execute_raw(statement).await,
            _ => Err(misused("no transaction is open")),
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        match self {
            Self::SqliteTransaction(transaction) => transaction.execute_script(sql),
            Self::PostgresTransaction(transaction) => transaction.execute_unprepared(sql).await,
            _ => Err(misused("no transaction is open")),
        }
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        match self {
            Self::Sqlite(readers) => Ok(readers.query(statement, 1).await?.pop()),
            Self::SqliteTransaction(transaction) => Ok(transaction.query(&statement, 1).await?.pop()),
            Self::Postgres(pool) => pool.query_one_raw(statement).await,
            Self::PostgresTransaction(transaction) => transaction.query_one_raw(statement).await,
        }
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        match self {
            Self::Sqlite(readers) => readers.query(statement, usize::MAX).await,
            Self::SqliteTransaction(transaction) => transaction.query(&statement, usize::MAX).await,
            Self::Postgres(pool) => pool.query_all_raw(statement).await,
            Self::PostgresTransaction(transaction) => transaction.query_all_raw(statement).await,
        }
    }
}
