//! Shows the retention windows, and changes one after showing what that would delete.

use std::str::FromStr;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::expiry::Windows;
use super::policies::{self, Class, Policies, Window};
use super::sweep::{self, Counts, Mode};
use crate::access::Principal;
use crate::app::App;
use crate::clock::DAY_MS;
use crate::error::Result;
use crate::repositories;

/// A number of days, `forever` or `default`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Choice(Option<Window>);

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Ok(Self(match text.trim() {
            "default" => None,
            "forever" => Some(Window::Forever),
            days => Some(Window::Days(
                days.trim_end_matches('d').parse().map_err(|_| "give a number of days, `forever` or `default`")?,
            )),
        }))
    }
}

impl TryFrom<serde_json::Value> for Choice {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> std::result::Result<Self, Self::Error> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Window")]
pub(crate) struct WindowLine {
    pub(crate) class: Class,
    /// Set for a repository's override.
    pub(crate) repository: Option<String>,
    /// Null is for ever.
    pub(crate) days: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Retention {
    /// The tenant's own, and its repositories' overrides.
    pub(crate) tenant: Vec<WindowLine>,
    /// The same for every tenant, and the operator's to set.
    pub(crate) deployment: Vec<WindowLine>,
}

pub(crate) async fn list(app: &App, tenant_id: &str) -> Result<Retention> {
    let db = &app.store.reader;
    let (policies, mut tenant, mut deployment) = (Policies::of(db, tenant_id).await?, Vec::new(), Vec::new());
    for class in Class::value_variants().iter().copied() {
        let line = |days| WindowLine { class, repository: None, days };
        match class.deployment_default() {
            Some(_) => deployment.push(line(Some(policies::window_ms(db, class).await? / DAY_MS))),
            None => tenant.push(line(policies.window(class, None).days().map(i64::from))),
        }
    }
    for (row, id) in policies.rows.iter().filter_map(|row| Some((row, row.repository_id.as_ref()?))) {
        let repository = Some(repositories::get(db, id).await?.name);
        tenant.push(WindowLine { class: Class::Artifacts, repository, days: row.days.map(i64::from) });
    }
    Ok(Retention { tenant, deployment })
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Changed {
    /// False for a shorter window that was not confirmed.
    pub(crate) applied: bool,
    /// What the next sweep deletes under the new window, by class.
    pub(crate) would_delete: Counts,
}

pub(crate) async fn change(
    app: &App,
    who: &Principal,
    scope: Scope<'_>,
    class: Class,
    Choice(window): Choice,
    is_confirmed: bool,
) -> Result<Changed> {
    policies::validate(scope, class, window)?;
    let db = &app.store.reader;
    let (policies, mut windows, mut counts) =
        (Policies::of(db, scope.tenant_id).await?, Windows::load(db).await?, Counts::new());
    let is_shorter = if let Some(default) = class.deployment_default() {
        let proposed = window.unwrap_or(Window::Days(default)).milliseconds().unwrap_or_default();
        match class {
            Class::Credentials => windows.credentials = proposed,
            Class::Effects => windows.effects = proposed,
            _ => {}
        }
        counts = sweep::sweep(app, &windows, Mode::DryRun).await?;
        proposed < policies::window_ms(db, class).await?
    } else {
        let (current, proposed) = (policies.window(class, scope.repository_id), policies.with(scope, class, window));
        sweep::sweep_tenant(app, &proposed, &windows, Mode::DryRun, &mut counts).await?;
        proposed.window(class, scope.repository_id) < current
    };
    let applied = is_confirmed || !is_shorter;
    if applied {
        let tx = app.write().await?;
        policies::set(&tx, who, scope, class, window).await?;
        tx.commit().await?;
    }
    Ok(Changed { applied, would_delete: counts })
}
