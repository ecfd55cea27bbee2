//! Uploads from GitHub Actions, with no stored secret.

use checkpost_protocol::{random_hex, routes};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};

use crate::scope;
use crate::support::github::{Fault, KEY_ID, RsaKey, sign_token};
use crate::support::{RawRunner, Reply, World, passing_result};

fn claims(world: &World, runner: &RawRunner<'_>) -> Value {
    let claims = world.github.job_claims("push", "refs/heads/main", &"1".repeat(40));
    world.github.state().dated(claims, &format!("{}#{}", world.url, runner.key.public_key().thumbprint()))
}

fn open(runner: &RawRunner<'_>, token: &str, request_id: &str) -> Reply {
    runner.post(
        routes::OPEN_JOB,
        &json!({"request_id": request_id, "token": token, "public_key": runner.key.public_key()}),
    )
}

#[test]
fn each_wrong_token_is_refused_and_changes_nothing() {
    let world = World::with_clock();
    let runner = RawRunner::stranger(&world);
    let (good, before) = (claims(&world, &runner), world.tables());
    let changed = |name: &str, value: Value| {
        let mut claims = good.clone();
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        sign_token(&claims, Algorithm::RS256, None)
    };
    let now = good["iat"].as_i64().unwrap();
    let signed = sign_token(&good, Algorithm::RS256, None);
    let unsigned_header = base64::Engine::encode(
        &base64::engine::general_purpose::URL_SAFE_NO_PAD,
        json!({"alg": "none", "kid": KEY_ID}).to_string(),
    );
    let mut cases = vec![
        (changed("iss", format!("{}/other", world.github.issuer()).into()), "does not list"),
        (changed("aud", world.url.clone().into()), "another server or another key"),
        (changed("aud", claims(&world, &RawRunner::stranger(&world))["aud"].take()), "another server or another key"),
        (changed("aud", good["aud"].as_str().unwrap().replace("#", "/other#").into()), "another server or another key"),
        (sign_token(&good, Algorithm::RS256, Some(RsaKey::generate().signing())), "does not verify"),
        (sign_token(&good, Algorithm::RS512, None), "RS256"),
        (sign_token(&good, Algorithm::HS256, Some(EncodingKey::from_secret(b"public"))), "RS256"),
        (format!("{unsigned_header}.{}.", signed.split('.').nth(1).unwrap()), "malformed"),
        (changed("exp", (now - 60).into()), "has expired"),
        (changed("nbf", (now + 200).into()), "ahead"),
    ];
    let required = [
        "iss",
        "aud",
        "jti",
        "exp",
        "iat",
        "nbf",
        "repository_id",
        "repository_owner_id",
        "sha",
        "ref",
        "event_name",
        "run_id",
    ];
    cases.extend(required.map(|name| (changed(name, Value::Null), "lacks a claim")));
    for (token, words) in cases {
        let detail = open(&runner, &token, "a").refused(401, "invalid_token");
        assert!(detail.contains(words), "{detail} lacks {words}");
    }
    for id in ["repository_id", "repository_owner_id"] {
        assert!(open(&runner, &changed(id, "77".into()), "a").refused(404, "not_found").contains("-id 77"));
    }
    let thief = RawRunner::stranger(&world);
    thief
        .post(routes::OPEN_JOB, &json!({"request_id": "a", "token": signed, "public_key": runner.key.public_key()}))
        .refused(401, "invalid_signature");
    assert!(world.tables() == before);
    assert_eq!(world.github.state().seen.iter().filter(|line| line.ends_with("/jwks")).count(), 1);

    let lease = open(&runner, &signed, "a").ok();
    assert_eq!(open(&runner, &signed, "a").ok()["id"], lease["id"], "a lost reply");
    assert!(open(&runner, &signed, "b").refused(401, "invalid_token").contains("used before"));
    let mut same_id = claims(&world, &thief);
    same_id["jti"] = good["jti"].clone();
    assert!(
        open(&thief, &sign_token(&same_id, Algorithm::RS256, None), "a")
            .refused(401, "invalid_token")
            .contains("used before")
    );
}

