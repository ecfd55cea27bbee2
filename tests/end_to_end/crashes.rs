use crate::support::{World, wait_until_gone};

#[test]
fn a_run_completes_after_its_daemon_is_killed() {
    let world = World::start(&["--lease-seconds", "4"]);
    let id = world.queue_held_job();
    world.enroll("builder", &[]);
    let doomed = world.daemon("builder", &[]);
    let pid = world.scratch.await_line("started");
    drop(doomed);
    wait_until_gone(&pid);
    assert!(!world.workspaces().is_empty());
    // What a kill leaves just before a workspace is made, or just after one is removed.
    world.scratch.write("work/job-0123456789abcdef.lock", "");

    world.scratch.write("release", "");
    let _daemon = world.daemon("builder", &[]);
    let run = world.await_state(&id, "completed");
    assert_eq!(run["decision"], "pass");
    assert_eq!([&run["attempts"][0]["ending"], &run["attempts"][1]["ending"]], ["lease_expired", "reported"]);
    assert_eq!(world.workspaces(), [""; 0]);
}

#[test]
fn a_run_completes_after_the_server_is_killed() {
    let mut world = World::start(&[]);
    let id = world.queue_held_job();
    world.enroll("builder", &[]);
    let mut daemon = world.daemon("builder", &[]);
    world.scratch.await_line("started");
    world.process = None;
    world.scratch.write("release", "");
    daemon.says("trying again");
    // As if the outage had outlasted the lease.
    world.sql("UPDATE attempts SET lease_until_ms = 0").unwrap();

    world.serve(&[]);
    let run = world.await_state(&id, "completed");
    assert_eq!((run["decision"].as_str(), run["attempts"].as_array().unwrap().len()), (Some("pass"), 1));
    world.process = None;
    assert_eq!(world.show(&id), run);
}
