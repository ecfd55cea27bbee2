//! `backup` and `restore`, and the stores that released versions made.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

/// Returns the paths of the backup and of its keys.
fn back_up(world: &World, name: &str) -> [String; 2] {
    let [backup, keys] = ["zip", "keys.json"].map(|ending| world.scratch.text_path(&format!("{name}.{ending}")));
    world.admin(&["backup", "--output", &backup, "--keys", &keys]);
    [backup, keys]
}

fn restored(on_postgres: bool, backup: &str, keys: &[&str]) -> World {
    let mut world = World::empty(on_postgres);
    world.admin(&[vec!["restore", backup], keys.iter().flat_map(|it| ["--keys", it]).collect()].concat());
    world.serve_in_process();
    world
}

#[test]
fn a_backup_taken_under_load_restores_every_acknowledged_run_and_artifact() {
    let world = World::start(&[]);
    let (acknowledged, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let (before, [backup, keys]) = std::thread::scope(|scope| {
        for number in 0..3 {
            let (world, acknowledged, is_over) = (&world, &acknowledged, &is_over);
            scope.spawn(move || {
                let label = format!("worker-{number}");
                let (runner, writer) =
                    (RawRunner::enrolled(world, &label, &["--label", &label, "--baseline"]), world.token(&["--write"]));
                while !is_over.load(Ordering::SeqCst) {
                    let commit = checkpost_protocol::random_hex::<20>();
                    writer
                        .post(
                            "/api/v1/runs",
                            json!({"repository": REPOSITORY, "commit": commit, "ref": "main", "labels": [label]}),
                        )
                        .ok();
                    let lease = runner.claim();
                    // Each replacement deletes an object, which the backup may be about to copy.
                    for content in ["first", "second", "last"] {
                        runner.attach(&lease, "file", format!("{content} of {commit}").as_bytes(), Value::Null);
                    }
                    runner
                        .under(&lease, "result", &result_with(&lease, vec![finding(1, json!({"message": commit}))]))
                        .ok();
                    acknowledged.lock().unwrap().push(lease["run_id"].clone());
                }
            });
        }
        let before = until("some load", || Some(acknowledged.lock().unwrap().clone()).filter(|runs| runs.len() >= 20));
        let files = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| back_up(&world, "backup")));
        is_over.store(true, Ordering::SeqCst);
        (before, files.unwrap())
    });
    assert!(acknowledged.lock().unwrap().len() > before.len());

    // Into each kind of database that is at hand.
    for on_postgres in
        [false, true].into_iter().filter(|it| !it || available("PostgreSQL", database::postgres_url().is_some()))
    {
        let copy = restored(on_postgres, &backup, &[&keys]);
        let (reader, mut completed) = (copy.token(&[]), Vec::new());
        for line in reader.all("/api/v1/runs?") {
            let run = reader.get(&format!("/api/v1/runs/{}", line["id"].as_str().unwrap())).ok();
            let contents: Vec<_> =
                run["artifacts"].as_array().unwrap().iter().map(|artifact| copy.follow(artifact).text).collect();
            assert!(contents.iter().all(|it| it.ends_with(line["commit"].as_str().unwrap())), "{contents:?}");
            if run["state"] == "completed" {
                assert!(contents[0].starts_with("last") && run["result"]["findings"][0]["message"] == line["commit"]);
                completed.push(line["id"].clone());
            }
        }
        assert!(before.iter().all(|id| completed.contains(id)));
        copy.queue(&"1".repeat(40), &[]);
        copy.admin(&["audit", "verify"]);
        run(&mut copy.server_command(&["restore", &backup, "--keys", &keys])).exits(2).says("already a database here");
    }
}

