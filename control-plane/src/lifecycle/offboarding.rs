//! Deny now, delete later: one transaction ends all access, and queues one export and one erasure.

use checkpost_protocol::ErrorCode;

use super::erasures::{self, Cause, Erasure};
use super::policies::{self, Class};
use super::{Scope, exports, holds};
use crate::access::{Principal, credentials};
use crate::agents::memory;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::github::check_runs;
use crate::repositories::{self, Repository};
use crate::runners;
use crate::runs::endings;
use crate::store::Tx;
use crate::tenants::{self, Tenant};

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) who: &'a Principal,
    pub(crate) cause: Cause,
    /// The wait before the erasure counts from here.
    pub(crate) from_ms: i64,
    /// The GitHub user who caused it.
    pub(crate) owner_id: Option<i64>,
    pub(crate) exports: bool,
}

impl Request<'_> {
    /// A replay makes no second. The operator's request takes an open one over, so that no event can call it off.
    async fn schedule(&self, app: &App, tx: &Tx, scope: Scope<'_>) -> Result<Erasure> {
        let export = async |due_ms| {
            if self.exports {
                exports::request(app, tx, scope, self.owner_id, due_ms).await.map(Some)
            } else {
                Ok(None)
            }
        };
        if let Some(mut open) = erasures::open(&**tx, scope).await? {
            if self.cause == Cause::Request && open.state == erasures::State::Scheduled {
                open.cause = Cause::Request;
                if open.export_id.is_none() {
                    open.export_id = export(open.due_ms).await?;
                }
                open.save(tx).await?;
            }
            return Ok(open);
        }
        endings::cancel_all(tx, scope.tenant_id, scope.repository_id).await?;
        credentials::end_all(tx, scope.tenant_id, scope.repository_id).await?;
        let due_ms = self.from_ms + policies::window_ms(&**tx, Class::Erasure).await?;
        erasures::request(tx, self.who, scope, self.cause, export(due_ms).await?, due_ms).await
    }
}

/// The tenant is locked.
pub(crate) async fn close_tenant(app: &App, tx: &Tx, tenant: &mut Tenant, request: Request<'_>) -> Result<Erasure> {
    let erasure = request.schedule(app, tx, Scope::tenant(&tenant.id)).await?;
    if tenant.closed_ms.is_none() {
        tenant.closed_ms = Some(tx.now);
        tenants::save(tx, tenant).await?;
        // Its runners are revoked for good, and so will hardly ask when the erasure is due.
        if !holds::is_held(&**tx, Scope::tenant(&tenant.id)).await? {
            memory::ask_to_drop(tx, Scope::tenant(&tenant.id)).await?;
        }
        for runner in runners::list(&**tx, &tenant.id).await?.iter().filter(|it| it.row.revoked_ms.is_none()) {
            runners::revoke(tx, request.who, &tenant.id, &runner.row.id).await?;
        }
        if matches!(request.cause, Cause::Uninstall | Cause::Cancellation) {
            audit::record(
                tx,
                &tenant.id,
                request.who,
                &tenant.id,
                Event::InstallationDisabled { cause: request.cause },
            )
            .await?;
        }
    }
    Ok(erasure)
}

/// Its history comes back. Its tokens and runners stay revoked.
pub(crate) async fn reopen_tenant(tx: &Tx, tenant: &mut Tenant, who: &Principal) -> Result<()> {
    if let Some(closed_ms) = tenant.closed_ms
        && erasures::cancel(tx, who, Scope::tenant(&tenant.id)).await?
    {
        check_runs::publish_missed(tx, Scope::tenant(&tenant.id), closed_ms).await?;
        tenant.closed_ms = None;
        tenants::save(tx, tenant).await?;
        audit::record(tx, &tenant.id, who, &tenant.id, Event::TenantReopened).await?;
    }
    Ok(())
}

