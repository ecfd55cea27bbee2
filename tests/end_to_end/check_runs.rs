//! From a webhook or a job to a Check Run and a comment.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::scope;
use crate::support::github::{BOT, Fault, Pull, REPOSITORY_ID, Repository};
use crate::support::*;

pub(crate) fn routed(routing: &str) -> World {
    let world = World::with_app();
    world.admin(&["github", "routing", routing]);
    world
}

/// Each Check Run's name, and its conclusion or else its status.
pub(crate) fn shown(world: &World) -> Vec<String> {
    let line = |it: &Value| {
        format!("{}: {}", it["name"].as_str().unwrap(), it["conclusion"].as_str().or(it["status"].as_str()).unwrap())
    };
    world.github.state().check_runs.iter().map(line).collect()
}

pub(crate) fn summary(world: &World) -> String {
    world.github.state().check_runs.last().unwrap()["output"]["summary"].as_str().unwrap().into()
}

fn work(world: &World) {
    run(&mut world.runner("builder", &["daemon", "--once"])).exits(0);
    world.advance(0);
}

fn configure(world: &World, covered: u32) {
    let coverage = format!(
        "[[check]]\nid = 'coverage'\nrun = \"printf 'SF:a\\\\nDA:1,1\\\\nDA:2,{covered}\\\\nend_of_record\\\\n'\""
    );
    world.origin.configure(scope::LINTER, &format!("format = 'lines'\n{coverage}\n[gate]\nscope = 'new'"));
}

#[test]
fn install_push_run_check_run_then_pull_request_newer_push_and_one_comment() {
    let world = routed("self-hosted");
    world.enroll("builder", &[]);
    configure(&world, 0);
    let commit = world.origin.write("src/a.txt", "BAD one\nBAD two\n").commit();
    let push = world.github.push_event("main", &commit);
    assert!(world.deliver("push", push.clone()).starts_with("run:"));
    assert_eq!(world.deliver("push", push), "ignored:already_checked");
    assert_eq!(shown(&world), ["Checkpost (push): queued"]);
    work(&world);
    assert_eq!(shown(&world), ["Checkpost (push): failure"]);

    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.commit();
    let first = world.github.pull_request(&world.origin, 1);
    world.deliver("pull_request", world.github.pull_event("opened", &first));
    configure(&world, 1);
    world.origin.write("src/a.txt", "BAD two\nBAD @new\n").commit();
    let second = world.github.pull_request(&world.origin, 1);
    let id = world.deliver("pull_request", world.github.pull_event("synchronize", &second)).split_off(4);
    assert_eq!(
        world.deliver("pull_request", world.github.pull_event("ready_for_review", &first)),
        "ignored:superseded"
    );
    work(&world);
    assert_eq!(shown(&world)[1..], ["Checkpost: cancelled", "Checkpost: failure"]);
    let check = world.github.state().check_runs[2].clone();
    let annotation = json!({"path": "src/a.txt", "start_line": 2, "end_line": 2, "annotation_level": "failure", "title": "one (new)", "message": "bad word [W1]"});
    assert_eq!((&check["head_sha"], &check["annotations"]), (&json!(second.head), &json!([annotation])));
    assert!(
        summary(&world).contains("1 new, 1 fixed") && summary(&world).contains("+50.00 points"),
        "{}",
        summary(&world)
    );
    let comments = world.github.state().comments.clone();
    assert!(
        matches!(&comments[..], [it] if it["user"]["login"] == BOT && it["body"].as_str().unwrap().contains("1 new, 1 fixed"))
    );

    let rerun =
        world.github.event(json!({"action": "rerequested", "check_run": {"external_id": id, "head_sha": second.head}}));
    assert!(world.deliver("check_run", rerun.clone()).starts_with("run:"));
    assert_eq!(world.deliver("check_run", rerun), "ignored:nothing_to_rerun");
    world.deliver("pull_request", world.github.pull_event("closed", &second));
    assert_eq!(shown(&world)[3], "Checkpost: cancelled");

    let mints = world
        .github
        .state()
        .traffic
        .clone()
        .into_iter()
        .filter(|call| call["path"].as_str().unwrap().ends_with("access_tokens"));
    let stored = format!(
        "{:?}",
        world
            .tables()
            .into_values()
            .flatten()
            .flat_map(|row| row.into_values())
            .map(|it| String::from_utf8_lossy(&it).into_owned())
            .collect::<Vec<_>>()
    );
    for call in mints {
        let (request, token) = (&call["request"], call["response"]["token"].as_str().unwrap());
        assert!(request["permissions"].as_object().unwrap().len() == 1 && !stored.contains(token));
        assert!(request["repository_ids"] == json!([REPOSITORY_ID]) || request["permissions"]["metadata"] == "read");
    }
    world.assert_traffic_is_as_described(&[
        "checks/create",
        "checks/update",
        "issues/update-comment",
        "apps/list-repos-accessible-to-installation",
    ]);
}

