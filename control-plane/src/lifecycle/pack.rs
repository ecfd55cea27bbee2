//! An export: a zip that is written as a stream, with a signed manifest of digests as its last file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use checkpost_findings::render;
use checkpost_protocol::documents::{self, LOST_SUFFIX, MANIFEST_FILE, Manifest};
use futures_util::StreamExt;
use sea_orm::sea_query::{Expr, ExprTrait, Order};
use sea_orm::{EntityTrait, QueryFilter};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

use super::rows::{self, select};
use super::{CLASSES, DataClass, Scope, holds};
use crate::access::Action;
use crate::access::Principal::System;
use crate::agents::memory;
use crate::app::App;
use crate::artifacts;
use crate::clock::timestamp;
use crate::dismissals;
use crate::error::{Error, Result};
use crate::github::probes;
use crate::objects::BlobWriter;
use crate::runs::view::{self, Findings, RunDetail};
use crate::runs::{self, Vault};

const FLUSH_BYTES: usize = 256 * 1024;

pub(crate) enum Sink<'a> {
    File(&'a mut tokio::fs::File),
    Blob(&'a mut BlobWriter),
}

/// What the zip writer has produced, until it is handed to the sink.
#[derive(Clone, Default)]
struct Produced(Arc<Mutex<Vec<u8>>>);

impl Write for Produced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(&mut *self.0.lock().expect("no holder panics"), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pack<'a> {
    app: &'a App,
    scope: Scope<'a>,
    vaults: Vec<Vault>,
    zip: ZipWriter<StreamWriter<Produced>>,
    produced: Produced,
    sink: Sink<'a>,
    current: Option<(String, Sha256)>,
    files: BTreeMap<String, String>,
}

fn failed(error: impl Into<anyhow::Error>) -> Error {
    error.into().context("the export cannot be written").into()
}

/// Returns how many artifacts the object store has lost.
pub(crate) async fn write(app: &App, scope: Scope<'_>, sink: Sink<'_>) -> Result<usize> {
    let (produced, vaults) =
        (Produced::default(), Vault::all_unless_erased(app, scope.repositories(app).await?).await?);
    let mut pack = Pack {
        app,
        scope,
        vaults,
        zip: ZipWriter::new_stream(produced.clone()),
        produced,
        sink,
        current: None,
        files: BTreeMap::new(),
    };
    for class in CLASSES.iter().filter(|class| class.tables.iter().any(|table| table.rows_of(scope).is_some())) {
        pack.start(&format!("{}.jsonl", class.name.replace(' ', "-")))?;
        pack.class(class).await?;
    }
    pack.files_of_runs().await?;

    pack.start(MANIFEST_FILE)?;
    let (tenant_id, repository_id) = (scope.tenant_id.into(), scope.repository_id.map(String::from));
    let manifest = Manifest {
        tenant_id,
        repository_id,
        created_at: timestamp(app.clock.now_ms()),
        files: std::mem::take(&mut pack.files),
    };
    pack.write(documents::sign(&app.keys.signing_key().await?, &manifest).as_bytes()).await?;
    let Pack { zip, produced, mut sink, .. } = pack;
    zip.finish().map_err(failed)?;
    sink.take(&produced, 0).await.map(|()| manifest.lost_artifacts())
}

impl Sink<'_> {
    async fn take(&mut self, produced: &Produced, at_least: usize) -> Result<()> {
        let bytes = Some(produced.0.lock().expect("no holder panics"))
            .filter(|it| it.len() >= at_least)
            .map(|mut it| std::mem::take(&mut *it));
        match (self, bytes) {
            (_, None) => Ok(()),
            (Self::File(file), Some(bytes)) => file.write_all(&bytes).await.map_err(failed),
            (Self::Blob(writer), Some(bytes)) => writer.write(&bytes).await,
        }
    }
}

/// The ids in one repository's part of a table, a page at a time.
struct Ids {
    table: &'static str,
    repository_id: String,
    page: std::vec::IntoIter<String>,
    last: String,
}

impl Ids {
    fn of(table: &'static str, vault: &Vault) -> Self {
        Self { table, repository_id: vault.repository.id.clone(), page: Vec::new().into_iter(), last: String::new() }
    }

    async fn next(&mut self, app: &App) -> Result<Option<String>> {
        if self.page.len() == 0 {
            let later = Expr::col("repository_id").eq(&self.repository_id).and(Expr::col("id").gt(&self.last));
            self.page = rows::strings(
                &app.store.reader,
                select(self.table, "id", later).order_by("id", Order::Asc).limit(1000),
            )
            .await?
            .into_iter();
        }
        Ok(self.page.next().inspect(|id| self.last.clone_from(id)))
    }

    /// It passes over a run that expires meanwhile.
    async fn next_run(&mut self, app: &App, findings: Findings) -> Result<Option<RunDetail>> {
        while let Some(id) = self.next(app).await? {
            match runs::get(app, &System, Action::Read, &id).await {
                Err(Error::Refused(_)) => {}
                run => return view::detail(app, &run?, findings).await.map(Some),
            }
        }
        Ok(None)
    }

