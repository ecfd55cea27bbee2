//! The administrator's commands. They open the store directly, so they work whether or not a server runs.

mod access;
mod agents;
mod artifacts;
mod doctor;
mod erasure;
mod github;
mod output;
mod retention;
mod runs;

use std::path::PathBuf;

use checkpost_findings::Decision;
use checkpost_protocol::{GitRef, GitUrl, Label, RepositoryName};
use clap::Subcommand;
use sea_orm::sea_query::Expr;
use serde_json::json;

use self::output::Output;
use crate::access::Principal;
use crate::app::{App, StoreOptions};
use crate::clock::Clock;
use crate::paging::Paging;
use crate::repositories::{self, GitHubIds, Repository, Settings};
use crate::server::ServeOptions;
use crate::tenants::{self, Tenant};
use crate::{audit, backup, jobs};

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct Options {
    /// The tenant to work in
    #[arg(long, env = "CHECKPOST_TENANT", default_value = tenants::LOCAL, global = true, value_name = "NAME")]
    tenant: Label,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Add and list tenants
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Add and list repositories
    #[command(subcommand)]
    Repo(RepoCommand),
    /// Invite, list and revoke runners
    #[command(subcommand)]
    Runner(access::RunnerCommand),
    /// Create, list and revoke API tokens
    #[command(subcommand)]
    Token(access::TokenCommand),
    /// Create, list, show and cancel runs
    #[command(subcommand)]
    Run(runs::RunCommand),
    /// Set up the GitHub App, and see and steer what it does
    #[command(subcommand)]
    Github(github::GitHubCommand),
    /// Print a link that signs a browser in, once, within 15 minutes
    SignIn {
        /// The run that it opens
        #[arg(long, value_name = "ID")]
        run: Option<Label>,
        #[command(flatten)]
        grant: access::GrantOptions,
    },
    /// Print the latest audit events
    Audit {
        #[arg(long, default_value_t = 1000, value_name = "N")]
        limit: u32,
        #[command(subcommand)]
        command: Option<AuditCommand>,
    },
    /// Set up coding agents, and see their usage
    #[command(subcommand)]
    Agent(agents::AgentCommand),
    /// List and download artifacts
    #[command(subcommand)]
    Artifact(artifacts::ArtifactCommand),
    #[command(flatten)]
    Retention(retention::RetentionCommand),
    #[command(flatten)]
    Erasure(erasure::ErasureCommand),
    /// List and replay background jobs, of any tenant, that ran out of tries
    #[command(subcommand)]
    DeadLetter(DeadLetterCommand),
    /// Write a consistent backup of the database and the objects, also while servers run
    Backup {
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
        /// Where the keys go. Keep it apart from the backup, and only briefly: it can read what is erased later
        #[arg(long, value_name = "FILE")]
        keys: PathBuf,
    },
    /// Restore a backup into an empty database, and merge its keys into the key store
    Restore {
        #[arg(value_name = "FILE")]
        backup: PathBuf,
        /// A file of keys from that backup or a later one; may be repeated [default: only the key store's own]
        #[arg(long, value_name = "FILE")]
        keys: Vec<PathBuf>,
    },
    /// Check the store, the keys, the objects, the public URL and GitHub, with the settings of `serve`
    ///
    /// Exits with 1 if it finds a fault.
    Doctor(Box<ServeOptions>),
}

#[derive(Subcommand)]
pub enum TenantCommand {
    Add { name: Label },
    List,
}

#[derive(Subcommand)]
pub enum RepoCommand {
    /// Register a repository, or change its settings
    Add {
        #[arg(value_name = "OWNER/NAME")]
        name: RepositoryName,
        /// Where daemons fetch it from, with their own credentials [default: github.com]
        #[arg(long, value_name = "URL")]
        git_url: Option<String>,
        /// The branch whose baseline a run with no base is compared with [default: main]
        #[arg(long, value_name = "BRANCH")]
        default_branch: Option<GitRef>,
        /// GitHub's number for it, which lets its Actions jobs upload
        #[arg(long, value_name = "N", requires = "github_owner_id")]
        github_id: Option<i64>,
        /// GitHub's number for its owner
        #[arg(long, value_name = "N", requires = "github_id")]
        github_owner_id: Option<i64>,
    },
    List,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Check that no event of the tenant's was edited or removed
    Verify,
}

#[derive(Subcommand)]
pub enum DeadLetterCommand {
    List,
    Replay { id: Label },
}

/// The store, and the tenant that a command works in.
struct Context {
    app: App,
    tenant: Tenant,
}

