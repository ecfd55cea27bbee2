//! The sealed parts of a run.

use std::fmt;

use checkpost_protocol::{GitRef, Target};
use sea_orm::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use super::tables::content;
use crate::app::App;
use crate::error::Result;
use crate::repositories::{self, Repository};
use crate::sealing::{self, SealingKey};
use crate::store::Db;

#[derive(Clone, Copy)]
pub(super) enum Part {
    Target,
    /// The result without its findings, and its signature.
    Summary,
    Findings {
        page: usize,
    },
    /// Copies of the baseline's findings that are gone, which so outlast it.
    Fixed {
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
            Self::Fixed { page } => write!(formatter, "fixed/{page}"),
            Self::Fingerprints => formatter.write_str("fingerprints"),
            Self::Reason { attempt } => write!(formatter, "reason/{attempt}"),
        }
    }
}

/// A repository, with its key.
#[derive(Clone)]
pub(crate) struct Vault {
    pub(crate) repository: Repository,
    pub(crate) key: SealingKey,
}

impl Vault {
    pub(crate) async fn of(app: &App, repository: Repository) -> Result<Self> {
        Ok(Self { key: app.keys.get(&repository.key_id).await?, repository })
    }

    pub(crate) async fn unless_erased(app: &App, repository: Repository) -> Result<Option<Self>> {
        Ok(app.keys.unless_destroyed(&repository.key_id).await?.map(|key| Self { key, repository }))
    }

    pub(crate) async fn all_unless_erased(app: &App, repositories: Vec<Repository>) -> Result<Vec<Self>> {
        let vaults =
            futures_util::future::try_join_all(repositories.into_iter().map(|it| Self::unless_erased(app, it)));
        Ok(vaults.await?.into_iter().flatten().collect())
    }

    pub(crate) async fn for_run(app: &App, db: &Db, run: &Run) -> Result<Self> {
        Self::of(app, repositories::get(db, &run.repository_id).await?).await
    }

    pub(crate) fn ref_digest(&self, git_ref: Option<&GitRef>) -> String {
        self.key.digest(&[b"ref", git_ref.map(GitRef::full).as_deref().unwrap_or_default().as_bytes()])
    }

    pub(super) fn target_digest(&self, target: &Target) -> String {
        let git_ref = target.git_ref.as_ref().map(GitRef::full);
        self.key
            .digest(&[target.commit.as_str(), git_ref.as_deref().unwrap_or_default(), &target.suite].map(str::as_bytes))
    }

    fn place(&self, run_id: &str, part: Part) -> String {
        format!("{}/{run_id}/{part}", self.repository.tenant_id)
    }

    pub(super) fn seal_target(&self, run_id: &str, target: &Target) -> Vec<u8> {
        self.key.seal(&self.place(run_id, Part::Target), target)
    }

    pub(crate) fn target(&self, run: &Run) -> Result<Target> {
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
        self.json(db, run_id, part).await?.map(|json| sealing::parse(&self.place(run_id, part), &json)).transpose()
    }

    pub(super) async fn json(&self, db: &impl ConnectionTrait, run_id: &str, part: Part) -> Result<Option<Vec<u8>>> {
        let row = content::Entity::find_by_id((run_id.to_owned(), part.to_string())).one(db).await?;
        row.map(|row| self.key.open_bytes(&self.place(run_id, part), row.sealed)).transpose()
    }
}
