//! The whole loop, through the real daemon.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn entered(run: &Value) -> Vec<&str> {
    run["transitions"].as_array().unwrap().iter().map(|transition| transition["to"].as_str().unwrap()).collect()
}

#[test]
fn a_run_is_claimed_checked_out_and_reported() {
    let world = World::start(&[]);
    world.origin.write("report", sarif(&[("error", "a.py", 1, "undefined")]));
    let commit = world.origin.configure("mkdir -p a/b; touch a/b/c; chmod -R a-w a; cat report", "").commit();
    world.origin.write("report", sarif(&[])).commit();
    world.enroll("builder", &[]);
    let mut daemon = world.daemon("builder", &["--once"]);
    daemon.says("waiting for runs");
    let id = world.queue(&commit, &["--ref", "main"]);
    assert_eq!(daemon.exit_code(), Some(0));

    let shown = world.show(&id);
    assert_eq!(
        (&shown["state"], &shown["decision"], &shown["trust"]),
        (&json!("completed"), &json!("fail"), &json!("trusted"))
    );
    assert_eq!(shown["result"]["commit"]["id"], commit);
    assert_eq!(entered(&shown)[..3], ["queued", "claimed", "preparing_source"]);
    run(&mut world.server_command(&["run", "show", &id]))
        .exits(0)
        .says("a.py:1: error: undefined [R1]")
        .says("attempt 1 by builder");
    assert_eq!(world.workspaces(), [""; 0]);
    assert_eq!(
        world.audit_types()[2..],
        ["runner.invited", "runner.enrolled", "run.created", "run.claimed", "run.completed"]
    );
}

#[test]
fn eight_daemons_give_each_of_200_runs_exactly_one_verdict() {
    let world = World::start(&[]);
    let commit = world.origin.configure("true", "format = \"exit-code\"").commit();
    let names: Vec<_> = (0..8).map(|number| format!("runner-{number}")).collect();
    names.iter().for_each(|name| world.enroll(name, &[]));
    let _daemons: Vec<_> = names.iter().map(|name| world.daemon(name, &[])).collect();
    let token = world.admin(&["token", "create", "--write"])["token"].take();
    for _ in 0..200 {
        let request = world.http.post(format!("{}/api/v1/runs", world.url)).bearer_auth(token.as_str().unwrap());
        world.send(request.json(&json!({"repository": REPOSITORY, "commit": commit}))).ok();
    }
    let runs = until("every run to complete", || {
        Some(world.admin(&["run", "list"]))
            .filter(|runs| runs.as_array().unwrap().iter().all(|run| run["state"] == "completed"))
    });

    let runs = runs.as_array().unwrap();
    assert!(runs.iter().all(|run| run["decision"] == "pass"));
    assert_eq!(runs.iter().map(|run| run["rerun"].as_i64().unwrap()).collect::<BTreeSet<_>>(), (0..200).collect());
    let tables = world.tables();
    let distinct = |column: &str| tables["attempts"].iter().map(|row| &row[column]).collect::<BTreeSet<_>>().len();
    assert_eq!((tables["attempts"].len(), distinct("run_id"), distinct("ending")), (200, 200, 1));
    assert!(distinct("runner_id") > 1);
    assert_eq!(world.audit_types().iter().filter(|kind| *kind == "run.completed").count(), 200);
    assert_eq!(world.workspaces(), [""; 0]);
}

#[test]
fn a_job_gets_an_allow_listed_environment_and_runs_no_hook() {
    let world = World::start(&[]);
    let (seen, hooked) = (world.scratch.text_path("environment"), world.scratch.text_path("hooked"));
    world.scratch.write("hooks/post-checkout", format!("#!/bin/sh\ntouch {hooked}\n"));
    world.scratch.write("gitconfig", format!("[core]\nhooksPath = {}\n", world.scratch.text_path("hooks")));
    run(command("chmod").arg("+x").arg(world.scratch.path("hooks/post-checkout"))).exits(0);
    world.queue(
        &world.origin.configure(&format!("env > {seen}"), "format = \"exit-code\"\npass_env = [\"PRIVATE\"]").commit(),
        &[],
    );
    world.enroll("builder", &[]);
    let mut daemon = world.runner("builder", &["daemon", "--once", "--pass-env", "WANTED"]);
    run(daemon.envs([("PRIVATE", "a"), ("WANTED", "b"), ("GIT_CONFIG_GLOBAL", &world.scratch.text_path("gitconfig"))]))
        .exits(0);

    let environment = world.scratch.read("environment");
    assert!(environment.contains("WANTED=b") && environment.contains("CI=true"));
    assert!(!environment.contains("PRIVATE") && !environment.contains("CHECKPOST_"));
    assert!(!world.scratch.path("hooked").exists());
}

#[test]
fn a_mirror_stands_in_for_the_origin_and_a_workspace_can_be_kept() {
    let world = World::start(&[]);
    let id = world.queue(&world.origin.configure("true", "format = \"exit-code\"").commit(), &[]);
    world.origin.git(&["clone", "--quiet", "--mirror", ".", &world.scratch.text_path("mirrors/acme/shop.git")]);
    std::fs::remove_dir_all(world.origin.path(".git")).unwrap();
    world.enroll("builder", &[]);
    let arguments = ["daemon", "--once", "--keep-workspace", "--mirror-root", &world.scratch.text_path("mirrors")];
    run(&mut world.runner("builder", &arguments)).exits(0);
    assert_eq!(world.show(&id)["decision"], "pass");
    assert!(matches!(&world.workspaces()[..], [kept] if kept.starts_with("kept-")));
}

