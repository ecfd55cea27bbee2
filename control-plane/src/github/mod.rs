//! GitHub: the OIDC tokens of its jobs.

mod oidc;
pub(crate) mod workflow_jobs;

use checkpost_protocol::ServerUrl;

use self::oidc::Issuers;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "GitHub")]
pub(crate) struct GitHubOptions {
    /// Whose OIDC tokens to accept; may be repeated for the issuers of one GitHub host
    #[arg(long, env = "CHECKPOST_OIDC_ISSUER", value_delimiter = ',', value_name = "URL")]
    #[arg(default_value = "https://token.actions.githubusercontent.com")]
    oidc_issuer: Vec<ServerUrl>,
}

pub(crate) struct GitHub {
    pub(crate) issuers: Issuers,
}

impl GitHub {
    pub(crate) fn new(options: &GitHubOptions) -> anyhow::Result<Self> {
        let http = checkpost_github::client_builder().build()?;
        Ok(Self { issuers: Issuers::new(&options.oidc_issuer, http) })
    }
}
