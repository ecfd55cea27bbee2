//! A backup is a zip of one state of the database, as JSON Lines, and of the objects that it refers to. It restores
//! into either kind of database. Content stays sealed, and the keys go in a file of their own.

mod restore;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use sea_orm::{ConnectionTrait, DbErr, EntityTrait, QuerySelect, QueryTrait, Statement};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub(crate) use self::restore::restore;
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::github::SavedApp;
use crate::lifecycle::{CLASSES, holds};
use crate::objects::Locator;
use crate::private_files::PendingFile;
use crate::sealing::{self, KeyStore, Materials, OwnKey};
use crate::store::{self, DATA_MIGRATIONS};
use crate::{artifacts, tenants};

const FORMAT: u32 = 1;
const MANIFEST: &str = "backup.json";
const OBJECTS: &str = "objects/";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    schema_version: usize,
    store_id: String,
    created_ms: i64,
    /// How many artifacts had already lost their object.
    lost: usize,
    /// Each comes after those that it refers to.
    tables: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct KeysFile {
    format: u32,
    store_id: String,
    keys: Materials,
    github_app: Option<SavedApp>,
}

#[derive(Default, Serialize)]
pub(crate) struct Written {
    pub(crate) rows: u64,
    pub(crate) objects: u64,
}

async fn strings(db: &impl ConnectionTrait, sql: &str) -> anyhow::Result<BTreeSet<String>> {
    Ok(store::column(db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await?)?)
}

/// How many of the keys that the database needs are neither in the key store nor have a tombstone there.
pub(crate) async fn missing_keys(db: &impl ConnectionTrait, keys: &KeyStore) -> anyhow::Result<usize> {
    let needed = strings(
        db,
        "SELECT key_id FROM tenants UNION SELECT key_id FROM repositories UNION SELECT key_id FROM exports",
    )
    .await?;
    let known = keys.materials().await?;
    Ok(needed
        .iter()
        .map(String::as_str)
        .chain(OwnKey::ALL.map(OwnKey::id))
        .filter(|id| !known.contains_key(*id))
        .count())
}

pub(crate) async fn create(app: &App, folder: &Path, output: &Path, keys_output: &Path) -> anyhow::Result<Written> {
    let (mut archive, mut keys_file) = (PendingFile::beside(output)?, PendingFile::beside(keys_output)?);
    ensure!(archive.path != keys_file.path, "the keys need a file of their own: give another --keys");
    let (db, earlier) = (&app.store.reader, std::fs::read(keys_output).unwrap_or_default());
    let store_id = sealing::store_id(db).await?;
    ensure!(
        earlier.is_empty() || serde_json::from_slice::<KeysFile>(&earlier).is_ok_and(|it| it.store_id == store_id),
        "{} holds something other than this server's keys: give another --keys",
        keys_output.display()
    );
    let zip = ZipWriter::new(std::io::BufWriter::new(archive.file.try_clone().await?.into_std().await));
    let (written, lost) = holds::while_nothing_is_destroyed(app, async { Ok(write(app, zip).await?) })
        .await
        .context("the backup failed")?;

    // After the data, because a key is stored before it is used.
    let keys =
        KeysFile { format: FORMAT, store_id, keys: app.keys.materials().await?, github_app: SavedApp::read(folder)? };
    tokio::io::AsyncWriteExt::write_all(&mut keys_file.file, &serde_json::to_vec_pretty(&keys)?).await?;
    keys_file.keep().await?;
    if lost > 0 {
        // It must not take the place of a whole one.
        archive.path.add_extension("incomplete");
    }
    let path = archive.path.clone();
    archive.keep().await?;
    let local = tenants::or_local(db, None).await?;
    audit::record_alone(app, &local, &Principal::Operator, &local, Event::BackedUp).await?;
    ensure!(
        lost == 0,
        "{lost} artifacts have lost their objects, and {} has all else: check the object store",
        path.display()
    );
    Ok(written)
}

/// Also returns how many artifacts have lost their object.
async fn write(app: &App, mut zip: ZipWriter<std::io::BufWriter<std::fs::File>>) -> anyhow::Result<(Written, usize)> {
    let (snapshot, created_ms, mut written) =
        (app.store.reader.snapshot().await?, app.clock.now_ms(), Written::default());
    let names = CLASSES.iter().flat_map(|class| class.tables).map(|table| table.name);
    let tables: Vec<_> =
        names.filter(|name| !matches!(*name, "sealing_keys" | "tenant_locks")).map(String::from).collect();
    for table in &tables {
        zip.start_file(
            tables::file_name(table),
            SimpleFileOptions::default().compression_level(Some(1)).large_file(true),
        )?;
        written.rows += tables::dump(&snapshot, table, &mut zip).await?;
    }
    let sizes =
        artifacts::Entity::find().select_only().columns([artifacts::Column::Locator, artifacts::Column::StoredBytes]);
    let sizes = snapshot.query_all(sizes.as_query()).await?.into_iter();
    let artifacts: BTreeMap<String, i64> = sizes
        .map(|row| Ok((row.try_get_by("locator")?, row.try_get_by("stored_bytes")?)))
        .collect::<Result<_, DbErr>>()?;
    // A hold can bring back an artifact whose deletion is queued.
    let others = "SELECT locator FROM deletions WHERE outcome IS NULL UNION SELECT tenant_id || '/exports/' || key_id FROM exports WHERE size IS NOT NULL";
    let (others, store_id) = (strings(&snapshot, others).await?, sealing::store_id(&snapshot).await?);
    drop(snapshot);

    let mut lost = 0;
    for locator in BTreeSet::from_iter(artifacts.keys().chain(&others)) {
        let parts = app.objects.parts(Some(&Locator::parse(locator)?)).await?;
        let mut copied = 0;
        for part in parts {
            let bytes = match app.objects.get_part(&part).await {
                // Its deletion had begun before the backup did.
                Err(error)
                    if !artifacts.contains_key(locator)
                        && matches!(error.downcast_ref(), Some(object_store::Error::NotFound { .. })) =>
                {
                    break;
                }
                bytes => bytes?,
            };
            zip.start_file(
                format!("{OBJECTS}{part}"),
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
            )?;
            zip.write_all(&bytes)?;
            copied += bytes.len() as i64;
        }
        written.objects += u64::from(copied > 0);
        lost += usize::from(artifacts.get(locator).is_some_and(|size| *size != copied));
    }
    zip.start_file(MANIFEST, SimpleFileOptions::default())?;
    serde_json::to_writer(
        &mut zip,
        &Manifest { format: FORMAT, schema_version: DATA_MIGRATIONS.len(), store_id, created_ms, lost, tables },
    )?;
    zip.finish()?.flush()?;
    Ok((written, lost))
}
