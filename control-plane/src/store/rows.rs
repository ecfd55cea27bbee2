//! Statements about one row. Writing one's SQL takes longer than running it, so that is done once for each shape.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::Location;

use sea_orm::sea_query::{LockType, OnConflict};
use sea_orm::*;

use super::Tx;
use crate::error::Result;

type RowOf<C> = <<C as ColumnTrait>::EntityName as EntityTrait>::Model;
type ColumnOf<A> = <<A as ActiveModelTrait>::Entity as EntityTrait>::Column;

/// With a table, all that a statement's SQL depends on. The numbers have a bit for each column that is given.
#[derive(PartialEq, Eq, Hash)]
enum Shape {
    Find { column: &'static str, lock: Option<u8> },
    Insert { columns: u64, if_new: bool },
    Change { columns: u64 },
    WrittenAt(&'static Location<'static>),
}

thread_local! {
    static WRITTEN: RefCell<HashMap<(TypeId, u8, Shape), String>> = RefCell::default();
}

fn statement<E: 'static>(
    backend: DbBackend,
    shape: Shape,
    values: Vec<Value>,
    write: impl Fn() -> Statement,
) -> Statement {
    let key = (TypeId::of::<E>(), backend as u8, shape);
    let sql = WRITTEN.with_borrow_mut(|written| written.entry(key).or_insert_with(|| write().sql).clone());
    let statement = Statement::from_sql_and_values(backend, sql, values);
    debug_assert_eq!(statement, write());
    statement
}

/// For a busy statement whose SQL never varies. `values` are those that `query` binds, in order.
#[track_caller]
pub(crate) fn invariant<Q: QueryTrait + 'static>(
    db: &impl ConnectionTrait,
    values: impl Into<Vec<Value>>,
    query: impl Fn() -> Q,
) -> Statement {
    let backend = db.get_database_backend();
    statement::<Q>(backend, Shape::WrittenAt(Location::caller()), values.into(), || query().build(backend))
}

pub(crate) async fn first<M: FromQueryResult>(db: &impl ConnectionTrait, mut query: Statement) -> Result<Option<M>> {
    // With a bound limit, PostgreSQL would plan it again for each use.
    query.sql.push_str(" LIMIT 1");
    Ok(db.query_one_raw(query).await?.map(|row| M::from_query_result(&row, "")).transpose()?)
}

/// Which of the `wanted` columns have a value, and those values.
fn given<A: ActiveModelTrait>(row: &A, wanted: impl Fn(ColumnOf<A>) -> bool) -> (u64, Vec<Value>) {
    let cells = ColumnOf::<A>::iter().enumerate().filter(|(_, column)| wanted(*column));
    let (mut columns, mut values) = (0, Vec::new());
    for (index, value) in cells.filter_map(|(index, column)| Some((index, row.get(column).into_value()?))) {
        columns |= 1 << index;
        values.push(value);
    }
    (columns, values)
}

/// By a unique column.
pub(crate) async fn find<C: ColumnTrait<EntityName: EntityTrait>>(
    db: &impl ConnectionTrait,
    column: C,
    value: impl Into<Value>,
) -> Result<Option<RowOf<C>>> {
    select(db, None, column, value.into()).await
}

async fn select<C: ColumnTrait<EntityName: EntityTrait>>(
    db: &impl ConnectionTrait,
    lock: Option<LockType>,
    column: C,
    value: Value,
) -> Result<Option<RowOf<C>>> {
    let (backend, shape) =
        (db.get_database_backend(), Shape::Find { column: column.as_str(), lock: lock.map(|lock| lock as u8) });
    let write =
        || C::EntityName::find().filter(column.eq(value.clone())).apply_if(lock, QuerySelect::lock).build(backend);
    first(db, statement::<C::EntityName>(backend, shape, vec![value.clone()], write)).await
}

impl Tx {
    /// A row that exists.
    pub(crate) async fn lock<C: ColumnTrait<EntityName: EntityTrait>>(
        &self,
        lock: LockType,
        column: C,
        id: &str,
    ) -> Result<RowOf<C>> {
        Ok(select(&**self, Some(lock), column, id.into()).await?.ok_or_else(|| DbErr::RecordNotFound(id.into()))?)
    }

    /// Writes every column of a row that exists.
    pub(crate) async fn save(&self, row: impl ActiveModelTrait) -> Result<()> {
        self.change(row.reset_all()).await
    }

    /// Writes the columns that are set, of a row that exists.
    pub(crate) async fn change<A: ActiveModelTrait>(&self, row: A) -> Result<()> {
        let is_key = |column| <A::Entity as EntityTrait>::PrimaryKey::from_column(column).is_some();
        let (backend, (columns, mut values)) = (self.get_database_backend(), given(&row, |column| !is_key(column)));
        values.extend(given(&row, is_key).1);
        let write = || A::Entity::update(row.clone()).validate().expect("the row has its key").build(backend);
        let changing = statement::<A::Entity>(backend, Shape::Change { columns }, values, write);
        match self.execute_raw(changing).await?.rows_affected() {
            0 => Err(DbErr::RecordNotUpdated.into()),
            _ => Ok(()),
        }
    }

    pub(crate) async fn insert(&self, row: impl ActiveModelTrait) -> Result<()> {
        self.add(row, false).await.map(drop)
    }

    /// False if a row with one of its unique keys is already there.
    pub(crate) async fn insert_if_new(&self, row: impl ActiveModelTrait) -> Result<bool> {
        self.add(row, true).await
    }

    async fn add<A: ActiveModelTrait>(&self, row: A, if_new: bool) -> Result<bool> {
        let (backend, (columns, values)) = (self.get_database_backend(), given(&row, |_| true));
        let write = || {
            let insert = A::Entity::insert(row.clone());
            if if_new { insert.on_conflict(OnConflict::new().do_nothing().to_owned()) } else { insert }.build(backend)
        };
        let adding = statement::<A::Entity>(backend, Shape::Insert { columns, if_new }, values, write);
        Ok(self.execute_raw(adding).await?.rows_affected() > 0)
    }
}
