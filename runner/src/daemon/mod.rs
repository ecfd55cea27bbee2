//! Claims runs and carries them out, until it is told to stop.

pub(crate) mod job;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use checkpost_protocol::{Claim, Claimed, LONGEST_WAIT_SECONDS, Lease, routes};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::agents::Agents;
use crate::isolation::{self, Isolation, WorkFolder};
use crate::server::{self, Client, HeldLease, Patience};
use crate::signals::Signals;

const DISK_RECHECK: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run one job and exit; exit also if none comes within 25 seconds
    #[arg(long, conflicts_with = "jobs")]
    once: bool,
    /// How many jobs to run at a time
    #[arg(long, env = "CHECKPOST_JOBS", default_value = "1", value_name = "N")]
    jobs: NonZeroUsize,
    /// Keep the workspaces of trusted runs, as `kept-*` in the work folder
    #[arg(long)]
    keep_workspace: bool,
    /// Upload results, and no artifacts
    #[arg(long)]
    metadata_only: bool,
    /// A TOML file of the coding agents whose tasks to take
    #[arg(long, env = "CHECKPOST_AGENTS", value_name = "FILE")]
    agents: Option<PathBuf>,
    /// Where workspaces are made [default: checkpost/work in the user's cache folder]
    #[arg(long, env = "CHECKPOST_WORK_DIR", value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// Fetch from DIR/OWNER/NAME.git or DIR/OWNER/NAME, and from nowhere else
    #[arg(long, env = "CHECKPOST_MIRROR_ROOT", value_name = "DIR")]
    mirror_root: Option<PathBuf>,
    /// Claim nothing while the work folder's disk has less than this free
    #[arg(long, env = "CHECKPOST_MIN_FREE_MIB", default_value_t = 1024, value_name = "MIB")]
    min_free_mib: u64,
    #[command(flatten)]
    isolation: isolation::Options,
}

struct Daemon {
    options: Options,
    client: Client,
    work: WorkFolder,
    isolation: Isolation,
    agents: Agents,
    /// Claim nothing more.
    draining: CancellationToken,
    /// Stop the running jobs, and give them back.
    stopping: CancellationToken,
}

impl Options {
    pub(crate) fn work_folder(&self) -> anyhow::Result<WorkFolder> {
        let default_folder = || dirs::cache_dir().map(|cache| cache.join("checkpost/work"));
        let folder =
            self.work_dir.clone().or_else(default_folder).context("there is no home folder: give --work-dir")?;
        WorkFolder::open(&folder)
            .with_context(|| format!("cannot use the work folder {}: give another --work-dir", folder.display()))
    }

    pub(crate) fn require_space(&self, work: &WorkFolder) -> anyhow::Result<()> {
        let least = self.min_free_mib;
        match work.free_mib().ok().filter(|free| *free < least) {
            Some(free) => anyhow::bail!(
                "the work folder's disk has {free} MiB free, less than --min-free-mib {least}: free some space"
            ),
            None => Ok(()),
        }
    }

    /// Tries out each way in which jobs will be confined.
    pub(crate) async fn isolation(
        &self,
        work: &WorkFolder,
        identity_folder: Option<PathBuf>,
    ) -> anyhow::Result<(Isolation, Agents)> {
        let private = identity_folder.into_iter().chain(self.mirror_root.clone()).collect();
        let mut isolation = Isolation::prepare(&self.isolation, work, private).await?;
        let agents = Agents::prepare(self.agents.as_deref(), &self.isolation, &mut isolation, work).await?;
        Ok((isolation, agents))
    }
}

pub(crate) async fn run(mut options: Options, client: Client) -> anyhow::Result<()> {
    let (mut signals, work) = (Signals::listen()?, options.work_folder()?);
    if let Some(root) = &mut options.mirror_root {
        *root =
            dunce::canonicalize(&root).with_context(|| format!("cannot open the mirror root {}", root.display()))?;
    }
    let (isolation, agents) = options.isolation(&work, client.identity_folder()).await?;
    let (draining, stopping) = Default::default();
    let daemon = Arc::new(Daemon { options, client, work, isolation, agents, draining, stopping });

    tracing::info!("waiting for runs from {}", daemon.client.server());
    let mut slots = JoinSet::new();
    for slot in 0..daemon.options.jobs.get() {
        slots.spawn(Arc::clone(&daemon).work_one_at_a_time(slot == 0));
    }
    let mut outcome = Ok(());
    loop {
        tokio::select! {
            () = signals.next() => if daemon.draining.is_cancelled() {
                tracing::info!("stopping: giving the running jobs back");
                daemon.stopping.cancel();
            } else {
                tracing::info!("draining: running jobs will finish; signal again to give them back");
                daemon.draining.cancel();
            },
            ended = slots.join_next() => match ended {
                None => return outcome,
                Some(ended) => if let Err(error) = ended? {
                    daemon.draining.cancel();
                    outcome = Err(error);
                },
            },
        }
    }
}

impl Daemon {
    async fn work_one_at_a_time(self: Arc<Self>, clears_leftovers: bool) -> anyhow::Result<()> {
        if clears_leftovers {
            for workspace in self.work.leftovers() {
                if let Err(failure) = self.isolation.clear(workspace).await {
                    self.draining.run_until_cancelled(self.report_failed_cleanup(&failure, None)).await;
                }
            }
        }
        while let Some(claimed) = self.draining.run_until_cancelled(self.claim()).await {
            match claimed? {
                Some(lease) => self.run_job(HeldLease::hold(&self.client, lease)).await,
                None if self.options.once => tracing::info!("no run came"),
                None => {}
            }
            if self.options.once {
                break;
            }
        }
        Ok(())
    }

    async fn claim(&self) -> anyhow::Result<Option<Lease>> {
        while let Err(shortage) = self.options.require_space(&self.work) {
            anyhow::ensure!(!self.options.once, shortage);
            tracing::warn!("not claiming: {shortage}");
            tokio::time::sleep(DISK_RECHECK).await;
        }
        let claim = Claim {
            request_id: server::request_id(),
            wait_seconds: LONGEST_WAIT_SECONDS,
            safe_mode: self.isolation.has_safe_mode(),
            agents: self.agents.names(),
        };
        self.agents.memory.drop_erased(&self.client).await;
        let claimed = self.client.call::<Claimed>(routes::CLAIM, &claim, Patience::Endless).await;
        // It may have been revoked because its tenant is closed.
        if claimed.is_err() {
            self.agents.memory.drop_erased(&self.client).await;
        }
        Ok(claimed?.lease)
    }
}
