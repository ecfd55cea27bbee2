//! A folder for each job. Each has a lock file beside it, so that daemons can share a work folder and still tell
//! what a crash left behind.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use checkpost_protocol::random_hex;

const PREFIX: &str = "job-";

pub(crate) struct WorkFolder(PathBuf);

pub(crate) struct Workspace {
    path: PathBuf,
    _lock: File,
}

pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

impl WorkFolder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        create_private(path)?;
        dunce::canonicalize(path).map(Self)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn free_mib(&self) -> io::Result<u64> {
        Ok(fs4::available_space(&self.0)? >> 20)
    }

    pub(crate) fn create(&self) -> io::Result<Workspace> {
        loop {
            let path = self.0.join(format!("{PREFIX}{}", random_hex::<8>()));
            let lock_file = path.with_extension("lock");
            // Until it is locked, another daemon can take the file for a leftover and remove it.
            if let Some(workspace) = Workspace::lock(path, true)?.filter(|_| lock_file.exists()) {
                create_private(&workspace.source())?;
                create_private(&workspace.temporary())?;
                return Ok(workspace);
            }
        }
    }

    /// The workspaces that no running daemon holds. Of some, a crash has left only the lock file.
    pub(crate) fn leftovers(&self) -> Vec<Workspace> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let ours = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let lock = |path: PathBuf| match path.extension() {
            None if path.is_dir() => Workspace::lock(path, true).ok()?,
            Some(extension) if extension == "lock" => Workspace::lock(path.with_extension(""), false).ok()?,
            _ => None,
        };
        ours.filter_map(|entry| lock(entry.path())).collect()
    }
}

impl Workspace {
    /// None while another holds it.
    fn lock(path: PathBuf, creates_file: bool) -> io::Result<Option<Self>> {
        let lock = File::options().write(true).create(creates_file).open(path.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn container_name(&self) -> String {
        format!("checkpost-{}", self.path.file_name().unwrap_or_default().display())
    }

    pub(crate) fn source(&self) -> PathBuf {
        self.path.join("source")
    }

    pub(crate) fn temporary(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// A place that the job does not see.
    pub(crate) fn hidden(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn keep(self) -> io::Result<PathBuf> {
        let kept = self
            .path
            .with_file_name(self.path.file_name().unwrap_or_default().to_string_lossy().replace(PREFIX, "kept-"));
        fs::rename(&self.path, &kept)?;
        fs::remove_file(self.path.with_extension("lock"))?;
        Ok(kept)
    }

    pub(crate) fn remove(self) -> io::Result<()> {
        let removed = fs::remove_dir_all(&self.path).or_else(|_| {
            make_writable(&self.path);
            fs::remove_dir_all(&self.path)
        });
        match removed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::new(error.kind(), format!("{}: {error}", self.path.display())))
            }
            _ => {
                let _ = fs::remove_file(self.path.with_extension("lock"));
                Ok(())
            }
        }
    }
}

/// Go's module cache, for one, leaves read-only folders. A folder is opened up before it is listed.
fn make_writable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Some(metadata) = path.symlink_metadata().ok().filter(|it| it.is_dir() || (cfg!(windows) && it.is_file()))
        else {
            continue;
        };
        let mut permissions = metadata.permissions();
        #[cfg(unix)]
        std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, 0o700);
        #[cfg(windows)]
        permissions.set_readonly(false);
        let _ = fs::set_permissions(&path, permissions);
        pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
    }
}
