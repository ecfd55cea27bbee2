//! Coding agents: the daemon's file of them, and their tasks. See `docs/agents.md`.

mod changes;
mod documents;
mod memory;
mod process;
mod task;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use checkpost_protocol::Label;
use checkpost_redact::MIN_SECRET_LENGTH;
use serde::Deserialize;

pub(crate) use self::documents::{Brief, Envelope};
use self::memory::Memory;
use crate::isolation::{self, Image, Isolation, WorkFolder};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    agent: BTreeMap<String, Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    command: String,
    image: String,
    #[serde(default)]
    network: bool,
    /// The names of the daemon's variables.
    #[serde(default)]
    secrets: Vec<String>,
    timeout: Option<String>,
}

struct Agent {
    name: Label,
    command: String,
    image: Image,
    has_network: bool,
    secrets: Vec<(String, String)>,
    timeout: Duration,
}

pub(crate) struct Agents {
    all: Vec<Agent>,
    pub(crate) memory: Memory,
}

fn read(path: &Path) -> anyhow::Result<File> {
    Ok(toml::from_str(&crate::config::toml_text(&std::fs::read(path)?))?)
}

fn secret(name: String) -> anyhow::Result<(String, String)> {
    let value = std::env::var(&name).with_context(|| format!("the variable {name} is not set"))?;
    ensure!(
        value.len() >= MIN_SECRET_LENGTH,
        "the value of {name} is too short to mask: set it in `command` if it is no secret"
    );
    Ok((name, value))
}

impl Agents {
    pub(crate) async fn prepare(
        file: Option<&Path>,
        options: &isolation::Options,
        isolation: &mut Isolation,
        work: &WorkFolder,
    ) -> anyhow::Result<Self> {
        let file = file.map(|path| read(path).with_context(|| format!("cannot use {}", path.display()))).transpose()?;
        let mut all = Vec::new();
        for (name, Settings { command, image, network, secrets, timeout }) in file.unwrap_or_default().agent {
            let agent = async {
                anyhow::Ok(Agent {
                    name: name.parse()?,
                    command,
                    has_network: network,
                    secrets: secrets.into_iter().map(secret).collect::<Result<_, _>>()?,
                    timeout: humantime::parse_duration(timeout.as_deref().unwrap_or("30m"))
                        .context("`timeout` is a length of time such as \"10m\"")?,
                    image: isolation.image(options, &image, work).await?,
                })
            };
            all.push(agent.await.with_context(|| format!("cannot use the agent {name}"))?);
        }
        Ok(Self { all, memory: Memory::at(isolation.private_folder("agent-memory")) })
    }

    pub(crate) fn names(&self) -> Vec<Label> {
        self.all.iter().map(|agent| agent.name.clone()).collect()
    }
}
