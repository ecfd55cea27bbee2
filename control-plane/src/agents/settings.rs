//! A tenant's agents and quotas. Adding an agent is how it opts in.

use sea_orm::*;
use serde_json::{Value, json};

use crate::access::Principal::Operator;
use crate::audit::{self, Event};
use crate::error::Result;
use crate::repositories::Repository;
use crate::store::{Tx, table};
use crate::tenants;

table!(agent = "agents" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub name: String,
    pub login: Option<String>,
    pub labels: String,
    pub repository_ids: Option<String>,
    pub reviews: bool,
    pub has_memory: bool,
});
pub(crate) use agent::Model as Agent;

table!(quota = "agent_quotas" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub tenant_id: String,
    pub daily: i64,
    pub concurrent: i64,
});
pub(crate) use quota::Model as Quota;

fn listed(json: &str) -> Vec<String> {
    serde_json::from_str(json).unwrap_or_default()
}

impl Agent {
    pub(super) fn has_label(&self, label: &str) -> bool {
        listed(&self.labels).iter().any(|it| it.to_lowercase() == label.to_lowercase())
    }

    pub(super) fn has_login(&self, login: &str) -> bool {
        self.login.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(login))
    }

    pub(super) fn reaches(&self, repository: &Repository) -> bool {
        self.repository_ids.as_ref().is_none_or(|ids| listed(ids).contains(&repository.id))
    }

    pub(crate) fn line(&self) -> Value {
        let (labels, repository_ids) = (listed(&self.labels), self.repository_ids.as_deref().map(listed));
        json!({"name": self.name, "login": self.login, "labels": labels, "repository_ids": repository_ids, "reviews": self.reviews, "memory": self.has_memory})
    }
}

/// By name.
pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Agent>> {
    Ok(agent::Entity::find()
        .filter(agent::Column::TenantId.eq(tenant_id))
        .order_by_asc(agent::Column::Name)
        .all(db)
        .await?)
}

async fn begin_change(tx: &Tx, tenant_id: &str) -> Result<()> {
    tenants::lock(tx, tenant_id).await?.require_active()?;
    audit::record(tx, tenant_id, &Operator, tenant_id, Event::AgentsChanged).await
}

/// Returns whether there was one.
pub(crate) async fn remove(tx: &Tx, tenant_id: &str, name: &str) -> Result<bool> {
    begin_change(tx, tenant_id).await?;
    Ok(agent::Entity::delete_by_id((tenant_id.to_owned(), name.to_owned())).exec(&**tx).await?.rows_affected > 0)
}

pub(crate) async fn put(tx: &Tx, agent: Agent) -> Result<()> {
    remove(tx, &agent.tenant_id, &agent.name).await?;
    tx.insert(agent.into_active_model()).await
}

pub(crate) async fn quota(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Quota> {
    let default = || Quota { tenant_id: tenant_id.into(), daily: 50, concurrent: 5 };
    Ok(quota::Entity::find_by_id(tenant_id).one(db).await?.unwrap_or_else(default))
}

pub(crate) async fn set_quota(tx: &Tx, quota: Quota) -> Result<()> {
    begin_change(tx, &quota.tenant_id).await?;
    quota::Entity::delete_by_id(&quota.tenant_id).exec(&**tx).await?;
    tx.insert(quota.into_active_model()).await
}
