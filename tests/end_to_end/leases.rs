use serde_json::json;

use crate::support::{REPOSITORY, RawRunner, World, passing_result};

const COMMIT: &str = "1111111111111111111111111111111111111111";

#[test]
fn an_expired_lease_requeues_the_run_and_can_no_longer_report() {
    let world = World::with_clock();
    let (slow, next) = (RawRunner::enrolled(&world, "slow", &[]), RawRunner::enrolled(&world, "next", &[]));
    let id = world.queue(COMMIT, &[]);
    let stale = slow.claim();
    assert!(next.claim().is_null());
    world.advance(61);
    world.await_state(&id, "queued");

    let current = next.claim();
    assert_eq!((&current["run_id"], &current["attempt"]), (&json!(id), &json!(2)));
    slow.under(&stale, "result", &passing_result()).refused(409, "lease_expired");
    slow.under(&stale, "heartbeat", &json!({"stage": "running"})).refused(409, "lease_expired");
    next.under(&current, "result", &passing_result()).ok();
    assert_eq!(world.show(&id)["decision"], "pass");
}

#[test]
fn after_three_attempts_a_run_ends_as_an_error() {
    let world = World::with_clock();
    let (runner, id) = (RawRunner::enrolled(&world, "slow", &[]), world.queue(COMMIT, &[]));
    for (attempt, state) in [(1, "queued"), (2, "queued"), (3, "completed")] {
        assert_eq!(runner.claim()["attempt"], attempt);
        world.advance(61);
        world.await_state(&id, state);
    }
    let run = world.show(&id);
    assert_eq!((&run["decision"], &run["inferred"]), (&json!("error"), &json!(true)));
    assert!(runner.claim().is_null());
}

#[test]
fn heartbeats_keep_a_lease_and_are_not_events_and_stages_never_go_back() {
    let world = World::with_clock();
    let (runner, id) = (RawRunner::enrolled(&world, "steady", &[]), world.queue(COMMIT, &[]));
    let (lease, events) = (runner.claim(), world.audit_types());
    for stage in ["preparing_source", "running", "preparing_source", "running"] {
        world.advance(30);
        runner.under(&lease, "heartbeat", &json!({"stage": stage})).ok();
        assert!(runner.claim().is_null());
    }
    assert_eq!(world.audit_types(), events);
    let run = world.show(&id);
    let entered: Vec<_> = run["transitions"].as_array().unwrap().iter().map(|transition| &transition["to"]).collect();
    assert_eq!(entered, ["queued", "claimed", "preparing_source", "running"]);
}

#[test]
fn the_same_result_again_is_accepted_and_another_is_a_conflict() {
    let world = World::with_clock();
    let (runner, id) = (RawRunner::enrolled(&world, "builder", &[]), world.queue(COMMIT, &[]));
    let (lease, mut result) = (runner.claim(), passing_result());
    runner.under(&lease, "result", &result).ok();
    let stored = world.show(&id);
    world.advance(120);
    runner.under(&lease, "result", &result).ok();
    result["decision"] = "fail".into();
    runner.under(&lease, "result", &result).refused(409, "result_conflict");
    assert_eq!(world.show(&id), stored);
}

#[test]
fn a_runner_is_offered_only_its_own_repositories_and_labels() {
    let world = World::with_clock();
    world.admin(&["repo", "add", "acme/other"]);
    let id = world.queue(COMMIT, &["--label", "gpu", "--label", "linux"]);
    let elsewhere =
        RawRunner::enrolled(&world, "elsewhere", &["--repo", "acme/other", "--label", "gpu", "--label", "linux"]);
    assert!(elsewhere.claim().is_null());
    elsewhere
        .post("/runner/v1/open", &json!({"request_id": "a", "repository": REPOSITORY, "commit": COMMIT}))
        .refused(404, "not_found");
    assert!(RawRunner::enrolled(&world, "plain", &[]).claim().is_null());
    assert!(RawRunner::enrolled(&world, "half", &["--label", "linux"]).claim().is_null());
    let fitting = ["--repo", REPOSITORY, "--label", "gpu", "--label", "linux", "--label", "x64"];
    assert_eq!(RawRunner::enrolled(&world, "fitting", &fitting).claim()["run_id"], id);
}

#[test]
fn revoking_a_runner_requeues_its_run_and_an_opened_run_is_never_queued() {
    let world = World::with_clock();
    let (runner, queued) = (RawRunner::enrolled(&world, "builder", &[]), world.queue(COMMIT, &[]));
    runner.claim();
    let opened =
        runner.post("/runner/v1/open", &json!({"request_id": "a", "repository": REPOSITORY, "commit": COMMIT})).ok();
    world.admin(&["runner", "revoke", "builder"]);
    assert_eq!(world.show(&queued)["state"], "queued");
    assert_eq!(world.show(opened["run_id"].as_str().unwrap())["decision"], "error");
}

#[test]
fn a_claim_that_is_repeated_after_its_lease_has_ended_is_answered_at_once() {
    let world = World::with_clock();
    world.queue(&"1".repeat(40), &[]);
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    let request = serde_json::json!({"request_id": "lost", "wait_seconds": 25});
    assert!(runner.post("/runner/v1/claim", &request).ok()["lease"].is_object());
    world.advance(61);
    let repeated = runner.signed("/runner/v1/claim", request.to_string().into(), 0);
    assert!(world.send(repeated.timeout(std::time::Duration::from_secs(20))).ok()["lease"].is_null());
}
