//! The administrator's commands. They open the store directly, so they work whether or not a server runs.

mod access;
mod agents;
mod artifacts;
mod erasure;
mod github;
mod output;
mod retention;
mod runs;

use checkpost_protocol::{GitRef, GitUrl, Label, RepositoryName};
use clap::Subcommand;
use serde_json::{Value, json};

use self::output::Output;
use crate::access::Principal;
use crate::app::{App, StoreOptions};
use crate::clock::{Clock, timestamp};
use crate::repositories::{self, GitHubIds, Repository, Settings};
use crate::tenants::{self, Tenant};
use crate::{audit, jobs};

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

pub async fn run(command: Command, store: &StoreOptions, options: &Options) -> anyhow::Result<()> {
    let app = App::open(store, Clock::default()).await?;
    let context = Context { tenant: tenants::named(&app.store.reader, &options.tenant).await?, app };
    let Context { app, tenant } = &context;
    let db = &app.store.reader;
    let output = match command {
        Command::Tenant(TenantCommand::Add { name }) => {
            let tx = app.write().await?;
            let tenant = tenants::add(app, &tx, &Principal::Operator, &name).await?;
            tx.commit().await?;
            Output::sentence(tenant_line(&tenant), format!("Added the tenant {name}."))
        }
        Command::Tenant(TenantCommand::List) => Output::table(
            tenants::list(db).await?.iter().map(tenant_line),
            &["name", "state", "routing", "plan", "id", "created_at"],
        ),
        Command::Repo(RepoCommand::Add { name, git_url, default_branch, github_id, github_owner_id }) => {
            let git_url = git_url.as_deref().map(parse_git_url).transpose()?;
            let github = github_id.zip(github_owner_id).map(|(repository, owner)| GitHubIds { repository, owner });
            let repository =
                repositories::add(app, tenant, &name, Settings { git_url, default_branch, github }).await?;
            Output::sentence(
                repository_line(&repository),
                format!("{name} is registered in the tenant {}.", tenant.name),
            )
        }
        Command::Repo(RepoCommand::List) => Output::table(
            repositories::list(db, &tenant.id).await?.iter().map(repository_line),
            &["name", "removed", "public", "routing", "default_branch", "github_id", "git_url"],
        ),
        Command::Runner(command) => command.run(&context).await?,
        Command::Token(command) => command.run(&context).await?,
        Command::Run(command) => command.run(&context).await?,
        Command::Github(command) => command.run(&context, store).await?,
        Command::SignIn { run } => access::sign_in(&context, run.as_deref()).await?,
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
        Command::Audit { limit, command: None } => {
            Output::table(audit::list(db, &tenant.id, limit).await?, &["at", "type", "actor", "subject", "metadata"])
        }
        Command::DeadLetter(DeadLetterCommand::List) => {
            let dead = jobs::dead_letters(db).await?.into_iter();
            Output::table(
                dead.map(|job| json!({"id": job.id, "tenant_id": job.tenant_id, "tries": job.tries, "failure": job.failure, "work": job.work})),
                &["id", "tries", "failure"],
            )
        }
        Command::DeadLetter(DeadLetterCommand::Replay { id }) => {
            let tx = app.write().await?;
            jobs::replay(&tx, &id).await?;
            tx.commit().await?;
            Output::sentence(json!({"id": id}), format!("{id} is queued."))
        }
    };
    Ok(output.print(options.json)?)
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

fn tenant_line(tenant: &Tenant) -> Value {
    let state = match tenant {
        Tenant { erased_ms: Some(_), .. } => "erased",
        _ if tenant.is_active() => "active",
        _ => "suspended",
    };
    json!({"id": tenant.id, "name": tenant.name, "state": state, "routing": tenant.routing, "plan": tenant.plan, "github_id": tenant.github_id, "created_at": timestamp(tenant.created_ms)})
}

fn repository_line(repository: &Repository) -> Value {
    let Repository {
        id,
        name,
        git_url,
        default_branch,
        github_id,
        github_owner_id,
        is_public,
        routing,
        removed_ms,
        ..
    } = repository;
    json!({
        "id": id, "name": name, "git_url": git_url, "default_branch": default_branch, "github_id": github_id,
        "github_owner_id": github_owner_id, "public": is_public, "routing": routing, "removed": removed_ms.is_some(),
    })
}
