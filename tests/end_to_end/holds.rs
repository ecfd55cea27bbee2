//! Once a hold is acknowledged, nothing that it covers is destroyed.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::artifacts::leased;
use crate::support::database::text;
use crate::support::*;

fn hold(world: &World, arguments: &[&str]) -> String {
    world.admin(&[&["hold", "add", "--reason", "a dispute"], arguments].concat())["id"].as_str().unwrap().into()
}

#[test]
fn a_repositorys_hold_stops_replacement_expiry_and_its_tenants_erasure_until_it_is_released() {
    let world = World::with_clock();
    for class in ["artifacts", "runs", "audit"] {
        world.admin(&["retention", "set", class, "1", "--yes"]);
    }
    let (runner, lease, _) = leased(&world);
    let id = hold(&world, &["--repo", REPOSITORY]);
    runner.attach(&lease, "a", b"first", Value::Null);
    runner.attach(&lease, "a", b"second", Value::Null);
    runner.under(&lease, "result", &passing_result()).ok();
    world.admin(&["erase", "--yes"]);
    run(&mut world.server_command(&["erase", "--now", "--yes"])).exits(2).says("blocked_by_hold");
    world.advance(100 * DAY);
    assert_eq!(world.erasure_states(), ["blocked_by_hold"]);
    assert_eq!(
        (world.count("runs"), world.audited("run.created"), world.admin(&["hold", "list"])[0]["reason"].as_str()),
        (1, 1, Some("a dispute"))
    );
    assert!(world.admin(&["exports"])[0]["size"].is_u64());
    let exported = world.export(&[]);
    assert!(["first", "second"].iter().all(|kept| exported.values().any(|content| content == kept)));

    world.admin(&["hold", "release", &id]);
    world.advance(0);
    assert_eq!((world.erasure_states(), world.files("objects").len()), (vec!["done".into()], 0));
}

#[test]
fn a_hold_brings_back_an_artifact_whose_deletion_is_queued() {
    let mut world = World::with_clock();
    world.queue(&"1".repeat(40), &[]);
    let run_id = RawRunner::enrolled(&world, "builder", &[]).finish_with("evidence", Value::Null);
    world.stop();
    world.sql("UPDATE artifacts SET retain_until_ms = 1").unwrap();
    world.admin(&["sweep"]);
    assert!(world.artifacts(&run_id).is_empty());
    let id = hold(&world, &[]);
    world.serve_in_process();
    world.advance(0);
    assert_eq!(world.follow(&world.artifacts(&run_id)[0]).text, "evidence");
    world.admin(&["hold", "release", &id]);
    world.advance(0);
    assert_eq!((world.files("objects").len(), world.audited("artifact.object.deleted")), (0, 1));
}

#[test]
fn in_many_races_with_a_deletion_nothing_held_is_lost() {
    // SQLite has one writer at a time, and so fewer ways to go wrong.
    let (world, races) = (World::with_clock(), if database::wants_postgres() { 1000_u32 } else { 250 });
    let (runner, lease, _) = leased(&world);
    runner.attach(&lease, "a", b"first", Value::Null);
    let (admin, mut replacing_takes, mut kept) = (world.token(&["--admin"]), Duration::ZERO, 0);
    for race in 0..races {
        let old = &world.rows("SELECT id, locator FROM artifacts WHERE NOT is_replaced")[0];
        let part = world.scratch.path(&format!("data/objects/{}/0", text(old, "locator")));
        let was_there = std::thread::scope(|scope| {
            // The hold lands anywhere from the replacement's start to well after its end.
            let (admin, part, lead) = (&admin, &part, replacing_takes * (race % 25) / 16);
            let holding = scope.spawn(move || {
                std::thread::sleep(lead);
                admin.post("/api/v1/holds", json!({"reason": "a dispute"})).ok();
                part.exists()
            });
            let start = Instant::now();
            runner.attach(&lease, "a", race.to_string().as_bytes(), Value::Null);
            replacing_takes = start.elapsed();
            holding.join().unwrap()
        });
        if race % 10 == 0 {
            runner.under(&lease, "heartbeat", &json!({"stage": "running"})).ok();
        }
        world.advance(0);
        let has_row = world.count(&format!("artifacts WHERE id = '{}'", text(old, "id"))) == 1;
        assert_eq!((part.exists(), has_row), (was_there, was_there), "race {race}");
        kept += u32::from(was_there);
        world.sql("DELETE FROM holds").unwrap();
        world.advance(0);
    }
    assert!((1..races).contains(&kept), "the hold won {kept} races, so they were no races");
    runner.under(&lease, "result", &passing_result()).ok();
    world.advance(3600);
    assert_eq!(world.files("objects").len(), 1);
}
