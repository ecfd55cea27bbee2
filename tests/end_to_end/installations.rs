//! Accounts and their repositories, with events in any order.

use serde_json::{Value, json};

use crate::check_runs::{routed, shown};
use crate::support::github::{OWNER_ID, REPOSITORY_ID, Repository};
use crate::support::*;

fn tenant(world: &World) -> Value {
    world
        .admin(&["tenant", "list", "--tenant", "local"])
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["github_id"] == OWNER_ID)
        .unwrap()
        .clone()
}

pub(crate) fn purchase(world: &World, action: &str, plan: &str, date: &str) -> String {
    let purchase = json!({"account": {"id": OWNER_ID, "login": "a-display-name"}, "plan": {"name": plan}});
    world.deliver(
        "marketplace_purchase",
        json!({"action": action, "effective_date": date, "marketplace_purchase": purchase, "sender": {"id": 5}}),
    )
}

#[test]
fn a_suspension_switches_access_off_and_on_and_erases_nothing() {
    let world = routed("self-hosted");
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    let token = world.admin(&["token", "create"])["token"].take();
    let read =
        || world.send(world.http.get(format!("{}/api/v1/runs", world.url)).bearer_auth(token.as_str().unwrap())).status;
    let push = |branch| world.deliver("push", world.github.push_event(branch, &"1".repeat(40)));
    let id = push("one").split_off(4);

    world.github.state().installations.get_mut(&INSTALLATION).unwrap().is_suspended = true;
    world.deliver("installation", world.github.installation_event("suspend", INSTALLATION));
    runner.post("/runner/v1/claim", &json!({"request_id": "a"})).refused(403, "suspended");
    assert_eq!((read(), push("two").as_str()), (401, ""));
    world.admin(&["run", "cancel", &id]);
    world.advance(40 * 86_400);
    assert_eq!(shown(&world), ["Checkpost (push): queued"]);
    assert!(world.audit_types().contains(&"delivery.routed".into()) && world.admin(&["run", "list"]).get(1).is_none());

    world.github.state().installations.get_mut(&INSTALLATION).unwrap().is_suspended = false;
    world.deliver("installation", world.github.installation_event("unsuspend", INSTALLATION));
    world.deliver("installation", world.github.installation_event("suspend", INSTALLATION));
    assert_eq!(
        (read(), runner.claim(), shown(&world)),
        (200, Value::Null, vec!["Checkpost (push): cancelled".into()]),
        "a late event is healed"
    );
}

#[test]
fn renames_visibility_selection_and_transfers_follow_github() {
    let mut world = routed("self-hosted");
    let id = world.deliver("push", world.github.push_event("main", &"1".repeat(40))).split_off(4);
    let late = world.github.event(json!({"action": "renamed"}));
    world.github.state().repositories[0] =
        Repository { id: REPOSITORY_ID, owner_id: OWNER_ID, name: "newco/store".into(), is_private: false };
    world.github.state().installations.get_mut(&INSTALLATION).unwrap().account["login"] = "newco".into();
    world.deliver("installation_target", json!({"action": "renamed", "installation": {"id": INSTALLATION}, "account": {"id": OWNER_ID, "login": "newco"}}));
    world.deliver("repository", late);
    world.tenant = "newco";
    assert_eq!(
        (&world.show(&id)["repository"], &world.admin(&["repo", "list"])[0]["public"]),
        (&json!("newco/store"), &json!(true))
    );

    // From "all" to "selected", GitHub does not say what was dropped.
    world.github.state().repositories.push(Repository {
        id: 9,
        owner_id: OWNER_ID,
        name: "newco/web".into(),
        is_private: true,
    });
    world.github.state().installations.get_mut(&INSTALLATION).unwrap().repository_ids = vec![9];
    world.deliver(
        "installation_repositories",
        json!({"action": "removed", "installation": {"id": INSTALLATION}, "repositories_removed": []}),
    );
    let removed = || {
        world.admin(&["repo", "list"]).as_array().unwrap().iter().map(|it| it["removed"] == true).collect::<Vec<_>>()
    };
    assert_eq!((removed(), world.show(&id)["state"].as_str()), (vec![true, false], Some("cancelled")));
    world.deliver("push", world.github.push_event("late", &"2".repeat(40)));
    world.advance(60);
    assert_eq!(world.admin(&["github", "deliveries"])[0]["outcome"], "ignored:removed");

    world.github.state().repositories[1] =
        Repository { id: 9, owner_id: 8, name: "other/web".into(), is_private: true };
    let changes = json!({"owner": {"from": {"organization": {"id": OWNER_ID}}}});
    world.deliver("repository", json!({"action": "transferred", "installation": {"id": 71}, "repository": world.github.repository(9), "changes": changes}));
    assert_eq!(
        (removed(), world.admin(&["repo", "list", "--tenant", "other"])[0]["name"].as_str()),
        (vec![true, true], Some("other/web"))
    );
}

#[test]
fn a_plan_moves_only_forward() {
    let world = World::with_app();
    assert_eq!(purchase(&world, "changed", "Team", "2027-02-01T00:00:00+00:00"), "applied");
    assert_eq!(purchase(&world, "purchased", "Free", "2027-01-01"), "ignored:stale");
    assert_eq!(purchase(&world, "cancelled", "Free", "2027-01-15T00:00:00Z"), "ignored:stale");
    assert_eq!(purchase(&world, "pending_change", "Free", "2027-03-01T00:00:00Z"), "ignored:unknown_action");
    assert_eq!(
        [&tenant(&world)["plan"], &tenant(&world)["state"], &tenant(&world)["name"]],
        ["Team", "active", "acme"]
    );
}

#[test]
fn a_repository_that_comes_back_gets_what_it_missed() {
    let world = routed("self-hosted");
    let select = |ids: &[i64], event: Value| {
        world.github.state().installations.get_mut(&INSTALLATION).unwrap().repository_ids = ids.into();
        world.deliver("installation_repositories", event)
    };
    let (installation, listed) = (json!({"id": INSTALLATION}), [world.github.repository(REPOSITORY_ID)]);
    world.deliver("push", world.github.push_event("before", &"1".repeat(40)));
    select(&[], json!({"action": "removed", "installation": installation, "repositories_removed": listed}));
    world.deliver("push", world.github.push_event("overtaking", &"2".repeat(40)));
    select(&[REPOSITORY_ID], json!({"action": "added", "installation": installation, "repositories_added": listed}));
    world.advance(60);
    assert_eq!(shown(&world), ["Checkpost (push): cancelled", "Checkpost (push): queued"]);
}
