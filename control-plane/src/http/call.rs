//! A request to the API or to a page. Both call the same operations with it, so the API covers all that the pages do.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::RequestPartsExt;
use axum::body::Bytes;
use axum::extract::{Path, Request};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use checkpost_protocol::{ErrorCode, Label, REQUEST_BYTES, RepositoryName};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::visitors::Visitor;
use super::{body, not_found, trail};
use crate::access::{self, Action, Principal, Reach, Subject};
use crate::app::App;
use crate::error::{Error, Result, refuse};
use crate::paging::Paging;
use crate::repositories::{self, Repository};
use crate::runs::{self, Authorized};
use crate::service::Service;
use crate::store::Db;
use crate::tenants::{self, Tenant};

pub(super) const DEFAULT_LIMIT: u32 = 50;
pub(super) const HIGHEST_LIMIT: u32 = 500;

pub(super) type Answerer = Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Call {
    pub(super) service: Arc<Service>,
    pub(super) who: Principal,
    pub(super) headers: HeaderMap,
    pub(super) path: HashMap<String, String>,
    pub(super) query: String,
    /// How long a page is, unless the query says.
    page_size: u32,
    /// Of a `POST`.
    body: Option<Bytes>,
    is_page: bool,
    /// Whose data it was authorized for, and the id of what it was about.
    touched: Arc<OnceLock<(Tenant, String)>>,
}

#[derive(Deserialize)]
struct Common {
    tenant: Option<Label>,
    cursor: Option<String>,
    limit: Option<u32>,
}

