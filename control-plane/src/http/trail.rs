//! Audits reads and refusals. Writes are audited by what they change.

use std::collections::HashSet;
use std::sync::Mutex;

use super::call::Call;
use super::visitors::Visitor;
use crate::access::credentials::Credential;
use crate::access::{Action, Principal, Subject};
use crate::audit::{self, Event};
use crate::clock::MINUTE_MS;
use crate::error::Result;
use crate::service::Service;
use crate::tenants;

/// The minute, and what was recorded in it of the kinds that are recorded only once a minute.
#[derive(Default)]
pub(crate) struct Recorded(Mutex<(i64, HashSet<String>)>);

fn is_first_this_minute(service: &Service, key: String) -> bool {
    let (mut recorded, minute) =
        (service.recorded.0.lock().expect("no holder panics"), service.app.clock.now_ms() / MINUTE_MS);
    if recorded.0 != minute {
        *recorded = (minute, HashSet::new());
    }
    recorded.1.insert(key)
}

async fn record(
    service: &Service,
    tenant_id: Option<&str>,
    who: &Principal,
    subject: &str,
    event: Event<'_>,
) -> Result<()> {
    let tenant_id = tenants::or_local(&service.app.store.reader, tenant_id).await?;
    audit::record_alone(&service.app, &tenant_id, who, subject, event).await
}

/// All strangers count as one, and so does each dead token, so that they cannot fill the disk.
pub(super) async fn refused_stranger(
    service: &Service,
    dead: Option<&Credential>,
    route: &str,
    status: u16,
) -> Result<()> {
    let subject = dead.map_or("stranger", |it| &it.id);
    if !is_first_this_minute(service, subject.into()) {
        return Ok(());
    }
    let tenant_id = dead.and_then(|it| it.tenant_id.as_deref());
    record(service, tenant_id, &Principal::Stranger, subject, Event::ApiRefused { route, status }).await
}

pub(super) async fn refused(service: &Service, visitor: &Visitor, route: &str, status: u16) -> Result<()> {
    let Visitor { who, credential } = visitor;
    if !matches!(status, 401 | 403 | 404 | 429) {
        return Ok(());
    } else if who.member().is_none() {
        return refused_stranger(service, credential.as_ref(), route, status).await;
    }
    // Anyone can sign in with GitHub, and nothing slows whoever is already over the limit.
    if (status == 429 || who.github_user().is_some()) && !is_first_this_minute(service, who.to_string()) {
        return Ok(());
    }
    let (tenant_id, subject) = credential.as_ref().map_or((None, "open"), |it| (it.tenant_id.as_deref(), &it.id));
    record(service, tenant_id, who, subject, Event::ApiRefused { route, status }).await
}

/// A page may reload itself, so each viewer's read of it is recorded once a minute.
pub(super) async fn read(call: &Call, route: &str, is_page: bool) -> Result<()> {
    let Call { service, who, .. } = call;
    let (tenant, subject) = call.touched().map_or((None, "deployment"), |(tenant, subject)| (Some(tenant), subject));
    let is_of_members_data = tenant.is_some_and(|tenant| who.may(Action::List, Subject::of(tenant, None)));
    if is_page && !(is_of_members_data && is_first_this_minute(service, format!("{who} {route} {subject}"))) {
        return Ok(());
    }
    record(service, tenant.map(|it| it.id.as_str()), who, subject, Event::ApiRead { route }).await
}