#[test]
fn a_jobs_key_is_good_for_its_own_run_only() {
    let world = World::with_clock();
    world.queue(&"2".repeat(40), &[]);
    let [runner, other] = [(); 2].map(|()| RawRunner::stranger(&world));
    let fresh_token = |runner| sign_token(&claims(&world, runner), Algorithm::RS256, None);
    let [lease, others] = [&runner, &other].map(|runner| open(runner, &fresh_token(runner), "a").ok());
    assert_eq!((&lease["commit"], &lease["ref"]), (&json!("1".repeat(40)), &json!("refs/heads/main")));
    for path in [routes::CLAIM, routes::OPEN, routes::ROTATE_KEY, routes::EVENTS] {
        runner.post(path, &json!({"request_id": random_hex::<4>()})).refused(403, "forbidden");
    }
    open(&runner, &fresh_token(&runner), "b").refused(401, "invalid_token");
    runner.under(&others, "result", &passing_result()).refused(404, "not_found");
    runner.under(&lease, "result", &passing_result()).ok();
    assert_eq!(world.admin(&["runner", "list"]), json!([]));
}

#[test]
fn only_a_push_writes_the_baseline_and_each_matrix_job_has_its_own() {
    let world = World::start(&[]);
    scope::configure(&world.origin, "new");
    world.origin.write("src/a.txt", "BAD old\n").commit();
    for event in
        ["pull_request_target", "workflow_run", "issue_comment", "workflow_dispatch", "repository_dispatch", "push"]
    {
        let finished = world.workflow_job(event, json!({}), "refs/heads/main").with_oidc().upload(1);
        assert!(
            !finished.outputs.contains_key("new") && finished.outputs["run-url"].starts_with(&world.url),
            "{event}"
        );
    }
    world.origin.commit();
    assert_eq!(world.push_job().with_oidc().upload(0).outputs["new"], "0");
    world.push_job().with("CHECKPOST_MATRIX", r#"{"os": "mac", "node": 22}"#).with_oidc().upload(1);
    assert_eq!(world.admin(&["run", "list"])[0]["suite"], "check (node=22, os=mac)");
}

#[test]
fn reports_of_other_steps_leave_the_tree_clean_and_anything_else_is_pointed_out() {
    let world = World::start(&[]);
    world.origin.commit();
    let job = world.push_job().with_oidc();
    job.checkout.write("out/junit.xml", r#"<testsuite><testcase name="a"/></testsuite>"#);
    let arguments = ["--server", &world.url, "--report", "out/*.xml"];
    assert_eq!(job.check(&arguments, 0).outputs["tests-passed"], "1");
    assert!(world.audit_types().contains(&"baseline.updated".into()));
    job.checkout.write("out/made.py", "");
    job.check(&arguments, 0).annotates("warning", "no baseline");
}

#[test]
fn a_failed_upload_fails_the_step_unless_it_is_optional_or_there_can_be_no_token() {
    let mut world = World::start(&[]);
    world.origin.configure("test -z \"$ACTIONS_ID_TOKEN_REQUEST_TOKEN$GITHUB_TOKEN\"", "format = 'exit-code'").commit();
    world.origin.git(&["branch", "topic"]);
    world.origin.commit();
    let mut pull = world.github.pull_request(&world.origin, 1);
    world.github.state().faults =
        vec![("/request", Fault::Down), ("/request", Fault::LostReply), ("/jwks", Fault::Down)];
    world.pull_request_job(&pull).with_oidc().upload(0);
    assert_eq!(
        world.pull_request_job(&pull).upload(2).annotates("error", "id-token: write").outputs["decision"],
        "error"
    );
    world
        .pull_request_job(&pull)
        .with("GITHUB_ACTOR", "dependabot[bot]")
        .upload(0)
        .annotates("notice", "Dependabot gets no OIDC");

    world.process = None;
    world.push_job().with_oidc().upload(2).annotates("error", "cannot reach the server");
    world
        .push_job()
        .with_oidc()
        .check(&["--server", &world.url, "--upload-optional"], 0)
        .annotates("warning", "the upload failed");
    pull.is_fork = true;
    world.pull_request_job(&pull).upload(0).annotates("notice", "from a fork gets no OIDC");
}
