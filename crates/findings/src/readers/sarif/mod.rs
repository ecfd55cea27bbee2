//! SARIF 2.1.0. A run's rules, base URIs and artifacts may come after its results, so each result is kept as a draft
//! and completed when the run ends.

mod fixes;
mod schema;

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use self::schema::*;
use super::input::Input;
use super::json::Json;
use super::{ReadError, Reader, Result, severity_named};
use crate::collector::{Draft, FileId, Place, Region, Retry, Wording};
use crate::paths::is_absolute;
use crate::{Collector, Kind, Severity};

pub(super) const READER: Reader =
    Reader { name: "sarif", may_be_empty: false, recognises: |head| head.is_object_with("runs"), read };

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    Json::new(input).documents(|json| {
        let (mut runs, mut is_other_version) = (None, false);
        json.object(|json, key| match key {
            "version" => json.value().map(|version: serde_json::Value| {
                is_other_version = version.as_str().is_some_and(|version| !version.starts_with("2.1"));
            }),
            "runs" if !is_other_version => {
                let count = runs.insert(0);
                json.array(|json| read_run(json, collector).map(|()| *count += 1))
            }
            _ => json.skip(),
        })?;
        match runs.filter(|_| !is_other_version) {
            None => return Err(ReadError::NotA("SARIF 2.1.0")),
            Some(0) => collector.tool_failed("has no run, so nothing was checked", ""),
            Some(_) => {}
        }
        Ok(())
    })
}

/// What a draft cannot hold until the run's end.
struct Unresolved {
    /// Into `Run::uris`.
    uri: u32,
    /// The index of an extension, plus one; 0 is the driver.
    component: u32,
    rule_index: Option<u32>,
    has_level: bool,
}

#[derive(Default)]
struct Run {
    tool: Tool,
    bases: HashMap<String, Uri>,
    artifacts: Vec<Uri>,
    /// Each is an artifact's index, a base's id and a URI, with a NUL between them.
    uris: IndexSet<String, RandomState>,
    unresolved: Vec<Unresolved>,
    /// By draft: a message's id, and its arguments.
    templates: HashMap<usize, (String, Vec<String>)>,
    /// A rule's id or index, and the level that this run gave it.
    overrides: Vec<(String, Option<u32>, Severity)>,
    scratch: String,
}

fn read_run(json: &mut Json<'_, '_>, collector: &mut Collector<'_>) -> Result<()> {
    let (mut run, mut has_results) = (Run::default(), false);
    json.object(|json, key| match key {
        "tool" => json.value().map(|tool| run.tool = tool),
        "originalUriBaseIds" => json.value().map(|bases: Option<_>| run.bases = bases.unwrap_or_default()),
        "artifacts" => json.entries(|entry| entry.parse().map(|it: Artifact| run.artifacts.push(it.location))),
        "invocations" => json.entries(|entry| entry.parse().map(|it| run.invocation(it, collector))),
        "results" => {
            has_results = json.peek()? == Some(b'[');
            json.entries(|entry| entry.parse().map(|result| run.result(&result, collector)))
        }
        _ => json.skip(),
    })?;
    if !has_results {
        collector.tool_failed("has a run with no `results`, which means that its tool failed", "");
    }
    run.resolve(collector);
    Ok(())
}

fn index(number: Option<i64>) -> Option<u32> {
    number?.try_into().ok()
}

impl Run {
    fn invocation(&mut self, invocation: Invocation<'_>, collector: &mut Collector<'_>) {
        let notifications = invocation.tool_execution_notifications.iter();
        let error = notifications.chain(&invocation.tool_configuration_notifications).find(|it| &*it.level == "error");
        if error.is_some() || invocation.execution_successful == Some(false) {
            collector.tool_failed("says that its tool failed", error.map_or("", |error| &error.message.text));
        }
        for Override { descriptor, configuration } in invocation.rule_configuration_overrides {
            let severity = configuration.level.as_deref().map(level);
            self.overrides.extend(severity.map(|it| (descriptor.id.to_string(), index(descriptor.index), it)));
        }
    }

    fn result(&mut self, result: &SarifResult<'_>, collector: &mut Collector<'_>) {
        if !matches!(&*result.kind, "" | "fail") || &*result.baseline_state == "absent" {
            return;
        }
        if result.suppressions.iter().any(|suppression| matches!(&*suppression.status, "" | "accepted")) {
            collector.suppressed += 1;
            return;
        }
        let physical = result.locations.first().map(|location| &location.physical_location);
        let artifact = physical.map(|it| &it.artifact_location).filter(|it| !it.uri.is_empty() || it.index.is_some());
        let region = physical.map(|physical| &physical.region);
        let Message { text, markdown, id, arguments } = &result.message;
        if !id.is_empty() || !arguments.is_empty() {
            let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
            self.templates.insert(self.unresolved.len(), (id.to_string(), arguments));
        }
        let extension = result.rule.tool_component.as_ref().and_then(|component| index(component.index));
        let uri = self.uri(artifact.unwrap_or(&result.analysis_target));
        self.unresolved.push(Unresolved {
            uri,
            component: extension.map_or(0, |index| index.saturating_add(1)),
            rule_index: index(result.rule_index).or(index(result.rule.index)),
            has_level: !result.level.is_empty(),
        });
        let rule = collector.rule(if result.rule_id.is_empty() { &result.rule.id } else { &result.rule_id });
        let lines = region.map(|it| Region::new(it.start_line.0, it.start_column.0, it.end_line.0));
        collector.drafts.push(Draft {
            rule,
            severity: level(&result.level),
            kind: Kind::Lint,
            retry: Retry::No,
            place: Place { file: None, region: lines.unwrap_or_default() },
            wording: Wording::new(if text.is_empty() { markdown } else { text }, region.map_or("", |it| &it.snippet.text)),
            local: None,
        });
        collector.fix(|| fixes::edits(&result.fixes, &artifact?.uri));
    }

