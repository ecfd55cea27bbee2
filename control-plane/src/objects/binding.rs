//! A database remembers its object store. With another, an erasure would find nothing to delete, and sign for that.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use checkpost_protocol::random_hex;
use sea_orm::{EntityTrait, QueryOrder};

use super::Locator;
use crate::app::App;
use crate::artifacts;
use crate::store::{Tx, settings};

const SETTING: &str = "object_store";
const FOLDER: &str = "a server's folder, with the objects.id";

/// For a restore, which brings the objects with it.
pub(crate) async fn unbind(tx: &Tx) -> crate::error::Result<()> {
    settings::set(tx, SETTING, "").await
}

/// Another store is taken if it has the newest artifact, so objects can be moved.
pub(crate) async fn bind(app: &App, url: Option<&str>, data_folder: &Path) -> anyhow::Result<()> {
    let (db, url, id_file) = (&app.store.reader, url.filter(|url| !url.is_empty()), data_folder.join("objects.id"));
    if url.is_none() && !id_file.exists() {
        fs::write(&id_file, random_hex::<8>())?;
    }
    let place = match url {
        Some(url) => url.trim_end_matches('/').to_owned(),
        None => format!("{FOLDER} {}", fs::read_to_string(id_file)?),
    };
    let known = settings::get(db, SETTING).await?.filter(|known| !known.is_empty());
    if known.as_ref() == Some(&place) {
        return Ok(());
    }
    if let Some(known) = known {
        let has_moved = match artifacts::Entity::find().order_by_desc(artifacts::Column::Id).one(db).await? {
            Some(newest) => app.objects.stored_bytes(&Locator::parse(&newest.locator)?).await?.is_some(),
            None => url.is_some() || known.starts_with(FOLDER),
        };
        ensure!(
            has_moved,
            "this database's objects are in {known}: name that with --object-store or --data-dir, or copy them here first"
        );
    }
    let tx = app.write().await?;
    settings::set(&tx, SETTING, &place).await?;
    Ok(tx.commit().await?)
}
