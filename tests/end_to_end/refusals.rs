//! A bad request gets a stable code, and changes nothing.

use checkpost_protocol::{SecretKey, routes};
use serde_json::{Value, json};

use crate::support::{RawRunner, World, passing_result};

fn result_path(lease: &Value) -> String {
    routes::RESULT.replace("{lease}", lease["id"].as_str().unwrap())
}

#[test]
fn forged_replayed_stale_revoked_and_foreign_requests_change_nothing() {
    let world = World::with_clock();
    world.admin(&["tenant", "add", "other"]);
    let [runner, revoked] = ["builder", "revoked"].map(|name| RawRunner::enrolled(&world, name, &[]));
    let foreign = RawRunner::enrolled(&world, "foreign", &["--tenant", "other"]);
    world.admin(&["runner", "revoke", "revoked"]);
    world.queue(&"1".repeat(40), &[]);
    assert!(foreign.claim().is_null());
    let lease = runner.claim();
    let (path, body) = (result_path(&lease), passing_result().to_string().into_bytes());
    let heartbeat = runner.signed(&path.replace("result", "heartbeat"), br#"{"stage": "running"}"#.into(), 0);
    world.send(heartbeat.try_clone().unwrap()).ok();
    let before = world.tables();

    let signed = || runner.signed(&path, body.clone(), 0);
    let headers_of = |request: reqwest::RequestBuilder| request.build().unwrap().headers().clone();
    let mut forged = headers_of(signed());
    forged.insert(
        "signature",
        headers_of(RawRunner::stranger(&world).signed(&path, body.clone(), 0))["signature"].clone(),
    );
    let unsigned = || world.http.post(format!("{}{path}", world.url)).body(body.clone());
    let stolen_key = json!({"public_key": SecretKey::generate().public_key(), "proof": runner.key.succession_proof(&runner.key.public_key())});
    let cases = [
        (unsigned(), 401, "invalid_signature"),
        (unsigned().headers(forged), 401, "invalid_signature"),
        (unsigned().headers(headers_of(runner.signed(routes::CLAIM, body.clone(), 0))), 401, "invalid_signature"),
        (signed().body("{}"), 401, "digest_mismatch"),
        (heartbeat, 401, "replayed_nonce"),
        (runner.signed(&path, body.clone(), -310), 401, "stale_signature"),
        (runner.signed(&path, body.clone(), 400), 401, "stale_signature"),
        (RawRunner::stranger(&world).signed(&path, body.clone(), 0), 401, "unknown_key"),
        (revoked.signed(&path, body.clone(), 0), 401, "runner_revoked"),
        (foreign.signed(&path, body.clone(), 0), 404, "not_found"),
        (runner.signed(routes::ROTATE_KEY, stolen_key.to_string().into(), 0), 401, "invalid_signature"),
        (world.http.get(format!("{}{path}", world.url)), 405, "method_not_allowed"),
    ];
    for (request, status, code) in cases {
        world.send(request).refused(status, code);
    }
    assert!(world.tables() == before);
    world.send(signed()).ok();
}

#[test]
fn a_body_past_a_limit_is_refused_by_that_limit_and_a_contradictory_result_is_not_taken() {
    let world = World::with_clock();
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    world.queue(&"1".repeat(40), &[]);
    let lease = runner.claim();
    let (path, before) = (result_path(&lease), world.tables());

    let bomb = zstd::bulk::compress(&vec![b' '; (128 << 20) + 1], 1).unwrap();
    let deep = format!(r#"{{"unknown": {}{}}}"#, "[".repeat(300), "]".repeat(300));
    let cases = [
        (runner.signed(routes::CLAIM, vec![b' '; 65 * 1024], 0), 413, "too_large", "64 KiB"),
        (
            runner.signed(&path, bomb, 0).header("content-encoding", "zstd"),
            413,
            "too_large",
            "128 MiB after decompression",
        ),
        (runner.signed(&path, deep.into(), 0), 413, "too_deep", "256 levels"),
        (runner.signed(&path, b"{}".into(), 0).header("content-encoding", "br"), 415, "unsupported_encoding", "zstd"),
        (runner.signed(&path, b"{".into(), 0), 400, "invalid_request", "EOF"),
    ];
    for (request, status, code, words) in cases {
        assert!(world.send(request).refused(status, code).contains(words), "{words}");
    }
    let contradictions = [
        ("checks", json!([])),
        ("tests", json!({"passed": 0, "failed": 1, "skipped": 0})),
        ("commit", json!({"id": "2".repeat(40), "dirty": false, "time": 0, "ancestors": []})),
        ("omitted_findings", json!(1)),
        ("schema", json!(2)),
    ];
    for (key, value) in contradictions {
        let mut result = passing_result();
        result[key] = value;
        runner.under(&lease, "result", &result).refused(422, "invalid_result");
    }
    assert!(world.tables() == before);
}