#[test]
fn a_commit_that_cannot_be_checked_ends_as_an_error_that_says_why() {
    let world = World::start(&[]);
    let unconfigured = world.queue(&world.origin.commit(), &[]);
    let mistaken = world.queue(&world.origin.write("checkpost.toml", "\nprivate_words = 1\n").commit(), &[]);
    let missing = world.queue(&"1".repeat(40), &[]);
    world.enroll("builder", &[]);
    let _daemon = world.daemon("builder", &["--jobs", "2"]);
    for (id, words) in
        [(unconfigured, "has no checkpost.toml"), (mistaken, "a mistake on line 2"), (missing, "could not be fetched")]
    {
        let shown = world.await_state(&id, "completed");
        assert_eq!(shown["decision"], "error");
        assert!(shown.to_string().contains(words) && !shown.to_string().contains("private_words"), "{shown}");
    }
}

#[test]
fn a_job_is_stopped_when_its_lease_is_lost() {
    let world = World::start(&["--lease-seconds", "4"]);
    let id = world.queue_held_job();
    world.enroll("builder", &[]);
    let mut daemon = world.daemon("builder", &["--once"]);
    let pid = world.scratch.await_line("started");
    world.admin(&["run", "cancel", &id]);
    daemon.says("its lease was lost");
    wait_until_gone(&pid);
    assert_eq!((world.show(&id)["state"].as_str(), world.workspaces().len()), (Some("cancelled"), 0));
}

#[test]
fn the_first_sigterm_drains_and_the_second_relinquishes() {
    for signals in [1, 2] {
        let world = World::start(&[]);
        let id = world.queue_held_job();
        world.enroll("builder", &[]);
        let mut daemon = world.daemon("builder", &[]);
        let pid = world.scratch.await_line("started");
        daemon.signal(Signal::TERM);
        daemon.says("draining");
        let later = world.queue_held_job();
        if signals == 1 {
            world.scratch.write("release", "");
        } else {
            daemon.signal(Signal::TERM);
        }
        assert_eq!(daemon.exit_code(), Some(0));

        wait_until_gone(&pid);
        assert_eq!(world.show(&id)["attempts"][0]["ending"], if signals == 1 { "reported" } else { "relinquished" });
        assert_eq!(world.show(&id)["state"], if signals == 1 { "completed" } else { "queued" });
        assert_eq!((world.show(&later)["state"].as_str(), world.workspaces().len()), (Some("queued"), 0));
    }
}

#[test]
fn a_workspace_that_cannot_be_removed_is_reported_and_the_verdict_stands() {
    let world = World::start(&[]);
    // Root can delete anything but an immutable file. Others cannot delete from a read-only folder.
    let (pin, unpin) = if rustix::process::geteuid().is_root() {
        ("chattr +i checkpost.toml", "chattr -R -i .")
    } else {
        ("chmod a-w ../..", "chmod u+w .")
    };
    let id = world.queue(&world.origin.configure(pin, "format = \"exit-code\"").commit(), &[]);
    world.enroll("builder", &[]);
    let done = run(&mut world.runner("builder", &["daemon", "--once"]));
    run(command("sh").args(["-c", unpin]).current_dir(world.scratch.path("work")));
    if available("a file system with immutable files", world.show(&id)["decision"] == "pass") {
        done.exits(0).says("could not be removed");
        assert!(world.audit_types().contains(&"workspace_cleanup_failed".to_owned()));
    }
}

#[test]
fn nothing_is_claimed_without_free_disk() {
    let world = World::start(&[]);
    let id = world.queue(&world.origin.commit(), &[]);
    world.enroll("builder", &[]);
    world.daemon("builder", &["--min-free-mib", "999999999999"]).says("not claiming");
    assert_eq!(world.show(&id)["state"], "queued");
}

#[test]
fn quickstart_checks_the_example_and_its_result_outlasts_the_server() {
    let world = World::empty(database::wants_postgres());
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");
    let quickstart = |arguments: &[&str]| {
        let mut command = world.server_command(&["quickstart", example, "--listen", "127.0.0.1:0"]);
        command.args(arguments).env("CARGO_TARGET_DIR", world.scratch.path("target"));
        command
    };
    let mut serving = Background::start(&mut quickstart(&[]));
    serving.says("Listening on");
    assert!(serving.log().contains("src/lib.rs:8:5: warning: unneeded `return` statement [clippy::needless_return]"));
    let link = serving.log().split_whitespace().find(|word| word.contains("/sign-in/")).unwrap().to_owned();
    assert_eq!(world.send(world.http.get(link)).status, 303);
    drop(serving);

    let id = world.admin(&["run", "list"])[0]["id"].take();
    run(&mut world.server_command(&["run", "show", id.as_str().unwrap()]))
        .says("[tests::ten_per_cent_off]")
        .says("signed with the key");
    assert_eq!(run(&mut quickstart(&["--once", "--json"])).exits(1).json()["decision"], "fail");
    assert_eq!(world.admin(&["runner", "list"]).as_array().unwrap().len(), 1);
}
