use std::collections::BTreeSet;

use checkpost_protocol::{ErrorCode, GitRef, GitUrl, RepositoryName};
use schemars::JsonSchema;
use sea_orm::sea_query::LockType;
use sea_orm::*;
use serde::Serialize;

use crate::access::{self, Action, Principal, Subject};
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Error, Result, refuse};
use crate::store::{self, Tx, table};
use crate::tenants::{self, Tenant};

table!(repository = "repositories" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub name: String,
    pub lower_name: String,
    pub git_url: Option<String>,
    pub default_branch: String,
    pub key_id: String,
    pub github_id: Option<i64>,
    pub github_owner_id: Option<i64>,
    pub is_public: bool,
    pub routing: Option<crate::github::Routing>,
    pub removed_ms: Option<i64>,
    pub created_ms: i64,
});
pub(crate) use repository::Model as Repository;
use repository::{Column, Entity};

#[derive(Serialize, JsonSchema)]
pub(crate) struct RepositoryLine {
    pub(crate) id: String,
    pub(crate) name: String,
    git_url: Option<String>,
    pub(crate) default_branch: String,
    github_id: Option<i64>,
    github_owner_id: Option<i64>,
    pub(crate) public: bool,
    routing: Option<crate::github::Routing>,
    pub(crate) removed: bool,
}

impl Repository {
    pub(crate) fn line(&self) -> RepositoryLine {
        let Self { id, name, git_url, default_branch, github_id, github_owner_id, is_public, routing, .. } =
            self.clone();
        let removed = self.removed_ms.is_some();
        RepositoryLine {
            id,
            name,
            git_url,
            default_branch,
            github_id,
            github_owner_id,
            public: is_public,
            routing,
            removed,
        }
    }
}

/// GitHub's numbers for a repository and for its owner. Unlike their names, they are never given to another.
#[derive(Clone, Copy)]
pub(crate) struct GitHubIds {
    pub(crate) repository: i64,
    pub(crate) owner: i64,
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) git_url: Option<GitUrl>,
    pub(crate) default_branch: Option<GitRef>,
    pub(crate) github: Option<GitHubIds>,
}

/// Adding one that exists changes the settings that are given, and nothing else.
pub(crate) async fn add(
    app: &App,
    tenant: &Tenant,
    name: &RepositoryName,
    Settings { git_url, default_branch, github }: Settings,
) -> Result<Repository> {
    let tx = app.write().await?;
    tenants::lock(&tx, &tenant.id).await?.require_active()?;
    let before = match by_name(&*tx, &tenant.id, name).await? {
        Some(repository) => lock(&tx, &repository.id).await?,
        None => create(app, &tx, &Principal::Operator, tenant, name).await?,
    };
    let mut repository = before.clone();
    repository.git_url = git_url.as_ref().map(ToString::to_string).or(repository.git_url);
    repository.default_branch =
        default_branch.as_ref().and_then(GitRef::branch).map_or(repository.default_branch, String::from);
    if let Some(ids) = github {
        if on_github(&*tx, ids).await?.is_some_and(|other| other.id != repository.id) {
            return Err(refuse(ErrorCode::Conflict, "another repository is registered with these GitHub ids"));
        }
        (repository.github_id, repository.github_owner_id) = (Some(ids.repository), Some(ids.owner));
    }
    if repository != before {
        save(&tx, &repository).await?;
        if before.created_ms < tx.now {
            audit::record(&tx, &tenant.id, &Principal::Operator, &repository.id, Event::RepositoryChanged).await?;
        }
    }
    tx.commit().await?;
    Ok(repository)
}

/// The caller has locked the tenant.
pub(crate) async fn create(
    app: &App,
    tx: &Tx,
    who: &Principal,
    tenant: &Tenant,
    name: &RepositoryName,
) -> Result<Repository> {
    let mut repository = Repository {
        id: tx.new_id(),
        tenant_id: tenant.id.clone(),
        name: String::new(),
        lower_name: String::new(),
        git_url: None,
        default_branch: "main".into(),
        key_id: app.keys.create(&app.clock).await?,
        github_id: None,
        github_owner_id: None,
        is_public: false,
        routing: None,
        removed_ms: None,
        created_ms: tx.now,
    };
    give_name(tx, &mut repository, name).await?;
    tx.insert(repository.clone().into_active_model()).await?;
    audit::record(tx, &tenant.id, who, &repository.id, Event::RepositoryAdded).await?;
    Ok(repository)
}

/// One that `who` may not use is refused just as one that does not exist.
pub(crate) async fn named(
    db: &impl ConnectionTrait,
    who: &Principal,
    action: Action,
    tenant: &Tenant,
    name: &RepositoryName,
) -> Result<Repository> {
    let repository = by_name(db, &tenant.id, name).await?.ok_or_else(|| unknown(name))?;
    access::authorize(who, action, Subject::of(tenant, Some(&repository)))
        .map_err(|denial| denial.into_error(unknown(name)))?;
    Ok(repository)
}

fn unknown(name: &RepositoryName) -> Error {
    let detail =
        format!("the repository {name} is not known, or not in reach: `checkpost-server repo add` registers one");
    refuse(ErrorCode::NotFound, detail)
}

pub(crate) async fn by_name(db: &impl ConnectionTrait, tenant_id: &str, name: &str) -> Result<Option<Repository>> {
    let same_name = Column::LowerName.eq(name.to_ascii_lowercase());
    Ok(Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(same_name).one(db).await?)
}

pub(crate) async fn on_github(db: &impl ConnectionTrait, ids: GitHubIds) -> Result<Option<Repository>> {
    let same = || Entity::find().filter(Column::GithubId.eq(ids.repository).and(Column::GithubOwnerId.eq(ids.owner)));
    store::first(db, store::invariant(db, [ids.repository.into(), ids.owner.into()], same)).await
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Repository> {
    Ok(store::find(db, Column::Id, id).await?.ok_or(DbErr::RecordNotFound(id.into()))?)
}

pub(crate) async fn with_ids(db: &impl ConnectionTrait, ids: BTreeSet<&String>) -> Result<Vec<Repository>> {
    let mut found = Vec::new();
    for some in Vec::from_iter(ids).chunks(1000) {
        found.extend(Entity::find().filter(Column::Id.is_in(some.iter().copied())).all(db).await?);
    }
    Ok(found)
}

pub(crate) async fn save(tx: &Tx, repository: &Repository) -> Result<()> {
    tx.save(repository.clone().into_active_model()).await
}

/// Frees a name that GitHub has given to `repository`. Its last holder keeps its history, under its id.
pub(crate) async fn give_name(tx: &Tx, repository: &mut Repository, name: &RepositoryName) -> Result<()> {
    if let Some(holder) = by_name(&**tx, &repository.tenant_id, name).await?.filter(|it| it.id != repository.id) {
        let name = format!("former/{}", holder.id);
        save(tx, &Repository { lower_name: name.clone(), name, ..holder }).await?;
    }
    (repository.name, repository.lower_name) = (name.to_string(), name.to_ascii_lowercase());
    Ok(())
}

/// Takes turns with others who number its runs or move its baselines, and not with those who only refer to it.
pub(crate) async fn lock(tx: &Tx, id: &str) -> Result<Repository> {
    tx.lock(LockType::NoKeyUpdate, Column::Id, id).await
}

pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Repository>> {
    Ok(Entity::find().filter(Column::TenantId.eq(tenant_id)).order_by_asc(Column::LowerName).all(db).await?)
}
