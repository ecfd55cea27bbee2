//! A run's findings are sealed in pages. An index says which pages have which kinds, so a filter opens only those.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use checkpost_findings::{CheckId, CommitId, Finding, Fingerprint, Kind, Name, RunResult, Severity};
use rayon::prelude::*;
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use sea_orm::{ConnectionTrait, DbErr};
use serde::{Deserialize, Serialize};

use super::content::{Part, Vault};
use super::results::Summary;
use super::tables::content;
use super::{Authorized, Run, State};
use crate::error::Result;
use crate::paging::{Page, Paging};
use crate::sealing;
use crate::store::stored_enum;

pub(super) const PER_PAGE: usize = 500;

stored_enum!(
    /// As the run judged it. With no baseline, no finding is new.
    Status {
        New = "new",
        Existing = "existing",
        Dismissed = "dismissed",
        Fixed = "fixed",
    }
);

impl Status {
    fn of(finding: &Finding, is_fixed: bool) -> Self {
        match finding {
            _ if is_fixed => Self::Fixed,
            Finding { dismissed: true, .. } => Self::Dismissed,
            Finding { new: Some(true), .. } => Self::New,
            _ => Self::Existing,
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Group {
    status: Status,
    severity: Severity,
    kind: Kind,
    check: CheckId,
}

impl Group {
    fn of(finding: &Finding, is_fixed: bool) -> Self {
        Self {
            status: Status::of(finding, is_fixed),
            severity: finding.severity,
            kind: finding.kind,
            check: finding.check.clone(),
        }
    }
}

/// For each group, how many findings it has, and on which pages.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index(Vec<(Group, usize, BTreeSet<usize>)>);

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Tally {
    pub(crate) new: usize,
    pub(crate) existing: usize,
    pub(crate) dismissed: usize,
    pub(crate) fixed: usize,
}

fn part(page: usize, is_fixed: bool) -> Part {
    if is_fixed { Part::Fixed { page } } else { Part::Findings { page } }
}

impl Index {
    /// Returns the sealed pages.
    pub(super) fn add(
        &mut self,
        vault: &Vault,
        run_id: &str,
        findings: &[Finding],
        are_fixed: bool,
    ) -> Vec<content::ActiveModel> {
        let mut groups = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
        for (page, findings) in findings.chunks(PER_PAGE).enumerate() {
            for finding in findings {
                let (count, pages) = groups.entry(Group::of(finding, are_fixed)).or_default();
                *count += 1;
                pages.insert(page);
            }
        }
        self.0.extend(groups.into_iter().map(|(group, (count, pages))| (group, count, pages)));
        findings
            .par_chunks(PER_PAGE)
            .enumerate()
            .map(|(page, findings)| vault.seal(run_id, part(page, are_fixed), &findings))
            .collect()
    }

    fn count(&self, is_wanted: impl Fn(&Group) -> bool) -> usize {
        self.0.iter().filter(|(group, ..)| is_wanted(group)).map(|(_, count, _)| count).sum()
    }

    /// Of the run's own findings.
    pub(super) fn pages(&self) -> usize {
        self.count(|group| group.status != Status::Fixed).div_ceil(PER_PAGE)
    }

    pub(super) fn tally(&self) -> Tally {
        let [new, existing, dismissed, fixed] = [Status::New, Status::Existing, Status::Dismissed, Status::Fixed]
            .map(|status| self.count(|it| it.status == status));
        Tally { new, existing, dismissed, fixed }
    }
}

pub(super) async fn summary(db: &impl ConnectionTrait, vault: &Vault, run: &Run) -> Result<Option<Summary>> {
    if run.state == State::Completed { vault.read(db, &run.id, Part::Summary).await } else { Ok(None) }
}

async fn json(db: &impl ConnectionTrait, vault: &Vault, run_id: &str, part: Part) -> Result<Vec<u8>> {
    Ok(vault
        .json(db, run_id, part)
        .await?
        .ok_or_else(|| DbErr::RecordNotFound(format!("{part} of the run {run_id}")))?)
}

pub(super) async fn read(db: &impl ConnectionTrait, vault: &Vault, run_id: &str, part: Part) -> Result<Vec<Finding>> {
    sealing::parse(run_id, &json(db, vault, run_id, part).await?)
}

/// The baseline's findings that a complete check of `result` no longer reports.
pub(super) async fn fixed(
    db: &impl ConnectionTrait,
    vault: &Vault,
    baseline_id: &str,
    result: &RunResult,
    seen: &HashSet<Fingerprint>,
) -> Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Key {
        fingerprint: Fingerprint,
    }

    let mut fixed = Vec::new();
    let Some(comparison) = result.comparison_with_fixed() else { return Ok(fixed) };
    let baseline: Option<Summary> = vault.read(db, baseline_id, Part::Summary).await?;
    // The runner may have been given another baseline.
    let baseline =
        baseline.filter(|it| it.result.commit.as_ref().map(|commit| &commit.id) == comparison.commit.as_ref());
    let is_complete = |id: &CheckId| result.checks.iter().any(|check| check.id == *id && check.complete);
    for page in 0..baseline.map_or(0, |it| it.index.pages()) {
        let Some(json) = vault.json(db, baseline_id, Part::Findings { page }).await? else { break };
        if sealing::parse::<Vec<Key>>(baseline_id, &json)?.iter().any(|key| !seen.contains(&key.fingerprint)) {
            let findings = sealing::parse::<Vec<Finding>>(baseline_id, &json)?.into_iter();
            fixed.extend(findings.filter(|it| !seen.contains(&it.fingerprint) && is_complete(&it.check)));
        }
    }
    Ok(fixed)
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Filter {
    /// Without it, all but the fixed ones.
    pub(crate) status: Option<Status>,
    pub(crate) severity: Option<Severity>,
    pub(crate) kind: Option<Kind>,
    pub(crate) check: Option<CheckId>,
    /// A part of the path, the rule or the message, in any case; or a fingerprint.
    pub(crate) text: Option<Name>,
}

impl Filter {
    fn takes(&self, group: &Group) -> bool {
        self.status.map_or(group.status != Status::Fixed, |status| status == group.status)
            && self.severity.is_none_or(|severity| severity == group.severity)
            && self.kind.is_none_or(|kind| kind == group.kind)
            && self.check.as_ref().is_none_or(|check| *check == group.check)
    }
}

/// Text to look for, as it is and as JSON writes it.
struct Search {
    plain: Regex,
    in_json: Regex,
}

impl Search {
    fn new(text: &str) -> Self {
        let literal = |text: &str| {
            RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().expect("it is a short literal")
        };
        let quoted = serde_json::json!(text).to_string();
        Self { plain: literal(text), in_json: literal(&quoted[1..quoted.len() - 1]) }
    }

    fn finds(&self, finding: &Finding, text: &str) -> bool {
        let mut fields =
            [Some(&*finding.rule), finding.path.as_deref(), finding.message.as_deref()].into_iter().flatten();
        fields.any(|field| self.plain.is_match(field.as_bytes()))
            || (text.len() == 32 && finding.fingerprint.to_string() == text)
    }
}

pub(crate) struct Found {
    pub(crate) page: Page<(Status, Finding)>,
    /// Of all pages. It is not known for a search.
    pub(crate) total: Option<usize>,
    /// What the paths and lines are of, and whether the tree was exactly that.
    pub(crate) commit: CommitId,
    pub(crate) is_exact: bool,
}

pub(crate) async fn list(
    db: &impl ConnectionTrait,
    authorized: &Authorized,
    filter: &Filter,
    paging: &Paging,
) -> Result<Found> {
    let (Authorized { run, vault, .. }, is_fixed) = (authorized, filter.status == Some(Status::Fixed));
    let (result, index) = summary(db, vault, run).await?.map(|it| (it.result, it.index)).unzip();
    let (index, start) = (index.unwrap_or_default(), paging.number::<u32>()?.map_or(0, |last| last as usize + 1));
    let pages: BTreeSet<_> =
        index.0.iter().filter(|(group, ..)| filter.takes(group)).flat_map(|(.., pages)| pages).collect();
    let (search, mut found) = (filter.text.as_deref().map(|text| (Search::new(text), text)), Vec::new());
    for page in pages.into_iter().copied().filter(|page| *page >= start / PER_PAGE) {
        let json = json(db, vault, &run.id, part(page, is_fixed)).await?;
        if search.as_ref().is_some_and(|(search, _)| !search.in_json.is_match(&json)) {
            continue;
        }
        let findings = (page * PER_PAGE..).zip(sealing::parse::<Vec<Finding>>(&run.id, &json)?);
        found.extend(findings.filter(|(position, finding)| {
            *position >= start
                && filter.takes(&Group::of(finding, is_fixed))
                && search.as_ref().is_none_or(|(search, text)| search.finds(finding, text))
        }));
        if found.len() > paging.limit {
            break;
        }
    }
    let commit = result.and_then(|result| match is_fixed {
        true => Some((result.baseline?.commit?, true)),
        false => result.commit.map(|commit| (commit.of_findings().clone(), !commit.dirty)),
    });
    let (commit, is_exact) = commit.unwrap_or((vault.target(run)?.commit, true));
    Ok(Found {
        page: paging.cut(found, |(position, _)| position.to_string()).map(|(_, it)| (Status::of(&it, is_fixed), it)),
        total: search.is_none().then(|| index.count(|group| filter.takes(group))),
        is_exact: is_exact && commit != CommitId::zero(),
        commit,
    })
}
