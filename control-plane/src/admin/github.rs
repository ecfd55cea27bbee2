//! `github`.

use checkpost_protocol::RepositoryName;
use clap::Subcommand;
use serde_json::json;

use super::{Context, Output};
use crate::access::Principal::Operator;
use crate::app::StoreOptions;
use crate::github::setup::{self, SetupOptions};
use crate::github::{Routing, inbox, probes, routing};

#[derive(Subcommand)]
pub enum GitHubCommand {
    /// Create the App, with the least permissions, and save its credentials
    Setup(Box<SetupOptions>),
    /// Choose who checks the tenant's changes, or one repository's
    Routing {
        #[arg(required_unless_present = "inherit")]
        routing: Option<Routing>,
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
        /// Have the repository follow its tenant again
        #[arg(long, requires = "repository", conflicts_with = "routing")]
        inherit: bool,
    },
    /// Dispatch a repository's workflow only to see whether it is set up
    Probe {
        #[arg(value_name = "OWNER/NAME")]
        repository: RepositoryName,
    },
    /// Show what the probes of a repository found
    Status {
        #[arg(value_name = "OWNER/NAME")]
        repository: RepositoryName,
    },
    /// List the latest webhook deliveries, of all tenants, and what came of each
    Deliveries {
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
    },
}

impl GitHubCommand {
    pub(super) async fn run(self, context: &Context, store: &StoreOptions) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        Ok(match self {
            Self::Setup(options) => {
                let url = setup::run(&options, &store.folder()?).await?;
                Output::sentence(
                    json!({"install_url": url}),
                    format!("The App is made. Restart the server, and install it at {url}"),
                )
            }
            Self::Routing { routing, repository, .. } => {
                let repository = context.optional_repository(repository.as_ref()).await?;
                let tx = app.write().await?;
                routing::set(&tx, &tenant.id, repository.as_ref().map(|it| it.id.as_str()), routing).await?;
                tx.commit().await?;
                let (name, routing) =
                    (repository.map_or(tenant.name.clone(), |it| it.name), routing.unwrap_or(tenant.routing));
                Output::sentence(json!({"routing": routing}), format!("The routing of {name} is {routing}."))
            }
            Self::Probe { repository } => {
                let repository = context.repository(&repository).await?;
                let tx = app.write().await?;
                let revision = probes::start(&tx, &Operator, &repository).await?;
                tx.commit().await?;
                Output::sentence(
                    json!({"revision": revision}),
                    format!("Setup revision {revision} is being probed: `github status` shows it."),
                )
            }
            Self::Status { repository } => {
                let revisions = probes::list(app, &context.repository(&repository).await?, None).await?;
                let mut lines = Vec::new();
                for revision in &revisions {
                    lines.push(format!("revision {}: {}", revision.revision, revision.state));
                    lines.extend(revision.diagnostics.iter().map(|it| format!("  {it}")));
                }
                Output::sentence(
                    &revisions,
                    if lines.is_empty() { "None: `github probe` makes one.".into() } else { lines.join("\n") },
                )
            }
            Self::Deliveries { limit } => {
                Output::table(inbox::list(&app.store.reader, limit).await?, &["received_at", "event", "outcome", "id"])
            }
        })
    }
}
