//! `/api/v1`, for API tokens.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use checkpost_protocol::{ErrorCode, Label, REQUEST_BYTES, RepositoryName, Target, Trust};
use serde::{Deserialize, Serialize};

use super::body::{self, Id, Parameters};
use super::{Service, Shared};
use crate::access::credentials::{self, Kind};
use crate::access::{Action, Principal};
use crate::error::{Error, Result, refuse};
use crate::runs::view::{self, Filter, Findings, RunDetail, RunLine};
use crate::runs::{self};
use crate::{artifacts, repositories, tenants};

const RUNS_PER_PAGE: u32 = 100;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/v1/runs", get(list).post(create))
        .route("/api/v1/runs/{id}", get(show))
        .route("/api/v1/runs/{id}/cancel", post(cancel))
}

/// Whoever holds a live token or session.
pub(super) struct Caller {
    pub(super) who: Principal,
    pub(super) tenant_id: String,
}

impl Caller {
    pub(super) async fn holding(service: &Service, kind: Kind, secret: Option<&str>) -> Result<Option<Self>> {
        let Some(secret) = secret else { return Ok(None) };
        let credential = credentials::find(&service.app.store.reader, kind, secret).await?;
        let Some(live) = credential.filter(|credential| credential.is_live(service.app.clock.now_ms())) else {
            return Ok(None);
        };
        let tenant = tenants::get(&service.app.store.reader, &live.tenant_id).await?;
        Ok(tenant.is_active().then_some(Self { tenant_id: tenant.id, who: Principal::Bearer(live) }))
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let caller = Self::holding(service, Kind::Token, bearer(&parts.headers)).await?;
        caller.ok_or_else(|| {
            refuse(ErrorCode::InvalidToken, "send a live token from `checkpost-server token create` as a bearer")
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Listing {
    repository: Option<RepositoryName>,
    cursor: Option<Label>,
}

#[derive(Serialize)]
pub(super) struct Runs {
    pub(super) runs: Vec<RunLine>,
    pub(super) next_cursor: Option<String>,
}

pub(super) async fn list_runs(service: &Service, Caller { who, tenant_id }: &Caller, listing: Listing) -> Result<Runs> {
    let mut filter =
        Filter { before: listing.cursor.map(|id| id.to_string()), limit: RUNS_PER_PAGE, ..Filter::default() };
    if let Some(name) = &listing.repository {
        filter.repository_id =
            Some(repositories::named(&service.app.store.reader, who, Action::ReadRuns, tenant_id, name).await?.id);
    }
    let runs = view::list(&service.app, who, tenant_id, filter).await?;
    Ok(Runs { next_cursor: runs.get(RUNS_PER_PAGE as usize - 1).map(|last| last.id.clone()), runs })
}

async fn list(State(service): Shared, caller: Caller, Parameters(listing): Parameters<Listing>) -> Result<Json<Runs>> {
    list_runs(&service, &caller, listing).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct Paging {
    page: Option<usize>,
}

impl Paging {
    pub(super) fn number(&self) -> usize {
        self.page.unwrap_or(1).max(1)
    }
}

async fn show(
    State(service): Shared,
    caller: Caller,
    Id(id): Id,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<RunDetail>> {
    run_with_links(&service, &caller, &id, &paging).await.map(Json)
}

pub(super) async fn run_with_links(service: &Service, caller: &Caller, id: &str, paging: &Paging) -> Result<RunDetail> {
    let mut run = view::detail(&service.app, &caller.who, id, Findings::Page(paging.number())).await?;
    artifacts::add_links(&service.app, &service.public_url, id, &mut run.artifacts).await.map(|()| run)
}

#[derive(Deserialize)]
struct NewRun {
    repository: RepositoryName,
    #[serde(flatten)]
    target: Target,
    #[serde(default)]
    labels: Vec<Label>,
}

async fn create(
    State(service): Shared,
    Caller { who, tenant_id }: Caller,
    body: Body,
) -> Result<(StatusCode, Json<RunLine>)> {
    let app = &service.app;
    let NewRun { repository, target, labels } = body::json(&body::read(body, REQUEST_BYTES).await?)?;
    let repository = repositories::named(&app.store.reader, &who, Action::ManageRuns, &tenant_id, &repository).await?;
    let run = runs::queue(app, &who, repository, target, Trust::Trusted, &labels).await?;
    service.wakeups.wake(&tenant_id);
    Ok((StatusCode::CREATED, Json(view::line(app, &run).await?)))
}

async fn cancel(State(service): Shared, caller: Caller, Id(id): Id) -> Result<Json<RunLine>> {
    view::line(&service.app, &runs::cancel(&service.app, &caller.who, &id).await?).await.map(Json)
}
