mod quickstart;

use std::process::ExitCode;

use checkpost_control_plane::{Clock, ServeOptions, Server, StoreOptions, admin};
use checkpost_findings::Decision;
use clap::{Parser, Subcommand};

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
}

#[tokio::main]
async fn main() -> ExitCode {
    checkpost_runner::start_logging();
    checkpost_runner::exit_code(run(Cli::parse()).await)
}

async fn run(Cli { command, admin, store }: Cli) -> anyhow::Result<Decision> {
    match command {
        Command::Quickstart(options) => return quickstart::run(options, &store, admin.json).await,
        Command::Serve(options) => serve(Server::start(&store, &options, Clock::default()).await?).await?,
        Command::Admin(command) => admin::run(command, &store, &admin).await?,
    }
    Ok(Decision::Pass)
}

/// Until SIGTERM or Ctrl-C.
async fn serve(server: Server) -> anyhow::Result<()> {
    let mut signals = checkpost_runner::Signals::listen()?;
    server.announce().await?;
    eprintln!("Listening on http://{}, as {}", server.address(), server.public_url());
    signals.next().await;
    server.stop().await;
    Ok(())
}
