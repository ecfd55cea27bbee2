//! An erasure leaves nothing, touches no one else, outlasts a backup, and can be proved.

use serde_json::{Value, json};

use crate::agents::labelled;
use crate::support::database::{self, text};
use crate::support::github::Repository;
use crate::support::*;

/// Installs the App for `owner`, and fills every class with that name and with `OWNER-content`.
fn fill(world: &World, owner: &str, number: i64) {
    let (name, content) = (format!("{owner}/{owner}-code"), format!("{owner}-content"));
    world.github.state().repositories.push(Repository {
        id: number,
        owner_id: number + 1,
        name: name.clone(),
        is_private: true,
    });
    world.github.install(number + 2, &[number]);
    world.advance(0);
    let admin = |arguments: &[&str]| world.admin(&[arguments, &["--tenant", owner]].concat());
    admin(&["github", "routing", "self-hosted"]);
    admin(&["retention", "set", "artifacts", "900", "--repo", &name, "--yes"]);

    admin(&["github", "probe", &name]);
    admin(&["hold", "release", admin(&["hold", "add", "--reason", &content])["id"].as_str().unwrap()]);
    let runner =
        RawRunner::enrolled(world, &format!("{owner}-runner"), &["--tenant", owner, "--repo", &name, "--label", owner]);
    for digit in ["1", "2"] {
        let mut push = world.github.push_event(&content, &format!("{:1>38}{digit}{digit}", hex::encode(owner)));
        (push["installation"]["id"], push["repository"]) = ((number + 2).into(), world.github.repository(number));
        world.deliver("push", push);
        runner.finish_with(
            &format!("{content}{digit}"),
            if digit == "1" { json!({"retain_until": 1}) } else { Value::Null },
        );
    }
    admin(&["agent", "add", owner, "--label", owner, "--memory"]);
    let mut labelled = labelled(world, 1, owner);
    (labelled["installation"]["id"], labelled["repository"]) = ((number + 2).into(), world.github.repository(number));
    world.origin.commit();
    world.deliver("issues", labelled);
    let lease = runner.post("/runner/v1/claim", &json!({"request_id": "task", "agents": [owner]})).ok()["lease"].take();
    let report = json!({"status": "success", "summary": content, "has_commits": false, "memory_read": [content], "memory_written": []});
    runner.under(&lease, "envelope", &report).ok();
    runner.under(&lease, "result", &passing_result()).ok();
    let writer = world.token(&["--write", "--tenant", owner]);
    writer.post("/api/v1/memory/revoke", json!({"repository": name, "prefix": content})).ok();
    let checked = writer.get("/api/v1/runs").ok()["items"][1]["id"].take();
    writer
        .post(
            &format!("/api/v1/runs/{}/dismissals", checked.as_str().unwrap()),
            json!({"fingerprint": format!("{:032}", 1), "reason": content}),
        )
        .ok();
    world.sql("UPDATE memory_copies SET seen_ms = 0").unwrap();
    world.advance(0);
    admin(&["run", "create", &name, "--commit", &"3".repeat(40), "--label", owner]);
    admin(&["audit", "verify"]);
}

fn holds(bytes: &[u8], marker: &str) -> bool {
    bytes.windows(marker.len()).any(|window| window == marker.as_bytes())
}

/// The tables and files that have `marker`.
fn places_of(world: &World, marker: &str) -> Vec<String> {
    // Another process reads the files, because closing one here would drop this process's SQLite locks.
    let files = run(command("grep").args(["-rlF", marker]).arg(world.scratch.path("data"))).stdout;
    let tables = world.tables().into_iter().chain(world.key_tables());
    let tables = tables.filter(|(_, rows)| rows.iter().flat_map(|row| row.values()).any(|cell| holds(cell, marker)));
    tables.map(|(name, _)| name).chain(files.lines().map(String::from)).collect()
}

/// But for what making an export itself changes.
fn lasting_export(world: &World, tenant: &str) -> Vec<(String, String)> {
    let changes = ["manifest.json", "audit-events.jsonl"];
    world.export(&["--tenant", tenant]).into_iter().filter(|(name, _)| !changes.contains(&name.as_str())).collect()
}

