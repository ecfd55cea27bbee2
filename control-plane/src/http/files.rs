//! Bytes in under a capability, and out under a signed link.

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use checkpost_protocol::{Acknowledged, ErrorCode, Problem, UPLOAD_HEADER, routes};
use futures_util::{Stream, StreamExt};
use tokio::sync::Semaphore;

use super::body::{Id, Parameters};
use super::{Routes, Service, Shared, trail};
use crate::access::Principal::System;
use crate::artifacts::{self, uploads};
use crate::audit::{self, Event};
use crate::error::{Error, Result, overloaded, refuse};
use crate::lifecycle::exports;
use crate::links::{self, Signed};
use crate::tenants;

type PathIds = std::result::Result<Path<(String, String)>, axum::extract::rejection::PathRejection>;

const ARTIFACT: &str = "/runs/{run}/artifacts/{id}";
const EXPORT: &str = "/exports/{id}";

pub(super) fn add(all: &mut Routes) {
    all.put(routes::UPLOAD, upload).get(ARTIFACT, artifact).get(EXPORT, export);
}

async fn upload(State(service): Shared, headers: HeaderMap, body: Body) -> Result<Json<Acknowledged>> {
    /// Each holds a part of its object in memory.
    static UPLOADS: Semaphore = Semaphore::const_new(128);

    let _place = UPLOADS.try_acquire().map_err(|_| overloaded())?;
    let capability = headers.get(UPLOAD_HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
    uploads::receive(&service.app, capability, body.into_data_stream().map(|chunk| chunk.ok()))
        .await
        .map(|()| Json(Acknowledged {}))
}

fn dead_link() -> Error {
    refuse(ErrorCode::NotFound, "this link has expired, or what it led to is gone")
}

/// Never with its own media type, so that no browser renders it on this origin.
fn attachment(name: &str, size: i64, bytes: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Result<Response> {
    /// Each holds a part of its object in memory for as long as its client takes.
    static DOWNLOADS: Semaphore = Semaphore::const_new(64);

    let place = DOWNLOADS.try_acquire().map_err(|_| overloaded())?;
    let bytes = bytes.inspect(move |_| _ = &place);
    let name = url::form_urlencoded::byte_serialize(name.rsplit('/').next().unwrap_or_default().as_bytes())
        .collect::<String>()
        .replace('+', "%20")
        .replace('*', "%2A");
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    Ok((headers, Body::from_stream(bytes)).into_response())
}

async fn audited(service: &Service, route: &str, download: impl Future<Output = Result<Response>>) -> Result<Response> {
    let answer = download.await;
    if let Err(Error::Refused(problem @ Problem { status: 404, .. })) = &answer {
        trail::refused_stranger(service, None, route, problem.status).await?;
    }
    answer
}

async fn artifact(State(service): Shared, ids: PathIds, link: Result<Parameters<Signed>>) -> Result<Response> {
    let app = &service.app;
    let download = async {
        let (Path((run_id, id)), Parameters(link)) = ids.ok().zip(link.ok()).ok_or_else(dead_link)?;
        links::is_valid(app, &artifacts::download_path(&run_id, &id), &link)
            .await?
            .then_some(())
            .ok_or_else(dead_link)?;
        let (artifact, vault) = artifacts::get(app, &id).await?;
        if vault.repository.removed_ms.is_some()
            || !tenants::get(&app.store.reader, &artifact.tenant_id).await?.is_active()
        {
            return Err(dead_link());
        }
        let bytes = artifact.read_if_whole(app, &vault).await?.ok_or_else(dead_link)?;
        // A public repository's links are anyone's.
        service.limits.charge(&format!("links of {}", artifact.tenant_id))?;
        let response = attachment(&artifact.line(&vault)?.declared.name, artifact.size, bytes)?;
        audit::record_alone(app, &artifact.tenant_id, &System, &id, Event::ArtifactDownloaded).await?;
        Ok(response)
    };
    audited(&service, ARTIFACT, download).await
}

async fn export(State(service): Shared, id: Result<Id>, link: Result<Parameters<Signed>>) -> Result<Response> {
    let download = async {
        let (Id(id), Parameters(link)) = id.ok().zip(link.ok()).ok_or_else(dead_link)?;
        links::is_valid(&service.app, &exports::download_path(&id), &link)
            .await?
            .then_some(())
            .ok_or_else(dead_link)?;
        let (size, bytes) = exports::download(&service.app, &id).await?.ok_or_else(dead_link)?;
        attachment(&format!("checkpost-{id}.zip"), size, bytes)
    };
    audited(&service, EXPORT, download).await
}
