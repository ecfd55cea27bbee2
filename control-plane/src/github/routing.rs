//! Decides who checks a change, and starts its run.

use std::collections::HashSet;

use checkpost_protocol::{Suite, Target, Trust};

use super::check_runs::{self, CheckRun};
use super::inbox::Outcome;
use super::payloads::{Change, RepositoryAction};
use super::{dispatches, heads};
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::MINUTE_MS;
use crate::error::Result;
use crate::jobs::{self, Work};
use crate::repositories::{self, Repository};
use crate::runners;
use crate::runs::{self, Authorized, Origin, Provenance, State, Vault, endings};
use crate::store::{Tx, stored_enum};
use crate::tenants::{self, Tenant};

/// An idle daemon asks for work twice a minute.
const SEEN_LATELY_MS: i64 = 5 * MINUTE_MS;

stored_enum!(
    #[derive(clap::ValueEnum)]
    Routing {
        /// The repository's own workflow reports
        Workflow = "workflow",
        /// The server dispatches .github/workflows/checkpost.yml
        Dispatch = "dispatch",
        /// A daemon takes the run
        SelfHosted = "self-hosted",
        /// A daemon if one has been seen lately, and else a dispatch
        PreferSelfHosted = "prefer-self-hosted",
        /// Nothing is started or published
        Disabled = "disabled",
    }
);

pub(crate) fn of(tenant: &Tenant, repository: &Repository) -> Routing {
    repository.routing.unwrap_or(tenant.routing)
}

/// With no routing, a repository follows its tenant, and a tenant goes back to the default.
pub(crate) async fn set(tx: &Tx, tenant_id: &str, repository_id: Option<&str>, routing: Option<Routing>) -> Result<()> {
    let tenant = tenants::lock(tx, tenant_id).await?;
    match repository_id {
        Some(id) => repositories::save(tx, &Repository { routing, ..repositories::lock(tx, id).await? }).await?,
        None => tenants::save(tx, &Tenant { routing: routing.unwrap_or(Routing::Workflow), ..tenant }).await?,
    }
    audit::record(
        tx,
        tenant_id,
        &Principal::Operator,
        repository_id.unwrap_or(tenant_id),
        Event::RoutingChanged { routing },
    )
    .await
}

struct Router<'a> {
    tx: &'a Tx,
    who: &'a Principal,
    routing: Routing,
    vault: Vault,
}

pub(super) async fn route(
    app: &App,
    tx: &Tx,
    tenant: &Tenant,
    repository: Repository,
    action: &RepositoryAction,
) -> Result<Outcome> {
    let (who, routing) = (&Principal::System, of(tenant, &repository));
    let router =
        async || Result::<_>::Ok(Router { tx, who, routing, vault: Vault::of(app, repository.clone()).await? });
    match action {
        RepositoryAction::Update | RepositoryAction::TransferFrom(_) | RepositoryAction::Delete => Ok(Outcome::Applied),
        _ if !tenant.is_active() => Ok(Outcome::Ignored("suspended")),
        RepositoryAction::Conversation => Ok(Outcome::Ignored("no_agent")),
        RepositoryAction::WorkflowEnded(id) => dispatches::look_now(tx, &repository, *id).await,
        RepositoryAction::Withdraw(change) => router().await?.withdraw(change).await,
        _ if routing == Routing::Disabled => Ok(Outcome::Ignored("disabled")),
        RepositoryAction::Check(change) => router().await?.check(change).await,
        RepositoryAction::RerunCheck(id) => {
            let own = check_runs::find(&**tx, id).await?.filter(|it| it.repository_id == repository.id);
            router().await?.rerun(Vec::from_iter(own)).await
        }
        RepositoryAction::RerunCommit(commit) => {
            router().await?.rerun(check_runs::on_head(&**tx, &repository.id, commit.as_str()).await?).await
        }
    }
}

/// As the button on its Check Run does.
pub(crate) async fn rerun(tx: &Tx, who: &Principal, Authorized { run, vault, tenant }: &Authorized) -> Result<Outcome> {
    let routing = of(&tenants::lock(tx, &tenant.id).await?, &vault.repository);
    let check = check_runs::find(&**tx, &run.id).await?.filter(|_| routing != Routing::Disabled);
    Router { tx, who, routing, vault: vault.clone() }.rerun(check.into_iter().collect()).await
}

