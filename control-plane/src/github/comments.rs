//! A pull request's one status comment: the latest run of each suite, on its newest commit.

use std::collections::BTreeMap;

use checkpost_findings::render;
use checkpost_github::{limits, marker};

use super::report::Report;
use super::tokens::{Remote, Role};
use super::{check_runs, heads, payloads};
use crate::error::Result;
use crate::runs::{self, Vault};
use crate::service::Service;

/// The Check Runs show any more.
const MOST_SUITES: usize = 30;
/// For the marker and the last line.
const SPARE_BYTES: usize = 512;

pub(crate) async fn publish(service: &Service, repository_id: &str, pull_number: i64) -> Result<()> {
    let db = &service.app.store.reader;
    let Some(Remote { api, repository, .. }) = Remote::open(service, repository_id, Role::Comment).await? else {
        return Ok(());
    };
    let vault = Vault::of(&service.app, repository).await?;
    let Some(head) = heads::commit_of(db, &vault, &payloads::pull_ref(pull_number)).await? else { return Ok(()) };

    let mut latest = BTreeMap::new();
    for check in check_runs::on_head(db, repository_id, &head)
        .await?
        .into_iter()
        .filter(|it| it.pull_number == Some(pull_number))
    {
        if let Some(run) = runs::find(db, &check.run_id).await? {
            latest.entry(vault.target(&run)?.suite).or_insert(run);
        }
    }
    let suites = latest.len();
    let Some(share) = (limits::COMMENT_BYTES - SPARE_BYTES).checked_div(suites.min(MOST_SUITES)) else { return Ok(()) };
    let mut runs: Vec<_> = latest.into_values().collect();
    runs.sort_by_key(|run| run.decision.as_deref() == Some("pass"));
    let mut text = String::new();
    for run in runs.into_iter().take(MOST_SUITES) {
        text += &(Report::of(service, &vault, run).await?.summary(share - 1) + "\n");
    }
    text += &format!("<sub>{} at {head}</sub>\n", render::count(suites as u64, "suite"));
    let login = service.github.profile().await?.login();
    Ok(api.upsert_comment(&vault.repository.name, pull_number as u64, Some(&login), &marker("status"), &text).await?)
}
