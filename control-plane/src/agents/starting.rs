//! Starts, cancels or shows the task that a trigger asks for.

use checkpost_protocol::{Target, Trust};
use sea_orm::*;

use super::settings::{self, Agent};
use super::tasks::{self, Column, Entity, Kind, Task};
use super::triggers::{Cause, Command, Trigger};
use crate::access::Principal::System;
use crate::clock::DAY_MS;
use crate::error::Result;
use crate::github::check_runs::{self, CheckRun};
use crate::github::inbox::Outcome;
use crate::repositories::{self, Repository};
use crate::runs::{self, Ending, Origin, Provenance, Vault, endings};
use crate::store::Tx;
use crate::tenants;

/// A trigger whose sender may write, with what GitHub says now.
pub(crate) struct Cleared {
    pub(super) trigger: Trigger,
    pub(super) agent: Agent,
    pub(super) vault: Vault,
    pub(super) start: Option<(Kind, Target, Trust)>,
}

impl Cleared {
    pub(crate) async fn apply(self, tx: &Tx) -> Result<Outcome> {
        let Self { mut trigger, agent, vault, start } = self;
        let Repository { id: repository_id, tenant_id, .. } = &vault.repository;
        if !tenants::lock(tx, tenant_id).await?.is_active()
            || repositories::get(&**tx, repository_id).await?.removed_ms.is_some()
        {
            return Ok(Outcome::Ignored("suspended"));
        }
        // A fix and a review do not wait for each other.
        let mut lasts = Vec::new();
        for kind in [Kind::Fix, Kind::Review].into_iter().filter(|kind| start.as_ref().is_none_or(|it| it.0 == *kind)) {
            if let Some(task) = tasks::on_number(repository_id, trigger.number, &agent.name)
                .filter(Column::Kind.eq(kind))
                .one(&**tx)
                .await?
            {
                lasts.push(runs::lock(tx, &task.run_id).await?);
            }
        }
        let Some((kind, target, trust)) = start else {
            for run in &mut lasts {
                match trigger.command() == Command::Cancel && !run.is_over() {
                    true => endings::cancel(tx, &System, run, Ending::Cancelled).await?,
                    false => check_runs::publish_later(tx, run).await?,
                }
            }
            return Ok(if lasts.is_empty() { Outcome::Ignored("no_task") } else { Outcome::Applied });
        };
        if let Some(mut run) = lasts.pop() {
            let is_outdated = kind == Kind::Review && vault.target(&run)? != target;
            match (run.is_over(), &trigger.cause) {
                (true, Cause::PullChanged) if !is_outdated && run.cause == Some(Ending::Reported) => {
                    return Ok(Outcome::Ignored("already_checked"));
                }
                (true, _) => {}
                _ if is_outdated => endings::cancel(tx, &System, &mut run, Ending::Superseded).await?,
                _ => return Ok(Outcome::Ignored("already_running")),
            }
            if trigger.command() == Command::Retry {
                trigger.request.previous_summary =
                    tasks::line(&**tx, &vault, &run).await?.and_then(|task| task.report).map(|it| it.summary);
            }
        }
        let (quota, of_tenant) =
            (settings::quota(&**tx, tenant_id).await?, || Entity::find().filter(Column::TenantId.eq(tenant_id)));
        if of_tenant().filter(Column::CreatedMs.gt(tx.now - DAY_MS)).count(&**tx).await? as i64 >= quota.daily
            || of_tenant().filter(Column::EndedMs.is_null()).count(&**tx).await? as i64 >= quota.concurrent
        {
            return Ok(Outcome::Ignored("quota_exceeded"));
        }

        let provenance = Provenance { origin: Origin::Task, trust, from_push: false, has_check_run: true };
        let run = runs::create(tx, &System, &vault, target, provenance).await?;
        let mut task = Task {
            run_id: run.id.clone(),
            tenant_id: tenant_id.clone(),
            repository_id: repository_id.clone(),
            agent: agent.name,
            kind,
            number: trigger.number,
            is_pull: trigger.is_pull,
            has_memory: agent.has_memory,
            has_outside_input: !run.trusted || !trigger.is_by_insider,
            sealed_request: None,
            sealed_report: None,
            status: None,
            verdict: None,
            pull_number: None,
            check_run_url: None,
            is_settled: false,
            created_ms: tx.now,
            started_ms: None,
            ended_ms: None,
        };
        task.sealed_request = Some(vault.key.seal(&task.place("request"), &trigger.request));
        tx.insert(task.into_active_model()).await?;
        check_runs::add(tx, &run, CheckRun::of(&run)).await?;
        endings::limit_waiting(tx, &run).await.map(|()| Outcome::Run(run.id))
    }
}
