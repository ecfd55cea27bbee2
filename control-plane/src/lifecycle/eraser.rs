//! Carries an erasure out: the keys first, then rows and objects, then a check that all are gone, and only then the
//! receipt. Each step can be repeated, so after a crash it simply starts again.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::anyhow;
use checkpost_protocol::documents::{self, Receipt};
use sea_orm::sea_query::Expr;

use super::erasures::{self, Cause, Erasure, State};
use super::registry::Owner;
use super::rows::{self, select};
use super::{CLASSES, Fate, Scope, Table, exports, holds, inventory};
use crate::access::Principal::System;
use crate::agents::memory;
use crate::app::App;
use crate::audit::{self, Event, chain};
use crate::clock::timestamp;
use crate::error::{Error, Result};
use crate::github::{Routing, erased};
use crate::jobs;
use crate::objects::Locator;
use crate::tenants::{self, Tenant};

// Small, because on SQLite every other writer waits for each batch.
const RUNS_AT_ONCE: u64 = 25;
const ROWS_AT_ONCE: u64 = 200;

const OUT_OF_REACH: [&str; 5] = [
    "GitHub's copies: Check Runs, comments, and the checkouts, logs and artifacts of Actions",
    "the logs of proxies and platforms, and caches on runners",
    "unsealed metadata (names, ids, commits, counts) in backups of the database, and in PostgreSQL's dead rows and log until it reuses them",
    "backups of the key store from before the erasure",
    "exports that were already downloaded, and earlier versions in a versioned object store, which are sealed under the destroyed keys",
];

fn erased_tables() -> impl DoubleEndedIterator<Item = &'static Table> {
    CLASSES.iter().filter(|class| class.fate == Fate::Erased).flat_map(|class| class.tables)
}

pub(crate) async fn advance(app: &App, id: &str) -> Result<()> {
    let Some(erasure) = begin(app, id).await? else { return Ok(()) };
    let scope = erasure.scope();
    let tenant = tenants::get(&app.store.reader, scope.tenant_id).await?;
    if scope.repository_id.is_some() || tenant.erased_ms.is_none() {
        holds::while_unheld(app, scope, destroy_keys_and_packs(app, &tenant, scope)).await?;
        for (table, which) in erased_tables().rev().filter_map(|table| Some((table, table.rows_of(scope)?))) {
            delete_all(app, &erasure, table, which).await?;
        }
    }
    let objects = Locator::of(&[scope.tenant_id].into_iter().chain(scope.repository_id).collect::<Vec<_>>())?;
    holds::while_unheld(app, scope, async { Ok(app.objects.delete(&objects).await?) }).await?;
    if scope.repository_id.is_none() {
        leave_only_the_id(app, scope).await?;
    }
    require_absent(app, scope).await?;
    app.store.scrub(None).await?;
    memory::await_confirmations(app, scope).await?;
    sign_receipt(app, id).await
}