#[test]
fn by_default_the_repositorys_own_workflow_reports_and_each_suite_gets_a_check_run_on_the_head() {
    let world = World::with_app();
    let commit = world.origin.configure("true", "format = 'exit-code'").commit();
    assert_eq!(world.deliver("push", world.github.push_event("main", &commit)), "ignored:workflow_reports");
    world.push_job().with_oidc().upload(0);
    world.workflow_job("issue_comment", json!({}), "refs/heads/main").with_oidc().upload(0);
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.commit();
    let pull = world.github.pull_request(&world.origin, 1);
    let jobs = ["linux", "mac"]
        .map(|os| world.pull_request_job(&pull).with("CHECKPOST_MATRIX", &json!({"os": os}).to_string()).with_oidc());
    for job in &jobs {
        job.upload(0);
    }
    world.pull_request_job(&Pull { head: commit, ..pull.clone() }).with_oidc().upload(0);
    world.advance(0);
    assert_eq!(
        shown(&world),
        [
            "Checkpost / check (push): success",
            "Checkpost / check (os=linux): success",
            "Checkpost / check (os=mac): success"
        ]
    );
    assert_eq!(world.github.state().check_runs[2]["head_sha"], pull.head);
    let comments = world.github.state().comments.clone();
    assert!(matches!(&comments[..], [it] if it["body"].as_str().unwrap().matches("Checkpost: passed").count() == 2));

    let id: u64 = jobs[0].claims["run_id"].as_str().unwrap().parse().unwrap();
    world.github.state().workflow_runs.push(json!({"id": id, "status": "completed", "attempt": 1}));
    world.deliver(
        "check_suite",
        world.github.event(json!({"action": "rerequested", "check_suite": {"head_sha": pull.head}})),
    );
    assert_eq!(world.github.state().workflow_runs[0]["attempt"], 2);
    world.assert_traffic_is_as_described(&["pulls/get", "actions/re-run-workflow"]);
}

#[test]
fn no_check_run_stays_pending_and_a_signed_result_replaces_only_an_inferred_verdict() {
    let world = routed("self-hosted");
    let runner = RawRunner::enrolled(&world, "slow", &[]);
    let group = json!({"head_sha": "1".repeat(40), "head_ref": "refs/heads/gh-readonly-queue/main/pr-1", "base_ref": "refs/heads/main"});
    world.deliver("merge_group", world.github.event(json!({"action": "checks_requested", "merge_group": group})));
    let leases = [(); 3].map(|()| (runner.claim(), world.advance(61)).0);
    assert!(shown(&world) == ["Checkpost: failure"] && summary(&world).contains("stopped answering"));
    runner.under(&leases[1], "result", &passing_result()).refused(409, "lease_expired");
    runner.under(&leases[2], "result", &passing_result()).ok();
    world.advance(0);
    assert_eq!(shown(&world), ["Checkpost: success"]);

    world.deliver("push", world.github.push_event("main", &"2".repeat(40)));
    world.advance(86_000);
    assert_eq!(shown(&world)[1], "Checkpost (push): queued");
    world.advance(400);
    assert!(shown(&world)[1] == "Checkpost (push): failure" && summary(&world).contains("No runner took"));
}

