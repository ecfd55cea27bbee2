//! A runner declares a file under its lease, and sends its bytes under a capability that works once.

use std::time::Duration;

use axum::body::Bytes;
use checkpost_protocol::{self as protocol, ARTIFACT_BYTES, ARTIFACTS_PER_RUN, ErrorCode, random_hex};
use futures_util::{Stream, StreamExt};
use sea_orm::*;
use sha2::{Digest, Sha256};

use super::deletions::{self, Reason};
use super::{Artifact, Column, Entity};
use crate::access::Principal;
use crate::access::credentials;
use crate::access::credentials::SINGLE_USE_LIFETIME;
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::{DAY_MS, milliseconds};
use crate::error::{Error, Result, refuse};
use crate::jobs::{self, Owner, Work};
use crate::lifecycle::{Scope, holds, policies};
use crate::objects::{Blob, Locator};
use crate::runners::Runner;
use crate::runs::attempts::Leased;
use crate::runs::{Origin, Run, Vault, attempts};
use crate::store::{Tx, table};
use crate::{repositories, tenants};

const LONGEST_UPLOAD: Duration = Duration::from_secs(3600);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

table!(upload = "uploads" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub run_id: String,
    pub attempt_id: String,
    pub digest: String,
    pub sealed_declaration: Vec<u8>,
    pub expires_ms: i64,
    pub is_used: bool,
});

/// Where an artifact's bytes are.
struct Object {
    locator: String,
    stored_bytes: i64,
}

/// One declared file.
struct Declared<'a> {
    run: &'a Run,
    vault: &'a Vault,
    file: &'a protocol::Artifact,
}

/// An artifact with the same bytes, whose object was whole just now.
pub(crate) struct Twin(Artifact);

/// Before the transaction, so that a slow object store keeps no writer waiting.
pub(crate) async fn twin(
    app: &App,
    runner: &Runner,
    lease_id: &str,
    file: &protocol::Artifact,
) -> Result<Option<Twin>> {
    let (db, Leased { run, vault, .. }) = (&app.store.reader, attempts::leased_to(app, runner, lease_id).await?);
    let digest = Declared { run: &run, vault: &vault, file }.content_digest();
    let twins =
        Entity::find().filter(Column::RepositoryId.eq(&run.repository_id)).filter(Column::ContentDigest.eq(digest));
    let Some(twin) = twins.order_by_desc(Column::Id).one(db).await? else { return Ok(None) };
    let stored_bytes = app.objects.stored_bytes(&Locator::parse(&twin.locator)?).await?;
    Ok((stored_bytes == Some(twin.stored_bytes as u64)).then_some(Twin(twin)))
}

/// The capability, unless the repository already has the bytes.
pub(crate) async fn declare(
    app: &App,
    tx: &Tx,
    runner: &Runner,
    lease_id: &str,
    file: &protocol::Artifact,
    twin: Option<Twin>,
) -> Result<Option<String>> {
    let run = attempts::lock_live(tx, Some(runner), lease_id).await?;
    if matches!(run.origin, Origin::Queue | Origin::Task) && !run.trusted {
        return Err(refuse(ErrorCode::Forbidden, "a run in safe mode has no artifacts"));
    }
    if file.size > ARTIFACT_BYTES {
        return Err(refuse(
            ErrorCode::TooLarge,
            format!("the artifact is larger than the limit of {} GiB", ARTIFACT_BYTES >> 30),
        ));
    }
    let latest = (tx.now + i64::from(policies::MOST_DAYS + 1) * DAY_MS) / 1000;
    if file.sha256.len() != 64
        || hex::decode(&*file.sha256).is_err()
        || file.name.is_empty()
        || file.retain_until.is_some_and(|it| !(0..latest).contains(&it))
    {
        return Err(refuse(
            ErrorCode::InvalidRequest,
            "an artifact needs a name, 64 digits of sha256, and a retain_until within 3650 days",
        ));
    }
    let vault = Vault::of(app, repositories::lock(tx, &run.repository_id).await?).await?;
    let declared = Declared { run: &run, vault: &vault, file };
    if declared
        .namesake(tx)
        .await?
        .is_some_and(|it| it.content_digest == declared.content_digest() && it.attempt == run.attempts)
    {
        return Ok(None);
    }
    if let Some(Twin(Artifact { id, locator, stored_bytes, .. })) = twin
        && Entity::find_by_id(id).exists(&**tx).await?
    {
        return declared.store(tx, tx.new_id(), Object { locator, stored_bytes }).await.map(|()| None);
    }

    let (id, capability) = (tx.new_id(), format!("ckp_upload_{}", random_hex::<32>()));
    let upload = upload::Model {
        tenant_id: run.tenant_id.clone(),
        run_id: run.id.clone(),
        attempt_id: lease_id.into(),
        digest: credentials::digest(&capability),
        sealed_declaration: vault.key.seal(&id, file),
        expires_ms: tx.now + milliseconds(SINGLE_USE_LIFETIME),
        is_used: false,
        id,
    };
    tx.insert(upload.into_active_model()).await.map(|()| Some(capability))
}

