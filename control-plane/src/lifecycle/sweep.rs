//! Deletes what has expired, in small transactions. Several replicas may do so at once.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{EntityTrait, QueryFilter, QuerySelect};

use super::expiry::{self, Removal, Rule, Windows};
use super::holds::{self, Unheld};
use super::policies::Policies;
use super::rows::{self, in_scope, select};
use super::{Scope, exports};
use crate::access::Principal::System;
use crate::app::App;
use crate::artifacts::{self, deletions};
use crate::audit::{self, Event, chain};
use crate::error::{Error, Result};
use crate::jobs::{self, Work};
use crate::repositories;
use crate::service::Service;
use crate::store::Tx;

const ROWS_AT_ONCE: u64 = 500;
const RUNS_AT_ONCE: u64 = 50;

/// By data class.
pub(crate) type Counts = BTreeMap<&'static str, i64>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Delete,
    DryRun,
}

pub(crate) async fn sweep_and_log(Service { app, metrics, .. }: &Service) -> Result<()> {
    let swept = async { sweep(app, &Windows::load(&app.store.reader).await?, Mode::Delete).await }.await;
    metrics.note_sweep(swept.as_ref().ok(), app.clock.now_ms());
    for (class, count) in swept?.into_iter().filter(|(class, _)| *class != "nonces and locks") {
        tracing::info!(class, count, "swept");
    }
    Ok(())
}

pub(crate) async fn sweep(app: &App, windows: &Windows, mode: Mode) -> Result<Counts> {
    let (db, now, mut counts) = (&app.store.reader, app.clock.now_ms(), Counts::new());
    if mode == Mode::Delete {
        chain::chain_all(app).await?;
    }
    for table in ["nonces", "tenant_locks"] {
        apply(
            app,
            &Rule {
                class: "nonces and locks",
                table,
                rows: Expr::val(true),
                deadline: "expires_ms".into(),
                removal: Removal::Rows,
            },
            None,
            mode,
            &mut counts,
        )
        .await?;
    }
    for rule in windows
        .rules(&Expr::col("tenant_id").is_null())
        .iter()
        .filter(|rule| matches!(rule.table, "deliveries" | "credentials"))
    {
        apply(app, rule, None, mode, &mut counts).await?;
    }

    let with_tenant = Expr::col("tenant_id").is_not_null();
    let candidates = windows.rules(&with_tenant).into_iter().map(|rule| (rule.table, rule.due(now)));
    let mut tenant_ids = BTreeSet::new();
    for (table, which) in candidates.chain([("artifacts", with_tenant.clone()), ("retention_policies", with_tenant)]) {
        tenant_ids.extend(rows::strings(db, select(table, "tenant_id", which).distinct()).await?);
    }
    let mut outcome = Ok(());
    for tenant_id in tenant_ids {
        // One tenant's fault must not keep the others' data past its day.
        let swept =
            async { sweep_tenant(app, &Policies::of(db, &tenant_id).await?, windows, mode, &mut counts).await }.await;
        outcome = outcome.and(swept);
    }
    outcome.map(|()| counts)
}

pub(crate) async fn sweep_tenant(
    app: &App,
    policies: &Policies,
    windows: &Windows,
    mode: Mode,
    counts: &mut Counts,
) -> Result<()> {
    let tenant_id = &policies.tenant.id;
    for rule in expiry::own_rules(app, policies)
        .await?
        .into_iter()
        .chain(windows.rules(&in_scope(Scope::tenant(tenant_id), "")))
    {
        let scope = Scope { tenant_id, repository_id: rule.repository_id() };
        if !holds::is_held(&app.store.reader, scope).await? {
            apply(app, &rule, Some(scope), mode, counts).await?;
        }
    }
    Ok(())
}

async fn apply(app: &App, rule: &Rule, scope: Option<Scope<'_>>, mode: Mode, counts: &mut Counts) -> Result<()> {
    let (db, now) = (&app.store.reader, app.clock.now_ms());
    let mut left = rows::count(db, rule.table, rule.due(now)).await?;
    while left > 0 {
        let removed = match (mode, &rule.removal) {
            (Mode::DryRun, _) => left,
            (_, Removal::Exports) => match exports::expire_one(app, rule.due(now)).await {
                Err(Error::NotBefore(_)) => 0,
                expired => expired?.into(),
            },
            _ => {
                let tx = app.write().await?;
                let unheld = match scope {
                    Some(scope) => holds::unless_held(&tx, scope).await?,
                    None => Some(Unheld { tx: &tx }),
                };
                let Some(unheld) = unheld else { break };
                let removed = remove_some(app, &unheld, rule, scope.map_or("", |it| it.tenant_id), now).await?;
                tx.commit().await.map(|()| removed as i64)?
            }
        };
        if removed == 0 {
            break;
        }
        *counts.entry(rule.class).or_default() += removed;
        left -= removed;
    }
    Ok(())
}

async fn remove_some(app: &App, unheld: &Unheld<'_>, rule: &Rule, tenant_id: &str, now: i64) -> Result<u64> {
    let (tx, due): (&Tx, _) = (unheld.tx, rule.due(now));
    match &rule.removal {
        Removal::Rows | Removal::Exports => rows::delete_some(tx, rule.table, due, ROWS_AT_ONCE).await,
        Removal::AuditEvents { window_ms } => chain::trim_oldest(app, unheld, tenant_id, now - window_ms + 1).await,
        Removal::Deliveries => {
            let ids = rows::strings(&**tx, select(rule.table, "id", due).limit(ROWS_AT_ONCE)).await?;
            let dead_letters = ids.iter().flat_map(|id| {
                [Work::ProcessDelivery { delivery_id: id.clone() }, Work::TriggerAgent { delivery_id: id.clone() }]
            });
            jobs::withdraw_all(tx, dead_letters).await?;
            rows::delete(tx, rule.table, Expr::col("id").is_in(ids)).await
        }
        Removal::Artifacts(vault) => {
            repositories::lock(tx, &vault.repository.id).await?;
            let expired = artifacts::Entity::find().filter(due).limit(RUNS_AT_ONCE).all(&**tx).await?;
            let count = expired.len() as u64;
            for artifact in expired {
                let reason =
                    if artifact.is_replaced { deletions::Reason::Replaced } else { deletions::Reason::Expired };
                deletions::remove(unheld, vault, artifact, reason).await?;
            }
            Ok(count)
        }
        Removal::Runs(vault) => {
            let ids = rows::strings(
                &**tx,
                select(rule.table, "id", due).limit(RUNS_AT_ONCE).lock(sea_orm::sea_query::LockType::Update),
            )
            .await?;
            if !ids.is_empty() {
                rows::delete_runs(unheld, &ids).await?;
                audit::record(tx, tenant_id, &System, &vault.repository.id, Event::RunsExpired { count: ids.len() })
                    .await?;
            }
            Ok(ids.len() as u64)
        }
    }
}
