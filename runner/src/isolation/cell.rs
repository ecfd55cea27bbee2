//! The place of one job, and the commands that are started in it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::AsyncReadExt;

use super::container::Container;
use super::sandbox::{self, Sandbox};
use super::workspace::{self, Workspace};
use crate::process::{self, ProcessGroup};

pub(crate) struct Cell {
    wall: Wall,
    /// The job's whole environment, whatever its repository asks for.
    variables: Vec<(String, String)>,
    writable: Vec<PathBuf>,
}

pub(super) enum Wall {
    None,
    Sandbox(Arc<Sandbox>),
    Container(Container),
}

impl Cell {
    pub(super) fn new(
        wall: Wall,
        mut variables: Vec<(String, String)>,
        workspace: &Workspace,
        home: Option<PathBuf>,
    ) -> Self {
        let temporary = ["TMPDIR", "TEMP", "TMP"].map(|name| (name, workspace.temporary()));
        let folders = temporary.into_iter().chain(home.clone().map(|home| ("HOME", home)));
        variables.extend(folders.map(|(name, path)| (name.into(), path.display().to_string())));
        variables.push(("CI".into(), "true".into()));
        let writable = [workspace.source(), workspace.temporary()].into_iter().chain(home).collect();
        Self { wall, variables, writable }
    }

    pub(crate) fn is_confined(&self) -> bool {
        !matches!(self.wall, Wall::None)
    }

    /// Containers run one at a time, so that their limits hold for the job.
    pub(crate) fn most_at_once(&self) -> Option<usize> {
        matches!(self.wall, Wall::Container(_)).then_some(1)
    }

    /// Starts a script in `folder`, with its output piped.
    pub(crate) fn start(&self, script: &str, folder: &Path) -> io::Result<ProcessGroup> {
        // Without its cache, the sandbox would fail with a code that looks like the script's.
        self.writable.iter().try_for_each(|folder| workspace::create_private(folder))?;
        let mut command = match &self.wall {
            Wall::None => process::shell(script),
            Wall::Sandbox(sandbox) => sandbox.command(&self.writable, folder, script),
            Wall::Container(container) => return container.start(&self.writable, &self.variables, folder, script),
        };
        command.current_dir(folder).env_clear().envs(self.variables.iter().cloned());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        ProcessGroup::spawn(command, Stdio::null(), &[])
    }

    /// In a confined cell, nothing that the script started exists when this has succeeded.
    pub(crate) async fn stop(&self, mut group: ProcessGroup) -> io::Result<()> {
        match &self.wall {
            Wall::None => group.terminate().await,
            Wall::Sandbox(_) => sandbox::stop(&mut group).await,
            Wall::Container(container) => container.stop(group).await?,
        }
        Ok(())
    }

    pub(super) async fn try_out(&self, folder: &Path) -> anyhow::Result<()> {
        const LONGEST_START: Duration = Duration::from_secs(120);
        let (mut group, mut complaint) = (self.start("true", folder)?, String::new());
        let (_stdout, stderr) = group.take_output();
        let status = tokio::time::timeout(LONGEST_START, group.wait()).await;
        self.stop(group).await?;
        stderr.context("it has no output")?.read_to_string(&mut complaint).await?;
        ensure!(status.context("it did not start in time")??.success(), "{}", complaint.trim());
        Ok(())
    }
}
