use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;

pub(crate) const MINUTE_MS: i64 = 60_000;
pub(crate) const HOUR_MS: i64 = 60 * MINUTE_MS;
pub(crate) const DAY_MS: i64 = 24 * HOUR_MS;

/// Decides every deadline. It is the system's clock, until a test moves it.
#[derive(Clone, Default)]
pub struct Clock {
    lead_ms: Arc<AtomicI64>,
}

impl Clock {
    pub fn now_ms(&self) -> i64 {
        Timestamp::now().as_millisecond() + self.lead_ms.load(Ordering::SeqCst)
    }

    pub fn advance(&self, by: Duration) {
        self.lead_ms.fetch_add(milliseconds(by), Ordering::SeqCst);
    }
}

pub(crate) fn milliseconds(duration: Duration) -> i64 {
    // Bounded, so that adding one to a time cannot overflow.
    duration.as_millis().min(1 << 46) as i64
}

/// For showing a stored time.
pub(crate) fn timestamp(ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX))
}
