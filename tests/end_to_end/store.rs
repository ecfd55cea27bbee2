use std::collections::BTreeSet;

use checkpost_control_plane::lifecycle::CLASSES;

use crate::support::database::{self, text};
use crate::support::*;

#[test]
fn the_registry_classifies_every_table() {
    let world = World::with_clock();
    let tables: BTreeSet<_> = world.tables().into_keys().chain(world.key_tables().into_keys()).collect();
    assert_eq!(tables, CLASSES.iter().flat_map(|class| class.tables).map(|table| table.name.into()).collect());
    let inventory = world.admin(&["inventory"]);
    assert_eq!(inventory.as_array().unwrap().iter().find(|line| line["class"] == "repositories").unwrap()["count"], 1);
}

#[test]
fn the_database_itself_guards_the_audit_log_and_the_tenants_borders() {
    let world = World::with_clock();
    let other = world.admin(&["tenant", "add", "other"])["id"].take();
    world.queue(&"1".repeat(40), &[]);
    let before = world.tables();
    for statement in ["UPDATE audit_events SET kind = 'x'", "DELETE FROM audit_events"] {
        assert!(world.sql(statement).unwrap_err().to_string().contains("append-only"));
    }
    assert!(world.sql("TRUNCATE audit_events").is_err());
    assert!(world.sql("REPLACE INTO audit_events SELECT * FROM audit_events").is_err());
    let moved = world.sql(&format!("UPDATE transitions SET tenant_id = '{}'", other.as_str().unwrap()));
    assert!(moved.unwrap_err().to_string().to_lowercase().contains("foreign key"));
    assert!(world.tables() == before);
}

#[test]
fn a_job_that_keeps_failing_backs_off_becomes_a_dead_letter_and_can_be_replayed() {
    let world = World::with_clock();
    world.admin(&["repo", "add", "acme/old"]);
    world.admin(&["erase", "--repo", "acme/old", "--yes", "--no-export"]);
    world.advance(0);
    let work = text(&world.tables()["jobs"][0], "work");
    world.sql("UPDATE jobs SET work = 'unreadable'").unwrap();
    world.advance(31 * DAY);
    let tries = || text(&world.tables()["jobs"][0], "tries").parse::<u32>().unwrap();
    assert!((1..25).contains(&until("a first try", || Some(tries()).filter(|tries| *tries > 0))));
    let dead = until("a dead letter", || {
        world.advance(900);
        world.admin(&["dead-letter", "list"]).get(0).cloned()
    });
    assert_eq!((tries(), world.count("repositories")), (25, 2));

    world.sql(&format!("UPDATE jobs SET work = '{work}'")).unwrap();
    world.admin(&["dead-letter", "replay", dead["id"].as_str().unwrap()]);
    until("the job's end", || (world.count("jobs") == 0).then_some(()));
    assert_eq!(world.count("repositories"), 1);
    assert!(world.audit_types().windows(2).any(|pair| pair == ["job.dead_lettered", "job.replayed"]));
}

#[test]
fn a_command_that_only_reads_waits_for_no_writer() {
    let world = World::with_clock();
    let id = world.queue(&"1".repeat(40), &[]);
    let lock = world.runtime.block_on(async { database::Inspector::data(&world.store).await.lock_tenants().await });
    assert_eq!(world.show(&id)["state"], "queued");
    world.runtime.block_on(lock.execute("ROLLBACK")).unwrap();
}

#[test]
fn nonces_and_used_tokens_go_on_their_day() {
    let world = World::with_clock();
    RawRunner::enrolled(&world, "builder", &[]);
    for (seconds, expected) in [(300, [1, 1]), (61, [0, 1]), (29 * 86_400, [0, 1]), (86_400, [0, 0])] {
        world.advance(seconds);
        assert_eq!(["nonces", "credentials"].map(|table| world.tables()[table].len()), expected);
    }
}

