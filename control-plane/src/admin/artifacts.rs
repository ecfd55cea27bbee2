//! `artifact`.

use std::path::PathBuf;
use std::pin::pin;

use anyhow::Context as _;
use checkpost_protocol::Label;
use clap::Subcommand;
use futures_util::TryStreamExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{Context, Output};
use crate::access::Action;
use crate::access::Principal::Operator;
use crate::artifacts;
use crate::audit::{self, Event};
use crate::private_files::PendingFile;
use crate::runs;
use crate::server::public_url;

#[derive(Subcommand)]
pub enum ArtifactCommand {
    /// List a run's artifacts, each with a link that works for 15 minutes
    List { run: Label },
    /// Write one to a file
    Get {
        id: Label,
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
    /// End every download link that has been made
    RotateLinkKey,
}

impl ArtifactCommand {
    pub(super) async fn run(self, Context { app, tenant }: &Context) -> anyhow::Result<Output> {
        Ok(match self {
            Self::List { run } => {
                let mut lines = artifacts::of_run(
                    &app.store.reader,
                    &runs::get(app, &Operator, Action::Read, &run).await?.vault,
                    &run,
                )
                .await?;
                artifacts::add_links(app, &public_url(app).await?, &run, &mut lines).await?;
                Output::table(lines, &["id", "name", "size", "url"])
            }
            Self::Get { id, output } => {
                let (artifact, vault) = artifacts::get(app, &id).await?;
                let mut bytes =
                    pin!(artifact.read_if_whole(app, &vault).await?.context("its object is missing or damaged")?);
                audit::record_alone(app, &artifact.tenant_id, &Operator, &id, Event::ArtifactDownloaded).await?;
                let mut pending = PendingFile::beside(&output)?;
                while let Some(part) = bytes.try_next().await? {
                    pending.file.write_all(&part).await?;
                }
                pending.keep().await?;
                Output::sentence(artifact.line(&vault)?, format!("Wrote {}.", output.display()))
            }
            Self::RotateLinkKey => {
                app.keys.rotate_link_key(&app.clock).await?;
                audit::record_alone(app, &tenant.id, &Operator, &tenant.id, Event::LinkKeyRotated).await?;
                Output::sentence(json!({"rotated": true}), "No earlier download link works any more.".into())
            }
        })
    }
}
