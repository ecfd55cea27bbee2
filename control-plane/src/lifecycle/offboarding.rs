//! Deny now, delete later.

use crate::access::{Principal, credentials};
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::Result;
use crate::repositories::{self, Repository};
use crate::runners;
use crate::runs::endings;
use crate::store::{Tx, stored_enum};
use crate::tenants::{self, Tenant};

stored_enum!(Cause { Uninstall = "delete_on_uninstall", Cancellation = "marketplace_cancellation", RepositoryRemoved = "repository_removed", });

pub(crate) async fn close_tenant(
    _app: &App,
    tx: &Tx,
    tenant: &mut Tenant,
    cause: Cause,
    _from_ms: i64,
    user: Option<i64>,
) -> Result<()> {
    if tenant.closed_ms.is_some() {
        return Ok(());
    }
    (tenant.closed_ms, tenant.closed_by) = (Some(tx.now), user);
    tenants::save(tx, tenant).await?;
    endings::cancel_all(tx, &tenant.id, None).await?;
    credentials::end_all(tx, &tenant.id, None).await?;
    for runner in runners::list(&**tx, &tenant.id).await?.iter().filter(|it| it.row.revoked_ms.is_none()) {
        runners::revoke(tx, &Principal::System, &tenant.id, &runner.row.id).await?;
    }
    audit::record(tx, &tenant.id, &Principal::System, &tenant.id, Event::InstallationDisabled { cause }).await
}

pub(crate) async fn reopen_tenant(tx: &Tx, tenant: &mut Tenant) -> Result<()> {
    if tenant.closed_ms.take().is_some() {
        tenants::save(tx, tenant).await?;
        audit::record(tx, &tenant.id, &Principal::System, &tenant.id, Event::TenantReopened).await?;
    }
    Ok(())
}

pub(crate) async fn remove_repository(
    _app: &App,
    tx: &Tx,
    repository: &mut Repository,
    _cause: Cause,
    _user: Option<i64>,
) -> Result<()> {
    if repository.removed_ms.is_none() {
        repository.removed_ms = Some(tx.now);
        repositories::save(tx, repository).await?;
        endings::cancel_all(tx, &repository.tenant_id, Some(&repository.id)).await?;
        audit::record(tx, &repository.tenant_id, &Principal::System, &repository.id, Event::RepositoryRemoved).await?;
    }
    Ok(())
}

pub(crate) async fn restore_repository(tx: &Tx, repository: &mut Repository) -> Result<()> {
    if repository.removed_ms.take().is_some() {
        repositories::save(tx, repository).await?;
        audit::record(tx, &repository.tenant_id, &Principal::System, &repository.id, Event::RepositoryRestored).await?;
    }
    Ok(())
}
