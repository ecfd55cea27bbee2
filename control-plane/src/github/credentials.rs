//! The App's secrets: from variables and files, or else from what `github setup` saved.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use jsonwebtoken::EncodingKey;
use serde::{Deserialize, Serialize};

use super::Host;

#[derive(Clone, clap::Args)]
pub(super) struct CredentialOptions {
    /// The App's id [default: from `github setup`]
    #[arg(long, env = "CHECKPOST_GITHUB_APP_ID", value_name = "N")]
    github_app_id: Option<u64>,
    /// The App's key; or set CHECKPOST_GITHUB_PRIVATE_KEY
    #[arg(long, env = "CHECKPOST_GITHUB_PRIVATE_KEY_FILE", value_name = "FILE")]
    github_private_key_file: Option<PathBuf>,
    /// Or set CHECKPOST_GITHUB_WEBHOOK_SECRET
    #[arg(long, env = "CHECKPOST_GITHUB_WEBHOOK_SECRET_FILE", value_name = "FILE")]
    github_webhook_secret_file: Option<PathBuf>,
    /// The secret of a Marketplace listing's webhook; or set CHECKPOST_GITHUB_MARKETPLACE_SECRET
    #[arg(long, env = "CHECKPOST_GITHUB_MARKETPLACE_SECRET_FILE", value_name = "FILE")]
    github_marketplace_secret_file: Option<PathBuf>,
    /// For signing in with GitHub; or set CHECKPOST_GITHUB_CLIENT_SECRET
    #[arg(long, env = "CHECKPOST_GITHUB_CLIENT_SECRET_FILE", value_name = "FILE")]
    github_client_secret_file: Option<PathBuf>,
}

/// As GitHub hands it over, and as it is saved.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedApp {
    #[serde(default)]
    pub(super) host: String,
    pub(super) id: u64,
    pub(super) html_url: String,
    pub(super) pem: String,
    pub(super) webhook_secret: Option<String>,
    pub(super) client_secret: Option<String>,
}

impl SavedApp {
    /// Beside the keys, and so outside the data's backups.
    pub(crate) fn path(folder: &Path) -> PathBuf {
        folder.join("keys/github-app.json")
    }

    pub(crate) fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let path = Self::path(folder);
        let bytes = path
            .exists()
            .then(|| std::fs::read(&path))
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;
        // The parser's own message could quote a secret.
        bytes
            .map(|bytes| {
                serde_json::from_slice(&bytes)
                    .ok()
                    .with_context(|| format!("{} is damaged: restore it", path.display()))
            })
            .transpose()
    }
}

pub(super) struct AppKey {
    pub(super) id: u64,
    pub(super) key: EncodingKey,
}

pub(super) struct Credentials {
    pub(super) app: Option<AppKey>,
    pub(super) webhook_secret: Option<String>,
    pub(super) marketplace_secret: Option<String>,
    pub(super) client_secret: Option<String>,
}

fn secret(name: &str, file: Option<&PathBuf>) -> anyhow::Result<Option<String>> {
    let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let text = file.map(read).transpose()?.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
    let text = text.or_else(|| std::env::var(format!("CHECKPOST_GITHUB_{name}")).ok());
    // An empty secret would let anyone sign.
    Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
}

impl Credentials {
    pub(super) fn load(options: &CredentialOptions, folder: &Path, host: &Host) -> anyhow::Result<Self> {
        let saved = if options.github_app_id.is_none() { SavedApp::read(folder)? } else { None };
        if let Some(SavedApp { host: own, .. }) = &saved {
            ensure!(*own == host.name(), "the GitHub App was made on {own}: give that as --github-url");
        }
        let pem = secret("PRIVATE_KEY", options.github_private_key_file.as_ref())?
            .or(saved.as_ref().map(|it| it.pem.clone()));
        let app = match (options.github_app_id.or(saved.as_ref().map(|it| it.id)), pem) {
            (Some(id), Some(pem)) => {
                let key = EncodingKey::from_rsa_pem(pem.as_bytes()).ok();
                Some(AppKey {
                    id,
                    key: key.context(
                        "the GitHub App's private key is not an RSA key in PEM: give the file that GitHub made",
                    )?,
                })
            }
            (None, None) => None,
            _ => bail!("the GitHub App needs both --github-app-id and --github-private-key-file"),
        };
        let (saved_webhook_secret, saved_client_secret) =
            saved.map(|it| (it.webhook_secret, it.client_secret)).unwrap_or_default();
        Ok(Self {
            app,
            webhook_secret: secret("WEBHOOK_SECRET", options.github_webhook_secret_file.as_ref())?
                .or(saved_webhook_secret),
            marketplace_secret: secret("MARKETPLACE_SECRET", options.github_marketplace_secret_file.as_ref())?,
            client_secret: secret("CLIENT_SECRET", options.github_client_secret_file.as_ref())?.or(saved_client_secret),
        })
    }
}
