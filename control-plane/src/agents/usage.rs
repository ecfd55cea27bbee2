//! Daily totals, which outlast the runs that they count.

use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::*;
use serde_json::{Value, json};

use super::tasks::Task;
use crate::clock::{DAY_MS, timestamp};
use crate::error::Result;
use crate::repositories;
use crate::store::{Tx, table};

table!(total = "agent_usage" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub agent: String,
    pub day_ms: i64,
    pub outcome: String,
    pub tasks: i64,
    pub seconds: i64,
});
use total::{Column, Entity};

pub(super) async fn count(tx: &Tx, task: &Task, outcome: String) -> Result<()> {
    let seconds = task.started_ms.map_or(0, |started_ms| (tx.now - started_ms + 999) / 1000);
    let Task { tenant_id, repository_id, agent, .. } = task.clone();
    let row = total::Model {
        id: tx.new_id(),
        tenant_id,
        repository_id,
        agent,
        day_ms: tx.now - tx.now % DAY_MS,
        outcome,
        tasks: 1,
        seconds,
    };
    let adding =
        OnConflict::columns([Column::TenantId, Column::RepositoryId, Column::Agent, Column::DayMs, Column::Outcome])
            .value(Column::Tasks, Expr::col((Entity, Column::Tasks)).add(1))
            .value(Column::Seconds, Expr::col((Entity, Column::Seconds)).add(seconds))
            .to_owned();
    Ok(Entity::insert(row.into_active_model()).on_conflict(adding).exec_without_returning(&**tx).await.map(drop)?)
}

pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str, since_ms: i64) -> Result<Vec<Value>> {
    let repositories = repositories::list(db, tenant_id).await?;
    let totals = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::DayMs.gt(since_ms));
    let line = |it: total::Model| {
        let repository = repositories.iter().find(|repository| repository.id == it.repository_id).map(|it| &it.name);
        json!({"day": timestamp(it.day_ms)[..10], "repository": repository, "agent": it.agent, "outcome": it.outcome, "tasks": it.tasks, "seconds": it.seconds})
    };
    Ok(totals.order_by_asc(Column::Id).all(db).await?.into_iter().map(line).collect())
}
