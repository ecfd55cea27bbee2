//! Finds a check's report files, and refuses those that are stale or outside the checkout.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::SCRATCH_FOLDER;
use crate::config::{self, Check, Glob};

const OUTSIDE: &str = "leads out of the checkout, through a link or `..`: write it inside";

/// The files below `folder` that match, in order. The walk follows no link.
pub(crate) fn matching(folder: &Path, Glob(glob): &Glob) -> Vec<PathBuf> {
    let literal = folder.join(glob);
    let wildcard = glob.find(['*', '?', '[', '{']).filter(|_| literal.symlink_metadata().is_err());
    let Some(wildcard) = wildcard else { return literal.symlink_metadata().map(|_| literal).into_iter().collect() };
    let (fixed, pattern) = glob.split_at(glob[..wildcard].rfind('/').map_or(0, |at| at + 1));
    let Ok(matcher) = config::compile(pattern).map(|glob| glob.compile_matcher()) else { return Vec::new() };
    let start = folder.join(fixed);
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.matches('/').count() + 1 };
    let walk = walkdir::WalkDir::new(&start).max_depth(depth).sort_by_file_name().into_iter();
    let files = walk.filter_entry(|entry| entry.file_name() != ".git").flatten().filter(|it| !it.file_type().is_dir());
    files
        .map(|it| it.into_path())
        .filter(|path| path.strip_prefix(&start).is_ok_and(|it| matcher.is_match(it)))
        .collect()
}

/// Opens a regular file that is really inside `root`, which has no links in it.
pub(crate) fn open_inside(root: &Path, path: &Path) -> Result<(File, Metadata), String> {
    let real = dunce::canonicalize(path).map_err(|error| format!("cannot be read: {error}"))?;
    if !real.starts_with(root) {
        return Err(OUTSIDE.into());
    }
    let metadata = fs::metadata(&real).ok().filter(Metadata::is_file).ok_or("is not a regular file")?;
    Ok((File::open(&real).map_err(|error| format!("cannot be read: {error}"))?, metadata))
}

/// Changes whenever a file is written, even with the same bytes, and even by `cp -p`.
#[derive(PartialEq)]
struct Version {
    length: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    inode_and_change: (u64, i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode_and_change: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

/// A check's report files as they were before it ran.
pub(super) struct Watched {
    root: PathBuf,
    folder: PathBuf,
    before: HashMap<PathBuf, Version>,
}

pub(super) struct Written {
    /// Relative to the check's folder.
    pub(super) name: String,
    pub(super) file: File,
    pub(super) size: u64,
}

impl Watched {
    pub(super) fn before(root: &Path, folder: &Path, check: &Check) -> Self {
        let globs = || check.reports.iter().chain(&check.metrics);
        let scratch = folder.join(SCRATCH_FOLDER);
        if globs().any(|glob| Path::new(&glob.0).starts_with(SCRATCH_FOLDER)) && fs::create_dir(&scratch).is_ok() {
            let _ = fs::write(scratch.join(".gitignore"), "*\n");
        }
        let files = globs().flat_map(|glob| matching(folder, glob));
        let before = files.filter_map(|path| Some((path.clone(), Version::of(&fs::metadata(path).ok()?)))).collect();
        Self { root: root.to_owned(), folder: folder.to_owned(), before }
    }

    pub(super) fn paths(&self, glob: &Glob) -> Result<Vec<PathBuf>, String> {
        let paths = matching(&self.folder, glob);
        // By the glob, because even the name of a file out there is not the job's to learn.
        if paths
            .iter()
            .filter_map(|path| dunce::canonicalize(path.parent()?).ok())
            .any(|it| !it.starts_with(&self.root))
        {
            return Err(format!("`{}` {OUTSIDE}", glob.0));
        }
        Some(paths).filter(|paths| !paths.is_empty()).ok_or_else(|| {
            format!("no file matches `{}`: check that the command writes it, relative to the check's `dir`", glob.0)
        })
    }

    pub(super) fn open(&self, path: &Path) -> Result<Written, String> {
        let name = path.strip_prefix(&self.folder).unwrap_or(path).to_string_lossy().replace('\\', "/");
        let (file, metadata) = open_inside(&self.root, path).map_err(|why| format!("{name} {why}"))?;
        if self.before.get(path) == Some(&Version::of(&metadata)) {
            return Err(format!(
                "{name} was not written during this check: delete it, or fix the command that should write it"
            ));
        }
        Ok(Written { name, file, size: metadata.len() })
    }
}