impl Router<'_> {
    /// False if the event is older than one that was seen.
    async fn supersede(&self, change: &Change, kept_commit: Option<&str>) -> Result<bool> {
        let Change { git_ref, commit, previous_commit, at_ms, .. } = change;
        let is_newest = heads::advance(
            self.tx,
            &self.vault,
            git_ref,
            commit,
            previous_commit.as_ref(),
            at_ms.unwrap_or(self.tx.now),
        )
        .await?;
        if is_newest {
            endings::supersede(
                self.tx,
                &self.vault.repository.tenant_id,
                &self.vault.ref_digest(Some(git_ref)),
                kept_commit,
            )
            .await?;
        }
        Ok(is_newest)
    }

    async fn withdraw(&self, change: &Change) -> Result<Outcome> {
        Ok(if self.supersede(change, None).await? { Outcome::Applied } else { Outcome::Ignored("superseded") })
    }

    async fn check(&self, change: &Change) -> Result<Outcome> {
        if !self.supersede(change, Some(change.commit.as_str())).await? {
            return Ok(Outcome::Ignored("superseded"));
        }
        let Some(origin) = self.origin_for(change.trust).await? else {
            return Ok(Outcome::Ignored("workflow_reports"));
        };
        let target = Target {
            commit: change.commit.clone(),
            git_ref: Some(change.git_ref.clone()),
            base: change.base.clone(),
            suite: Suite::default(),
        };
        let earlier = runs::latest_of(&**self.tx, &self.vault, &target).await?;
        if let Some(run) = earlier.filter(|run| run.has_check_run && run.state != State::Cancelled)
            && self.vault.target(&run)?.base == target.base
        {
            return Ok(Outcome::Ignored("already_checked"));
        }
        let provenance = Provenance { origin, trust: change.trust, from_push: change.is_push, has_check_run: true };
        self.start(target, provenance, change.pull_number).await
    }

    /// `None` leaves it to the repository's own workflow. What is not trusted is never dispatched.
    async fn origin_for(&self, trust: Trust) -> Result<Option<Origin>> {
        Ok(Some(match self.routing {
            Routing::Workflow | Routing::Disabled => return Ok(None),
            _ if trust != Trust::Trusted => Origin::Queue,
            Routing::SelfHosted => Origin::Queue,
            Routing::PreferSelfHosted
                if runners::any_seen_since(&**self.tx, &self.vault.repository, self.tx.now - SEEN_LATELY_MS)
                    .await? =>
            {
                Origin::Queue
            }
            Routing::PreferSelfHosted | Routing::Dispatch => Origin::Dispatch,
        }))
    }

    async fn start(&self, target: Target, provenance: Provenance, pull_number: Option<i64>) -> Result<Outcome> {
        let run = runs::create(self.tx, self.who, &self.vault, target, provenance).await?;
        check_runs::add(self.tx, &run, CheckRun { pull_number, ..CheckRun::of(&run) }).await?;
        endings::limit_waiting(self.tx, &run).await?;
        if run.origin == Origin::Dispatch {
            dispatches::add(self.tx, &self.vault.repository, Some(&run.id)).await?;
        }
        Ok(Outcome::Run(run.id))
    }

    /// Each target once, with the trust that it had. `checks` are newest first.
    async fn rerun(&self, checks: Vec<CheckRun>) -> Result<Outcome> {
        let (mut outcome, mut seen) = (Outcome::Ignored("nothing_to_rerun"), HashSet::new());
        for check in checks {
            let Some(run) = runs::find(&**self.tx, &check.run_id)
                .await?
                .filter(|run| run.origin != Origin::Task && seen.insert(run.target_digest.clone()))
            else {
                continue;
            };
            let target = self.vault.target(&run)?;
            if runs::latest_of(&**self.tx, &self.vault, &target).await?.is_some_and(|latest| !latest.is_over()) {
                continue;
            }
            if let Some(workflow_run_id) = check.workflow_run_id {
                jobs::enqueue(
                    self.tx,
                    &run,
                    &Work::RerunWorkflow { repository_id: run.repository_id.clone(), workflow_run_id },
                    self.tx.now,
                )
                .await?;
                outcome = Outcome::Applied;
            } else if let Some(origin) = self.origin_for(run.trust()).await? {
                outcome = self.start(target, Provenance { origin, ..run.provenance() }, check.pull_number).await?;
            }
        }
        Ok(outcome)
    }
}
