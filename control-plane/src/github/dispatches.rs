//! Starts the repository's workflow, at most once, and follows it until its job reports or it is clear that none will.

use checkpost_github::{GitHubError, Method};
use checkpost_protocol::{ErrorCode, Label};
use sea_orm::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::inbox::Outcome;
use super::tokens::{Remote, Role};
use super::{encoded, probes};
use crate::access::Principal;
use crate::clock::{DAY_MS, MINUTE_MS, timestamp};
use crate::error::{Error, Result, refuse};
use crate::jobs::{self, Progress, Work};
use crate::repositories::Repository;
use crate::runs::{self, Ending, State, endings};
use crate::service::Service;
use crate::store::{Tx, table};

const WORKFLOW: &str = "/actions/workflows/checkpost.yml";
const SEARCH_INTERVAL_MS: i64 = 5000;
/// A workflow run that GitHub does not list by then was never made.
const LONGEST_SEARCH_MS: i64 = 10 * MINUTE_MS;
/// A delivery usually tells of its end sooner.
const WATCH_INTERVAL_MS: i64 = 5 * MINUTE_MS;

table!(dispatch = "dispatches" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub run_id: Option<String>,
    pub workflow_run_id: Option<i64>,
    pub created_ms: i64,
    pub sent_ms: Option<i64>,
});
pub(super) use dispatch::Model as Dispatch;
use dispatch::{Column, Entity};

#[derive(Deserialize)]
struct WorkflowRun {
    id: i64,
    display_title: String,
    status: Option<String>,
}

/// With no run, it is a probe. Returns its id.
pub(super) async fn add(tx: &Tx, repository: &Repository, run_id: Option<&str>) -> Result<String> {
    let id = tx.new_id();
    let dispatch = Dispatch {
        id: id.clone(),
        tenant_id: repository.tenant_id.clone(),
        repository_id: repository.id.clone(),
        run_id: run_id.map(String::from),
        workflow_run_id: None,
        created_ms: tx.now,
        sent_ms: None,
    };
    tx.insert(dispatch.into_active_model()).await?;
    jobs::enqueue(tx, repository, &Work::Dispatch { dispatch_id: id.clone() }, tx.now).await.map(|()| id)
}

async fn of_workflow_run(tx: &Tx, repository: &Repository, id: i64) -> Result<Option<Dispatch>> {
    Ok(Entity::find()
        .filter(Column::RepositoryId.eq(&repository.id))
        .filter(Column::WorkflowRunId.eq(id))
        .one(&**tx)
        .await?)
}

/// The dispatch that started a workflow run. `named` is only the job's word, which serves to tell it to wait.
pub(super) async fn matched(
    tx: &Tx,
    repository: &Repository,
    workflow_run_id: i64,
    named: Option<&Label>,
) -> Result<Option<Dispatch>> {
    let found = of_workflow_run(tx, repository, workflow_run_id).await?;
    let (None, Some(id)) = (&found, named) else { return Ok(found) };
    let unmatched = Entity::find_by_id(&**id)
        .filter(Column::RepositoryId.eq(&repository.id))
        .filter(Column::WorkflowRunId.is_null());
    Err(match unmatched.exists(&**tx).await? {
        true => refuse(ErrorCode::Unavailable, "the server has yet to learn which workflow run its dispatch started"),
        false => refuse(ErrorCode::NotFound, "the server did not dispatch this workflow run"),
    })
}

pub(super) async fn look_now(tx: &Tx, repository: &Repository, workflow_run_id: i64) -> Result<Outcome> {
    let Some(dispatch) = of_workflow_run(tx, repository, workflow_run_id).await? else {
        return Ok(Outcome::Ignored("not_dispatched"));
    };
    jobs::enqueue(tx, repository, &Work::Dispatch { dispatch_id: dispatch.id }, tx.now).await.map(|()| Outcome::Applied)
}

