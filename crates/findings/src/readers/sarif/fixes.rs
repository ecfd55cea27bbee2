use serde::Deserialize;
use serde_json::Value;

use crate::fix::{Edit, Position, Unit};
use crate::readers::json::Deferred;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fix {
    artifact_changes: [Change; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    artifact_location: Value,
    replacements: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    deleted_region: Region,
    inserted_content: Option<Content>,
}

#[derive(Deserialize)]
struct Content {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    start_line: Option<i64>,
    start_column: Option<i64>,
    end_line: Option<i64>,
    end_column: Option<i64>,
    char_offset: Option<usize>,
    char_length: Option<usize>,
}

/// The first fix, if it changes only the result's own file.
pub(super) fn edits(fixes: &Deferred<'_>, uri: &str) -> Option<Vec<Edit>> {
    let Fix { artifact_changes: [change] } = fixes.parse::<Vec<Fix>>()?.into_iter().next()?;
    let edit = |Replacement { deleted_region: region, inserted_content }| {
        let [start, end] = match (region.start_line, region.char_offset) {
            (Some(line), _) => [
                Position::at(line, region.start_column.unwrap_or(1), Unit::BasicPlane),
                Position::at(region.end_line.unwrap_or(line), region.end_column.unwrap_or(i64::MAX), Unit::BasicPlane),
            ],
            (None, offset) => [offset?, offset?.checked_add(region.char_length.unwrap_or(0))?].map(|at| Position::Offset(at, Unit::BasicPlane)),
        };
        Some(Edit { start, end, text: inserted_content.map(|content| content.text).unwrap_or_default() })
    };
    (change.artifact_location["uri"] == uri).then(|| change.replacements.into_iter().map(edit).collect())?
}