#[test]
fn after_a_restore_tombstones_win_and_all_other_deletion_waits_for_the_holds() {
    let world = World::with_clock();
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    let [erased, pending, expiring] = ["acme/erased", "acme/pending", REPOSITORY].map(|name| {
        world.admin(&["repo", "add", name]);
        world.admin(&["run", "create", name, "--commit", &"1".repeat(40)]);
        runner.finish_with("content", Value::Null)
    });
    world.admin(&["erase", "--repo", "acme/pending", "--yes", "--no-export"]);
    world.admin(&["retention", "set", "artifacts", "1", "--yes"]);
    let (session, [backup, old_keys]) = (world.member(&[]).cookie, back_up(&world, "old"));
    world.admin(&["erase", "--repo", "acme/erased", "--now", "--yes"]);
    let [_, new_keys] = back_up(&world, "new");

    for keys in [[&old_keys, &new_keys], [&new_keys, &old_keys]] {
        let copy = restored(database::wants_postgres(), &backup, &keys.map(String::as_str));
        let mut visitor = copy.stranger();
        visitor.cookie = session.clone();
        assert_eq!(visitor.get("/t/local").status, 404);
        copy.advance(60 * DAY);
        run(&mut copy.server_command(&["run", "show", &erased])).exits(2);
        assert_eq!(copy.erasure_states(), ["paused_by_restore", "done"]);
        assert_eq!([&pending, &expiring].map(|id| copy.artifacts(id).len()), [1, 1]);
        run(&mut copy.server_command(&["doctor"])).exits(1).says("hold confirm");

        copy.admin(&["hold", "add", "--repo", REPOSITORY, "--reason", "forgotten by the backup"]);
        copy.admin(&["hold", "confirm"]);
        copy.advance(0);
        assert_eq!(
            (copy.erasure_states(), copy.artifacts(&expiring).len(), copy.files("objects").len()),
            (vec!["done".to_owned(); 2], 1, 1)
        );
    }
}

#[test]
fn a_backup_replaces_neither_other_keys_nor_a_whole_backup_with_one_that_lacks_objects() {
    let (world, other) = (World::with_clock(), World::with_clock());
    world.queue(&"1".repeat(40), &[]);
    RawRunner::enrolled(&world, "builder", &[]).finish_with("content", Value::Null);
    let ([backup, keys], [_, foreign_keys]) = (back_up(&world, "whole"), back_up(&other, "foreign"));
    let (before, same) = (std::fs::read(&backup).unwrap(), world.scratch.text_path("data/../whole.zip"));
    std::fs::write(&world.files("objects")[0], "cut").unwrap();
    for (keys, fault) in [
        (&same, "a file of their own"),
        (&foreign_keys, "other than this server's keys"),
        (&keys, "whole.zip.incomplete"),
    ] {
        run(&mut world.server_command(&["backup", "--output", &backup, "--keys", keys])).exits(2).says(fault);
    }
    assert!(std::fs::read(&backup).unwrap() == before);
    run(&mut world.server_command(&["doctor"])).exits(1).says("has lost its bytes");

    world.admin(&["retention", "set", "runs", "5", "--yes"]);
    world.admin(&["erase", "--repo", REPOSITORY, "--yes"]);
    run(&mut world.server_command(&["backup", "--output", &backup, "--keys", &keys])).exits(2);
    let restoring =
        run(&mut World::empty(false).server_command(&["restore", &format!("{backup}.incomplete"), "--keys", &keys]));
    restoring.exits(0).says("lacked the bytes of 1").says("of acme/shop is due").says("runs is 5 d");
}

#[test]
fn a_restore_that_is_refused_can_be_repeated() {
    let (world, other, copy) = (World::with_clock(), World::with_clock(), World::empty(database::wants_postgres()));
    let ([_, early_keys], [_, foreign_keys]) = (back_up(&world, "early"), back_up(&other, "foreign"));
    world.admin(&["repo", "add", "acme/later"]);
    let [backup, keys] = back_up(&world, "backup");
    copy.scratch.write("cut.zip", &std::fs::read(&backup).unwrap()[..900]);
    for (backup, keys, fault) in [
        (&copy.scratch.text_path("cut.zip"), &keys, "not a whole backup"),
        (&backup, &backup, "not a whole file of keys"),
        (&backup, &foreign_keys, "another server"),
        (&backup, &early_keys, "1 keys are missing"),
    ] {
        run(&mut copy.server_command(&["restore", backup, "--keys", keys])).exits(2).says(fault);
    }
    run(&mut copy.server_command(&["run", "list"])).exits(2);
    copy.admin(&["restore", &backup, "--keys", &keys]);
    assert_eq!(copy.admin(&["repo", "list"]), world.admin(&["repo", "list"]));
}

