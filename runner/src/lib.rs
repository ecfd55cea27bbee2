//! The `checkpost` command: runs checks where the code is, once or as a daemon.

mod actions;
mod agents;
mod artifacts;
mod checks;
mod commands;
mod config;
mod daemon;
mod git;
mod isolation;
mod logging;
mod output;
mod process;
mod server;
mod signals;

pub use commands::{LocalRunner, exit_code, main, print_completions};
pub use logging::{LogFormat, LogOptions};
pub use signals::Signals;
