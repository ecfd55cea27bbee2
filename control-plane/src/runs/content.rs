//! The sealed parts of a run.

use std::fmt;

use checkpost_protocol::Target;
use sea_orm::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use super::tables::content;
use crate::app::App;
use crate::error::Result;
use crate::repositories::{self, Repository};
use crate::sealing::SealingKey;

pub(super) const FINDINGS_PER_PAGE: usize = 500;

#[derive(Clone, Copy)]
pub(super) enum Part {
    Target,
    /// The result without its findings, and its signature.
    Summary,
    Findings {
        page: usize,
    },
    /// Stored for a run that became a baseline.
    Fingerprints,
    /// Why a runner gave an attempt back.
    Reason {
        attempt: i32,
    },
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target => formatter.write_str("target"),
            Self::Summary => formatter.write_str("summary"),
            Self::Findings { page } => write!(formatter, "findings/{page}"),
            Self::Fingerprints => formatter.write_str("fingerprints"),
            Self::Reason { attempt } => write!(formatter, "reason/{attempt}"),
        }
    }
}

/// A repository, with its key.
#[derive(Clone)]
pub(super) struct Vault {
    pub(super) repository: Repository,
    pub(super) key: SealingKey,
}

impl Vault {
    pub(super) async fn of(app: &App, repository: Repository) -> Result<Self> {
        Ok(Self { key: app.keys.get(&repository.key_id).await?, repository })
    }

    pub(super) async fn for_run(app: &App, run: &Run) -> Result<Self> {
        Self::of(app, repositories::get(&app.store.reader, &run.repository_id).await?).await
    }

    fn place(&self, run_id: &str, part: Part) -> String {
        format!("{}/{run_id}/{part}", self.repository.tenant_id)
    }

    pub(super) fn seal_target(&self, run_id: &str, target: &Target) -> Vec<u8> {
        self.key.seal(&self.place(run_id, Part::Target), target)
    }

    pub(super) fn target(&self, run: &Run) -> Result<Target> {
        self.key.open(&self.place(&run.id, Part::Target), &run.sealed_target)
    }

    pub(super) fn seal(&self, run_id: &str, part: Part, value: &impl Serialize) -> content::ActiveModel {
        let (tenant_id, sealed) = (self.repository.tenant_id.clone(), self.key.seal(&self.place(run_id, part), value));
        content::Model { tenant_id, run_id: run_id.into(), part: part.to_string(), sealed }.into()
    }

    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        db: &impl ConnectionTrait,
        run_id: &str,
        part: Part,
    ) -> Result<Option<T>> {
        let row = content::Entity::find_by_id((run_id.to_owned(), part.to_string())).one(db).await?;
        row.map(|row| self.key.open(&self.place(run_id, part), &row.sealed)).transpose()
    }
}
