//! How long things are kept: each tenant's policies, and the deployment's own windows.

use checkpost_protocol::ErrorCode;
use sea_orm::*;

use super::Scope;
use crate::access::Principal;
use crate::audit::{self, Event};
use crate::clock::DAY_MS;
use crate::error::{Result, refuse};
use crate::store::{Tx, settings, stored_enum, table};
use crate::tenants::{self, Tenant};

pub(crate) const MOST_DAYS: i32 = 3650;

stored_enum!(
    #[derive(clap::ValueEnum)]
    Class {
        /// A tenant's runs and their findings
        Runs = "runs",
        /// A tenant's artifacts, or one repository's
        Artifacts = "artifacts",
        /// A tenant's audit events
        Audit = "audit",
        /// The deployment's webhook deliveries
        Deliveries = "deliveries",
        /// The deployment's ended capabilities, enrollments, sessions and probes
        Credentials = "credentials",
        /// The deployment's records of effects that no run refers to
        Effects = "effects",
        /// The deployment's exports that no erasure waits on
        Exports = "exports",
        /// The deployment's wait before an erasure; it may be 0
        Erasure = "erasure",
    }
);

impl Class {
    /// `None` for a class that each tenant sets.
    pub(crate) fn deployment_default(self) -> Option<i32> {
        match self {
            Self::Runs | Self::Artifacts | Self::Audit => None,
            Self::Deliveries | Self::Credentials | Self::Erasure => Some(30),
            Self::Effects => Some(90),
            Self::Exports => Some(7),
        }
    }

    fn setting(self) -> String {
        format!("window/{self}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Window {
    Days(i32),
    Forever,
}

impl Window {
    pub(crate) fn days(self) -> Option<i32> {
        if let Self::Days(days) = self { Some(days) } else { None }
    }

    pub(crate) fn milliseconds(self) -> Option<i64> {
        self.days().map(|days| i64::from(days) * DAY_MS)
    }
}

table!(policy = "retention_policies" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub scope_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub class: String,
    pub tenant_id: String,
    pub repository_id: Option<String>,
    pub days: Option<i32>,
});

/// All that decides when a tenant's data expires.
pub(crate) struct Policies {
    pub(crate) tenant: Tenant,
    pub(crate) rows: Vec<policy::Model>,
}

impl Policies {
    pub(crate) async fn of(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Self> {
        let rows = policy::Entity::find().filter(policy::Column::TenantId.eq(tenant_id)).all(db).await?;
        Ok(Self { tenant: tenants::get(db, tenant_id).await?, rows })
    }

    /// The repository's, else the tenant's, else for artifacts the plan's.
    pub(crate) fn window(&self, class: Class, repository_id: Option<&str>) -> Window {
        let set_for = |id: &str| self.rows.iter().find(|row| row.scope_id == id && row.class == class.to_string());
        let set = repository_id.and_then(set_for).or_else(|| set_for(&self.tenant.id)).map(|row| row.days);
        let of_plan =
            match self.tenant.plan.as_deref().filter(|_| class == Class::Artifacts).map(str::to_lowercase).as_deref() {
                Some("free") => Some(30),
                Some("team") => Some(365),
                _ => None,
            };
        set.unwrap_or(of_plan).map_or(Window::Forever, Window::Days)
    }

    /// As they would be after [`set`].
    pub(crate) fn with(mut self, scope: Scope<'_>, class: Class, window: Option<Window>) -> Self {
        let scope_id = scope.repository_id.unwrap_or(scope.tenant_id);
        self.rows.retain(|row| row.scope_id != scope_id || row.class != class.to_string());
        self.rows.extend(window.map(|window| row(scope, class, window)));
        self
    }
}

fn row(scope: Scope<'_>, class: Class, window: Window) -> policy::Model {
    policy::Model {
        scope_id: scope.repository_id.unwrap_or(scope.tenant_id).into(),
        class: class.to_string(),
        tenant_id: scope.tenant_id.into(),
        repository_id: scope.repository_id.map(String::from),
        days: window.days(),
    }
}

/// Of a class that the deployment sets.
pub(crate) async fn window_ms(db: &impl ConnectionTrait, class: Class) -> Result<i64> {
    let set = settings::get(db, &class.setting()).await?.and_then(|days| days.parse().ok());
    Ok(i64::from(set.or(class.deployment_default()).unwrap_or(MOST_DAYS)) * DAY_MS)
}

pub(crate) fn validate(scope: Scope<'_>, class: Class, window: Option<Window>) -> Result<()> {
    let least = i32::from(class != Class::Erasure);
    let fault = match window {
        _ if scope.repository_id.is_some() && class != Class::Artifacts => {
            "only `artifacts` can be set for one repository".into()
        }
        Some(Window::Days(days)) if !(least..=MOST_DAYS).contains(&days) => {
            format!("a window is from {least} to {MOST_DAYS} days")
        }
        Some(Window::Forever) if class.deployment_default().is_some() => {
            format!("`{class}` cannot be kept for ever: give a number of days")
        }
        _ => return Ok(()),
    };
    Err(refuse(ErrorCode::InvalidRequest, fault))
}

/// With no window, the default applies again. No deadline that is already stored changes.
pub(crate) async fn set(
    tx: &Tx,
    who: &Principal,
    scope: Scope<'_>,
    class: Class,
    window: Option<Window>,
) -> Result<()> {
    validate(scope, class, window)?;
    let (days, scope_id) = (window.and_then(Window::days), scope.repository_id.unwrap_or(scope.tenant_id));
    tenants::lock(tx, scope.tenant_id).await?;
    if class.deployment_default().is_some() {
        settings::set(tx, &class.setting(), &days.map(|days| days.to_string()).unwrap_or_default()).await?;
    } else {
        policy::Entity::delete_by_id((scope_id.to_owned(), class.to_string())).exec(&**tx).await?;
        if let Some(window) = window {
            tx.insert(row(scope, class, window).into_active_model()).await?;
        }
    }
    audit::record(tx, scope.tenant_id, who, scope_id, Event::RetentionChanged { class, days }).await
}
