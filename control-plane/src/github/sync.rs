//! Brings an installation in line with what GitHub says now, whatever order its events came in.

use std::collections::HashSet;

use serde::Deserialize;

use super::accounts::{Accounts, Source};
use super::installations;
use super::payloads::{Account, RepositoryFacts};
use super::tokens::Role;
use crate::error::Result;
use crate::service::Service;
use crate::{repositories, tenants};

/// For one transaction.
const REPOSITORIES_AT_ONCE: usize = 50;

#[derive(Deserialize)]
struct Current {
    account: Account,
    suspended_at: Option<String>,
}

pub(crate) async fn run(service: &Service, installation_id: i64) -> Result<()> {
    let Service { app, github, .. } = service;
    let started_ms = app.clock.now_ms();
    let Some(installation) = installations::find(&app.store.reader, installation_id).await?.filter(|it| !it.is_deleted)
    else {
        return Ok(());
    };
    let current: Current = match github.as_app()?.get(&format!("/app/installations/{installation_id}")).await {
        // Nothing is erased on the word of a 404. The delivery of its deletion will come, or be caught up on.
        Err(error) if error.status() == Some(404) => return Ok(()),
        current => current?,
    };
    let tx = app.write().await?;
    let (accounts, mut tenant) =
        (Accounts { service, tx: &tx, sender_id: None }, tenants::lock(&tx, &installation.tenant_id).await?);
    accounts.suspend(&mut tenant, current.suspended_at.is_some()).await?;
    accounts.rename(&mut tenant, &current.account).await?;
    tx.commit().await?;
    if !tenant.is_active() {
        return Ok(());
    }

    let api = github.api(Some(&github.token(&installation, None, Role::ListRepositories, started_ms).await?))?;
    let listed: Vec<RepositoryFacts> = api.list("/installation/repositories", Some("repositories")).await?;
    for some in listed.chunks(REPOSITORIES_AT_ONCE) {
        let tx = app.write().await?;
        let tenant = tenants::lock(&tx, &tenant.id).await?;
        for facts in some.iter().filter(|_| tenant.is_active()) {
            Accounts { service, tx: &tx, sender_id: None }.see(&tenant, facts, Source::Listing).await?;
        }
        tx.commit().await?;
    }
    let listed: HashSet<_> = listed.iter().map(|facts| facts.id).collect();
    let known = repositories::list(&app.store.reader, &tenant.id).await?.into_iter();
    let unlisted = known
        .filter(|it| it.removed_ms.is_none() && it.created_ms <= started_ms)
        .filter_map(|it| it.github_id)
        .filter(|id| !listed.contains(id));
    for id in unlisted.collect::<Vec<_>>() {
        let tx = app.write().await?;
        Accounts { service, tx: &tx, sender_id: None }.remove(tenant.github_id, id).await?;
        tx.commit().await?;
    }
    Ok(())
}
