//! The issuer of jobs' tokens.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use checkpost_protocol::random_hex;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::rest::{Answered, answer, found, refusal};
use super::{Call, FakeGitHub, OWNER_ID, REPOSITORY_ID, State};
use crate::support::REPOSITORY;

pub(crate) const KEY_ID: &str = "first";
static ISSUER_KEY: LazyLock<RsaKey> = LazyLock::new(RsaKey::generate);

pub(crate) struct RsaKey {
    pub(crate) pem: String,
}

impl RsaKey {
    pub(crate) fn generate() -> Self {
        let der = KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap();
        let label = "private key".to_uppercase();
        Self { pem: format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der.as_ref())) }
    }

    pub(crate) fn signing(&self) -> EncodingKey {
        EncodingKey::from_rsa_pem(self.pem.as_bytes()).unwrap()
    }

    pub(super) fn public(&self) -> Jwk {
        Jwk::from_encoding_key(&self.signing(), Algorithm::RS256).unwrap()
    }
}

/// With the issuer's own key, unless another is given.
pub(crate) fn sign_token(claims: &Value, algorithm: Algorithm, key: Option<EncodingKey>) -> String {
    let header = Header { kid: Some(KEY_ID.into()), ..Header::new(algorithm) };
    jsonwebtoken::encode(&header, claims, &key.unwrap_or_else(|| ISSUER_KEY.signing())).unwrap()
}

impl FakeGitHub {
    pub(crate) fn issuer(&self) -> String {
        format!("{}/_services/token", self.url)
    }

    /// The claims of a job's token, but for those that each request gets.
    pub(crate) fn job_claims(&self, event: &str, git_ref: &str, commit: &str) -> Value {
        json!({
            "iss": self.issuer(), "event_name": event, "ref": git_ref, "sha": commit, "repository": REPOSITORY,
            "repository_id": REPOSITORY_ID.to_string(), "repository_owner_id": OWNER_ID.to_string(),
            "run_id": self.state().next_id().to_string(), "run_attempt": "1",
        })
    }

    /// What `id-token: write` gives a job.
    pub(crate) fn oidc_variables(&self, claims: Value) -> [(&'static str, String); 2] {
        let bearer = random_hex::<16>();
        self.state().oidc_claims.insert(bearer.clone(), claims);
        [
            ("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/request?api-version=2.0", self.issuer())),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", bearer),
        ]
    }
}

impl State {
    pub(crate) fn dated(&self, mut claims: Value, audience: &str) -> Value {
        let now = self.clock.now_ms() / 1000;
        (claims["iat"], claims["nbf"], claims["exp"]) = (now.into(), (now - 600).into(), (now + 300).into());
        (claims["aud"], claims["jti"]) = (audience.into(), random_hex::<16>().into());
        claims
    }

    pub(super) fn oidc(&self, call: &Call, path: &str) -> Answered {
        match path {
            "/.well-known/openid-configuration" => {
                answer(200, json!({"jwks_uri": format!("{}/_services/token/.well-known/jwks", self.url)}))
            }
            "/.well-known/jwks" => {
                let mut key = ISSUER_KEY.public();
                key.common.key_id = Some(KEY_ID.into());
                answer(200, json!({"keys": [key]}))
            }
            "/request" => {
                let claims = self.oidc_claims.get(call.credential()).ok_or_else(|| refusal(401, "Unauthorized"))?;
                let claims =
                    self.dated(claims.clone(), &found(call.parameter("api-version").and(call.parameter("audience")))?);
                answer(200, json!({"value": sign_token(&claims, Algorithm::RS256, None)}))
            }
            _ => found(None),
        }
    }
}
