//! The server is killed after its first durable step, then after its second, and so on, until the work gets done.

#![cfg(debug_assertions)]

use std::collections::BTreeMap;

use serde_json::Value;

use crate::artifacts::leased;
use crate::support::database::text;
use crate::support::*;

/// How many rows, audit events of each type and objects there are.
fn state(world: &World) -> BTreeMap<String, usize> {
    let mut tables = world.tables();
    // How events fall into checkpoints is a matter of timing.
    tables.remove("audit_checkpoints");
    let mut state: BTreeMap<_, _> = tables.iter().map(|(name, rows)| (name.clone(), rows.len())).collect();
    for event in &tables["audit_events"] {
        *state.entry(text(event, "kind")).or_default() += 1;
    }
    state.insert("objects".into(), world.files("objects").len());
    world.admin(&["audit", "verify"]);
    state
}

/// `prepare` stops the server. `try_to_finish` is called until it says yes or the server is dead, and `recover` after the
/// restart. Returns the state in which all tries ended.
fn killed_at_every_step<T>(
    prepare: impl Fn(&mut World) -> T,
    try_to_finish: impl Fn(&World, &T) -> bool,
    recover: impl Fn(&World, T),
) -> BTreeMap<String, usize> {
    let mut states = Vec::new();
    for step in 1.. {
        let mut world = World::with_clock();
        let prepared = prepare(&mut world);
        let mut serve = world.server_command(&["serve", "--listen", &world.address]);
        let mut server = Background::start(serve.env("CHECKPOST_CRASH_AT_STEP", step.to_string()));
        until("the end of the work or of the server", || {
            (server.has_ended() || try_to_finish(&world, &prepared)).then_some(())
        });
        let was_killed = server.has_ended();
        assert!(!server.log().contains("error:"), "{}", server.log());
        drop(server);
        world.serve_in_process();
        recover(&world, prepared);
        states.push(state(&world));
        if !was_killed {
            break;
        }
    }
    let unbroken = states.pop().unwrap();
    assert!(states.len() >= 3);
    for (step, state) in states.iter().enumerate() {
        assert_eq!(*state, unbroken, "killed at step {}", step + 1);
    }
    unbroken
}

/// Leaves a finished run with an artifact, and no server.
fn fill_and_stop(world: &mut World) {
    world.queue(&"1".repeat(40), &[]);
    RawRunner::enrolled(world, "builder", &[]).finish_with("content", Value::Null);
    world.stop();
}

#[test]
fn an_upload() {
    let bytes = vec![7; (2 << 20) + 1];
    let state = killed_at_every_step(
        |world| {
            let (runner, lease, _) = leased(world);
            let (grant, key) = (runner.declare(&lease, "a", &bytes, Value::Null).ok(), runner.key);
            world.stop();
            (key, lease, grant)
        },
        |world, (_, _, grant)| world.runtime.block_on(world.upload(grant, &bytes).send()).is_ok(),
        |world, (key, lease, _)| {
            let runner = RawRunner { world, key };
            runner.attach(&lease, "a", &bytes, Value::Null);
            runner.under(&lease, "result", &passing_result()).ok();
            world.advance(31 * DAY);
        },
    );
    assert_eq!([state["artifacts"], state["objects"], state["jobs"]], [1, 2, 0]);
}

#[test]
fn an_expiry() {
    let state = killed_at_every_step(
        |world| {
            fill_and_stop(world);
            world.sql("UPDATE artifacts SET retain_until_ms = 1").unwrap();
        },
        |world, ()| world.count("deletions WHERE outcome IS NOT NULL") > 0 && world.count("jobs") == 0,
        |world, ()| world.advance(DAY),
    );
    assert_eq!([state["artifacts"], state["objects"], state["artifact.object.deleted"]], [0, 0, 1]);
}

#[test]
fn an_export() {
    let state = killed_at_every_step(
        |world| {
            fill_and_stop(world);
            world.admin(&["erase", "--yes"]);
        },
        |world, ()| world.count("jobs") == 1,
        |world, ()| {
            world.advance(120);
            world.download(world.admin(&["exports"])[0]["url"].as_str().unwrap(), "stored.zip");
            world.verify("stored.zip").exits(0);
            world.advance(2 * DAY);
        },
    );
    assert_eq!([state["exports"], state["objects"], state["export.created"]], [1, 2, 1]);
}

#[test]
fn an_erasure() {
    let state = killed_at_every_step(
        |world| {
            fill_and_stop(world);
            world.admin(&["retention", "set", "erasure", "0", "--yes"]);
            world.admin(&["erase", "--yes", "--no-export"]);
        },
        |world, ()| world.count("erasures WHERE receipt IS NOT NULL") > 0,
        |world, ()| {
            world.advance(DAY);
            world.scratch.write("receipt.json", text(&world.rows("SELECT receipt FROM erasures")[0], "receipt"));
            world.verify("receipt.json").exits(0).says("erased: runs: 1").says("erased: artifacts: 1");
        },
    );
    assert_eq!([state["runs"], state["objects"], state["erasure.completed"]], [0, 0, 1]);
}
