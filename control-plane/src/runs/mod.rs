//! Runs, their attempts and their results. Whoever changes any of a run's rows locks the run first.

pub(crate) mod attempts;
mod baselines;
mod content;
pub(crate) mod endings;
pub(crate) mod leases;
pub(crate) mod results;
mod tables;
pub(crate) mod view;
pub(crate) mod wakeups;

use std::fmt::Display;

use checkpost_protocol::{ErrorCode, GitRef, Label, Target, Trust};
use sea_orm::*;

pub(crate) use self::content::Vault;
pub(crate) use self::tables::run::Model as Run;
pub(crate) use self::tables::{Ending, Origin, State};
use self::tables::{label, run, transition};
use crate::access::{self, Action, Principal};
use crate::agents::tasks;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::lifecycle::Scope;
use crate::repositories::{self, Repository};
use crate::store::Tx;
use crate::{github, tenants};

/// How a run came about.
#[derive(Clone, Copy)]
pub(crate) struct Provenance {
    pub(crate) origin: Origin,
    pub(crate) trust: Trust,
    /// GitHub has said that the commit was pushed to the ref, so the run may become its baseline.
    pub(crate) from_push: bool,
    pub(crate) has_check_run: bool,
}

impl Provenance {
    pub(crate) fn asked_for(origin: Origin, trust: Trust) -> Self {
        Self { origin, trust, from_push: false, has_check_run: false }
    }
}

impl Run {
    pub(crate) fn trust(&self) -> Trust {
        if self.trusted { Trust::Trusted } else { Trust::Untrusted }
    }

    pub(crate) fn provenance(&self) -> Provenance {
        Provenance {
            origin: self.origin,
            trust: self.trust(),
            from_push: self.from_push,
            has_check_run: self.has_check_run,
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.state, State::Completed | State::Cancelled)
    }
}

/// Queues a run for a daemon that has all of `labels`. The caller has authorized `who` for the repository.
pub(crate) async fn queue(
    app: &App,
    who: &Principal,
    repository: Repository,
    target: Target,
    trust: Trust,
    labels: &[Label],
) -> Result<Run> {
    let vault = Vault::of(app, repository).await?;
    let tx = app.write().await?;
    let run = create(&tx, who, &vault, target, Provenance::asked_for(Origin::Queue, trust)).await?;
    for label in labels {
        let row = label::Model { tenant_id: run.tenant_id.clone(), run_id: run.id.clone(), label: label.to_string() };
        tx.insert_if_new(row.into_active_model()).await?;
    }
    tx.commit().await?;
    Ok(run)
}

/// Another run of the same commit, ref and suite gets the next re-run number.
pub(crate) async fn create(
    tx: &Tx,
    who: &Principal,
    vault: &Vault,
    target: Target,
    provenance: Provenance,
) -> Result<Run> {
    let Provenance { origin, trust, from_push, has_check_run } = provenance;
    let target = Target { git_ref: target.git_ref.as_ref().map(GitRef::full), ..target };
    let target = match (&target.base, trust) {
        // Safe mode takes its configuration from the base.
        (None, Trust::Untrusted) => Target { base: vault.repository.default_branch.parse().ok(), ..target },
        _ => target,
    };
    tenants::lock_shared(tx, &vault.repository.tenant_id).await?.require_active()?;
    let repository = repositories::lock(tx, &vault.repository.id).await?;
    if repository.removed_ms.is_some() {
        return Err(refuse(
            ErrorCode::Suspended,
            "this repository was removed from the GitHub App, or its erasure is pending",
        ));
    }
    let previous = latest_of(&**tx, vault, &target).await?;

    let id = tx.new_id();
    let run = Run {
        tenant_id: repository.tenant_id.clone(),
        repository_id: repository.id.clone(),
        commit_id: target.commit.to_string(),
        target_digest: vault.target_digest(&target),
        ref_digest: vault.ref_digest(target.git_ref.as_ref()),
        rerun: previous.map_or(0, |previous| previous.rerun + 1),
        sealed_target: vault.seal_target(&id, &target),
        id,
        origin,
        trusted: trust == Trust::Trusted,
        from_push,
        has_check_run,
        state: State::Queued,
        attempts: 0,
        baseline_run_id: None,
        decision: None,
        inferred: false,
        cause: None,
        errors: 0,
        warnings: 0,
        notes: 0,
        created_ms: tx.now,
        finished_ms: None,
    };
    tx.insert(run.clone().into_active_model()).await?;
    record_transition(tx, &run, run.state, None).await?;
    let event = Event::RunCreated { repository_id: &repository.id, trusted: run.trusted };
    audit::record(tx, &run.tenant_id, who, &run.id, event).await?;
    Ok(run)
}

pub(crate) async fn latest_of(db: &impl ConnectionTrait, vault: &Vault, target: &Target) -> Result<Option<Run>> {
    let same = run::Column::RepositoryId
        .eq(&vault.repository.id)
        .and(run::Column::TargetDigest.eq(vault.target_digest(target)));
    Ok(run::Entity::find().filter(same).order_by_desc(run::Column::Rerun).one(db).await?)
}