/// What a store must still say, whatever is added to the answers later.
fn contents(world: &World) -> Value {
    let admin = world.token(&["--admin"]);
    let id = admin.all("/api/v1/runs?")[0]["id"].as_str().unwrap().to_owned();
    let run = admin.get(&format!("/api/v1/runs/{id}")).ok();
    world.admin(&["audit", "verify"]);
    world.export(&[]);
    world.scratch.write(
        "receipt.json",
        admin
            .get(&format!("/erasures/{}/receipt.json", admin.all("/api/v1/erasures?")[0]["id"].as_str().unwrap()))
            .text,
    );
    world.verify("receipt.json").exits(0);
    json!([
        run["result"]["findings"][0]["message"],
        admin.all(&format!("/api/v1/runs/{id}/findings?"))[0]["dismissal"]["reason"],
        world.follow(&run["artifacts"][0]).text,
        admin.all("/api/v1/holds?")[0]["reason"],
        admin.all("/api/v1/runners?")[0]["name"],
    ])
}

#[test]
fn the_store_and_the_backup_of_each_format_version_still_open() {
    let fresh = World::with_clock();
    let current = database::text(&fresh.rows("SELECT value FROM settings WHERE name = 'schema_version'")[0], "value");
    for version in 1..=current.parse().unwrap() {
        let (kept, mut world) = (format!("{STORES}/{version}"), World::empty(false));
        run(command("tar").args(["-xzf", &format!("{kept}/folder.tar.gz"), "-C"]).arg(world.scratch.path(""))).exits(0);
        world.serve_in_process();
        if !database::wants_postgres() {
            let schema = |world: &World| world.rows("SELECT name, sql FROM sqlite_schema ORDER BY name");
            assert!(schema(&world) == schema(&fresh), "a migration was edited: add a new one instead");
        }
        for world in [
            world,
            restored(database::wants_postgres(), &format!("{kept}/backup.zip"), &[&format!("{kept}/keys.json")]),
        ] {
            assert_eq!(contents(&world), json!(["kept", "dismissed", "kept", "held", "builder"]));
        }
    }
}

#[test]
#[ignore = "it writes tests/stores, and is run once for each new format version"]
fn keep_a_store_of_this_version() {
    let mut world = World::empty(false);
    world.serve(&[]);
    for name in [REPOSITORY, "acme/gone"] {
        world.admin(&["repo", "add", name]);
    }
    world.queue(&"1".repeat(40), &["--ref", "main"]);
    let id = RawRunner::enrolled(&world, "builder", &["--baseline"]).finish_with("kept", Value::Null);
    world
        .token(&["--write"])
        .post(
            &format!("/api/v1/runs/{id}/dismissals"),
            json!({"fingerprint": format!("{:032}", 1), "reason": "dismissed"}),
        )
        .ok();
    world.admin(&["erase", "--repo", "acme/gone", "--now", "--yes"]);
    world.admin(&["hold", "add", "--reason", "held"]);
    world.admin(&["audit", "verify"]);
    let kept = format!(
        "{STORES}/{}",
        database::text(&world.rows("SELECT value FROM settings WHERE name = 'schema_version'")[0], "value")
    );
    std::fs::create_dir_all(&kept).unwrap();
    world.admin(&["backup", "--output", &format!("{kept}/backup.zip"), "--keys", &format!("{kept}/keys.json")]);
    world.stop();
    run(command("tar")
        .args(["-czf", &format!("{kept}/folder.tar.gz"), "--owner=0", "--group=0", "-C"])
        .arg(world.scratch.path(""))
        .arg("data"))
    .exits(0);
}
