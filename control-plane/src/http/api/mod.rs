//! `/api/v1`. An operation's types give both its route and its part of the OpenAPI document.

pub(super) mod agents;
pub(super) mod data;
pub(super) mod deployment;
pub(super) mod findings;
mod openapi;
pub(super) mod repositories;
pub(super) mod runners;
pub(super) mod runs;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use checkpost_findings::Name;
use checkpost_protocol::{ErrorCode, RepositoryName};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use self::openapi::{Document, Names};
use super::call::{self, Answerer, Call};
use super::{Routes, Shared, visitors};
use crate::error::{Result, refuse};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Narrowing {
    /// Only this repository's.
    pub(super) repository: Option<RepositoryName>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Get,
    /// A `GET` with a cursor.
    List,
    /// A `POST` that makes something.
    Create,
    Post,
}

pub(super) fn add(all: &mut Routes) {
    use Kind::*;

    let mut api = Api { all, document: Document::new() };
    api.add(List, "/tenants", "List the tenants that the token reaches", deployment::tenants);
    api.add(List, "/repositories", "List repositories by name, each with its recent history", repositories::list);
    api.add(Get, "/repositories/{owner}/{name}", "Get a repository, with a longer history", repositories::get);
    api.add(List, "/runs", "List runs, newest first", runs::list);
    api.add(Create, "/runs", "Queue a run for a daemon (write)", runs::create);
    api.add(Get, "/runs/{id}", "Get a run, with its 500 worst findings and links to its artifacts", runs::get);
    api.add(Post, "/runs/{id}/cancel", "Cancel a run (write)", runs::cancel);
    api.add(Post, "/runs/{id}/rerun", "Check a run's commit again (write)", runs::rerun);
    api.add(List, "/runs/{id}/findings", "List a run's findings, worst first", findings::list);
    api.add(Create, "/runs/{id}/dismissals", "Take a finding out of the gate of later runs (write)", findings::dismiss);
    api.add(List, "/dismissals", "List dismissed findings, newest first", findings::dismissals);
    api.add(Post, "/dismissals/{id}/undo", "Let a dismissed finding count again (write)", findings::undo);
    api.add(List, "/runners", "List runners and their health", runners::list);
    api.add(Create, "/runners", "Invite a runner (admin)", runners::invite);
    api.add(Post, "/runners/{id}/revoke", "Revoke a runner (admin)", runners::revoke);
    api.add(List, "/tasks", "List agents' tasks, newest first", agents::tasks);
    api.add(List, "/usage", "List agents' daily usage, newest first", agents::usage);
    api.add(List, "/memory/copies", "List which runners have agents' memory", agents::copies);
    api.add(List, "/memory/revocations", "List what was revoked of agents' memory", agents::revocations);
    api.add(Post, "/memory/revoke", "Revoke agents' memory by a prefix of its keys (write)", agents::revoke);
    api.add(List, "/setup", "Show how GitHub is set up, and list each repository's latest probe", repositories::setup);
    api.add(Create, "/setup/probes", "Dispatch a workflow to see whether it is set up (write)", repositories::probe);
    api.add(List, "/dead-letters", "List background jobs that ran out of tries", deployment::dead_letters);
    api.add(Post, "/dead-letters/{id}/replay", "Queue a dead letter again (write)", deployment::replay);
    api.add(List, "/audit", "List audit events, newest first (admin)", deployment::audit);
    api.add(Get, "/inventory", "Show what is held about the tenant, by class (admin)", data::inventory);
    api.add(Get, "/retention", "Show the retention windows (admin)", data::retention);
    api.add(Post, "/retention", "Set a window (admin)", data::set_window);
    api.add(List, "/holds", "List legal holds, newest first (admin)", data::holds);
    api.add(Create, "/holds", "Add a legal hold (admin)", data::hold);
    api.add(Post, "/holds/{id}/release", "Release a hold (admin)", data::release);
    api.add(List, "/exports", "List exports, with links to those that are ready (admin)", data::exports);
    api.add(Create, "/exports", "Start an export (admin)", data::export);
    api.add(List, "/erasures", "List erasures, newest first (admin)", data::erasures);
    api.add(Create, "/erasures", "Suspend the tenant or a repository, and erase it (admin)", data::erase);
    api.add(Get, "/erasures/{id}", "Get an erasure, and its receipt once it is done (admin)", data::erasure);
    api.add(Post, "/erasures/{id}/cancel", "Call off an erasure that has not begun (admin)", data::cancel_erasure);

    let document = Arc::new(api.document.finish());
    all.get("/api/v1/openapi.json", async move |State(service): Shared| {
        let mut document = serde_json::Value::clone(&document);
        document["servers"] = serde_json::json!([{"url": service.public_url}]);
        ([(header::CONTENT_TYPE, "application/json")], document.to_string())
    });
}

struct Api<'a> {
    all: &'a mut Routes,
    document: Document,
}

impl Api<'_> {
    fn add<Input, Output, Answer>(
        &mut self,
        kind: Kind,
        path: &str,
        summary: &str,
        operation: fn(Call, Input) -> Answer,
    ) where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + JsonSchema,
        Answer: Future<Output = Result<Output>> + Send + 'static,
    {
        let path = format!("/api/v1{path}");
        let names = Arc::new(self.document.describe::<Input, Output>(kind, &path, summary));
        let answerer: Answerer = Arc::new(move |call| {
            let names = Arc::clone(&names);
            Box::pin(async move {
                refuse_unknown(&call, kind, &names)?;
                let input = call.input()?;
                Ok((kind.status(), Json(operation(call, input).await?)).into_response())
            })
        });
        self.route(kind, path, answerer);
    }

    fn route(&mut self, kind: Kind, path: String, answerer: Answerer) {
        let route: Arc<str> = path.as_str().into();
        self.all.on(kind.method(), &path, async move |State(service): Shared, request: Request| {
            let visitor = visitors::by_token(&service, request.headers()).await?;
            call::answer(&service, &visitor, &route, request, &answerer).await
        });
    }
}

/// A misspelt `repository` must not make a change cover the whole tenant.
fn refuse_unknown(call: &Call, kind: Kind, Names { in_query, in_body }: &Names) -> Result<()> {
    let check = |place: &str, given: BTreeMap<Name, IgnoredAny>, known: &[String]| match given
        .keys()
        .find(|name| !known.iter().any(|it| it == &***name))
    {
        Some(name) => {
            let known = if known.is_empty() { "nothing".into() } else { known.join(", ") };
            Err(refuse(ErrorCode::InvalidRequest, format!("`{name}` is not known: the {place} takes {known}")))
        }
        None => Ok(()),
    };
    check("query", call.parameters()?, in_query)?;
    if kind.method() == Method::POST { check("body", call.input()?, in_body) } else { Ok(()) }
}

impl Kind {
    fn method(self) -> Method {
        if matches!(self, Self::Get | Self::List) { Method::GET } else { Method::POST }
    }

    fn status(self) -> StatusCode {
        if self == Self::Create { StatusCode::CREATED } else { StatusCode::OK }
    }
}