#[test]
fn a_foreign_key_store_a_lost_key_and_a_newer_schema_are_loud_errors() {
    let (mut world, other) = (World::empty(database::wants_postgres()), World::with_clock());
    world.admin(&["repo", "add", REPOSITORY]);
    let own = world.store.clone();
    world.store.key_database_url = other.store.key_database_url.clone();
    if !database::wants_postgres() {
        std::fs::rename(world.scratch.path("data/keys"), world.scratch.path("keys")).unwrap();
    }
    run(&mut world.server_command(&["serve", "--listen", "127.0.0.1:0"]))
        .exits(2)
        .says("does not belong to this database");

    other
        .runtime
        .block_on(async { database::Inspector::keys(&other.store).await.execute("DELETE FROM sealing_keys").await })
        .unwrap();
    run(&mut other.server_command(&["run", "create", REPOSITORY, "--commit", &"1".repeat(40)]))
        .exits(2)
        .says("is missing");
    world.store = own;
    world.sql("UPDATE settings SET value = '99' WHERE name = 'schema_version'").unwrap();
    run(&mut world.server_command(&["run", "list"])).exits(2).says("newer than this server");
}

#[test]
fn of_two_key_stores_that_come_to_a_new_database_together_only_one_is_taken() {
    if !available("PostgreSQL (CHECKPOST_TEST_POSTGRES_URL)", database::postgres_url().is_some()) {
        return;
    }
    let world = World::empty(true);
    let with_own_keys = |folder| {
        let folder = world.scratch.text_path(folder);
        Background::start(&mut world.server_command(&["public-key", "--key-database-url=", "--data-dir", &folder]))
    };
    let exit_codes = || ["one", "other"].map(with_own_keys).map(|mut command| command.exit_code());
    let first = exit_codes();
    assert!(first.contains(&Some(0)) && first.contains(&Some(2)), "{first:?}");
    assert_eq!(exit_codes(), first);
}

#[test]
fn a_lease_that_cannot_be_taken_back_is_reported_and_holds_up_no_other() {
    let mut world = World::empty(false);
    world.serve(&[]);
    world.admin(&["repo", "add", REPOSITORY]);
    let runner = RawRunner::enrolled(&world, "slow", &[]);
    let [stuck, other] = ["1", "2"].map(|digit| (world.queue(&digit.repeat(40), &[]), runner.claim()).0);
    let fault = "SELECT RAISE(ABORT, 'no'); END; UPDATE attempts SET lease_until_ms = 0";
    world.sql(&format!("CREATE TRIGGER t AFTER UPDATE ON runs WHEN old.id = '{stuck}' BEGIN {fault}")).unwrap();
    world.await_state(&other, "queued");
    world.process.as_mut().unwrap().says(&stuck);
    run(&mut world.server_command(&["doctor"])).exits(1).says("fault leases: 1 ran out");
}

#[test]
fn replicas_that_start_together_share_one_store() {
    if !available("PostgreSQL (CHECKPOST_TEST_POSTGRES_URL)", database::postgres_url().is_some()) {
        return;
    }
    let mut world = World::empty(true);
    let mut others =
        [(); 2].map(|()| Background::start(&mut world.server_command(&["serve", "--listen", "127.0.0.1:0"])));
    world.serve(&[]);
    let other = others.each_mut().map(|replica| replica.says(", as "))[0].clone();
    world.admin(&["repo", "add", REPOSITORY, "--git-url", &world.origin.text_path("")]);
    world.enroll("builder", &[]);
    let _daemon = world.daemon("builder", &[]);

    let token = world.admin(&["token", "create", "--write"])["token"].take();
    let request = serde_json::json!({"repository": REPOSITORY, "commit": world.origin.configure("true", "format = \"exit-code\"").commit()});
    let created = world
        .send(world.http.post(format!("{other}/api/v1/runs")).bearer_auth(token.as_str().unwrap()).json(&request))
        .ok();
    assert_eq!(world.await_state(created["id"].as_str().unwrap(), "completed")["decision"], "pass");
}

#[test]
fn a_credential_in_an_argument_is_refused_and_not_repeated() {
    let world = World::empty(false);
    for (flag, url) in [
        ("--git-url", "https://bob:hunter22@127.0.0.1/a.git"),
        ("--database-url", "postgres://bob:hunter22@127.0.0.1:1/a"),
    ] {
        assert!(
            !run(&mut world.server_command(&["repo", "add", REPOSITORY, flag, url]))
                .exits(2)
                .stderr
                .contains("hunter22")
        );
    }
    assert_eq!(world.admin(&["repo", "list"]), serde_json::json!([]));
}
