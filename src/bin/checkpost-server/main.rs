mod quickstart;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use checkpost_control_plane::{Clock, ServeOptions, Server, StoreOptions, admin};
use checkpost_findings::Decision;
use checkpost_runner::{LogFormat, LogOptions};
use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The Checkpost control plane: leases, signed results and history.
#[derive(Parser)]
#[command(name = "checkpost-server", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: admin::Options,
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    store: StoreOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Start a server, check a folder with a local runner, and keep serving the result
    Quickstart(quickstart::Options),
    /// Serve runners, the API and the pages
    Serve(ServeOptions),
    #[command(flatten)]
    Admin(admin::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[tokio::main]
async fn main() -> ExitCode {
    checkpost_runner::exit_code(run(Cli::parse()).await)
}

async fn run(Cli { command, admin, log, store }: Cli) -> anyhow::Result<Decision> {
    let is_service = matches!(command, Command::Serve(_)) && !std::io::stderr().is_terminal();
    log.start(if is_service { LogFormat::Json } else { LogFormat::Text });
    match command {
        Command::Quickstart(options) => return quickstart::run(options, &store, admin.json).await,
        Command::Serve(options) => serve(Server::start(&store, &options, Clock::default()).await?).await?,
        Command::Admin(command) => return admin::run(command, &store, &admin).await,
        Command::Completions { shell } => checkpost_runner::print_completions(shell, Cli::command())?,
    }
    Ok(Decision::Pass)
}

/// Until SIGTERM or Ctrl-C.
async fn serve(server: Server) -> anyhow::Result<()> {
    let mut signals = checkpost_runner::Signals::listen()?;
    server.announce().await?;
    let _ = writeln!(std::io::stdout(), "Listening on http://{}, as {}", server.address(), server.public_url());
    signals.next().await;
    server.stop().await;
    Ok(())
}
