//! `runner`, `token` and `sign-in`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use checkpost_protocol::{Label, RepositoryName};
use clap::Subcommand;
use serde_json::json;

use super::{Context, Output};
use crate::access::credentials::{self, Grant, Issued};
use crate::access::{Action, Permission, Principal, Reach};
use crate::clock::timestamp;
use crate::private_files::write_private;
use crate::repositories::{self, Repository};
use crate::runners::enrollment::{self, Invitation};
use crate::runners::{self};
use crate::server::public_url;

#[derive(Subcommand)]
pub enum RunnerCommand {
    /// Write a token that lets one machine enroll, once, within 15 minutes
    Invite {
        name: Label,
        #[arg(long, value_name = "FILE")]
        token_file: PathBuf,
        /// Limit it to this repository; may be repeated [default: all of the tenant's]
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repositories: Vec<RepositoryName>,
        /// A label that runs can ask for; may be repeated
        #[arg(long = "label", value_name = "LABEL")]
        labels: Vec<Label>,
        /// Let its results become their branches' baselines
        #[arg(long)]
        baseline: bool,
    },
    List,
    /// Refuse a runner's key from now on, and requeue its runs
    Revoke {
        #[arg(value_name = "NAME_OR_ID")]
        runner: Label,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new API token; it is shown only this once
    Create {
        #[arg(default_value = "api")]
        name: Label,
        #[command(flatten)]
        grant: GrantOptions,
        #[arg(long, default_value = "90days", value_parser = humantime::parse_duration, value_name = "DURATION")]
        expires_in: Duration,
    },
    List,
    Revoke {
        #[arg(value_name = "NAME_OR_ID")]
        token: Label,
    },
}

/// Without any of these, it may read the whole tenant.
#[derive(clap::Args)]
pub struct GrantOptions {
    /// Limit it to this repository
    #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
    repository: Option<RepositoryName>,
    /// Let it also queue, re-run and cancel runs, and dismiss findings
    #[arg(long)]
    write: bool,
    /// Let it also manage runners, retention, holds, exports and erasure, and read the audit log
    #[arg(long, conflicts_with = "repository")]
    admin: bool,
    /// Let it reach every tenant, and the metrics
    #[arg(long, conflicts_with = "repository")]
    operator: bool,
}

impl GrantOptions {
    async fn resolve(self, context: &Context) -> anyhow::Result<Grant> {
        let permission = match self {
            Self { admin: true, .. } => Permission::Admin,
            Self { write: true, .. } => Permission::Write,
            _ => Permission::Read,
        };
        let repository_id = context.optional_repository(self.repository.as_ref()).await?.map(|it| it.id);
        Ok(Grant {
            permission,
            tenant_id: (!self.operator).then(|| context.tenant.id.clone()),
            repository_id,
            ..Grant::default()
        })
    }
}

impl Context {
    pub(super) fn reach(&self, repository: Option<&Repository>) -> Reach<'_> {
        Reach::new(&self.app, &Principal::Operator, self.tenant.clone(), repository)
    }

    pub(super) async fn optional_repository(
        &self,
        name: Option<&RepositoryName>,
    ) -> anyhow::Result<Option<Repository>> {
        let Some(name) = name else { return Ok(None) };
        self.repository(name).await.map(Some)
    }

    pub(super) async fn repository(&self, name: &RepositoryName) -> anyhow::Result<Repository> {
        Ok(repositories::named(&self.app.store.reader, &Principal::Operator, Action::Write, &self.tenant, name).await?)
    }
}

impl RunnerCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        match self {
            Self::Invite { name, token_file, repositories: names, labels, baseline } => {
                let mut repositories = Vec::new();
                for name in &names {
                    repositories.push(context.repository(name).await?);
                }
                let invitation = Invitation {
                    name: &name,
                    labels: &labels,
                    repositories: &repositories,
                    writes_baselines: baseline,
                };
                let tx = app.write().await?;
                let Issued { credential, secret } =
                    enrollment::invite(&tx, &Principal::Operator, &tenant.id, invitation).await?;
                write_private(&token_file, &secret)
                    .with_context(|| format!("cannot write {}", token_file.display()))?;
                tx.commit().await?;
                let command = format!(
                    "checkpost enroll --server {} --token-file {}",
                    public_url(app).await?,
                    token_file.display()
                );
                Ok(Output::sentence(
                    json!({"id": credential.runner_id, "name": name, "expires_at": timestamp(credential.expires_ms), "command": command}),
                    format!("Within 15 minutes, on the runner's machine:\n  {command}"),
                ))
            }
            Self::List => {
                let columns = ["name", "state", "health", "labels", "repositories", "baseline", "last_seen_at", "id"];
                Ok(Output::table(runners::view::list(app, &tenant.id).await?, &columns))
            }
            Self::Revoke { runner } => {
                let tx = app.write().await?;
                runners::revoke(&tx, &Principal::Operator, &tenant.id, &runner).await?;
                tx.commit().await?;
                Ok(Output::sentence(json!({"revoked": runner}), format!("Revoked {runner}.")))
            }
        }
    }
}

impl TokenCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        match self {
            Self::Create { name, grant, expires_in } => {
                let (grant, tx) =
                    (Grant { name: name.to_string(), ..grant.resolve(context).await? }, app.write().await?);
                let Issued { credential, secret } = credentials::create_token(&tx, expires_in, grant).await?;
                tx.commit().await?;
                let json = json!({"id": credential.id, "name": name, "token": secret, "expires_at": timestamp(credential.expires_ms)});
                Ok(Output::sentence(json, secret))
            }
            Self::List => {
                let lines = credentials::tokens(&app.store.reader, tenant).await?.into_iter().map(|token| {
                    json!({
                        "live": token.is_live(app.clock.now_ms()), "id": token.id, "name": token.name, "permission": token.permission, "operator": token.tenant_id.is_none(),
                        "repository_id": token.repository_id, "expires_at": timestamp(token.expires_ms),
                    })
                });
                Ok(Output::table(lines, &["name", "live", "permission", "operator", "expires_at", "id"]))
            }
            Self::Revoke { token } => {
                let tx = app.write().await?;
                credentials::revoke_token(&tx, tenant, &token).await?;
                tx.commit().await?;
                Ok(Output::sentence(json!({"revoked": token}), format!("Revoked {token}.")))
            }
        }
    }
}

pub(super) async fn sign_in(context: &Context, grant: GrantOptions, run_id: Option<&str>) -> anyhow::Result<Output> {
    let (app, grant) = (&context.app, grant.resolve(context).await?);
    let tx = app.write().await?;
    let path = credentials::create_sign_in_link(&tx, grant, run_id).await?;
    tx.commit().await?;
    let url = public_url(app).await?.join(&path);
    Ok(Output::sentence(json!({"url": url}), url))
}
