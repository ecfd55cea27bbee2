//! Carries SeaORM's statements to rusqlite, and the rows back.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, Error, Result, Row};
use sea_orm::{ProxyRow, QueryResult, Statement, Value};

use crate::store::engine::ColumnType;

fn prepare<'a>(connection: &'a Connection, statement: &Statement) -> Result<CachedStatement<'a>> {
    let mut prepared = connection.prepare_cached(&statement.sql)?;
    for (value, number) in statement.values.iter().flat_map(|values| &values.0).zip(1usize..) {
        let value = match value {
            Value::Bool(Some(it)) => ValueRef::Integer((*it).into()),
            Value::Int(Some(it)) => ValueRef::Integer((*it).into()),
            Value::BigInt(Some(it)) => ValueRef::Integer(*it),
            // A limit.
            Value::BigUnsigned(Some(it)) => ValueRef::Integer((*it).try_into().unwrap_or(i64::MAX)),
            Value::String(Some(it)) => ValueRef::Text(it.as_bytes()),
            Value::Bytes(Some(it)) => ValueRef::Blob(it),
            other if *other == other.as_null() => ValueRef::Null,
            _ => return Err(Error::ToSqlConversionFailure("no column has this type".into())),
        };
        prepared.raw_bind_parameter(number, ToSqlOutput::Borrowed(value))?;
    }
    Ok(prepared)
}

/// Returns how many rows it changed.
pub(super) fn execute(connection: &Connection, statement: &Statement) -> Result<usize> {
    prepare(connection, statement)?.raw_execute()
}

pub(super) fn for_each<E: From<Error>>(
    connection: &Connection,
    statement: &Statement,
    most: usize,
    mut take: impl FnMut(QueryResult) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let mut prepared = prepare(connection, statement)?;
    let mut rows = prepared.raw_query();
    for _ in 0..most {
        let Some(row) = rows.next()? else { break };
        take(convert(row)?)?;
    }
    Ok(())
}

pub(super) fn query(connection: &Connection, statement: &Statement, most: usize) -> Result<Vec<QueryResult>> {
    let mut rows = Vec::new();
    for_each(connection, statement, most, |row| {
        rows.push(row);
        Result::<()>::Ok(())
    })?;
    Ok(rows)
}

/// A value gets the type that PostgreSQL would give it. Here SeaORM takes any other for a null.
fn convert(row: &Row<'_>) -> Result<QueryResult> {
    let cells = row.as_ref().columns().enumerate().map(|(index, column)| {
        let column_type = match column.decl_type() {
            Some(declared) => ColumnType::of(column.name(), declared),
            None if matches!(row.get_ref(index)?, ValueRef::Integer(_)) => ColumnType::BigInteger,
            None => ColumnType::Text,
        };
        let value = match column_type {
            ColumnType::Text => Value::String(row.get(index)?),
            ColumnType::Integer => Value::Int(row.get(index)?),
            ColumnType::BigInteger => Value::BigInt(row.get(index)?),
            ColumnType::Boolean => Value::Bool(row.get(index)?),
            ColumnType::Bytes => Value::Bytes(row.get(index)?),
        };
        Ok((column.name().to_owned(), value))
    });
    Ok(ProxyRow::new(cells.collect::<Result<_>>()?).into())
}