pub async fn run(command: Command, store: &StoreOptions, options: &Options) -> anyhow::Result<Decision> {
    let (output, decision) = match command {
        Command::Doctor(serve) => doctor::run(store, &serve).await,
        Command::Restore { backup, keys } => {
            let restored = backup::restore(store, &backup, &keys).await?;
            let mut lines = vec![format!(
                "Restored the backup of {}. Nothing expires or is erased until you run `hold confirm`.",
                restored.made_at
            )];
            lines.extend(
                (restored.lost_artifacts > 0)
                    .then(|| format!("The backup lacked the bytes of {} artifacts.", restored.lost_artifacts)),
            );
            lines.push("First repeat what it has forgotten: newer holds, windows, revocations, and erasures asked for or called off.".into());
            lines.extend(restored.to_review.iter().map(|line| format!("  {line}")));
            (Output::sentence(restored, lines.join("\n")), Decision::Pass)
        }
        command => (in_store(command, store, options).await?, Decision::Pass),
    };
    Ok(output.print(options.json).map(|()| decision)?)
}

async fn in_store(command: Command, store: &StoreOptions, options: &Options) -> anyhow::Result<Output> {
    anyhow::ensure!(
        !matches!(command, Command::Backup { .. }) || store.exists()?,
        "there is no store here to back up: check --data-dir"
    );
    let app = App::open(store, Clock::default()).await?;
    let context = Context { tenant: tenants::named(&app.store.reader, &options.tenant).await?, app };
    let Context { app, tenant } = &context;
    let db = &app.store.reader;
    Ok(match command {
        Command::Tenant(TenantCommand::Add { name }) => {
            let tx = app.write().await?;
            let tenant = tenants::add(app, &tx, &Principal::Operator, &name).await?;
            tx.commit().await?;
            Output::sentence(tenant.line(), format!("Added the tenant {name}."))
        }
        Command::Tenant(TenantCommand::List) => Output::table(
            tenants::list(db).await?.iter().map(Tenant::line),
            &["name", "state", "routing", "plan", "id", "created_at"],
        ),
        Command::Repo(RepoCommand::Add { name, git_url, default_branch, github_id, github_owner_id }) => {
            let git_url = git_url.as_deref().map(parse_git_url).transpose()?;
            let github = github_id.zip(github_owner_id).map(|(repository, owner)| GitHubIds { repository, owner });
            let repository =
                repositories::add(app, tenant, &name, Settings { git_url, default_branch, github }).await?;
            Output::sentence(repository.line(), format!("{name} is registered in the tenant {}.", tenant.name))
        }
        Command::Repo(RepoCommand::List) => Output::table(
            repositories::list(db, &tenant.id).await?.iter().map(Repository::line),
            &["name", "removed", "public", "routing", "default_branch", "github_id", "git_url"],
        ),
        Command::Runner(command) => command.run(&context).await?,
        Command::Token(command) => command.run(&context).await?,
        Command::Run(command) => command.run(&context).await?,
        Command::Github(command) => command.run(&context, store).await?,
        Command::SignIn { run, grant } => access::sign_in(&context, grant, run.as_deref()).await?,
        Command::Agent(command) => command.run(&context).await?,
        Command::Artifact(command) => command.run(&context).await?,
        Command::Retention(command) => command.run(&context).await?,
        Command::Erasure(command) => command.run(&context).await?,
        Command::Audit { command: Some(AuditCommand::Verify), .. } => {
            let verified = audit::chain::verify(app, &tenant.id).await?;
            let text = format!(
                "The log is whole: {} events under checkpoints, up to number {}, and {} not yet chained.",
                verified.events, verified.checkpoint, verified.unchained
            );
            Output::sentence(verified, text)
        }
        Command::Audit { limit, command: None } => Output::table(
            audit::list(db, &tenant.id, &Paging::first(limit)).await?.items.iter().rev(),
            &["at", "type", "actor", "subject", "metadata"],
        ),
        Command::DeadLetter(DeadLetterCommand::List) => Output::table(
            jobs::dead_letters(db, Expr::val(true), &Paging::ALL).await?.items,
            &["id", "tries", "failure"],
        ),
        Command::DeadLetter(DeadLetterCommand::Replay { id }) => {
            let tx = app.write().await?;
            jobs::replay(&tx, &Principal::Operator, &id).await?;
            tx.commit().await?;
            Output::sentence(json!({"id": id}), format!("{id} is queued."))
        }
        Command::Backup { output, keys } => {
            let written = backup::create(app, &store.folder()?, &output, &keys).await?;
            let text = format!(
                "Wrote {} rows and {} objects to {}, and the keys to {}.",
                written.rows,
                written.objects,
                output.display(),
                keys.display()
            );
            Output::sentence(written, text)
        }
        Command::Restore { .. } | Command::Doctor(_) => unreachable!("they open the store themselves"),
    })
}

/// Parsed here, because clap would repeat a URL that holds a password. A folder is made absolute for the daemons.
fn parse_git_url(text: &str) -> anyhow::Result<GitUrl> {
    let folder = std::path::absolute(text).ok().filter(|path| path.is_dir());
    folder
        .as_deref()
        .and_then(|path| path.to_str())
        .unwrap_or(text)
        .parse()
        .map_err(|error| anyhow::anyhow!("--git-url: {error}"))
}
