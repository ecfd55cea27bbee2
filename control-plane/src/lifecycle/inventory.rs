//! "What do you hold about us?"

use sea_orm::ConnectionTrait;
use serde::Serialize;

use super::expiry::{self, Windows};
use super::policies::Policies;
use super::rows::{self, in_scope};
use super::{CLASSES, DataClass, Fate, Scope, erasures, holds};
use crate::app::App;
use crate::clock::timestamp;
use crate::error::Result;

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "InventoryLine")]
pub(crate) struct Line {
    pub(crate) class: &'static str,
    /// Of the class's first table.
    pub(crate) count: i64,
    /// Of sealed content, where a class has much of it.
    pub(crate) bytes: Option<i64>,
    pub(crate) oldest: Option<String>,
    /// Missing if nothing is due to go, or a hold stops it.
    pub(crate) next_deletion: Option<String>,
    pub(crate) lifetime: &'static str,
}

/// `None` for a class that such a scope has no part in.
pub(super) async fn count(db: &impl ConnectionTrait, class: &DataClass, scope: Scope<'_>) -> Result<Option<i64>> {
    let table = &class.tables[0];
    let Some(which) = table.rows_of(scope) else { return Ok(None) };
    rows::count(db, table.name, which).await.map(Some)
}

pub(crate) async fn inventory(app: &App, tenant_id: &str) -> Result<Vec<Line>> {
    let (db, scope) = (&app.store.reader, Scope::tenant(tenant_id));
    let mut rules = expiry::own_rules(app, &Policies::of(db, tenant_id).await?).await?;
    rules.extend(Windows::load(db).await?.rules(&in_scope(scope, "")));
    let mut deadlines = Vec::new();
    for rule in &rules {
        if !holds::is_held(db, Scope { tenant_id, repository_id: rule.repository_id() }).await? {
            deadlines.extend(rule.next_deadline(db).await?.map(|time| (rule.class, time)));
        }
    }
    for erasure in erasures::open_in_tenant(db, tenant_id).await? {
        if !holds::is_held(db, erasure.scope()).await? {
            for class in CLASSES.iter().filter(|class| class.fate == Fate::Erased) {
                deadlines.extend(
                    (count(db, class, erasure.scope()).await? > Some(0)).then_some((class.name, erasure.due_ms)),
                );
            }
        }
    }

    let mut lines = Vec::new();
    let mut oldest_run = None;
    for class in CLASSES {
        let Some(count) = count(db, class, scope).await? else { continue };
        let (mut bytes, mut oldest) = (None, None::<i64>);
        for (table, which) in class.tables.iter().filter_map(|table| Some((table, table.rows_of(scope)?))) {
            if let Some(sql) = table.bytes {
                bytes = rows::aggregate(db, table.name, &format!("coalesce(sum({sql}), 0)"), which.clone()).await?;
            }
            if let Some(time) = table.time {
                oldest = oldest
                    .into_iter()
                    .chain(rows::aggregate(db, table.name, &format!("min({time})"), which).await?)
                    .min();
            }
        }
        // These have the times of their runs.
        let (goes_with, oldest) =
            if matches!(class.name, "results" | "tasks") { ("runs", oldest_run) } else { (class.name, oldest) };
        oldest_run = if class.name == "runs" { oldest } else { oldest_run };
        let expiries = deadlines.iter().filter(|(class, _)| *class == goes_with).map(|(_, time)| *time);
        let next = expiries.min().filter(|_| count > 0);
        let oldest = oldest.filter(|_| count > 0).map(timestamp);
        lines.push(Line {
            class: class.name,
            count,
            bytes,
            oldest,
            next_deletion: next.map(timestamp),
            lifetime: class.lifetime,
        });
    }
    Ok(lines)
}
