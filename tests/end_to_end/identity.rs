use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{RawRunner, World, run};

#[test]
fn an_identity_is_private_and_is_refused_once_it_is_not() {
    let world = World::start(&[]);
    world.enroll("builder", &[]);
    for (name, mode, wider) in [("builder", 0o700, 0o750), ("builder/identity.json", 0o600, 0o644)] {
        let path = world.scratch.path(name);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, mode);
        fs::set_permissions(&path, fs::Permissions::from_mode(wider)).unwrap();
        run(&mut world.runner("builder", &["daemon"])).exits(2).says(&format!("chmod {mode:o}"));
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    }
    world.scratch.write("builder/identity.json", r#"{"version": 2}"#);
    run(&mut world.runner("builder", &["daemon"])).exits(2).says("has version 2");
    run(&mut world.runner("nobody", &["daemon"])).exits(2).says("run `checkpost enroll` first");
}

#[test]
fn a_token_enrolls_one_key_within_its_time() {
    let world = World::with_clock();
    let (token, late) = (world.invite("builder", &[]), world.invite("late", &[]));
    world.try_enroll("builder", &token).exits(0);
    world.try_enroll("builder", &token).exits(0).says("Enrolled as builder");
    world.try_enroll("thief", &token).exits(2).says("invalid_token");
    world.try_enroll("builder", &late).exits(2).says("already holds a runner");
    run(&mut world.server_command(&["runner", "invite", "builder", "--token-file", &token]))
        .exits(2)
        .says("revoke it first");
    world.advance(15 * 60);
    RawRunner::stranger(&world).enroll(&late).refused(401, "invalid_token");
}

#[test]
fn a_running_daemon_follows_a_rotation_and_ends_at_a_revocation() {
    let world = World::start(&[]);
    world.enroll("builder", &[]);
    let old =
        serde_json::from_str::<serde_json::Value>(&world.scratch.read("builder/identity.json")).unwrap()["key"].take();
    let mut daemon = world.daemon("builder", &[]);
    daemon.says("waiting for runs");
    run(&mut world.runner("builder", &["rotate-key"])).exits(0);

    let with_old_key = RawRunner { world: &world, key: serde_json::from_value(old).unwrap() };
    with_old_key.post("/runner/v1/claim", &serde_json::json!({"request_id": "a"})).refused(401, "unknown_key");
    let commit = world.origin.configure("true", "format = \"exit-code\"").commit();
    assert_eq!(world.await_state(&world.queue(&commit, &[]), "completed")["decision"], "pass");

    world.admin(&["runner", "revoke", "builder"]);
    let id = world.queue(&commit, &[]);
    daemon.says("this runner was revoked");
    assert_eq!((daemon.exit_code(), world.show(&id)["state"].as_str()), (Some(2), Some("queued")));
}
