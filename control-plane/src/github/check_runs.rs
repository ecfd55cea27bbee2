//! Keeps a run's Check Run in step with the run. Each try asks GitHub how far the last one got.

use checkpost_findings::CommitId;
use checkpost_github::{Method, limits};
use sea_orm::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::payloads::{self, PullRequest};
use super::report::Report;
use super::tokens::{Remote, Role};
use super::{encoded, heads};
use crate::agents::publishing;
use crate::error::Result;
use crate::jobs::{self, Work};
use crate::lifecycle::Scope;
use crate::runs::{self, Origin, Run, Vault};
use crate::service::Service;
use crate::store::{Tx, table};
use crate::tenants;

table!(check_run = "check_runs" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub run_id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub head_id: String,
    pub pull_number: Option<i64>,
    pub workflow_run_id: Option<i64>,
    pub is_confirmed: bool,
    pub was_sent: bool,
    pub github_id: Option<i64>,
});
pub(crate) use check_run::Model as CheckRun;
use check_run::{Column, Entity};

#[derive(Deserialize)]
struct OnGitHub {
    id: i64,
    external_id: Option<String>,
    html_url: Option<String>,
    output: Output,
}

#[derive(Deserialize)]
struct Output {
    annotations_count: usize,
}

impl CheckRun {
    /// On the run's own commit.
    pub(crate) fn of(run: &Run) -> Self {
        Self {
            run_id: run.id.clone(),
            tenant_id: run.tenant_id.clone(),
            repository_id: run.repository_id.clone(),
            head_id: run.commit_id.clone(),
            pull_number: None,
            workflow_run_id: None,
            is_confirmed: true,
            was_sent: false,
            github_id: None,
        }
    }

    async fn save(&self, service: &Service) -> Result<()> {
        service.app.change(self.clone().into_active_model().reset_all()).await
    }
}

pub(crate) async fn add(tx: &Tx, run: &Run, check: CheckRun) -> Result<()> {
    tx.insert(check.into_active_model()).await?;
    publish_later(tx, run).await
}

pub(crate) async fn publish_later(tx: &Tx, run: &Run) -> Result<()> {
    if run.is_over() {
        jobs::withdraw(tx, &Work::GiveUpWaiting { run_id: run.id.clone() }).await?;
    }
    jobs::enqueue(tx, run, &Work::PublishCheckRun { run_id: run.id.clone() }, tx.now).await
}

/// For the runs that ended while the App could not reach their repository.
pub(crate) async fn publish_missed(tx: &Tx, scope: Scope<'_>, since_ms: i64) -> Result<()> {
    for run in runs::with_check_run_ended_since(&**tx, scope, since_ms).await? {
        publish_later(tx, &run).await?;
    }
    Ok(())
}

pub(super) async fn find(db: &impl ConnectionTrait, run_id: &str) -> Result<Option<CheckRun>> {
    Ok(Entity::find_by_id(run_id).one(db).await?)
}

pub(crate) async fn head_of(db: &impl ConnectionTrait, run_id: &str) -> Result<Option<String>> {
    Ok(find(db, run_id).await?.map(|check| check.head_id))
}

/// Newest first.
pub(super) async fn on_head(db: &impl ConnectionTrait, repository_id: &str, commit: &str) -> Result<Vec<CheckRun>> {
    let on_head =
        Column::RepositoryId.eq(repository_id).and(Column::HeadId.eq(commit)).and(Column::IsConfirmed.eq(true));
    Ok(Entity::find().filter(on_head).order_by_desc(Column::RunId).all(db).await?)
}