/// The tenant is locked.
pub(crate) async fn remove_repository(
    app: &App,
    tx: &Tx,
    repository: &mut Repository,
    request: Request<'_>,
) -> Result<Erasure> {
    let erasure = request.schedule(app, tx, Scope::from(&*repository)).await?;
    if repository.removed_ms.is_none() {
        repository.removed_ms = Some(tx.now);
        repositories::save(tx, repository).await?;
        audit::record(tx, &repository.tenant_id, request.who, &repository.id, Event::RepositoryRemoved).await?;
    }
    Ok(erasure)
}

pub(crate) async fn restore_repository(tx: &Tx, repository: &mut Repository, who: &Principal) -> Result<()> {
    if let Some(removed_ms) = repository.removed_ms
        && erasures::cancel(tx, who, Scope::from(&*repository)).await?
    {
        check_runs::publish_missed(tx, Scope::from(&*repository), removed_ms).await?;
        repository.removed_ms = None;
        repositories::save(tx, repository).await?;
        audit::record(tx, &repository.tenant_id, who, &repository.id, Event::RepositoryRestored).await?;
    }
    Ok(())
}

/// Closes a scope for the operator, or for a restored database. With `at_once`, nothing is waited for but a hold.
pub(crate) async fn request_erasure(
    app: &App,
    tx: &Tx,
    scope: Scope<'_>,
    request: Request<'_>,
    at_once: bool,
) -> Result<Erasure> {
    let mut tenant = tenants::lock(tx, scope.tenant_id).await?;
    let mut erasure = match scope.repository_id {
        Some(id) => remove_repository(app, tx, &mut repositories::get(&**tx, id).await?, request).await?,
        None => close_tenant(app, tx, &mut tenant, request).await?,
    };
    if at_once {
        (erasure.due_ms, erasure.export_id) = (erasure.due_ms.min(tx.now), None);
        erasure.save(tx).await?;
        erasure.look_at(tx, tx.now).await?;
    }
    Ok(erasure)
}

/// For one that has not begun. Tokens and runners stay revoked.
pub(crate) async fn call_off(app: &App, who: &Principal, erasure: &Erasure) -> Result<()> {
    let tx = app.write().await?;
    let mut tenant = tenants::lock(&tx, &erasure.tenant_id).await?;
    let state = erasures::find(&*tx, &erasure.id).await?.map_or(erasure.state, |it| it.state);
    if state != erasures::State::Scheduled || erasure.cause == Cause::Restored {
        return Err(refuse(ErrorCode::Conflict, "this erasure has begun or ended, so it cannot be called off"));
    }
    match &erasure.repository_id {
        Some(id) => restore_repository(&tx, &mut repositories::lock(&tx, id).await?, who).await?,
        None => reopen_tenant(&tx, &mut tenant, who).await?,
    }
    tx.commit().await
}

/// Tombstones win over a database that was restored from before an erasure.
pub(crate) async fn erase_again_after_restore(app: &App) -> Result<()> {
    let (db, tombstones) = (&app.store.reader, app.keys.tombstones().await?);
    for tenant in tenants::list(db).await?.iter().filter(|it| !tombstones.is_empty() && it.erased_ms.is_none()) {
        let repositories = repositories::list(db, &tenant.id).await?;
        let scopes: Vec<_> = match tombstones.contains(&tenant.key_id) {
            true => vec![Scope::tenant(&tenant.id)],
            false => repositories.iter().filter(|it| tombstones.contains(&it.key_id)).map(Scope::from).collect(),
        };
        for scope in scopes {
            let tx = app.write().await?;
            let request = Request {
                who: &Principal::System,
                cause: Cause::Restored,
                from_ms: tx.now,
                owner_id: None,
                exports: false,
            };
            let erasure = request_erasure(app, &tx, scope, request, true).await?;
            if erasure.state == erasures::State::Scheduled {
                Erasure { cause: Cause::Restored, ..erasure }.save(&tx).await?;
                holds::forget(&tx, scope).await?;
            }
            tx.commit().await?;
        }
    }
    Ok(())
}
