//! No headers that the key's owner did not make verify. The input is three lines: the values of the three headers.
#![no_main]

use checkpost_protocol::SecretKey;
use checkpost_protocol::signature::{self, Signature};
use http::{HeaderMap, HeaderName, HeaderValue};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let names = ["signature-input", "signature", "content-digest"].map(HeaderName::from_static).into_iter();
    let values = bytes.split(|byte| *byte == b'\n').map(HeaderValue::from_bytes);
    let headers: HeaderMap = names.zip(values).filter_map(|(name, value)| Some((name, value.ok()?))).collect();
    assert!(signature::check_digest(&headers, b"a body that no input has the digest of").is_err());
    if let Ok(parsed) = Signature::parse("POST", "https://checkpost.example/runner/v1/claim", &headers) {
        let _ = (parsed.claims(), parsed.check_age(1_800_000_000));
        assert!(parsed.verify(&SecretKey::from_seed(&[7; 32]).public_key()).is_err());
    }
});
