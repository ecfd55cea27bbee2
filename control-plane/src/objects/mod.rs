//! Where artifacts and exports are kept: a local folder, or an S3-compatible store.

mod binding;
mod blob;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};

pub(crate) use self::binding::{bind, unbind};
pub(crate) use self::blob::{Blob, BlobWriter};
use crate::crash;
use crate::private_files::{create_private_folder, flush_parent};

/// `TENANT`, `TENANT/REPOSITORY` or `TENANT/REPOSITORY/OBJECT`, in letters and digits, so that it cannot leave the root.
#[derive(Clone)]
pub(crate) struct Locator(String);

impl Locator {
    pub(crate) fn of(ids: &[&str]) -> anyhow::Result<Self> {
        let is_safe = !ids.is_empty()
            && ids.iter().all(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        ensure!(is_safe, "an object's locator is unsafe");
        Ok(Self(ids.join("/")))
    }

    /// A stored one, which names exactly one object.
    pub(crate) fn parse(text: &str) -> anyhow::Result<Self> {
        let ids: Vec<_> = text.split('/').collect();
        Self::of(if ids.len() == 3 { &ids } else { &[] })
    }

    fn path(&self) -> object_store::path::Path {
        self.0.as_str().into()
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    /// Of a local store, free of links.
    root: Option<PathBuf>,
}

impl Objects {
    pub(crate) fn open(url: Option<&str>, data_folder: &Path) -> anyhow::Result<Self> {
        let Some(url) = url.filter(|url| !url.is_empty()) else {
            let root = data_folder.join("objects");
            create_private_folder(&root)?;
            let root = fs::canonicalize(root)?;
            return Ok(Self {
                store: Arc::new(LocalFileSystem::new_with_prefix(&root)?.with_fsync(true)),
                root: Some(root),
            });
        };
        let place = url
            .strip_prefix("s3://")
            .filter(|it| !it.contains('@'))
            .context("--object-store must be s3://BUCKET or s3://BUCKET/PREFIX")?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let s3 = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .build()
            .context("cannot use --object-store: check the AWS_* variables")?;
        Ok(Self { store: Arc::new(PrefixStore::new(s3, prefix)), root: None })
    }

    /// The locator's folder in a local store, if it exists. It is an error if a link leads to it.
    fn folder(root: &Path, locator: &Locator) -> anyhow::Result<Option<PathBuf>> {
        let mut path = root.to_owned();
        for id in locator.0.split('/') {
            path.push(id);
            match path.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                metadata => ensure!(metadata?.is_dir(), "an object's folder is a link or a file"),
            }
        }
        Ok(Some(path))
    }

    /// How many bytes are stored under it, if anything is. A local part that is no regular file is an error.
    pub(crate) async fn stored_bytes(&self, locator: &Locator) -> anyhow::Result<Option<u64>> {
        let Some(root) = &self.root else {
            let sizes = self.store.list(Some(&locator.path())).map_ok(|part| part.size);
            return Ok(sizes.try_fold(None, async |total, size| Ok(Some(total.unwrap_or(0) + size))).await?);
        };
        let Some(folder) = Self::folder(root, locator)? else { return Ok(None) };
        let sizes = fs::read_dir(folder)?.map(|entry| {
            Some(entry?.metadata()?)
                .filter(fs::Metadata::is_file)
                .map(|it| it.len())
                .context("an object's part is no regular file")
        });
        sizes.sum::<anyhow::Result<u64>>().map(Some)
    }

    /// Deletes all under it, and sees that it is gone. Returns whether there was anything.
    pub(crate) async fn delete(&self, locator: &Locator) -> anyhow::Result<bool> {
        let existed = match &self.root {
            // As a folder, because the store's own listing hides the files of writes that were cut off.
            Some(root) => match Self::folder(root, locator)? {
                Some(folder) => tokio::task::spawn_blocking(move || remove_durably(&folder)).await?.map(|()| true)?,
                None => false,
            },
            None => {
                let paths = self.store.list(Some(&locator.path())).map_ok(|part| part.location).boxed();
                self.store.delete_stream(paths).try_fold(false, async |_, _| Ok(true)).await?
            }
        };
        crash::point();
        ensure!(self.stored_bytes(locator).await?.is_none(), "an object is still there after its deletion");
        Ok(existed)
    }

    /// The paths of all parts, or of one object's.
    pub(crate) async fn parts(&self, locator: Option<&Locator>) -> anyhow::Result<Vec<String>> {
        Ok(self
            .store
            .list(locator.map(Locator::path).as_ref())
            .map_ok(|part| part.location.into())
            .try_collect()
            .await?)
    }

    pub(crate) async fn get_part(&self, place: &str) -> anyhow::Result<axum::body::Bytes> {
        Ok(self.store.get(&place.into()).await?.bytes().await?)
    }

    pub(crate) async fn put_part(&self, place: &str, bytes: Vec<u8>) -> anyhow::Result<()> {
        self.store.put(&place.into(), bytes.into()).await?;
        crash::point();
        Ok(())
    }
}

fn remove_durably(folder: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    flush_parent(folder)
}
