//! A delivery is on disk before it is acknowledged, and is processed once.

use std::fmt;

use sea_orm::sea_query::Expr;
use sea_orm::*;
use serde_json::{Value, json};

use super::payloads::{Action, Delivered, RepositoryAction};
use super::{accounts, routing};
use crate::access::Principal;
use crate::audit::{self, Event};
use crate::clock::{MINUTE_MS, timestamp};
use crate::error::{Error, Result};
use crate::jobs::{self, Owner, Work};
use crate::service::Service;
use crate::store::{self, Tx, table};

/// How long a change waits for the `unsuspend` or the `added` that it may have overtaken.
const OVERTAKING_MS: i64 = MINUTE_MS;

table!(delivery = "deliveries" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: Option<String>,
    pub repository_id: Option<String>,
    pub event: String,
    pub body_digest: String,
    pub key_id: Option<String>,
    pub sealed_action: Option<Vec<u8>>,
    pub outcome: Option<String>,
    pub received_ms: i64,
    pub keep_ms: i64,
    pub expires_ms: Option<i64>,
});
pub(super) use delivery::{Column, Entity, Model as Delivery};

/// Or else why the delivery is ignored.
pub(crate) type Found<T> = Result<std::result::Result<T, &'static str>>;

pub(crate) enum Outcome {
    Run(String),
    /// It changed an account, a repository or a run.
    Applied,
    Ignored(&'static str),
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(id) => write!(formatter, "run:{id}"),
            Self::Applied => formatter.write_str("applied"),
            Self::Ignored(reason) => write!(formatter, "ignored:{reason}"),
        }
    }
}

/// Whom a delivery turns out to concern.
#[derive(Default)]
pub(super) struct Concerns {
    pub(super) tenant_id: Option<String>,
    pub(super) repository_id: Option<String>,
    /// GitHub must be asked first, and that is done in the tenant's own lane.
    calls_an_agent: bool,
}

pub(crate) async fn process(service: &Service, id: &str) -> Result<()> {
    let app = &service.app;
    let tx = app.write_shared().await?;
    let locking = store::invariant(&*tx, [id.into()], || Entity::find_by_id(id).lock_exclusive());
    let delivery: Option<Delivery> = store::first(&*tx, locking).await?;
    let Some(mut delivery) = delivery.filter(|it| it.sealed_action.is_some()) else { return Ok(()) };
    let (key_id, sealed) = delivery.key_id.clone().zip(delivery.sealed_action.clone()).unwrap_or_default();
    let mut concerns = Concerns::default();
    let outcome = match app.keys.unless_destroyed(&key_id).await? {
        Some(key) => {
            let (delivered, until_ms): (Delivered, _) = (key.open(id, &sealed)?, delivery.received_ms + OVERTAKING_MS);
            let may_wait =
                tx.now < until_ms && matches!(delivered.action, Action::Repository(RepositoryAction::Check(_)));
            match apply(service, &tx, &delivered, &mut concerns).await? {
                Outcome::Ignored("suspended" | "removed") if may_wait => return Err(Error::NotBefore(until_ms)),
                outcome => outcome,
            }
        }
        None => Outcome::Ignored("erased"),
    };
    (delivery.tenant_id, delivery.repository_id) = (concerns.tenant_id, concerns.repository_id);
    if !concerns.calls_an_agent {
        return finish(service, tx, delivery, outcome).await;
    }
    let owner = Owner { tenant_id: delivery.tenant_id.as_deref(), repository_id: delivery.repository_id.as_deref() };
    jobs::enqueue(&tx, owner, &Work::TriggerAgent { delivery_id: id.into() }, tx.now).await?;
    delivery.outcome = matches!(outcome, Outcome::Run(_)).then(|| outcome.to_string());
    tx.save(delivery.into_active_model()).await?;
    tx.commit().await
}

