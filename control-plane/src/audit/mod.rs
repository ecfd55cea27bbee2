//! What happened, by whom and when. The database refuses to change an event, or to delete one that was not trimmed.

pub(crate) mod chain;

use std::collections::BTreeMap;

use checkpost_findings::Decision;
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::{Permission, Principal};
use crate::agents::Verdict;
use crate::app::App;
use crate::artifacts::deletions::{Outcome, Reason};
use crate::clock::timestamp;
use crate::error::Result;
use crate::github::Routing;
use crate::lifecycle::erasures::Cause;
use crate::lifecycle::policies::Class;
use crate::paging::{Page, Paging};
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
    pub checkpoint: Option<i64>,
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
    TokenCreated { permission: Permission, is_operators: bool },
    #[serde(rename = "token.revoked")]
    TokenRevoked,
    #[serde(rename = "sign_in_link.created")]
    SignInLinkCreated { permission: Permission, is_operators: bool },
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
    #[serde(rename = "run.rerun_requested")]
    RerunRequested,
    #[serde(rename = "finding.dismissed")]
    FindingDismissed { run_id: &'a str },
    #[serde(rename = "finding.restored")]
    FindingRestored,
    #[serde(rename = "api.read")]
    ApiRead { route: &'a str },
    #[serde(rename = "api.refused")]
    ApiRefused { route: &'a str, status: u16 },
    #[serde(rename = "artifact.stored")]
    ArtifactStored { run_id: &'a str, size: i64 },
    #[serde(rename = "artifact.removed")]
    ArtifactRemoved { reason: Reason },
    #[serde(rename = "artifact.downloaded")]
    ArtifactDownloaded,
    #[serde(rename = "artifact.restored")]
    ArtifactRestored,
    #[serde(rename = "artifact.object.deleted")]
    ObjectDeleted { reason: Reason, outcome: Outcome },
    #[serde(rename = "artifact.object.deletion_skipped")]
    ObjectDeletionSkipped { reason: Reason },
    #[serde(rename = "link_key.rotated")]
    LinkKeyRotated,
    #[serde(rename = "retention.changed")]
    RetentionChanged { class: Class, days: Option<i32> },
    #[serde(rename = "runs.expired")]
    RunsExpired { count: usize },
    #[serde(rename = "agents.changed")]
    AgentsChanged,
    #[serde(rename = "task.judged")]
    TaskJudged { verdict: Verdict, memory_reads: usize, memory_writes: usize },
    #[serde(rename = "task.git_access")]
    GitAccessGranted { may_push: bool },
    #[serde(rename = "memory.revoked")]
    MemoryRevoked,
    #[serde(rename = "hold.added")]
    HoldAdded { repository_id: Option<&'a str> },
    #[serde(rename = "hold.released")]
    HoldReleased,
    #[serde(rename = "holds.confirmed")]
    HoldsConfirmed,
    #[serde(rename = "store.backed_up")]
    BackedUp,
    #[serde(rename = "store.restored")]
    Restored { backup_ms: i64 },
    #[serde(rename = "export.requested")]
    ExportRequested { repository_id: Option<&'a str> },
    #[serde(rename = "export.created")]
    ExportCreated { repository_id: Option<&'a str> },
    #[serde(rename = "export.downloaded")]
    ExportDownloaded,
    #[serde(rename = "export.expired")]
    ExportExpired,
    #[serde(rename = "erasure.requested")]
    ErasureRequested { cause: Cause, repository_id: Option<&'a str> },
    #[serde(rename = "erasure.cancelled")]
    ErasureCancelled,
    #[serde(rename = "erasure.completed")]
    ErasureCompleted { cause: Cause, counts: &'a BTreeMap<String, i64> },
    #[serde(rename = "delete_on_uninstall")]
    DeleteOnUninstall { counts: &'a BTreeMap<String, i64> },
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
        checkpoint: NotSet,
        tenant_id: Set(tenant_id.into()),
        at_ms: Set(tx.now),
        kind: Set(event["type"].as_str().unwrap_or_default().into()),
        actor: Set(actor.to_string()),
        subject: Set(subject.into()),
        metadata: Set(event.get("metadata").map_or("{}".into(), Value::to_string)),
    })
    .await
}

/// For an event that describes no change.
pub(crate) async fn record_alone(
    app: &App,
    tenant_id: &str,
    actor: &Principal,
    subject: &str,
    event: Event<'_>,
) -> Result<()> {
    let tx = app.write_shared().await?;
    record(&tx, tenant_id, actor, subject, event).await?;
    tx.commit().await
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditEvent")]
pub(crate) struct EventLine {
    id: i64,
    pub(crate) at: String,
    pub(crate) r#type: String,
    pub(crate) actor: String,
    pub(crate) subject: String,
    pub(crate) metadata: BTreeMap<String, Value>,
}

/// Newest first.
pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str, paging: &Paging) -> Result<Page<EventLine>> {
    let events = event::Entity::find()
        .filter(event::Column::TenantId.eq(tenant_id))
        .apply_if(paging.number::<i64>()?, |events, id| events.filter(event::Column::Id.lt(id)))
        .order_by_desc(event::Column::Id);
    let events = paging.cut(events.limit(paging.limit as u64 + 1).all(db).await?, |event| event.id.to_string());
    Ok(events.map(|event::Model { id, at_ms, kind, actor, subject, metadata, .. }| {
        let metadata = serde_json::from_str(&metadata).unwrap_or_default();
        EventLine { id, at: timestamp(at_ms), r#type: kind, actor, subject, metadata }
    }))
}
