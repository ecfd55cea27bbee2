//! Learns who a browser's user is on GitHub. Their token is used once, and is not kept.

use anyhow::Context;
use checkpost_github::{Api, Method};
use checkpost_protocol::ErrorCode;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::GitHub;
use crate::error::{Result, refuse};

/// PKCE's challenge. It also serves as `state`, because only the browser that started has the verifier.
pub(crate) fn challenge(verifier: &str) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, Sha256::digest(verifier))
}

impl GitHub {
    fn client_secret(&self) -> Result<&str> {
        self.credentials
            .client_secret
            .as_deref()
            .ok_or_else(|| refuse(ErrorCode::NotFound, "this server has no GitHub sign-in"))
    }

    pub(crate) async fn sign_in_url(&self, verifier: &str) -> Result<String> {
        self.client_secret()?;
        let (client_id, challenge) = (super::encoded(&self.profile().await?.client_id), challenge(verifier));
        let query =
            format!("client_id={client_id}&state={challenge}&code_challenge={challenge}&code_challenge_method=S256");
        Ok(self.host.github_url.join(&format!("/login/oauth/authorize?{query}")))
    }

    /// `None` if GitHub does not take the code.
    pub(crate) async fn user_id(&self, code: &str, verifier: &str) -> Result<Option<i64>> {
        #[derive(Deserialize)]
        struct Exchanged {
            access_token: Option<String>,
        }
        #[derive(Deserialize)]
        struct User {
            id: i64,
        }

        let request = json!({"client_id": self.profile().await?.client_id, "client_secret": self.client_secret()?, "code": code, "code_verifier": verifier});
        let exchange = self
            .http
            .request(Method::POST, self.host.github_url.join("/login/oauth/access_token"))
            .header("accept", "application/json");
        let exchanged: Exchanged = async { exchange.json(&request).send().await?.json().await }
            .await
            .context("GitHub did not answer the sign-in")?;
        let Some(token) = exchanged.access_token else { return Ok(None) };
        let api: Api = self.api(Some(&token))?;
        Ok(Some(api.get::<User>("/user").await?.id))
    }
}
