//! Durable background work. A job is committed with the change that calls for it, and then leased, retried with
//! back-off, and at last set aside as a dead letter that can be replayed. It may run twice, so it must be idempotent.

mod work;
pub(crate) mod workers;

use checkpost_protocol::ErrorCode;
use schemars::JsonSchema;
use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::*;
use serde::Serialize;

pub(crate) use self::work::Work;
use crate::access::Principal;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::metrics::Backlog;
use crate::paging::{Page, Paging};
use crate::repositories::Repository;
use crate::runs::Run;
use crate::store::{Tx, table};
use crate::tenants::{self, Tenant};

table!(job = "jobs" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: Option<String>,
    pub repository_id: Option<String>,
    pub lane: String,
    pub work: String,
    pub due_ms: Option<i64>,
    pub is_leased: bool,
    pub again_ms: Option<i64>,
    pub tries: i32,
    pub fence: i64,
    pub failure: Option<String>,
});
pub(crate) use job::Model as Job;
use job::{Column, Entity};

pub(crate) enum Progress {
    Done,
    NotBefore(i64),
}

/// Whose erasure takes a job with it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Owner<'a> {
    pub(crate) tenant_id: Option<&'a str>,
    pub(crate) repository_id: Option<&'a str>,
}

impl<'a> From<&'a Tenant> for Owner<'a> {
    fn from(tenant: &'a Tenant) -> Self {
        Self { tenant_id: Some(&tenant.id), repository_id: None }
    }
}

impl<'a> From<&'a Repository> for Owner<'a> {
    fn from(repository: &'a Repository) -> Self {
        Self { tenant_id: Some(&repository.tenant_id), repository_id: Some(&repository.id) }
    }
}

impl<'a> From<&'a Run> for Owner<'a> {
    fn from(run: &'a Run) -> Self {
        Self { tenant_id: Some(&run.tenant_id), repository_id: Some(&run.repository_id) }
    }
}

fn new_job(Owner { tenant_id, repository_id }: Owner<'_>, work: &Work, due_ms: i64) -> Job {
    Job {
        id: work.id(),
        tenant_id: tenant_id.map(String::from),
        repository_id: repository_id.map(String::from),
        lane: work.lane(tenant_id.unwrap_or_default()),
        work: serde_json::json!(work).to_string(),
        due_ms: Some(due_ms),
        is_leased: false,
        again_ms: None,
        tries: 0,
        fence: 0,
        failure: None,
    }
}

/// Each is a new delivery's id, and GitHub's id for its account. Accounts are spread over lanes, so that one's burst
/// holds up hardly any other.
pub(crate) async fn enqueue_deliveries(tx: &Tx, deliveries: Vec<(String, i64)>) -> Result<()> {
    const LANES: i64 = 251;

    let job = |(delivery_id, account_id): (String, i64)| {
        let job = new_job(Owner::default(), &Work::ProcessDelivery { delivery_id }, tx.now);
        Job { lane: format!("{}-{}", job.lane, account_id.rem_euclid(LANES)), ..job }.into_active_model()
    };
    if !deliveries.is_empty() {
        Entity::insert_many(deliveries.into_iter().map(job)).exec_without_returning(&**tx).await?;
        tx.wake_workers_on_commit();
    }
    Ok(())
}

/// Work that is already queued gets the new time. Work that is running runs once more.
pub(crate) async fn enqueue(tx: &Tx, owner: impl Into<Owner<'_>>, work: &Work, due_ms: i64) -> Result<()> {
    let job = new_job(owner.into(), work, due_ms);
    let unless_leased = |column: Column, value: i64| {
        Expr::case(Expr::col((Entity, Column::IsLeased)), Expr::col((Entity, column))).finally(value).into()
    };
    let changes = [
        (Column::AgainMs, due_ms.into()),
        (Column::DueMs, unless_leased(Column::DueMs, due_ms)),
        (Column::Tries, unless_leased(Column::Tries, 0)),
    ];
    let insert =
        Entity::insert(job.into_active_model()).on_conflict(OnConflict::column(Column::Id).values(changes).to_owned());
    insert.exec_without_returning(&**tx).await?;
    if due_ms <= tx.now {
        tx.wake_workers_on_commit();
    }
    Ok(())
}

pub(crate) async fn withdraw(tx: &Tx, work: &Work) -> Result<()> {
    Entity::delete_by_id(work.id()).exec(&**tx).await?;
    Ok(())
}

pub(crate) async fn withdraw_all(tx: &Tx, works: impl Iterator<Item = Work>) -> Result<()> {
    Entity::delete_many().filter(Column::Id.is_in(works.map(|work| work.id()))).exec(&**tx).await?;
    Ok(())
}

/// Makes a tenant's waiting jobs look again now, because what they wait for may have changed.
pub(crate) async fn hurry(tx: &Tx, tenant_id: &str) -> Result<()> {
    let waiting = Column::TenantId.eq(tenant_id).and(Column::IsLeased.eq(false)).and(Column::DueMs.gt(tx.now));
    Entity::update_many().col_expr(Column::DueMs, Expr::value(tx.now)).filter(waiting).exec(&**tx).await?;
    tx.wake_workers_on_commit();
    Ok(())
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct DeadLetter {
    pub(crate) id: String,
    tenant_id: Option<String>,
    pub(crate) kind: String,
    pub(crate) tries: i32,
    pub(crate) failure: Option<String>,
}

/// `whose` picks rows by their `tenant_id`.
pub(crate) async fn dead_letters(db: &impl ConnectionTrait, whose: Expr, paging: &Paging) -> Result<Page<DeadLetter>> {
    let dead = Entity::find().filter(Column::DueMs.is_null()).filter(whose);
    Ok(paging.newest(db, dead, Column::Id, |job| job.id.clone()).await?.map(
        |Job { id, tenant_id, work, tries, failure, .. }| {
            let kind =
                work.parse::<serde_json::Value>().unwrap_or_default()["kind"].as_str().unwrap_or("unknown").into();
            DeadLetter { id, tenant_id, kind, tries, failure }
        },
    ))
}

pub(crate) async fn find(db: &impl ConnectionTrait, id: &str) -> Result<Option<Job>> {
    Ok(Entity::find_by_id(id).one(db).await?)
}

pub(crate) async fn count_dead(db: &impl ConnectionTrait) -> Result<i64> {
    Ok(Entity::find().filter(Column::DueMs.is_null()).count(db).await? as i64)
}

/// Those that wait for a worker.
pub(crate) async fn due(db: &impl ConnectionTrait, now: i64) -> Result<Backlog> {
    Backlog::of(db, Entity::find().filter(Column::DueMs.lte(now)), Column::DueMs).await
}

/// Replaying one that is already queued again changes nothing.
pub(crate) async fn replay(tx: &Tx, who: &Principal, id: &str) -> Result<()> {
    let job = Entity::find_by_id(id).lock_exclusive().one(&**tx).await?;
    let job = job.ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such job: `dead-letter list` shows them"))?;
    if job.due_ms.is_none() {
        record(tx, &job, who, Event::JobReplayed).await?;
        tx.save(Job { due_ms: Some(tx.now), tries: 0, ..job }.into_active_model()).await?;
        tx.wake_workers_on_commit();
    }
    Ok(())
}

async fn record(tx: &Tx, job: &Job, who: &Principal, event: Event<'_>) -> Result<()> {
    audit::record(tx, &tenants::or_local(&**tx, job.tenant_id.as_deref()).await?, who, &job.id, event).await
}
