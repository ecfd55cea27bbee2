//! The dashboard. A page shows what the API's operations return, and a form calls one. maud escapes every value, and
//! nothing here opts out of that.

mod agents;
mod charts;
mod data;
mod erasure;
mod findings;
mod layout;
mod operation;
mod repositories;
mod run;
mod runners;
mod sign_in;
mod widgets;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use checkpost_protocol::ErrorCode;
use serde::de::DeserializeOwned;

use super::call::{self, Answerer, Call};
use super::{Routes, Shared, api, not_found, visitors};
use crate::error::{Error, Result, refuse};
use crate::service::Service;

pub(super) fn add(all: &mut Routes) {
    let assets = [
        ("/assets/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
        ("/assets/live.js", "text/javascript; charset=utf-8", include_str!("assets/live.js")),
        ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ];
    for (path, media_type, text) in assets {
        all.get(path, ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")], text));
    }
    // A link checker's HEAD must not use the link up.
    all.on(Method::HEAD, "/sign-in/{id}", async || StatusCode::OK)
        .get("/", front_door)
        .post("/sign-out", sign_in::sign_out);

    let mut pages = Pages(all);
    pages.get("/sign-in/{id}", sign_in::by_link);
    pages.get("/github/sign-in", sign_in::go_to_github);
    pages.get("/github/callback", sign_in::return_from_github);
    pages.get("/exports", sign_in::owners_exports);
    pages.get("/erasures/{id}", erasure::progress);
    pages.get("/erasures/{id}/receipt.json", erasure::receipt);

    pages.get("/runs/{id}", run::show);
    pages.form("/runs/{id}/cancel", api::runs::cancel, "/runs/{id}");
    pages.post("/runs/{id}/rerun", run::rerun);
    pages.form("/runs/{id}/dismissals", api::findings::dismiss, "/runs/{id}#findings");
    pages.form("/runs/{id}/dismissals/{dismissal}/undo", api::findings::undo, "/runs/{id}#findings");

    pages.get("/t/{tenant}", repositories::list);
    pages.get("/t/{tenant}/repositories/{owner}/{name}", repositories::show);
    pages.get("/t/{tenant}/runs", repositories::runs);
    pages.get("/t/{tenant}/dismissals", findings::dismissals);
    pages.form("/t/{tenant}/dismissals/{id}/undo", api::findings::undo, "/t/{tenant}/dismissals");
    pages.get("/t/{tenant}/runners", runners::list);
    pages.post("/t/{tenant}/runners", runners::invite);
    pages.form("/t/{tenant}/runners/{id}/revoke", api::runners::revoke, "/t/{tenant}/runners");
    pages.get("/t/{tenant}/agents", agents::tasks);
    pages.get("/t/{tenant}/agents/usage", agents::usage);
    pages.get("/t/{tenant}/agents/memory", agents::memory);
    pages.form("/t/{tenant}/agents/memory", api::agents::revoke, "/t/{tenant}/agents/memory");
    pages.get("/t/{tenant}/setup", operation::setup);
    pages.form("/t/{tenant}/setup", api::repositories::probe, "/t/{tenant}/setup");
    pages.get("/t/{tenant}/dead-letters", operation::dead_letters);
    pages.form("/t/{tenant}/dead-letters/{id}/replay", api::deployment::replay, "/t/{tenant}/dead-letters");
    pages.get("/t/{tenant}/audit", operation::audit);

    pages.get("/t/{tenant}/data", data::inventory);
    pages.get("/t/{tenant}/data/retention", data::retention);
    pages.post("/t/{tenant}/data/retention", data::set_window);
    pages.get("/t/{tenant}/data/holds", data::holds);
    pages.form("/t/{tenant}/data/holds", api::data::hold, "/t/{tenant}/data/holds");
    pages.form("/t/{tenant}/data/holds/{id}/release", api::data::release, "/t/{tenant}/data/holds");
    pages.get("/t/{tenant}/data/exports", data::exports);
    pages.form("/t/{tenant}/data/exports", api::data::export, "/t/{tenant}/data/exports");
    pages.get("/t/{tenant}/data/erasure", erasure::list);
    pages.post("/t/{tenant}/data/erasure", erasure::request);
    pages.form("/t/{tenant}/data/erasure/{id}/cancel", api::data::cancel_erasure, "/t/{tenant}/data/erasure");
}

struct Pages<'a>(&'a mut Routes);

fn answerer<Page: IntoResponse, Answer: Future<Output = Result<Page>> + Send + 'static>(
    page: fn(Call) -> Answer,
) -> Answerer {
    Arc::new(move |call| Box::pin(async move { Ok(page(call).await?.into_response()) }))
}

