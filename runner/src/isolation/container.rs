//! A fresh container for each check, through Podman's or Docker's command line.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;

use crate::process::ProcessGroup;
use crate::process::quoted_for_sh as quoted;

const LONGEST_REMOVAL: Duration = Duration::from_secs(120);
const OPEN_FILES: u32 = 4096;

#[derive(Clone, clap::Args)]
#[group(id = "container")]
pub(super) struct Options {
    /// The image for jobs in containers, already on this machine; with it, the daemon takes untrusted runs too
    #[arg(long, env = "CHECKPOST_CONTAINER_IMAGE", value_name = "IMAGE")]
    container_image: Option<String>,
    /// podman or docker
    #[arg(long, env = "CHECKPOST_CONTAINER_ENGINE", default_value = "podman", value_name = "PROGRAM")]
    container_engine: PathBuf,
    /// One more argument for the engine's `run`
    #[arg(long, env = "CHECKPOST_CONTAINER_ARG", allow_hyphen_values = true, value_name = "ARG")]
    container_arg: Vec<String>,
    /// The network of trusted jobs [default: the engine's]
    #[arg(long, env = "CHECKPOST_CONTAINER_NETWORK", value_name = "NAME")]
    container_network: Option<String>,
    /// [default: 2, or 1 on a machine with one core]
    #[arg(long, env = "CHECKPOST_CONTAINER_CPUS", value_name = "N")]
    container_cpus: Option<f64>,
    #[arg(long, env = "CHECKPOST_CONTAINER_MEMORY", default_value = "4g", value_name = "SIZE")]
    container_memory: String,
    #[arg(long, env = "CHECKPOST_CONTAINER_PROCESSES", default_value_t = 1024, value_name = "N")]
    container_processes: u32,
    /// The size of /tmp
    #[arg(long, env = "CHECKPOST_CONTAINER_TMPFS", default_value = "1g", value_name = "SIZE")]
    container_tmpfs: String,
}

pub(super) struct Engine {
    program: PathBuf,
    image: String,
    network: Option<String>,
    /// The arguments of `run` that every container gets.
    settings: Vec<String>,
}

pub(super) struct Container {
    pub(super) engine: Arc<Engine>,
    pub(super) name: String,
    pub(super) has_network: bool,
}

impl Engine {
    pub(super) fn new(options: &Options, image: Option<&str>) -> Option<Self> {
        let Options { container_memory: memory, container_processes: processes, container_tmpfs: tmpfs, .. } = options;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let is_podman = !options.container_engine.file_name()?.to_string_lossy().contains("docker");
        let mut settings = vec![
            format!("--cpus={}", options.container_cpus.unwrap_or(cores.min(2) as f64)),
            format!("--memory={memory}"),
            format!("--memory-swap={memory}"),
            format!("--pids-limit={processes}"),
            format!("--tmpfs=/tmp:rw,exec,nosuid,nodev,mode=1777,size={tmpfs}"),
            format!("--ulimit=nofile={OPEN_FILES}:{OPEN_FILES}"),
            // It counts all of the user's processes, so it only backs up the limit above.
            format!("--ulimit=nproc={0}:{0}", processes.saturating_mul(8)),
        ];
        let fixed = [
            "--read-only",
            "--cap-drop=ALL",
            "--security-opt=no-new-privileges",
            "--log-driver=none",
            "--pull=never",
            "--stop-timeout=0",
        ];
        settings.extend(fixed.map(String::from));
        // Each engine would copy its own proxy settings, passwords and all, into the container's record.
        match is_podman {
            true => settings
                .extend(["--http-proxy=false", "--read-only-tmpfs=false", "--image-volume=ignore"].map(String::from)),
            false => settings.extend(
                ["HTTP", "HTTPS", "FTP", "ALL"]
                    .iter()
                    .flat_map(|it| [format!("--env={it}_PROXY="), format!("--env={}_proxy=", it.to_lowercase())]),
            ),
        }
        // As the daemon's own user, so that it can read and remove what the job writes.
        #[cfg(unix)]
        {
            let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
            settings.push(format!("--user={}:{}", user.as_raw(), group.as_raw()));
            settings.extend((is_podman && !user.is_root()).then(|| "--userns=keep-id".into()));
        }
        settings.extend(options.container_arg.iter().cloned());
        Some(Self {
            program: options.container_engine.clone(),
            image: image.or(options.container_image.as_deref())?.into(),
            network: options.container_network.clone(),
            settings,
        })
    }

    fn removal(&self, name: &str) -> Vec<OsString> {
        [self.program.clone().into()]
            .into_iter()
            .chain(["rm", "--force", "--volumes", name].map(OsString::from))
            .collect()
    }

    /// Kills it if it runs. One that does not exist is no fault.
    pub(super) async fn remove(&self, name: &str) -> io::Result<()> {
        let mut command = Command::new(&self.program);
        command.args(&self.removal(name)[1..]).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(LONGEST_REMOVAL, command.output()).await??;
        let complaint = String::from_utf8_lossy(&output.stderr);
        if output.status.success() || complaint.to_lowercase().contains("no such container") {
            return Ok(());
        }
        tracing::error!("the container {name} could not be removed: {}", complaint.trim());
        Err(io::Error::other("a container could not be removed"))
    }
}

impl Container {
    /// A client that is killed while it creates the container leaves processes that its engine does not know.
    pub(super) async fn stop(&self, mut client: ProcessGroup) -> io::Result<()> {
        const TRIES: usize = 30;
        for _ in 0..TRIES {
            let had_ended = tokio::time::timeout(Duration::ZERO, client.wait()).await.is_ok();
            let removed = self.engine.remove(&self.name).await;
            if had_ended && removed.is_ok() {
                return Ok(());
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), client.wait()).await;
        }
        drop(client);
        self.engine.remove(&self.name).await
    }

    pub(super) fn start(
        &self,
        writable: &[PathBuf],
        variables: &[(String, String)],
        folder: &Path,
        script: &str,
    ) -> io::Result<ProcessGroup> {
        let Engine { program, image, network, settings } = &*self.engine;
        let mut command = Command::new(program);
        command.args(["run", "--interactive", "--entrypoint=/bin/sh", "--name", &self.name]).args(settings);
        let network = if self.has_network { network.as_deref() } else { Some("none") };
        command.args(network.map(|name| format!("--network={name}")));
        command.args(writable.iter().map(|path| format!("--volume={0}:{0}:z", path.display())));
        command.args(["--", image, "-s"]).stdout(Stdio::piped()).stderr(Stdio::piped());

        // Arguments and `inspect` show all that `--env` sets, so it goes through a pipe.
        let mut input: String =
            variables.iter().map(|(name, value)| format!("export {}\n", quoted(&format!("{name}={value}")))).collect();
        input += &format!(
            "cd {} || exit 126\n/bin/sh -ec {} </dev/null; exit\n",
            quoted(&folder.to_string_lossy()),
            quoted(script)
        );
        let (reader, mut writer) = io::pipe()?;
        let group = ProcessGroup::spawn(command, reader.into(), &self.engine.removal(&self.name))?;
        // In braces, so that the shell runs none of it unless all of it arrives.
        std::thread::spawn(move || writer.write_all(format!("{{\n{input}}}\n").as_bytes()));
        Ok(group)
    }
}