#[test]
fn one_of_two_tenants_is_erased_without_a_trace_and_the_receipt_verifies() {
    let world = World::with_app();
    fill(&world, "zebrafish", 1000);
    fill(&world, "wombat", 2000);
    world.admin(&["erase", "--yes", "--tenant", "zebrafish"]);
    world.advance(0);
    let inventory = world.admin(&["inventory", "--tenant", "zebrafish"]);
    let empty: Vec<_> =
        inventory.as_array().unwrap().iter().filter(|it| it["count"] == 0).map(|it| &it["class"]).collect();
    assert!(empty.is_empty(), "{empty:?}");
    let (before, own) = (lasting_export(&world, "wombat"), world.export(&["--tenant", "zebrafish"]));
    let with_content =
        |name: &str| own.iter().any(|(file, text)| file.starts_with(name) && text.contains("zebrafish-content"));
    assert!(
        [
            "runs.jsonl",
            "results.jsonl",
            "holds.jsonl",
            "memory-revocations.jsonl",
            "artifacts.jsonl",
            "artifacts/",
            "sarif/"
        ]
        .into_iter()
        .all(with_content)
    );
    assert!(!format!("{own:?}").contains("wombat") && !places_of(&world, "zebrafish").is_empty());
    let id = text(&world.rows("SELECT id FROM tenants WHERE name = 'zebrafish'")[0], "id");

    world.admin(&[
        "erase",
        "--now",
        "--yes",
        "--tenant",
        "zebrafish",
        "--receipt",
        &world.scratch.text_path("receipt.json"),
    ]);
    for marker in ["zebrafish", &hex::encode("zebrafish")] {
        assert_eq!(places_of(&world, marker), [""; 0]);
    }
    assert!(!world.scratch.path("data/objects").join(&id).exists() && world.files("objects").len() == 1);
    assert!(lasting_export(&world, "wombat") == before);
    world.admin(&["audit", "verify", "--tenant", "wombat"]);
    world
        .verify("receipt.json")
        .exits(0)
        .says(&id)
        .says("erased: runs: 4")
        .says("erased: tasks: 1")
        .says("NOT confirmed as dropped")
        .says("kept: tombstones")
        .says("out of reach: GitHub");

    let mut receipt: Value = world.scratch.read("receipt.json").parse().unwrap();
    assert_eq!(
        world.admin(&["erasure", "receipt", world.admin(&["erasure", "list"])[0]["id"].as_str().unwrap()]),
        receipt
    );

    receipt["payload"] = receipt["payload"].as_str().unwrap().replacen("eyJl", "eyJm", 1).into();
    world.scratch.write("forged.json", receipt.to_string());
    world.verify("forged.json").exits(1).says("was changed");
}

#[test]
fn a_changed_export_and_another_servers_key_do_not_verify() {
    let (world, other) = (World::with_clock(), World::with_clock());
    let files = world.export(&[]);
    other.scratch.write("export.zip", std::fs::read(world.scratch.path("export.zip")).unwrap());
    other.verify("export.zip").exits(1).says("not signed with this key");
    for (name, content, fault) in [
        ("runs.jsonl", Some("{}"), "was changed"),
        ("runs.jsonl", None, "is missing"),
        ("more", Some(""), "does not list"),
    ] {
        let (mut files, mut zip) =
            (files.clone(), zip::ZipWriter::new(std::fs::File::create(world.scratch.path("changed.zip")).unwrap()));
        files.remove(name);
        for (name, content) in files.into_iter().chain(content.map(|content| (name.into(), content.into()))) {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            std::io::Write::write_all(&mut zip, content.as_bytes()).unwrap();
        }
        zip.finish().unwrap();
        world.verify("changed.zip").exits(1).says(fault);
    }
}

#[test]
fn a_repository_is_erased_alone_and_a_late_result_brings_nothing_back() {
    let world = World::with_clock();
    world.admin(&["repo", "add", "acme/zebrafish", "--git-url", &world.origin.text_path("")]);
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    world.queue(&"1".repeat(40), &[]);
    let kept = runner.finish_with("stays", Value::Null);
    let queue = |digit: &str| world.admin(&["run", "create", "acme/zebrafish", "--commit", &digit.repeat(40)]);
    queue("2");
    runner.finish_with("goes", Value::Null);
    queue("3");
    let lease = runner.claim();
    let grant = runner.declare(&lease, "late", b"late", Value::Null).ok();
    assert!(!format!("{:?}", world.export(&["--repo", REPOSITORY])).contains("goes.txt"));

    world.admin(&["erase", "--repo", "acme/zebrafish", "--now", "--yes"]);
    assert!(
        world.send(world.upload(&grant, b"late")).status >= 400
            && runner.under(&lease, "result", &passing_result()).status >= 400
    );
    assert_eq!((places_of(&world, "zebrafish"), world.count("runs"), world.files("objects").len()), (vec![], 1, 1));
    assert_eq!(world.follow(&world.artifacts(&kept)[0]).text, "stays");
    world.admin(&["audit", "verify"]);
}

#[test]
fn a_restored_backup_yields_nothing_and_is_erased_again() {
    let mut world = World::with_app();
    fill(&world, "zebrafish", 1000);
    let run_id = text(&world.rows("SELECT run_id FROM artifacts")[0], "run_id");
    world.stop();
    let shell = |world: &World, script: &str| {
        run(command("sh").args(["-ec", script]).current_dir(world.scratch.path(""))).exits(0)
    };
    // SQLite removes its log when the server's last connection has closed.
    until("the store to close", || {
        world.files("").iter().all(|file| !file.to_string_lossy().ends_with("-shm")).then_some(())
    });
    shell(&world, "cp -a data backup");
    let copy = world.runtime.block_on(database::copy_of(world.store.database_url.as_deref()));
    world.admin(&["erase", "--now", "--yes", "--tenant", "zebrafish"]);

    shell(&world, "rm -rf backup/keys; [ ! -e data/keys ] || mv data/keys backup; rm -r data; mv backup data");
    world.store.database_url = copy;
    assert!(world.count("run_content") > 0 && world.files("objects").len() == 1);
    for arguments in [&["run", "show", &run_id][..], &["artifact", "list", &run_id], &["hold", "list"]] {
        let done = run(world.server_command(arguments).args(["--tenant", "zebrafish"]));
        assert!(!done.stdout.contains("zebrafish-content"), "{done:?}");
    }
    assert!(!format!("{:?}", world.export(&["--tenant", "zebrafish"])).contains("zebrafish-content"));

    world.serve_in_process();
    world.advance(0);
    assert_eq!((places_of(&world, "zebrafish"), world.files("objects").len()), (vec![], 0));
    assert_eq!(world.admin(&["erasure", "list"])[0]["cause"], "restored_backup");
}