pub(crate) async fn with_check_run_ended_since(
    db: &impl ConnectionTrait,
    scope: Scope<'_>,
    since_ms: i64,
) -> Result<Vec<Run>> {
    let ended = run::Column::TenantId
        .eq(scope.tenant_id)
        .and(run::Column::HasCheckRun.eq(true))
        .and(run::Column::FinishedMs.gte(since_ms));
    Ok(run::Entity::find()
        .filter(ended)
        .apply_if(scope.repository_id, |all, id| all.filter(run::Column::RepositoryId.eq(id)))
        .all(db)
        .await?)
}

/// For the server's own work.
pub(crate) async fn find(db: &impl ConnectionTrait, id: &str) -> Result<Option<Run>> {
    Ok(run::Entity::find_by_id(id).one(db).await?)
}

/// Decided before anything of the run's is unsealed.
pub(crate) async fn get(db: &impl ConnectionTrait, who: &Principal, action: Action, id: &str) -> Result<Run> {
    let missing = || refuse(ErrorCode::NotFound, "there is no such run");
    let id = id.parse::<Label>().map_err(|_| missing())?;
    let run = run::Entity::find_by_id(&*id).one(db).await?.ok_or_else(missing)?;
    access::authorize(who, action, &run.tenant_id, &run.repository_id)
        .map_err(|denial| denial.into_error(missing()))?;
    Ok(run)
}

/// Its runner learns of it from its next heartbeat. Cancelling again changes nothing.
pub(crate) async fn cancel(app: &App, who: &Principal, id: &str) -> Result<Run> {
    let tx = app.write().await?;
    let mut run = lock(&tx, &get(&*tx, who, Action::ManageRuns, id).await?.id).await?;
    match run.state {
        State::Cancelled => return Ok(run),
        State::Completed => return Err(refuse(ErrorCode::Conflict, "the run has already completed")),
        State::Running | State::Queued => endings::cancel(&tx, who, &mut run, Ending::Cancelled).await?,
    }
    tx.commit().await?;
    Ok(run)
}

/// What a queued run needs, in words.
pub(crate) fn waiting_for(run: &Run, labels: &[String]) -> Option<String> {
    if run.origin == Origin::Dispatch {
        return (run.state == State::Queued).then(|| "the dispatched workflow to start".into());
    }
    if run.origin == Origin::Task {
        return (run.state == State::Queued)
            .then(|| "a daemon that has this agent (`checkpost daemon --agents`)".into());
    }
    let labels = (!labels.is_empty()).then(|| format!(" with the labels {}", labels.join(", ")));
    let safe_mode = if run.trusted {
        ""
    } else {
        " that has safe mode (`checkpost daemon --container-image`), because the run is untrusted"
    };
    (run.state == State::Queued).then(|| format!("a daemon{}{safe_mode}", labels.unwrap_or_default()))
}

pub(crate) async fn lock(tx: &Tx, id: &str) -> Result<Run> {
    let locked = run::Entity::find_by_id(id).lock(sea_query::LockType::NoKeyUpdate).one(&**tx).await?;
    Ok(locked.ok_or(DbErr::RecordNotFound(id.into()))?)
}

/// Saves a locked run in a new state. No state is entered any other way.
async fn enter(tx: &Tx, run: &mut Run, state: State, cause: Option<Ending>) -> Result<()> {
    (run.state, run.cause) = (state, cause);
    run.finished_ms = run.is_over().then_some(tx.now);
    let change = run::ActiveModel {
        state: Set(state),
        attempts: Set(run.attempts),
        baseline_run_id: Set(run.baseline_run_id.clone()),
        decision: Set(run.decision.clone()),
        inferred: Set(run.inferred),
        cause: Set(cause),
        errors: Set(run.errors),
        warnings: Set(run.warnings),
        notes: Set(run.notes),
        finished_ms: Set(run.finished_ms),
        ..Default::default()
    };
    run::Entity::update_many().set(change).filter(run::Column::Id.eq(&run.id)).exec(&**tx).await?;
    if run.origin == Origin::Task && run.is_over() {
        tasks::note_end(tx, run).await?;
    }
    if run.has_check_run {
        github::check_runs::publish_later(tx, run).await?;
    }
    // A run starts running by being claimed, which is its attempt's first stage.
    match state {
        State::Running => record_transition(tx, run, tables::Stage::Claimed, cause).await,
        state => record_transition(tx, run, state, cause).await,
    }
}

async fn record_transition(tx: &Tx, run: &Run, entered: impl Display, cause: Option<Ending>) -> Result<()> {
    tx.insert(transition::ActiveModel {
        id: NotSet,
        tenant_id: Set(run.tenant_id.clone()),
        run_id: Set(run.id.clone()),
        attempt: Set(run.attempts),
        entered: Set(entered.to_string()),
        cause: Set(cause),
        at_ms: Set(tx.now),
    })
    .await
}
