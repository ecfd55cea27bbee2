//! Bearer values. Each is shown once, and stored only as its SHA-256 digest.

use std::time::Duration;

use checkpost_protocol::{ErrorCode, random_hex};
use sea_orm::sea_query::Expr;
use sea_orm::*;
use sha2::{Digest, Sha256};

use super::Principal;
use crate::audit::{self, Event};
use crate::clock::milliseconds;
use crate::error::{Result, refuse};
use crate::store::{Tx, stored_enum, table};
use crate::tenants;

/// For enrollment tokens and sign-in links.
pub(crate) const SINGLE_USE_LIFETIME: Duration = Duration::from_secs(15 * 60);
pub(crate) const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

stored_enum!(Kind { Token = "token", Enrollment = "enroll", SignIn = "link", Session = "session", });

table!(credential = "credentials" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub kind: super::Kind,
    pub digest: String,
    pub name: String,
    pub may_write: bool,
    pub repository_id: Option<String>,
    pub runner_id: Option<String>,
    pub created_ms: i64,
    pub expires_ms: i64,
    pub ended_ms: Option<i64>,
});
pub(crate) use credential::Model as Credential;
use credential::{Column, Entity};

/// What a credential is good for, within its tenant.
#[derive(Default)]
pub(crate) struct Grant {
    pub(crate) name: String,
    pub(crate) may_write: bool,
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
}

pub(crate) async fn issue(tx: &Tx, tenant_id: &str, kind: Kind, lifetime: Duration, grant: Grant) -> Result<Issued> {
    tenants::lock_shared(tx, tenant_id).await?.require_active()?;
    let Grant { name, may_write, repository_id, runner_id } = grant;
    // The redactor knows this prefix.
    let secret = format!("ckp_{kind}_{}", random_hex::<32>());
    let credential = Credential {
        id: tx.new_id(),
        tenant_id: tenant_id.into(),
        kind,
        digest: hex::encode(Sha256::digest(&secret)),
        name,
        may_write,
        repository_id,
        runner_id,
        created_ms: tx.now,
        expires_ms: tx.now + milliseconds(lifetime),
        ended_ms: None,
    };
    tx.insert(credential.clone().into_active_model()).await?;
    Ok(Issued { credential, secret })
}

/// Live or not.
pub(crate) async fn find(db: &impl ConnectionTrait, kind: Kind, secret: &str) -> Result<Option<Credential>> {
    let digest = hex::encode(Sha256::digest(secret));
    Ok(Entity::find().filter(Column::Digest.eq(digest)).filter(Column::Kind.eq(kind)).one(db).await?)
}

/// True for exactly one caller, and only while the credential is live.
pub(crate) async fn use_up(tx: &Tx, credential: &Credential) -> Result<bool> {
    end(tx, Column::Id.eq(&credential.id).and(Column::ExpiresMs.gt(tx.now))).await
}

pub(crate) async fn end_invitations(tx: &Tx, runner_id: &str) -> Result<()> {
    end(tx, Column::RunnerId.eq(runner_id)).await.map(drop)
}

/// Ends all of a tenant's, or only those that are limited to one repository.
pub(crate) async fn end_all(tx: &Tx, tenant_id: &str, repository_id: Option<&str>) -> Result<()> {
    let of_tenant = Column::TenantId.eq(tenant_id);
    end(tx, repository_id.map_or(of_tenant, |id| Column::RepositoryId.eq(id))).await.map(drop)
}

async fn end(tx: &Tx, which: Expr) -> Result<bool> {
    let ending = Entity::update_many().col_expr(Column::EndedMs, Expr::value(tx.now)).filter(Column::EndedMs.is_null());
    Ok(ending.filter(which).exec(&**tx).await?.rows_affected > 0)
}

pub(crate) async fn create_token(tx: &Tx, tenant_id: &str, lifetime: Duration, grant: Grant) -> Result<Issued> {
    let event = Event::TokenCreated { may_write: grant.may_write };
    let issued = issue(tx, tenant_id, Kind::Token, lifetime, grant).await?;
    audit::record(tx, tenant_id, &Principal::Operator, &issued.credential.id, event).await?;
    Ok(issued)
}

/// A name ends every token that has it.
pub(crate) async fn revoke_token(tx: &Tx, tenant_id: &str, id_or_name: &str) -> Result<()> {
    let mut named = tokens(&**tx, tenant_id).await?;
    named.retain(|token| token.id == id_or_name || token.name == id_or_name);
    for token in &named {
        if end(tx, Column::Id.eq(&token.id)).await? {
            audit::record(tx, tenant_id, &Principal::Operator, &token.id, Event::TokenRevoked).await?;
        }
    }
    named
        .first()
        .map(drop)
        .ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such token: `token list` shows them"))
}

pub(crate) async fn tokens(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Credential>> {
    let of_tenant = Entity::find().filter(Column::TenantId.eq(tenant_id)).filter(Column::Kind.eq(Kind::Token));
    Ok(of_tenant.order_by_asc(Column::Id).all(db).await?)
}

/// The link's path, below the server's public URL.
pub(crate) async fn create_sign_in_link(tx: &Tx, tenant_id: &str, run_id: Option<&str>) -> Result<String> {
    let Issued { credential, secret } =
        issue(tx, tenant_id, Kind::SignIn, SINGLE_USE_LIFETIME, Grant::default()).await?;
    audit::record(tx, tenant_id, &Principal::Operator, &credential.id, Event::SignInLinkCreated).await?;
    Ok(format!("/sign-in/{secret}{}", run_id.map(|id| format!("?run={id}")).unwrap_or_default()))
}

/// Trades a sign-in link for a session's secret.
pub(crate) async fn start_session(tx: &Tx, link: Credential) -> Result<Option<String>> {
    if !use_up(tx, &link).await? {
        return Ok(None);
    }
    let Issued { credential, secret } =
        issue(tx, &link.tenant_id, Kind::Session, SESSION_LIFETIME, Grant::default()).await?;
    audit::record(tx, &credential.tenant_id, &Principal::Bearer(link), &credential.id, Event::SessionStarted).await?;
    Ok(Some(secret))
}
