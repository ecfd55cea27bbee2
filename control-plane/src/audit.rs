//! What happened, by whom and when. The database refuses to change or delete an event.

use checkpost_findings::Decision;
use sea_orm::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::Principal;
use crate::clock::timestamp;
use crate::error::Result;
use crate::github::Routing;
use crate::lifecycle::offboarding::Cause;
use crate::runs::Ending;
use crate::store::{Tx, table};

table!(event = "audit_events" {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub tenant_id: String,
    pub at_ms: i64,
    pub kind: String,
    pub actor: String,
    pub subject: String,
    pub metadata: String,
});

/// Also the allow-list of metadata: ids, numbers and fixed words, and never content, names or paths.
#[derive(Serialize)]
#[serde(tag = "type", content = "metadata")]
pub(crate) enum Event<'a> {
    #[serde(rename = "tenant.created")]
    TenantCreated,
    #[serde(rename = "repository.added")]
    RepositoryAdded,
    #[serde(rename = "repository.changed")]
    RepositoryChanged,
    #[serde(rename = "repository.removed")]
    RepositoryRemoved,
    #[serde(rename = "repository.restored")]
    RepositoryRestored,
    #[serde(rename = "github_app.installation.created")]
    InstallationCreated { installation_id: i64 },
    #[serde(rename = "github_app.installation.suspended")]
    InstallationSuspended,
    #[serde(rename = "github_app.installation.unsuspended")]
    InstallationUnsuspended,
    #[serde(rename = "github_app.installation.disabled")]
    InstallationDisabled { cause: Cause },
    #[serde(rename = "tenant.reopened")]
    TenantReopened,
    #[serde(rename = "marketplace.plan_changed")]
    PlanChanged,
    #[serde(rename = "routing.changed")]
    RoutingChanged { routing: Option<Routing> },
    #[serde(rename = "delivery.routed")]
    DeliveryRouted { event: &'a str, outcome: &'a str },
    #[serde(rename = "setup.probed")]
    SetupProbed { revision: i32 },
    #[serde(rename = "runner.invited")]
    RunnerInvited { writes_baselines: bool },
    #[serde(rename = "runner.enrolled")]
    RunnerEnrolled { key_id: &'a str },
    #[serde(rename = "runner.key_rotated")]
    RunnerKeyRotated { key_id: &'a str },
    #[serde(rename = "runner.revoked")]
    RunnerRevoked,
    #[serde(rename = "workspace_cleanup_failed")]
    WorkspaceCleanupFailed { run_id: Option<&'a str> },
    #[serde(rename = "token.created")]
    TokenCreated { may_write: bool },
    #[serde(rename = "token.revoked")]
    TokenRevoked,
    #[serde(rename = "sign_in_link.created")]
    SignInLinkCreated,
    #[serde(rename = "session.started")]
    SessionStarted,
    #[serde(rename = "run.created")]
    RunCreated { repository_id: &'a str, trusted: bool },
    #[serde(rename = "run.claimed")]
    RunClaimed { attempt: i32 },
    #[serde(rename = "run.requeued")]
    RunRequeued { attempt: i32, cause: Ending },
    #[serde(rename = "run.completed")]
    RunCompleted { attempt: i32, decision: Decision, inferred: bool },
    #[serde(rename = "run.cancelled")]
    RunCancelled { cause: Ending },
    #[serde(rename = "baseline.updated")]
    BaselineUpdated,
    #[serde(rename = "job.dead_lettered")]
    JobDeadLettered,
    #[serde(rename = "job.replayed")]
    JobReplayed,
}

/// In the transaction that it describes, so that neither can exist without the other.
pub(crate) async fn record(tx: &Tx, tenant_id: &str, actor: &Principal, subject: &str, event: Event<'_>) -> Result<()> {
    let event = json!(event);
    tx.insert(event::ActiveModel {
        id: NotSet,
        tenant_id: Set(tenant_id.into()),
        at_ms: Set(tx.now),
        kind: Set(event["type"].as_str().unwrap_or_default().into()),
        actor: Set(actor.to_string()),
        subject: Set(subject.into()),
        metadata: Set(event.get("metadata").map_or("{}".into(), Value::to_string)),
    })
    .await
}

/// The latest events, oldest first.
pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str, limit: u32) -> Result<Vec<Value>> {
    let of_tenant = event::Entity::find().filter(event::Column::TenantId.eq(tenant_id));
    let events = of_tenant.order_by_desc(event::Column::Id).limit(u64::from(limit)).all(db).await?;
    let shown = events.into_iter().rev().map(|event::Model { id, at_ms, kind, actor, subject, metadata, .. }| {
        let metadata = metadata.parse::<Value>().unwrap_or_default();
        json!({"id": id, "at": timestamp(at_ms), "type": kind, "actor": actor, "subject": subject, "metadata": metadata})
    });
    Ok(shown.collect())
}
