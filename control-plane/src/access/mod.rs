//! Who may do what.

pub(crate) mod credentials;
mod reach;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use checkpost_protocol::ErrorCode;

use self::credentials::Credential;
pub(crate) use self::reach::Reach;
use crate::error::{Error, refuse};
use crate::repositories::Repository;
use crate::runners::Runner;
use crate::store::stored_enum;
use crate::tenants::Tenant;

stored_enum!(
    /// Each includes those before it.
    #[derive(Default)]
    Permission {
        #[default]
        Read = "read",
        Write = "write",
        Admin = "admin",
    }
);

#[derive(Clone)]
pub(crate) enum Principal {
    /// Whoever can open the store: the admin commands.
    Operator,
    /// The server's own workers.
    System,
    Stranger,
    /// An API token or a browser's session.
    Member(Arc<Member>),
    Runner(Box<Runner>),
}

#[derive(Default)]
pub(crate) struct Member {
    /// As the audit log names it.
    pub(crate) actor: String,
    pub(crate) github_user: Option<GitHubUser>,
    pub(crate) deployment: Option<Permission>,
    /// By id.
    pub(crate) tenants: HashMap<String, Grants>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct GitHubUser {
    pub(crate) id: i64,
    pub(crate) login: String,
}

/// Within one tenant.
#[derive(Default)]
pub(crate) struct Grants {
    pub(crate) whole: Option<Permission>,
    /// By id.
    pub(crate) repositories: HashMap<String, Permission>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    /// Open a run's page, which anyone may do in a public repository.
    View,
    /// See as much of a tenant as one may read of its repositories.
    List,
    Read,
    Write,
    Administer,
    /// Hold a lease, and report under it.
    Report,
    WriteBaseline,
}

/// What an action is on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    tenant_id: Option<&'a str>,
    repository_id: Option<&'a str>,
    is_public: bool,
    is_active: bool,
    is_removed: bool,
}

impl<'a> Subject<'a> {
    pub(crate) fn deployment() -> Self {
        Self::default()
    }

    pub(crate) fn of(tenant: &'a Tenant, repository: Option<&'a Repository>) -> Self {
        Self {
            tenant_id: Some(&tenant.id),
            repository_id: repository.map(|it| it.id.as_str()),
            is_public: repository.is_some_and(|it| it.is_public),
            is_active: tenant.is_active(),
            is_removed: repository.is_some_and(|it| it.removed_ms.is_some()),
        }
    }

    /// Enough for a runner, whose tenant is checked in each of its transactions.
    pub(crate) fn by_ids(tenant_id: &'a str, repository_id: &'a str) -> Self {
        Self { tenant_id: Some(tenant_id), repository_id: Some(repository_id), ..Self::default() }
    }
}

pub(crate) enum Denial {
    /// The principal must not learn that the thing exists.
    Hidden,
    Lacks(Permission),
}

impl Denial {
    pub(crate) fn into_error(self, not_found: Error) -> Error {
        match self {
            Self::Hidden => not_found,
            Self::Lacks(permission) => {
                refuse(ErrorCode::Forbidden, format!("this takes {permission} access to all that it covers"))
            }
        }
    }
}

/// The one function that decides access.
pub(crate) fn authorize(who: &Principal, action: Action, subject: Subject<'_>) -> Result<(), Denial> {
    // Until it is erased, a suspended tenant is the operator's alone, and a removed repository its admin's too.
    let is_open = subject.is_active && (!subject.is_removed || action == Action::Administer);
    let (deployment, grants) = match who {
        Principal::Operator | Principal::System => return Ok(()),
        Principal::Runner(runner) => {
            let Runner { row, repository_ids } = &**runner;
            let reaches = |ids: &Vec<String>| ids.iter().any(|id| Some(id.as_str()) == subject.repository_id);
            let is_allowed = subject.tenant_id == Some(&row.tenant_id)
                && repository_ids.as_ref().is_none_or(reaches)
                && (action == Action::Report || (action == Action::WriteBaseline && row.writes_baselines));
            return is_allowed.then_some(()).ok_or(Denial::Hidden);
        }
        _ if action == Action::View && subject.is_public && is_open => return Ok(()),
        Principal::Stranger => return Err(Denial::Hidden),
        Principal::Member(member) => {
            (member.deployment, subject.tenant_id.and_then(|id| member.tenants.get(id)).filter(|_| is_open))
        }
    };
    let needed = match action {
        Action::View | Action::List | Action::Read => Permission::Read,
        Action::Write => Permission::Write,
        Action::Administer => Permission::Admin,
        Action::Report | Action::WriteBaseline => return Err(Denial::Hidden),
    };
    let on_repository = grants.zip(subject.repository_id).and_then(|(grants, id)| grants.repositories.get(id).copied());
    let held = deployment.max(grants.and_then(|it| it.whole)).max(on_repository.min(Some(Permission::Write)));
    let sees_a_part = grants.is_some() && subject.repository_id.is_none();
    match held {
        _ if held >= Some(needed) || (sees_a_part && action == Action::List) => Ok(()),
        None if !sees_a_part => Err(Denial::Hidden),
        _ => Err(Denial::Lacks(needed)),
    }
}

impl Principal {
    /// With what a token, a sign-in link or its session grants.
    pub(crate) fn holding(credential: &Credential) -> Self {
        let Credential { kind, id, tenant_id, repository_id, permission, .. } = credential.clone();
        let mut member = Member { actor: format!("{kind}:{id}"), ..Member::default() };
        match tenant_id {
            None => member.deployment = Some(permission),
            Some(tenant_id) => {
                let whole = repository_id.is_none().then_some(permission);
                let repositories = repository_id.map(|id| (id, permission)).into_iter().collect();
                member.tenants.insert(tenant_id, Grants { whole, repositories });
            }
        }
        Self::Member(member.into())
    }

    pub(crate) fn may(&self, action: Action, subject: Subject<'_>) -> bool {
        authorize(self, action, subject).is_ok()
    }

    pub(crate) fn member(&self) -> Option<&Member> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }

    pub(crate) fn github_user(&self) -> Option<&GitHubUser> {
        self.member()?.github_user.as_ref()
    }
}

/// As the audit log names it.
impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => formatter.write_str("operator"),
            Self::System => formatter.write_str("system"),
            Self::Stranger => formatter.write_str("stranger"),
            Self::Member(member) => formatter.write_str(&member.actor),
            Self::Runner(runner) => write!(formatter, "runner:{}", runner.row.id),
        }
    }
}
