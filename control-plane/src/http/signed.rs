//! A runner's signed request. The signature is verified before any of the body is read.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use checkpost_protocol::signature::{self, Evidence, Signature};
use checkpost_protocol::{PublicKey, REQUEST_BYTES};
use serde::de::DeserializeOwned;

use super::{Service, body};
use crate::app::App;
use crate::error::{Error, Result};
use crate::runners::nonces::Nonce;
use crate::runners::{self, Runner};
use crate::store::Tx;

/// A signature whose key is not known yet.
pub(super) struct Unverified {
    signature: Signature,
    pub(super) headers: HeaderMap,
}

pub(super) struct Signed {
    pub(super) runner: Runner,
    pub(super) evidence: Evidence,
    pub(super) headers: HeaderMap,
    nonce: Nonce,
}

impl FromRequestParts<Arc<Service>> for Unverified {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        // From the server's own configuration: `Host` and forwarded headers are the sender's to choose.
        let target = service.public_url.join(parts.uri.path_and_query().map_or("/", |path| path.as_str()));
        Ok(Self {
            signature: Signature::parse(parts.method.as_str(), &target, &parts.headers)?,
            headers: parts.headers.clone(),
        })
    }
}

impl Unverified {
    pub(super) fn verify(&self, app: &App, key: &PublicKey) -> Result<(Evidence, Nonce)> {
        let evidence = self.signature.verify(key)?;
        self.signature.check_age(app.clock.now_ms() / 1000)?;
        Ok((evidence, Nonce::of(&self.signature.claims()?)))
    }
}

impl FromRequestParts<Arc<Service>> for Signed {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let unverified = Unverified::from_request_parts(parts, service).await?;
        let runner = runners::by_key(&service.app.store.reader, unverified.signature.claims()?.key_id).await?;
        let (evidence, nonce) = unverified.verify(&service.app, &runner.public_key()?)?;
        if runner.row.revoked_ms.is_some() {
            return Err(runners::revoked());
        }
        Ok(Self { runner, evidence, headers: unverified.headers, nonce })
    }
}

impl Signed {
    /// The transaction for the request's effect, with its nonce in it.
    pub(super) async fn begin(&self, app: &App) -> Result<Tx> {
        let tx = self.begin_again(app).await?;
        self.nonce.consume(&tx).await?;
        Ok(tx)
    }

    /// For a claim that has been waiting, and whose nonce is already recorded.
    pub(super) async fn begin_again(&self, app: &App) -> Result<Tx> {
        let tx = app.write_shared().await?;
        runners::confirm(&tx, &self.runner).await?;
        Ok(tx)
    }
}

/// The body that the signature's digest names.
pub(super) async fn signed_bytes(headers: &HeaderMap, body: Body, limit: usize) -> Result<Bytes> {
    let bytes = body::read(body, limit, if limit > REQUEST_BYTES { &body::RESULTS } else { &body::REQUESTS }).await?;
    signature::check_digest(headers, &bytes)?;
    Ok(bytes)
}

pub(super) async fn signed_json<T: DeserializeOwned>(headers: &HeaderMap, body: Body) -> Result<T> {
    signed_json_within(headers, body, REQUEST_BYTES).await
}

pub(super) async fn signed_json_within<T: DeserializeOwned>(
    headers: &HeaderMap,
    body: Body,
    limit: usize,
) -> Result<T> {
    body::json(&body::decompressed(headers, signed_bytes(headers, body, limit).await?, limit)?)
}
