//! A running server: the listener, and the workers beside it.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use checkpost_protocol::ServerUrl;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::app::{App, StoreOptions};
use crate::clock::Clock;
use crate::error::Result;
use crate::github::{GitHub, GitHubOptions};
use crate::http;
use crate::lifecycle::{offboarding, sweep};
use crate::service::Service;
use crate::store::settings;
use crate::{jobs, runs};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8470";
const PUBLIC_URL_SETTING: &str = "public_url";
const QUEUE_POLL: Duration = Duration::from_millis(100);
const LEASE_POLL: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

#[derive(Clone, clap::Args)]
pub struct ServeOptions {
    /// The address to listen on [default: 127.0.0.1:8470]
    #[arg(long, env = "CHECKPOST_LISTEN", value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
    /// The URL that runners and browsers use; signatures are checked against it [default: from --listen]
    #[arg(long, env = "CHECKPOST_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<ServerUrl>,
    /// How long a lease lasts without a heartbeat
    #[arg(long, env = "CHECKPOST_LEASE_SECONDS", default_value_t = 60, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub lease_seconds: u64,
    /// How many requests to the API and the pages each tenant may make in a minute, on each replica
    #[arg(long, env = "CHECKPOST_RATE_LIMIT", default_value = "3000", value_name = "N")]
    pub(crate) rate_limit: NonZeroU32,
    /// How many connections to hold at a time; each waiting daemon has one
    #[arg(long, env = "CHECKPOST_MAX_CONNECTIONS", default_value = "10000", value_name = "N")]
    max_connections: NonZeroU32,
    /// For development: whoever reaches the loopback address needs no token or sign-in, and may do anything
    #[arg(long)]
    pub(crate) open: bool,
    #[command(flatten)]
    pub(crate) github: GitHubOptions,
}

pub struct Server {
    pub(crate) service: Arc<Service>,
    address: SocketAddr,
    tasks: TaskTracker,
}

/// The URL that the server last ran with, for the links that admin commands print.
pub(crate) async fn public_url(app: &App) -> anyhow::Result<ServerUrl> {
    let stored = settings::get(&app.store.reader, PUBLIC_URL_SETTING).await?;
    stored.unwrap_or(format!("http://{DEFAULT_ADDRESS}")).parse().map_err(anyhow::Error::msg)
}

impl Server {
    /// Returns once it is listening.
    pub async fn start(store: &StoreOptions, options: &ServeOptions, clock: Clock) -> anyhow::Result<Self> {
        let wanted = options.listen.unwrap_or(DEFAULT_ADDRESS.parse()?);
        ensure!(
            wanted.ip().is_loopback() || options.public_url.is_some(),
            "{wanted} is not a loopback address: give --public-url, the https:// URL of the proxy in front of it"
        );
        ensure!(
            !options.open || (wanted.ip().is_loopback() && options.public_url.is_none()),
            "--open is only for a loopback address with no --public-url: make a token or a sign-in link instead"
        );
        let app = Arc::new(App::open(store, clock).await?);
        let github = GitHub::new(&options.github, &store.folder()?)?;
        let listener = TcpListener::bind(wanted)
            .await
            .with_context(|| format!("cannot listen on {wanted} (--listen chooses another)"))?;
        let address = listener.local_addr()?;
        let own_url = || format!("http://{address}").parse().map_err(anyhow::Error::msg);
        let public_url = options.public_url.clone().map_or_else(own_url, Ok)?;
        let lease = Duration::from_secs(options.lease_seconds);
        offboarding::erase_again_after_restore(&app).await?;
        let tx = app.write().await?;
        runs::attempts::extend_live(&tx, lease).await?;
        github.start(&tx).await?;
        tx.commit().await?;

        let service = Arc::new(Service::new(app, public_url, options, github));
        let server = Self { service: Arc::clone(&service), address, tasks: TaskTracker::new() };
        let (tasks, stopping) = (server.tasks.clone(), service.stopping.clone());
        server.tasks.spawn(http::connections::accept(
            listener,
            http::router(service),
            options.max_connections,
            tasks,
            stopping,
        ));
        server.every(QUEUE_POLL, |service| async move { service.wakeups.poll(&service.app).await });
        server.every(LEASE_POLL, |service| async move { runs::attempts::expire_overdue(&service.app).await });
        server.every(Duration::ZERO, |service| async move { jobs::workers::start_due_and_wait(&service).await });
        server.every(SWEEP_INTERVAL, |service| async move {
            service.limits.forget_idle();
            sweep::sweep_and_log(&service).await
        });
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), is_open = options.open, "serving");
        Ok(server)
    }

    fn every<F: Future<Output = Result<()>> + Send>(
        &self,
        interval: Duration,
        work: impl Fn(Arc<Service>) -> F + Send + 'static,
    ) {
        const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
        let (service, stopping): (_, CancellationToken) = (Arc::clone(&self.service), self.service.stopping.clone());
        self.tasks.spawn(stopping.run_until_cancelled_owned(async move {
            loop {
                let outcome = work(Arc::clone(&service))
                    .await
                    .inspect_err(|error| tracing::error!(error = error.for_log(), "a worker failed"));
                tokio::time::sleep(outcome.map_or(interval.max(PAUSE_AFTER_FAILURE), |()| interval)).await;
            }
        }));
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn public_url(&self) -> &ServerUrl {
        &self.service.public_url
    }

    /// Makes this the URL of the links that admin commands print.
    pub async fn announce(&self) -> anyhow::Result<()> {
        let tx = self.service.app.write().await?;
        settings::set(&tx, PUBLIC_URL_SETTING, &self.public_url().to_string()).await?;
        Ok(tx.commit().await?)
    }

    /// Does now what the workers would do next.
    pub async fn catch_up(&self) -> anyhow::Result<()> {
        runs::attempts::expire_overdue(&self.service.app).await?;
        jobs::workers::run_until_idle(&self.service).await?;
        sweep::sweep_and_log(&self.service).await?;
        Ok(jobs::workers::run_until_idle(&self.service).await?)
    }

    /// Lets the requests that are under way finish.
    pub async fn stop(self) {
        tracing::info!("stopping");
        self.service.stopping.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.tasks.wait()).await;
    }
}
