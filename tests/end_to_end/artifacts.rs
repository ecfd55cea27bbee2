//! Files that a run keeps: what may leave the runner, and what the server does with it.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::database::text;
use crate::support::s3::Bucket;
use crate::support::*;

pub(crate) fn leased(world: &World) -> (RawRunner<'_>, Value, String) {
    let (runner, id) = (RawRunner::enrolled(world, "builder", &[]), world.queue(&"1".repeat(40), &[]));
    let lease = runner.claim();
    (runner, lease, id)
}

#[test]
fn text_is_redacted_and_a_secret_in_a_binary_or_a_link_out_is_refused() {
    let world = World::start(&[]);
    world.enroll("builder", &[]);
    world.scratch.write("outside", "private");
    let script = format!(
        r#"mkdir -p out; echo "key $DEPLOY_TOKEN" > out/log.txt; printf '\0%s' "$DEPLOY_TOKEN" > out/core; printf '\0\1' > out/image; ln -sf {} out/link"#,
        world.scratch.text_path("outside")
    );
    let settings =
        "format = 'exit-code'\nartifacts = [{path = 'out/log.txt', kind = 'log', retain = '2days'}, 'out/*']";
    world.origin.write(".gitignore", "out").configure(&script, settings).commit();
    let check = |flags: &[&str]| {
        let done =
            run(world.runner("builder", &["check", "--upload"]).args(flags).env("DEPLOY_TOKEN", "tops3cret-Value"))
                .exits(0);
        (done, world.artifacts(world.admin(&["run", "list"])[0]["id"].as_str().unwrap()))
    };

    assert!(
        check(&["--metadata-only"]).1.is_empty() && world.files("objects").is_empty() && world.count("uploads") == 0
    );
    let (done, artifacts) = check(&[]);
    done.says("out/core holds a secret").says("the artifact out/link");
    let described: Vec<_> =
        artifacts.iter().map(|it| json!([it["name"], it["kind"], it["role"], it["retain_until"].is_i64()])).collect();
    assert_eq!(described, [json!(["out/log.txt", "log", "one", true]), json!(["out/image", "file", "one", false])]);
    let log = world.follow(&artifacts[0]).text;
    assert!(log.starts_with("key ") && !log.contains("tops3cret"), "{log}");
    assert_eq!(world.follow(&artifacts[1]).text, "\0\u{1}");
}

#[test]
fn a_capability_works_once_under_its_lease_and_wrong_bytes_leave_nothing() {
    let world = World::with_clock();
    let (runner, lease, id) = leased(&world);
    let grant = || runner.declare(&lease, "a.txt", b"right", Value::Null).ok();
    for wrong in [&b"wrong"[..], b"righ", b"right and more"] {
        let grant = grant();
        assert!(
            !format!(
                "{:?}",
                world.rows("SELECT digest FROM uploads").iter().map(|it| text(it, "digest")).collect::<Vec<_>>()
            )
            .contains("ckp_")
        );
        world.send(world.upload(&grant, wrong)).refused(422, "artifact_mismatch");
        world.send(world.upload(&grant, b"right")).refused(401, "invalid_token");
    }

    runner.declare(&lease, "huge", b"", json!({"size": 1_u64 << 40})).refused(413, "too_large");
    RawRunner::enrolled(&world, "other", &[]).declare(&lease, "a.txt", b"right", Value::Null).refused(404, "not_found");
    let late = grant();
    world.advance(61);
    world.send(world.upload(&late, b"right")).refused(409, "lease_expired");
    assert!(world.artifacts(&id).is_empty() && world.files("objects").is_empty());
}

#[test]
fn a_link_is_for_one_artifact_and_ends_with_its_time_its_key_its_row_or_its_file() {
    let world = World::with_clock();
    let (runner, lease, id) = leased(&world);
    for name in ["a.html", "b.html", "c.html", "d.html"] {
        runner.attach(&lease, name, format!("<script>{name}").as_bytes(), Value::Null);
    }
    let lines = world.artifacts(&id);
    let reply = world.follow(&lines[0]);
    assert_eq!(
        (reply.text.as_str(), reply.headers["content-type"].to_str().unwrap()),
        ("<script>a.html", "application/octet-stream")
    );
    assert!(reply.headers["content-disposition"].to_str().unwrap().starts_with("attachment;"));
    assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    let member = |index: usize, name: &str| lines[index][name].as_str().unwrap();
    assert_eq!(world.follow(&json!({"url": member(0, "url").replace(member(0, "id"), member(1, "id"))})).status, 404);

    runner.attach(&lease, "b.html", b"replaced", Value::Null);
    let part = |index| {
        world.files("objects").into_iter().find(|it| it.display().to_string().contains(member(index, "id"))).unwrap()
    };
    std::fs::write(part(2), "short").unwrap();
    let (linked, outside) = (part(3), world.scratch.path("outside"));
    std::fs::rename(&linked, &outside).and_then(|()| symlink(&outside, &linked)).unwrap();
    assert_eq!(lines.iter().map(|it| world.follow(it).status == 200).collect::<Vec<_>>(), [true, false, false, false]);

    world.admin(&["artifact", "rotate-link-key"]);
    let fresh = &world.artifacts(&id)[0];
    assert_eq!([&lines[0], fresh].map(|it| world.follow(it).status), [404, 200]);
    world.advance(16 * 60);
    assert_eq!(world.follow(fresh).status, 404);
}

