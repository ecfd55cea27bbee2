//! Makes every path relative to the repository.

mod checkout;
mod in_text;

use std::borrow::Cow;
use std::path::Path;

use percent_encoding::percent_decode_str;

pub use checkout::Checkout;

/// Other people's code is never taken for the checkout under another root.
#[rustfmt::skip]
const DEPENDENCY_FOLDERS: &[&str] = &[
    "/site-packages/", "/dist-packages/", "/node_modules/", "/.cargo/", "/cargo/registry/", "/.rustup/", "/rustc/",
    "/pkg/mod/", "/usr/lib/", "/usr/include/", "/usr/local/lib/", "/usr/local/go/", "/usr/local/include/",
    "/usr/share/", "/hostedtoolcache/", "/.m2/", "/.gradle/", "/.nuget/", "/nix/store/",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resolved {
    pub(crate) path: String,
    /// Outside the repository: `path` is then only the file's name.
    pub(crate) external: bool,
}

/// Resolves the paths of a tool that ran in `dir`.
#[derive(Clone)]
pub(crate) struct Resolver<'a> {
    pub(crate) checkout: &'a Checkout,
    dir: String,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(checkout: &'a Checkout, dir: &str) -> Self {
        let dir = normalized(dir);
        Self { checkout, dir: checkout.strip_root(&dir).unwrap_or(&dir).to_owned() }
    }

    /// `None` stands for the repository as a whole.
    pub(crate) fn resolve(&self, raw: &str) -> Option<Resolved> {
        let raw = raw.trim();
        let inside = match file_uri_path(raw) {
            Some(path) => self.absolute(&normalized(&path)),
            None if raw.contains("://") || raw.starts_with("~/") => None,
            None if is_absolute(raw) => self.absolute(&normalized(raw)),
            None if raw.is_empty() => return None,
            None => self.relative(raw),
        };
        let resolved = match inside {
            Some(path) => Resolved { path, external: false },
            None => {
                Resolved { path: last_segment(&file_uri_path(raw).unwrap_or(raw.into())).to_owned(), external: true }
            }
        };
        (!resolved.path.is_empty()).then_some(resolved)
    }

    /// Some tools encode their URIs and some do not, so a name that exists as written is left alone.
    pub(crate) fn decode_uri<'u>(&self, uri: &'u str) -> Cow<'u, str> {
        let as_written = || self.resolve(uri).is_some_and(|file| !file.external && self.checkout.has(&file.path));
        if !uri.contains('%') || uri.starts_with("file:") || as_written() {
            return Cow::Borrowed(uri);
        }
        percent_decode_str(uri).decode_utf8().unwrap_or(Cow::Borrowed(uri))
    }

    /// The one file in the checkout whose path ends with `suffix`.
    pub(crate) fn find(&self, suffix: &str) -> Option<Resolved> {
        let beside = normalized(&format!("./{}/{suffix}", self.dir));
        let is_beside = !escapes(&beside) && self.checkout.has(&beside);
        let path = if is_beside { beside } else { self.checkout.find(&self.dir, suffix)?.to_owned() };
        Some(Resolved { path, external: false })
    }

    fn relative(&self, raw: &str) -> Option<String> {
        let joined = normalized(&format!("./{}/{raw}", self.dir));
        if escapes(&joined) {
            let absolute = normalized(&format!("{}/{joined}", self.checkout.spellings().first()?));
            return self.checkout.strip_root(&absolute).map(String::from);
        }
        if self.dir.is_empty() || !self.checkout.exists() || self.checkout.has(&joined) {
            return Some(joined);
        }
        // Some tools write paths relative to a workspace above the folder that they ran in.
        Some(self.existing_below_dir_or_above(raw).unwrap_or(joined))
    }

    fn existing_below_dir_or_above(&self, relative: &str) -> Option<String> {
        let bases = Path::new(&self.dir).ancestors().map(|base| base.to_string_lossy());
        bases.map(|base| normalized(&format!("./{base}/{relative}"))).find(|it| !escapes(it) && self.checkout.has(it))
    }

    fn absolute(&self, path: &str) -> Option<String> {
        if let Some(inside) = self.checkout.strip_root(path) {
            return Some(inside.to_owned());
        }
        if !self.checkout.exists() || is_dependency(path) {
            return None;
        }
        // A file that is on this machine is where it seems to be, though perhaps reached through a link.
        if let Ok(real) = dunce::canonicalize(path) {
            return self.checkout.strip_root(&normalized(&real.to_string_lossy())).map(String::from);
        }
        self.under_another_root(path)
    }

    /// A tool in a container saw the checkout somewhere else. The longest tail that exists here is the file.
    fn under_another_root(&self, path: &str) -> Option<String> {
        const DEEPEST_ROOT: usize = 12;
        const DEEPEST_ROOT_OF_A_BARE_NAME: usize = 5;
        path.match_indices('/').take(DEEPEST_ROOT).enumerate().find_map(|(depth, (at, _))| {
            let tail = &path[at + 1..];
            let plausible = tail.contains('/') || (!tail.is_empty() && depth <= DEEPEST_ROOT_OF_A_BARE_NAME);
            plausible.then(|| self.existing_below_dir_or_above(tail))?
        })
    }
}

pub(crate) fn is_dependency(path: &str) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|folder| path.contains(folder) || path.starts_with(&folder[1..]))
}

/// Absolute on any platform, whichever this one is.
pub(crate) fn is_absolute(path: &str) -> bool {
    match path.as_bytes() {
        [b'/' | b'\\', ..] => true,
        [drive, b':', ..] if drive.is_ascii_alphabetic() => true,
        _ => path.starts_with("file:"),
    }
}

pub(crate) fn last_segment(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).find(|segment| !matches!(*segment, "" | "." | "..")).unwrap_or_default();
    if is_absolute(name) { name.rsplit(':').next().unwrap_or_default() } else { name }
}

/// With `/` separators, and without `.` and any `..` that can be resolved.
pub(crate) fn normalized(path: &str) -> String {
    let path = path.strip_prefix(r"\\?\").unwrap_or(path);
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|last| *last != "..") => drop(segments.pop()),
            other => segments.push(other),
        }
    }
    let starts_with_drive = segments.first().is_some_and(|first| first.len() == 2 && first.ends_with(':'));
    let root = if path.starts_with(['/', '\\']) && !starts_with_drive { "/" } else { "" };
    root.to_owned() + &segments.join("/")
}

fn escapes(normalized: &str) -> bool {
    normalized == ".." || normalized.starts_with("../")
}

fn file_uri_path(uri: &str) -> Option<Cow<'_, str>> {
    let path = uri.strip_prefix("file:")?;
    let path = path.strip_prefix("//localhost/").map_or(path, |rest| &path[path.len() - rest.len() - 1..]);
    Some(percent_decode_str(path).decode_utf8().unwrap_or(Cow::Borrowed(path)))
}
