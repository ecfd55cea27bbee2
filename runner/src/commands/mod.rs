//! The command line.

mod check;
mod doctor;
mod filters;
mod init;
mod local_runner;
mod probe;
mod verify;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use checkpost_findings::{Decision, RunResult};
use checkpost_protocol::ServerUrl;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

pub use self::local_runner::LocalRunner;
use crate::actions;
use crate::config::Config;
use crate::daemon;
use crate::logging::{LogFormat, LogOptions};
use crate::output::{explained, unless_closed};
use crate::server::{Client, Connection, IdentityFolder};

/// Runs a repository's checks where the code is, and lets out only normalized, redacted, signed results.
#[derive(Parser)]
#[command(name = "checkpost", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a checkpost.toml for the tools that a project uses
    Init(init::Options),
    /// Run the configured checks, or read existing reports, and apply the gate
    ///
    /// Exits with 0 for a pass, 1 when the gate fails, and 2 when it could not tell.
    Check(Box<check::Options>),
    /// Print the result JSON for reports, with every finding
    ///
    /// Exits with 0 whatever they hold, and with 2 if one cannot be read.
    Normalize(filters::Normalize),
    /// Copy standard input to standard output, without its secrets
    Redact(filters::Redact),
    /// Make this machine's key, and register it with a server
    Enroll {
        /// The server's public URL
        #[arg(long, env = "CHECKPOST_SERVER", value_name = "URL")]
        server: ServerUrl,
        /// The file that `checkpost-server runner invite` wrote, or `-` for standard input
        #[arg(long, value_name = "FILE")]
        token_file: PathBuf,
        #[command(flatten)]
        identity: IdentityOptions,
    },
    /// Replace this machine's key with a new one
    RotateKey(IdentityOptions),
    /// Claim runs from the server, and carry them out
    Daemon {
        #[command(flatten)]
        options: Box<daemon::Options>,
        #[command(flatten)]
        log: LogOptions,
        #[command(flatten, next_help_heading = "Identity")]
        identity: IdentityOptions,
    },
    /// Check git, the identity, the clock, the server, the sandbox and the disk, with the settings of `daemon`
    ///
    /// Exits with 1 if it finds a fault.
    Doctor {
        #[command(flatten)]
        options: Box<daemon::Options>,
        #[command(flatten, next_help_heading = "Identity")]
        identity: IdentityOptions,
    },
    /// In a job that the server dispatched: report whether the repository is set up to be checked
    Probe(probe::Options),
    /// Check an erasure receipt or an export, offline
    ///
    /// Exits with 0 if it is genuine, 1 if it is not, and 2 if it cannot be read.
    Verify(verify::Options),
    /// Print a JSON Schema
    Schema { document: Document },
    /// Print a shell's completion script
    Completions { shell: Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    Config,
    Result,
    /// What an agent is given
    Brief,
    /// What an agent may write
    Envelope,
}

#[derive(clap::Args)]
struct IdentityOptions {
    /// Where the runner's key is kept [default: checkpost in the user's configuration folder]
    #[arg(long, env = "CHECKPOST_IDENTITY_DIR", value_name = "DIR")]
    identity_dir: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl IdentityOptions {
    fn folder(&self) -> anyhow::Result<IdentityFolder> {
        let folder = self.identity_dir.clone().or_else(|| dirs::config_dir().map(|it| it.join("checkpost")));
        folder.map(IdentityFolder).context("there is no home folder: give --identity-dir")
    }

    fn client(&self) -> anyhow::Result<Client> {
        let folder = self.folder()?;
        Client::new(folder.enrolled()?, folder, &self.connection)
    }
}

pub fn main() -> ExitCode {
    exit_code(run(Cli::parse().command))
}

pub fn print_completions(shell: Shell, mut command: clap::Command) -> io::Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    unless_closed(io::stdout().write_all(&script))
}

/// The one place that chooses exit codes. A command that gives no verdict passes by succeeding.
pub fn exit_code(outcome: anyhow::Result<Decision>) -> ExitCode {
    match outcome {
        Ok(Decision::Pass) => ExitCode::SUCCESS,
        Ok(Decision::Fail) => ExitCode::from(1),
        Ok(Decision::Error) => ExitCode::from(2),
        Err(error) => {
            eprintln!("error: {}", actions::inert(&explained(&error)));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Decision> {
    match command {
        Command::Check(options) => return block_on(check::run(*options)),
        Command::Probe(options) => return block_on(probe::run(options)),
        Command::Verify(options) => return verify::run(&options),
        Command::Init(options) => init::run(&options)?,
        Command::Normalize(options) => filters::normalize(&options)?,
        Command::Redact(options) => filters::redact(&options)?,
        Command::Enroll { server, token_file, identity } => {
            let bytes = if token_file == Path::new("-") {
                io::read_to_string(io::stdin()).map(Vec::from)
            } else {
                std::fs::read(&token_file)
            };
            let bytes = bytes.with_context(|| format!("cannot read {}", token_file.display()))?;
            let token = encoding_rs::UTF_8.decode(&bytes).0;
            let runner = block_on(identity.folder()?.enroll(server, token.trim(), &identity.connection))?;
            say(&format!("Enrolled as {} in tenant {}. Next: `checkpost daemon`.", runner.name, runner.tenant))?;
        }
        Command::RotateKey(identity) => {
            say(&format!("The key is now {}.", block_on(identity.folder()?.rotate_key(&identity.connection))?))?;
        }
        Command::Doctor { options, identity } => return block_on(doctor::run(&options, &identity)),
        Command::Completions { shell } => print_completions(shell, Cli::command())?,
        Command::Daemon { options, log, identity } => {
            log.start(LogFormat::Text);
            block_on(daemon::run(*options, identity.client()?))?;
        }
        Command::Schema { document } => say(&serde_json::to_string_pretty(&match document {
            Document::Config => schemars::schema_for!(Config),
            Document::Result => schemars::schema_for!(RunResult),
            Document::Brief => schemars::schema_for!(crate::agents::Brief),
            Document::Envelope => schemars::schema_for!(crate::agents::Envelope),
        })?)?,
    }
    Ok(Decision::Pass)
}

/// Two threads, so that heartbeats go on while a large result is being written.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(work)
}

fn say(line: &str) -> io::Result<()> {
    unless_closed(writeln!(io::stdout(), "{line}"))
}
