//! The two ways to get a lease: `claim` a queued run, or `open` a new one.

use std::time::Duration;

use checkpost_protocol::{Claim, Label, Lease, Open, ServerUrl, Trust};
use sea_orm::sea_query::{Expr, LockBehavior, LockType, Query};
use sea_orm::*;

use super::attempts::{Attempt, Leased};
use super::content::{Part, Vault};
use super::tables::{Origin, Stage, attempt, label, run};
use super::{Provenance, Run, State, baselines};
use crate::access::{self, Action};
use crate::agents::tasks;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::milliseconds;
use crate::error::Result;
use crate::runners::{self, Runner};
use crate::store::{self, Tx};
use crate::{dismissals, repositories, tenants};

const HEARTBEATS_PER_LEASE: u32 = 4;

pub(crate) enum Outcome {
    Granted(Box<Leased>),
    NoRun,
    /// This request's lease has ended, so only a new request can get another.
    Lapsed,
}

/// The oldest queued run in the runner's reach that asks for no label that it lacks, and for no safe mode that it lacks.
fn eligible(runner: &Runner, claim: &Claim) -> Select<run::Entity> {
    let unmet = Query::select()
        .expr(Expr::val(1))
        .from(label::Entity)
        .and_where(Expr::col((label::Entity, label::Column::RunId)).equals((run::Entity, run::Column::Id)))
        .and_where(label::Column::Label.is_not_in(runner.labels()))
        .to_owned();
    let is_check = run::Column::Origin.eq(Origin::Queue).and(run::Column::Trusted.is_in([true, !claim.safe_mode]));
    // Put so, only the queue's index serves. With plain equalities, a planner may go through the runs that are over.
    let repository = Expr::cust("(runs.repository_id || '')");
    let place = || Expr::tuple([run::Column::State, run::Column::TenantId].map(|column| column.into_expr()));
    let queue = || Expr::tuple([State::Queued.into(), Expr::val(&runner.row.tenant_id)]);
    run::Entity::find()
        .filter(place().gte(queue()).and(place().lte(queue())))
        .filter(is_check.or(tasks::is_for(&claim.agents)))
        .apply_if(runner.repository_ids.as_ref(), |runs, ids| runs.filter(repository.is_in(ids)))
        .filter(Expr::not_exists(unmet))
        .order_by_asc(run::Column::State)
        .order_by_asc(run::Column::TenantId)
        .order_by_asc(run::Column::Id)
}

/// A look that takes no lock.
pub(crate) async fn any_eligible(app: &App, runner: &Runner, claim: &Claim) -> Result<bool> {
    Ok(eligible(runner, claim).one(&app.store.reader).await?.is_some())
}

/// A claim's search for a run. It is written before its transaction begins, which others wait for.
pub(crate) struct Search<'a> {
    runner: &'a Runner,
    request_id: &'a Label,
    statement: Statement,
}

impl<'a> Search<'a> {
    pub(crate) fn new(app: &App, runner: &'a Runner, claim: &'a Claim) -> Self {
        let next = eligible(runner, claim).lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked);
        Self { runner, request_id: &claim.request_id, statement: next.build(app.store.reader.get_database_backend()) }
    }
}

pub(crate) async fn claim(app: &App, tx: &Tx, search: Search<'_>, lease: Duration) -> Result<Outcome> {
    let Search { runner, request_id, statement } = search;
    runners::note_claim(tx, runner).await?;
    if let Some(earlier) = granted_earlier(app, tx, runner, request_id).await? {
        return Ok(earlier.still_live(tx).map_or(Outcome::Lapsed, |granted| Outcome::Granted(granted.into())));
    }
    let next = store::first(&**tx, statement).await?;
    let allowed = |run: &Run| access::authorize(&runner.principal(), Action::Report, run.subject()).is_ok();
    let Some(run) = next.filter(allowed) else { return Ok(Outcome::NoRun) };
    grant(tx, runner, request_id, Vault::for_run(app, tx, &run).await?, run, lease)
        .await
        .map(|granted| Outcome::Granted(granted.into()))
}

