//! Runs, their attempts and their results. Whoever changes any of a run's rows locks the run first.

pub(crate) mod attempts;
mod baselines;
mod content;
pub(crate) mod endings;
pub(crate) mod findings;
pub(crate) mod leases;
pub(crate) mod reruns;
pub(crate) mod results;
mod tables;
pub(crate) mod trends;
pub(crate) mod view;
pub(crate) mod wakeups;

use std::collections::HashMap;
use std::fmt::Display;

use checkpost_protocol::{ErrorCode, GitRef, Label, Target, Trust};
use sea_orm::*;

pub(crate) use self::content::Vault;
pub(crate) use self::tables::run::Model as Run;
pub(crate) use self::tables::{Ending, Origin, State};
use self::tables::{label, run, transition};
use crate::access::{self, Action, Principal, Subject};
use crate::agents::tasks;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::github;
use crate::lifecycle::Scope;
use crate::metrics::Backlog;
use crate::repositories;
use crate::store::{self, Tx};
use crate::tenants::{self, Tenant};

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

    fn subject(&self) -> Subject<'_> {
        Subject::by_ids(&self.tenant_id, &self.repository_id)
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.state, State::Completed | State::Cancelled)
    }
}

/// Queues a run for a daemon that has all of `labels`. The caller has authorized `who` for the repository.
pub(crate) async fn queue(
    app: &App,
    who: &Principal,
    vault: &Vault,
    target: Target,
    trust: Trust,
    labels: &[impl ToString],
) -> Result<Run> {
    let tx = app.write_shared().await?;
    let run = create(&tx, who, vault, target, Provenance::asked_for(Origin::Queue, trust)).await?;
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
        tests_passed: None,
        tests_failed: None,
        lines_hit: None,
        lines_total: None,
        committed_ms: None,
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
    store::find(db, run::Column::Id, id).await
}

pub(crate) async fn by_id(
    db: &impl ConnectionTrait,
    ids: impl Iterator<Item = &String>,
) -> Result<HashMap<String, Run>> {
    let runs = run::Entity::find().filter(run::Column::Id.is_in(ids)).all(db).await?;
    Ok(runs.into_iter().map(|run| (run.id.clone(), run)).collect())
}

/// A run that someone may use, and whose it is.
pub(crate) struct Authorized {
    pub(crate) run: Run,
    pub(crate) vault: Vault,
    pub(crate) tenant: Tenant,
}

impl Authorized {
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject::of(&self.tenant, Some(&self.vault.repository))
    }
}

/// Decided before its key is read.
pub(crate) async fn get(app: &App, who: &Principal, action: Action, id: &str) -> Result<Authorized> {
    let (db, missing) = (&app.store.reader, || refuse(ErrorCode::NotFound, "there is no such run"));
    let run = find(db, &id.parse::<Label>().map_err(|_| missing())?).await?.ok_or_else(missing)?;
    let (tenant, repository) =
        tokio::try_join!(tenants::get(db, &run.tenant_id), repositories::get(db, &run.repository_id))?;
    access::authorize(who, action, Subject::of(&tenant, Some(&repository)))
        .map_err(|denial| denial.into_error(missing()))?;
    Ok(Authorized { run, vault: Vault::of(app, repository).await?, tenant })
}

async fn labels(db: &impl ConnectionTrait, run_id: &str) -> Result<Vec<String>> {
    let labels = label::Entity::find().filter(label::Column::RunId.eq(run_id)).all(db).await?;
    Ok(labels.into_iter().map(|row| row.label).collect())
}

/// In all tenants.
pub(crate) async fn queued(db: &impl ConnectionTrait) -> Result<Backlog> {
    Backlog::of(db, run::Entity::find().filter(run::Column::State.eq(State::Queued)), run::Column::CreatedMs).await
}

/// Its runner learns of it from its next heartbeat. Cancelling again changes nothing.
pub(crate) async fn cancel(app: &App, who: &Principal, Authorized { run, .. }: &Authorized) -> Result<Run> {
    let tx = app.write().await?;
    let mut run = lock(&tx, &run.id).await?;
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
    tx.lock(sea_query::LockType::NoKeyUpdate, run::Column::Id, id).await
}

/// Saves a locked run in a new state. No state is entered any other way.
async fn enter(tx: &Tx, run: &mut Run, state: State, cause: Option<Ending>) -> Result<()> {
    (run.state, run.cause) = (state, cause);
    run.finished_ms = run.is_over().then_some(tx.now);
    let change = run::ActiveModel {
        id: Unchanged(run.id.clone()),
        state: Set(state),
        attempts: Set(run.attempts),
        // Only a claim changes it, and writing it costs a look at the other run.
        baseline_run_id: if state == State::Running { Set(run.baseline_run_id.clone()) } else { NotSet },
        decision: Set(run.decision.clone()),
        inferred: Set(run.inferred),
        cause: Set(cause),
        errors: Set(run.errors),
        warnings: Set(run.warnings),
        notes: Set(run.notes),
        tests_passed: Set(run.tests_passed),
        tests_failed: Set(run.tests_failed),
        lines_hit: Set(run.lines_hit),
        lines_total: Set(run.lines_total),
        committed_ms: Set(run.committed_ms),
        finished_ms: Set(run.finished_ms),
        ..Default::default()
    };
    tx.change(change).await?;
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
