use std::io::IsTerminal;
use std::time::Duration;

use checkpost_findings::{CheckResult, render};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

/// What is shown on standard error while checks run.
pub(crate) enum Progress {
    Live(MultiProgress),
    Plain,
    Silent,
}

impl Progress {
    pub(crate) fn for_stderr() -> Self {
        let is_live = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        if is_live { Self::Live(MultiProgress::new()) } else { Self::Plain }
    }

    /// The spinner, which goes when it is dropped.
    pub(super) fn started(&self, id: &str) -> Option<ProgressBar> {
        match self {
            Self::Live(bars) => {
                let style =
                    ProgressStyle::with_template("{spinner:.cyan} {msg} {elapsed:.dim}").expect("a valid template");
                let spinner =
                    bars.add(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear));
                spinner.set_message(id.to_owned());
                spinner.enable_steady_tick(Duration::from_millis(100));
                return Some(spinner);
            }
            Self::Plain => eprintln!("{id}: started"),
            Self::Silent => {}
        }
        None
    }

    pub(super) fn finished(&self, check: &CheckResult) {
        let line = format!("{}: {} after {}", check.id, check.status, render::duration(check.duration_ms));
        match self {
            Self::Live(bars) => drop(bars.println(line)),
            Self::Plain => eprintln!("{line}"),
            Self::Silent => {}
        }
    }
}