pub(crate) async fn open(app: &App, tx: &Tx, runner: &Runner, request: Open, lease: Duration) -> Result<Leased> {
    if let Some(earlier) = granted_earlier(app, tx, runner, &request.request_id).await? {
        return earlier.still_live(tx);
    }
    let who = runner.principal();
    let tenant = tenants::get(&**tx, &runner.row.tenant_id).await?;
    let repository = repositories::named(&**tx, &who, Action::Report, &tenant, &request.repository).await?;
    let vault = Vault::of(app, repository).await?;
    let run =
        super::create(tx, &who, &vault, request.target, Provenance::asked_for(Origin::Opened, Trust::Trusted)).await?;
    grant(tx, runner, &request.request_id, vault, run, lease).await
}

/// A retry whose first try got through.
pub(crate) async fn granted_earlier(app: &App, tx: &Tx, runner: &Runner, request_id: &Label) -> Result<Option<Leased>> {
    let (runner_id, request_id) = (&runner.row.id, &**request_id);
    let finding = store::invariant(&**tx, [runner_id.into(), request_id.into()], || {
        let same = attempt::Column::RunnerId.eq(runner_id).and(attempt::Column::RequestId.eq(request_id));
        attempt::Entity::find().filter(same)
    });
    let Some(attempt) = store::first::<Attempt>(&**tx, finding).await? else { return Ok(None) };
    let run = super::lock(tx, &attempt.run_id).await?;
    Ok(Some(Leased { vault: Vault::for_run(app, tx, &run).await?, run, attempt }))
}

/// The run is locked, and is queued or has only an inferred verdict.
pub(crate) async fn grant(
    tx: &Tx,
    runner: &Runner,
    request_id: &Label,
    vault: Vault,
    mut run: Run,
    lease: Duration,
) -> Result<Leased> {
    (run.attempts, run.decision, run.inferred) = (run.attempts + 1, None, false);
    run.baseline_run_id = baselines::to_compare_with(tx, &vault, &run).await?;
    let attempt = Attempt {
        id: tx.new_id(),
        tenant_id: run.tenant_id.clone(),
        run_id: run.id.clone(),
        number: run.attempts,
        runner_id: runner.row.id.clone(),
        request_id: request_id.to_string(),
        stage: Stage::Claimed,
        started_ms: tx.now,
        lease_until_ms: tx.now + milliseconds(lease),
        ending: None,
        result_digest: None,
    };
    tx.insert(attempt.clone().into_active_model()).await?;
    super::enter(tx, &mut run, State::Running, None).await?;
    tasks::note_claim(tx, &run, runner).await?;
    audit::record(tx, &run.tenant_id, &runner.principal(), &run.id, Event::RunClaimed { attempt: attempt.number })
        .await?;
    Ok(Leased { vault, run, attempt })
}

impl Leased {
    pub(crate) fn still_live(self, tx: &Tx) -> Result<Self> {
        self.attempt.require_live(tx.now).map(|()| self)
    }

    /// After the commit, because a baseline can be large.
    pub(crate) async fn into_lease(self, app: &App, public_url: &ServerUrl, lease: Duration) -> Result<Lease> {
        let Self { vault, run, attempt } = self;
        let baseline = match &run.baseline_run_id {
            Some(id) => vault.read(&app.store.reader, id, Part::Fingerprints).await?,
            None => None,
        };
        let (target, task) = (vault.target(&run)?, tasks::for_lease(app, &vault, &run).await?);
        let dismissed = dismissals::for_lease(&app.store.reader, &vault).await?;
        let lease = || -> anyhow::Result<Lease> {
            Ok(Lease {
                id: attempt.id.parse()?,
                run_id: run.id.parse()?,
                run_url: public_url.join(&format!("/runs/{}", run.id)),
                attempt: attempt.number.try_into()?,
                repository: vault.repository.name.parse()?,
                repository_id: vault.repository.id.parse()?,
                git_url: vault.repository.git_url.as_deref().map(str::parse).transpose()?,
                target,
                trust: run.trust(),
                heartbeat_ms: (lease / HEARTBEATS_PER_LEASE).as_millis() as u64,
                baseline,
                dismissed,
                task,
            })
        };
        Ok(lease()?)
    }
}
