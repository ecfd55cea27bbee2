//! `normalize` and `redact`: what goes in comes out safe.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use checkpost_findings::{Checkout, Format, Judge};
use checkpost_redact::Secrets;

use crate::actions::InertJson;
use crate::checks::{ExistingReport, judge_existing};
use crate::config::Config;
use crate::output::unless_closed;

const BUFFER_BYTES: usize = 128 * 1024;

#[derive(clap::Args)]
pub(super) struct Normalize {
    /// Reports; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The checkout that the reports were made in; it need not exist here
    #[arg(long, default_value = ".", value_name = "PATH")]
    root: PathBuf,
    /// The folder, in the checkout, that the tool ran in
    #[arg(long, default_value = "", hide_default_value = true, value_name = "SUBDIR")]
    dir: String,
    /// The reports' format [default: recognised from the content]
    #[arg(long, value_name = "FORMAT")]
    from: Option<Format>,
}

#[derive(clap::Args)]
pub(super) struct Redact {
    /// Take `[redact]` from this file [default: ./checkpost.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn warn_of_short(secrets: &Secrets) {
    secrets.warnings().for_each(|warning| eprintln!("warning: {warning}"));
}

pub(super) fn normalize(options: &Normalize) -> anyhow::Result<()> {
    let config = Config::optional_in(&options.root)?;
    let secrets = config.secrets();
    warn_of_short(&secrets);
    let judge = Judge::new(Checkout::new(&options.root), secrets.redactor());
    let new_collector = || judge.collector(&options.dir).without_local_detail();
    let reports = ExistingReport::named(&options.files);
    let outcome =
        judge.conclude(judge_existing(&judge, &config.default_rules(), &reports, options.from, new_collector)?);

    let mut output = BufWriter::with_capacity(BUFFER_BYTES, InertJson(io::stdout().lock()));
    let written = serde_json::to_writer(&mut output, &outcome.outgoing()).map_err(io::Error::from);
    unless_closed(written.and_then(|()| writeln!(output)).and_then(|()| output.flush()))?;
    // The process is about to end, and freeing a million findings one by one takes a while.
    std::mem::forget(outcome);
    Ok(())
}

pub(super) fn redact(options: &Redact) -> anyhow::Result<()> {
    let secrets =
        options.config.as_deref().map_or_else(|| Config::optional_in(Path::new(".")), Config::read)?.secrets();
    warn_of_short(&secrets);
    let redactor = secrets.redactor();
    let mut writer = redactor.writer(BufWriter::with_capacity(BUFFER_BYTES * 2, io::stdout().lock()));
    let (mut input, mut buffer) = (io::stdin().lock(), vec![0; BUFFER_BYTES]);
    let mut copy = || loop {
        match input.read(&mut buffer)? {
            0 => return Ok(()),
            length => writer.write_all(&buffer[..length]).and_then(|()| writer.flush())?,
        }
    };
    Ok(unless_closed(copy().and_then(|()| writer.finish().map(drop)))?)
}