/// `None` if there is nothing more to do.
async fn begin(app: &App, id: &str) -> Result<Option<Erasure>> {
    let db = &app.store.reader;
    let Some(erasure) =
        erasures::find(db, id).await?.filter(|it| matches!(it.state, State::Scheduled | State::Erasing))
    else {
        return Ok(None);
    };
    if erasure.state == State::Erasing {
        return Ok(Some(erasure));
    }
    if erasure.due_ms > app.clock.now_ms() {
        return Err(Error::NotBefore(erasure.due_ms));
    }
    if holds::is_held(db, erasure.scope()).await?
        || exports::is_pending(db, erasure.export_id.as_deref().unwrap_or_default()).await?
    {
        return Err(holds::blocked(app.clock.now_ms()));
    }
    let (mut counts, repositories) = (BTreeMap::new(), erasure.scope().repositories(app).await?);
    for class in CLASSES.iter().filter(|class| class.fate == Fate::Erased) {
        counts.extend(inventory::count(db, class, erasure.scope()).await?.map(|count| (class.name, count)));
    }

    let tx = app.write().await?;
    let tenant = tenants::lock(&tx, &erasure.tenant_id).await?;
    let Some(mut erasure) = erasures::find(&*tx, id).await?.filter(|it| it.state != State::Cancelled) else {
        return Ok(None);
    };
    if erasure.state == State::Scheduled {
        holds::unless_held(&tx, erasure.scope()).await?.ok_or_else(|| holds::blocked(tx.now))?;
        match repositories.first().filter(|_| erasure.repository_id.is_some()) {
            Some(repository) => erased::remember_repository(app, &tx, repository).await?,
            None if erasure.repository_id.is_none() => erased::remember_tenant(app, &tx, &tenant).await?,
            None => {}
        }
        (erasure.state, erasure.counts) = (State::Erasing, Some(serde_json::json!(counts).to_string()));
        erasure.save(&tx).await?;
        memory::ask_to_drop(&tx, erasure.scope()).await?;
    }
    tx.commit().await.map(|()| Some(erasure).filter(|it| it.state == State::Erasing))
}

/// After this, what is left anywhere, in backups too, cannot be read.
async fn destroy_keys_and_packs(app: &App, tenant: &Tenant, scope: Scope<'_>) -> Result<()> {
    let packs = exports::touching(&app.store.reader, scope).await?;
    let mut keys: Vec<_> = scope
        .repositories(app)
        .await?
        .into_iter()
        .map(|it| it.key_id)
        .chain(packs.iter().map(|it| it.key_id.clone()))
        .collect();
    keys.extend(scope.repository_id.is_none().then(|| tenant.key_id.clone()));
    app.keys.destroy(&app.clock, &keys).await?;
    for pack in packs {
        app.objects.delete(&pack.locator()?).await?;
        if scope.repository_id.is_some() && pack.repository_id.is_none() {
            let tx = app.write().await?;
            exports::write_again(app, &tx, pack).await?;
            tx.commit().await?;
        }
    }
    Ok(())
}

async fn delete_all(app: &App, erasure: &Erasure, table: &Table, which: Expr) -> Result<()> {
    let scope = erasure.scope();
    // Runs take their parts with them, and audit events their checkpoints.
    if matches!(table.owner, Owner::Run | Owner::IsTenant) || table.name == "audit_checkpoints" {
        return Ok(());
    }
    if table.name == "audit_events" {
        chain::chain(app, scope.tenant_id).await?;
    }
    while !rows::is_empty(&app.store.reader, table.name, which.clone()).await? {
        let tx = app.write().await?;
        let start = Instant::now();
        let unheld = holds::unless_held(&tx, scope).await?.ok_or_else(|| holds::blocked(tx.now))?;
        // Another process may have finished it, and the rows since are not to go.
        if erasures::find(&*tx, &erasure.id).await?.is_none_or(|it| it.state != State::Erasing) {
            break;
        }
        let removed = match table.name {
            "runs" => {
                let ids = rows::strings(&*tx, select("runs", "id", which.clone()).limit(RUNS_AT_ONCE)).await?;
                rows::delete_runs(&unheld, &ids).await.map(|()| ids.len() as u64)?
            }
            "audit_events" => chain::trim_oldest(app, &unheld, scope.tenant_id, i64::MAX).await?,
            name => rows::delete_some(&tx, name, which.clone(), ROWS_AT_ONCE).await?,
        };
        tx.commit().await?;
        if removed == 0 {
            break;
        }
        // Leaves the database to the other tenants for a while.
        tokio::time::sleep(start.elapsed() / 2).await;
    }
    Ok(())
}

