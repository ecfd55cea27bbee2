//! Audits the API's reads and refusals. Its writes are audited by what they change.

use std::collections::HashMap;
use std::sync::Mutex;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;

use super::{Shared, api};
use crate::access::Principal;
use crate::access::credentials::{self, Kind};
use crate::audit::{self, Event};
use crate::clock::MINUTE_MS;
use crate::error::Result;
use crate::tenants;

/// When each token's last refusal was recorded. All strangers count as one, so that they cannot fill the disk.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<HashMap<String, i64>>);

impl Refusals {
    fn is_first_this_minute(&self, token_id: &str, now: i64) -> bool {
        let mut recorded = self.0.lock().expect("no holder panics");
        recorded.retain(|_, time| now - *time < MINUTE_MS);
        !recorded.contains_key(token_id) && recorded.insert(token_id.into(), now).is_none()
    }
}

pub(super) async fn record(
    State(service): Shared,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (app, is_read) = (&service.app, request.method() == Method::GET);
    let token =
        credentials::find(&app.store.reader, Kind::Token, api::bearer(request.headers()).unwrap_or_default()).await?;
    let (response, route) = (next.run(request).await, route.as_str());
    let subject = token.as_ref().map_or("stranger".into(), |token| token.id.clone());
    let event = match response.status().as_u16() {
        200 if is_read => Event::ApiRead { route },
        status @ (401 | 403 | 404) if service.refusals.is_first_this_minute(&subject, app.clock.now_ms()) => {
            Event::ApiRefused { route, status }
        }
        _ => return Ok(response),
    };
    let (tenant_id, who) = match token {
        Some(token) => (token.tenant_id.clone(), Principal::Bearer(token)),
        None => (tenants::named(&app.store.reader, tenants::LOCAL).await?.id, Principal::System),
    };
    audit::record_alone(app, &tenant_id, &who, &subject, event).await.map(|()| response)
}
