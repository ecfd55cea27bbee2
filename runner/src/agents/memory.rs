//! Agents' notes: a folder for each repository, and a file for each key. An agent only ever gets a copy.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use checkpost_protocol::agents::{MEMORY_ENTRIES, MemoryHeld, MemoryToDrop};
use checkpost_protocol::{Label, routes};
use checkpost_redact::Redactor;

use crate::checks;
use crate::isolation::create_private;
use crate::server::{Client, Patience};

const ENTRY_BYTES: u64 = 64 * 1024;

pub(crate) struct Memory(PathBuf);

/// By key.
pub(super) type Entries = BTreeMap<String, Vec<u8>>;

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// Of an agent's copy. No link leads out of `root`.
pub(super) fn read(root: &Path, folder: &Path) -> anyhow::Result<Entries> {
    let rule = "its memory must be at most 100 files of 64 KiB, named with letters, digits, `.`, `_` and `-`";
    let names = names_in(folder);
    ensure!(names.len() <= MEMORY_ENTRIES, rule);
    let entry = |key: String| {
        let (file, _) = checks::open_inside(root, &folder.join(&*key.parse::<Label>().ok()?)).ok()?;
        let mut bytes = Vec::new();
        (file.take(ENTRY_BYTES + 1).read_to_end(&mut bytes).ok()? as u64 <= ENTRY_BYTES).then_some((key, bytes))
    };
    names.into_iter().map(|key| entry(key).context(rule)).collect()
}

impl Memory {
    pub(super) fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// Removes what is revoked, and copies the rest to `copy`.
    pub(super) fn lend(&self, repository_id: &str, revoked: &[Label], copy: &Path) -> io::Result<Entries> {
        let (folder, mut entries) = (self.0.join(repository_id), Entries::new());
        create_private(&folder).and_then(|()| create_private(copy))?;
        for key in names_in(&folder).into_iter().filter(|key| key.parse::<Label>().is_ok()) {
            if revoked.iter().any(|prefix| key.starts_with(&**prefix)) {
                fs::remove_file(folder.join(key))?;
            } else if entries.len() < MEMORY_ENTRIES {
                let bytes = fs::read(folder.join(&key))?;
                fs::write(copy.join(&key), &bytes)?;
                entries.insert(key, bytes);
            }
        }
        Ok(entries)
    }

    /// Redacted. `None` removes a key. Nothing is kept of a repository whose memory was dropped meanwhile.
    pub(super) fn keep(
        &self,
        repository_id: &str,
        changes: &[(String, Option<Vec<u8>>)],
        redactor: &Redactor,
    ) -> io::Result<()> {
        let folder = self.0.join(repository_id);
        for (key, bytes) in changes.iter().filter(|(key, _)| redactor.mask(key) == *key) {
            let Some(bytes) = bytes else {
                fs::remove_file(folder.join(key))?;
                continue;
            };
            let mut writer = redactor.writer(tempfile::Builder::new().prefix("~").tempfile_in(&folder)?);
            writer.write_all(bytes)?;
            writer.finish()?.persist(folder.join(key))?;
        }
        Ok(())
    }

    /// Asks the server what is erased, drops it, and confirms that. A failure is made up for at the next claim.
    pub(crate) async fn drop_erased(&self, client: &Client) {
        let comparing = async {
            while self.0.exists() {
                let repository_ids = names_in(&self.0).iter().filter_map(|id| id.parse().ok()).collect();
                let held = MemoryHeld { public_key: client.public_key(), repository_ids };
                let MemoryToDrop { repository_ids } = client.call(routes::MEMORY, &held, Patience::Brief).await?;
                let erased: Vec<_> = held.repository_ids.iter().filter(|id| repository_ids.contains(id)).collect();
                if erased.is_empty() {
                    break;
                }
                for id in erased {
                    fs::remove_dir_all(self.0.join(&**id))?;
                    tracing::info!("dropped the memory of the repository {id}");
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = comparing.await {
            tracing::warn!("could not ask whether any memory must be dropped: {error}");
        }
    }
}
