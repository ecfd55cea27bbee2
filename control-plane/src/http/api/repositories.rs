use checkpost_protocol::RepositoryName;
use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Nothing};
use crate::access::Action;
use crate::error::Result;
use crate::github::probes::{self, RevisionLine};
use crate::github::{Routing, installations, routing};
use crate::http::not_found;
use crate::paging::Page;
use crate::repositories::{Repository, RepositoryLine};
use crate::runs::Vault;
use crate::runs::trends::{self, Point};

const RUNS_IN_A_LIST: usize = 24;
const RUNS_FOR_ONE: usize = 300;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Repository")]
pub(crate) struct WithHistory {
    #[serde(flatten)]
    pub(crate) line: RepositoryLine,
    /// Of its default branch, or of any ref if that has no run. The last is its latest verdict.
    pub(crate) history: Vec<Point>,
}

async fn with_history(call: &Call, repository: Repository, most_runs: usize) -> Result<WithHistory> {
    let line = repository.line();
    let Some(vault) = Vault::unless_erased(call.app(), repository).await? else {
        return Ok(WithHistory { line, history: Vec::new() });
    };
    Ok(WithHistory { line, history: trends::of(call.db(), &vault, most_runs).await? })
}

pub(crate) async fn list(call: Call, _: Nothing) -> Result<Page<WithHistory>> {
    let Page { items, next_cursor } =
        call.paging()?.ascending(call.reach(None).await?.repositories().await?, |it| it.lower_name.clone());
    Ok(Page {
        items: try_join_all(items.into_iter().map(|it| with_history(&call, it, RUNS_IN_A_LIST))).await?,
        next_cursor,
    })
}

pub(crate) async fn get(call: Call, _: Nothing) -> Result<WithHistory> {
    let name = format!("{}/{}", call.path["owner"], call.path["name"]).parse().map_err(|_| not_found())?;
    with_history(&call, call.repository(Action::Read, &name).await?.1, RUNS_FOR_ONE).await
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Setup {
    /// The server has a GitHub App.
    pub(crate) has_app: bool,
    /// It is installed on the tenant's account.
    pub(crate) is_installed: bool,
    #[serde(flatten)]
    pub(crate) repositories: Page<RepositorySetup>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct RepositorySetup {
    pub(crate) repository: String,
    pub(crate) routing: Routing,
    /// The App reaches it, and the caller may write to it.
    pub(crate) can_probe: bool,
    pub(crate) latest_probe: Option<RevisionLine>,
}

pub(crate) async fn setup(call: Call, _: Nothing) -> Result<Setup> {
    let reach = call.reach(None).await?;
    let is_installed = installations::live(call.db(), &reach.tenant.id).await?.is_some();
    let Page { items, next_cursor } = call.paging()?.ascending(reach.repositories().await?, |it| it.lower_name.clone());
    let line = async |repository: &Repository| -> Result<_> {
        Ok(RepositorySetup {
            repository: repository.name.clone(),
            routing: routing::of(&reach.tenant, repository),
            can_probe: is_installed && repository.github_id.is_some() && reach.may_write(repository),
            latest_probe: probes::list(call.app(), repository, Some(1)).await?.pop(),
        })
    };
    let mut lines = Vec::new();
    for repository in &items {
        lines.push(line(repository).await?);
    }
    Ok(Setup { has_app: call.service.github.has_app(), is_installed, repositories: Page { items: lines, next_cursor } })
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewProbe {
    repository: RepositoryName,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Probed {
    revision: i32,
}

pub(crate) async fn probe(call: Call, NewProbe { repository }: NewProbe) -> Result<Probed> {
    let (_, repository) = call.repository(Action::Write, &repository).await?;
    let tx = call.app().write().await?;
    let revision = probes::start(&tx, &call.who, &repository).await?;
    tx.commit().await.map(|()| Probed { revision })
}