/// The second half of a delivery that calls on an agent.
pub(crate) async fn process_trigger(service: &Service, id: &str) -> Result<()> {
    let (app, pending) = (&service.app, || Entity::find_by_id(id).filter(Column::SealedAction.is_not_null()));
    let Some(Delivery {
        key_id: Some(key_id), sealed_action: Some(sealed), repository_id: Some(repository_id), ..
    }) = pending().one(&app.store.reader).await?
    else {
        return Ok(());
    };
    let delivered: Option<Delivered> =
        app.keys.unless_destroyed(&key_id).await?.map(|key| key.open(id, &sealed)).transpose()?;
    let request = match delivered.and_then(|it| it.trigger) {
        Some(trigger) => trigger.look_up(service, &repository_id).await?,
        None => Err("erased"),
    };
    let tx = app.write().await?;
    let Some(delivery) = pending().lock_exclusive().one(&*tx).await? else { return Ok(()) };
    let outcome = match request {
        Ok(request) => request.apply(&tx).await?,
        Err(reason) => Outcome::Ignored(reason),
    };
    finish(service, tx, delivery, outcome).await
}

async fn finish(service: &Service, tx: Tx, delivery: Delivery, outcome: Outcome) -> Result<()> {
    // One delivery can start both a check and a review.
    let outcome = match delivery.outcome.as_ref().filter(|it| it.starts_with("run:")) {
        Some(check) => format!("{check} {outcome}"),
        None => outcome.to_string(),
    };
    let tenant_id = delivery.tenant_id.clone();
    if let Some(tenant_id) = &tenant_id {
        let event = Event::DeliveryRouted { event: &delivery.event, outcome: &outcome };
        audit::record(&tx, tenant_id, &Principal::System, &delivery.id, event).await?;
    }
    let (outcome, expires_ms) = (Some(outcome), Some(tx.now + delivery.keep_ms));
    tx.save(Delivery { key_id: None, sealed_action: None, outcome, expires_ms, ..delivery }.into_active_model())
        .await?;
    tx.commit().await?;
    tenant_id.inspect(|id| service.wakeups.wake(id));
    Ok(())
}

async fn apply(service: &Service, tx: &Tx, delivered: &Delivered, concerns: &mut Concerns) -> Result<Outcome> {
    let accounts = accounts::Accounts { service, tx, sender_id: delivered.sender_id };
    let mut tenant = match accounts.tenant_of(delivered).await? {
        Ok(tenant) => tenant,
        Err(reason) => return Ok(Outcome::Ignored(reason)),
    };
    concerns.tenant_id = Some(tenant.id.clone());
    let action = match &delivered.action {
        Action::Purchase(purchase) => return accounts.purchase(&mut tenant, purchase).await,
        Action::Account(action) => return accounts.change(&mut tenant, delivered, action).await,
        Action::Repository(action) => action,
    };
    let repository = match accounts.repository_of(&tenant, delivered, action).await? {
        Ok(repository) => repository,
        Err(reason) => return Ok(Outcome::Ignored(reason)),
    };
    concerns.repository_id = Some(repository.id.clone());
    if let Some(trigger) = delivered.trigger.as_ref().filter(|_| tenant.is_active()) {
        concerns.calls_an_agent = trigger.agent(&**tx, &repository).await?.is_some();
    }
    routing::route(&service.app, tx, &tenant, repository, action).await
}

/// It can be replayed until it expires.
pub(crate) async fn note_dead_letter(tx: &Tx, id: &str) -> Result<()> {
    let change = Entity::update_many()
        .col_expr(Column::Outcome, Expr::value("dead_letter"))
        .col_expr(Column::ExpiresMs, Expr::col(Column::KeepMs).add(tx.now));
    Ok(change.filter(Column::Id.eq(id)).exec(&**tx).await.map(drop)?)
}

pub(super) async fn has(db: &impl ConnectionTrait, id: &str) -> Result<bool> {
    Ok(Entity::find_by_id(id).exists(db).await?)
}

/// The latest, newest first.
pub(crate) async fn list(db: &impl ConnectionTrait, limit: u32) -> Result<Vec<Value>> {
    let deliveries = Entity::find().order_by_desc(Column::ReceivedMs).limit(u64::from(limit)).all(db).await?;
    let line = |it: Delivery| json!({"id": it.id, "event": it.event, "outcome": it.outcome, "tenant_id": it.tenant_id, "body_digest": it.body_digest, "received_at": timestamp(it.received_ms)});
    Ok(deliveries.into_iter().map(line).collect())
}
