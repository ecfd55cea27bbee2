//! Each class goes on its day, and not before.

use serde_json::{Value, json};

use crate::agents::labelled;
use crate::artifacts::leased;
use crate::check_runs::routed;
use crate::installations::purchase;
use crate::support::*;

/// Moves the clock to an hour before each day and to an hour after it. `count` must change only between the two.
#[track_caller]
fn assert_days(world: &World, expected: &[(u64, &str, usize)]) {
    let mut now = 0;
    for (index, (day, ..)) in
        expected.iter().enumerate().filter(|(index, it)| *index == 0 || expected[index - 1].0 != it.0)
    {
        let due = || expected[index..].iter().filter(|it| it.0 == *day);
        world.advance(day * DAY - 3600 - now);
        due().for_each(|(_, rows, left)| assert!(world.count(rows) > *left, "{rows} before day {day}"));
        world.advance(7200);
        due().for_each(|(_, rows, left)| assert_eq!(world.count(rows), *left, "{rows} on day {day}"));
        now = day * DAY + 3600;
    }
}

#[test]
fn an_artifacts_deadline_is_its_own_else_its_repositorys_else_its_tenants_else_its_plans() {
    #[rustfmt::skip]
    let table = [
        (Some(40), Some("3"), Some("4"), "Free", Some(40)),
        (Some(2), Some("forever"), None, "Free", Some(2)),
        (None, Some("9"), Some("4"), "Free", Some(9)),
        (None, Some("forever"), Some("4"), "Free", None),
        (None, None, Some("50"), "Free", Some(50)),
        (None, None, Some("forever"), "Free", None),
        (None, None, None, "Free", Some(30)),
        (None, None, None, "Team", Some(365)),
        (None, None, None, "Business", None),
        (None, None, None, "Unheard of", None),
    ];
    for (own, of_repository, of_tenant, plan, expected) in table {
        let world = World::with_app();
        purchase(&world, "purchased", plan, "2027-01-01");
        of_tenant.map(|days| world.admin(&["retention", "set", "artifacts", days, "--yes"]));
        of_repository.map(|days| world.admin(&["retention", "set", "artifacts", days, "--yes", "--repo", REPOSITORY]));
        world.queue(&"1".repeat(40), &[]);
        let until = own.map(|days: i64| world.clock.now_ms() / 1000 + days * DAY as i64);
        RawRunner::enrolled(&world, "builder", &[]).finish_with("kept", json!({"retain_until": until}));
        match expected {
            Some(day) => assert_days(&world, &[(day, "artifacts", 0)]),
            None => world.advance(4000 * DAY),
        }
        assert_eq!(
            world.files("objects").len(),
            usize::from(expected.is_none()),
            "{own:?} {of_repository:?} {of_tenant:?} {plan}"
        );
    }
}

#[test]
fn every_class_expires_on_its_day() {
    let world = routed("self-hosted");
    for (class, days) in [("artifacts", "10"), ("runs", "20"), ("audit", "100")] {
        world.admin(&["retention", "set", class, days, "--yes"]);
    }
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    let mut ids = Vec::new();
    for (branch, digit) in [("main", "1"), ("topic", "2")] {
        world.deliver("push", world.github.push_event(branch, &digit.repeat(40)));
        ids.push(runner.finish_with(branch, Value::Null));
    }
    world.admin(&["agent", "add", "tidy", "--label", "tidy"]);
    world.origin.commit();
    world.admin(&["run", "cancel", &world.deliver("issues", labelled(&world, 1, "tidy"))[4..]]);
    world.github.state().has_workflow = false;
    world.admin(&["github", "probe", REPOSITORY]);
    world.advance(0);
    let inventory = world.admin(&["inventory"]);
    let artifacts = inventory.as_array().unwrap().iter().find(|it| it["class"] == "artifacts").unwrap();
    let days =
        |name: &str| artifacts[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second() / DAY as i64;
    assert!(
        artifacts["count"] == 2
            && artifacts["bytes"].as_u64() > Some(0)
            && days("next_deletion") - days("oldest") == 10
    );

    let (content, check) =
        (format!("run_content WHERE run_id = '{}'", ids[1]), format!("check_runs WHERE run_id = '{}'", ids[1]));
    #[rustfmt::skip]
    assert_days(&world, &[
        (10, "artifacts", 0),
        (20, "runs", 1), (20, "tasks", 0), (20, &content, 0), (20, &check, 0),
        (30, "deliveries", 0), (30, "uploads", 0), (30, "credentials", 0), (30, "dispatches", 0),
        (90, "heads", 1),
        (100, "audit_events WHERE kind = 'run.created'", 0),
        (110, "deletions", 0),
    ]);
    assert_eq!(world.show(&ids[0])["decision"], "pass", "the default branch's baseline stays");
    assert_eq!(world.count("agent_usage"), 1, "usage outlasts the runs");
    world.admin(&["audit", "verify"]);
}

#[test]
fn a_shorter_window_and_a_dry_run_only_show_and_work_in_flight_stays() {
    let mut world = World::with_clock();
    let (runner, lease, _) = leased(&world);
    runner.attach(&lease, "in-flight", b"in flight", Value::Null);
    world.queue(&"2".repeat(40), &[]);
    runner.finish_with("over", Value::Null);
    world.stop();
    world.sql(&format!("UPDATE artifacts SET created_ms = created_ms - {}", 5 * DAY * 1000)).unwrap();

    run(&mut world.server_command(&["retention", "set", "artifacts", "3"])).exits(2).says("would delete artifacts: 1");
    run(&mut world.server_command(&["retention", "set", "artifacts", "0", "--yes"])).exits(2).says("from 1 to 3650");
    assert!(world.admin(&["sweep"])["artifacts"].is_null());
    world.admin(&["retention", "set", "artifacts", "3", "--yes"]);
    assert_eq!((world.admin(&["sweep", "--dry-run"])["artifacts"].as_u64(), world.count("artifacts")), (Some(1), 2));
    let mut sweepers = [(); 3].map(|()| Background::start(&mut world.server_command(&["sweep"])));
    assert_eq!(sweepers.each_mut().map(Background::exit_code), [Some(0); 3]);
    assert_eq!((world.count("artifacts"), world.count("deletions"), world.audited("artifact.removed")), (1, 1, 1));
}
