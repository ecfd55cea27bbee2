//! A probe runs the repository's workflow only to see whether it is set up. Each makes a numbered setup revision.

use checkpost_protocol::{Diagnostic, ErrorCode, Probe};
use checkpost_redact::Redactor;
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use super::oidc::Proof;
use super::{dispatches, installations, workflow_jobs};
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::timestamp;
use crate::error::{Result, refuse};
use crate::repositories::{self, Repository};
use crate::runs::Ending;
use crate::store::{Tx, stored_enum, table};
use crate::tenants;

stored_enum!(State { Pending = "pending", Ready = "ready", Failed = "failed", });

table!(revision = "setup_revisions" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub number: i32,
    pub state: super::State,
    pub sealed_diagnostics: Option<Vec<u8>>,
    pub created_ms: i64,
    pub ended_ms: Option<i64>,
});
use revision::{Column, Entity, Model as Revision};

fn newest_first(repository: &Repository) -> Select<Entity> {
    Entity::find().filter(Column::RepositoryId.eq(&repository.id)).order_by_desc(Column::Number)
}

/// Returns the revision's number.
pub(crate) async fn start(tx: &Tx, who: &Principal, repository: &Repository) -> Result<i32> {
    tenants::lock(tx, &repository.tenant_id).await?.require_active()?;
    if installations::live(&**tx, &repository.tenant_id).await?.and(repository.github_id).is_none() {
        return Err(refuse(
            ErrorCode::Conflict,
            "the GitHub App is not installed on this repository: install it first",
        ));
    }
    let number = newest_first(repository).one(&**tx).await?.map_or(1, |latest| latest.number + 1);
    let revision = Revision {
        id: dispatches::add(tx, repository, None).await?,
        tenant_id: repository.tenant_id.clone(),
        repository_id: repository.id.clone(),
        number,
        state: State::Pending,
        sealed_diagnostics: None,
        created_ms: tx.now,
        ended_ms: None,
    };
    tx.insert(revision.into_active_model()).await?;
    audit::record(tx, &repository.tenant_id, who, &repository.id, Event::SetupProbed { revision: number }).await?;
    Ok(number)
}

pub(super) async fn is_pending(db: &impl ConnectionTrait, id: &str) -> Result<bool> {
    Ok(Entity::find_by_id(id).filter(Column::State.eq(State::Pending)).exists(db).await?)
}

/// Only the first report counts, so it may be repeated.
pub(crate) async fn report(app: &App, tx: &Tx, request: &Probe, proof: &Proof) -> Result<()> {
    let repository = workflow_jobs::repository_of(tx, proof).await?.1;
    let dispatch = dispatches::matched(tx, &repository, proof.run_id, Some(&request.dispatch)).await?;
    end(app, tx, &dispatch.map(|it| it.id).unwrap_or_default(), &request.diagnostics).await
}

pub(super) async fn fail(app: &App, tx: &Tx, id: &str, cause: Ending) -> Result<()> {
    end(app, tx, id, &[Diagnostic { ok: false, message: Redactor::without_secrets().text(cause.explanation()) }]).await
}

async fn end(app: &App, tx: &Tx, id: &str, diagnostics: &[Diagnostic]) -> Result<()> {
    let Some(revision) =
        Entity::find_by_id(id).filter(Column::State.eq(State::Pending)).lock_exclusive().one(&**tx).await?
    else {
        return Ok(());
    };
    let key = app.keys.get(&repositories::get(&**tx, &revision.repository_id).await?.key_id).await?;
    let state =
        if !diagnostics.is_empty() && diagnostics.iter().all(|it| it.ok) { State::Ready } else { State::Failed };
    tx.save(
        Revision { state, sealed_diagnostics: Some(key.seal(id, &diagnostics)), ended_ms: Some(tx.now), ..revision }
            .into_active_model(),
    )
    .await
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SetupRevision")]
pub(crate) struct RevisionLine {
    repository: String,
    pub(crate) revision: i32,
    pub(crate) state: State,
    pub(crate) created_at: String,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

/// Newest first.
pub(crate) async fn list(app: &App, repository: &Repository, most: Option<u64>) -> Result<Vec<RevisionLine>> {
    let mut lines = Vec::new();
    for Revision { id, number, state, sealed_diagnostics, created_ms, .. } in
        newest_first(repository).limit(most).all(&app.store.reader).await?
    {
        let diagnostics = match sealed_diagnostics {
            Some(sealed) => app.keys.get(&repository.key_id).await?.open(&id, &sealed)?,
            None => Vec::new(),
        };
        let (repository, created_at) = (repository.name.clone(), timestamp(created_ms));
        lines.push(RevisionLine { repository, revision: number, state, created_at, diagnostics });
    }
    Ok(lines)
}
