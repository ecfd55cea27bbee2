//! What deliveries say of accounts and their repositories. They come in any order, so each is applied in the
//! direction that is safe, and a [sync](super::sync) then brings all in line with GitHub.

use checkpost_protocol::Label;

use super::erased::{self, Id};
use super::inbox::{Found, Outcome};
use super::installations;
use super::payloads::{Account, AccountAction, Action, Delivered, Purchase, RepositoryAction, RepositoryFacts};
use crate::access::Principal::System;
use crate::audit::{self, Event};
use crate::error::Result;
use crate::jobs::{self, Work};
use crate::lifecycle::erasures::Cause;
use crate::lifecycle::offboarding::{self, Request};
use crate::repositories::{self, GitHubIds, Repository};
use crate::service::Service;
use crate::store::Tx;
use crate::tenants::{self, Tenant};

pub(super) struct Accounts<'a> {
    pub(super) service: &'a Service,
    pub(super) tx: &'a Tx,
    pub(super) sender_id: Option<i64>,
}

/// How much a source can be believed about a repository.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// Any event in it, which may be late.
    Mention,
    /// An event about its name or settings.
    Update,
    /// An event that adds it to the installation.
    Selection,
    /// The API, just now.
    Listing,
}

impl Accounts<'_> {
    /// Locked. Any event of an installation that is not known yet stands for its `created`.
    pub(super) async fn tenant_of(&self, delivered: &Delivered) -> Found<Tenant> {
        let (app, tx) = (&self.service.app, self.tx);
        if let (Action::Purchase(purchase), Some(account)) = (&delivered.action, &delivered.account) {
            let erased_ms = erased::when(app, tx, Id::Account(account.id)).await?;
            let is_late = erased_ms.is_some_and(|time| purchase.effective_ms.is_none_or(|effective| effective <= time));
            return match self.existing(account).await? {
                Some(tenant) => Ok(Ok(tenant)),
                None if is_late || purchase.is_cancelled && erased_ms.is_some() => Ok(Err("erased")),
                None => self.create(account).await.map(Ok),
            };
        }
        let Some(id) = delivered.installation_id else { return Ok(Err("no_installation")) };
        if let Some(installation) = installations::find(&**tx, id).await? {
            return Ok(if installation.is_deleted {
                Err("uninstalled")
            } else {
                Ok(tenants::lock(tx, &installation.tenant_id).await?)
            });
        }
        if erased::when(app, tx, Id::Installation(id)).await?.is_some() {
            return Ok(Err("erased"));
        }
        let Some(account) = &delivered.account else { return Ok(Err("no_installation")) };
        let is_uninstall = matches!(delivered.action, Action::Account(AccountAction::Uninstall));
        let mut tenant = match self.existing(account).await? {
            Some(tenant) => tenant,
            None if is_uninstall => {
                return erased::remember(app, tx, Id::Installation(id)).await.map(|()| Err("uninstalled"));
            }
            None => self.create(account).await?,
        };
        if !installations::add(tx, &tenant.id, id).await? {
            return Ok(Err("uninstalled"));
        }
        if !is_uninstall {
            offboarding::reopen_tenant(tx, &mut tenant, &System).await?;
            self.suspend(&mut tenant, false).await?;
            audit::record(tx, &tenant.id, &System, &tenant.id, Event::InstallationCreated { installation_id: id })
                .await?;
            self.sync_later(&tenant, delivered).await?;
        }
        Ok(Ok(tenant))
    }

    fn request(&self, cause: Cause) -> Request<'static> {
        Request { who: &System, cause, from_ms: self.tx.now, owner_id: self.sender_id, exports: true }
    }

    async fn existing(&self, account: &Account) -> Result<Option<Tenant>> {
        let Some(tenant) = tenants::on_github(&**self.tx, &self.service.github.host.name(), account.id).await? else {
            return Ok(None);
        };
        tenants::lock(self.tx, &tenant.id).await.map(Some)
    }

    async fn create(&self, account: &Account) -> Result<Tenant> {
        let mut tenant = tenants::add(&self.service.app, self.tx, &System, &self.free_name(account).await?).await?;
        (tenant.github_host, tenant.github_id) = (Some(self.service.github.host.name()), Some(account.id));
        tenants::save(self.tx, &tenant).await.map(|()| tenant)
    }

    /// The login, unless another tenant has that name.
    async fn free_name(&self, account: &Account) -> Result<Label> {
        match &account.login {
            Some(login) if !tenants::is_taken(&**self.tx, login).await? => Ok(login.clone()),
            _ => Ok(format!("github.{}", account.id).parse().map_err(anyhow::Error::from)?),
        }
    }

    pub(super) async fn rename(&self, tenant: &mut Tenant, account: &Account) -> Result<()> {
        if tenant.github_id == Some(account.id) && account.login.as_deref().is_some_and(|login| login != tenant.name) {
            tenant.name = self.free_name(account).await?.to_string();
            tenants::save(self.tx, tenant).await?;
        }
        Ok(())
    }

    pub(super) async fn suspend(&self, tenant: &mut Tenant, is_suspended: bool) -> Result<()> {
        if std::mem::replace(&mut tenant.is_suspended, is_suspended) == is_suspended {
            return Ok(());
        }
        tenants::save(self.tx, tenant).await?;
        jobs::hurry(self.tx, &tenant.id).await?;
        let event = if is_suspended { Event::InstallationSuspended } else { Event::InstallationUnsuspended };
        audit::record(self.tx, &tenant.id, &System, &tenant.id, event).await
    }

    async fn sync_later(&self, tenant: &Tenant, delivered: &Delivered) -> Result<()> {
        match delivered.installation_id.filter(|_| self.service.github.credentials.app.is_some()) {
            Some(installation_id) => {
                jobs::enqueue(self.tx, tenant, &Work::SyncInstallation { installation_id }, self.tx.now).await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn change(
        &self,
        tenant: &mut Tenant,
        delivered: &Delivered,
        action: &AccountAction,
    ) -> Result<Outcome> {
        match action {
            AccountAction::Uninstall => {
                installations::delete(self.tx, &tenant.id).await?;
                offboarding::close_tenant(&self.service.app, self.tx, tenant, self.request(Cause::Uninstall)).await?;
                return Ok(Outcome::Applied);
            }
            AccountAction::Suspend(is_suspended) => self.suspend(tenant, *is_suspended).await?,
            _ if tenant.closed_ms.is_some() => return Ok(Outcome::Ignored("suspended")),
            AccountAction::Rename => {
                if let Some(account) = &delivered.account {
                    self.rename(tenant, account).await?;
                }
            }
            AccountAction::Select { added, removed } => {
                for facts in added {
                    self.see(tenant, facts, Source::Selection).await?;
                }
                for id in removed {
                    self.remove(tenant.github_id, *id).await?;
                }
            }
        }
        self.sync_later(tenant, delivered).await.map(|()| Outcome::Applied)
    }

    /// The plan only moves forward, by effective date.
    pub(super) async fn purchase(&self, tenant: &mut Tenant, purchase: &Purchase) -> Result<Outcome> {
        let (tx, effective_ms) = (self.tx, purchase.effective_ms.unwrap_or(self.tx.now));
        if tenant.plan_effective_ms.is_some_and(|stored| effective_ms < stored) {
            return Ok(Outcome::Ignored("stale"));
        }
        let was_cancelled = tenant.plan.is_none() && tenant.plan_effective_ms.is_some();
        (tenant.plan, tenant.plan_effective_ms) =
            ((!purchase.is_cancelled).then(|| purchase.plan.to_string()), Some(effective_ms));
        tenants::save(tx, tenant).await?;
        audit::record(tx, &tenant.id, &System, &tenant.id, Event::PlanChanged).await?;
        if purchase.is_cancelled {
            offboarding::close_tenant(
                &self.service.app,
                tx,
                tenant,
                Request { from_ms: effective_ms, ..self.request(Cause::Cancellation) },
            )
            .await?;
        } else if was_cancelled && installations::live(&**tx, &tenant.id).await?.is_some() {
            offboarding::reopen_tenant(tx, tenant, &System).await?;
        }
        Ok(Outcome::Applied)
    }

    pub(super) async fn repository_of(
        &self,
        tenant: &Tenant,
        delivered: &Delivered,
        action: &RepositoryAction,
    ) -> Found<Repository> {
        let Some(facts) = &delivered.repository else { return Ok(Err("malformed")) };
        if facts.owner.as_ref().is_some_and(|owner| Some(owner.id) != tenant.github_id) {
            return Ok(Err("other_owner"));
        }
        let source = match action {
            RepositoryAction::Delete => return Ok(self.remove(tenant.github_id, facts.id).await?.ok_or("removed")),
            _ if tenant.closed_ms.is_some() => return Ok(Err("suspended")),
            RepositoryAction::TransferFrom(owner) => {
                // Its history stays with the old owner, and goes as after any removal.
                let other = Self { sender_id: None, ..*self };
                other.remove(owner.filter(|owner| Some(*owner) != tenant.github_id), facts.id).await?;
                Source::Selection
            }
            RepositoryAction::Update => Source::Update,
            _ => Source::Mention,
        };
        if source != Source::Mention {
            self.sync_later(tenant, delivered).await?;
        }
        Ok(self.see(tenant, facts, source).await?.ok_or("removed"))
    }

    pub(super) async fn remove(&self, owner: Option<i64>, id: i64) -> Result<Option<Repository>> {
        let Some(owner) = owner else { return Ok(None) };
        let Some(repository) = repositories::on_github(&**self.tx, GitHubIds { repository: id, owner }).await? else {
            return erased::remember(&self.service.app, self.tx, Id::Repository { owner, id }).await.map(|()| None);
        };
        tenants::lock(self.tx, &repository.tenant_id).await?;
        let mut repository = repositories::lock(self.tx, &repository.id).await?;
        offboarding::remove_repository(
            &self.service.app,
            self.tx,
            &mut repository,
            self.request(Cause::RepositoryRemoved),
        )
        .await?;
        Ok(Some(repository))
    }

    /// Registers or updates a repository. `None` if it was removed, and this source cannot bring it back.
    pub(super) async fn see(
        &self,
        tenant: &Tenant,
        facts: &RepositoryFacts,
        source: Source,
    ) -> Result<Option<Repository>> {
        let (app, tx) = (&self.service.app, self.tx);
        let ids = GitHubIds { repository: facts.id, owner: tenant.github_id.unwrap_or_default() };
        let mut known = repositories::on_github(&**tx, ids).await?;
        if let Some(by_hand) = known.take_if(|repository| repository.tenant_id != tenant.id) {
            repositories::save(tx, &Repository { github_id: None, github_owner_id: None, ..by_hand }).await?;
        }
        let may_return = matches!(source, Source::Selection | Source::Listing);
        let (before, is_new) = match known {
            Some(repository) if repository.removed_ms.is_some() && !may_return => return Ok(None),
            Some(repository) => (repository, false),
            // Only an event may start an erased one afresh: the operator can erase what GitHub still lists.
            None if source != Source::Selection
                && erased::when(app, tx, Id::Repository { owner: ids.owner, id: facts.id }).await?.is_some() =>
            {
                return Ok(None);
            }
            None => (repositories::create(app, tx, &System, tenant, &facts.full_name).await?, true),
        };
        let mut repository =
            Repository { github_id: Some(ids.repository), github_owner_id: Some(ids.owner), ..before.clone() };
        if source != Source::Mention {
            repositories::give_name(tx, &mut repository, &facts.full_name).await?;
        }
        if let Some(branch) = facts.default_branch.as_ref() {
            repository.default_branch = branch.to_string();
        }
        // A late event must not open a private repository's runs to the world.
        repository.is_public = facts.private == Some(false) && (repository.is_public || source == Source::Listing);
        if is_new || repository.name != before.name {
            let github = &self.service.github;
            if repository.git_url.as_ref().is_none_or(|url| *url == github.git_url(&before)) {
                repository.git_url = Some(github.git_url(&repository));
            }
        }
        if repository != before {
            repositories::save(tx, &repository).await?;
            if !is_new {
                audit::record(tx, &tenant.id, &System, &repository.id, Event::RepositoryChanged).await?;
            }
        }
        offboarding::restore_repository(tx, &mut repository, &System).await?;
        Ok(repository.removed_ms.is_none().then_some(repository))
    }
}
