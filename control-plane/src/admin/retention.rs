//! `retention`, `sweep`, `hold` and `inventory`.

use anyhow::{bail, ensure};
use checkpost_protocol::{Label, RepositoryName};
use checkpost_redact::Redactor;
use clap::{Subcommand, ValueEnum};
use serde_json::{Value, json};

use super::{Context, Output};
use crate::clock::DAY_MS;
use crate::lifecycle::expiry::Windows;
use crate::lifecycle::policies::{self, Class, Policies, Window};
use crate::lifecycle::sweep::{self, Counts, Mode};
use crate::lifecycle::{Scope, holds, inventory};
use crate::{repositories, tenants};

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
        #[arg(value_parser = parse_window)]
        days: Choice,
        /// For artifacts: override the tenant's policy for this repository
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
        /// Go ahead with a shorter window
        #[arg(long)]
        yes: bool,
    },
}

/// `None` is the default.
#[derive(Clone)]
pub struct Choice(Option<Window>);

fn parse_window(text: &str) -> Result<Choice, &'static str> {
    Ok(Choice(match text {
        "default" => None,
        "forever" => Some(Window::Forever),
        days => Some(Window::Days(
            days.trim_end_matches('d').parse().map_err(|_| "give a number of days, `forever` or `default`")?,
        )),
    }))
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
            Self::Retention { change: None } => Output::table(windows(context).await?, &["class", "scope", "days"]),
            Self::Retention { change: Some(change) } => change.run(context).await?,
            Self::Sweep { dry_run } => {
                let (mode, verb) = if dry_run { (Mode::DryRun, "Would delete") } else { (Mode::Delete, "Deleted") };
                let counts = sweep::sweep(app, &Windows::load(&app.store.reader).await?, mode).await?;
                Output::sentence(&counts, format!("{verb} {}.", listed(&counts)))
            }
            Self::Hold(HoldCommand::Add { reason, repository }) => {
                ensure!(!reason.trim().is_empty(), "--reason is empty: say why the data is held");
                let repository = context.optional_repository(repository.as_ref()).await?;
                let id = holds::add(
                    app,
                    Scope::new(tenant, repository.as_ref()),
                    &Redactor::without_secrets().text(&reason),
                )
                .await?;
                Output::sentence(json!({"id": id}), format!("The hold {id} stands."))
            }
            Self::Hold(HoldCommand::List) => Output::table(
                holds::list(app, Scope::tenant(&tenant.id)).await?,
                &["id", "repository_id", "created_at", "released_at", "reason"],
            ),
            Self::Hold(HoldCommand::Release { id }) => {
                let tx = app.write().await?;
                holds::release(&tx, &id).await?;
                tx.commit().await?;
                Output::sentence(json!({"id": id}), format!("The hold {id} is released."))
            }
        })
    }
}

async fn windows(Context { app, tenant }: &Context) -> anyhow::Result<Vec<Value>> {
    let db = &app.store.reader;
    let (policies, mut lines) = (Policies::of(db, &tenant.id).await?, Vec::new());
    let line = |class: Class, scope: &str, days: Option<i64>| json!({"class": class, "scope": scope, "days": days.map_or(json!("forever"), Value::from)});
    for class in Class::value_variants().iter().copied() {
        lines.push(match class.deployment_default() {
            Some(_) => line(class, "deployment", Some(policies::window_ms(db, class).await? / DAY_MS)),
            None => line(class, &tenant.name, policies.window(class, None).days().map(i64::from)),
        });
    }
    for (row, id) in policies.rows.iter().filter_map(|row| Some((row, row.repository_id.as_ref()?))) {
        lines.push(line(Class::Artifacts, &repositories::get(db, id).await?.name, row.days.map(i64::from)));
    }
    Ok(lines)
}

impl Change {
    async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let (Self::Set { class, days: Choice(window), repository, yes }, Context { app, tenant }) = (self, context);
        let (db, repository) = (&app.store.reader, context.optional_repository(repository.as_ref()).await?);
        let scope = Scope::new(tenant, repository.as_ref());
        policies::validate(scope, class, window)?;
        ensure!(
            class.deployment_default().is_none() || tenant.name == tenants::LOCAL,
            "`{class}` is one window for every tenant: leave --tenant out to set it"
        );

        let (policies, mut windows, mut counts) =
            (Policies::of(db, &tenant.id).await?, Windows::load(db).await?, Counts::new());
        let is_shorter = if let Some(default) = class.deployment_default() {
            let proposed = window.unwrap_or(Window::Days(default)).milliseconds().unwrap_or_default();
            match class {
                Class::Credentials => windows.credentials = proposed,
                Class::Effects => windows.effects = proposed,
                _ => {}
            }
            counts = sweep::sweep(app, &windows, Mode::DryRun).await?;
            proposed < policies::window_ms(db, class).await?
        } else {
            let (current, proposed) =
                (policies.window(class, scope.repository_id), policies.with(scope, class, window));
            sweep::sweep_tenant(app, &proposed, &windows, Mode::DryRun, &mut counts).await?;
            proposed.window(class, scope.repository_id) < current
        };
        if is_shorter && !yes {
            bail!(
                "this shortens the window, and the next sweep would delete {}: add --yes to go ahead",
                listed(&counts)
            );
        }
        let tx = app.write().await?;
        policies::set(&tx, scope, class, window).await?;
        tx.commit().await?;
        Ok(Output::sentence(
            json!({"would_delete": counts}),
            format!("The window is set. The next sweep deletes {}.", listed(&counts)),
        ))
    }
}
