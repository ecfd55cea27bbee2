use std::sync::Arc;
use std::time::Duration;

use checkpost_protocol::ServerUrl;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::github::GitHub;
use crate::github::intake::Intake;
use crate::http::limits::Limits;
use crate::http::trail::Recorded;
use crate::jobs::workers::Workers;
use crate::metrics::Metrics;
use crate::runs::wakeups::Wakeups;
use crate::server::ServeOptions;

/// A result can take several hundred megabytes while it is parsed.
const RESULTS_AT_ONCE: usize = 4;

/// What a running server's requests and jobs work with.
pub(crate) struct Service {
    pub(crate) app: Arc<App>,
    pub(crate) public_url: ServerUrl,
    pub(crate) lease: Duration,
    pub(crate) github: GitHub,
    pub(crate) wakeups: Wakeups,
    pub(crate) workers: Workers,
    pub(crate) intake: Intake,
    pub(crate) recorded: Recorded,
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    /// It listens on a loopback address, and has no other URL.
    pub(crate) is_loopback_only: bool,
    /// Whoever reaches it on its loopback address is its operator.
    pub(crate) is_open: bool,
    pub(crate) stopping: CancellationToken,
    pub(crate) result_slots: Arc<Semaphore>,
}

impl Service {
    pub(crate) fn new(app: Arc<App>, public_url: ServerUrl, options: &ServeOptions, github: GitHub) -> Self {
        let (lease, limits, is_open) =
            (Duration::from_secs(options.lease_seconds), Limits::new(options.rate_limit), options.open);
        let (wakeups, workers, intake, recorded, metrics, stopping) = Default::default();
        let is_loopback_only = options.public_url.is_none();
        let result_slots = Arc::new(Semaphore::new(RESULTS_AT_ONCE));
        Self {
            app,
            public_url,
            lease,
            github,
            wakeups,
            workers,
            intake,
            recorded,
            limits,
            metrics,
            is_loopback_only,
            is_open,
            stopping,
            result_slots,
        }
    }

    pub(crate) fn run_url(&self, run_id: &str) -> String {
        self.public_url.join(&format!("/runs/{run_id}"))
    }
}