fn outcomes(world: &World) -> Vec<String> {
    let events = world.rows("SELECT metadata FROM audit_events WHERE kind = 'artifact.object.deleted' ORDER BY id");
    events.iter().map(|it| text(it, "metadata").parse::<Value>().unwrap()["outcome"].as_str().unwrap().into()).collect()
}

#[test]
fn an_object_goes_with_its_last_row_and_a_failure_is_never_called_a_deletion() {
    let world = World::with_clock();
    let (runner, lease, _) = leased(&world);
    let put = |name, bytes: &str| {
        runner.attach(&lease, name, bytes.as_bytes(), Value::Null);
        world.advance(0);
        world.files("objects").len()
    };
    assert_eq!([put("a", "same"), put("b", "same")], [1, 1]);
    let inventory = world.admin(&["inventory"]);
    let held = inventory.as_array().unwrap().iter().find(|it| it["class"] == "artifacts").unwrap();
    let on_disk = world.files("objects")[0].metadata().unwrap().len();
    assert_eq!((&held["count"], &held["bytes"]), (&json!(2), &json!(on_disk)));
    assert_eq!([put("a", "a2"), put("b", "b2")], [2, 2]);
    assert_eq!((world.audited("artifact.object.deletion_skipped"), outcomes(&world)), (1, vec!["deleted".into()]));

    std::fs::remove_dir_all(world.scratch.path("data/objects")).unwrap();
    put("a", "a3");
    assert_eq!(outcomes(&world), ["deleted", "missing"]);

    world.scratch.write("data/bystander/x/0", "stays");
    world.sql("UPDATE artifacts SET locator = '../bystander/x' WHERE id = (SELECT min(id) FROM artifacts)").unwrap();
    put("b", "b3");
    until("a dead letter", || {
        world.advance(900);
        world.admin(&["dead-letter", "list"]).get(0).cloned()
    });
    assert_eq!((outcomes(&world).len(), world.scratch.read("data/bystander/x/0").as_str()), (2, "stays"));
}

#[test]
fn s3_keeps_replaces_exports_and_erases_as_a_folder_does() {
    let Some(bucket) = Bucket::start() else { return };
    let mut world = World::empty(database::wants_postgres());
    world.variables = bucket.variables();
    world.serve(&[]);
    world.register_origin();
    let (runner, lease, id) = leased(&world);
    let large = "in three parts\n".repeat(300_000);
    world
        .send(world.upload(
            &runner.declare(&lease, "bad", large.as_bytes(), Value::Null).ok(),
            large.to_uppercase().as_bytes(),
        ))
        .refused(422, "artifact_mismatch");
    assert_eq!(bucket.count(), 0);
    runner.attach(&lease, "large", large.as_bytes(), Value::Null);
    runner.attach(&lease, "small", b"first", Value::Null);
    runner.attach(&lease, "small", b"second", Value::Null);
    until("the deletion", || (outcomes(&world) == ["deleted"]).then_some(()));
    assert!(bucket.count() == 4 && world.follow(&world.artifacts(&id)[0]).text == large);
    assert!(world.export(&[]).values().any(|content| *content == large));

    run(world.server_command(&["erase", "--now", "--yes"]).env_remove("CHECKPOST_OBJECT_STORE"))
        .exits(2)
        .says("s3://bucket/checkpost");
    world.admin(&["erase", "--yes"]);
    until("the stored export", || world.admin(&["exports"])[0]["size"].as_u64());
    assert_eq!(bucket.count(), 5);
    world.admin(&["erase", "--now", "--yes"]);
    assert_eq!((bucket.count(), world.files("objects").len()), (0, 0));
}

#[test]
fn a_log_in_another_encoding_keeps_no_token() {
    let (world, token) = (World::start(&[]), format!("ghp_{}", "Zq8r".repeat(9)));
    world.enroll("builder", &[]);
    let utf16: Vec<_> = format!("\u{feff}{token}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let logs = world
        .origin
        .write("a.log", [&[0xcf; 200][..], b" ", token.as_bytes()].concat())
        .write("b.log", format!("{:200}\0 {token}", ""));
    logs.write("c.log", utf16).configure("true", "format = 'exit-code'\nartifacts = ['*.log']").commit();
    run(&mut world.runner("builder", &["check", "--upload"])).exits(0).says("c.log holds a secret");
    let artifacts = world.artifacts(world.admin(&["run", "list"])[0]["id"].as_str().unwrap());
    assert_eq!(artifacts.iter().map(|it| world.follow(it).text.contains(&token)).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn a_lost_object_is_sent_again_and_a_damaged_one_holds_up_no_erasure() {
    let world = World::with_clock();
    let (runner, lease, id) = leased(&world);
    runner.attach(&lease, "a", b"same", Value::Null);
    std::fs::remove_file(&world.files("objects")[0]).unwrap();
    runner.attach(&lease, "b", b"same", Value::Null);
    assert_eq!(
        (world.follow(&world.artifacts(&id)[1]).text.as_str(), world.audited("artifact.downloaded")),
        ("same", 1)
    );

    let part = &world.files("objects")[0];
    std::fs::write(part, vec![1; part.metadata().unwrap().len() as usize]).unwrap();
    run(&mut world.server_command(&["export", "--output", &world.scratch.text_path("a.zip")]))
        .exits(2)
        .says("all but 2");
    world.verify("a.zip").exits(0).says("INCOMPLETE");
    world.admin(&["erase", "--yes", "--repo", REPOSITORY]);
    assert!(
        world
            .admin(&["inventory"])
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["class"] == "runs" && it["next_deletion"].is_string())
    );
    world.advance(31 * DAY);
    assert_eq!(world.erasure_states(), ["done"]);
}
