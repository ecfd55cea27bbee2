//! `export`, `erase` and `public-key`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use checkpost_protocol::{Label, RepositoryName};
use clap::Subcommand;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{Context, Output};
use crate::access::Principal::Operator;
use crate::audit::{self, Event};
use crate::error::Error;
use crate::lifecycle::erasures::{self, Cause};
use crate::lifecycle::offboarding::{self, Request};
use crate::lifecycle::pack::{self, Sink};
use crate::lifecycle::{Scope, eraser, exports};
use crate::paging::Paging;
use crate::private_files::PendingFile;
use crate::server::public_url;

#[derive(Subcommand)]
pub enum ErasureCommand {
    /// Write all of a tenant's data, or one repository's, to a signed zip
    Export {
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
    },
    /// List the exports that the server keeps, each with a link that works for 15 minutes
    Exports,
    /// Suspend a tenant, or one repository, and erase it after the waiting time
    Erase(EraseOptions),
    /// List erasures, print a receipt, or call one off
    #[command(subcommand)]
    Erasure(Erasures),
    /// Print the key that signs receipts, exports and the audit log
    PublicKey,
}

#[derive(clap::Args)]
pub struct EraseOptions {
    #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
    repository: Option<RepositoryName>,
    /// Erase at once, with no export; fails unless it finished
    #[arg(long)]
    now: bool,
    /// Make no export first
    #[arg(long)]
    no_export: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Write the receipt here
    #[arg(long, value_name = "FILE", requires = "now")]
    receipt: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Erasures {
    /// List those of every tenant
    List,
    /// Print a signed receipt
    Receipt { id: Label },
    /// Call off one that has not begun; tokens and runners stay revoked
    Cancel { id: Label },
}

impl ErasureCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        Ok(match self {
            Self::Export { output, repository } => {
                let repository = context.optional_repository(repository.as_ref()).await?;
                let (scope, mut pending) = (Scope::new(tenant, repository.as_ref()), PendingFile::beside(&output)?);
                let lost = pack::write(app, scope, Sink::File(&mut pending.file)).await?;
                audit::record_alone(
                    app,
                    &tenant.id,
                    &Operator,
                    &tenant.id,
                    Event::ExportCreated { repository_id: scope.repository_id },
                )
                .await?;
                pending.keep().await?;
                ensure!(
                    lost == 0,
                    "{} has all but {lost} of the artifacts, whose objects are missing or damaged: restore the object store, and export again",
                    output.display()
                );
                Output::sentence(
                    json!({"output": output}),
                    format!("Wrote {}. `checkpost verify` checks it.", output.display()),
                )
            }
            Self::Exports => Output::table(
                exports::list(app, &public_url(app).await?, &tenant.id).await?,
                &["id", "repository_id", "size", "expires_at", "url"],
            ),
            Self::Erase(options) => options.run(context).await?,
            Self::Erasure(command) => command.run(context).await?,
            Self::PublicKey => {
                let key = app.keys.signing_key().await?.public_key();
                Output::sentence(
                    json!({"pem": key.to_pem(), "key_id": key.thumbprint()}),
                    key.to_pem().trim_end().into(),
                )
            }
        })
    }
}

fn confirm(name: &str) -> anyhow::Result<()> {
    ensure!(std::io::stdin().is_terminal(), "this erases {name} for good: add --yes to go ahead");
    eprint!("This erases {name} for good. Type its name to go ahead: ");
    std::io::stderr().flush()?;
    let typed = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(typed.trim() == name, "that is not its name, so nothing was erased");
    Ok(())
}

impl EraseOptions {
    async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let (Context { app, tenant }, repository) =
            (context, context.optional_repository(self.repository.as_ref()).await?);
        let (db, name) = (&app.store.reader, repository.as_ref().map_or(&tenant.name, |it| &it.name));
        ensure!(tenant.erased_ms.is_none(), "{name} is already erased: `erasure list` shows its receipt's id");
        let receipt_file = self.receipt.as_deref().map(PendingFile::beside).transpose()?;
        if !self.yes {
            confirm(name)?;
        }
        let tx = app.write().await?;
        let request = Request {
            who: &Operator,
            cause: Cause::Request,
            from_ms: tx.now,
            owner_id: None,
            exports: !self.now && !self.no_export,
        };
        let erasure =
            offboarding::request_erasure(app, &tx, Scope::new(tenant, repository.as_ref()), request, self.now).await?;
        if self.now {
            erasure.leave_to_caller(&tx).await?;
        }
        tx.commit().await?;
        let (id, line) = (&erasure.id, erasure.line(db).await?);
        if !self.now {
            let text = format!("{name} is suspended. The erasure {id} is {}, for {}.", line.state, line.due_at);
            return Ok(Output::sentence(line, text));
        }
        match eraser::advance(app, id).await {
            Err(Error::NotBefore(_)) => match line.state.as_str() {
                "blocked_by_hold" => bail!(
                    "the erasure {id} is blocked_by_hold: {name} is suspended, and is erased when the hold is released"
                ),
                "paused_by_restore" => bail!(
                    "the erasure {id} is paused_by_restore: {name} is suspended, and is erased after `hold confirm`"
                ),
                _ => bail!(
                    "the erasure {id} must wait for a backup or a new hold: {name} is suspended, and `serve` resumes it"
                ),
            },
            erased => erased.with_context(|| {
                format!("the erasure {id} did not finish, and `serve` resumes it within ten minutes")
            })?,
        }
        let erasure = erasures::find(db, id).await?.context("the erasure is gone")?;
        let receipt = erasure.receipt.as_ref().context("the erasure was called off")?;
        if let Some(mut pending) = receipt_file {
            pending.file.write_all(format!("{receipt}\n").as_bytes()).await?;
            pending.keep().await?;
        }
        Ok(Output::sentence(
            erasure.line(db).await?,
            format!("{name} is erased. `erasure receipt {id}` prints the receipt."),
        ))
    }
}

impl Erasures {
    async fn run(self, Context { app, .. }: &Context) -> anyhow::Result<Output> {
        let db = &app.store.reader;
        let find = async |id: &Label| {
            erasures::find(db, id).await?.context("there is no such erasure: `erasure list` shows them")
        };
        Ok(match self {
            Self::List => Output::table(
                erasures::list(db, None, &Paging::ALL).await?.items.iter().rev(),
                &["id", "state", "cause", "due_at", "tenant_id", "repository_id"],
            ),
            Self::Receipt { id } => {
                let receipt =
                    find(&id).await?.receipt.context("this erasure has not finished, so it has no receipt")?;
                Output::sentence(receipt.parse::<Value>()?, receipt)
            }
            Self::Cancel { id } => {
                offboarding::call_off(app, &Operator, &find(&id).await?).await?;
                Output::sentence(json!({"id": id}), format!("The erasure {id} is called off."))
            }
        })
    }
}
