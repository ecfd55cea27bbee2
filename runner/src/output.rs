use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Context;
use checkpost_findings::render::{self, Markdown};
use checkpost_findings::{LocalText, Outcome};
use clap::ValueEnum;

use crate::actions;
use crate::config::Config;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
    Sarif,
    Markdown,
}

#[derive(Clone)]
pub(crate) struct OutputFile {
    format: OutputFormat,
    path: PathBuf,
}

impl FromStr for OutputFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('=').filter(|(_, path)| !path.is_empty()).and_then(|(format, path)| {
            Some(Self { format: OutputFormat::from_str(format, true).ok()?, path: path.into() })
        });
        parsed.ok_or_else(|| "write FORMAT=PATH, where FORMAT is text, json, sarif or markdown".into())
    }
}

impl OutputFile {
    pub(crate) fn json(path: PathBuf) -> Self {
        Self { format: OutputFormat::Json, path }
    }

    pub(crate) fn write(&self, outcome: &Outcome) -> anyhow::Result<()> {
        let file = self.path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(&self.path));
        let written = file.and_then(|file| self.format.write(outcome, false, file));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl OutputFormat {
    pub(crate) fn print(self, outcome: &Outcome) -> io::Result<()> {
        let coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        unless_closed(match self {
            Self::Json => return print_json(&outcome.outgoing().fitted_json()),
            Self::Sarif => self.write(outcome, coloured, actions::InertJson(io::stdout().lock())),
            _ if actions::is_active() => {
                let mut text = Vec::new();
                self.write(outcome, coloured, &mut text)?;
                io::stdout().write_all(actions::inert(&actions::unmatched(&String::from_utf8_lossy(&text))).as_bytes())
            }
            _ => self.write(outcome, coloured, io::stdout().lock()),
        })
    }

    fn write(self, outcome: &Outcome, coloured: bool, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        match self {
            Self::Text => render::text(&outcome.result, &outcome.local, coloured, &mut output)?,
            Self::Json => output.write_all(&outcome.outgoing().fitted_json())?,
            Self::Sarif => render::sarif(&outcome.outgoing(), &mut output)?,
            Self::Markdown => {
                let page = Markdown {
                    result: &outcome.outgoing(),
                    local: None,
                    most_bytes: checkpost_github::limits::STEP_SUMMARY_BYTES,
                };
                output.write_all(page.render().as_bytes())?;
            }
        }
        output.flush()
    }
}

/// An error with its causes, and without this process's secrets.
pub(crate) fn explained(error: &anyhow::Error) -> LocalText {
    LocalText::new(&Config::default().secrets().redactor(), &format!("{error:#}"))
}

pub(crate) fn print_json(json: &[u8]) -> io::Result<()> {
    unless_closed(actions::InertJson(io::stdout().lock()).write_all(json))
}

/// A reader such as `head` may stop early. That changes no verdict.
pub(crate) fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
