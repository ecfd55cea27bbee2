use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::pkcs8::{DecodePublicKey, EncodePublicKey};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

/// `N` random bytes, in hexadecimal.
pub fn random_hex<const N: usize>() -> String {
    hex::encode(random::<N>())
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok()
}

const NOT_A_KEY: &str = "an Ed25519 key is 32 bytes in unpadded base64url";

/// An Ed25519 private key. It has no `Debug`, so it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn generate() -> Self {
        Self(SigningKey::from_bytes(&random()))
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    /// Shows that whoever replaces `old` with this key holds it.
    pub fn succession_proof(&self, old: &PublicKey) -> String {
        URL_SAFE_NO_PAD.encode(self.sign(succession(old).as_bytes()))
    }
}

fn succession(old: &PublicKey) -> String {
    format!("checkpost key rotation from {}", old.thumbprint())
}

impl TryFrom<String> for SecretKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        decode(&text).map(|bytes| Self(SigningKey::from_bytes(&bytes))).ok_or(NOT_A_KEY)
    }
}

impl From<SecretKey> for String {
    fn from(key: SecretKey) -> Self {
        URL_SAFE_NO_PAD.encode(key.0.as_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// The key's id: its RFC 7638 thumbprint.
    pub fn thumbprint(&self) -> String {
        let jwk = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{}"}}"#, String::from(*self));
        URL_SAFE_NO_PAD.encode(Sha256::digest(jwk))
    }

    pub fn to_pem(self) -> String {
        self.0.to_public_key_pem(Default::default()).expect("a public key can be encoded")
    }

    pub fn from_pem(text: &str) -> Option<Self> {
        VerifyingKey::from_public_key_pem(text.trim()).ok().map(Self)
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify_strict(message, &Signature::from_bytes(signature)).is_ok()
    }

    pub fn succeeds(&self, old: &PublicKey, proof: &str) -> bool {
        decode(proof).is_some_and(|signature| self.verifies(succession(old).as_bytes(), &signature))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = decode(&text).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.filter(|key| !key.is_weak()).map(Self).ok_or(NOT_A_KEY)
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        URL_SAFE_NO_PAD.encode(key.0.as_bytes())
    }
}
