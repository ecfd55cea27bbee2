//! A table as JSON Lines: the columns' names, and then each row as an array, with bytes in base64.

use std::io::{BufRead, Write};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sea_orm::sea_query::{Alias, Expr, Query};
use sea_orm::{ConnectionTrait, QueryResult};
use serde_json::{Value, json};

use crate::store::engine::{self, ColumnType};
use crate::store::{Db, Tx};

/// Far below either database's limit on a statement's parameters.
const ROWS_AT_ONCE: usize = 200;
const BYTES_AT_ONCE: usize = 4 << 20;

pub(super) fn file_name(table: &str) -> String {
    format!("tables/{table}.jsonl")
}

fn cell(row: &QueryResult, name: &str, column_type: ColumnType) -> anyhow::Result<Value> {
    Ok(match column_type {
        ColumnType::Text => row.try_get_by::<Option<String>, _>(name)?.into(),
        ColumnType::Integer => row.try_get_by::<Option<i32>, _>(name)?.into(),
        ColumnType::BigInteger => row.try_get_by::<Option<i64>, _>(name)?.into(),
        ColumnType::Boolean => row.try_get_by::<Option<bool>, _>(name)?.into(),
        ColumnType::Bytes => row.try_get_by::<Option<Vec<u8>>, _>(name)?.map(|bytes| STANDARD.encode(bytes)).into(),
    })
}

fn parameter(cell: Value, column_type: ColumnType) -> anyhow::Result<Expr> {
    Ok(match column_type {
        ColumnType::Text => serde_json::from_value::<Option<String>>(cell)?.into(),
        ColumnType::Integer => serde_json::from_value::<Option<i32>>(cell)?.into(),
        ColumnType::BigInteger => serde_json::from_value::<Option<i64>>(cell)?.into(),
        ColumnType::Boolean => serde_json::from_value::<Option<bool>>(cell)?.into(),
        ColumnType::Bytes => {
            serde_json::from_value::<Option<String>>(cell)?.map(|text| STANDARD.decode(text)).transpose()?.into()
        }
    })
}

/// Returns how many rows it has.
pub(super) async fn dump(db: &Db, table: &str, output: &mut impl Write) -> anyhow::Result<u64> {
    let columns = engine::columns(db, table).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name));
    let (mut output, mut count) = (std::io::BufWriter::with_capacity(1 << 16, output), 0);
    writeln!(output, "{}", json!(names))?;
    let query = Query::select().columns(names.into_iter().map(Alias::new)).from(Alias::new(table)).to_owned();
    let write = |row: QueryResult| {
        let cells = columns.iter().map(|(name, column_type)| cell(&row, name, *column_type));
        serde_json::to_writer(&mut output, &cells.collect::<anyhow::Result<Vec<_>>>()?)?;
        count += 1;
        Ok(output.write_all(b"\n")?)
    };
    db.for_each(&query, write).await?;
    Ok(output.flush().map(|()| count)?)
}

pub(super) async fn load(tx: &Tx, table: &str, input: impl BufRead) -> anyhow::Result<()> {
    let (names, types): (Vec<_>, Vec<_>) = engine::columns(&**tx, table).await?.into_iter().unzip();
    let mut lines = input.lines().peekable();
    ensure!(
        lines.next().context("it is empty")??.parse::<Value>()? == json!(names),
        "its columns are not those of its schema version"
    );
    tx.execute(Query::delete().from_table(Alias::new(table))).await?;
    while lines.peek().is_some() {
        let (mut insert, mut bytes) =
            (Query::insert().into_table(Alias::new(table)).columns(names.iter().map(Alias::new)).to_owned(), 0);
        for line in lines.by_ref().take(ROWS_AT_ONCE) {
            let line = line?;
            let cells = serde_json::from_str::<Vec<Value>>(&line)?.into_iter().zip(&types);
            insert.values(
                cells.map(|(cell, column_type)| parameter(cell, *column_type)).collect::<anyhow::Result<Vec<_>>>()?,
            )?;
            bytes += line.len();
            if bytes > BYTES_AT_ONCE {
                break;
            }
        }
        tx.execute(&insert).await?;
    }
    Ok(())
}
