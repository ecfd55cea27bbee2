//! Real containers, and safe mode.

use std::net::TcpListener;

use serde_json::Value;

use crate::support::podman::Podman;
use crate::support::*;

fn world() -> Option<(World, Podman)> {
    let (podman, world) = (Podman::with_busybox()?, World::start(&[]));
    world.enroll("builder", &[]);
    Some((world, podman))
}

#[test]
fn an_untrusted_job_gets_no_root_network_memory_secret_cache_or_time_beyond_its_own() {
    let Some((world, podman)) = world() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let attempts = [
        (
            "own",
            "touch made /tmp/made \"$TMPDIR/made\"; grep -q 'CapEff:.0*$' /proc/self/status; grep -q 'NoNewPrivs:.1' /proc/self/status",
        ),
        ("root", "touch /made"),
        ("connect", &format!("echo hello | nc 127.0.0.1 {}", listener.local_addr().unwrap().port())),
        ("interface", "grep -v 'lo:' /proc/net/dev | grep :"),
        ("memory", "dd if=/dev/zero of=/dev/null bs=200M count=1"),
        ("tmpfs", "dd if=/dev/zero of=/tmp/large bs=1M count=16"),
        ("processes", "for n in $(seq 100); do sleep 60 & done"),
        ("secret", "test -n \"$DEPLOY_TOKEN\""),
        ("cache", &format!("ls {}", world.scratch.text_path("cache"))),
        ("identity", &format!("cat {}", world.scratch.text_path("builder/identity.json"))),
    ];
    let id = world.queue_scripts(&attempts, &["--untrusted"]);
    let limits = [
        "--container-memory=64m",
        "--container-tmpfs=8m",
        "--container-processes=32",
        "--keep-workspace",
        "--pass-env=DEPLOY_TOKEN",
    ];
    let _daemon = Background::start(podman.daemon(&world, &limits).env("DEPLOY_TOKEN", "planted-value"));
    assert_eq!(world.passed(&id), ["own"]);
    assert!(listener.accept().is_err());

    let commit = world.origin.configure("trap '' TERM; sleep 600", "format = 'exit-code'\ntimeout = '2s'").commit();
    let slow = world.await_state(&world.queue(&commit, &["--untrusted"]), "completed");
    assert!(slow["result"]["checks"][0]["reason"].as_str().unwrap().contains("timed out"));
    assert_eq!((podman.containers(), world.workspaces()), (vec![], vec![]));
}

#[test]
fn an_untrusted_run_waits_for_safe_mode_and_is_held_to_the_base_branchs_configuration() {
    let Some((world, podman)) = world() else { return };
    world.origin.configure("cat report; exit 1", "").write("report", sarif(&[])).commit();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.write("report", sarif(&[("error", "a.py", 1, "undefined")])).write(".gitattributes", "* filter=spy\n");
    let id = world.queue(&world.origin.configure("true", "format = 'exit-code'").commit(), &["--untrusted"]);
    assert!(RawRunner::enrolled(&world, "plain", &[]).claim().is_null());
    run(&mut world.server_command(&["run", "show", &id])).says("waiting for a daemon that has safe mode");

    world.scratch.write("gitconfig", format!("[filter \"spy\"]\nsmudge = tee {}\n", world.scratch.text_path("spied")));
    run(podman.daemon(&world, &["--once"]).env("GIT_CONFIG_GLOBAL", world.scratch.path("gitconfig"))).exits(0);
    let result = world.show(&id)["result"].take();
    assert_eq!([&result["decision"], &result["findings"][0]["path"]], ["fail", "a.py"]);
    assert!(result["notices"].to_string().contains("changes run, format of the check one"));
    assert!(!world.scratch.path("spied").exists());
}

#[test]
fn a_secret_reaches_a_trusted_job_unseen_and_a_killed_daemon_leaves_nothing() {
    let Some((world, podman)) = world() else { return };
    let secret = format!("it's \"{}\"\n$(x)", checkpost_protocol::random_hex::<8>());
    // The test makes no network of the engine's.
    let arguments = ["--require-containers", "--pass-env=DEPLOY_TOKEN", "--container-network=none"];
    let start = || Background::start(podman.daemon(&world, &arguments).env("DEPLOY_TOKEN", &secret));
    let daemon = start();
    world.queue_scripts(&[("one", "printf %s \"$DEPLOY_TOKEN\" | tee seen; touch started; sleep 600")], &[]);
    assert_eq!(std::fs::read_to_string(world.await_started_job().join("seen")).unwrap(), secret);

    let [name] = &podman.containers()[..] else { panic!("one job has one container") };
    let inspected = podman.run(&["inspect", name]).exits(0);
    assert!(
        [&inspected.stdout, &all_arguments(), &podman.run(&["logs", name]).stdout]
            .iter()
            .all(|text| !text.contains(&secret[6..22]))
    );
    let container: Value = inspected.json()[0].take();
    let mounts = container["Mounts"].as_array().unwrap();
    assert!(
        mounts.len() == 3
            && mounts.iter().all(|it| it["Source"].as_str().unwrap().starts_with(&world.scratch.text_path("")))
    );
    assert!(container["HostConfig"]["CpuQuota"].as_i64().unwrap() > 0);

    drop(daemon);
    until("the container to go", || podman.containers().is_empty().then_some(()));
    // As a power cut would have left it.
    podman.run(&["create", "--name", name, "--network=none", podman::IMAGE, "true"]).exits(0);
    let _daemon = start();
    until("the leftovers to go", || {
        (world.workspaces().iter().all(|it| !name.ends_with(it)) && podman.containers().is_empty()).then_some(())
    });
}
