//! Download links: a path and an expiry, signed with a key that is used for nothing else.

use checkpost_protocol::ServerUrl;
use serde::Deserialize;

use crate::app::App;
use crate::clock::MINUTE_MS;
use crate::error::Result;
use crate::sealing::OwnKey;

const LIFETIME_MS: i64 = 15 * MINUTE_MS;

/// A link's query.
#[derive(Deserialize)]
pub(crate) struct Signed {
    expires: i64,
    signature: String,
}

pub(crate) async fn sign(app: &App, public_url: &ServerUrl, path: &str) -> Result<String> {
    let expires = app.clock.now_ms() + LIFETIME_MS;
    let signature = app.keys.get(OwnKey::Links.id()).await?.digest(&[path.as_bytes(), &expires.to_be_bytes()]);
    Ok(public_url.join(&format!("{path}?expires={expires}&signature={signature}")))
}

pub(crate) async fn is_valid(app: &App, path: &str, Signed { expires, signature }: &Signed) -> Result<bool> {
    let key = app.keys.get(OwnKey::Links.id()).await?;
    Ok(key.has_digest(&[path.as_bytes(), &expires.to_be_bytes()], signature) && app.clock.now_ms() < *expires)
}
