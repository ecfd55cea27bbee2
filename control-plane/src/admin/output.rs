use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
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

/// A private file that takes its name only once it is whole.
pub(super) struct PendingFile {
    pub(super) file: tokio::fs::File,
    temporary: tempfile::TempPath,
    path: PathBuf,
}

impl PendingFile {
    pub(super) fn beside(path: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(!path.exists() || path.is_file(), "{} is not a regular file", path.display());
        let made =
            std::path::absolute(path).and_then(|path| tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)));
        let (file, temporary) = made.with_context(|| format!("cannot write {}", path.display()))?.into_parts();
        Ok(Self { file: file.into(), temporary, path: path.into() })
    }

    pub(super) async fn keep(mut self) -> anyhow::Result<()> {
        tokio::io::AsyncWriteExt::flush(&mut self.file).await?;
        self.file.sync_all().await?;
        self.temporary.persist(&self.path).with_context(|| format!("cannot write {}", self.path.display()))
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
