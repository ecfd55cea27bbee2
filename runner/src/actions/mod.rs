//! What `check` does by itself inside a GitHub Actions job.

mod annotations;
mod comment;
mod job;
mod log;
mod step;
mod suggestions;

pub(crate) use self::job::Job;
pub(crate) use self::log::{InertJson, Level, inert, unmatched};
pub(crate) use self::step::Step;

pub(crate) fn is_active() -> bool {
    variable("GITHUB_ACTIONS").is_some_and(|value| value != "false")
}

/// An input that was not given arrives as an empty variable.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