pub(crate) async fn advance(service: &Service, id: &str) -> Result<Progress> {
    let (db, now) = (&service.app.store.reader, service.app.clock.now_ms());
    let Some(mut dispatch) = Entity::find_by_id(id).one(db).await? else { return Ok(Progress::Done) };
    let commit = match &dispatch.run_id {
        Some(id) => runs::find(db, id).await?.filter(|run| run.state == State::Queued).map(|run| run.commit_id),
        None => probes::is_pending(db, id).await?.then(String::new),
    };
    let Some(commit) = commit else { return Ok(Progress::Done) };
    if now > dispatch.created_ms + DAY_MS {
        return dispatch.give_up(service, Ending::NeverStarted).await;
    }
    let remote = match Remote::open(service, &dispatch.repository_id, Role::RunWorkflows).await {
        Ok(Some(remote)) => remote,
        // 422: the installation has not granted the permission.
        Ok(None) | Err(Error::GitHub(GitHubError::Refused { status: 422, .. })) => {
            return dispatch.give_up(service, Ending::DispatchRefused).await;
        }
        Err(error) => return Err(error),
    };
    match (dispatch.sent_ms, dispatch.workflow_run_id) {
        (None, _) => dispatch.send(service, &remote, &commit).await,
        (Some(sent_ms), None) => match dispatch.search(service, &remote).await? {
            Some(found) => {
                dispatch.workflow_run_id = Some(found);
                dispatch.save(service).await.map(|()| Progress::NotBefore(now))
            }
            None if now > sent_ms + LONGEST_SEARCH_MS => dispatch.give_up(service, Ending::NeverStarted).await,
            None => Ok(Progress::NotBefore(now + Ord::max(SEARCH_INTERVAL_MS, (now - sent_ms) / 4))),
        },
        (_, Some(id)) => match remote.api.get::<WorkflowRun>(&remote.path(&format!("/actions/runs/{id}"))).await {
            Ok(run) if run.status.as_deref() != Some("completed") => Ok(Progress::NotBefore(now + WATCH_INTERVAL_MS)),
            Err(error) if error.status() != Some(404) => Err(error.into()),
            _ => dispatch.give_up(service, Ending::NotReported).await,
        },
    }
}

impl Dispatch {
    async fn save(&self, service: &Service) -> Result<()> {
        service.app.change(self.clone().into_active_model().reset_all()).await
    }

    async fn send(&mut self, service: &Service, remote: &Remote, commit: &str) -> Result<Progress> {
        #[derive(Deserialize)]
        struct Started {
            workflow_run_id: i64,
        }

        let now = service.app.clock.now_ms();
        self.sent_ms = Some(now);
        self.save(service).await?;
        let inputs = json!({"checkpost-id": self.id, "commit": commit, "server": service.public_url, "probe": self.run_id.is_none().to_string()});
        let (path, plain) = (
            remote.path(&format!("{WORKFLOW}/dispatches")),
            json!({"ref": remote.repository.default_branch, "inputs": inputs}),
        );
        let mut detailed = plain.clone();
        detailed["return_run_details"] = true.into();
        let sent = match remote.api.send::<Option<Started>>(Method::POST, &path, Some(&detailed)).await {
            // An Enterprise Server that cannot return the run's id may refuse to be asked.
            Err(error) if error.status() == Some(422) => remote.api.send(Method::POST, &path, Some(&plain)).await,
            sent => sent,
        };
        match sent {
            Ok(Some(Started { workflow_run_id })) => {
                self.workflow_run_id = Some(workflow_run_id);
                self.save(service).await.map(|()| Progress::NotBefore(now + WATCH_INTERVAL_MS))
            }
            Ok(None) | Err(GitHubError::Unsure(_)) => Ok(Progress::NotBefore(now)),
            Err(GitHubError::Refused { status: 400 | 402.., .. }) => {
                self.give_up(service, Ending::DispatchRefused).await
            }
            // It surely had no effect.
            Err(error) => {
                self.sent_ms = None;
                self.save(service).await.and(Err(error.into()))
            }
        }
    }

    /// Among the runs that the App itself started, because anyone who can write could start one with the same title.
    async fn search(&self, service: &Service, remote: &Remote) -> Result<Option<i64>> {
        let since = format!(">={}Z", &timestamp(self.created_ms - LONGEST_SEARCH_MS)[..19]);
        let query = format!(
            "event=workflow_dispatch&actor={}&created={}",
            encoded(&service.github.profile().await?.login()),
            encoded(&since)
        );
        let runs: Vec<WorkflowRun> =
            match remote.api.list(&remote.path(&format!("{WORKFLOW}/runs?{query}")), Some("workflow_runs")).await {
                Err(error) if error.status() == Some(404) => Vec::new(),
                runs => runs?,
            };
        Ok(runs.iter().find(|run| run.display_title.contains(&self.id)).map(|run| run.id))
    }

    async fn give_up(&self, service: &Service, cause: Ending) -> Result<Progress> {
        let tx = service.app.write().await?;
        match &self.run_id {
            Some(id) => {
                let mut run = runs::lock(&tx, id).await?;
                if run.state == State::Queued {
                    endings::infer_error(&tx, &Principal::System, &mut run, cause).await?;
                }
            }
            None => probes::fail(&service.app, &tx, &self.id, cause).await?,
        }
        tx.commit().await.map(|()| Progress::Done)
    }
}

/// For a re-run of what the repository's own workflow reported. GitHub refuses while the workflow runs.
pub(crate) async fn rerun_workflow(service: &Service, repository_id: &str, workflow_run_id: i64) -> Result<()> {
    let Some(remote) = Remote::open(service, repository_id, Role::RunWorkflows).await? else { return Ok(()) };
    match remote
        .api
        .send::<IgnoredAny>(Method::POST, &remote.path(&format!("/actions/runs/{workflow_run_id}/rerun")), None)
        .await
    {
        Err(error) if !matches!(error.status(), Some(403 | 404)) => Err(error.into()),
        _ => Ok(()),
    }
}
