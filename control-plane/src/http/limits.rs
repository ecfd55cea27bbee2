//! Rate limits, so that one tenant cannot crowd the others out.

use std::num::NonZeroU32;

use checkpost_protocol::{ErrorCode, Problem};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};

use crate::error::Result;

pub(crate) struct Limits {
    per_minute: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<String>,
}

impl Limits {
    pub(crate) fn new(per_minute: NonZeroU32) -> Self {
        Self { per_minute, limiter: DefaultKeyedRateLimiter::keyed(Quota::per_minute(per_minute)) }
    }

    pub(super) fn charge(&self, account: &str) -> Result<()> {
        self.limiter.check_key(&account.into()).map_err(|until| {
            let seconds = until.wait_time_from(self.limiter.clock().now()).as_secs() + 1;
            let detail = format!("the limit is {} requests a minute: try again in {seconds} s", self.per_minute);
            Problem { retry_after: Some(seconds), ..Problem::new(ErrorCode::RateLimited, detail) }.into()
        })
    }

    pub(crate) fn forget_idle(&self) {
        self.limiter.retain_recent();
    }
}
