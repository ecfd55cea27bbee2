//! The database is written in one transaction, which commits last. So a restore that fails can simply be repeated.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use zip::ZipArchive;

use super::{FORMAT, KeysFile, MANIFEST, Manifest, OBJECTS, missing_keys, tables};
use crate::access::{Principal, credentials};
use crate::app::{App, StoreOptions};
use crate::audit::{self, Event, chain};
use crate::clock::{Clock, timestamp};
use crate::github::SavedApp;
use crate::lifecycle::windows::{self, WindowLine};
use crate::lifecycle::{erasures, holds, offboarding};
use crate::objects::{self, Locator, Objects};
use crate::paging::Paging;
use crate::private_files::{create_private_folder, write_private};
use crate::sealing::KeyStore;
use crate::store::{DATA_MIGRATIONS, Store, engine};
use crate::{repositories, tenants};

type Archive = ZipArchive<BufReader<File>>;

#[derive(serde::Serialize)]
pub(crate) struct Restored {
    pub(crate) made_at: String,
    pub(crate) lost_artifacts: usize,
    /// In words: the erasures and the windows that will delete once the holds are confirmed.
    pub(crate) to_review: Vec<String>,
}

pub(crate) async fn restore(options: &StoreOptions, path: &Path, key_paths: &[PathBuf]) -> anyhow::Result<Restored> {
    let damaged = || format!("{} is not a whole backup from `checkpost-server backup`", path.display());
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).with_context(damaged)?;
    let manifest: Manifest =
        serde_json::from_reader(archive.by_name(MANIFEST).with_context(damaged)?).with_context(damaged)?;
    let migrations = DATA_MIGRATIONS.get(..manifest.schema_version).filter(|_| manifest.format == FORMAT);
    let migrations = migrations.context("the backup is newer than this server: upgrade it")?;
    let key_files = key_paths.iter().map(|path| read_keys(path, &manifest)).collect::<anyhow::Result<Vec<_>>>()?;

    let ((data, keys), folder, clock) = (options.locations()?, options.folder()?, Clock::default());
    let store = Store::connect(&data).await.context("cannot open the database")?;
    let tx = store.write(&clock).await?;
    // Any command makes the tables, also after a restore that failed. A store that was used has a tenant.
    let version = tx.schema_version().await?;
    ensure!(
        version == 0
            || (version <= migrations.len() && super::strings(&*tx, "SELECT id FROM tenants").await?.is_empty()),
        "there is already a database here: restore into an empty folder, or an empty PostgreSQL database"
    );
    let keys = KeyStore::of_store(&keys, &manifest.store_id).await?;
    for KeysFile { keys: materials, github_app, .. } in key_files {
        keys.merge(&clock, &materials).await?;
        if let Some(app) = github_app.filter(|_| !SavedApp::path(&folder).exists()) {
            create_private_folder(&folder.join("keys"))?;
            write_private(&SavedApp::path(&folder), &serde_json::to_string_pretty(&app)?)?;
        }
    }

    tx.migrate(migrations).await?;
    engine::begin_loading(&tx).await?;
    for table in &manifest.tables {
        let lines = BufReader::new(archive.by_name(&tables::file_name(table)).with_context(damaged)?);
        tables::load(&tx, table, lines).await.with_context(|| format!("cannot restore the table {table}"))?;
    }
    engine::end_loading(&tx).await?;
    tx.migrate(DATA_MIGRATIONS).await?;
    let missing = missing_keys(&*tx, &keys).await?;
    ensure!(missing == 0, "{missing} keys are missing: give --keys, with the file of this backup or of a later one");
    put_objects(&mut archive, &Objects::open(options.object_store.as_deref(), &folder)?).await?;

    objects::unbind(&tx).await?;
    holds::pause(&tx).await?;
    credentials::end_sessions(&tx).await?;
    for tenant in tenants::list(&*tx).await? {
        chain::forget_head(&keys, &clock, &tenant.id).await?;
        audit::record(
            &tx,
            &tenant.id,
            &Principal::Operator,
            &tenant.id,
            Event::Restored { backup_ms: manifest.created_ms },
        )
        .await?;
    }
    tx.commit().await?;
    let app = App::open(options, clock).await?;
    offboarding::erase_again_after_restore(&app).await?;
    Ok(Restored {
        made_at: timestamp(manifest.created_ms),
        lost_artifacts: manifest.lost,
        to_review: deletions_to_come(&app).await?,
    })
}

/// Since the backup, someone may have called such an erasure off, or lengthened such a window.
async fn deletions_to_come(app: &App) -> anyhow::Result<Vec<String>> {
    let (db, mut lines) = (&app.store.reader, Vec::new());
    for tenant in tenants::list(db).await?.iter().filter(|it| it.erased_ms.is_none()) {
        for erasure in erasures::list(db, Some(&tenant.id), &Paging::ALL)
            .await?
            .items
            .iter()
            .filter(|it| it.state == "paused_by_restore")
        {
            let what = match &erasure.repository_id {
                Some(id) => repositories::with_ids(db, [id].into()).await?.pop().map_or(id.clone(), |it| it.name),
                None => "the whole tenant".into(),
            };
            lines.push(format!("{}: the erasure {} of {what} is due at {}", tenant.name, erasure.id, erasure.due_at));
        }
        for WindowLine { class, repository, days } in windows::list(app, &tenant.id).await?.tenant {
            let of = repository.map(|name| format!(" of {name}")).unwrap_or_default();
            lines.extend(days.map(|days| format!("{}: the window for {class}{of} is {days} d", tenant.name)));
        }
    }
    Ok(lines)
}

fn read_keys(path: &Path, manifest: &Manifest) -> anyhow::Result<KeysFile> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The parser's own message could quote a key.
    let file =
        serde_json::from_str::<KeysFile>(&encoding_rs::UTF_8.decode(&bytes).0).ok().filter(|it| it.format == FORMAT);
    let file =
        file.with_context(|| format!("{} is not a whole file of keys that this server can read", path.display()))?;
    ensure!(file.store_id == manifest.store_id, "{} has the keys of another server than the backup's", path.display());
    Ok(file)
}

async fn put_objects(archive: &mut Archive, objects: &Objects) -> anyhow::Result<()> {
    // With no row, no retention would ever delete them.
    let strays = objects
        .parts(None)
        .await?
        .iter()
        .filter(|part| archive.index_for_name(&format!("{OBJECTS}{part}")).is_none())
        .count();
    ensure!(strays == 0, "the object store has {strays} files that the backup lacks: give an empty folder or prefix");
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index)?, Vec::new());
        let name = file.name()?.to_string();
        let Some((locator, number)) = name.strip_prefix(OBJECTS).and_then(|place| place.rsplit_once('/')) else {
            continue;
        };
        let place = format!("{}/{}", Locator::parse(locator)?, number.parse::<u64>()?);
        file.read_to_end(&mut bytes).with_context(|| format!("the backup's {name} is damaged"))?;
        objects.put_part(&place, bytes).await?;
    }
    Ok(())
}
