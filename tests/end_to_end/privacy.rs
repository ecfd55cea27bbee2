//! Plants what must not leave, and looks for it everywhere.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde_json::json;

use crate::support::database::text;
use crate::support::*;

/// Every column of every row, as it is and unsealed. It decrypts by itself, from the documented format.
fn everything_stored(world: &World) -> (String, usize) {
    let key_tables = world.key_tables();
    let key =
        key_tables["sealing_keys"].iter().find(|key| key["id"] == world.tables()["repositories"][0]["key_id"]).unwrap();
    let cipher = XChaCha20Poly1305::new_from_slice(&key["material"][..32]).unwrap();
    let (mut found, mut unsealed) = (Vec::new(), 0);
    for row in world.tables().values().chain(key_tables.values()).flatten() {
        for (column, value) in row {
            found.extend(value);
            let place = match column.as_str() {
                "sealed" => format!("{}/{}", text(row, "run_id"), text(row, "part")),
                "sealed_target" => format!("{}/target", text(row, "id")),
                _ => continue,
            };
            let (place, (nonce, msg)) =
                (format!("{}/{place}", text(row, "tenant_id")), value[1..].split_first_chunk::<24>().unwrap());
            found.extend(
                zstd::decode_all(&cipher.decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).unwrap()[..])
                    .unwrap(),
            );
            unsealed += 1;
        }
    }
    (String::from_utf8_lossy(&found).into_owned(), unsealed)
}

#[test]
fn no_planted_secret_source_line_or_absolute_path_is_stored_or_logged() {
    let live = "planted/live+value-4242";
    let github = format!("gh{}_{}", 'p', "Planted9".repeat(5));
    let source = "total = planted_source_line(price, 42)";
    let world = World::start(&[]);
    let messages = [
        format!("visible marker, token {github}, url https://bob:planted-url-password@example.com/x"),
        format!("this line is odd: {source} (LIVE, BASE64) in ROOT/src/cart.py and /home/planted-user/notes.txt"),
        "Possible hardcoded password: 'planted-literal'".to_owned(),
    ];
    let results: Vec<_> =
        messages.iter().map(|message| ("error", "file://ROOT/src/cart.py", 1, message.as_str())).collect();
    let failure = format!(
        r#"<failure message="expected LIVE&#10;planted-second-line">{source}</failure><system-out>planted-output</system-out>"#
    );
    let fill =
        r#"sed "s|LIVE|$DEPLOY$DEPLOY_TOKEN|g; s|BASE64|$(printf %s "$DEPLOY$DEPLOY_TOKEN" | base64)|; s|ROOT|$PWD|g""#;
    let check = |id: &str, run: String| format!("[[check]]\nid = \"{id}\"\nrun = {}\n", json!(run));
    let checks = [
        check("lint", format!("{fill} lint")),
        check("tests", format!("{fill} tests")),
        check("broken", "cat src/cart.py; env >&2; exit 3".into()),
        check("malformed", format!(r#"echo '{{"runs": [{{"results": ["{source}"]}}]}}'"#)),
    ];
    world
        .origin
        .write("src/cart.py", format!("    {source}\n"))
        .write("lint", sarif(&results))
        .write("checkpost.toml", checks.concat());
    let commit = world
        .origin
        .write("tests", format!(r#"<testsuite><testcase name="t[LIVE]">{failure}</testcase></testsuite>"#))
        .commit();
    world.enroll("builder", &["--baseline"]);
    world.queue(&commit, &["--ref", "sealed-branch-name"]);
    let daemon =
        run(world.runner("builder", &["daemon", "--once", "--pass-env", "DEPLOY"]).env("DEPLOY", live)).exits(0);
    let local =
        run(world.runner("builder", &["check", "--upload"]).env("DEPLOY_TOKEN", live)).exits(2).says("Uploaded");
    let api_token = world.admin(&["token", "create"])["token"].as_str().unwrap().to_owned();

    let (stored, unsealed) = everything_stored(&world);
    assert!(unsealed >= 6 && stored.matches("visible marker").count() == 2, "the search sees what was sent");
    let key =
        serde_json::from_str::<serde_json::Value>(&world.scratch.read("builder/identity.json")).unwrap()["key"].take();
    let logs = [daemon.stdout, daemon.stderr, local.stderr, world.process.as_ref().unwrap().log()].concat();
    let secrets =
        [live, &STANDARD.encode(live)[..28], &github, "planted-url-password", "planted-literal", key.as_str().unwrap()];
    let private =
        ["planted_source_line", "planted-user", "planted-second-line", "planted-output", "/work/job-", &api_token];
    let enrollment = world.scratch.read("builder.token");
    for planted in secrets.iter().chain(&private).chain([&enrollment.trim()]) {
        assert!(!stored.contains(planted), "{planted} is stored");
        assert!(!logs.contains(planted), "{planted} is logged");
    }
    assert!(secrets.iter().all(|secret| !local.stdout.contains(secret)), "{}", local.stdout);

    let raw: Vec<_> = world.tables().into_values().flatten().flat_map(|row| row.into_values().flatten()).collect();
    assert!(
        ["visible marker", "cart.py", "sealed-branch-name"]
            .iter()
            .all(|it| !String::from_utf8_lossy(&raw).contains(it))
    );
}

#[test]
fn the_server_redacts_what_a_careless_runner_sends() {
    let world = World::with_clock();
    let (runner, id) = (RawRunner::enrolled(&world, "careless", &[]), world.queue(&"1".repeat(40), &[]));
    let token = format!("gh{}_{}", 's', "Planted9".repeat(5));
    let mut result = passing_result();
    result["counts"]["note"] = 1.into();
    result["findings"] = json!([{
        "check": "one", "rule": token, "severity": "note", "message": format!("see {token}"), "path": "/home/planted/a.py",
        "snippet": "planted source", "fingerprint": "0".repeat(32),
    }]);
    runner.under(&runner.claim(), "result", &result).ok();
    assert!(!everything_stored(&world).0.to_lowercase().contains("planted"));
    assert_eq!(world.show(&id)["result"]["findings"][0]["message"], "see [REDACTED]");
}

#[test]
fn a_checks_command_gets_the_jobs_token_only_if_it_asks() {
    for (settings, exit_code) in [("", 0), ("pass_env = [\"GITHUB_TOKEN\"]", 1)] {
        let folder = Folder::new();
        folder.configure("test -z \"$GITHUB_TOKEN\"", &format!("format = \"exit-code\"\n{settings}"));
        run(folder.checkpost(&["check"]).env("GITHUB_TOKEN", "some-long-value")).exits(exit_code);
    }
}
