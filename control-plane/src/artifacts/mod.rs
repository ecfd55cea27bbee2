//! Files that a run kept. The row is the truth: without it there is no download, whatever the object store holds.

pub(crate) mod deletions;
pub(crate) mod uploads;

use axum::body::Bytes;
use checkpost_protocol::{self as protocol, ErrorCode, ServerUrl};
use futures_util::Stream;
use sea_orm::*;
use serde::Serialize;

use crate::app::App;
use crate::clock::timestamp;
use crate::error::{Result, refuse};
use crate::objects::{Blob, Locator};
use crate::runs::Vault;
use crate::store::table;
use crate::{links, repositories};

table!(
    #[derive(serde::Serialize, serde::Deserialize)]
    artifact = "artifacts" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: String,
        pub tenant_id: String,
        pub repository_id: String,
        pub run_id: String,
        pub attempt: i32,
        pub name_digest: String,
        pub content_digest: String,
        pub sealed_declaration: Vec<u8>,
        pub locator: String,
        pub size: i64,
        pub stored_bytes: i64,
        pub is_replaced: bool,
        pub retain_until_ms: Option<i64>,
        pub created_ms: i64,
    }
);
pub(crate) use artifact::{Column, Entity, Model as Artifact};

#[derive(Serialize, schemars::JsonSchema)]
pub(crate) struct ArtifactLine {
    pub(crate) id: String,
    run_id: String,
    attempt: i32,
    #[serde(flatten)]
    pub(crate) declared: protocol::Artifact,
    pub(crate) replaced: bool,
    created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
}

impl Artifact {
    pub(crate) fn line(&self, vault: &Vault) -> Result<ArtifactLine> {
        Ok(ArtifactLine {
            id: self.id.clone(),
            run_id: self.run_id.clone(),
            attempt: self.attempt,
            declared: vault.key.open(&self.id, &self.sealed_declaration)?,
            replaced: self.is_replaced,
            created_at: timestamp(self.created_ms),
            url: None,
        })
    }

    pub(crate) async fn read_if_whole(
        &self,
        app: &App,
        vault: &Vault,
    ) -> Result<Option<impl Stream<Item = Result<Bytes>> + Send + use<>>> {
        Blob { objects: app.objects.clone(), key: vault.key.clone(), locator: Locator::parse(&self.locator)? }
            .read(self.size, self.stored_bytes)
            .await
    }
}

fn in_run(tenant_id: &str, run_id: &str) -> Select<Entity> {
    Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::RunId.eq(run_id)).order_by_asc(Column::Id)
}

pub(crate) async fn of_run(db: &impl ConnectionTrait, vault: &Vault, run_id: &str) -> Result<Vec<ArtifactLine>> {
    in_run(&vault.repository.tenant_id, run_id).all(db).await?.iter().map(|artifact| artifact.line(vault)).collect()
}

pub(crate) async fn get(app: &App, id: &str) -> Result<(Artifact, Vault)> {
    let artifact = Entity::find_by_id(id)
        .one(&app.store.reader)
        .await?
        .ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such artifact"))?;
    let vault = Vault::of(app, repositories::get(&app.store.reader, &artifact.repository_id).await?).await?;
    Ok((artifact, vault))
}

pub(crate) fn download_path(run_id: &str, id: &str) -> String {
    format!("/runs/{run_id}/artifacts/{id}")
}

/// The caller has authorized whoever gets them.
pub(crate) async fn add_links(
    app: &App,
    public_url: &ServerUrl,
    run_id: &str,
    lines: &mut [ArtifactLine],
) -> Result<()> {
    for line in lines {
        line.url = Some(links::sign(app, public_url, &download_path(run_id, &line.id)).await?);
    }
    Ok(())
}
