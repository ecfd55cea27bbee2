use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// A control plane's public address: HTTPS unless it is loopback, perhaps with a path, with no trailing slash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerUrl(String);

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim())
            .map_err(|error| format!("{error}: give a URL such as https://checkpost.example.com"))?;
        let is_loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        if !(url.scheme() == "https" || (url.scheme() == "http" && is_loopback)) {
            return Err(
                "the server's URL must start with https://; plain http:// is for loopback addresses only".into()
            );
        }
        if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err("the server's URL takes no credentials, query or fragment".into());
        }
        Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
    }
}

impl TryFrom<String> for ServerUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl ServerUrl {
    /// `path` starts with a slash.
    pub fn join(&self, path: &str) -> String {
        format!("{}{path}", self.0)
    }

    /// Binds an OIDC token to this server and to one key.
    pub fn audience(&self, key: &crate::PublicKey) -> String {
        format!("{self}#{}", key.thumbprint())
    }

    pub fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// Empty, or a path such as `/checkpost`.
    pub fn prefix(&self) -> &str {
        self.0.match_indices('/').nth(2).map_or("", |(at, _)| &self.0[at..])
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
