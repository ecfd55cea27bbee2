//! Makes each signature good for one request.

use checkpost_protocol::ErrorCode;
use checkpost_protocol::signature::{Claims, WINDOW_SECONDS};
use sea_orm::*;
use sha2::{Digest, Sha256};

use crate::error::{Result, refuse};
use crate::store::{Tx, table};

/// Covers replicas whose clocks differ a little.
const MARGIN_SECONDS: i64 = 60;

table!(nonce = "nonces" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub digest: String,
    pub expires_ms: i64,
});

pub(crate) struct Nonce(nonce::Model);

impl Nonce {
    pub(crate) fn of(claims: &Claims<'_>) -> Self {
        Self::new(claims.key_id, claims.nonce, claims.created.saturating_add(WINDOW_SECONDS))
    }

    /// A `value` that `sender` may use once, up to the second `expires`.
    pub(crate) fn new(sender: &str, value: &str, expires: i64) -> Self {
        let digest = hex::encode(Sha256::digest(format!("{sender} {value}")));
        Self(nonce::Model { digest, expires_ms: expires.saturating_add(MARGIN_SECONDS).saturating_mul(1000) })
    }

    /// In the transaction of the request's effect.
    pub(crate) async fn consume(&self, tx: &Tx) -> Result<()> {
        // A body that took this long to arrive could otherwise outlive the record of its first use.
        if tx.now >= self.0.expires_ms {
            return Err(refuse(ErrorCode::StaleSignature, "the request took too long to arrive: send it again"));
        }
        let is_new = tx.insert_if_new(self.0.clone().into_active_model()).await?;
        is_new
            .then_some(())
            .ok_or_else(|| refuse(ErrorCode::ReplayedNonce, "this signature was used before: sign each try afresh"))
    }
}
