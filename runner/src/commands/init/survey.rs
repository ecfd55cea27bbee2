//! The files of a project, without its dependencies and build output.

use std::path::{Path, PathBuf};

const SKIPPED: &[&str] =
    &["node_modules", "target", "vendor", "venv", "dist", "build", "__pycache__", "testdata", "fixtures"];
const MOST_FILES: usize = 100_000;

pub(super) struct Survey {
    root: PathBuf,
    /// Relative, with `/` separators, in order.
    files: Vec<String>,
}

impl Survey {
    pub(super) fn of(root: &Path) -> Self {
        let walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            !entry.file_type().is_dir()
                || !(name.starts_with('.') || name.ends_with("-backups") || SKIPPED.contains(&&*name))
        });
        let files = walk.flatten().filter(|entry| entry.file_type().is_file()).take(MOST_FILES);
        let files = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.replace('\\', "/")));
        Self { root: root.to_owned(), files: files.collect() }
    }

    /// The folders, at most two deep, that hold one of `markers` and are not inside another that does.
    pub(super) fn projects(&self, markers: &[&str]) -> Vec<&str> {
        let marked = self.files.iter().map(|file| split(file)).filter(|(_, name)| markers.contains(name));
        let mut folders: Vec<_> = marked.map(|(folder, _)| folder).filter(|it| it.matches('/').count() < 2).collect();
        folders.sort_unstable();
        folders.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        folders
    }

    /// The files below `folder` whose names end in `ending`.
    pub(super) fn files<'a>(&'a self, folder: &'a str, ending: &'a str) -> impl Iterator<Item = &'a str> {
        self.files
            .iter()
            .map(String::as_str)
            .filter(move |file| file.ends_with(ending) && Path::new(file).starts_with(folder))
    }

    pub(super) fn has(&self, folder: &str, name_start: &str) -> bool {
        self.files.iter().map(|file| split(file)).any(|(parent, name)| parent == folder && name.starts_with(name_start))
    }

    /// Empty if there is no such file.
    pub(super) fn text(&self, folder: &str, name: &str) -> String {
        let bytes = std::fs::read(self.root.join(folder).join(name)).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    }
}

/// A file's folder and name.
pub(super) fn split(file: &str) -> (&str, &str) {
    file.rsplit_once('/').unwrap_or(("", file))
}

pub(in crate::commands) fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["", ".exe", ".cmd"].map(|ending| format!("{program}{ending}"));
    std::env::split_paths(&path).any(|folder| names.iter().any(|name| folder.join(name).is_file()))
}
