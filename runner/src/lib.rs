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
mod output;
mod process;
mod server;
mod signals;

pub use commands::{LocalRunner, exit_code, main, start_logging};
pub use signals::Signals;
