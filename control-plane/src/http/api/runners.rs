use checkpost_protocol::{Acknowledged, Label, RepositoryName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Nothing};
use crate::access::credentials::Issued;
use crate::access::{Action, Subject};
use crate::clock::timestamp;
use crate::error::Result;
use crate::http::not_found;
use crate::paging::Page;
use crate::runners;
use crate::runners::enrollment::{self, Invitation};
use crate::runners::view::{self, RunnerLine};

pub(crate) async fn list(call: Call, _: Nothing) -> Result<Page<RunnerLine>> {
    let tenant = call.tenant(Action::Read).await?;
    Ok(call.paging()?.descending(view::list(call.app(), &tenant.id).await?, |runner| runner.id.clone()))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewRunner {
    pub(crate) name: Label,
    /// Runs can ask for them.
    #[serde(default)]
    pub(crate) labels: Vec<Label>,
    /// With none, it serves all of the tenant's.
    #[serde(default)]
    pub(crate) repositories: Vec<RepositoryName>,
    /// Its results may become their branches' baselines.
    #[serde(default)]
    pub(crate) baseline: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Invited {
    id: Option<String>,
    pub(crate) name: Label,
    /// It works once, and is not shown again.
    token: String,
    expires_at: String,
    /// To run on the runner's machine.
    pub(crate) command: String,
}

/// A runner outlasts the token that invited it, and is given code and tasks, so this takes more than write access.
pub(crate) async fn invite(
    call: Call,
    NewRunner { name, labels, repositories: names, baseline }: NewRunner,
) -> Result<Invited> {
    let (tenant, mut repositories) = (call.tenant(Action::Administer).await?, Vec::new());
    for name in &names {
        repositories.push(call.repository(Action::Write, name).await?.1);
    }
    let invitation =
        Invitation { name: &name, labels: &labels, repositories: &repositories, writes_baselines: baseline };
    let tx = call.app().write().await?;
    let Issued { credential, secret } = enrollment::invite(&tx, &call.who, &tenant.id, invitation).await?;
    tx.commit().await?;
    let command = format!("echo {secret} | checkpost enroll --server {} --token-file -", call.service.public_url);
    Ok(Invited { id: credential.runner_id, name, token: secret, expires_at: timestamp(credential.expires_ms), command })
}

pub(crate) async fn revoke(call: Call, _: Nothing) -> Result<Acknowledged> {
    let runner = runners::get(call.db(), call.id()).await?.ok_or_else(not_found)?;
    let tenant = call.owner(Action::Read, &runner.tenant_id).await?;
    call.authorize(Action::Administer, Subject::of(&tenant, None))?;
    if runner.revoked_ms.is_none() {
        let tx = call.app().write().await?;
        runners::revoke(&tx, &call.who, &tenant.id, &runner.id).await?;
        tx.commit().await?;
    }
    Ok(Acknowledged {})
}