    fn uri(&mut self, location: &ArtifactLocation<'_>) -> u32 {
        self.scratch.clear();
        self.scratch.extend(index(location.index).filter(|_| location.uri.is_empty()).map(|index| index.to_string()));
        self.scratch.extend(["\0", &location.uri_base_id, "\0", &location.uri]);
        self.uris.get_index_of(&self.scratch).unwrap_or_else(|| self.uris.insert_full(self.scratch.clone()).0) as u32
    }

    fn resolve(&self, collector: &mut Collector<'_>) {
        let files: Vec<_> = self.uris.iter().map(|uri| self.file(uri, collector)).collect();
        let components: Vec<_> = [&self.tool.driver].into_iter().chain(&self.tool.extensions).collect();
        let rules = components.iter().rev().flat_map(|component| &component.rules);
        let by_id: foldhash::HashMap<_, _> = rules.map(|rule| (rule.id.as_str(), rule)).collect();
        let first = collector.drafts.len() - self.unresolved.len();

        for (number, unresolved) in self.unresolved.iter().enumerate() {
            let component = components.get(unresolved.component as usize).unwrap_or(&components[0]);
            let id = &*collector.rules[collector.drafts[first + number].rule as usize];
            let indexed = unresolved.rule_index.and_then(|index| component.rules.get(index as usize));
            // An id may name a part of a rule, as `CA5350/md5` does.
            let rule = indexed
                .filter(|rule| id.is_empty() || id.starts_with(&rule.id))
                .or_else(|| by_id.get(id).or_else(|| by_id.get(id.rsplit_once('/')?.0)).copied());
            let severity = (!unresolved.has_level).then(|| self.level_of(rule, id, unresolved.rule_index));
            let named = rule.filter(|_| id.is_empty()).map(|rule| collector.rule(&rule.id));

            let draft = &mut collector.drafts[first + number];
            draft.place.file = files[unresolved.uri as usize];
            draft.rule = named.unwrap_or(draft.rule);
            draft.severity = severity.unwrap_or(draft.severity);
            let template = self.templates.get(&number);
            let (text, snippet) = draft.wording.parts();
            if template.is_some() || text.is_empty() {
                let (id, arguments) = template.map_or(("", &[][..]), |(id, arguments)| (id.as_str(), &arguments[..]));
                let stored = rule.and_then(|it| it.message_strings.get(id)).or(component.global_message_strings.get(id));
                let fallback = stored.or(rule.map(|rule| &rule.short_description)).map_or("", |it| &it.text);
                draft.wording = Wording::new(&filled(if text.is_empty() { fallback } else { text }, arguments), snippet);
            }
        }
    }

    fn level_of(&self, rule: Option<&Rule>, id: &str, index: Option<u32>) -> Severity {
        let id = rule.map_or(id, |rule| &rule.id);
        let overridden = self.overrides.iter().find(|it| (!id.is_empty() && it.0 == id) || (index.is_some() && it.1 == index));
        let default = rule.and_then(|rule| rule.default_configuration.level.as_deref());
        overridden.map_or_else(|| level(default.unwrap_or_default()), |(_, _, severity)| *severity)
    }

    fn file(&self, key: &str, collector: &mut Collector<'_>) -> Option<FileId> {
        const LONGEST_CHAIN: usize = 16;
        let (artifact, rest) = key.split_once('\0')?;
        let (mut base_id, uri) = match artifact.parse().ok().and_then(|index: usize| self.artifacts.get(index)) {
            Some(artifact) => (artifact.uri_base_id.as_str(), artifact.uri.as_str()),
            None => rest.split_once('\0')?,
        };
        let mut uri = Some(uri.to_owned()).filter(|uri| !uri.is_empty())?;
        for _ in 0..LONGEST_CHAIN {
            let Some(base) = self.bases.get(base_id).filter(|_| !is_absolute(&uri)) else { break };
            let joined = if base.uri.is_empty() { uri.clone() } else { format!("{}/{uri}", base.uri.trim_end_matches('/')) };
            // A source root that is nowhere here is the checkout, as a container or another machine saw it.
            let is_foreign = || collector.resolver.resolve(&joined).is_some_and(|file| file.external);
            if ["SRC", "REPO", "PROJECT", "ROOTPATH"].iter().any(|name| base_id.contains(name)) && is_foreign() {
                break;
            }
            (uri, base_id) = (joined, &base.uri_base_id);
        }
        let path = collector.resolver.decode_uri(&uri).into_owned();
        collector.file(&path)
    }
}

fn level(word: &str) -> Severity {
    severity_named(word).unwrap_or(if word == "none" { Severity::Note } else { Severity::Warning })
}

/// Puts the arguments in place of `{0}`, `{1}` and so on. A doubled brace is a single one.
fn filled(mut template: &str, arguments: &[String]) -> String {
    const LONGEST: usize = 64 * 1024;
    let mut text = String::new();
    while let Some(at) = template.find(['{', '}']).filter(|_| text.len() < LONGEST) {
        let (brace, rest) = template[at..].split_at(1);
        text.push_str(&template[..at]);
        let placeholder = super::leading_number(rest).filter(|_| brace == "{");
        let argument = placeholder.and_then(|(index, rest)| arguments.get(index as usize).zip(rest.strip_prefix('}')));
        text.push_str(argument.map_or(brace, |(argument, _)| argument));
        template = argument.map_or(rest.strip_prefix(brace).unwrap_or(rest), |(_, rest)| rest);
    }
    text + template
}
