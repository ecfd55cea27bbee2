use std::sync::Arc;
use std::time::Duration;

use checkpost_protocol::ServerUrl;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::github::GitHub;
use crate::http::api_audit::Refusals;
use crate::jobs::workers::Workers;
use crate::runs::wakeups::Wakeups;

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
    pub(crate) refusals: Refusals,
    pub(crate) stopping: CancellationToken,
    pub(crate) result_slots: Arc<Semaphore>,
}

impl Service {
    pub(crate) fn new(app: Arc<App>, public_url: ServerUrl, lease: Duration, github: GitHub) -> Self {
        let (wakeups, workers, refusals, stopping) = Default::default();
        let result_slots = Arc::new(Semaphore::new(RESULTS_AT_ONCE));
        Self { app, public_url, lease, github, wakeups, workers, refusals, stopping, result_slots }
    }

    pub(crate) fn run_url(&self, run_id: &str) -> String {
        self.public_url.join(&format!("/runs/{run_id}"))
    }
}
