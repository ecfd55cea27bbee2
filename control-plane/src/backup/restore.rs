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
use crate::lifecycle::{holds, offboarding};
use crate::objects::{self, Locator, Objects};
use crate::private_files::{create_private_folder, write_private};
use crate::sealing::KeyStore;
use crate::store::{DATA_MIGRATIONS, Store, engine};
use crate::tenants;

type Archive = ZipArchive<BufReader<File>>;

/// Returns when the backup was made.
pub(crate) async fn restore(options: &StoreOptions, path: &Path, key_paths: &[PathBuf]) -> anyhow::Result<String> {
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
    ensure!(
        tx.schema_version().await? == 0,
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
    offboarding::erase_again_after_restore(&App::open(options, clock).await?).await?;
    Ok(timestamp(manifest.created_ms))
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