pub(crate) async fn publish(service: &Service, run_id: &str) -> Result<()> {
    let db = &service.app.store.reader;
    let Some((mut check, run)) = find(db, run_id).await?.zip(runs::find(db, run_id).await?) else { return Ok(()) };
    let Some(remote) = Remote::open(service, &run.repository_id, Role::PublishCheckRun).await? else { return Ok(()) };
    let vault = Vault::of(&service.app, remote.repository.clone()).await?;
    if !check.is_confirmed && !confirm(service, &vault, &mut check).await? {
        return Ok(());
    }
    if run.origin == Origin::Task {
        publishing::prepare(service, &vault, &run).await?;
    }
    let report = Report::of(service, &vault, run.clone()).await?;
    let (state, annotations) = (report.check_run(), report.annotations());

    let others = on_head(db, &check.repository_id, &check.head_id).await?;
    let name =
        report.name(others.iter().any(|it| {
            it.run_id < check.run_id && it.pull_number.is_some_and(|number| Some(number) != check.pull_number)
        }));

    let (published, is_current) = match existing(service, &remote, &check, &name).await? {
        Some(published) => (published, false),
        None => {
            check.was_sent = true;
            check.save(service).await?;
            // Annotations go in later requests, and a Check Run completes only with the last of them.
            let is_current = annotations.is_empty();
            let mut request = if is_current { state.clone() } else { report.pending_check_run() };
            (request["name"], request["head_sha"], request["external_id"]) =
                (name.into(), json!(check.head_id), run_id.into());
            (remote.api.send(Method::POST, &remote.path("/check-runs"), Some(&request)).await?, is_current)
        }
    };
    if check.github_id.replace(published.id).is_none() {
        check.save(service).await?;
    }
    if !is_current {
        update(&remote, &published, &annotations, &state).await?;
    }
    if run.origin == Origin::Task {
        publishing::comment(service, &run, published.html_url, &report.summary(limits::COMMENT_BYTES - 512)).await?;
    }
    if let Some(pull_number) = check.pull_number {
        let tx = service.app.write().await?;
        jobs::enqueue(
            &tx,
            &vault.repository,
            &Work::PublishComment { repository_id: check.repository_id, pull_number },
            tx.now,
        )
        .await?;
        tx.commit().await?;
    }
    Ok(())
}

/// A job's token names only the test merge, so the head that the job names must be the pull request's.
async fn confirm(service: &Service, vault: &Vault, check: &mut CheckRun) -> Result<bool> {
    let remote = Remote::open(service, &check.repository_id, Role::ReadPullRequest).await?;
    let Some((remote, number)) = remote.zip(check.pull_number) else { return Ok(false) };
    let pull: PullRequest = remote.api.get(&remote.path(&format!("/pulls/{number}"))).await?;
    let head: &CommitId = &pull.head.sha;
    check.is_confirmed = head.as_str() == check.head_id;
    let tx = service.app.write().await?;
    tenants::lock(&tx, &check.tenant_id).await?;
    heads::advance(
        &tx,
        vault,
        &payloads::pull_ref(number),
        head,
        None,
        pull.updated_at.map_or(tx.now, |seconds| seconds * 1000),
    )
    .await?;
    tx.save(check.clone().into_active_model()).await?;
    tx.commit().await.map(|()| check.is_confirmed)
}

async fn existing(service: &Service, remote: &Remote, check: &CheckRun, name: &str) -> Result<Option<OnGitHub>> {
    if let Some(id) = check.github_id {
        return Ok(Some(remote.api.get(&remote.path(&format!("/check-runs/{id}"))).await?));
    }
    if !check.was_sent {
        return Ok(None);
    }
    let query = format!("check_name={}&app_id={}&filter=all", encoded(name), service.github.profile().await?.id);
    let named: Vec<OnGitHub> = remote
        .api
        .list(&remote.path(&format!("/commits/{}/check-runs?{query}", check.head_id)), Some("check_runs"))
        .await?;
    Ok(named.into_iter().find(|it| it.external_id.as_ref() == Some(&check.run_id)))
}

/// GitHub appends annotations, so only those past its own count are sent.
async fn update(remote: &Remote, published: &OnGitHub, annotations: &[Value], state: &Value) -> Result<()> {
    let path = remote.path(&format!("/check-runs/{}", published.id));
    let mut rest = annotations.get(published.output.annotations_count..).unwrap_or_default();
    loop {
        let batch = rest.split_off(..rest.len().min(limits::ANNOTATIONS_PER_REQUEST)).unwrap_or_default();
        let mut request = if rest.is_empty() { state.clone() } else { json!({"output": state["output"]}) };
        request["output"]["annotations"] = batch.into();
        remote.api.send::<OnGitHub>(Method::PATCH, &path, Some(&request)).await?;
        if rest.is_empty() {
            return Ok(());
        }
    }
}
