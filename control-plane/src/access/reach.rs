//! The part of a tenant that a list may show.

use std::collections::HashMap;

use sea_orm::sea_query::{Expr, ExprTrait};

use super::{Action, Principal, Subject};
use crate::app::App;
use crate::error::Result;
use crate::paging::Page;
use crate::repositories::{self, Repository};
use crate::runs::Vault;
use crate::store::Db;
use crate::tenants::Tenant;

pub(crate) struct Reach<'a> {
    app: &'a App,
    who: &'a Principal,
    pub(crate) tenant: Tenant,
    /// `None` is every repository.
    only: Option<Vec<String>>,
}

impl<'a> Reach<'a> {
    /// With `repository`, it is narrowed to that one.
    pub(crate) fn new(app: &'a App, who: &'a Principal, tenant: Tenant, repository: Option<&Repository>) -> Self {
        let granted = || {
            who.member()
                .and_then(|it| it.tenants.get(&tenant.id))
                .into_iter()
                .flat_map(|it| it.repositories.keys().cloned())
        };
        let only = match repository {
            Some(repository) => Some(vec![repository.id.clone()]),
            None => (!who.may(Action::Read, Subject::of(&tenant, None))).then(|| granted().collect()),
        };
        Self { app, who, tenant, only }
    }

    pub(crate) fn db(&self) -> &'a Db {
        &self.app.store.reader
    }

    /// Narrows a query. [`Self::open`] still decides on each row.
    pub(crate) fn rows(&self) -> Expr {
        match &self.only {
            Some(ids) => Expr::col("repository_id").is_in(ids),
            None => Expr::col("tenant_id").eq(&self.tenant.id),
        }
    }

    fn covers(&self, repository: &Repository) -> bool {
        repository.tenant_id == self.tenant.id
            && self.who.may(Action::Read, Subject::of(&self.tenant, Some(repository)))
    }

    pub(crate) async fn repositories(&self) -> Result<Vec<Repository>> {
        let mut all = repositories::list(self.db(), &self.tenant.id).await?;
        all.retain(|repository| self.covers(repository));
        Ok(all)
    }

    pub(crate) fn may_write(&self, repository: &Repository) -> bool {
        self.who.may(Action::Write, Subject::of(&self.tenant, Some(repository)))
    }

    /// The names of the repositories that may be changed.
    pub(crate) async fn writable(&self) -> Result<Vec<String>> {
        Ok(self.repositories().await?.into_iter().filter(|it| self.may_write(it)).map(|it| it.name).collect())
    }

    /// Makes a line of each row whose repository is in reach, and is not erased.
    pub(crate) async fn open<Row, Line>(
        &self,
        Page { items, next_cursor }: Page<Row>,
        repository_id: impl Fn(&Row) -> &String,
        line: impl Fn(&Vault, Row) -> Result<Line>,
    ) -> Result<Page<Line>> {
        let mut repositories = repositories::with_ids(self.db(), items.iter().map(&repository_id).collect()).await?;
        repositories.retain(|repository| self.covers(repository));
        let vaults = Vault::all_unless_erased(self.app, repositories).await?;
        let vaults: HashMap<_, _> = vaults.iter().map(|vault| (&vault.repository.id, vault)).collect();
        let lines = items.into_iter().filter_map(|row| Some(line(vaults.get(repository_id(&row))?, row)));
        Ok(Page { items: lines.collect::<Result<_>>()?, next_cursor })
    }
}
