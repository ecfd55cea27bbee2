//! Confinement on the host, with bubblewrap.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::visible::{self, Mount};
use crate::process::ProcessGroup;

pub(super) struct Sandbox {
    mounts: Vec<Mount>,
}

impl Sandbox {
    pub(super) fn new(also_readable: &[PathBuf], private: &[PathBuf]) -> Self {
        Self { mounts: visible::mounts(also_readable, private) }
    }

    pub(super) fn command(&self, writable: &[PathBuf], folder: &Path, script: &str) -> Command {
        let mut command = Command::new("bwrap");
        command.args(["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]);
        command.args(["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"]);
        command.args([
            "--proc",
            "/proc",
            "--ro-bind",
            "/proc/sys",
            "/proc/sys",
            "--dev",
            "/dev",
            "--tmpfs",
            "/tmp",
            "--dir",
            "/var/tmp",
        ]);
        // As root with no capabilities, tools such as tar would try to change owners, and fail.
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            command.args(["--uid", "65534", "--gid", "65534"]);
        }
        for mount in &self.mounts {
            match mount {
                Mount::Readable(path) => command.arg("--ro-bind-try").args([path, path]),
                Mount::HiddenFolder(path) => command.arg("--tmpfs").arg(path),
                Mount::HiddenFile(path) => command.args(["--ro-bind", "/dev/null"]).arg(path),
            };
        }
        for path in writable {
            command.arg("--bind").args([path, path]);
        }
        // When the first shell ends, the kernel ends all else in the namespace, and only then does bubblewrap exit.
        command.arg("--chdir").arg(folder).args(["--", "/bin/sh", "-c", "/bin/sh -ec \"$1\"; exit", "sh", script]);
        command
    }
}

/// Kills the namespace's first process and not bubblewrap, whose exit then shows that the namespace is empty.
#[cfg(target_os = "linux")]
pub(super) async fn stop(group: &mut ProcessGroup) {
    use rustix::process::{Pid, Signal, kill_process};
    const LONGEST_WAIT: std::time::Duration = std::time::Duration::from_secs(30);
    let Some(id) = group.command_id() else { return };
    let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
    if let Some(first) = children.trim().parse().ok().and_then(Pid::from_raw) {
        let _ = kill_process(first, Signal::KILL);
        let _ = tokio::time::timeout(LONGEST_WAIT, group.wait()).await;
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) async fn stop(_: &mut ProcessGroup) {}
