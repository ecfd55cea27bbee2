use checkpost_protocol::signature::{Signature, check_digest, sign};
use checkpost_protocol::{ErrorCode, GitRef, GitUrl, PublicKey, RepositoryName, SecretKey, ServerUrl};
use http::HeaderMap;

const URI: &str = "https://checkpost.example/runner/v1/claim";

/// RFC 9421, appendix B.1.4.
fn rfc_key() -> PublicKey {
    "JrQLj5P_89iXES9-vFgrIy29clF9CC_oPPsw3c5D0bs".to_owned().try_into().unwrap()
}

/// RFC 9421, appendix B.2.6.
fn rfc_headers() -> HeaderMap {
    [
        ("date", "Tue, 20 Apr 2021 02:07:55 GMT"),
        ("content-type", "application/json"),
        ("content-length", "18"),
        (
            "signature-input",
            r#"sig-b26=("date" "@method" "@path" "@authority" "content-type" "content-length");created=1618884473;keyid="test-key-ed25519""#,
        ),
        ("signature", "sig-b26=:wqcAqbmYJ2ji2glfAMaRy4gruYYnx2nEFN2HN6jrnDnQCK1u02Gb04v9EDgwUPiu4A0w6vuQv5lIp5WPpBKRCw==:"),
    ]
    .into_iter()
    .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
    .collect()
}

#[test]
fn the_rfc_example_verifies_and_is_outside_the_profile() {
    let parse =
        |method| Signature::parse(method, "https://example.com/foo?param=Value&Pet=dog", &rfc_headers()).unwrap();
    assert!(parse("POST").verify(&rfc_key()).is_ok());
    assert!(parse("PUT").verify(&rfc_key()).is_err());
    assert!(parse("POST").claims().err().unwrap().detail.contains("@target-uri"));
}

#[test]
fn a_key_id_is_the_jwk_thumbprint() {
    assert_eq!(rfc_key().thumbprint(), "poqkLGiymh_W0uP6PZFw-dvez3QJT5SolqXBCW38r0U");
}

#[test]
fn a_signature_binds_key_method_address_and_body() {
    let key = SecretKey::generate();
    let headers = sign(&key, "POST", URI, b"{}", 1000);
    let verifies = |method, uri, key: &SecretKey| {
        Signature::parse(method, uri, &headers).unwrap().verify(&key.public_key()).is_ok()
    };
    assert!(verifies("POST", URI, &key));
    assert!(!verifies("GET", URI, &key));
    assert!(!verifies("POST", "https://other.example/runner/v1/claim", &key));
    assert!(!verifies("POST", URI, &SecretKey::generate()));
    assert!(check_digest(&headers, b"{}").is_ok());
    assert_eq!(check_digest(&headers, b"{ }").unwrap_err().code, ErrorCode::DigestMismatch);
}

#[test]
fn the_window_is_five_minutes_either_way() {
    let signature = Signature::parse("POST", URI, &sign(&SecretKey::generate(), "POST", URI, b"", 1000)).unwrap();
    assert!(signature.check_age(700).is_ok() && signature.check_age(1300).is_ok());
    assert!(signature.check_age(699).unwrap_err().detail.contains("301 s ahead"));
    assert!(signature.check_age(1301).unwrap_err().detail.contains("301 s behind"));
}

#[test]
fn plain_http_is_for_loopback_only() {
    for good in ["https://a.example/ci/", "http://127.0.0.1:80", "http://[::1]:1", "http://localhost:8080"] {
        assert!(good.parse::<ServerUrl>().is_ok(), "{good}");
    }
    for bad in
        ["http://a.example", "http://localhost.a.example", "ftp://localhost", "https://u:p@a.example", "a.example"]
    {
        assert!(bad.parse::<ServerUrl>().is_err(), "{bad}");
    }
    assert_eq!("https://a.example/ci/".parse::<ServerUrl>().unwrap().prefix(), "/ci");
}

#[test]
fn names_cannot_be_options_commands_paths_or_credentials() {
    for bad in ["--upload-pack=x", "ext::sh -c x", "https://bob:hunter2@a.example/r.git"] {
        assert!(bad.parse::<GitUrl>().is_err(), "{bad}");
    }
    for good in ["git@a.example:o/r.git", "ssh://git@[::1]/r.git", "/srv/git/r.git"] {
        assert!(good.parse::<GitUrl>().is_ok(), "{good}");
    }
    assert!("../etc".parse::<RepositoryName>().is_err());
    assert!("main:refs/heads/x".parse::<GitRef>().is_err());
}