/// The row stays as an opaque id, which the receipt and the erasure's audit events refer to.
async fn leave_only_the_id(app: &App, scope: Scope<'_>) -> Result<()> {
    chain::forget_head(&app.keys, &app.clock, scope.tenant_id).await?;
    let tx = app.write().await?;
    let tenant = tenants::lock(&tx, scope.tenant_id).await?;
    let erased_ms = tenant.erased_ms.or(Some(tx.now));
    let (github_host, github_id, plan, plan_effective_ms) = Default::default();
    let name = format!("erased-{}", tenant.id);
    tenants::save(
        &tx,
        &Tenant {
            name,
            github_host,
            github_id,
            plan,
            plan_effective_ms,
            routing: Routing::Disabled,
            erased_ms,
            ..tenant
        },
    )
    .await?;
    for covered in erasures::open_in_tenant(&*tx, scope.tenant_id)
        .await?
        .into_iter()
        .filter(|it| it.repository_id.is_some() && it.state == State::Scheduled)
    {
        jobs::withdraw(&tx, &covered.work()).await?;
        Erasure { state: State::Cancelled, ..covered }.save(&tx).await?;
    }
    tx.commit().await?;
    tenants::ensure_local(app).await
}

async fn require_absent(app: &App, scope: Scope<'_>) -> Result<()> {
    for (table, which) in erased_tables().filter_map(|table| Some((table, table.rows_of(scope)?))) {
        // Events from after the trimming are the erasure's own, and hold only opaque ids.
        let which = if table.name == "audit_events" {
            sea_orm::ExprTrait::and(
                which,
                Expr::cust("kind NOT LIKE 'job.%' AND kind NOT LIKE 'api.%' AND kind <> 'delivery.routed'"),
            )
        } else {
            which
        };
        if table.name != "audit_checkpoints" && !rows::is_empty(&app.store.reader, table.name, which).await? {
            return Err(anyhow!("the table {} still has rows that were to be erased", table.name).into());
        }
    }
    Ok(())
}

async fn sign_receipt(app: &App, id: &str) -> Result<()> {
    let key = app.keys.signing_key().await?;
    let tx = app.write().await?;
    let tenant_id = erasures::find(&*tx, id).await?.map(|it| it.tenant_id).unwrap_or_default();
    tenants::lock(&tx, &tenant_id).await?;
    let Some(erasure) = erasures::find(&*tx, id).await?.filter(|it| it.state == State::Erasing) else { return Ok(()) };
    let mut kept: BTreeMap<_, _> = CLASSES
        .iter()
        .filter_map(|class| if let Fate::Kept(why) = class.fate { Some((class.name.into(), why.into())) } else { None })
        .collect();
    let audit_reason = match erasure.repository_id {
        Some(_) => "the tenant's log is kept by its own policy, and holds only opaque ids",
        None => "only those of this erasure, under the tenant's opaque id",
    };
    kept.insert("audit events".into(), audit_reason.into());
    let receipt = Receipt {
        erasure_id: id.into(),
        tenant_id: tenant_id.clone(),
        repository_id: erasure.repository_id.clone(),
        cause: erasure.cause.to_string(),
        requested_at: timestamp(erasure.created_ms),
        completed_at: timestamp(tx.now),
        erased: serde_json::from_str(erasure.counts.as_deref().unwrap_or_default()).map_err(anyhow::Error::from)?,
        kept,
        memory_dropped: memory::confirmations(&*tx, erasure.scope()).await?,
        out_of_reach: OUT_OF_REACH.map(String::from).into(),
    };
    let event = match erasure.cause {
        Cause::Uninstall => Event::DeleteOnUninstall { counts: &receipt.erased },
        cause => Event::ErasureCompleted { cause, counts: &receipt.erased },
    };
    audit::record(&tx, &tenant_id, &System, id, event).await?;
    jobs::withdraw(&tx, &erasure.work()).await?;
    Erasure { state: State::Done, receipt: Some(documents::sign(&key, &receipt)), ..erasure }.save(&tx).await?;
    tx.commit().await.map(|()| tracing::info!(erasure = id, "an erasure is done"))
}
