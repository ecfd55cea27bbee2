//! Which of the host's files a sandboxed job can read. Whatever is not listed here does not exist for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/nix/store",
    "/sys/devices/system",
    "/sys/fs/cgroup",
];
/// The starts of names in `/etc`, which as a whole holds services' secrets and perhaps git's.
#[rustfmt::skip]
const IN_ETC: &[&str] = &[
    "alternatives", "ca-certificates", "crypto-policies", "debian_version", "fonts", "gai.conf", "host.conf", "hosts",
    "java", "ld.so", "locale", "localtime", "magic", "mime.types", "nsswitch.conf", "os-release", "perl", "php",
    "protocols", "python", "resolv.conf", "services", "timezone",
];
#[rustfmt::skip]
const BELOW_ETC: &[&str] = &[
    "group", "passwd", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem",
    "maven/m2.conf", "maven/logging",
];
/// What a toolchain keeps beside its `bin`. Its top, as in `~/.cargo`, may hold credentials.
#[rustfmt::skip]
const BESIDE_PROGRAMS: &[&str] = &[
    "bin", "go", "go.env", "include", "lib", "lib64", "libexec", "pkg", "plugins", "pyenv.d", "pyvenv.cfg", "share",
    "version", "VERSION", "versions",
];
/// Folders that are shown only beside what marks Go, a JDK or Maven.
const BESIDE_MARKERS: [(&str, &str); 3] = [("src", "pkg/tool"), ("conf", "release"), ("conf", "boot")];
/// `~/.local/share` holds keyrings too.
const IN_DOT_LOCAL: &[&str] = &["lib", "pipx/venvs", "share/pipx/venvs", "share/uv/python", "share/uv/tools"];
pub(super) const NAMED_BY_VARIABLES: &[&str] = &[
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
    "PYENV_ROOT",
    "DOTNET_ROOT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

/// In an order in which a folder comes before what is inside it.
pub(super) enum Mount {
    Readable(PathBuf),
    HiddenFolder(PathBuf),
    HiddenFile(PathBuf),
}

/// What tools would find through `HOME`, which a job does not share.
pub(super) fn toolchain_variables() -> impl Iterator<Item = (String, String)> {
    let in_home = |(name, folder, sign): (&str, &str, &str)| {
        let folder = dirs::home_dir()?.join(folder);
        folder.join(sign).exists().then(|| (name.into(), folder.display().to_string()))
    };
    [("RUSTUP_HOME", ".rustup", "toolchains"), ("PYTHONUSERBASE", ".local", "lib")].into_iter().filter_map(in_home)
}

fn readable(also: &[PathBuf], home: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = SYSTEM.iter().map(PathBuf::from).chain([home.join(".rustup")]).collect();
    let in_etc = std::fs::read_dir("/etc").into_iter().flatten().flatten();
    paths.extend(
        in_etc
            .filter(|it| IN_ETC.iter().any(|start| it.file_name().to_string_lossy().starts_with(start)))
            .map(|it| it.path()),
    );
    paths.extend(BELOW_ETC.iter().map(|name| Path::new("/etc").join(name)));
    paths.extend(NAMED_BY_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from));
    paths.extend(also.iter().filter_map(|path| std::path::absolute(path).ok()));
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        match folder.parent().filter(|top| !home.starts_with(top)) {
            Some(top) if top.ends_with("node_modules") => paths.push(top.into()),
            Some(top) if top.ends_with(".local") => paths.extend(IN_DOT_LOCAL.iter().map(|name| top.join(name))),
            Some(top) if folder.ends_with("bin") || folder.ends_with("shims") => {
                let marked =
                    BESIDE_MARKERS.iter().filter(|(_, marker)| top.join(marker).exists()).map(|(name, _)| name);
                paths.extend(BESIDE_PROGRAMS.iter().chain(marked).map(|name| top.join(name)));
            }
            _ => {}
        }
        paths.push(folder);
    }
    paths.retain(|path| path.is_absolute() && path.parent().is_some());
    paths
}

/// The `private` paths and the home folder stay hidden also where something readable holds them.
pub(super) fn mounts(also_readable: &[PathBuf], private: &[PathBuf]) -> Vec<Mount> {
    let home = dirs::home_dir().unwrap_or_else(|| "/root".into());
    let git_files = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_ASKPASS"]
        .into_iter()
        .filter_map(std::env::var_os)
        .map(PathBuf::from);
    let private =
        private.iter().cloned().chain(git_files).chain([home.clone(), "/usr/local/etc".into(), "/usr/etc".into()]);
    let private: Vec<_> = private.filter_map(|path| dunce::canonicalize(path).ok()).collect();

    // Each with whether it is hidden. A link's target is needed too, and may show a private path under another name.
    let mut wanted = BTreeSet::new();
    for path in readable(also_readable, &home) {
        let Some(real) =
            dunce::canonicalize(&path).ok().filter(|real| !private.contains(real) && real.parent().is_some())
        else {
            continue;
        };
        for inside in private.iter().filter_map(|private| private.strip_prefix(&real).ok()) {
            wanted.extend([(path.join(inside), true), (real.join(inside), true)]);
        }
        wanted.extend([(path, false), (real, false)]);
    }
    let mut kept: Vec<(PathBuf, bool)> = Vec::new();
    for (path, is_hidden) in wanted {
        let is_hidden_so_far =
            kept.iter().rfind(|(above, _)| path.starts_with(above)).is_none_or(|(_, is_hidden)| *is_hidden);
        if is_hidden != is_hidden_so_far {
            kept.push((path, is_hidden));
        }
    }
    let mount = |(path, is_hidden): (PathBuf, bool)| match is_hidden {
        false => Mount::Readable(path),
        true if path.is_dir() => Mount::HiddenFolder(path),
        true => Mount::HiddenFile(path),
    };
    kept.into_iter().map(mount).collect()
}
