//! `check --upload`, and which runs become baselines.

use serde_json::{Value, json};

use crate::scope;
use crate::support::{World, run};

fn world() -> World {
    let world = World::start(&[]);
    world.enroll("trusted", &["--baseline"]);
    world.enroll("plain", &[]);
    scope::configure(&world.origin, "new");
    world.origin.write("src/old.txt", "BAD old\n").commit();
    world
}

fn upload(world: &World, runner: &str, arguments: &[&str]) -> Value {
    run(world.runner(runner, &["check", "--upload", "--format", "json"]).args(arguments)).says("Uploaded: ").json()
}

/// The commit of the baseline that a run on another branch gets.
fn baseline_commit(world: &World, arguments: &[&str]) -> Value {
    upload(world, "plain", &[&["--ref", "probe"], arguments].concat())["baseline"]["commit"].take()
}

#[test]
fn what_is_printed_is_what_is_stored_and_a_branch_is_compared_with_its_base() {
    let world = world();
    let printed = upload(&world, "trusted", &[]);
    assert_eq!(printed["decision"], "fail");
    assert_eq!(world.show(world.admin(&["run", "list"])[0]["id"].as_str().unwrap())["result"], printed);
    assert_eq!(upload(&world, "trusted", &[])["decision"], "fail", "a re-run is not compared with itself");

    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.commit();
    assert_eq!(upload(&world, "plain", &["--base", "main"])["decision"], "pass");
    let commit =
        world.origin.write("src/old.txt", "fine\n").write("src/new.txt", "BAD new, and unlike the other\n").commit();
    let id = world.queue(&commit, &["--ref", "topic", "--base", "main"]);
    run(&mut world.runner("plain", &["daemon", "--once"])).exits(0);
    let result = world.show(&id)["result"].take();
    assert_eq!(
        (&result["decision"], &result["baseline"]["new"], &result["baseline"]["fixed"]),
        (&json!("fail"), &json!(1), &json!(1))
    );
}

#[test]
fn only_a_granted_runners_clean_complete_and_newer_run_becomes_the_baseline() {
    let world = world();
    let first = world.origin.git(&["rev-parse", "HEAD"]);
    upload(&world, "plain", &[]);
    assert_eq!(baseline_commit(&world, &[]), Value::Null);

    let second = world.origin.commit();
    upload(&world, "trusted", &[]);
    assert_eq!(baseline_commit(&world, &[]), second);
    assert_eq!(baseline_commit(&world, &["--suite", "windows"]), Value::Null);
    assert_eq!(baseline_commit(&world, &["--base", "release"]), Value::Null);

    world.origin.git(&["switch", "--quiet", "--detach", &first]);
    upload(&world, "trusted", &["--ref", "main"]);
    world.origin.git(&["switch", "--quiet", "main"]);
    world.origin.commit();
    world.origin.write("src/uncommitted.txt", "BAD\n");
    upload(&world, "trusted", &[]);
    world.origin.configure("exit 3", "format = \"lines\"").commit();
    upload(&world, "trusted", &[]);
    assert_eq!(baseline_commit(&world, &[]), second);
}

#[test]
fn a_failed_commit_fails_again_after_its_branch_has_moved_on() {
    let world = world();
    upload(&world, "trusted", &[]);
    let bad = world.origin.write("src/new.txt", "BAD new\n").commit();
    upload(&world, "trusted", &[]);
    world.origin.git(&["switch", "--quiet", "--detach"]);
    assert_eq!(upload(&world, "plain", &[])["decision"], "fail");
    world.origin.commit();
    assert_eq!(upload(&world, "trusted", &["--ref", "main"])["decision"], "pass");
    world.origin.git(&["switch", "--quiet", "--detach", &bad]);
    assert_eq!(upload(&world, "trusted", &["--ref", "main"])["decision"], "fail");
}

#[test]
fn a_failed_upload_shows_the_findings_and_is_no_pass() {
    let mut world = world();
    world.origin.write("src/old.txt", "fine\n");
    run(&mut world.runner("plain", &["check", "--upload", "--repository", "acme/unknown"]))
        .exits(2)
        .says("PASS")
        .says("repo add");
    world.process = None;
    run(&mut world.runner("plain", &["check", "--upload"])).exits(2).says("PASS").says("cannot reach the server");
}
