//! KiCad's DRC and ERC reports. They give an item's UUID and no line, so the design's files are searched for it.

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::input::Input;
use super::json::Json;
use super::{ReadError, Reader, Result, severity_named};
use crate::collector::{FileId, Place, RawFinding, Region};
use crate::paths::{Resolved, normalized};
use crate::{Collector, Severity};

pub(super) const READER: Reader =
    Reader { name: "kicad", may_be_empty: false, recognises: |head| head.is_object_with("kicad_version"), read };

#[derive(Deserialize)]
struct Violation {
    r#type: String,
    description: String,
    #[serde(default)]
    severity: String,
    #[serde(default)]
    excluded: bool,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    description: String,
    #[serde(default)]
    uuid: String,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    Json::new(input).documents(|json| {
        let (mut source, mut violations) = (None::<String>, Vec::<Violation>::new());
        let mut list = |json: &mut Json<'_, '_>| json.entries(|entry| entry.parse().map(|it| violations.push(it)));
        json.object(|json, key| match key {
            "source" => json.value().map(|name| source = name),
            "violations" | "unconnected_items" | "schematic_parity" => list(json),
            "sheets" => json.array(|json| json.object(|json, key| if key == "violations" { list(json) } else { json.skip() })),
            _ => json.skip(),
        })?;
        add(&source.ok_or(ReadError::NotA("KiCad"))?, violations, collector);
        Ok(())
    })
}

fn add(source: &str, violations: Vec<Violation>, collector: &mut Collector<'_>) {
    let beside_report = collector.report_name.rsplit_once('/').map(|(folder, _)| format!("{folder}/{source}"));
    let design = (collector.find_file(source))
        .or_else(|| collector.find_file(&beside_report?))
        .or_else(|| collector.file(source));
    let wanted: HashSet<_> = violations.iter().flat_map(|it| &it.items).map(|item| item.uuid.as_str()).collect();
    let places = design.map(|design| locate(design, &wanted, collector)).unwrap_or_default();
    for violation in &violations {
        if violation.excluded || matches!(violation.severity.as_str(), "exclusion" | "ignore") {
            collector.suppressed += 1;
            continue;
        }
        let located = violation.items.iter().find_map(|item| places.get(item.uuid.as_str()));
        let place = located.copied().unwrap_or(Place { file: design, region: Region::default() });
        let items: Vec<_> = violation.items.iter().map(|item| item.description.as_str()).collect();
        let separator = if items.is_empty() { "" } else { ": " };
        let message = format!("{}{separator}{}", violation.description.trim_end_matches('.'), items.join("; "));
        let severity = severity_named(&violation.severity).unwrap_or(Severity::Error);
        let snippet = violation.items.first().map_or("", |item| &item.uuid);
        collector.add(RawFinding { snippet, ..RawFinding::new(&violation.r#type, severity, &message, place) });
    }
}

/// Looks only in the design and the sheets that it includes, because sibling designs reuse UUIDs.
fn locate<'a>(design: FileId, wanted: &HashSet<&'a str>, collector: &mut Collector<'_>) -> HashMap<&'a str, Place> {
    let (mut places, mut files, mut next) = (HashMap::default(), vec![design], 0);
    while let Some(&file) = files.get(next) {
        next += 1;
        let Resolved { path, external: false } = collector.files[file.0 as usize].clone() else { continue };
        let text = collector.resolver.checkout.read(&path).unwrap_or_default();
        for (line, number) in text.lines().zip(1..) {
            for (_, rest) in ["(uuid ", "(tstamp "].into_iter().filter_map(|start| line.split_once(start)) {
                let uuid = rest.split(')').next().unwrap_or_default().trim_matches('"');
                if let Some(uuid) = wanted.get(uuid) {
                    places.entry(*uuid).or_insert(Place { file: Some(file), region: Region::new(number, 0, 0) });
                }
            }
            let names = ["(property \"Sheetfile\" \"", "(property \"Sheet file\" \""];
            let sheet = names.into_iter().find_map(|start| line.trim_start().strip_prefix(start)?.split('"').next());
            if let Some(sheet) = sheet.filter(|_| path.ends_with(".kicad_sch")) {
                let sheet = Resolved { path: normalized(&format!("{path}/../{sheet}")), external: false };
                let id = collector.resolved_file(sheet);
                if !files.contains(&id) {
                    files.push(id);
                }
            }
        }
    }
    places
}