pub(crate) async fn receive(
    app: &App,
    capability: &str,
    body: impl Stream<Item = Option<Bytes>> + Unpin,
) -> Result<()> {
    let invalid =
        || refuse(ErrorCode::InvalidToken, "the capability is unknown, used or expired: declare the artifact again");
    let unused = upload::Entity::find()
        .filter(upload::Column::Digest.eq(credentials::digest(capability)))
        .filter(upload::Column::IsUsed.eq(false));
    let found = unused.clone().one(&app.store.reader).await?.ok_or_else(invalid)?;
    let tx = app.write().await?;
    let run = lock_run(&tx, &found).await?;
    let upload = unused.filter(upload::Column::ExpiresMs.gt(tx.now)).one(&*tx).await?.ok_or_else(invalid)?;
    let (vault, locator) =
        (Vault::for_run(app, &tx, &run).await?, Locator::of(&[&run.tenant_id, &run.repository_id, &upload.id])?);
    tx.save(upload::Model { is_used: true, ..upload.clone() }.into_active_model()).await?;
    // No tenant owns this job, so that it also removes what arrives during an erasure.
    let discard = Work::DiscardUnlessKept { locator: locator.to_string() };
    jobs::enqueue(&tx, Owner::default(), &discard, tx.now + 2 * milliseconds(LONGEST_UPLOAD)).await?;
    tx.commit().await?;

    let file: protocol::Artifact = vault.key.open(&upload.id, &upload.sealed_declaration)?;
    let storing = async {
        let writing =
            write(Blob { objects: app.objects.clone(), key: vault.key.clone(), locator: locator.clone() }, &file, body);
        let stored_bytes = tokio::time::timeout(LONGEST_UPLOAD, writing).await.map_err(|_| cut_off())??;
        let tx = app.write().await?;
        let run = lock_run(&tx, &upload).await?;
        repositories::lock(&tx, &run.repository_id).await?;
        Declared { run: &run, vault: &vault, file: &file }
            .store(&tx, upload.id.clone(), Object { locator: locator.to_string(), stored_bytes })
            .await?;
        jobs::withdraw(&tx, &discard).await?;
        tx.commit().await
    };
    let stored = storing.await;
    // After any other error the commit may have gone through, and the job will tell.
    if matches!(stored, Err(Error::Refused(_))) {
        app.objects.delete(&locator).await?;
    }
    stored
}

async fn lock_run(tx: &Tx, upload: &upload::Model) -> Result<Run> {
    tenants::lock_shared(tx, &upload.tenant_id).await?.require_active()?;
    attempts::lock_live(tx, None, &upload.attempt_id).await
}

fn cut_off() -> Error {
    refuse(ErrorCode::InvalidRequest, "the upload was cut off, or came too slowly")
}

async fn write(
    blob: Blob,
    file: &protocol::Artifact,
    mut body: impl Stream<Item = Option<Bytes>> + Unpin,
) -> Result<i64> {
    let mismatch =
        || refuse(ErrorCode::ArtifactMismatch, "the bytes do not have the size and the digest that were declared");
    let (mut writer, mut digest) = (blob.writer(), Sha256::new());
    while let Some(chunk) = tokio::time::timeout(LONGEST_SILENCE, body.next()).await.map_err(|_| cut_off())? {
        let chunk = chunk.ok_or_else(cut_off)?;
        if writer.size + chunk.len() as u64 > file.size {
            return Err(mismatch());
        }
        digest.update(&chunk);
        writer.write(&chunk).await?;
    }
    if writer.size != file.size || !hex::encode(digest.finalize()).eq_ignore_ascii_case(&file.sha256) {
        return Err(mismatch());
    }
    writer.finish().await
}

impl Declared<'_> {
    fn name_digest(&self) -> String {
        self.vault.key.digest(&[b"artifact name", self.file.name.as_bytes()])
    }

    fn content_digest(&self) -> String {
        self.vault.key.digest(&[b"artifact", self.file.sha256.to_lowercase().as_bytes(), &self.file.size.to_be_bytes()])
    }

    /// The one that it would replace. It is an error if there is none, and the run has no room.
    async fn namesake(&self, tx: &Tx) -> Result<Option<Artifact>> {
        let current =
            super::in_run(&self.run.tenant_id, &self.run.id).filter(Column::IsReplaced.eq(false)).all(&**tx).await?;
        let (is_full, name) = (current.len() >= ARTIFACTS_PER_RUN, self.name_digest());
        match current.into_iter().find(|it| it.name_digest == name) {
            None if is_full => {
                Err(refuse(ErrorCode::TooLarge, format!("the run has the limit of {ARTIFACTS_PER_RUN} artifacts")))
            }
            namesake => Ok(namesake),
        }
    }

    /// The repository is locked too.
    async fn store(&self, tx: &Tx, id: String, object: Object) -> Result<()> {
        let Self { run, vault, file } = self;
        let replaced = self.namesake(tx).await?;
        let artifact = Artifact {
            tenant_id: run.tenant_id.clone(),
            repository_id: run.repository_id.clone(),
            run_id: run.id.clone(),
            attempt: run.attempts,
            name_digest: self.name_digest(),
            content_digest: self.content_digest(),
            sealed_declaration: vault.key.seal(&id, file),
            locator: object.locator,
            size: file.size as i64,
            stored_bytes: object.stored_bytes,
            is_replaced: false,
            retain_until_ms: file.retain_until.map(|seconds| seconds * 1000),
            created_ms: tx.now,
            id,
        };
        audit::record(
            tx,
            &run.tenant_id,
            &Principal::System,
            &artifact.id,
            Event::ArtifactStored { run_id: &run.id, size: artifact.size },
        )
        .await?;
        tx.insert(artifact.into_active_model()).await?;
        let Some(replaced) = replaced.map(|it| Artifact { is_replaced: true, ..it }) else { return Ok(()) };
        match holds::unless_held(tx, Scope::from(&vault.repository)).await? {
            Some(unheld) => deletions::remove(&unheld, vault, replaced, Reason::Replaced).await,
            None => tx.save(replaced.into_active_model()).await,
        }
    }
}
