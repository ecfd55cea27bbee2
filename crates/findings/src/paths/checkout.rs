use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::{is_absolute, last_segment, normalized};

/// Larger files are not read for their lines.
const LARGEST_SOURCE: u64 = 128 << 20;
const MOST_INDEXED_ENTRIES: usize = 500_000;
const UNINDEXED_FOLDERS: &[&str] = &["node_modules", "target", "build", "vendor", "venv"];

/// The repository that paths are made relative to. It need not exist on this machine.
pub struct Checkout {
    /// With its links resolved, if it exists.
    on_disk: Option<PathBuf>,
    /// How tools may write its path, normalized.
    spellings: Vec<String>,
    by_name: OnceLock<HashMap<String, Vec<String>>>,
}

impl Checkout {
    pub fn new(root: &Path) -> Self {
        let on_disk = dunce::canonicalize(root).ok().filter(|path| path.is_dir());
        let typed = root.to_string_lossy();
        let absolute = if is_absolute(&typed) { Some(root.to_owned()) } else { std::path::absolute(root).ok() };
        let mut spellings: Vec<_> =
            absolute.iter().chain(&on_disk).map(|it| normalized(&it.to_string_lossy())).collect();
        spellings.dedup();
        Self { on_disk, spellings, by_name: OnceLock::new() }
    }

    pub(crate) fn exists(&self) -> bool {
        self.on_disk.is_some()
    }

    pub(crate) fn spellings(&self) -> &[String] {
        &self.spellings
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.on_disk.as_ref().is_some_and(|root| root.join(path).symlink_metadata().is_ok())
    }

    /// The part of a normalized absolute path that is below the root.
    pub(crate) fn strip_root<'a>(&self, path: &'a str) -> Option<&'a str> {
        self.spellings.iter().find_map(|root| {
            let root = root.trim_end_matches('/');
            let (start, rest) = path.split_at_checked(root.len())?;
            // Windows ignores case, and its tools disagree even on the drive letter's.
            let same = if root.starts_with('/') { start == root } else { start.eq_ignore_ascii_case(root) };
            same.then(|| if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') })?
        })
    }

    /// A file's text. A link that leads out of the checkout is not followed.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        let root = self.on_disk.as_ref()?;
        let real = dunce::canonicalize(root.join(path)).ok().filter(|real| real.starts_with(root))?;
        fs::metadata(&real).ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE)?;
        Some(encoding_rs::UTF_8.decode(&fs::read(real).ok()?).0.into_owned())
    }

    /// The one file whose path ends with `suffix`, preferring those below `dir`.
    pub(crate) fn find(&self, dir: &str, suffix: &str) -> Option<&str> {
        let named = self.by_name.get_or_init(|| self.index()).get(last_segment(suffix))?;
        let ends_so = |path: &&String| path.strip_suffix(suffix).is_some_and(|it| it.is_empty() || it.ends_with('/'));
        let (near, far): (Vec<_>, Vec<_>) = named.iter().filter(ends_so).partition(|it| Path::new(it).starts_with(dir));
        match (near.as_slice(), far.as_slice()) {
            ([only], _) | ([], [only]) => Some(only),
            _ => None,
        }
    }

    fn index(&self) -> HashMap<String, Vec<String>> {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        let Some(root) = &self.on_disk else { return by_name };
        let skipped = |name: &str| name.starts_with('.') || UNINDEXED_FOLDERS.contains(&name);
        let entries = walkdir::WalkDir::new(root)
            .min_depth(1)
            .same_file_system(true)
            .into_iter()
            .filter_entry(|entry| !skipped(&entry.file_name().to_string_lossy()));
        for entry in entries.flatten().take(MOST_INDEXED_ENTRIES).filter(|entry| entry.file_type().is_file()) {
            let path = normalized(&entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy());
            by_name.entry(last_segment(&path).to_owned()).or_default().push(path);
        }
        by_name
    }
}
