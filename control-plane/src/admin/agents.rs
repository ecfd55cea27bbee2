//! `agent`.

use anyhow::ensure;
use checkpost_protocol::{Label, RepositoryName};
use clap::Subcommand;
use serde_json::json;

use super::{Context, Output};
use crate::agents::settings::{self, Agent, Quota};
use crate::agents::usage;
use crate::clock::DAY_MS;
use crate::paging::Paging;

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Add an agent, or replace its settings
    Add {
        /// As the daemons' --agents file names it
        name: Label,
        /// The GitHub account that issues are assigned to, and that comments may mention
        #[arg(long)]
        login: Option<Label>,
        /// A label that hands an issue to it
        #[arg(long, value_name = "LABEL")]
        label: Vec<String>,
        /// A repository in which it may work [default: all]
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Vec<RepositoryName>,
        /// Review every pull request that is ready
        #[arg(long)]
        review: bool,
        /// Let it keep notes on the runner, for each repository
        #[arg(long)]
        memory: bool,
    },
    List,
    /// Start no more tasks for it
    Remove {
        name: Label,
    },
    /// Show or set how many tasks may start in 24 hours, and how many may be unfinished
    Quota {
        #[arg(long, value_name = "N")]
        daily: Option<u32>,
        #[arg(long, value_name = "N")]
        concurrent: Option<u32>,
    },
    /// Show tasks and seconds by day, repository, agent and outcome
    Usage {
        #[arg(long, default_value_t = 30, value_name = "N")]
        days: u16,
    },
}

impl AgentCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        let db = &app.store.reader;
        Ok(match self {
            Self::Add { name, login, label, repository, review, memory } => {
                ensure!(
                    name.len() <= 40 && name.bytes().all(|it| it != b'.'),
                    "an agent's name goes into branches: use up to 40 letters, digits, `_` and `-`"
                );
                let mut ids = Vec::new();
                for name in &repository {
                    ids.extend(context.optional_repository(Some(name)).await?.map(|it| it.id));
                }
                let agent = Agent {
                    tenant_id: tenant.id.clone(),
                    name: name.to_string(),
                    login: login.map(|it| it.to_string()),
                    labels: json!(label).to_string(),
                    repository_ids: (!repository.is_empty()).then(|| json!(ids).to_string()),
                    reviews: review,
                    has_memory: memory,
                };
                let (tx, line) = (app.write().await?, agent.line());
                settings::put(&tx, agent).await?;
                tx.commit().await?;
                Output::sentence(
                    line,
                    format!("The agent {name} is set up. A daemon with it in its --agents file takes its tasks."),
                )
            }
            Self::List => Output::table(
                settings::list(db, &tenant.id).await?.iter().map(Agent::line),
                &["name", "login", "labels", "reviews", "memory", "repository_ids"],
            ),
            Self::Remove { name } => {
                let tx = app.write().await?;
                ensure!(
                    settings::remove(&tx, &tenant.id, &name).await?,
                    "there is no such agent: `agent list` shows them"
                );
                tx.commit().await?;
                Output::sentence(json!({"name": name}), format!("The agent {name} is removed."))
            }
            Self::Quota { daily, concurrent } => {
                let old = settings::quota(db, &tenant.id).await?;
                let quota = Quota {
                    daily: daily.map_or(old.daily, i64::from),
                    concurrent: concurrent.map_or(old.concurrent, i64::from),
                    ..old.clone()
                };
                let Quota { daily, concurrent, .. } = quota;
                if quota != old {
                    let tx = app.write().await?;
                    settings::set_quota(&tx, quota).await?;
                    tx.commit().await?;
                }
                Output::sentence(
                    json!({"daily": daily, "concurrent": concurrent}),
                    format!("{daily} tasks in 24 hours, and {concurrent} at a time."),
                )
            }
            Self::Usage { days } => Output::table(
                usage::list(context.reach(None), app.clock.now_ms() - i64::from(days) * DAY_MS, &Paging::ALL)
                    .await?
                    .items
                    .iter()
                    .rev(),
                &["day", "repository", "agent", "outcome", "tasks", "seconds"],
            ),
        })
    }
}
