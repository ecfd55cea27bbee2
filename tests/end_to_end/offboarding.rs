//! An uninstall or a cancellation denies now, and deletes later.

use serde_json::Value;

use crate::check_runs::routed;
use crate::installations::purchase;
use crate::support::github::REPOSITORY_ID;
use crate::support::*;

/// With one finished run, whose id it returns.
fn used() -> (World, String) {
    let world = routed("self-hosted");
    world.deliver("push", world.github.push_event("main", &"1".repeat(40)));
    let id = RawRunner::enrolled(&world, "builder", &[]).finish_with("history", Value::Null);
    (world, id)
}

fn uninstall(world: &World) -> String {
    let mut event = world.github.installation_event("deleted", INSTALLATION);
    event["installation"]["account"]["login"] = "a-display-name".into();
    world.deliver("installation", event)
}

/// The page of exports, for the GitHub user with this id.
fn exports_page(world: &World, user_id: i64) -> String {
    world.github_user(user_id).get("/exports").text
}

#[test]
fn an_uninstall_ends_all_access_exports_once_and_erases_after_thirty_days() {
    let (world, id) = used();
    let runner = RawRunner::enrolled(&world, "busy", &[]);
    world.deliver("push", world.github.push_event("topic", &"2".repeat(40)));
    let (lease, link, token) = (runner.claim(), world.artifacts(&id).remove(0), world.admin(&["token", "create"]));
    assert_eq!([uninstall(&world), uninstall(&world)], ["applied", "ignored:uninstalled"]);

    let read = world.http.get(format!("{}/api/v1/runs", world.url)).bearer_auth(token["token"].as_str().unwrap());
    assert_eq!(
        [world.send(read).status, world.follow(&link).status, runner.under(&lease, "result", &passing_result()).status],
        [401, 404, 401]
    );
    run(&mut world.server_command(&["run", "create", REPOSITORY, "--commit", &"3".repeat(40)]))
        .exits(2)
        .says("suspended");
    assert_eq!(
        [world.count("exports"), world.count("erasures"), world.audited("github_app.installation.disabled")],
        [1; 3]
    );

    assert!(!exports_page(&world, 6).contains("/exports/"));
    let page = exports_page(&world, 5);
    world.download(&page.split('"').find(|it| it.contains("/exports/")).unwrap().replace("&amp;", "&"), "owner.zip");
    world.verify("owner.zip").exits(0);
    assert!(world.unzip("owner.zip")["results.jsonl"].contains("history"));

    world.advance(30 * DAY - 3600);
    assert_eq!(world.erasure_states(), ["scheduled"]);
    world.advance(7200);
    assert_eq!(
        (world.erasure_states(), world.audited("delete_on_uninstall"), world.files("objects").len()),
        (vec!["done".into()], 1, 0)
    );
    assert_eq!(world.deliver("push", world.github.push_event("late", &"4".repeat(40))), "ignored:erased");
    assert_eq!(world.count("runs") + world.count("repositories"), 0);
}

#[test]
fn only_a_real_reinstall_cancels_the_erasure_and_the_export_then_goes_in_a_week() {
    let (world, id) = used();
    uninstall(&world);
    world.deliver("installation", world.github.installation_event("new_permissions_accepted", INSTALLATION));
    assert_eq!(world.erasure_states(), ["scheduled"]);
    world.github.install(INSTALLATION + 1, &[REPOSITORY_ID]);
    world.advance(0);
    assert_eq!(
        (world.erasure_states(), world.follow(&world.artifacts(&id)[0]).text),
        (vec!["cancelled".into()], "history".into())
    );
    for (seconds, exports) in [(7 * DAY - 3600, 1), (7200, 0), (100 * DAY, 0)] {
        world.advance(seconds);
        assert_eq!(
            (world.count("exports"), world.files("objects").len(), world.count("runs")),
            (exports, 1 + exports, 1)
        );
    }
}

#[test]
fn a_cancellation_counts_from_its_effective_date_and_no_wait_still_exports_first() {
    let (world, _) = used();
    run(&mut world.server_command(&["retention", "set", "erasure", "0", "--yes"])).exits(2).says("every tenant");
    world.admin(&["retention", "set", "erasure", "0", "--yes", "--tenant", "local"]);
    let date = jiff::Timestamp::from_millisecond(world.clock.now_ms() + 5 * DAY as i64 * 1000).unwrap();
    for _ in 0..2 {
        purchase(&world, "cancelled", "Team", &date.to_string());
    }
    world.advance(5 * DAY - 3600);
    assert_eq!((world.erasure_states(), world.audited("export.created")), (vec!["scheduled".into()], 1));
    world.advance(7200);
    assert_eq!(world.erasure_states(), ["done"]);
}

#[test]
fn a_reinstall_does_not_call_off_what_the_operator_ordered() {
    let (world, _) = used();
    uninstall(&world);
    world.admin(&["erase", "--yes"]);
    world.github.install(INSTALLATION + 1, &[REPOSITORY_ID]);
    world.advance(0);
    assert_eq!(world.erasure_states(), ["scheduled"]);
}
