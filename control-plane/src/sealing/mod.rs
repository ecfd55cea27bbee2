//! A tenant's content is stored compressed and encrypted, under a key for each repository.

mod key_store;

use std::cell::RefCell;
use std::io::Cursor;

use anyhow::anyhow;
use chacha20poly1305::aead::AeadInOut;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;
use zstd::bulk::{Compressor, Decompressor};

pub(crate) use self::key_store::{KeyStore, Materials, OwnKey, store_id};
use crate::error::Result;

/// A sealed value is this byte, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of zstd-compressed content.
const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 25;
const TAG_BYTES: usize = 16;

// Making a context takes longer than using it on a small value.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = Compressor::new(1).expect("level 1 exists").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The parser's own message could quote the content.
pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(place: &str, json: &'a [u8]) -> Result<T> {
    Ok(serde_json::from_slice(json).map_err(|_| anyhow!("the sealed value {place} has an unknown form"))?)
}

/// The first half encrypts, and the second makes digests.
#[derive(Clone)]
pub(crate) struct SealingKey([[u8; 32]; 2]);

impl SealingKey {
    /// `place` names the row, and is authenticated, so that a value cannot be moved to another.
    pub(crate) fn seal(&self, place: &str, value: &impl Serialize) -> Vec<u8> {
        self.seal_bytes(place, &serde_json::to_vec(value).expect("stored values have only string keys"))
    }

    pub(crate) fn seal_bytes(&self, place: &str, bytes: &[u8]) -> Vec<u8> {
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce).expect("the operating system gives random bytes");
        let mut sealed = Vec::with_capacity(HEADER_BYTES + zstd::zstd_safe::compress_bound(bytes.len()) + TAG_BYTES);
        sealed.push(FORMAT);
        sealed.extend(nonce);
        let mut rest = Cursor::new(&mut sealed);
        rest.set_position(HEADER_BYTES as u64);
        COMPRESSOR.with_borrow_mut(|it| it.compress_to_buffer(bytes, &mut rest)).expect("there is room for any input");
        let content = (&mut sealed[HEADER_BYTES..]).into();
        let tag = self.cipher().encrypt_inout_detached(&nonce.into(), place.as_bytes(), content);
        sealed.extend(tag.expect("the value is far below the cipher's limit"));
        sealed.shrink_to_fit();
        sealed
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, place: &str, sealed: &[u8]) -> Result<T> {
        parse(place, &self.open_bytes(place, sealed.to_vec())?)
    }

    pub(crate) fn open_bytes(&self, place: &str, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let mut open = || {
            let ([FORMAT, nonce @ ..], rest) = sealed.split_first_chunk_mut::<HEADER_BYTES>()? else { return None };
            let (content, tag) = rest.split_last_chunk_mut::<TAG_BYTES>()?;
            let (nonce, tag) = ((*nonce).into(), (*tag).into());
            self.cipher().decrypt_inout_detached(&nonce, place.as_bytes(), content.into(), &tag).ok()?;
            let size = zstd::zstd_safe::get_frame_content_size(content).ok()??;
            DECOMPRESSOR.with_borrow_mut(|it| it.decompress(content, size.try_into().ok()?).ok())
        };
        Ok(open().ok_or_else(|| anyhow!("the sealed value {place} is damaged, or was sealed under another key"))?)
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
