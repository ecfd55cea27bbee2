//! What the server signs: DSSE envelopes around JSON.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{PublicKey, SecretKey};

/// The file in an export that holds its signed [`Manifest`].
pub const MANIFEST_FILE: &str = "manifest.json";

/// `artifacts/ID.lost` stands for an artifact whose object was missing or damaged.
pub const LOST_SUFFIX: &str = ".lost";

pub trait Document: Serialize + DeserializeOwned {
    /// It is signed too, so that one kind of document cannot pass for another.
    const PAYLOAD_TYPE: &str;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<EnvelopeSignature>,
}

#[derive(Serialize, Deserialize)]
struct EnvelopeSignature {
    #[serde(default)]
    keyid: String,
    sig: String,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvelopeError {
    #[error("is not a signed document of the expected kind")]
    Malformed,
    #[error("was changed, or was not signed with this key")]
    Forged,
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

/// The envelope, as JSON.
pub fn sign<D: Document>(key: &SecretKey, document: &D) -> String {
    let payload = serde_json::to_vec(document).expect("documents have only string keys");
    let signature = EnvelopeSignature {
        keyid: key.public_key().thumbprint(),
        sig: STANDARD.encode(key.sign(&signed_bytes(D::PAYLOAD_TYPE, &payload))),
    };
    let envelope = Envelope {
        payload_type: D::PAYLOAD_TYPE.into(),
        payload: STANDARD.encode(payload),
        signatures: vec![signature],
    };
    serde_json::to_string(&envelope).expect("an envelope has only string keys")
}

pub fn open<D: Document>(key: &PublicKey, json: &str) -> Result<D, EnvelopeError> {
    let envelope = serde_json::from_str::<Envelope>(json)
        .ok()
        .filter(|it| it.payload_type == D::PAYLOAD_TYPE)
        .ok_or(EnvelopeError::Malformed)?;
    let payload = STANDARD.decode(&envelope.payload).map_err(|_| EnvelopeError::Forged)?;
    let mut signatures = envelope.signatures.iter().filter_map(|it| STANDARD.decode(&it.sig).ok()?.try_into().ok());
    if !signatures.any(|signature| key.verifies(&signed_bytes(D::PAYLOAD_TYPE, &payload), &signature)) {
        return Err(EnvelopeError::Forged);
    }
    serde_json::from_slice(&payload).map_err(|_| EnvelopeError::Malformed)
}

/// Says that an erasure is complete. It holds opaque ids only.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub erasure_id: String,
    pub tenant_id: String,
    /// Missing if the whole tenant was erased.
    pub repository_id: Option<String>,
    pub cause: String,
    pub requested_at: String,
    pub completed_at: String,
    /// By data class.
    pub erased: BTreeMap<String, i64>,
    /// With the reason for each.
    pub kept: BTreeMap<String, String>,
    /// For each runner that had agents' memory, whether it has confirmed that it dropped it.
    pub memory_dropped: BTreeMap<String, bool>,
    pub out_of_reach: Vec<String>,
}

impl Document for Receipt {
    const PAYLOAD_TYPE: &str = "application/vnd.checkpost.erasure-receipt.v1+json";
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub tenant_id: String,
    pub repository_id: Option<String>,
    pub created_at: String,
    /// The SHA-256 of every other file in the export, in hexadecimal.
    pub files: BTreeMap<String, String>,
}

impl Manifest {
    pub fn lost_artifacts(&self) -> usize {
        self.files.keys().filter(|name| name.ends_with(LOST_SUFFIX) && name.matches('/').count() == 1).count()
    }
}

impl Document for Manifest {
    const PAYLOAD_TYPE: &str = "application/vnd.checkpost.export-manifest.v1+json";
}
