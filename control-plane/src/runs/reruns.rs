//! Checks the same commit, ref and suite again, with the trust that it had.

use checkpost_protocol::ErrorCode;

use super::{Authorized, Origin, Run};
use crate::access::Principal;
use crate::app::App;
use crate::audit::{self, Event};
use crate::error::{Result, refuse};
use crate::github::inbox::Outcome;
use crate::github::routing;

pub(super) fn obstacle(run: &Run) -> Option<&'static str> {
    match run.origin {
        _ if !run.is_over() => Some("the run has not ended: cancel it first"),
        Origin::Task => Some("this is an agent's task: ask the agent again on GitHub"),
        Origin::Opened if !run.has_check_run => {
            Some("this result was uploaded from where the code is: run the check there again")
        }
        _ => None,
    }
}

/// The new run's id, unless it is a workflow on GitHub that makes it.
pub(crate) async fn start(app: &App, who: &Principal, authorized: &Authorized) -> Result<Option<String>> {
    let Authorized { run, vault, .. } = authorized;
    if let Some(why) = obstacle(run) {
        return Err(refuse(ErrorCode::Conflict, why));
    }
    let (db, target) = (&app.store.reader, vault.target(run)?);
    if let Some(latest) = super::latest_of(db, vault, &target).await?.filter(|latest| !latest.is_over()) {
        return Ok(Some(latest.id));
    }
    if !run.has_check_run {
        let labels = super::labels(db, &run.id).await?;
        return Ok(Some(super::queue(app, who, vault, target, run.trust(), &labels).await?.id));
    }
    let tx = app.write().await?;
    let id = match routing::rerun(&tx, who, authorized).await? {
        Outcome::Run(id) => Some(id),
        Outcome::Applied => None,
        Outcome::Ignored(_) => {
            return Err(refuse(
                ErrorCode::Conflict,
                "the repository's routing starts no run now: see `checkpost-server github routing`",
            ));
        }
    };
    audit::record(&tx, &run.tenant_id, who, &run.id, Event::RerunRequested).await?;
    tx.commit().await.map(|()| id)
}
