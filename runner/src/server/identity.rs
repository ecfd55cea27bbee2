//! The runner's key, in a folder that only its owner can read.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use checkpost_protocol::{Enroll, Enrolled, RotateKey, SecretKey, ServerUrl, routes};
use serde::{Deserialize, Serialize};

use super::{Client, Connection, Patience};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    version: u32,
    pub(crate) server: ServerUrl,
    pub(crate) key: SecretKey,
    /// A rotation that the server has not been heard to confirm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) next_key: Option<SecretKey>,
    /// Missing until the server's answer to the enrollment has arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) runner: Option<Enrolled>,
}

impl Identity {
    pub(crate) fn fresh(server: ServerUrl) -> Self {
        Self { version: VERSION, server, key: SecretKey::generate(), next_key: None, runner: None }
    }
}

#[derive(Clone)]
pub(crate) struct IdentityFolder(pub(crate) PathBuf);

impl IdentityFolder {
    fn file(&self) -> PathBuf {
        self.0.join("identity.json")
    }

    pub(crate) fn load(&self) -> anyhow::Result<Option<Identity>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = self.file();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        refuse_wider(&self.0, 0o700)?;
        refuse_wider(&path, 0o600)?;
        // The parser's own message could quote the key.
        let damaged = || format!("{} is damaged: remove it and enroll again", path.display());
        let Versioned { version } = serde_json::from_slice(&bytes).ok().with_context(damaged)?;
        ensure!(
            version == VERSION,
            "{} has version {version}, and this program reads {VERSION}: upgrade it",
            path.display()
        );
        serde_json::from_slice(&bytes).ok().with_context(damaged)
    }

    pub(crate) fn enrolled(&self) -> anyhow::Result<Identity> {
        let identity = self.load()?.filter(|identity| identity.runner.is_some());
        identity.with_context(|| format!("no runner is enrolled in {}: run `checkpost enroll` first", self.0.display()))
    }

    pub(crate) fn save(&self, identity: &Identity) -> anyhow::Result<()> {
        crate::isolation::create_private(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        refuse_wider(&self.0, 0o700)?;
        // A temporary file is made with mode 0600, and takes the old one's place only once it is whole.
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec_pretty(identity)?)?;
        file.as_file().sync_all()?;
        file.persist(self.file())?;
        if cfg!(unix) {
            File::open(&self.0)?.sync_all()?;
        }
        Ok(())
    }

    /// The key is saved before it is sent, so that an enrollment whose reply was lost can be repeated.
    pub(crate) async fn enroll(
        &self,
        server: ServerUrl,
        token: &str,
        connection: &Connection,
    ) -> anyhow::Result<Enrolled> {
        let earlier = self.load()?;
        let enrolled_with = earlier.as_ref().filter(|it| it.runner.is_some()).map(|it| it.server.clone());
        let elsewhere = |at: &ServerUrl| {
            format!("{} already holds a runner of {at}: remove it, or use another --identity-dir", self.0.display())
        };
        if let Some(other) = enrolled_with.as_ref().filter(|other| **other != server) {
            anyhow::bail!(elsewhere(other));
        }
        let mut identity = Identity { server: server.clone(), ..earlier.unwrap_or_else(|| Identity::fresh(server)) };
        self.save(&identity)?;

        let request = Enroll { token: token.to_owned(), public_key: identity.key.public_key() };
        let client = Client::new(identity.clone(), self.clone(), connection)?;
        let answer =
            client.call::<Enrolled>(routes::ENROLL, &request, Patience::Brief).await.map_err(anyhow::Error::from);
        let runner = if let Some(at) = &enrolled_with { answer.with_context(|| elsewhere(at))? } else { answer? };
        identity.runner = Some(runner.clone());
        self.save(&identity)?;
        Ok(runner)
    }

    /// Both keys are kept until the server confirms, so that this too can be repeated.
    pub(crate) async fn rotate_key(&self, connection: &Connection) -> anyhow::Result<String> {
        let mut identity = self.enrolled()?;
        let next = identity.next_key.get_or_insert_with(SecretKey::generate).clone();
        self.save(&identity)?;
        let request =
            RotateKey { public_key: next.public_key(), proof: next.succession_proof(&identity.key.public_key()) };
        let client = Client::new(identity.clone(), self.clone(), connection)?;
        client.send(routes::ROTATE_KEY, &request, Patience::Brief).await?;
        self.save(&Identity { key: next, next_key: None, ..identity })?;
        Ok(request.public_key.thumbprint())
    }
}

#[cfg(unix)]
fn refuse_wider(path: &Path, allowed: u32) -> anyhow::Result<()> {
    let mode = std::os::unix::fs::MetadataExt::mode(&fs::metadata(path)?) & 0o777;
    let path = path.display();
    ensure!(mode & 0o077 == 0, "others can reach {path} (mode {mode:o}): run `chmod {allowed:o} {path}`");
    Ok(())
}

/// A user's profile is private by its access list.
#[cfg(windows)]
fn refuse_wider(_: &Path, _: u32) -> anyhow::Result<()> {
    Ok(())
}
