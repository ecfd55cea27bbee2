use std::io::{self, Write};

use comfy_table::Table;
use serde::Serialize;
use serde_json::{Value, json};

/// What a command says, for programs and for people.
pub(super) struct Output {
    json: Value,
    text: String,
}

impl Output {
    pub(super) fn sentence(json: impl Serialize, text: String) -> Self {
        Self { json: json!(json), text }
    }

    pub(super) fn table(rows: impl IntoIterator<Item = impl Serialize>, columns: &[&str]) -> Self {
        let rows: Vec<_> = rows.into_iter().map(|row| json!(row)).collect();
        let mut table = Table::new();
        table.load_style(comfy_table::presets::NOTHING).set_header(columns.iter().map(|name| name.to_uppercase()));
        table.add_rows(rows.iter().map(|row| columns.iter().map(|name| cell(&row[name]))));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        Self { text: if rows.is_empty() { "None.".into() } else { table.trim_fmt() }, json: rows.into() }
    }

    pub(super) fn print(&self, as_json: bool) -> io::Result<()> {
        let written =
            if as_json { writeln!(io::stdout(), "{}", self.json) } else { writeln!(io::stdout(), "{}", self.text) };
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
