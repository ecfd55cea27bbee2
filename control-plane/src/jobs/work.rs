//! Every kind of job.

use serde::{Deserialize, Serialize};

use super::Progress;
use crate::artifacts::deletions;
use crate::error::Result;
use crate::github::{catch_up, check_runs, comments, dispatches, inbox, sync};
use crate::lifecycle::{eraser, exports};
use crate::runs::endings;
use crate::service::Service;

/// Holds ids only.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Work {
    GiveUpWaiting { run_id: String },
    ProcessDelivery { delivery_id: String },
    TriggerAgent { delivery_id: String },
    DeleteObject { deletion_id: String },
    DiscardUnlessKept { locator: String },
    Export { export_id: String },
    Erase { erasure_id: String },
    CatchUp,
    SyncInstallation { installation_id: i64 },
    PublishCheckRun { run_id: String },
    PublishComment { repository_id: String, pull_number: i64 },
    Dispatch { dispatch_id: String },
    RerunWorkflow { repository_id: String, workflow_run_id: i64 },
}

impl Work {
    /// The same work has the same id, so it is queued once and never runs twice at a time.
    pub(super) fn id(&self) -> String {
        match self {
            Self::GiveUpWaiting { run_id } => format!("wait-{run_id}"),
            Self::ProcessDelivery { delivery_id } => format!("delivery-{delivery_id}"),
            Self::TriggerAgent { delivery_id } => format!("trigger-{delivery_id}"),
            Self::DeleteObject { deletion_id } => format!("delete-{deletion_id}"),
            Self::DiscardUnlessKept { locator } => {
                format!("discard-{}", locator.rsplit('/').next().unwrap_or_default())
            }
            Self::Export { export_id } => format!("export-{export_id}"),
            Self::Erase { erasure_id } => format!("erase-{erasure_id}"),
            Self::CatchUp => "catch-up".into(),
            Self::SyncInstallation { installation_id } => format!("sync-{installation_id}"),
            Self::PublishCheckRun { run_id } => format!("check-{run_id}"),
            Self::PublishComment { repository_id, pull_number } => format!("comment-{repository_id}-{pull_number}"),
            Self::Dispatch { dispatch_id } => format!("dispatch-{dispatch_id}"),
            Self::RerunWorkflow { workflow_run_id, .. } => format!("rerun-{workflow_run_id}"),
        }
    }

    /// Each tenant's slow work has lanes of its own, so that a slow one holds up no other.
    pub(super) fn lane(&self, tenant_id: &str) -> String {
        match self {
            Self::GiveUpWaiting { .. } => "runs".into(),
            Self::ProcessDelivery { .. } => "inbox".into(),
            Self::DeleteObject { .. } | Self::DiscardUnlessKept { .. } => format!("objects-{tenant_id}"),
            Self::Export { .. } => format!("exports-{tenant_id}"),
            Self::Erase { .. } => "erasures".into(),
            Self::CatchUp
            | Self::TriggerAgent { .. }
            | Self::SyncInstallation { .. }
            | Self::PublishCheckRun { .. }
            | Self::PublishComment { .. }
            | Self::Dispatch { .. }
            | Self::RerunWorkflow { .. } => format!("github-{tenant_id}"),
        }
    }

    pub(super) async fn run(self, service: &Service) -> Result<Progress> {
        let done = |()| Progress::Done;
        match self {
            Self::GiveUpWaiting { run_id } => endings::give_up_waiting(&service.app, &run_id).await,
            Self::ProcessDelivery { delivery_id } => inbox::process(service, &delivery_id).await.map(done),
            Self::TriggerAgent { delivery_id } => inbox::process_trigger(service, &delivery_id).await.map(done),
            Self::DeleteObject { deletion_id } => deletions::carry_out(&service.app, &deletion_id).await.map(done),
            Self::DiscardUnlessKept { locator } => {
                deletions::discard_unless_kept(&service.app, &locator).await.map(done)
            }
            Self::Export { export_id } => exports::write_pack(&service.app, &export_id).await.map(done),
            Self::Erase { erasure_id } => eraser::advance(&service.app, &erasure_id).await.map(done),
            Self::CatchUp => catch_up::run(service).await,
            Self::SyncInstallation { installation_id } => sync::run(service, installation_id).await.map(done),
            Self::PublishCheckRun { run_id } => check_runs::publish(service, &run_id).await.map(done),
            Self::PublishComment { repository_id, pull_number } => {
                comments::publish(service, &repository_id, pull_number).await.map(done)
            }
            Self::Dispatch { dispatch_id } => dispatches::advance(service, &dispatch_id).await,
            Self::RerunWorkflow { repository_id, workflow_run_id } => {
                dispatches::rerun_workflow(service, &repository_id, workflow_run_id).await.map(done)
            }
        }
    }
}
