//! Workflows that the server starts.

use serde_json::{Value, json};

use crate::check_runs::{routed, shown, summary};
use crate::support::github::{Fault, Pull};
use crate::support::*;

/// The job of a workflow run, with the commit that its inputs name checked out. Its token names the default branch.
fn job(world: &World, index: usize) -> WorkflowJob<'_> {
    let workflow_run = world.github.state().workflow_runs[index].clone();
    let commit = workflow_run["inputs"]["commit"].as_str().filter(|it| !it.is_empty()).unwrap_or("main");
    let mut job = world.workflow_job("workflow_dispatch", json!({"inputs": workflow_run["inputs"]}), commit);
    (job.claims["run_id"], job.claims["ref"]) = (workflow_run["id"].to_string().into(), "refs/heads/main".into());
    job.claims["sha"] = world.origin.git(&["rev-parse", "main"]).into();
    job.with_oidc()
}

fn world_with_pull_request(routing: &str) -> (World, Pull) {
    let world = routed(routing);
    world.origin.configure("true", "format = 'exit-code'").commit();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.commit();
    let pull = world.github.pull_request(&world.origin, 1);
    (world, pull)
}

fn baselines(world: &World) -> usize {
    world.audit_types().iter().filter(|kind| *kind == "baseline.updated").count()
}

#[test]
fn a_dispatched_job_takes_its_commit_from_the_record_and_only_a_push_writes_a_baseline() {
    let (world, pull) = world_with_pull_request("dispatch");
    let id = world.deliver("pull_request", world.github.pull_event("opened", &pull)).split_off(4);
    assert!(RawRunner::enrolled(&world, "daemon", &[]).claim().is_null());
    let mut by_hand = job(&world, 0);
    by_hand.claims["run_id"] = "999999".into();
    by_hand.with_oidc().upload(2).annotates("error", "did not dispatch");
    job(&world, 0).upload(0);
    assert_eq!([&world.show(&id)["commit"], &world.show(&id)["decision"]], [&pull.head, "pass"]);
    assert_eq!(baselines(&world), 0);

    world.deliver("push", world.github.push_event("main", &pull.base));
    job(&world, 1).upload(0);
    world.advance(0);
    assert_eq!(
        (baselines(&world), shown(&world)),
        (1, vec!["Checkpost: success".into(), "Checkpost (push): success".into()])
    );
}

#[test]
fn an_untrusted_pull_request_is_never_dispatched_and_a_daemon_is_preferred_while_it_is_seen() {
    let (world, pull) = world_with_pull_request("prefer-self-hosted");
    let mut outsiders = world.github.pull_event("opened", &Pull { number: 2, ..pull.clone() });
    outsiders["pull_request"]["author_association"] = "CONTRIBUTOR".into();
    let mut deleted_fork = world.github.pull_event("opened", &Pull { number: 3, ..pull.clone() });
    deleted_fork["pull_request"]["head"]["repo"] = Value::Null;
    for event in [world.github.pull_event("opened", &Pull { is_fork: true, ..pull.clone() }), outsiders, deleted_fork] {
        assert_eq!(world.show(&world.deliver("pull_request", event)[4..])["trust"], "untrusted");
        assert!(summary(&world).contains("safe mode"));
    }
    let dispatched_by_push = |branch| {
        (world.deliver("push", world.github.push_event(branch, &pull.base)), world.github.state().workflow_runs.len()).1
    };
    assert!(RawRunner::enrolled(&world, "daemon", &[]).claim().is_null());
    assert_eq!(dispatched_by_push("one"), 0);
    world.advance(301);
    assert_eq!(dispatched_by_push("two"), 1);
    world.admin(&["github", "routing", "disabled", "--repo", REPOSITORY]);
    assert_eq!(world.deliver("push", world.github.push_event("three", &pull.base)), "ignored:disabled");
    world.admin(&["github", "routing", "--inherit", "--repo", REPOSITORY]);
    assert_eq!(dispatched_by_push("four"), 2);
}

#[test]
fn a_dispatch_of_unknown_outcome_is_reconciled_and_never_sent_again() {
    let (world, pull) = world_with_pull_request("dispatch");
    let push = |branch, fault: Option<Fault>| {
        world.github.state().faults.extend(fault.map(|fault| ("POST /dispatches", fault)));
        world.deliver("push", world.github.push_event(branch, &pull.base));
    };
    push("lost", Some(Fault::LostReply));
    job(&world, 0).upload(0);
    world.github.state().hides_workflow_run_ids = true;
    push("older-server", None);
    job(&world, 1).upload(0);
    world.github.state().hides_workflow_run_ids = false;

    push("dies", None);
    let id = world.github.state().workflow_runs[2]["id"].clone();
    world.github.state().workflow_runs[2]["status"] = "completed".into();
    world.deliver("workflow_run", world.github.event(json!({"action": "completed", "workflow_run": {"id": id}})));
    assert!(shown(&world)[2].ends_with("failure") && summary(&world).contains("ended without reporting"));
    job(&world, 2).upload(0);

    push("never", Some(Fault::Down));
    world.advance(601);
    assert!(summary(&world).contains("never started"));
    world.github.state().has_workflow = false;
    push("missing", None);
    assert!(summary(&world).contains("would not start"));
    assert_eq!(
        shown(&world),
        ["success", "success", "success", "failure", "failure"].map(|it| format!("Checkpost (push): {it}"))
    );
    assert_eq!(world.github.state().workflow_runs.len(), 3);
    world.assert_traffic_is_as_described(&[
        "actions/create-workflow-dispatch",
        "actions/list-workflow-runs",
        "actions/get-workflow-run",
    ]);
}

#[test]
fn each_probe_is_a_numbered_revision_with_diagnostics() {
    let world = World::with_app();
    for (index, command, exit_code) in [(0, "no-such-linter .", 1), (1, "git status", 0)] {
        world.origin.configure(command, "").commit();
        world.admin(&["github", "probe", REPOSITORY]);
        world.advance(0);
        let job = job(&world, index);
        run(job.checkout.checkpost(&["probe", "--server", &world.url]).envs(&job.variables)).exits(exit_code);
    }
    world.github.state().has_workflow = false;
    world.admin(&["github", "probe", REPOSITORY]);
    world.advance(0);
    run(&mut world.server_command(&["github", "status", REPOSITORY]))
        .says("revision 3: failed\n  fault GitHub would not start")
        .says("revision 2: ready")
        .says("fault one: `no-such-linter` is not on the PATH");
    assert_eq!((world.admin(&["run", "list"]), shown(&world).len()), (json!([]), 0));
}
