//! GitHub: webhooks in, Check Runs out, and the OIDC tokens of its jobs. See `docs/github-app.md`.

mod accounts;
pub(crate) mod catch_up;
pub(crate) mod check_runs;
pub(crate) mod comments;
mod credentials;
pub(crate) mod dispatches;
pub(crate) mod erased;
mod heads;
pub(crate) mod inbox;
pub(crate) mod installations;
pub(crate) mod intake;
pub(crate) mod oidc;
pub(crate) mod payloads;
pub(crate) mod probes;
mod report;
pub(crate) mod routing;
pub(crate) mod setup;
pub(crate) mod sync;
pub(crate) mod tokens;
pub(crate) mod users;
pub(crate) mod workflow_jobs;

use std::path::Path;

use checkpost_github::Api;
use checkpost_protocol::ServerUrl;
use octocrab::models::webhook_events::verify_signature;

pub(crate) use self::credentials::SavedApp;
use self::credentials::{CredentialOptions, Credentials};
use self::oidc::Issuers;
pub(crate) use self::routing::Routing;
use self::tokens::Tokens;
use crate::error::Result;
use crate::jobs::{self, Owner, Work};
use crate::repositories::Repository;
use crate::store::Tx;

/// Which GitHub.
#[derive(Clone, clap::Args)]
pub(crate) struct Host {
    /// github.com, a ghe.com site or an Enterprise Server
    #[arg(long, env = "CHECKPOST_GITHUB_URL", default_value = "https://github.com", value_name = "URL")]
    github_url: ServerUrl,
    /// [default: from --github-url]
    #[arg(long, env = "CHECKPOST_GITHUB_API_URL", value_name = "URL")]
    github_api_url: Option<ServerUrl>,
}

impl Host {
    fn name(&self) -> String {
        self.github_url.to_string().split('/').nth(2).unwrap_or_default().to_owned()
    }

    fn api_url(&self) -> String {
        match (&self.github_api_url, self.name()) {
            (Some(url), _) => url.to_string(),
            (None, name) if name == "github.com" || name.ends_with(".ghe.com") => format!("https://api.{name}"),
            (None, _) => self.github_url.join("/api/v3"),
        }
    }

    fn issuer(&self) -> String {
        match self.name() {
            name if name == "github.com" => "https://token.actions.githubusercontent.com".into(),
            name if name.ends_with(".ghe.com") => format!("https://token.actions.{name}"),
            _ => self.github_url.join("/_services/token"),
        }
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "GitHub")]
pub(crate) struct GitHubOptions {
    #[command(flatten)]
    host: Host,
    /// Whose OIDC tokens to accept; may be repeated for the issuers of one host [default: from --github-url]
    #[arg(long, env = "CHECKPOST_OIDC_ISSUER", value_delimiter = ',', value_name = "URL")]
    oidc_issuer: Vec<ServerUrl>,
    #[command(flatten)]
    credentials: CredentialOptions,
}

pub(crate) struct GitHub {
    host: Host,
    http: reqwest::Client,
    credentials: Credentials,
    tokens: Tokens,
    checked: users::Checked,
    pub(crate) issuers: Issuers,
}

impl GitHub {
    /// `folder` is the server's own, where `github setup` leaves the App's credentials.
    pub(crate) fn new(options: &GitHubOptions, folder: &Path) -> anyhow::Result<Self> {
        let (host, http) = (options.host.clone(), checkpost_github::client_builder().build()?);
        let listed: Vec<_> = options.oidc_issuer.iter().map(ToString::to_string).collect();
        let issuers = Issuers::new(if listed.is_empty() { vec![host.issuer()] } else { listed }, http.clone());
        let credentials = Credentials::load(&options.credentials, folder, &host)?;
        Ok(Self { host, http, credentials, tokens: Tokens::default(), checked: users::Checked::default(), issuers })
    }

    /// Asks for what was missed while no server ran.
    pub(crate) async fn start(&self, tx: &Tx) -> Result<()> {
        match self.credentials.app {
            Some(_) => jobs::enqueue(tx, Owner::default(), &Work::CatchUp, tx.now).await,
            None => Ok(()),
        }
    }

    /// A Marketplace listing has a webhook of its own, whose secret is good for its events only.
    pub(crate) fn has_signed(&self, event: &str, signature: &str, body: &[u8]) -> bool {
        let Credentials { webhook_secret, marketplace_secret, .. } = &self.credentials;
        let mut secrets = webhook_secret
            .iter()
            .chain(marketplace_secret.iter().filter(|_| matches!(event, "marketplace_purchase" | "ping")));
        secrets.any(|secret| verify_signature(signature, secret, body).is_ok())
    }

    pub(crate) fn has_app(&self) -> bool {
        self.credentials.app.is_some()
    }

    pub(crate) fn has_webhook_secret(&self) -> bool {
        self.credentials.webhook_secret.is_some()
    }

    /// `None` for a repository that is known to be elsewhere.
    pub(crate) fn web_url(&self, repository: &Repository) -> Option<String> {
        let own = self.host.github_url.join(&format!("/{}", repository.name));
        let is_here = match &repository.git_url {
            _ if repository.github_id.is_some() => true,
            Some(url) => url.trim_end_matches(".git") == own,
            None => !repository.name.starts_with("local/"),
        };
        is_here.then_some(own)
    }

    fn api(&self, token: Option<&str>) -> Result<Api> {
        Ok(Api::new(&self.http, &self.host.api_url(), token)?)
    }
}

pub(crate) fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
