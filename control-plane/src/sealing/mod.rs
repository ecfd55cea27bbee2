//! A tenant's content is stored compressed and encrypted, under a key for each repository.

mod key_store;

use anyhow::{Context, anyhow};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

pub(crate) use self::key_store::{KeyStore, OwnKey};
use crate::error::Result;

/// A sealed value is this byte, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of zstd-compressed content.
const FORMAT: u8 = 1;

/// The first half encrypts, and the second makes digests.
#[derive(Clone)]
pub(crate) struct SealingKey([[u8; 32]; 2]);

impl SealingKey {
    /// `place` names the row, and is authenticated, so that a value cannot be moved to another.
    pub(crate) fn seal(&self, place: &str, value: &impl Serialize) -> Vec<u8> {
        self.seal_bytes(place, &serde_json::to_vec(value).expect("stored values have only string keys"))
    }

    pub(crate) fn seal_bytes(&self, place: &str, bytes: &[u8]) -> Vec<u8> {
        let compressed = zstd::bulk::compress(bytes, 1).expect("compressing to memory succeeds");
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce).expect("the operating system gives random bytes");
        let ciphertext = self.cipher().encrypt(&nonce.into(), Payload { msg: &compressed, aad: place.as_bytes() });
        [&[FORMAT], &nonce[..], &ciphertext.expect("the value is far below the cipher's limit")].concat()
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, place: &str, sealed: &[u8]) -> Result<T> {
        Ok(serde_json::from_slice(&self.open_bytes(place, sealed)?)
            .map_err(|_| anyhow!("the sealed value {place} has an unknown form"))?)
    }

    pub(crate) fn open_bytes(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let damaged = || anyhow!("the sealed value {place} is damaged, or was sealed under another key");
        let (nonce, msg) =
            sealed.strip_prefix(&[FORMAT]).and_then(<[u8]>::split_first_chunk::<24>).ok_or_else(damaged)?;
        let compressed =
            self.cipher().decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).map_err(|_| damaged())?;
        Ok(zstd::decode_all(&compressed[..]).with_context(damaged)?)
    }

    /// For looking a sealed value up. It tells nothing once the key is gone.
    pub(crate) fn digest(&self, parts: &[&[u8]]) -> String {
        hex::encode(self.mac(parts).finalize().into_bytes())
    }

    /// In constant time.
    pub(crate) fn has_digest(&self, parts: &[&[u8]], digest: &str) -> bool {
        hex::decode(digest).is_ok_and(|digest| self.mac(parts).verify_slice(&digest).is_ok())
    }

    fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.0[1]).expect("HMAC takes a key of any length");
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0[0].into())
    }
}
