//! Installation tokens. Each is minted for one repository and one role, and lives in memory only.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use anyhow::Context;
use checkpost_github::{Api, Method};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use super::GitHub;
use super::installations::{self, Installation};
use crate::clock::{HOUR_MS, MINUTE_MS};
use crate::error::{Error, Result};
use crate::repositories::{self, Repository};
use crate::service::Service;
use crate::tenants;

/// Ten minutes short of GitHub's hour.
const TOKEN_LIFETIME_MS: i64 = 50 * MINUTE_MS;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    ListRepositories,
    ReadPullRequest,
    PublishCheckRun,
    Comment,
    RunWorkflows,
    ReadPermission,
    ReadCode,
    PushBranch,
    OpenPullRequest,
    CommentOnIssue,
}

/// All that a token can ever do. The App's manifest is made from this too.
pub(crate) const PERMISSIONS: [(Role, &str, &str); 5] = [
    (Role::ListRepositories, "metadata", "read"),
    (Role::ReadPullRequest, "pull_requests", "read"),
    (Role::PublishCheckRun, "checks", "write"),
    (Role::Comment, "pull_requests", "write"),
    (Role::RunWorkflows, "actions", "write"),
];

/// And in an App that was set up for agents.
pub(crate) const AGENT_PERMISSIONS: [(Role, &str, &str); 6] = [
    (Role::ReadPermission, "metadata", "read"),
    (Role::ReadCode, "contents", "read"),
    (Role::PushBranch, "contents", "write"),
    (Role::OpenPullRequest, "contents", "read"),
    (Role::OpenPullRequest, "pull_requests", "write"),
    (Role::CommentOnIssue, "issues", "write"),
];

/// An installation, a repository and a role.
type Purpose = (i64, Option<i64>, Role);

struct Minted {
    token: String,
    tenant_id: String,
    until_ms: i64,
}

#[derive(Default)]
pub(crate) struct Tokens {
    minted: Mutex<HashMap<Purpose, Minted>>,
    profile: OnceCell<Profile>,
}

#[derive(Deserialize)]
pub(crate) struct Profile {
    pub(crate) id: i64,
    slug: String,
    #[serde(default)]
    pub(crate) client_id: String,
}

impl Profile {
    pub(crate) fn login(&self) -> String {
        format!("{}[bot]", self.slug)
    }
}

/// One repository on GitHub, as one role reaches it.
pub(crate) struct Remote {
    pub(crate) api: Api,
    pub(crate) repository: Repository,
    pub(crate) token: String,
}

impl Remote {
    /// `None` if the App no longer reaches the repository.
    pub(crate) async fn open(service: &Service, repository_id: &str, role: Role) -> Result<Option<Self>> {
        let (db, now) = (&service.app.store.reader, service.app.clock.now_ms());
        let repository = repositories::get(db, repository_id).await?;
        let installation =
            installations::live(db, &repository.tenant_id).await?.filter(|_| repository.removed_ms.is_none());
        let Some((installation, github_id)) = installation.zip(repository.github_id) else { return Ok(None) };
        if tenants::get(db, &repository.tenant_id).await?.is_suspended {
            return Err(Error::NotBefore(now + HOUR_MS));
        }
        let token = service.github.token(&installation, Some(github_id), role, now).await?;
        Ok(Some(Self { api: service.github.api(Some(&token))?, repository, token }))
    }

    pub(crate) fn path(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.repository.name)
    }
}

impl GitHub {
    pub(crate) fn as_app(&self) -> Result<Api> {
        let app = self
            .credentials
            .app
            .as_ref()
            .context("the server has no GitHub App: run `checkpost-server github setup`")?;
        self.api(Some(&octocrab::auth::create_jwt(app.id.into(), &app.key).context("cannot sign with the App's key")?))
    }

    pub(crate) async fn profile(&self) -> Result<&Profile> {
        self.tokens.profile.get_or_try_init(async || Ok(self.as_app()?.get("/app").await?)).await
    }

    /// Where a token is good for git, whatever other address the operator gave the repository.
    pub(crate) fn git_url(&self, repository: &Repository) -> String {
        self.host.github_url.join(&format!("/{}.git", repository.name))
    }

    pub(super) async fn token(
        &self,
        installation: &Installation,
        repository: Option<i64>,
        role: Role,
        now: i64,
    ) -> Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            token: String,
        }

        if installation.blocked_until_ms > now {
            return Err(Error::NotBefore(installation.blocked_until_ms));
        }
        let key = (installation.id, repository, role);
        if let Some(minted) = self.minted().get(&key).filter(|minted| minted.until_ms > now) {
            return Ok(minted.token.clone());
        }
        let permissions: Map<_, _> = PERMISSIONS
            .iter()
            .chain(&AGENT_PERMISSIONS)
            .filter(|it| it.0 == role)
            .map(|(_, name, level)| ((*name).into(), Value::from(*level)))
            .collect();
        let mut request = json!({"permissions": permissions});
        if let Some(id) = repository {
            request["repository_ids"] = json!([id]);
        }
        let path = format!("/app/installations/{}/access_tokens", installation.id);
        let Answer { token } = self.as_app()?.send(Method::POST, &path, Some(&request)).await?;
        let mut minted = self.minted();
        minted.retain(|_, minted| minted.until_ms > now);
        minted.insert(
            key,
            Minted {
                token: token.clone(),
                tenant_id: installation.tenant_id.clone(),
                until_ms: now + TOKEN_LIFETIME_MS,
            },
        );
        Ok(token)
    }

    /// After a refusal: a suspension or a change of permissions ends tokens early.
    pub(crate) fn forget_tokens(&self, tenant_id: &str) {
        self.minted().retain(|_, minted| minted.tenant_id != tenant_id);
    }

    fn minted(&self) -> MutexGuard<'_, HashMap<Purpose, Minted>> {
        self.tokens.minted.lock().expect("no holder panics")
    }
}