    async fn next_artifact(&mut self, app: &App) -> Result<Option<artifacts::Artifact>> {
        while let Some(id) = self.next(app).await? {
            if let Some(artifact) =
                artifacts::Entity::find().filter(Expr::col("id").eq(id)).one(&app.store.reader).await?
            {
                return Ok(Some(artifact));
            }
        }
        Ok(None)
    }
}

impl Pack<'_> {
    fn start(&mut self, name: &str) -> Result<()> {
        let ended = self.current.replace((name.into(), Sha256::new()));
        self.files.extend(ended.map(|(name, digest)| (name, hex::encode(digest.finalize()))));
        let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(name.ends_with(".jsonl"));
        self.zip.start_file(name, options).map_err(failed)
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.current.iter_mut().for_each(|(_, digest)| digest.update(bytes));
        self.zip.write_all(bytes).map_err(failed)?;
        self.sink.take(&self.produced, FLUSH_BYTES).await
    }

    async fn line(&mut self, value: impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(&value).map_err(failed)?;
        line.push(b'\n');
        self.write(&line).await
    }

    /// A class with sealed content comes from its own subject, unsealed. Any other is its tables' rows.
    async fn class(&mut self, class: &DataClass) -> Result<()> {
        let app = self.app;
        if class.name == "holds" {
            for hold in holds::list(app, self.scope).await? {
                self.line(hold).await?;
            }
            return Ok(());
        }
        if !matches!(
            class.name,
            "runs" | "results" | "artifacts" | "setup revisions" | "memory revocations" | "dismissals"
        ) {
            return self.plain_rows(class).await;
        }
        for vault in self.vaults.clone() {
            let (mut runs, mut artifacts) = (Ids::of("runs", &vault), Ids::of("artifacts", &vault));
            match class.name {
                "runs" => {
                    while let Some(run) = runs.next_run(app, Findings::None).await? {
                        self.line(RunDetail { result: None, ..run }).await?;
                    }
                }
                "results" => {
                    while let Some(run) = runs.next_run(app, Findings::All).await? {
                        if let Some(result) = run.result {
                            self.line(json!({"run_id": run.line.id, "result": result})).await?;
                        }
                    }
                }
                "artifacts" => {
                    while let Some(artifact) = artifacts.next_artifact(app).await? {
                        self.line(artifact.line(&vault)?).await?;
                    }
                }
                "dismissals" => {
                    for dismissal in dismissals::of(&app.store.reader, &vault).await? {
                        self.line(dismissal).await?;
                    }
                }
                "memory revocations" => {
                    for prefix in memory::revoked_prefixes(&app.store.reader, &vault).await? {
                        self.line(json!({"repository_id": vault.repository.id, "prefix": prefix})).await?;
                    }
                }
                _ => {
                    for revision in probes::list(app, &vault.repository, None).await? {
                        self.line(revision).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn plain_rows(&mut self, class: &DataClass) -> Result<()> {
        for table in class.tables {
            let (Some(which), mut last) = (table.rows_of(self.scope), None) else { continue };
            let rows = table.plain_rows(&self.app.store.reader, which).await?;
            loop {
                let page = table.page(&self.app.store.reader, rows.clone(), last.as_ref()).await?;
                let Some(end) = page.last().cloned() else { break };
                for mut row in
                    page.into_iter().filter_map(|row| if let Value::Object(row) = row { Some(row) } else { None })
                {
                    row.remove("digest");
                    row.insert("table".into(), table.name.into());
                    self.line(row).await?;
                }
                last = Some(end);
            }
        }
        Ok(())
    }

    async fn files_of_runs(&mut self) -> Result<()> {
        let app = self.app;
        for vault in self.vaults.clone() {
            let (mut runs, mut artifacts) = (Ids::of("runs", &vault), Ids::of("artifacts", &vault));
            while let Some(run) = runs.next_run(app, Findings::All).await? {
                let (Some(result), mut sarif) = (run.result, Vec::new()) else { continue };
                render::sarif(&result, &mut sarif).map_err(failed)?;
                self.start(&format!("sarif/{}.sarif", run.line.id))?;
                self.write(&sarif).await?;
            }
            while let Some(artifact) = artifacts.next_artifact(app).await? {
                let name = artifact.line(&vault)?.declared.name;
                // One that the store has lost must not keep the rest from being exported, or from being erased.
                let Some(bytes) = artifact.read_if_whole(app, &vault).await? else {
                    self.start(&format!("artifacts/{}{LOST_SUFFIX}", artifact.id))?;
                    continue;
                };
                self.start(&format!("artifacts/{}/{}", artifact.id, &*name))?;
                let mut bytes = pin!(bytes);
                while let Some(part) = bytes.next().await {
                    match part {
                        Err(Error::Refused(_)) => {
                            self.start(&format!("artifacts/{}{LOST_SUFFIX}", artifact.id))?;
                            break;
                        }
                        part => self.write(&part?).await?,
                    }
                }
            }
        }
        Ok(())
    }
}
