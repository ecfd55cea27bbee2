use std::path::{Path, PathBuf};

use anyhow::Context;
use checkpost_findings::Decision;
use checkpost_protocol::{GitRef, RepositoryName, ServerUrl};

use super::check::{self, CheckOptions, Checked, TargetOptions, Uploader};
use crate::git::Git;
use crate::output::OutputFormat;
use crate::server::{Client, Connection, Identity, IdentityFolder};

/// A runner in the same process as its server, for `quickstart`.
pub struct LocalRunner {
    folder: IdentityFolder,
    server: ServerUrl,
    connection: Connection,
}

impl LocalRunner {
    pub fn new(identity_dir: PathBuf, server: ServerUrl) -> Self {
        let mut connection = Connection::default();
        connection.direct = true;
        Self { folder: IdentityFolder(identity_dir), server, connection }
    }

    pub fn runner_id(&self) -> anyhow::Result<Option<String>> {
        Ok(self.folder.load()?.and_then(|identity| identity.runner).map(|runner| runner.runner_id))
    }

    /// Under a new key, whatever the folder held.
    pub async fn enroll(&self, token: &str) -> anyhow::Result<()> {
        self.folder.save(&Identity::fresh(self.server.clone()))?;
        self.folder.enroll(self.server.clone(), token, &self.connection).await.map(drop)
    }

    pub async fn branch(dir: &Path) -> Option<GitRef> {
        Git::containing(&dunce::canonicalize(dir).ok()?).await?.branch().await
    }

    /// Checks `dir`, prints the findings unless `quiet`, uploads, and returns the decision and the run's id.
    pub async fn check(
        &self,
        dir: &Path,
        repository: RepositoryName,
        quiet: bool,
    ) -> anyhow::Result<(Decision, String)> {
        // The server's port may differ from that of the last start.
        let mut identity = self.folder.enrolled()?;
        identity.server = self.server.clone();
        let client = Client::new(identity, self.folder.clone(), &self.connection)?;
        let (mut options, mut target) = (CheckOptions::default(), TargetOptions::default());
        (options.dir, target.repository) = (dir.to_owned(), Some(repository));
        let Checked { outcome, upload, .. } =
            check::check(&options, Some(Uploader::Enrolled(client, &target)), None).await?;
        if !quiet {
            OutputFormat::Text.print(&outcome)?;
        }
        let lease = upload.transpose()?.context("the result was not uploaded")?;
        Ok((outcome.result.decision, lease.run_id.to_string()))
    }
}
