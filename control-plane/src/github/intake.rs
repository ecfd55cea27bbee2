//! Stores deliveries before they are acknowledged. Those that arrive while one commit is under way share the next.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::anyhow;
use axum::body::Bytes;
use checkpost_protocol::Label;
use sea_orm::sea_query::OnConflict;
use sea_orm::*;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::inbox::{Column, Delivery, Entity, Outcome};
use super::payloads::{self, Delivered};
use crate::app::App;
use crate::error::{Result, overloaded};
use crate::jobs;
use crate::lifecycle::policies::{self, Class};
use crate::repositories::{self, GitHubIds};
use crate::sealing::{OwnKey, SealingKey};
use crate::service::Service;
use crate::store::{self, Tx};

const MOST_WAITING: usize = 1024;

struct Arrival {
    id: String,
    event: String,
    body_digest: String,
    /// Or else why it is ignored.
    delivered: std::result::Result<Delivered, &'static str>,
}

/// Told whether its delivery is new, and dropped if that was not stored.
type Waiter = oneshot::Sender<bool>;

/// `None` while no commit is planned.
#[derive(Default)]
pub(crate) struct Intake(Mutex<Option<Vec<(Arrival, Waiter)>>>);

impl Intake {
    fn waiting(&self) -> MutexGuard<'_, Option<Vec<(Arrival, Waiter)>>> {
        self.0.lock().expect("no holder panics")
    }
}

/// Returns whether it is new.
pub(crate) async fn store(service: &Arc<Service>, id: &Label, event: &Label, body: Bytes) -> Result<bool> {
    let (body_digest, delivered) = (hex::encode(Sha256::digest(&body)), payloads::parse(event, &body));
    let (waiter, stored) = oneshot::channel();
    {
        let mut waiting = service.intake.waiting();
        if waiting.is_none() {
            // In a task of its own, so that no sender's leaving cancels the others' commit.
            tokio::spawn(commit_next(Arc::clone(service)));
        }
        let batch = waiting.get_or_insert_default();
        if batch.len() >= MOST_WAITING {
            return Err(overloaded());
        }
        batch.push((Arrival { id: id.to_string(), event: event.to_string(), body_digest, delivered }, waiter));
    }
    Ok(stored.await.map_err(|_| anyhow!("a delivery was not stored"))?)
}

async fn commit_next(service: Arc<Service>) {
    let tx = service.app.write_shared().await;
    let batch = service.intake.waiting().take().unwrap_or_default();
    if let Err(error) = async { commit(&service.app, tx?, batch).await }.await {
        tracing::error!(error = error.for_log(), "deliveries could not be stored");
    }
}

async fn commit(app: &App, tx: Tx, batch: Vec<(Arrival, Waiter)>) -> Result<()> {
    let keep_ms = policies::window_ms(&*tx, Class::Deliveries).await?;
    let (mut keys, mut rows, mut waiters) = (HashMap::new(), Vec::new(), Vec::new());
    for (Arrival { id, event, body_digest, delivered }, waiter) in batch {
        let (tenant_id, repository_id, key_id, sealed_action, outcome, expires_ms) = Default::default();
        let mut row = Delivery {
            id,
            tenant_id,
            repository_id,
            event,
            body_digest,
            key_id,
            sealed_action,
            outcome,
            received_ms: tx.now,
            keep_ms,
            expires_ms,
        };
        match &delivered {
            Ok(delivered) => {
                let ids =
                    delivered.repository.as_ref().zip(delivered.account.as_ref()).map(|(it, owner)| (it.id, owner.id));
                if let std::collections::hash_map::Entry::Vacant(unknown) = keys.entry(ids) {
                    unknown.insert(key_for(app, &tx, ids).await);
                }
                let (key_id, key) = match &keys[&ids] {
                    Ok(key) => key,
                    // One repository's missing key must not fail the others' deliveries.
                    Err(error) => {
                        tracing::error!(error = error.for_log(), "a delivery has no key");
                        continue;
                    }
                };
                (row.key_id, row.sealed_action) = (Some(key_id.clone()), Some(key.seal(&row.id, delivered)));
            }
            Err(reason) => {
                (row.outcome, row.expires_ms) = (Some(Outcome::Ignored(reason).to_string()), Some(tx.now + keep_ms))
            }
        }
        waiters.push((row.id.clone(), delivered.ok().map(|it| it.account.map_or(0, |account| account.id)), waiter));
        rows.push(row);
    }
    if rows.is_empty() {
        return Ok(());
    }
    // Replicas that store the same deliveries then lock them in the same order. Their jobs stay in order of arrival.
    rows.sort_by(|one, other| one.id.cmp(&other.id));
    let mut insert = Entity::insert_many(rows.into_iter().map(Delivery::into_active_model))
        .on_conflict(OnConflict::new().do_nothing().to_owned())
        .into_query();
    let mut new: HashSet<String> = store::column(tx.query_all(insert.returning_col(Column::Id)).await?)?;
    let (mut work, mut answers) = (Vec::new(), Vec::new());
    for (id, account_id, waiter) in waiters {
        let is_new = new.remove(&id);
        work.extend(account_id.filter(|_| is_new).map(|account_id| (id, account_id)));
        answers.push((waiter, is_new));
    }
    jobs::enqueue_deliveries(&tx, work).await?;
    tx.commit().await?;
    answers.into_iter().for_each(|(waiter, is_new)| _ = waiter.send(is_new));
    Ok(())
}

/// The repository's own if it can be, so that its erasure reaches the delivery too.
async fn key_for(app: &App, tx: &Tx, ids: Option<(i64, i64)>) -> Result<(String, SealingKey)> {
    if let Some((repository, owner)) = ids
        && let Some(known) =
            repositories::on_github(&**tx, GitHubIds { repository, owner }).await?.filter(|it| it.removed_ms.is_none())
        && let Some(key) = app.keys.unless_destroyed(&known.key_id).await?
    {
        return Ok((known.key_id, key));
    }
    Ok((OwnKey::Inbox.id().into(), app.keys.get(OwnKey::Inbox.id()).await?))
}
