//! `retention`, `sweep`, `hold` and `inventory`.

use anyhow::ensure;
use checkpost_protocol::{Label, RepositoryName};
use checkpost_redact::Redactor;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{Context, Output};
use crate::access::Principal::Operator;
use crate::lifecycle::expiry::Windows;
use crate::lifecycle::policies::Class;
use crate::lifecycle::sweep::{self, Counts, Mode};
use crate::lifecycle::windows::{self, Choice, Retention, WindowLine};
use crate::lifecycle::{Scope, holds, inventory};
use crate::tenants;

#[derive(Subcommand)]
pub enum RetentionCommand {
    /// Show what is held about a tenant, by class
    Inventory,
    /// Show or change how long things are kept
    Retention {
        #[command(subcommand)]
        change: Option<Change>,
    },
    /// Delete what has expired, in every tenant; `serve` does this by itself
    Sweep {
        /// Only count it
        #[arg(long)]
        dry_run: bool,
    },
    /// Add, list and release legal holds
    #[command(subcommand)]
    Hold(HoldCommand),
}

#[derive(Subcommand)]
pub enum Change {
    /// Set a window. A shorter one first shows what it would delete
    Set {
        class: Class,
        /// A number of days, `forever` or `default`
        days: Choice,
        /// For artifacts: override the tenant's policy for this repository
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
        /// Go ahead with a shorter window
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum HoldCommand {
    /// Stop all expiry and erasure of a tenant's data, or of one repository's
    Add {
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
    },
    List,
    /// After a restore: say that every tenant has all of its holds again, so that expiry and erasure go on
    Confirm,
    /// End a hold, and resume what it blocked
    Release {
        id: Label,
    },
}

fn listed(counts: &Counts) -> String {
    if counts.is_empty() {
        "nothing".into()
    } else {
        counts.iter().map(|(class, count)| format!("{class}: {count}")).collect::<Vec<_>>().join(", ")
    }
}

impl RetentionCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        Ok(match self {
            Self::Inventory => Output::table(
                inventory::inventory(app, &tenant.id).await?,
                &["class", "count", "bytes", "oldest", "next_deletion"],
            ),
            Self::Retention { change: None } => {
                let Retention { tenant: own, deployment } = windows::list(app, &tenant.id).await?;
                let line = |WindowLine { class, repository, days }| {
                    let scope = if class.deployment_default().is_some() {
                        "deployment".into()
                    } else {
                        repository.unwrap_or(tenant.name.clone())
                    };
                    json!({"class": class, "scope": scope, "days": days.map_or(json!("forever"), Value::from)})
                };
                Output::table(own.into_iter().chain(deployment).map(line), &["class", "scope", "days"])
            }
            Self::Retention { change: Some(change) } => change.run(context).await?,
            Self::Sweep { dry_run } => {
                let (mode, verb) = if dry_run { (Mode::DryRun, "Would delete") } else { (Mode::Delete, "Deleted") };
                let counts = sweep::sweep(app, &Windows::load(&app.store.reader).await?, mode).await?;
                Output::sentence(&counts, format!("{verb} {}.", listed(&counts)))
            }
            Self::Hold(HoldCommand::Add { reason, repository }) => {
                let repository = context.optional_repository(repository.as_ref()).await?;
                let id = holds::add(
                    app,
                    &Operator,
                    Scope::new(tenant, repository.as_ref()),
                    &Redactor::without_secrets().text(&reason),
                )
                .await?;
                Output::sentence(json!({"id": id}), format!("The hold {id} stands."))
            }
            Self::Hold(HoldCommand::Confirm) => {
                let tx = app.write().await?;
                holds::confirm(&tx, &Operator).await?;
                tx.commit().await?;
                Output::sentence(json!({"confirmed": true}), "Expiry and erasure go on, in every tenant.".into())
            }
            Self::Hold(HoldCommand::List) => Output::table(
                holds::list(app, Scope::tenant(&tenant.id)).await?,
                &["id", "repository_id", "created_at", "released_at", "reason"],
            ),
            Self::Hold(HoldCommand::Release { id }) => {
                let tx = app.write().await?;
                holds::release(&tx, &Operator, &id).await?;
                tx.commit().await?;
                Output::sentence(json!({"id": id}), format!("The hold {id} is released."))
            }
        })
    }
}

impl Change {
    async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let (Self::Set { class, days, repository, yes }, Context { app, tenant }) = (self, context);
        let repository = context.optional_repository(repository.as_ref()).await?;
        ensure!(
            class.deployment_default().is_none() || tenant.name == tenants::LOCAL,
            "`{class}` is one window for every tenant: leave --tenant out to set it"
        );
        let changed =
            windows::change(app, &Operator, Scope::new(tenant, repository.as_ref()), class, days, yes).await?;
        let counts = listed(&changed.would_delete);
        ensure!(
            changed.applied,
            "this shortens the window, and the next sweep would delete {counts}: add --yes to go ahead"
        );
        Ok(Output::sentence(changed, format!("The window is set. The next sweep deletes {counts}.")))
    }
}
