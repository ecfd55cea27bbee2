//! The log, on standard error.

use std::io::stderr;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// [default: text; for `serve`, json unless it runs in a terminal]
    #[arg(long, env = "CHECKPOST_LOG_FORMAT", global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

impl LogOptions {
    pub fn start(&self, default: LogFormat) {
        let log = tracing_subscriber::fmt().with_writer(stderr).with_target(false);
        match self.log_format.unwrap_or(default) {
            LogFormat::Text => log.init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }
}
