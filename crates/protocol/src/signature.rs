//! HTTP message signatures (RFC 9421) and content digests (RFC 9530), in one fixed profile.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use sfv::{BareItem, Dictionary, InnerList, ListEntry, ListSerializer, Parser};
use sha2::{Digest, Sha256, Sha512};
use url::{Position, Url};

use crate::{ErrorCode, Problem, PublicKey, SecretKey, random_hex};

/// How far a signature's time may be from the server's, either way.
pub const WINDOW_SECONDS: i64 = 300;

const REQUIRED_COMPONENTS: [&str; 3] = ["@method", "@target-uri", "content-digest"];
const NONCE_LENGTHS: std::ops::RangeInclusive<usize> = 8..=128;

/// The headers that sign a request made at `now`, in seconds since 1970.
pub fn sign(key: &SecretKey, method: &str, target_uri: &str, body: &[u8], now: i64) -> HeaderMap {
    let digest = format!("sha-256=:{}:", STANDARD.encode(Sha256::digest(body)));
    let (key_id, nonce) = (key.public_key().thumbprint(), random_hex::<16>());
    let parameters = format!(
        r#"("@method" "@target-uri" "content-digest");created={now};nonce="{nonce}";keyid="{key_id}";alg="ed25519""#
    );
    let base = format!(
        "\"@method\": {method}\n\"@target-uri\": {target_uri}\n\"content-digest\": {digest}\n\"@signature-params\": {parameters}"
    );
    let signature = STANDARD.encode(key.sign(base.as_bytes()));
    [
        ("content-digest", digest),
        ("signature-input", format!("sig={parameters}")),
        ("signature", format!("sig=:{signature}:")),
    ]
    .into_iter()
    .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::try_from(value).expect("printable ASCII")))
    .collect()
}

/// A request's first signature, not yet verified.
pub struct Signature {
    input: InnerList,
    base: String,
    bytes: [u8; 64],
}

/// What the profile requires a signature to say.
pub struct Claims<'a> {
    pub key_id: &'a str,
    pub nonce: &'a str,
    pub created: i64,
}

/// Enough to verify a signature again later.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Evidence {
    #[schemars(with = "String")]
    pub public_key: PublicKey,
    pub signature_base: String,
    pub signature: String,
}

fn invalid(detail: impl Into<String>) -> Problem {
    Problem::new(ErrorCode::InvalidSignature, detail)
}

impl Signature {
    /// `target_uri` must come from the server's own configuration, never from the request's `Host`.
    pub fn parse(method: &str, target_uri: &str, headers: &HeaderMap) -> Result<Self, Problem> {
        let (inputs, signatures) = (dictionary(headers, "signature-input")?, dictionary(headers, "signature")?);
        let Some((label, ListEntry::InnerList(input))) = inputs.into_iter().next() else {
            return Err(invalid("Signature-Input lists no components"));
        };
        let bytes = signatures.get(&label).and_then(byte_sequence).and_then(|bytes| bytes.try_into().ok());
        let bytes = bytes.ok_or_else(|| invalid("Signature has no Ed25519 signature with Signature-Input's label"))?;

        let mut base = String::new();
        for (index, item) in input.items.iter().enumerate() {
            let is_plain = item.params.is_empty() && !input.items[..index].contains(item);
            let name = item.bare_item.as_string().filter(|_| is_plain).map(|name| name.as_str());
            let line =
                name.and_then(|name| Some(format!("\"{name}\": {}\n", component(name, method, target_uri, headers)?)));
            base += &line.ok_or_else(|| invalid("a signed component is missing, repeated or not supported"))?;
        }
        let mut parameters = ListSerializer::new();
        parameters.members([&ListEntry::InnerList(input.clone())]);
        base += &format!("\"@signature-params\": {}", parameters.finish().unwrap_or_default());
        Ok(Self { input, base, bytes })
    }

