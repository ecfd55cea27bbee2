//! People who sign in with GitHub. Their token is only ever in their own cookie, sealed, and GitHub is asked again every
//! few minutes what it reaches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use checkpost_github::{Api, GitHubError, Method};
use checkpost_protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{GitHub, encoded, installations};
use crate::access::credentials::{self, Credential, Grant, Issued, Kind, SESSION_LIFETIME};
use crate::access::{GitHubUser, Grants, Member, Permission, Principal};
use crate::audit::{self, Event};
use crate::clock::MINUTE_MS;
use crate::error::{Error, Result, refuse};
use crate::sealing::OwnKey;
use crate::service::Service;
use crate::{repositories, tenants};

const RECHECK_MS: i64 = 5 * MINUTE_MS;
/// Before a change, GitHub's word must be newer.
const RECHECK_FOR_CHANGE_MS: i64 = 10_000;

/// What GitHub last said, and when, by session.
#[derive(Default)]
pub(crate) struct Checked(Mutex<HashMap<String, (i64, Arc<Member>)>>);

#[derive(Serialize, Deserialize)]
struct InCookie {
    user: GitHubUser,
    token: String,
}

/// PKCE's challenge. It also serves as `state`, because only the browser that started has the verifier.
pub(crate) fn challenge(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

impl GitHub {
    pub(crate) fn has_sign_in(&self) -> bool {
        self.has_app() && self.credentials.client_secret.is_some()
    }

    fn client_secret(&self) -> Result<&str> {
        let secret = self.credentials.client_secret.as_deref().filter(|_| self.has_app());
        secret.ok_or_else(|| refuse(ErrorCode::NotFound, "this server has no GitHub sign-in"))
    }

    pub(crate) async fn sign_in_url(&self, verifier: &str) -> Result<String> {
        self.client_secret()?;
        let (client_id, challenge) = (encoded(&self.profile().await?.client_id), challenge(verifier));
        let query =
            format!("client_id={client_id}&state={challenge}&code_challenge={challenge}&code_challenge_method=S256");
        Ok(self.host.github_url.join(&format!("/login/oauth/authorize?{query}")))
    }

    /// `None` if GitHub does not take the code.
    async fn exchange(&self, code: &str, verifier: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Exchanged {
            access_token: Option<String>,
        }

        let (secret, id) = (self.client_secret()?, &self.profile().await?.client_id);
        let request = json!({"client_id": id, "client_secret": secret, "code": code, "code_verifier": verifier});
        let exchange = self.http.request(Method::POST, self.host.github_url.join("/login/oauth/access_token"));
        let exchanged = async {
            exchange.header("accept", "application/json").json(&request).send().await?.json::<Exchanged>().await
        };
        Ok(exchanged.await.context("GitHub did not answer the sign-in")?.access_token)
    }
}

/// The value of the session's cookie: its secret, a dot, and the sealed token.
pub(crate) async fn start_session(service: &Service, code: &str, verifier: &str) -> Result<Option<String>> {
    let Service { app, github, .. } = service;
    let Some(token) = github.exchange(code, verifier).await? else { return Ok(None) };
    let in_cookie = InCookie { user: github.api(Some(&token))?.get("/user").await?, token };
    let (member, key) = (Arc::new(ask(service, &in_cookie).await?), app.keys.get(OwnKey::Cookies.id()).await?);
    let tx = app.write().await?;
    let Issued { credential, secret } =
        credentials::issue(&tx, Kind::GitHubSession, SESSION_LIFETIME, Grant::default()).await?;
    for tenant in tenants::with_ids(&*tx, member.tenants.keys()).await?.iter().filter(|it| it.is_active()) {
        audit::record(&tx, &tenant.id, &Principal::Member(Arc::clone(&member)), &credential.id, Event::SessionStarted)
            .await?;
    }
    tx.commit().await?;
    remember(service, &credential, &member);
    Ok(Some(format!("{secret}.{}", URL_SAFE_NO_PAD.encode(key.seal(&credential.id, &in_cookie)))))
}

/// `None` if GitHub no longer takes the token. If it does not answer, nothing is granted.
pub(crate) async fn resume(
    service: &Service,
    session: &Credential,
    sealed: &str,
    is_for_change: bool,
) -> Result<Option<Principal>> {
    let oldest_ms = service.app.clock.now_ms() - if is_for_change { RECHECK_FOR_CHANGE_MS } else { RECHECK_MS };
    let known = service.github.checked.0.lock().expect("no holder panics").get(&session.id).cloned();
    if let Some((_, member)) = known.filter(|(at_ms, _)| *at_ms > oldest_ms) {
        return Ok(Some(Principal::Member(member)));
    }
    let key = service.app.keys.get(OwnKey::Cookies.id()).await?;
    let Ok(in_cookie) = key.open(&session.id, &URL_SAFE_NO_PAD.decode(sealed).unwrap_or_default()) else {
        return Ok(None);
    };
    let member = match ask(service, &in_cookie).await {
        Err(Error::GitHub(GitHubError::Refused { status: 401, .. })) => {
            let tx = service.app.write().await?;
            credentials::use_up(&tx, session).await?;
            return tx.commit().await.map(|()| None);
        }
        member => Arc::new(member?),
    };
    remember(service, session, &member);
    Ok(Some(Principal::Member(member)))
}

fn remember(service: &Service, session: &Credential, member: &Arc<Member>) {
    let (mut checked, now) = (service.github.checked.0.lock().expect("no holder panics"), service.app.clock.now_ms());
    checked.retain(|_, (at_ms, _)| now - *at_ms < RECHECK_MS);
    checked.insert(session.id.clone(), (now, Arc::clone(member)));
}

async fn ask(service: &Service, InCookie { user, token }: &InCookie) -> Result<Member> {
    #[derive(Deserialize)]
    struct Installation {
        id: i64,
        account: Option<Account>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Account {
        login: String,
    }

    let (db, api) = (&service.app.store.reader, service.github.api(Some(token))?);
    let mut member =
        Member { actor: format!("github:{}", user.id), github_user: Some(user.clone()), ..Member::default() };
    for Installation { id, account } in api.list("/user/installations", Some("installations")).await? {
        let Some(known) = installations::find(db, id).await?.filter(|it| !it.is_deleted) else { continue };
        let tenant = tenants::get(db, &known.tenant_id).await?;
        let Some(account_id) = tenant.github_id.filter(|_| tenant.is_active()) else { continue };
        let mut grants = Grants::default();
        if account_id == user.id || is_owner(&api, &account.unwrap_or_default().login, account_id).await? {
            grants.whole = Some(Permission::Admin);
        } else {
            let reached = reached(&api, id).await?;
            let own = repositories::list(db, &tenant.id)
                .await?
                .into_iter()
                .filter(|it| it.github_owner_id == Some(account_id));
            grants.repositories.extend(own.filter_map(|it| Some((it.id, *reached.get(&it.github_id?)?))));
        }
        if grants.whole.is_some() || !grants.repositories.is_empty() {
            member.tenants.insert(tenant.id, grants);
        }
    }
    Ok(member)
}

/// GitHub hides from a user what they may not see, and from the App what it was not granted.
fn unless_hidden<T>(answer: checkpost_github::Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if matches!(error.status(), Some(403 | 404)) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

async fn is_owner(api: &Api, login: &str, organization_id: i64) -> Result<bool> {
    let membership =
        unless_hidden(api.get::<serde_json::Value>(&format!("/user/memberships/orgs/{}", encoded(login))).await)?;
    Ok(membership.is_some_and(|it| {
        it["state"] == "active" && it["role"] == "admin" && it["organization"]["id"] == organization_id
    }))
}

/// By GitHub's id for the repository.
async fn reached(api: &Api, installation_id: i64) -> Result<HashMap<i64, Permission>> {
    #[derive(Deserialize)]
    struct Repository {
        id: i64,
        #[serde(default)]
        permissions: HashMap<String, bool>,
    }

    let path = format!("/user/installations/{installation_id}/repositories");
    let listed = unless_hidden(api.list::<Repository>(&path, Some("repositories")).await)?.into_iter().flatten();
    let permission =
        |it: &Repository| if it.permissions.get("push") == Some(&true) { Permission::Write } else { Permission::Read };
    Ok(listed.map(|it| (it.id, permission(&it))).collect())
}
