//! Real daemons check pushes while all around them fails. `CHECKPOST_TEST_FAULT_RUNS` makes the test long, and
//! `CHECKPOST_TEST_FAULT_SEED` picks other faults.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustix::process::Signal;

use crate::support::chaos::{self, Cluster, Dice, Disk};
use crate::support::database::text;
use crate::support::*;

const DAEMONS: usize = 3;
const RUNS_BETWEEN_FAULTS: usize = 4;
const MOST_IN_FLIGHT: usize = 10;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillDaemon,
    /// Within the signatures' window, or far outside it until the next fault.
    SkewClock(&'static str),
    FillDisk,
    CrashPostgres,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("CHECKPOST_TEST_FAULT_{name}")).map_or(default, |value| value.parse().unwrap())
}

fn daemon(world: &World, number: usize, faketime: &str, skew: &str) -> Background {
    let mut daemon = world.runner(&format!("daemon-{number}"), &["daemon", "--jobs", "2"]);
    Background::start(daemon.envs([
        ("LD_PRELOAD", faketime),
        ("FAKETIME", skew),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ]))
}

#[test]
fn nothing_acknowledged_is_lost_and_each_run_gets_one_verdict() {
    let (runs, seed, mut world) = (setting("RUNS", 48), setting("SEED", 1) as u64, World::empty(false));
    let faketime = run(command("sh").args(["-c", "ls /usr/lib/*/faketime/libfaketimeMT.so.1"])).stdout;
    let (true, Some(disk)) = (available("libfaketime", !faketime.is_empty()), Disk::mount(world.scratch.path("data")))
    else {
        return;
    };
    let cluster = database::wants_postgres().then(Cluster::start);
    (world.store.database_url, world.store.key_database_url) =
        cluster.as_ref().map(|it| (it.url("postgres"), it.url("keys"))).unzip();
    let ((url, weather), mut dice) = (chaos::network(&world, seed), Dice(seed));
    world.configure_app();
    world.app_arguments.extend([format!("--public-url={url}"), "--lease-seconds=5".into()]);
    world.serve(&[]);
    weather.lock().unwrap().upstream = world.address.clone();
    world.install();
    world.admin(&["github", "routing", "self-hosted"]);
    let marker = checkpost_protocol::random_hex::<8>();
    world.origin.configure(
        &format!("git rev-parse HEAD > {marker}"),
        &format!("format = 'exit-code'\nartifacts = ['{marker}']"),
    );
    (0..DAEMONS).for_each(|number| world.enroll(&format!("daemon-{number}"), &[]));
    let start = |world: &World, number, skew| daemon(world, number, faketime.trim(), skew);
    let (mut daemons, mut logs): (Vec<_>, _) =
        ((0..DAEMONS).map(|number| start(&world, number, "+0")).collect(), String::new());
    (weather.lock().unwrap().trouble, world.github.state().failure_rate) = (4, 10);

    let (mut faults, mut deliveries, mut pings, mut out_of_window) = (Vec::new(), Vec::new(), BTreeSet::new(), None);
    for number in 0..runs {
        let (id, push) = (
            format!("push-{number}"),
            world.github.push_event(&format!("branch-{number}"), &world.origin.commit()).to_string(),
        );
        // Each is sent once, so none that was acknowledged and then lost can come again.
        let github = world.github.clone();
        let ping = |_| github.deliver("ping", serde_json::json!({}));
        if number % RUNS_BETWEEN_FAULTS == RUNS_BETWEEN_FAULTS - 1 {
            if faults.is_empty() {
                faults.extend([
                    Fault::KillServer,
                    Fault::KillDaemon,
                    Fault::SkewClock("-200"),
                    Fault::SkewClock("+900"),
                    Fault::FillDisk,
                ]);
                faults.push(if cluster.is_some() { Fault::CrashPostgres } else { Fault::KillServer });
            }
            let (fault, victim) = (faults.swap_remove(dice.roll(faults.len())), dice.roll(DAEMONS));
            let mut restart = |world: &World, victim: usize, skew| {
                daemons[victim].signal(Signal::KILL);
                daemons[victim].exit_code();
                logs += &std::mem::replace(&mut daemons[victim], start(world, victim, skew)).log();
            };
            out_of_window.take().into_iter().for_each(|victim| restart(&world, victim, "+0"));
            match fault {
                Fault::KillServer => {
                    let before = world.count("deliveries");
                    std::thread::scope(|scope| {
                        // The network loses some pings, so a sender goes on until `alive` is dropped.
                        let alive = Arc::new(());
                        let senders = [(); 4].map(|()| {
                            let alive = Arc::downgrade(&alive);
                            scope.spawn(move || {
                                Vec::from_iter((0..).take_while(|_| alive.strong_count() > 0).filter_map(ping))
                            })
                        });
                        until("the flood", || (world.count("deliveries") > before + 20).then_some(()));
                        world.stop();
                        drop(alive);
                        pings.extend(senders.into_iter().flat_map(|sender| sender.join().unwrap()));
                    });
                    world.serve(&[]);
                }
                Fault::KillDaemon => restart(&world, victim, "+0"),
                Fault::SkewClock(skew) => {
                    restart(&world, victim, skew);
                    out_of_window = (skew == "+900").then_some(victim);
                }
                Fault::FillDisk => disk.full_during(|| pings.extend((0..20).filter_map(ping))),
                Fault::CrashPostgres => cluster.as_ref().unwrap().crash_and_restart(),
            }
        }
        deliveries.push(until("a delivery to be acknowledged", || github.deliver_as(&id, "push", &push)));
        until("runs to end", || (world.count("runs WHERE finished_ms IS NULL") <= MOST_IN_FLIGHT).then_some(()));
    }

    // Calm. A killed server's jobs stay leased for a minute, so the clock is moved, within the signatures' window.
    (weather.lock().unwrap().trouble, world.github.state().failure_rate) = (0, 0);
    for daemon in &mut daemons {
        assert!(!daemon.has_ended(), "a daemon gave up");
        daemon.signal(Signal::KILL);
        daemon.exit_code();
        logs += &daemon.log();
    }
    world.serve_in_process();
    world.advance(120);
    let mut last = start(&world, 0, "+0");
    last.says("waiting for runs");
    until("every run to end", || (world.count("runs WHERE state = 'completed'") == runs).then_some(()));
    last.signal(Signal::TERM);
    assert_eq!((last.exit_code(), world.workspaces()), (Some(0), vec![]));
    logs += &last.log();
    world.advance(3 * 3600);

    let column = |query: &str| -> Vec<String> { world.rows(query).iter().map(|row| text(row, "it")).collect() };
    let set = |query: &str| BTreeSet::from_iter(column(query));
    assert_eq!(set("SELECT id AS it FROM deliveries WHERE outcome LIKE 'run:%'"), BTreeSet::from_iter(deliveries));
    assert!(!pings.is_empty() && pings.is_subset(&set("SELECT id AS it FROM deliveries")));
    assert_eq!((world.count("runs"), world.count("jobs WHERE id <> 'catch-up' AND id NOT LIKE 'sync-%'")), (runs, 0));

    let passed = set("SELECT id AS it FROM runs WHERE decision = 'pass' AND NOT inferred");
    let acknowledged: Vec<_> =
        logs.lines().filter_map(|line| line.strip_suffix(": reported pass")?.rsplit(' ').next()).collect();
    assert!(acknowledged.len() > runs / 2 && acknowledged.iter().all(|id| passed.contains(*id)));
    assert_eq!(world.count("runs WHERE inferred AND decision = 'error' AND attempts = 3") + passed.len(), runs);
    let winners = "SELECT run_id AS it FROM attempts JOIN runs ON runs.id = run_id WHERE ending = 'reported'";
    assert_eq!(column(&format!("{winners} AND number = runs.attempts ORDER BY it")), Vec::from_iter(passed.clone()));
    assert_eq!(column(winners).len(), passed.len());

    let published = world.github.state().check_runs.clone();
    assert_eq!(published.len(), runs);
    for id in set("SELECT id AS it FROM runs") {
        let check_run = published.iter().find(|it| it["external_id"] == id).unwrap();
        assert!(
            check_run["status"] == "completed" && (check_run["conclusion"] == "success") == passed.contains(&id),
            "{check_run}"
        );
    }

    let root = world.scratch.path("data/objects");
    let objects: BTreeSet<_> =
        world.files("objects").iter().map(|it| it.strip_prefix(&root).unwrap().display().to_string()).collect();
    assert_eq!(objects, set("SELECT locator || '/0' AS it FROM artifacts"));
    assert!(passed.is_subset(&set("SELECT run_id AS it FROM artifacts")));
    assert!(!all_arguments().contains(&marker));
    world.admin(&["audit", "verify"]);
    let weather = weather.lock().unwrap();
    assert!(weather.lost_requests > 0 && weather.lost_replies > 0);
    eprintln!(
        "{} of {runs} passed in {} attempts; {} requests and {} replies were lost",
        passed.len(),
        world.count("attempts"),
        weather.lost_requests,
        weather.lost_replies
    );
    world.stop();
}