impl Pages<'_> {
    fn get<Page: IntoResponse, Answer: Future<Output = Result<Page>> + Send + 'static>(
        &mut self,
        path: &'static str,
        page: fn(Call) -> Answer,
    ) {
        self.route(Method::GET, path, answerer(page));
    }

    fn post<Page: IntoResponse, Answer: Future<Output = Result<Page>> + Send + 'static>(
        &mut self,
        path: &'static str,
        page: fn(Call) -> Answer,
    ) {
        self.route(Method::POST, path, answerer(page));
    }

    /// Calls an operation, and goes on to the page `then`, with the same query.
    fn form<Input, Output, Answer>(
        &mut self,
        path: &'static str,
        operation: fn(Call, Input) -> Answer,
        then: &'static str,
    ) where
        Input: DeserializeOwned + Send + 'static,
        Answer: Future<Output = Result<Output>> + Send + 'static,
    {
        let answerer: Answerer = Arc::new(move |call| {
            Box::pin(async move {
                let input = call.input()?;
                operation(call.clone(), input).await?;
                Ok(call.go_on_to(then).into_response())
            })
        });
        self.route(Method::POST, path, answerer);
    }

    fn route(&mut self, method: Method, path: &'static str, answerer: Answerer) {
        self.0.on(method, path, async move |State(service): Shared, request: Request| {
            serve(&service, path, request, &answerer).await
        });
    }
}

fn require_own_page(service: &Service, headers: &HeaderMap) -> Result<()> {
    let detail = "this form was not sent from one of this server's own pages";
    visitors::is_from_own_page(service, headers).then_some(()).ok_or_else(|| refuse(ErrorCode::Forbidden, detail))
}

async fn serve(service: &Arc<Service>, route: &str, request: Request, answerer: &Answerer) -> Response {
    let (is_change, uri) = (request.method() == Method::POST, request.uri().clone());
    let answered = async {
        if is_change {
            require_own_page(service, request.headers())?;
        }
        let visitor = visitors::by_cookie(service, request.headers(), is_change).await?;
        call::answer(service, &visitor, route, request, answerer).await
    };
    answered.await.unwrap_or_else(|error| refusal(service, error, &uri))
}

fn refusal(service: &Service, error: Error, uri: &Uri) -> Response {
    let problem = error.into_problem();
    let mut response = super::refusal(&problem, layout::refusal(service, &problem));
    if problem.code == ErrorCode::NotFound {
        sign_in::remember_destination(service, uri, &mut response);
    }
    response
}

pub(super) async fn front_door(State(service): Shared, request: Request) -> Response {
    serve(&service, "/", request, &answerer(sign_in::home)).await
}

/// For a path that no route has.
pub(super) async fn nowhere(State(service): Shared, headers: HeaderMap, uri: Uri) -> Response {
    let is_browser = headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"));
    if is_browser { refusal(&service, not_found(), &uri) } else { not_found().into_response() }
}

impl Call {
    /// `path` may have the names of this call's own route, such as `{tenant}`.
    fn url(&self, path: &str) -> String {
        let mut path = path.replace("{id}", self.id());
        if let Some(tenant) = self.touched().map(|(tenant, _)| &tenant.name).or(self.path.get("tenant")) {
            path = path.replace("{tenant}", tenant);
        }
        format!("{}{path}", self.service.public_url.prefix())
    }

    /// With this call's query.
    fn url_keeping_query(&self, path: &str) -> String {
        let (path, fragment) = path.split_at(path.find('#').unwrap_or(path.len()));
        format!("{}{}{}{fragment}", self.url(path), if self.query.is_empty() { "" } else { "?" }, self.query)
    }

    fn go_on_to(&self, path: &str) -> Redirect {
        Redirect::to(&self.url_keeping_query(path))
    }

    /// This page's query, with one parameter changed, and from the list's start unless that is the cursor.
    fn query_with(&self, name: &str, value: Option<&str>) -> String {
        let kept = url::form_urlencoded::parse(self.query.as_bytes())
            .filter(|(key, it)| key != name && key != "cursor" && !it.is_empty());
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(kept).extend_pairs(value.map(|value| (name, value))).finish())
    }
}
