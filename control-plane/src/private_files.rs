//! Files and folders that only their owner can read.

use std::fs::DirBuilder;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub(crate) fn write_private(path: &Path, secret: &str) -> std::io::Result<()> {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create(true).truncate(true).open(path)?;
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    writeln!(file, "{secret}")?;
    if file.metadata()?.is_file() { file.sync_all() } else { Ok(()) }
}

pub(crate) fn create_private_folder(folder: &Path) -> anyhow::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Makes it last that `path` has come or gone.
pub(crate) fn flush_parent(path: &Path) -> std::io::Result<()> {
    path.parent().filter(|_| cfg!(unix)).map_or(Ok(()), |parent| std::fs::File::open(parent)?.sync_all())
}

/// A private file that takes its name only once it is whole.
pub(crate) struct PendingFile {
    pub(crate) file: tokio::fs::File,
    temporary: tempfile::TempPath,
    /// In a folder that is free of links.
    pub(crate) path: PathBuf,
}

impl PendingFile {
    pub(crate) fn beside(path: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(!path.exists() || path.is_file(), "{} is not a regular file", path.display());
        let make = || -> std::io::Result<Self> {
            let folder = std::path::absolute(path)?.with_file_name("").canonicalize()?;
            let (file, temporary) = tempfile::NamedTempFile::new_in(&folder)?.into_parts();
            Ok(Self { file: file.into(), temporary, path: folder.join(path.file_name().unwrap_or_default()) })
        };
        make().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) async fn keep(mut self) -> anyhow::Result<()> {
        tokio::io::AsyncWriteExt::flush(&mut self.file).await?;
        self.file.sync_all().await?;
        self.temporary.persist(&self.path).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(tokio::task::spawn_blocking(move || flush_parent(&self.path)).await??)
    }
}
