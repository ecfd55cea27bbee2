//! Verifies the OIDC tokens of GitHub Actions jobs.

use std::collections::HashMap;

use checkpost_findings::CommitId;
use checkpost_protocol::{ErrorCode, ServerUrl};
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::{Deserialize, Deserializer};
use tokio::sync::Mutex;

use crate::error::{Error, Result, refuse};

const LEEWAY_SECONDS: i64 = 30;
const LONGEST_LIFETIME_SECONDS: i64 = 3600;
const KEYS_LIFETIME_MS: i64 = 3_600_000;
/// Anyone can send a token with an unknown key id, so that fetches the keys again only this often.
const KEYS_REFRESH_MS: i64 = 30_000;

/// What a verified token proves.
#[derive(Deserialize)]
pub(crate) struct Proof {
    pub(super) iss: String,
    aud: String,
    pub(super) jti: String,
    iat: i64,
    nbf: i64,
    pub(super) exp: i64,
    pub(super) repository: String,
    #[serde(deserialize_with = "digits")]
    pub(super) repository_id: i64,
    #[serde(deserialize_with = "digits")]
    pub(super) repository_owner_id: i64,
    #[serde(deserialize_with = "digits")]
    pub(super) run_id: i64,
    pub(super) sha: CommitId,
    /// Empty for some events.
    pub(super) r#ref: String,
    pub(super) event_name: String,
}

fn digits<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<i64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

#[derive(Default)]
struct Keys {
    set: Option<JwkSet>,
    fetched_ms: i64,
}

pub(crate) struct Issuers {
    http: reqwest::Client,
    keys: HashMap<String, Mutex<Keys>>,
}

pub(super) fn invalid(why: &str) -> Error {
    refuse(ErrorCode::InvalidToken, format!("the OIDC token {why}"))
}

impl Issuers {
    pub(super) fn new(urls: Vec<String>, http: reqwest::Client) -> Self {
        Self { http, keys: urls.into_iter().map(|url| (url, Mutex::default())).collect() }
    }

    pub(crate) async fn verify(&self, token: &str, audience: &str, now_ms: i64) -> Result<Proof> {
        let unverified = jsonwebtoken::dangerous::insecure_decode::<Proof>(token)
            .map_err(|_| invalid("is malformed, or lacks a claim that GitHub Actions gives"))?;
        let key_id = unverified.header.kid.filter(|_| unverified.header.alg == Algorithm::RS256);
        let key = self
            .key(
                &unverified.claims.iss,
                &key_id.ok_or_else(|| invalid("is not signed with RS256 under a key id"))?,
                now_ms,
            )
            .await?;
        // The times are held to the server's own clock, below.
        let mut validation = Validation::new(Algorithm::RS256);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let proof: Proof = jsonwebtoken::decode(token, &key, &validation)
            .map_err(|_| invalid("has a signature that does not verify"))?
            .claims;

        let now = now_ms / 1000;
        if proof.aud != audience {
            Err(invalid("is for another server or another key: check that `server` is the server's --public-url"))
        } else if proof.exp < now - LEEWAY_SECONDS {
            Err(invalid("has expired"))
        } else if proof.nbf.max(proof.iat) > now + LEEWAY_SECONDS || proof.exp > now + LONGEST_LIFETIME_SECONDS {
            Err(invalid("is dated ahead of the server's clock"))
        } else {
            Ok(proof)
        }
    }

    async fn key(&self, issuer: &str, key_id: &str, now_ms: i64) -> Result<DecodingKey> {
        let keys = self
            .keys
            .get(issuer)
            .ok_or_else(|| invalid("is from an issuer that the server's --oidc-issuer does not list"))?;
        let mut keys = keys.lock().await;
        let is_known = keys.set.as_ref().is_some_and(|set| set.find(key_id).is_some());
        if keys.set.is_none() || now_ms - keys.fetched_ms > if is_known { KEYS_LIFETIME_MS } else { KEYS_REFRESH_MS } {
            match self.fetch_keys(issuer).await {
                Ok(set) => *keys = Keys { set: Some(set), fetched_ms: now_ms },
                Err(error) => {
                    tracing::error!(%issuer, error = format!("{error:#}"), "an issuer's keys cannot be fetched");
                    return Err(refuse(ErrorCode::Unavailable, "the server cannot reach the OIDC issuer: try again"));
                }
            }
        }
        let key = keys.set.as_ref().and_then(|set| DecodingKey::from_jwk(set.find(key_id)?).ok());
        key.ok_or_else(|| invalid("is signed with a key that its issuer does not have"))
    }

    async fn fetch_keys(&self, issuer: &str) -> anyhow::Result<JwkSet> {
        #[derive(Deserialize)]
        struct Discovery {
            jwks_uri: ServerUrl,
        }

        let get = async |url: String| self.http.get(url).send().await?.error_for_status();
        let discovery: Discovery = get(format!("{issuer}/.well-known/openid-configuration")).await?.json().await?;
        Ok(get(discovery.jwks_uri.to_string()).await?.json().await?)
    }
}
