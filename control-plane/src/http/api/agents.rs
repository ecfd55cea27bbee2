use checkpost_protocol::{Acknowledged, Label, RepositoryName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Narrowing};
use crate::access::Action;
use crate::agents::memory::{self, CopyLine, RevocationLine};
use crate::agents::tasks::{self, TaskRun};
use crate::agents::usage::{self, UsageLine};
use crate::error::Result;
use crate::paging::Page;

pub(crate) async fn tasks(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<TaskRun>> {
    tasks::list(call.reach(repository.as_ref()).await?, &call.paging()?).await
}

pub(crate) async fn usage(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<UsageLine>> {
    usage::list(call.reach(repository.as_ref()).await?, 0, &call.paging()?).await
}

pub(crate) async fn copies(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<CopyLine>> {
    memory::copies(call.reach(repository.as_ref()).await?, &call.paging()?).await
}

pub(crate) async fn revocations(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<RevocationLine>> {
    memory::revocations(call.reach(repository.as_ref()).await?, &call.paging()?).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Revocation {
    repository: RepositoryName,
    prefix: Label,
}

pub(crate) async fn revoke(call: Call, Revocation { repository, prefix }: Revocation) -> Result<Acknowledged> {
    let (_, repository) = call.repository(Action::Write, &repository).await?;
    memory::revoke(call.app(), &call.who, repository, &prefix).await.map(|()| Acknowledged {})
}
