//! A task's row follows its run.

use checkpost_protocol::Label;
use checkpost_protocol::agents::{self as protocol, TaskReport};
use schemars::JsonSchema;
use sea_orm::sea_query::Expr;
use sea_orm::*;
use serde::Serialize;

use super::{Verdict, memory, usage};
use crate::access::Reach;
use crate::app::App;
use crate::error::Result;
use crate::paging::{Page, Paging};
use crate::runners::Runner;
use crate::runs::view::{self, RunLine};
use crate::runs::{self, Ending, Origin, Run, State, Vault};
use crate::store::{Tx, stored_enum, table};

stored_enum!(Kind { Fix = "fix", Review = "review", });

table!(task = "tasks" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub run_id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub agent: String,
    pub kind: super::Kind,
    pub number: i64,
    pub is_pull: bool,
    pub has_memory: bool,
    pub has_outside_input: bool,
    pub sealed_request: Option<Vec<u8>>,
    pub sealed_report: Option<Vec<u8>>,
    pub status: Option<String>,
    pub verdict: Option<super::Verdict>,
    pub pull_number: Option<i64>,
    pub check_run_url: Option<String>,
    pub is_settled: bool,
    pub created_ms: i64,
    pub started_ms: Option<i64>,
    pub ended_ms: Option<i64>,
});
pub(super) use task::{Column, Entity, Model as Task};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Task")]
pub(crate) struct TaskLine {
    pub(crate) agent: String,
    pub(crate) kind: Kind,
    /// Of the issue or the pull request.
    pub(crate) number: i64,
    pub(crate) verdict: Option<Verdict>,
    /// Once it is pushed.
    pub(crate) branch: Option<String>,
    pub(crate) pull_number: Option<i64>,
    check_run_url: Option<String>,
    pub(crate) report: Option<TaskReport>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskRun {
    pub(crate) run: RunLine,
    pub(crate) task: TaskLine,
}

impl TaskLine {
    pub(crate) fn shows_findings(&self) -> bool {
        self.kind == Kind::Review && self.verdict == Some(Verdict::Accepted)
    }
}

impl Task {
    pub(super) fn place(&self, part: &str) -> String {
        format!("{}/{}/{part}", self.tenant_id, self.run_id)
    }

    /// Each attempt has its own, so that none ever moves a branch.
    fn branch(&self, run: &Run) -> String {
        format!("checkpost/{}/{}-{}-{}", self.agent, self.number, &run.id[run.id.len() - 6..], run.attempts)
    }

    pub(super) async fn save(self, tx: &Tx) -> Result<()> {
        tx.save(self.into_active_model()).await
    }
}

pub(super) async fn of(db: &impl ConnectionTrait, run: &Run) -> Result<Option<Task>> {
    Ok(if run.origin == Origin::Task { Entity::find_by_id(&run.id).one(db).await? } else { None })
}

/// Newest first.
pub(super) fn on_number(repository_id: &str, number: i64, agent: &str) -> Select<Entity> {
    let same = Column::RepositoryId.eq(repository_id).and(Column::Number.eq(number)).and(Column::Agent.eq(agent));
    Entity::find().filter(same).order_by_desc(Column::RunId)
}

/// Picks the runs that are tasks of these agents.
pub(crate) fn is_for(agents: &[Label]) -> Expr {
    let own = Expr::col((Entity, Column::RunId)).equals(("runs", "id"));
    Expr::exists(Entity::find().filter(own).filter(Column::Agent.is_in(agents.iter().map(|name| &**name))).into_query())
}

pub(crate) async fn note_claim(tx: &Tx, run: &Run, runner: &Runner) -> Result<()> {
    let Some(task) = of(&**tx, run).await? else { return Ok(()) };
    if task.has_memory {
        memory::note_copy(tx, run, runner).await?;
    }
    Task { sealed_report: None, status: None, verdict: None, started_ms: task.started_ms.or(Some(tx.now)), ..task }
        .save(tx)
        .await
}

/// What people wrote goes with this.
pub(crate) async fn note_end(tx: &Tx, run: &Run) -> Result<()> {
    let Some(task) = of(&**tx, run).await?.filter(|task| task.ended_ms.is_none()) else { return Ok(()) };
    let outcome = match (run.state, task.verdict, &task.status) {
        (State::Cancelled, ..) => "cancelled",
        (_, Some(Verdict::Accepted), Some(status)) if !run.inferred => status,
        (_, Some(_), _) if !run.inferred => "rejected",
        _ => "error",
    };
    usage::count(tx, &task, outcome.into()).await?;
    Task { sealed_request: None, ended_ms: Some(tx.now), ..task }.save(tx).await
}

pub(crate) async fn for_lease(app: &App, vault: &Vault, run: &Run) -> Result<Option<protocol::Task>> {
    let db = &app.store.reader;
    let Some(task) = of(db, run).await? else { return Ok(None) };
    let sealed = task.sealed_request.as_ref().ok_or_else(|| anyhow::anyhow!("the task ended as it was claimed"))?;
    Ok(Some(protocol::Task {
        agent: task.agent.parse().map_err(anyhow::Error::from)?,
        kind: if task.kind == Kind::Fix { protocol::Kind::Fix } else { protocol::Kind::Review },
        number: task.number,
        request: vault.key.open(&task.place("request"), sealed)?,
        branch: task.branch(run).parse().map_err(anyhow::Error::from)?,
        revoked_memory: if task.has_memory { Some(memory::revoked_prefixes(db, vault).await?) } else { None },
    }))
}

pub(crate) async fn line(db: &impl ConnectionTrait, vault: &Vault, run: &Run) -> Result<Option<TaskLine>> {
    of(db, run).await?.map(|task| line_of(vault, run, task)).transpose()
}

/// Newest first.
pub(crate) async fn list(reach: Reach<'_>, paging: &Paging) -> Result<Page<TaskRun>> {
    let tasks = Entity::find().filter(reach.rows());
    let Page { items, next_cursor } =
        paging.newest(reach.db(), tasks, Column::RunId, |task| task.run_id.clone()).await?;
    let mut runs = runs::by_id(reach.db(), items.iter().map(|task| &task.run_id)).await?;
    let items = items.into_iter().filter_map(|task| Some((runs.remove(&task.run_id)?, task))).collect();
    let line =
        |vault: &Vault, (run, task)| Ok(TaskRun { run: view::line(vault, &run)?, task: line_of(vault, &run, task)? });
    reach.open(Page { items, next_cursor }, |(run, _)| &run.repository_id, line).await
}

fn line_of(vault: &Vault, run: &Run, task: Task) -> Result<TaskLine> {
    let report: Option<TaskReport> =
        task.sealed_report.as_ref().map(|it| vault.key.open(&task.place("report"), it)).transpose()?;
    let is_pushed = run.cause == Some(Ending::Reported) && report.as_ref().is_some_and(|it| it.has_commits);
    let branch = is_pushed.then(|| task.branch(run));
    let Task { agent, kind, number, verdict, pull_number, check_run_url, .. } = task;
    Ok(TaskLine { agent, kind, number, verdict, branch, pull_number, check_run_url, report })
}
