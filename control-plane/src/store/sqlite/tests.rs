use futures_util::future::join_all;
use sea_orm::{DbBackend, Statement};

use super::*;
use crate::store::column;

fn sql(text: &str) -> Statement {
    Statement::from_string(DbBackend::Sqlite, text)
}

async fn numbers(readers: &Readers, query: &str) -> Result<Vec<i64>, DbErr> {
    column(readers.query(sql(query), usize::MAX).await?)
}

async fn with_table() -> (tempfile::TempDir, Writer, Readers) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let writer = Writer::open(&path).unwrap();
    let transaction = writer.begin(Commit::Alone).await.unwrap();
    let table = "CREATE TABLE t (n BIGINT PRIMARY KEY, parent BIGINT REFERENCES t DEFERRABLE INITIALLY DEFERRED)";
    transaction.execute_script(table).unwrap();
    transaction.commit().await.unwrap();
    (folder, writer, Readers::of(&path))
}

/// All wait for their turn before the first has it. Those that are not to be kept are dropped.
async fn together(writer: &Writer, members: &[(Commit, &str, bool)]) -> Vec<bool> {
    let gate = writer.begin(Commit::Alone).await.unwrap();
    let member = async |(commit, statement, is_kept): &(Commit, &str, bool)| {
        let transaction = writer.begin(*commit).await.unwrap();
        let _ = transaction.execute(&sql(statement)).await;
        *is_kept && transaction.commit().await.is_ok()
    };
    tokio::join!(biased; join_all(members.iter().map(member)), async { drop(gate) }).0
}

#[tokio::test]
async fn a_member_that_gives_up_takes_only_its_own_changes_along() {
    let (_folder, writer, readers) = with_table().await;
    let inserts = [1, 2, 3, 4].map(|n| format!("INSERT INTO t VALUES ({n}, NULL)"));
    let members =
        Vec::from_iter(inserts.iter().zip([false, true, false, true]).map(|(it, keep)| (Commit::Shared, &**it, keep)));
    assert_eq!(together(&writer, &members).await, [false, true, false, true]);
    assert_eq!(numbers(&readers, "SELECT n FROM t").await.unwrap(), [2, 4]);
}

#[tokio::test]
async fn when_a_shared_commit_is_lost_no_member_is_acknowledged_and_the_next_goes_through() {
    // The first fails at the commit. The second has SQLite roll everything back, as a full disk does.
    for fault in ["INSERT INTO t VALUES (2, 99)", "INSERT OR ROLLBACK INTO t VALUES (1, NULL)"] {
        let (_folder, writer, readers) = with_table().await;
        let members = [
            (Commit::Shared, "INSERT INTO t VALUES (1, NULL)", true),
            (Commit::Shared, fault, true),
            (Commit::Alone, "INSERT INTO t VALUES (3, NULL)", true),
        ];
        assert_eq!(together(&writer, &members).await, [false, false, true]);
        assert_eq!(numbers(&readers, "SELECT n FROM t").await.unwrap(), [3]);
    }
}

#[tokio::test]
async fn the_log_is_reused_and_does_not_grow_with_all_that_was_written() {
    let (folder, writer, _readers) = with_table().await;
    for sql in ["CREATE TABLE big (bytes)"].into_iter().chain(["INSERT INTO big VALUES (randomblob(1000000))"; 20]) {
        assert_eq!(together(&writer, &[(Commit::Alone, sql, true)]).await, [true]);
    }
    let log = folder.path().join("db-wal").metadata().unwrap().len();
    assert!(log < 6_000_000, "{log}");
}

#[tokio::test]
async fn a_long_query_lets_other_tasks_run_and_gives_all_its_rows() {
    let (_folder, _writer, readers) = with_table().await;
    let counting = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 50000) SELECT n FROM c";
    let mut query = std::pin::pin!(numbers(&readers, counting));
    assert!(futures_util::FutureExt::now_or_never(query.as_mut()).is_none());
    assert_eq!(query.await.unwrap(), Vec::from_iter(1..=50000));
}

#[tokio::test]
async fn a_value_of_the_wrong_type_is_an_error_and_not_a_null() {
    let (_folder, writer, readers) = with_table().await;
    together(&writer, &[(Commit::Alone, "INSERT INTO t VALUES ('soon', NULL)", true)]).await;
    let error = readers.query(sql("SELECT n FROM t"), 1).await.unwrap_err();
    assert!(error.to_string().contains("Invalid column type"), "{error}");
}
