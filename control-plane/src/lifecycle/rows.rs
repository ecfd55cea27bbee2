//! Queries that work on any table of the registry.

use sea_orm::sea_query::{Expr, ExprTrait, Order, Query, SelectStatement};
use sea_orm::{ConnectionTrait, FromQueryResult, JsonValue};

use super::holds::Unheld;
use super::registry::Owner;
use super::{CLASSES, Scope, Table};
use crate::error::Result;
use crate::store::engine::{self, ColumnType};
use crate::store::{self, Tx, row_address};

pub(super) fn select(table: &'static str, column: &'static str, which: Expr) -> SelectStatement {
    Query::select().column(column).from(table).and_where(which).to_owned()
}

pub(super) async fn strings(db: &impl ConnectionTrait, query: &SelectStatement) -> Result<Vec<String>> {
    Ok(store::column(db.query_all(query).await?)?)
}

/// One number, such as `min(at_ms)`, over some rows.
pub(super) async fn aggregate(
    db: &impl ConnectionTrait,
    table: &'static str,
    sql: &str,
    which: Expr,
) -> Result<Option<i64>> {
    let query =
        Query::select().expr(Expr::cust(format!("CAST({sql} AS BIGINT)"))).from(table).and_where(which).to_owned();
    Ok(store::column::<_, Vec<Option<i64>>>(db.query_all(&query).await?)?.pop().flatten())
}

pub(super) async fn count(db: &impl ConnectionTrait, table: &'static str, which: Expr) -> Result<i64> {
    Ok(aggregate(db, table, "count(*)", which).await?.unwrap_or(0))
}

pub(super) async fn is_empty(db: &impl ConnectionTrait, table: &'static str, which: Expr) -> Result<bool> {
    Ok(db.query_one(Query::select().expr(Expr::cust("1")).from(table).and_where(which).limit(1)).await?.is_none())
}

pub(super) async fn delete(tx: &Tx, table: &'static str, which: Expr) -> Result<u64> {
    Ok(tx.execute(Query::delete().from_table(table).and_where(which)).await?.rows_affected())
}

pub(super) async fn delete_some(tx: &Tx, table: &'static str, which: Expr, most: u64) -> Result<u64> {
    let address = row_address(tx.get_database_backend());
    let some = Query::select().expr(Expr::cust(address)).from(table).and_where(which).limit(most).to_owned();
    delete(tx, table, Expr::cust(address).in_subquery(some)).await
}

/// With all that belongs to them, but for their artifacts, which must be gone.
pub(super) async fn delete_runs(unheld: &Unheld<'_>, ids: &[String]) -> Result<()> {
    let (tx, among) = (unheld.tx, |column: &'static str| Expr::col(column).is_in(ids));
    let mut runners =
        select("runners", "id", Expr::col("id").in_subquery(select("attempts", "runner_id", among("run_id"))));
    let job_runners = strings(&**tx, runners.and_where(Expr::col("is_job").eq(true))).await?;
    let parts =
        CLASSES.iter().flat_map(|class| class.tables).filter(|table| table.owner == Owner::Run).map(|table| table.name);
    for table in parts.chain(["check_runs", "dispatches"]) {
        delete(tx, table, among("run_id")).await?;
    }
    tx.execute(
        Query::update().table("runs").value("baseline_run_id", None::<String>).and_where(among("baseline_run_id")),
    )
    .await?;
    delete(tx, "runs", among("id")).await?;
    if !job_runners.is_empty() {
        delete(tx, "runner_repositories", Expr::col("runner_id").is_in(&job_runners)).await?;
        delete(tx, "runners", Expr::col("id").is_in(&job_runners)).await?;
    }
    Ok(())
}

pub(super) fn in_scope(scope: Scope<'_>, repository_column: &'static str) -> Expr {
    let of_tenant = Expr::col("tenant_id").eq(scope.tenant_id);
    scope.repository_id.into_iter().fold(of_tenant, |rows, id| rows.and(Expr::col(repository_column).eq(id)))
}

impl Table {
    /// `None` if no row of it belongs to such a scope.
    pub(super) fn rows_of(&self, scope: Scope<'_>) -> Option<Expr> {
        match (self.owner, scope.repository_id) {
            (Owner::Deployment, _) | (Owner::IsTenant | Owner::Tenant, Some(_)) => None,
            (Owner::IsTenant, None) => Some(Expr::col("id").eq(scope.tenant_id).and(Expr::col("erased_ms").is_null())),
            (Owner::IsRepository, _) => Some(in_scope(scope, "id")),
            (Owner::Tenant | Owner::Repository, _) => Some(in_scope(scope, "repository_id")),
            (Owner::Run, _) => {
                Some(Expr::col("run_id").in_subquery(select("runs", "id", in_scope(scope, "repository_id"))))
            }
        }
    }

    /// Without what is sealed.
    pub(super) async fn plain_rows(&self, db: &impl ConnectionTrait, which: Expr) -> Result<SelectStatement> {
        let plain = engine::columns(db, self.name).await?.into_iter().filter(|(_, it)| *it != ColumnType::Bytes);
        Ok(Query::select().columns(plain.map(|(name, _)| name)).from(self.name).and_where(which).take())
    }

    /// The query's rows after `last`, which was the last of the page before.
    pub(super) async fn page(
        &self,
        db: &impl ConnectionTrait,
        mut query: SelectStatement,
        last: Option<&JsonValue>,
    ) -> Result<Vec<JsonValue>> {
        match (self.key, last) {
            (None, Some(_)) => return Ok(Vec::new()),
            (None, None) => {}
            (Some(key), _) => {
                let after = last.map(|row| {
                    row[key].as_i64().map_or_else(|| Expr::val(row[key].as_str().unwrap_or_default()), Expr::val)
                });
                query
                    .and_where_option(after.map(|value| Expr::col(key).gt(value)))
                    .order_by(key, Order::Asc)
                    .limit(1000);
            }
        }
        Ok(JsonValue::find_by_statement(db.get_database_backend().build(&query)).all(db).await?)
    }
}