    /// Holds the signature to the profile.
    pub fn claims(&self) -> Result<Claims<'_>, Problem> {
        let covers = |name: &str| {
            self.input.items.iter().any(|it| it.bare_item.as_string().is_some_and(|it| it.as_str() == name))
        };
        if let Some(missing) = REQUIRED_COMPONENTS.into_iter().find(|name| !covers(name)) {
            return Err(invalid(format!("the signature must cover `{missing}`")));
        }
        if self.parameter("alg").is_some() && self.text("alg") != Some("ed25519") {
            return Err(invalid("the only algorithm is ed25519"));
        }
        let nonce = self.text("nonce").filter(|nonce| NONCE_LENGTHS.contains(&nonce.len()));
        match (self.text("keyid"), nonce, self.number("created")) {
            (Some(key_id), Some(nonce), Some(created)) => Ok(Claims { key_id, nonce, created }),
            _ => Err(invalid("the signature needs `keyid`, `created` and a `nonce` of 8 to 128 characters")),
        }
    }

    pub fn verify(&self, key: &PublicKey) -> Result<Evidence, Problem> {
        if !key.verifies(self.base.as_bytes(), &self.bytes) {
            return Err(invalid(
                "the signature does not verify: check that the runner's server URL is the server's --public-url",
            ));
        }
        Ok(Evidence { public_key: *key, signature_base: self.base.clone(), signature: STANDARD.encode(self.bytes) })
    }

    pub fn check_age(&self, now: i64) -> Result<(), Problem> {
        let lead = self.claims()?.created - now;
        let detail = match lead {
            _ if lead > WINDOW_SECONDS => {
                format!("clock skew: the signature is dated {lead} s ahead of the server's clock")
            }
            _ if lead < -WINDOW_SECONDS => {
                format!("clock skew: the signature is dated {} s behind the server's clock", -lead)
            }
            _ if self.number("expires").is_some_and(|expires| expires < now) => "the signature has expired".into(),
            _ => return Ok(()),
        };
        let detail = format!("{detail}; set the clocks of runner and server to within {WINDOW_SECONDS} s");
        Err(Problem { server_time: Some(now), ..Problem::new(ErrorCode::StaleSignature, detail) })
    }

    fn parameter(&self, name: &str) -> Option<&BareItem> {
        self.input.params.get(name)
    }

    fn text(&self, name: &str) -> Option<&str> {
        Some(self.parameter(name)?.as_string()?.as_str())
    }

    fn number(&self, name: &str) -> Option<i64> {
        Some(self.parameter(name)?.as_integer()?.into())
    }
}

pub fn check_digest(headers: &HeaderMap, body: &[u8]) -> Result<(), Problem> {
    let digests = dictionary(headers, "content-digest")?;
    let matches = match ["sha-256", "sha-512"].map(|name| digests.get(name).and_then(byte_sequence)) {
        [Some(digest), _] => digest == &Sha256::digest(body)[..],
        [_, Some(digest)] => digest == &Sha512::digest(body)[..],
        _ => false,
    };
    let detail = "Content-Digest is not the body's sha-256 or sha-512: check for a proxy that changes bodies";
    matches.then_some(()).ok_or_else(|| Problem::new(ErrorCode::DigestMismatch, detail))
}

fn component(name: &str, method: &str, target_uri: &str, headers: &HeaderMap) -> Option<String> {
    let url = || Url::parse(target_uri).ok();
    match name {
        "@method" => Some(method.to_owned()),
        "@target-uri" => Some(target_uri.to_owned()),
        "@scheme" => Some(url()?.scheme().to_owned()),
        "@authority" => Some(url()?[Position::BeforeHost..Position::AfterPort].to_owned()),
        "@path" => Some(url()?.path().to_owned()),
        "@query" => Some(format!("?{}", url()?.query().unwrap_or_default())),
        _ => field(headers, name),
    }
}

fn field(headers: &HeaderMap, name: &str) -> Option<String> {
    let values: Option<Vec<_>> = headers.get_all(name).iter().map(|value| value.to_str().ok().map(str::trim)).collect();
    values.filter(|values| !values.is_empty()).map(|values| values.join(", "))
}

fn dictionary(headers: &HeaderMap, name: &str) -> Result<Dictionary, Problem> {
    const LONGEST_HEADER: usize = 4096;
    let value = field(headers, name).filter(|value| value.len() <= LONGEST_HEADER);
    let parsed = value.and_then(|value| Parser::new(&value).parse().ok());
    parsed.ok_or_else(|| invalid(format!("the `{name}` header is missing or malformed")))
}

fn byte_sequence(entry: &ListEntry) -> Option<&[u8]> {
    match entry {
        ListEntry::Item(item) => item.bare_item.as_byte_sequence(),
        ListEntry::InnerList(_) => None,
    }
}
