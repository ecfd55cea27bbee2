//! A Podman with a store of its own, and an image made from BusyBox.

use std::process::Command;

use super::{Done, Folder, World, command, has_tool, run};

pub(crate) const IMAGE: &str = "localhost/busybox";

pub(crate) struct Podman(Folder);

impl Podman {
    pub(crate) fn with_busybox() -> Option<Self> {
        Self::with(&[])
    }

    /// Also with these programs of the host's, and their libraries.
    pub(crate) fn with(programs: &[&str]) -> Option<Self> {
        programs.iter().all(|name| has_tool(&format!("{name} --version"))).then_some(())?;
        let programs = programs.join(" ");
        let podman = has_tool("podman --version && runc --version && ! ldd \"$(command -v busybox)\" && busybox true")
            .then(|| Self(Folder::new()))?;
        let folder = podman.0.text_path("");
        let settings = "--runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none";
        podman.0.write("podman", format!("#!/bin/sh\nexec podman --root {folder}root --runroot {folder}run --tmpdir {folder}tmp {settings} \"$@\"\n"));
        let import = format!(
            "chmod +x podman; mkdir -p image/bin image/tmp; cp \"$(command -v busybox)\" image/bin
             for name in $(busybox --list | grep -vx busybox); do ln -s busybox \"image/bin/$name\"; done
             for name in {programs}; do
               cp \"$(command -v $name)\" image/bin
               for library in $(ldd image/bin/$name | grep -o '/[^ ]*'); do cp --parents $library image; done
             done
             tar -C image -c . | ./podman import --change 'ENV PATH=/bin' - {IMAGE}"
        );
        run(command("sh").args(["-ec", &import]).current_dir(folder)).exits(0);
        Some(podman)
    }

    pub(crate) fn program(&self) -> String {
        self.0.text_path("podman")
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Done {
        run(command(&self.0.text_path("podman")).args(arguments))
    }

    pub(crate) fn containers(&self) -> Vec<String> {
        self.run(&["ps", "--all", "--format={{.Names}}"]).exits(0).stdout.lines().map(String::from).collect()
    }

    /// Only its untrusted jobs are confined, unless `arguments` require containers.
    pub(crate) fn daemon(&self, world: &World, arguments: &[&str]) -> Command {
        let mut daemon = world.runner(
            "builder",
            &["daemon", "--container-image", IMAGE, "--container-engine", &self.0.text_path("podman")],
        );
        daemon.args(arguments);
        daemon
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.run(&["rm", "--force", "--all"]);
    }
}
