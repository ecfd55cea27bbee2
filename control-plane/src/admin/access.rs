//! `runner`, `token` and `sign-in`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use checkpost_protocol::{Label, RepositoryName};
use clap::Subcommand;
use serde_json::json;

use super::{Context, Output};
use crate::access::credentials::{self, Grant, Issued};
use crate::access::{Action, Principal};
use crate::app::write_private;
use crate::clock::timestamp;
use crate::repositories::{self, Repository};
use crate::runners::enrollment::{self, Invitation};
use crate::runners::{self, Runner};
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
        /// Limit it to this repository
        #[arg(long = "repo", visible_alias = "repository", value_name = "OWNER/NAME")]
        repository: Option<RepositoryName>,
        /// Let it create and cancel runs, and not only read them
        #[arg(long)]
        write: bool,
        #[arg(long, default_value = "90days", value_parser = humantime::parse_duration, value_name = "DURATION")]
        expires_in: Duration,
    },
    List,
    Revoke {
        #[arg(value_name = "NAME_OR_ID")]
        token: Label,
    },
}

impl Context {
    pub(super) async fn optional_repository(
        &self,
        name: Option<&RepositoryName>,
    ) -> anyhow::Result<Option<Repository>> {
        let Some(name) = name else { return Ok(None) };
        self.repository(name).await.map(Some)
    }

    pub(super) async fn repository(&self, name: &RepositoryName) -> anyhow::Result<Repository> {
        Ok(repositories::named(&self.app.store.reader, &Principal::Operator, Action::ManageRuns, &self.tenant.id, name)
            .await?)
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
                let Issued { credential, secret } = enrollment::invite(&tx, &tenant.id, invitation).await?;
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
                let repositories = repositories::list(&app.store.reader, &tenant.id).await?;
                let runners = runners::list(&app.store.reader, &tenant.id).await?;
                let columns = ["name", "state", "labels", "repositories", "baseline", "last_seen_at", "id"];
                Ok(Output::table(runners.iter().map(|runner| runner_line(runner, &repositories)), &columns))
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

fn runner_line(runner: &Runner, repositories: &[Repository]) -> serde_json::Value {
    let Runner { row, repository_ids } = runner;
    let state = match (row.revoked_ms, &row.key_id) {
        (Some(_), _) => "revoked",
        (None, Some(_)) => "enrolled",
        (None, None) => "invited",
    };
    let names = |ids: &Vec<String>| {
        repositories.iter().filter(|it| ids.contains(&it.id)).map(|it| &it.name).collect::<Vec<_>>()
    };
    json!({
        "id": row.id, "name": row.name, "state": state, "labels": runner.labels().collect::<Vec<_>>(),
        "repositories": repository_ids.as_ref().map(names), "baseline": row.writes_baselines, "key_id": row.key_id,
        "last_seen_at": row.last_seen_ms.map(timestamp),
    })
}

impl TokenCommand {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Output> {
        let Context { app, tenant } = context;
        match self {
            Self::Create { name, repository, write, expires_in } => {
                let mut grant = Grant { name: name.to_string(), may_write: write, ..Grant::default() };
                if let Some(name) = &repository {
                    grant.repository_id = Some(context.repository(name).await?.id);
                }
                let tx = app.write().await?;
                let Issued { credential, secret } =
                    credentials::create_token(&tx, &tenant.id, expires_in, grant).await?;
                tx.commit().await?;
                let json = json!({"id": credential.id, "name": name, "token": secret, "expires_at": timestamp(credential.expires_ms)});
                Ok(Output::sentence(json, secret))
            }
            Self::List => {
                let lines = credentials::tokens(&app.store.reader, &tenant.id).await?.into_iter().map(|token| {
                    json!({
                        "live": token.is_live(app.clock.now_ms()), "id": token.id, "name": token.name, "write": token.may_write,
                        "repository_id": token.repository_id, "expires_at": timestamp(token.expires_ms),
                    })
                });
                Ok(Output::table(lines, &["name", "live", "write", "expires_at", "id"]))
            }
            Self::Revoke { token } => {
                let tx = app.write().await?;
                credentials::revoke_token(&tx, &tenant.id, &token).await?;
                tx.commit().await?;
                Ok(Output::sentence(json!({"revoked": token}), format!("Revoked {token}.")))
            }
        }
    }
}

pub(super) async fn sign_in(Context { app, tenant }: &Context, run_id: Option<&str>) -> anyhow::Result<Output> {
    let tx = app.write().await?;
    let path = credentials::create_sign_in_link(&tx, &tenant.id, run_id).await?;
    tx.commit().await?;
    let url = public_url(app).await?.join(&path);
    Ok(Output::sentence(json!({"url": url}), url))
}
