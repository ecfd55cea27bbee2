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

#[cfg(fuzzing)]
pub fn use_configuration(bytes: &[u8]) {
    match config::Config::decode("checkpost.toml".as_ref(), bytes) {
        Ok(config) => {
            let _ =
                (config.gate(), config.secrets().redactor().mask("text"), config.loosened_since(&Default::default()));
            config.checks.iter().for_each(|check| _ = (config.rules(check, "folder"), check.timeout()));
        }
        Err(mistake) => assert!(!mistake.summary().is_empty() && !mistake.to_string().is_empty()),
    }
}
