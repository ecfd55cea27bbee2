//! Daily totals, which outlast the runs that they count.

use schemars::JsonSchema;
use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::*;
use serde::Serialize;

use super::tasks::Task;
use crate::access::Reach;
use crate::clock::{DAY_MS, timestamp};
use crate::error::Result;
use crate::paging::{Page, Paging};
use crate::runs::Vault;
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

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Usage")]
pub(crate) struct UsageLine {
    pub(crate) day: String,
    pub(crate) repository: String,
    pub(crate) agent: String,
    pub(crate) outcome: String,
    pub(crate) tasks: i64,
    pub(crate) seconds: i64,
}

/// Newest first.
pub(crate) async fn list(reach: Reach<'_>, since_ms: i64, paging: &Paging) -> Result<Page<UsageLine>> {
    let totals = Entity::find().filter(reach.rows()).filter(Column::DayMs.gt(since_ms));
    let totals = paging.newest(reach.db(), totals, Column::Id, |it| it.id.clone()).await?;
    let line = |vault: &Vault, total::Model { day_ms, agent, outcome, tasks, seconds, .. }| {
        let (day, repository) = (timestamp(day_ms)[..10].into(), vault.repository.name.clone());
        Ok(UsageLine { day, repository, agent, outcome, tasks, seconds })
    };
    reach.open(totals, |it| &it.repository_id, line).await
}
