//! Who may do what.

pub(crate) mod credentials;

use std::fmt;

use checkpost_protocol::ErrorCode;

use self::credentials::Credential;
use crate::error::{Error, refuse};
use crate::runners::Runner;

#[derive(Clone)]
pub(crate) enum Principal {
    /// Whoever can open the store: the admin commands.
    Operator,
    /// The server's own workers.
    System,
    /// An API token or a browser's session.
    Bearer(Credential),
    Runner(Runner),
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    ReadRuns,
    /// Create and cancel.
    ManageRuns,
    /// Hold a lease, and report under it.
    Report,
    WriteBaseline,
}

pub(crate) enum Denial {
    /// The principal must not learn that the thing exists.
    Hidden,
    Forbidden,
}

impl Denial {
    pub(crate) fn into_error(self, not_found: Error) -> Error {
        match self {
            Self::Hidden => not_found,
            Self::Forbidden => refuse(ErrorCode::Forbidden, "this takes a token that was made with --write"),
        }
    }
}

/// The one function that decides access.
pub(crate) fn authorize(who: &Principal, action: Action, tenant_id: &str, repository_id: &str) -> Result<(), Denial> {
    let is_allowed = match (who, action) {
        (Principal::Operator | Principal::System, _) | (Principal::Bearer(_), Action::ReadRuns) => true,
        (Principal::Bearer(credential), Action::ManageRuns) => credential.may_write,
        (Principal::Runner(_), Action::Report) => true,
        (Principal::Runner(runner), Action::WriteBaseline) => runner.row.writes_baselines,
        (Principal::Bearer(_) | Principal::Runner(_), _) => false,
    };
    let in_reach = who.tenant_id().is_none_or(|own| own == tenant_id)
        && who.repository_ids().is_none_or(|own| own.iter().any(|id| id == repository_id));
    match (in_reach, is_allowed) {
        (false, _) => Err(Denial::Hidden),
        (true, false) => Err(Denial::Forbidden),
        (true, true) => Ok(()),
    }
}

impl Principal {
    /// `None` reaches every tenant.
    pub(crate) fn tenant_id(&self) -> Option<&str> {
        match self {
            Self::Operator | Self::System => None,
            Self::Bearer(credential) => Some(&credential.tenant_id),
            Self::Runner(runner) => Some(&runner.row.tenant_id),
        }
    }

    /// `None` reaches every repository of the tenant. Queries narrow by this, and [`authorize`] still decides.
    pub(crate) fn repository_ids(&self) -> Option<&[String]> {
        match self {
            Self::Operator | Self::System => None,
            Self::Bearer(credential) => credential.repository_id.as_ref().map(std::slice::from_ref),
            Self::Runner(runner) => runner.repository_ids.as_deref(),
        }
    }
}

/// As the audit log names it.
impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => formatter.write_str("operator"),
            Self::System => formatter.write_str("system"),
            Self::Bearer(credential) => write!(formatter, "{}:{}", credential.kind, credential.id),
            Self::Runner(runner) => write!(formatter, "runner:{}", runner.row.id),
        }
    }
}
