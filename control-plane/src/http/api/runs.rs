use checkpost_protocol::{Label, RepositoryName, Target, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Narrowing, Nothing};
use crate::access::Action;
use crate::artifacts;
use crate::error::Result;
use crate::paging::Page;
use crate::runs::view::{self, Findings, RunDetail, RunLine};
use crate::runs::{self, Authorized, Vault, reruns};

pub(crate) async fn list(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<RunLine>> {
    view::list(call.reach(repository.as_ref()).await?, &call.paging()?).await
}

pub(crate) async fn get(call: Call, _: Nothing) -> Result<RunDetail> {
    with_links(&call, &call.run(Action::Read).await?, Findings::Worst).await
}

pub(crate) async fn with_links(call: &Call, run: &Authorized, findings: Findings) -> Result<RunDetail> {
    let mut detail = view::detail(call.app(), run, findings).await?;
    artifacts::add_links(call.app(), &call.service.public_url, &run.run.id, &mut detail.artifacts)
        .await
        .map(|()| detail)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewRun {
    repository: RepositoryName,
    #[serde(flatten)]
    target: Target,
    /// Only a runner that has all of them may claim it.
    #[serde(default)]
    labels: Vec<Label>,
    /// Run it in safe mode, as a fork's pull request is.
    #[serde(default)]
    untrusted: bool,
}

pub(crate) async fn create(call: Call, NewRun { repository, target, labels, untrusted }: NewRun) -> Result<RunLine> {
    let trust = if untrusted { Trust::Untrusted } else { Trust::Trusted };
    let vault = Vault::of(call.app(), call.repository(Action::Write, &repository).await?.1).await?;
    let run = runs::queue(call.app(), &call.who, &vault, target, trust, &labels).await?;
    call.service.wakeups.wake(&run.tenant_id);
    view::line(&vault, &run)
}

pub(crate) async fn cancel(call: Call, _: Nothing) -> Result<RunLine> {
    let run = call.run(Action::Write).await?;
    view::line(&run.vault, &runs::cancel(call.app(), &call.who, &run).await?)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Rerun {
    /// Null if GitHub was asked to re-run the workflow, whose job will open the run.
    pub(crate) run_id: Option<String>,
}

pub(crate) async fn rerun(call: Call, _: Nothing) -> Result<Rerun> {
    let run = call.run(Action::Write).await?;
    let run_id = reruns::start(call.app(), &call.who, &run).await?;
    call.service.wakeups.wake(&run.tenant.id);
    Ok(Rerun { run_id })
}
