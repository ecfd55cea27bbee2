//! Tenants, dead letters and the audit log.

use checkpost_protocol::Acknowledged;

use super::{Call, Nothing};
use crate::access::{Action, Subject};
use crate::audit::{self, EventLine};
use crate::error::Result;
use crate::http::not_found;
use crate::jobs::{self, DeadLetter};
use crate::lifecycle::Scope;
use crate::paging::Page;
use crate::tenants::{self, TenantLine};

pub(crate) async fn tenants(call: Call, _: Nothing) -> Result<Page<TenantLine>> {
    let mut tenants = match call.who.member().ok_or_else(not_found)? {
        member if member.deployment.is_some() => tenants::list(call.db()).await?,
        member => tenants::with_ids(call.db(), member.tenants.keys()).await?,
    };
    tenants.retain(|tenant| call.who.may(Action::List, Subject::of(tenant, None)));
    Ok(call.paging()?.ascending(tenants, |tenant| tenant.name.clone()).map(|tenant| tenant.line()))
}

pub(crate) async fn dead_letters(call: Call, _: Nothing) -> Result<Page<DeadLetter>> {
    let tenant = call.tenant(Action::Read).await?;
    let is_operator = call.who.may(Action::Read, Subject::deployment());
    let whose = if is_operator { tenant.rows_with_deployments() } else { Scope::tenant(&tenant.id).rows() };
    jobs::dead_letters(call.db(), whose, &call.paging()?).await
}

pub(crate) async fn replay(call: Call, _: Nothing) -> Result<Acknowledged> {
    match jobs::find(call.db(), call.id()).await?.ok_or_else(not_found)?.tenant_id {
        Some(id) => _ = call.owner(Action::Write, &id).await?,
        None => call.authorize(Action::Write, Subject::deployment())?,
    }
    let tx = call.app().write().await?;
    jobs::replay(&tx, &call.who, call.id()).await?;
    tx.commit().await.map(|()| Acknowledged {})
}

pub(crate) async fn audit(call: Call, _: Nothing) -> Result<Page<EventLine>> {
    audit::list(call.db(), &call.tenant(Action::Administer).await?.id, &call.paging()?).await
}
