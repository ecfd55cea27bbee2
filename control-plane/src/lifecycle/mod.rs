//! What is kept, for how long, and how it goes. See `docs/data-lifecycle.md`.

pub(crate) mod eraser;
pub(crate) mod erasures;
pub(crate) mod expiry;
pub(crate) mod exports;
pub(crate) mod holds;
pub(crate) mod inventory;
mod leases;
pub(crate) mod offboarding;
pub(crate) mod pack;
pub(crate) mod policies;
mod registry;
mod rows;
pub(crate) mod sweep;
pub(crate) mod windows;

pub use self::registry::{CLASSES, DataClass, Fate, Table};
use crate::app::App;
use crate::error::Result;
use crate::repositories::{self, Repository};
use crate::tenants::Tenant;

/// A whole tenant, or one of its repositories.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) tenant_id: &'a str,
    pub(crate) repository_id: Option<&'a str>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(tenant: &'a Tenant, repository: Option<&'a Repository>) -> Self {
        Self { tenant_id: &tenant.id, repository_id: repository.map(|it| it.id.as_str()) }
    }

    pub(crate) fn tenant(tenant_id: &'a str) -> Self {
        Self { tenant_id, repository_id: None }
    }

    /// Its rows, in a table that has `tenant_id` and `repository_id`.
    pub(crate) fn rows(self) -> sea_orm::sea_query::Expr {
        rows::in_scope(self, "repository_id")
    }

    async fn repositories(self, app: &App) -> Result<Vec<Repository>> {
        let mut all = repositories::list(&app.store.reader, self.tenant_id).await?;
        all.retain(|repository| self.repository_id.is_none_or(|id| id == repository.id));
        Ok(all)
    }
}

impl<'a> From<&'a Repository> for Scope<'a> {
    fn from(repository: &'a Repository) -> Self {
        Self { tenant_id: &repository.tenant_id, repository_id: Some(&repository.id) }
    }
}
