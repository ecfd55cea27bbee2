//! Inventory, retention, holds, export and erasure.

use checkpost_findings::Message;
use checkpost_protocol::{Acknowledged, ErrorCode, RepositoryName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Narrowing, Nothing};
use crate::access::Action::Administer;
use crate::access::Subject;
use crate::error::{Result, refuse};
use crate::http::not_found;
use crate::lifecycle::erasures::{self, Cause, Erasure, ErasureLine};
use crate::lifecycle::exports::{self, ExportLine};
use crate::lifecycle::holds::{self, HoldLine};
use crate::lifecycle::offboarding::{self, Request};
use crate::lifecycle::policies::Class;
use crate::lifecycle::windows::{self, Changed, Choice, Retention};
use crate::lifecycle::{Scope, inventory};
use crate::paging::Page;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Made {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Inventory {
    pub(crate) classes: Vec<inventory::Line>,
}

pub(crate) async fn inventory(call: Call, _: Nothing) -> Result<Inventory> {
    Ok(Inventory { classes: inventory::inventory(call.app(), &call.tenant(Administer).await?.id).await? })
}

pub(crate) async fn retention(call: Call, _: Nothing) -> Result<Retention> {
    windows::list(call.app(), &call.tenant(Administer).await?.id).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewWindow {
    class: Class,
    /// A number of days, `forever` or `default`.
    #[schemars(with = "serde_json::Value", extend("type" = ["integer", "string"]))]
    days: Choice,
    /// For `artifacts`: override the tenant's window for this repository.
    repository: Option<RepositoryName>,
    /// Without it, a shorter window only shows what it would delete.
    #[serde(default)]
    confirm: bool,
}

pub(crate) async fn set_window(
    call: Call,
    NewWindow { class, days, repository, confirm }: NewWindow,
) -> Result<Changed> {
    let (tenant, repository) = call.scope(Administer, repository.as_ref()).await?;
    if class.deployment_default().is_some() && !call.who.may(Administer, Subject::deployment()) {
        return Err(refuse(
            ErrorCode::Forbidden,
            format!("`{class}` is one window for every tenant, and the operator's to set"),
        ));
    }
    windows::change(call.app(), &call.who, Scope::new(&tenant, repository.as_ref()), class, days, confirm).await
}

pub(crate) async fn holds(call: Call, _: Nothing) -> Result<Page<HoldLine>> {
    let tenant = call.tenant(Administer).await?;
    Ok(call.paging()?.descending(holds::list(call.app(), Scope::tenant(&tenant.id)).await?, |hold| hold.id.clone()))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewHold {
    reason: Message,
    /// Without it, the whole tenant is held.
    repository: Option<RepositoryName>,
}

pub(crate) async fn hold(call: Call, NewHold { reason, repository }: NewHold) -> Result<Made> {
    let (tenant, repository) = call.scope(Administer, repository.as_ref()).await?;
    Ok(Made { id: holds::add(call.app(), &call.who, Scope::new(&tenant, repository.as_ref()), &reason).await? })
}

pub(crate) async fn release(call: Call, _: Nothing) -> Result<Acknowledged> {
    call.owner(Administer, &holds::get(call.db(), call.id()).await?.tenant_id).await?;
    let tx = call.app().write().await?;
    holds::release(&tx, &call.who, call.id()).await?;
    tx.commit().await.map(|()| Acknowledged {})
}

pub(crate) async fn exports(call: Call, _: Nothing) -> Result<Page<ExportLine>> {
    let all = exports::list(call.app(), &call.service.public_url, &call.tenant(Administer).await?.id).await?;
    Ok(call.paging()?.descending(all, |export| export.id.clone()))
}

pub(crate) async fn export(call: Call, Narrowing { repository }: Narrowing) -> Result<Made> {
    let (tenant, repository) = call.scope(Administer, repository.as_ref()).await?;
    Ok(Made { id: exports::ask_for(call.app(), &call.who, Scope::new(&tenant, repository.as_ref())).await? })
}

pub(crate) async fn erasures(call: Call, _: Nothing) -> Result<Page<ErasureLine>> {
    erasures::list(call.db(), Some(&call.tenant(Administer).await?.id), &call.paging()?).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewErasure {
    /// Without it, the whole tenant is erased, and the caller's token with it.
    repository: Option<RepositoryName>,
    /// The name of what is to be erased.
    confirm: String,
    /// Do not wait, and make no export.
    #[serde(default)]
    now: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Followed {
    #[serde(flatten)]
    pub(crate) line: ErasureLine,
    /// A page that needs no sign-in, and offers the receipt once there is one.
    url: String,
    /// A DSSE envelope, for `checkpost verify`.
    pub(crate) receipt: Option<serde_json::Value>,
}

pub(crate) async fn followed(call: &Call, erasure: &Erasure) -> Result<Followed> {
    let (url, receipt) = (call.service.public_url.join(&format!("/erasures/{}", erasure.id)), erasure.receipt.as_ref());
    Ok(Followed { line: erasure.line(call.db()).await?, url, receipt: receipt.and_then(|json| json.parse().ok()) })
}

pub(crate) async fn erase(call: Call, NewErasure { repository, confirm, now }: NewErasure) -> Result<Followed> {
    let (tenant, repository) = call.scope(Administer, repository.as_ref()).await?;
    let name = repository.as_ref().map_or(&tenant.name, |it| &it.name);
    if confirm.trim() != name {
        return Err(refuse(
            ErrorCode::InvalidRequest,
            format!("nothing was erased: to go ahead, confirm with the name {name}"),
        ));
    } else if tenant.erased_ms.is_some() {
        return Err(refuse(ErrorCode::Conflict, "the tenant is already erased"));
    }
    let (tx, owner_id) = (call.app().write().await?, call.who.github_user().map(|user| user.id));
    let request = Request { who: &call.who, cause: Cause::Request, from_ms: tx.now, owner_id, exports: !now };
    let erasure =
        offboarding::request_erasure(call.app(), &tx, Scope::new(&tenant, repository.as_ref()), request, now).await?;
    tx.commit().await?;
    followed(&call, &erasure).await
}

async fn own_erasure(call: &Call) -> Result<Erasure> {
    let erasure = erasures::find(call.db(), call.id()).await?.ok_or_else(not_found)?;
    call.owner(Administer, &erasure.tenant_id).await.map(|_| erasure)
}

pub(crate) async fn erasure(call: Call, _: Nothing) -> Result<Followed> {
    followed(&call, &own_erasure(&call).await?).await
}

pub(crate) async fn cancel_erasure(call: Call, _: Nothing) -> Result<Acknowledged> {
    let erasure = own_erasure(&call).await?;
    if erasure.cause != Cause::Request {
        return Err(refuse(ErrorCode::Conflict, "this erasure follows from a change on GitHub: undo it there"));
    }
    offboarding::call_off(call.app(), &call.who, &erasure).await.map(|()| Acknowledged {})
}
