use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

pub type Result<T> = std::result::Result<T, GitHubError>;

#[derive(Debug, thiserror::Error)]
pub enum GitHubError {
    /// The request had no effect.
    #[error("GitHub's rate limit is reached for the next {} s", .0.as_secs())]
    RateLimited(Duration),
    /// The request had no effect, and would have none if it were repeated.
    #[error("GitHub refused with HTTP {status}: {message}")]
    Refused { status: u16, message: String },
    /// The request may or may not have had its effect.
    #[error("GitHub gave no usable answer: {0}")]
    Unsure(String),
}

impl GitHubError {
    pub(crate) fn from_answer(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        const UNSTATED_WAIT: u64 = 60;
        const LONGEST_WAIT: u64 = 3600;
        const LONGEST_MESSAGE: usize = 300;
        let body: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
        let message: String = body["message"].as_str().unwrap_or_default().chars().take(LONGEST_MESSAGE).collect();
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let wait = number("retry-after").or(reset.map(|at| at.saturating_sub(now) + 1));
        match status.as_u16() {
            403 if wait.is_none() && !message.contains("rate limit") => Self::Refused { status: 403, message },
            403 | 429 => Self::RateLimited(Duration::from_secs(wait.unwrap_or(UNSTATED_WAIT).min(LONGEST_WAIT))),
            status @ (300..=407 | 409..500) => Self::Refused { status, message },
            status => Self::Unsure(format!("HTTP {status}")),
        }
    }

    /// The status of a refusal.
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }
}
