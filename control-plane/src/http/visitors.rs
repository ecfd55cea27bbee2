//! Who sent a request: by its token, by its cookie, or in open mode by where it came from.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite};

use crate::access::credentials::{self, Credential, Kind};
use crate::access::{Member, Permission, Principal};
use crate::error::Result;
use crate::github::users;
use crate::service::Service;
use crate::tenants;

pub(super) const SESSION_COOKIE: &str = "checkpost_session";

pub(super) struct Visitor {
    pub(super) who: Principal,
    /// What was shown, live or not.
    pub(super) credential: Option<Credential>,
}

impl Visitor {
    /// Whose rate limit it spends: its tenant's if it has one, and else its own.
    pub(super) fn account(&self) -> String {
        self.credential.as_ref().and_then(|it| it.tenant_id.clone()).unwrap_or_else(|| self.who.to_string())
    }

    async fn holding(service: &Service, kind: Kind, secret: &str) -> Result<Self> {
        let db = &service.app.store.reader;
        let credential = credentials::find(db, kind, secret).await?;
        let mut live = credential.as_ref().filter(|it| it.is_live(service.app.clock.now_ms()));
        if let Some(id) = live.and_then(|it| it.tenant_id.as_ref())
            && !tenants::get(db, id).await?.is_active()
        {
            live = None;
        }
        Ok(Self { who: live.map_or(Principal::Stranger, Principal::holding), credential })
    }

    fn empty_handed(service: &Service, headers: &HeaderMap) -> Self {
        let operator = || Member { actor: "open".into(), deployment: Some(Permission::Admin), ..Member::default() };
        let is_operator =
            service.is_open && is_on_this_machine(service, headers) && !is_from_another_site(service, headers);
        Self {
            who: if is_operator { Principal::Member(operator().into()) } else { Principal::Stranger },
            credential: None,
        }
    }
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The server has only a loopback address, and neither a proxy nor another site's name for that address led to it.
pub(super) fn is_on_this_machine(service: &Service, headers: &HeaderMap) -> bool {
    let host = text(headers, header::HOST).unwrap_or_default();
    service.is_loopback_only
        && format!("http://{host}").parse::<checkpost_protocol::ServerUrl>().is_ok()
        && !["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"]
            .iter()
            .any(|name| headers.contains_key(*name))
}

/// Whether a browser says that one of this server's own pages sent it.
pub(super) fn is_from_own_page(service: &Service, headers: &HeaderMap) -> bool {
    match text(headers, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => text(headers, header::ORIGIN)
            .is_some_and(|origin| format!("{origin}{}", service.public_url.prefix()) == service.public_url.to_string()),
    }
}

fn is_from_another_site(service: &Service, headers: &HeaderMap) -> bool {
    headers.contains_key(header::ORIGIN) && !is_from_own_page(service, headers)
}

pub(super) async fn by_token(service: &Service, headers: &HeaderMap) -> Result<Visitor> {
    match text(headers, header::AUTHORIZATION).and_then(|it| it.split_once(' ')) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
            Visitor::holding(service, Kind::Token, secret.trim()).await
        }
        _ => Ok(Visitor::empty_handed(service, headers)),
    }
}

/// With no cookie, a token will do.
pub(super) async fn by_cookie(service: &Service, headers: &HeaderMap, is_for_change: bool) -> Result<Visitor> {
    let value = cookie_in(service, headers, SESSION_COOKIE).filter(|_| !service.is_open);
    let Some(value) = value else { return by_token(service, headers).await };
    let Some((secret, sealed)) = value.split_once('.') else {
        return Visitor::holding(service, Kind::Session, &value).await;
    };
    let credential = credentials::find(&service.app.store.reader, Kind::GitHubSession, secret).await?;
    let who = match credential.as_ref().filter(|it| it.is_live(service.app.clock.now_ms())) {
        Some(session) => users::resume(service, session, sealed, is_for_change).await?,
        None => None,
    };
    Ok(Visitor { who: who.unwrap_or(Principal::Stranger), credential })
}

/// The prefixes keep other hosts and plain HTTP from setting it.
fn cookie_name(service: &Service, name: &str) -> String {
    match (service.public_url.is_https(), service.public_url.prefix()) {
        (true, "") => format!("__Host-{name}"),
        (true, _) => format!("__Secure-{name}"),
        (false, _) => name.into(),
    }
}

pub(super) fn cookie_in(service: &Service, headers: &HeaderMap, name: &str) -> Option<String> {
    let (lines, name) =
        (headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok()), cookie_name(service, name));
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

/// No script can read it.
pub(super) fn set_cookie(service: &Service, name: &str, value: &str, lifetime: Duration) -> [(HeaderName, String); 1] {
    let cookie = Cookie::build((cookie_name(service, name), value))
        .path(format!("{}/", service.public_url.prefix()))
        .http_only(true)
        .secure(service.public_url.is_https())
        .same_site(SameSite::Lax)
        .max_age(lifetime.try_into().unwrap_or_default());
    [(header::SET_COOKIE, cookie.to_string())]
}
