//! Bearer values. Each is shown once, and stored only as its SHA-256 digest.

use std::time::Duration;

use checkpost_protocol::{ErrorCode, random_hex};
use sea_orm::sea_query::Expr;
use sea_orm::*;
use sha2::{Digest, Sha256};

use super::{Permission, Principal};
use crate::audit::{self, Event};
use crate::clock::milliseconds;
use crate::error::{Result, refuse};
use crate::lifecycle::Scope;
use crate::store::{self, Tx, stored_enum, table};
use crate::tenants::{self, Tenant};

/// For enrollment tokens and sign-in links.
pub(crate) const SINGLE_USE_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// GitHub's token for a user lasts no longer.
pub(crate) const SESSION_LIFETIME: Duration = Duration::from_secs(8 * 3600);

stored_enum!(Kind { Token = "token", Enrollment = "enroll", SignIn = "link",     Session = "session",
    /// It grants nothing by itself: GitHub is asked.
    GitHubSession = "user", });

table!(credential = "credentials" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: Option<String>,
    pub kind: super::Kind,
    pub digest: String,
    pub name: String,
    pub permission: super::Permission,
    pub repository_id: Option<String>,
    pub runner_id: Option<String>,
    pub created_ms: i64,
    pub expires_ms: i64,
    pub ended_ms: Option<i64>,
});
pub(crate) use credential::Model as Credential;
use credential::{Column, Entity};

/// What a credential is good for.
#[derive(Default)]
pub(crate) struct Grant {
    pub(crate) name: String,
    pub(crate) permission: Permission,
    /// With none, it is good for the whole deployment.
    pub(crate) tenant_id: Option<String>,
    pub(crate) repository_id: Option<String>,
    pub(crate) runner_id: Option<String>,
}

pub(crate) struct Issued {
    pub(crate) credential: Credential,
    pub(crate) secret: String,
}

impl Credential {
    pub(crate) fn is_live(&self, now: i64) -> bool {
        self.ended_ms.is_none() && now < self.expires_ms
    }

    async fn record(&self, tx: &Tx, who: &Principal, event: Event<'_>) -> Result<()> {
        audit::record(tx, &tenants::or_local(&**tx, self.tenant_id.as_deref()).await?, who, &self.id, event).await
    }
}

pub(crate) async fn issue(tx: &Tx, kind: Kind, lifetime: Duration, grant: Grant) -> Result<Issued> {
    let Grant { name, permission, tenant_id, repository_id, runner_id } = grant;
    if let Some(id) = &tenant_id {
        tenants::lock_shared(tx, id).await?.require_active()?;
    }
    // The redactor knows this prefix.
    let secret = format!("ckp_{kind}_{}", random_hex::<32>());
    let credential = Credential {
        id: tx.new_id(),
        tenant_id,
        kind,
        digest: digest(&secret),
        name,
        permission,
        repository_id,
        runner_id,
        created_ms: tx.now,
        expires_ms: tx.now + milliseconds(lifetime),
        ended_ms: None,
    };
    tx.insert(credential.clone().into_active_model()).await?;
    Ok(Issued { credential, secret })
}

/// All that is stored of a bearer value.
pub(crate) fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// Live or not.
pub(crate) async fn find(db: &impl ConnectionTrait, kind: Kind, secret: &str) -> Result<Option<Credential>> {
    Ok(store::find(db, Column::Digest, digest(secret)).await?.filter(|credential| credential.kind == kind))
}

/// True for exactly one caller, and only while the credential is live.
pub(crate) async fn use_up(tx: &Tx, credential: &Credential) -> Result<bool> {
    end(tx, Column::Id.eq(&credential.id).and(Column::ExpiresMs.gt(tx.now))).await
}

pub(crate) async fn end_invitations(tx: &Tx, tenant_id: &str, runner_id: &str) -> Result<()> {
    end(tx, Column::TenantId.eq(tenant_id).and(Column::RunnerId.eq(runner_id))).await.map(drop)
}

/// Ends all of a tenant's, or only those that are limited to one repository.
pub(crate) async fn end_all(tx: &Tx, tenant_id: &str, repository_id: Option<&str>) -> Result<()> {
    end(tx, Scope { tenant_id, repository_id }.rows()).await.map(drop)
}

async fn end(tx: &Tx, which: Expr) -> Result<bool> {
    let ending = Entity::update_many().col_expr(Column::EndedMs, Expr::value(tx.now)).filter(Column::EndedMs.is_null());
    Ok(ending.filter(which).exec(&**tx).await?.rows_affected > 0)
}

pub(crate) async fn create_token(tx: &Tx, lifetime: Duration, grant: Grant) -> Result<Issued> {
    let event = Event::TokenCreated { permission: grant.permission, is_operators: grant.tenant_id.is_none() };
    let issued = issue(tx, Kind::Token, lifetime, grant).await?;
    issued.credential.record(tx, &Principal::Operator, event).await.map(|()| issued)
}

/// A name ends every token that has it.
pub(crate) async fn revoke_token(tx: &Tx, tenant: &Tenant, id_or_name: &str) -> Result<()> {
    let mut named = tokens(&**tx, tenant).await?;
    named.retain(|token| token.id == id_or_name || token.name == id_or_name);
    for token in &named {
        if end(tx, Column::Id.eq(&token.id)).await? {
            token.record(tx, &Principal::Operator, Event::TokenRevoked).await?;
        }
    }
    named
        .first()
        .map(drop)
        .ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such token: `token list` shows them"))
}

pub(crate) async fn tokens(db: &impl ConnectionTrait, tenant: &Tenant) -> Result<Vec<Credential>> {
    let tokens = Entity::find().filter(tenant.rows_with_deployments()).filter(Column::Kind.eq(Kind::Token));
    Ok(tokens.order_by_asc(Column::Id).all(db).await?)
}

/// The link's path, below the server's public URL.
pub(crate) async fn create_sign_in_link(tx: &Tx, grant: Grant, run_id: Option<&str>) -> Result<String> {
    let event = Event::SignInLinkCreated { permission: grant.permission, is_operators: grant.tenant_id.is_none() };
    let Issued { credential, secret } = issue(tx, Kind::SignIn, SINGLE_USE_LIFETIME, grant).await?;
    credential.record(tx, &Principal::Operator, event).await?;
    Ok(format!("/sign-in/{secret}{}", run_id.map(|id| format!("?run={id}")).unwrap_or_default()))
}

/// Trades a sign-in link for a session's secret.
pub(crate) async fn start_session(tx: &Tx, link: Credential) -> Result<Option<String>> {
    if let Some(tenant_id) = &link.tenant_id {
        crate::tenants::lock_shared(tx, tenant_id).await?;
    }
    if !use_up(tx, &link).await? {
        return Ok(None);
    }
    let who = Principal::holding(&link);
    let Credential { tenant_id, repository_id, permission, .. } = link;
    let grant = Grant { tenant_id, repository_id, permission, ..Grant::default() };
    let Issued { credential, secret } = issue(tx, Kind::Session, SESSION_LIFETIME, grant).await?;
    credential.record(tx, &who, Event::SessionStarted).await.map(|()| Some(secret))
}

/// For a restored database, which has forgotten who signed out.
pub(crate) async fn end_sessions(tx: &Tx) -> Result<()> {
    end(tx, Column::Kind.ne(Kind::Token)).await.map(drop)
}
