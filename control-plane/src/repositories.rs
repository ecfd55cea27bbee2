use checkpost_protocol::{ErrorCode, GitRef, GitUrl, RepositoryName};
use sea_orm::*;

use crate::access::{self, Action, Principal};
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Error, Result, refuse};
use crate::store::{Tx, table};
use crate::tenants::Tenant;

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
    pub created_ms: i64,
});
pub(crate) use repository::Model as Repository;
use repository::{Column, Entity};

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
    let existing = by_name(&app.store.reader, &tenant.id, name).await?;
    let key_id = match existing {
        Some(repository) => repository.key_id,
        None => app.keys.create(&app.clock).await?,
    };
    let tx = app.write().await?;
    let fresh = Repository {
        id: tx.new_id(),
        tenant_id: tenant.id.clone(),
        name: name.to_string(),
        lower_name: name.to_ascii_lowercase(),
        git_url: None,
        default_branch: "main".into(),
        key_id,
        github_id: None,
        github_owner_id: None,
        created_ms: tx.now,
    };
    let is_new = tx.insert_if_new(fresh.into_active_model()).await?;
    let before = by_name(&*tx, &tenant.id, name).await?.ok_or_else(|| unknown(name))?;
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
    if is_new || repository != before {
        repository.clone().into_active_model().reset_all().update(&*tx).await?;
        let event = if is_new { Event::RepositoryAdded } else { Event::RepositoryChanged };
        audit::record(&tx, &tenant.id, &Principal::Operator, &repository.id, event).await?;
    }
    tx.commit().await?;
    Ok(repository)
}

/// One that `who` may not use is refused just as one that does not exist.
pub(crate) async fn named(
    db: &impl ConnectionTrait,
    who: &Principal,
    action: Action,
    tenant_id: &str,
    name: &RepositoryName,
) -> Result<Repository> {
    let repository = by_name(db, tenant_id, name).await?.ok_or_else(|| unknown(name))?;
    access::authorize(who, action, tenant_id, &repository.id).map_err(|denial| denial.into_error(unknown(name)))?;
    Ok(repository)
}

fn unknown(name: &RepositoryName) -> Error {
    let detail =
        format!("the repository {name} is not known, or not in reach: `checkpost-server repo add` registers one");
    refuse(ErrorCode::NotFound, detail)
}

async fn by_name(db: &impl ConnectionTrait, tenant_id: &str, name: &str) -> Result<Option<Repository>> {
    let same_name = Column::LowerName.eq(name.to_ascii_lowercase());
    Ok(Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(same_name).one(db).await?)
}

pub(crate) async fn on_github(db: &impl ConnectionTrait, ids: GitHubIds) -> Result<Option<Repository>> {
    Ok(Entity::find()
        .filter(Column::GithubId.eq(ids.repository))
        .filter(Column::GithubOwnerId.eq(ids.owner))
        .one(db)
        .await?)
}

pub(crate) async fn get(db: &impl ConnectionTrait, id: &str) -> Result<Repository> {
    Ok(Entity::find_by_id(id).one(db).await?.ok_or(DbErr::RecordNotFound(id.into()))?)
}

/// Takes turns with others who number its runs or move its baselines, and not with those who only refer to it.
pub(crate) async fn lock(tx: &Tx, repository: &Repository) -> Result<()> {
    Entity::find_by_id(&repository.id).lock(sea_query::LockType::NoKeyUpdate).one(&**tx).await?;
    Ok(())
}

pub(crate) async fn list(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Repository>> {
    Ok(Entity::find().filter(Column::TenantId.eq(tenant_id)).order_by_asc(Column::LowerName).all(db).await?)
}