#[test]
fn with_three_calls_in_ten_failing_a_hundred_runs_get_one_check_run_and_one_comment_each() {
    let world = routed("self-hosted");
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    world.github.state().failure_rate = 30;
    let finding = |line| json!({"check": "one", "rule": "r", "severity": "note", "path": "a.py", "line": line, "fingerprint": "0".repeat(32)});
    let mut result = passing_result();
    (result["findings"], result["counts"]["note"]) = ((1..=120).map(finding).collect(), 120.into());
    for number in 0..100 {
        let updated_at = world.github.state().now();
        let pull = Pull {
            number: number % 25,
            head: format!("{:040x}", number + 1),
            base: "f".repeat(40),
            updated_at,
            ..Pull::default()
        };
        world.github.state().pulls.insert(pull.number, pull.clone());
        world.github.deliver("pull_request", world.github.pull_event("synchronize", &pull)).unwrap();
        let lease = runner
            .post("/runner/v1/claim", &json!({"request_id": number.to_string(), "wait_seconds": 25}))
            .ok()["lease"]
            .take();
        runner.under(&lease, "result", &result).ok();
    }
    until("every effect", || {
        world.advance(900);
        world.rows("SELECT id FROM jobs WHERE id <> 'catch-up'").is_empty().then_some(())
    });

    let state = world.github.state();
    assert_eq!(
        (
            state.check_runs.len(),
            state.check_runs.iter().map(|it| it["external_id"].to_string()).collect::<BTreeSet<_>>().len()
        ),
        (100, 100)
    );
    for check in &state.check_runs {
        let lines: Vec<_> =
            check["annotations"].as_array().unwrap().iter().map(|it| it["start_line"].as_u64().unwrap()).collect();
        assert_eq!((&check["conclusion"], lines), (&json!("success"), (1..=120).collect()));
    }
    let mut commented: Vec<_> = state.comments.iter().map(|it| it["pull"].as_u64().unwrap()).collect();
    commented.sort();
    assert_eq!(commented, (0..25).collect::<Vec<_>>());
    assert!(
        state
            .comments
            .iter()
            .all(|it| it["body"].as_str().unwrap().contains(&format!("at {:040x}", it["pull"].as_u64().unwrap() + 76)))
    );
    assert!(state.seen.iter().any(|line| line.contains("/commits/")), "a lost reply led to a search");
}

#[test]
fn a_rate_limit_holds_up_its_own_installation_only() {
    let world = routed("self-hosted");
    world.github.state().repositories.push(Repository {
        id: 9,
        owner_id: 8,
        name: "other/site".into(),
        is_private: true,
    });
    world.github.install(71, &[9]);
    world.advance(0);
    world.admin(&["github", "routing", "self-hosted", "--tenant", "other"]);
    world.github.state().faults.push(("POST /acme/shop/check-runs", Fault::RateLimit(600)));
    for branch in ["one", "two"] {
        world.deliver("push", world.github.push_event(branch, &"1".repeat(40)));
    }
    let mut push = world.github.push_event("main", &"2".repeat(40));
    (push["installation"]["id"], push["repository"]) = (71.into(), world.github.repository(9));
    world.deliver("push", push);
    world.advance(500);
    assert_eq!(
        (shown(&world).len(), world.github.state().seen.iter().filter(|line| line.contains("/acme/")).count()),
        (1, 1)
    );
    world.advance(101);
    assert_eq!(shown(&world).len(), 3);
}

#[test]
fn no_other_pass_stands_in_for_a_pull_requests_own() {
    let world = routed("self-hosted");
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    world.origin.configure("true", "format = 'exit-code'").commit();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.commit();
    let pull = world.github.pull_request(&world.origin, 1);
    let into = |base: &str, action, number| {
        let mut event = world.github.pull_event(action, &Pull { number, ..pull.clone() });
        event["pull_request"]["base"]["ref"] = base.into();
        world.deliver("pull_request", event)
    };
    into("dev", "opened", 1);
    runner.under(&runner.claim(), "result", &passing_result()).ok();
    assert_eq!(into("dev", "ready_for_review", 1), "ignored:already_checked");
    into("main", "ready_for_review", 1);
    into("dev", "opened", 2);
    world.pull_request_job(&pull).with_oidc().upload(0);
    world.advance(0);
    assert_eq!(shown(&world), ["Checkpost: success", "Checkpost: queued", "Checkpost (into dev): queued"]);
}

#[test]
fn a_late_push_does_not_take_over_from_a_head_that_came_back() {
    let world = routed("self-hosted");
    let push = |before: &str, after: &str, pushed_at: i64| {
        let mut event = world.github.push_event("topic", &after.repeat(40));
        (event["before"], event["repository"]["pushed_at"]) = (before.repeat(40).into(), pushed_at.into());
        world.deliver("push", event)
    };
    push("c", "a", 1_800_000_030);
    assert_eq!(push("a", "b", 1_800_000_010), "ignored:superseded");
    assert_eq!(shown(&world), ["Checkpost (push): queued"]);
}
