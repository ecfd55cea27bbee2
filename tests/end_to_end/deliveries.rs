//! The webhook's intake, and the App's set-up.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::check_runs::routed;
use crate::support::database::{self, text};
use crate::support::description::published;
use crate::support::*;

#[test]
fn a_delivery_is_verified_before_it_is_parsed_and_counts_once() {
    let world = routed("self-hosted");
    world.advance(0);
    let (before, body) = (world.tables(), world.github.push_event("main", &"1".repeat(40)).to_string());
    for signature in ["", "sha256=00", &format!("sha256={}", "0".repeat(64))] {
        let request =
            world.http.post(format!("{}/webhooks/github", world.url)).header("x-hub-signature-256", signature);
        world
            .send(request.header("x-github-event", "push").header("x-github-delivery", "a").body("not JSON"))
            .refused(401, "invalid_signature");
    }
    assert!(world.tables() == before);

    let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &body).finish();
    for body in [&form, &body, &body.replace("main", "other")] {
        world.github.deliver_as("same", "push", body).unwrap();
    }
    assert_eq!(world.deliver("star", json!({})), "ignored:unknown_event");
    assert_eq!(
        world.deliver("pull_request", world.github.event(json!({"action": "levitated"}))),
        "ignored:unknown_action"
    );
    assert_eq!(world.deliver("push", json!({"repository": 1})), "ignored:malformed");
    assert_eq!(world.admin(&["run", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn every_published_example_is_handled_or_ignored() {
    let Some(path) = published("webhooks-examples/api.github.com/index.json") else { return };
    let world = World::with_app();
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for routing in ["workflow", "self-hosted"] {
        world.sql(&format!("UPDATE tenants SET routing = '{routing}'")).unwrap();
        for event in &events {
            for mut example in event["examples"].as_array().unwrap().clone() {
                // Many lack the installation that an App's deliveries have.
                if let (Some(owner), "self-hosted") = (example["repository"]["owner"]["id"].as_i64(), routing) {
                    example["installation"] = json!({"id": (1i64 << 40) + owner});
                }
                world.github.deliver(event["name"].as_str().unwrap(), example).unwrap();
            }
        }
        world.advance(0);
    }
    let outcomes: Vec<_> = world
        .rows("SELECT event, outcome FROM deliveries")
        .iter()
        .map(|row| (text(row, "event"), text(row, "outcome")))
        .collect();
    assert!(outcomes.len() > 600 && outcomes.iter().any(|(_, outcome)| outcome.starts_with("run:")));
    let faults: Vec<_> =
        outcomes.iter().filter(|(_, outcome)| matches!(outcome.as_str(), "" | "ignored:malformed")).collect();
    assert!(faults.is_empty(), "{faults:?}");
}

#[test]
fn after_a_kill_under_load_no_delivery_is_missing_and_no_body_is_stored() {
    let mut world = World::empty(database::wants_postgres());
    world.configure_app();
    world.serve(&[]);
    world.install();
    world.admin(&["github", "routing", "self-hosted"]);
    let (server, github, acknowledged) = (world.process.take(), &world.github, Mutex::new(BTreeSet::new()));
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let acknowledged = &acknowledged;
            threads.spawn(move || {
                for number in 0..40 {
                    let id = github
                        .deliver("push", github.push_event(&format!("branch-{thread}-{number}"), &"1".repeat(40)));
                    acknowledged.lock().unwrap().extend(id);
                }
            });
        }
        while acknowledged.lock().unwrap().len() < 30 {
            std::thread::yield_now();
        }
        drop(server);
    });
    let (acknowledged, stored) = (acknowledged.into_inner().unwrap(), world.rows("SELECT id FROM deliveries"));
    assert!(acknowledged.len() < 160 && acknowledged.is_subset(&stored.iter().map(|row| text(row, "id")).collect()));

    // The rest is asked for again, and a job that was running is taken over when its lease ends.
    world.serve_in_process();
    world.advance(61);
    assert_eq!(world.admin(&["run", "list"]).as_array().unwrap().len(), 160);
    let cells = world.tables().into_values().flatten().flat_map(|row| row.into_values());
    let files = std::fs::read_dir(world.scratch.path("data"))
        .into_iter()
        .flatten()
        .filter_map(|it| std::fs::read(it.unwrap().path()).ok());
    assert!(
        cells
            .chain(files)
            .all(|bytes| ["raw body", "branch-1"].iter().all(|words| !String::from_utf8_lossy(&bytes).contains(words)))
    );
    world.assert_traffic_is_as_described(&["apps/list-webhook-deliveries", "apps/redeliver-webhook-delivery"]);
}

#[test]
fn setup_makes_an_app_with_the_least_permissions_that_a_restarted_server_uses() {
    let mut world = World::empty(database::wants_postgres());
    let mut setup = Background::start(&mut world.server_command(&[
        "github",
        "setup",
        "--public-url",
        "https://checkpost.example",
        "--organization",
        "acme",
    ]));
    let url = setup.says(", open ");
    let (page, (own_url, state)) =
        (world.send(world.http.get(&url)).text.replace("&quot;", "\""), url.rsplit_once('/').unwrap());
    assert!(page.contains(&format!("{}/organizations/acme/settings/apps/new?state={state}", world.github.url)));
    let permissions = json!({"actions": "write", "checks": "write", "contents": "read", "merge_queues": "read", "members": "read", "metadata": "read", "pull_requests": "write"});
    let manifest: Value =
        serde_json::from_str(page.split_once("value=\"").unwrap().1.split_once("\">").unwrap().0).unwrap();
    assert_eq!(
        (&manifest["default_permissions"], &manifest["hook_attributes"]["url"]),
        (&permissions, &json!("https://checkpost.example/webhooks/github"))
    );

    let come_back = |state: &str| {
        world.send(world.http.get(format!("{own_url}/created?code=code-from-the-page&state={state}"))).status
    };
    assert_eq!([come_back("guess"), come_back(state)], [400, 200]);
    assert!(
        setup.exit_code() == Some(0)
            && setup.log().contains("/apps/checkpost/installations/new")
            && !setup.log().contains("BEGIN")
    );
    let mode = std::os::unix::fs::MetadataExt::mode(
        &std::fs::metadata(world.scratch.path("data/keys/github-app.json")).unwrap(),
    );
    assert_eq!(mode & 0o777, 0o600);
    world.serve_in_process();
    world.install();
    world.advance(0);
    world.assert_traffic_is_as_described(&["apps/create-from-manifest", "apps/create-installation-access-token"]);
}