fn is_plain(text: &str) -> bool {
    text.len() <= 256 && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Limits, answers and audits a request.
pub(super) async fn answer(
    service: &Arc<Service>,
    visitor: &Visitor,
    route: &str,
    request: Request,
    answerer: &Answerer,
) -> Result<Response> {
    let ((mut parts, body), is_page) = (request.into_parts(), !route.starts_with("/api/"));
    let answered = async {
        match visitor.who {
            Principal::Stranger if is_page => {}
            Principal::Stranger => {
                return Err(refuse(
                    ErrorCode::InvalidToken,
                    "send a live token from `checkpost-server token create` as a bearer",
                ));
            }
            _ => service.limits.charge(&visitor.account())?,
        }
        let Path(path) = parts.extract::<Path<HashMap<String, String>>>().await.map_err(|_| not_found())?;
        path.values().all(|value| is_plain(value)).then_some(()).ok_or_else(not_found)?;
        let body = if parts.method == Method::POST {
            Some(body::read(body, REQUEST_BYTES, &body::REQUESTS).await?)
        } else {
            None
        };
        let (query, who) = (parts.uri.query().unwrap_or_default().into(), visitor.who.clone());
        let call = Call {
            service: Arc::clone(service),
            who,
            headers: parts.headers,
            path,
            query,
            page_size: DEFAULT_LIMIT,
            body,
            is_page,
            touched: Arc::default(),
        };
        let response = answerer(call.clone()).await?;
        if call.body.is_none() {
            trail::read(&call, route, is_page).await?;
        }
        Ok(response)
    };
    match answered.await {
        Err(Error::Refused(problem)) => {
            trail::refused(service, visitor, route, problem.status).await?;
            Err(if problem.code == ErrorCode::NotFound { not_found() } else { problem.into() })
        }
        answered => answered,
    }
}

impl Call {
    pub(super) fn app(&self) -> &App {
        &self.service.app
    }

    pub(super) fn db(&self) -> &Db {
        &self.service.app.store.reader
    }

    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        body::fields("query", self.query.as_bytes())
    }

    /// The query of a `GET`, or else the body: JSON for the API, and a form for a page.
    pub(super) fn input<T: DeserializeOwned>(&self) -> Result<T> {
        match &self.body {
            None => self.parameters(),
            Some(form) if self.is_page => body::fields("form", form),
            Some(json) => body::json(if json.is_empty() { b"{}" } else { json }),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.path.get("id").map_or("", String::as_str)
    }

    pub(super) fn paging(&self) -> Result<Paging> {
        let Common { cursor, limit, .. } = self.parameters()?;
        let limit = limit.unwrap_or(self.page_size);
        if !(1..=HIGHEST_LIMIT).contains(&limit) || !cursor.as_deref().is_none_or(is_plain) {
            let detail =
                format!("`limit` is from 1 to {HIGHEST_LIMIT}, and `cursor` is an earlier answer's `next_cursor`");
            return Err(refuse(ErrorCode::InvalidRequest, detail));
        }
        Ok(Paging { cursor, limit: limit as usize })
    }

    /// The same call, for the first page of another list.
    pub(super) fn with_query(&self, query: &str) -> Self {
        Self { query: query.into(), ..self.clone() }
    }

    pub(super) fn with_page_size(&self, page_size: u32) -> Self {
        Self { page_size, ..self.clone() }
    }

    pub(super) fn touched(&self) -> Option<(&Tenant, &str)> {
        self.touched.get().map(|(tenant, subject)| (tenant, subject.as_str()))
    }

    pub(super) fn authorize(&self, action: Action, subject: Subject<'_>) -> Result<()> {
        access::authorize(&self.who, action, subject).map_err(|denial| denial.into_error(not_found()))
    }

    /// The one that is named, or else the caller's own.
    async fn named_tenant(&self) -> Result<Tenant> {
        let name = match self.path.get("tenant") {
            Some(name) => Some(name.clone()),
            None => self.parameters::<Common>()?.tenant.map(|name| name.to_string()),
        };
        match (name, self.who.member().and_then(|member| member.tenants.keys().next())) {
            (None, Some(id)) => tenants::get(self.db(), id).await,
            (name, _) => tenants::named(self.db(), name.as_deref().unwrap_or(tenants::LOCAL)).await,
        }
    }

    fn admit(&self, action: Action, tenant: Tenant) -> Result<Tenant> {
        self.authorize(action, Subject::of(&tenant, None))?;
        self.touched.get_or_init(|| (tenant.clone(), tenant.id.clone()));
        Ok(tenant)
    }

    pub(super) async fn tenant(&self, action: Action) -> Result<Tenant> {
        self.admit(action, self.named_tenant().await?)
    }

    /// The tenant of a row that was asked for by its id.
    pub(super) async fn owner(&self, action: Action, tenant_id: &str) -> Result<Tenant> {
        self.admit(action, tenants::get(self.db(), tenant_id).await?)
    }

    pub(super) async fn repository(&self, action: Action, name: &RepositoryName) -> Result<(Tenant, Repository)> {
        let tenant = self.named_tenant().await?;
        let repository = repositories::named(self.db(), &self.who, action, &tenant, name).await?;
        self.touched.get_or_init(|| (tenant.clone(), repository.id.clone()));
        Ok((tenant, repository))
    }

    /// The whole tenant, unless a repository is named.
    pub(super) async fn scope(
        &self,
        action: Action,
        name: Option<&RepositoryName>,
    ) -> Result<(Tenant, Option<Repository>)> {
        match name {
            Some(name) => self.repository(action, name).await.map(|(tenant, repository)| (tenant, Some(repository))),
            None => Ok((self.tenant(action).await?, None)),
        }
    }

    pub(super) async fn reach(&self, name: Option<&RepositoryName>) -> Result<Reach<'_>> {
        let (tenant, repository) = self.scope(Action::List, name).await?;
        Ok(Reach::new(self.app(), &self.who, tenant, repository.as_ref()))
    }

    /// The run in the path. Only its page is open to the public.
    pub(super) async fn run(&self, action: Action) -> Result<Authorized> {
        let action = if self.is_page && action == Action::Read { Action::View } else { action };
        let run = runs::get(self.app(), &self.who, action, self.id()).await?;
        if !self.who.may(Action::Read, run.subject()) {
            self.service.limits.charge(&format!("public of {}", run.tenant.id))?;
        }
        self.touched.get_or_init(|| (run.tenant.clone(), run.run.id.clone()));
        Ok(run)
    }
}
