//! Jobs on the host, under the daemon's default confinement.

use std::os::unix::net::UnixListener;

use checkpost_protocol::random_hex;

use crate::support::*;

fn world() -> Option<World> {
    let world = has_tool("bwrap --unshare-user --unshare-pid --ro-bind / / true").then(|| World::start(&[]))?;
    world.enroll("builder", &[]);
    Some(world)
}

#[test]
fn a_job_cannot_read_the_identity_the_daemons_environment_its_credentials_or_a_neighbour() {
    let Some(world) = world() else { return };
    let token = world.github.token("builder", &["contents:read"]);
    let path = |name| world.scratch.text_path(name);
    world.scratch.write("credentials", world.github.url.replace("://", &format!("://builder:{token}@")) + "\n");
    world.scratch.write("gitconfig", format!("[credential]\nhelper = store --file {}\n", path("credentials")));
    world.admin(&["repo", "add", REPOSITORY, "--git-url", &format!("{}/{REPOSITORY}.git", world.github.url)]);
    let _agent = UnixListener::bind(path("agent")).unwrap();

    for (confined, expected) in [(false, 7), (true, 1)] {
        let mut daemon = world
            .confining_daemon("builder", if confined { &["--jobs", "2"] } else { &["--jobs", "2", "--no-sandbox"] });
        let daemon =
            Background::start(daemon.env("DAEMON_ONLY", "planted").env("GIT_CONFIG_GLOBAL", path("gitconfig")));
        let neighbour =
            world.queue_scripts(&[("wait", "touch started; until [ -e release ]; do sleep 0.05; done")], &[]);
        let beside = world.await_started_job();
        assert_eq!(run(command("grep").args(["-r", &token]).arg(beside.join(".git"))).code, 1);
        let attempts = [
            ("own", "cat checkpost.toml; touch made \"$TMPDIR/made\""),
            ("identity", &format!("cat {}", path("builder/identity.json"))),
            ("environment", &format!("grep -q DAEMON_ONLY /proc/{}/environ", daemon.id())),
            ("signal", &format!("kill -0 {}", daemon.id())),
            ("credentials", &format!("cat {}", path("credentials"))),
            ("agent", &format!("test -S {}", path("agent"))),
            ("neighbour", &format!("cat {}/checkpost.toml", beside.display())),
        ];
        let passed = world.passed(&world.queue_scripts(&attempts, &[]));
        assert_eq!((passed.len(), passed[0].as_str()), (expected, "own"), "{passed:?}");
        std::fs::write(beside.join("release"), "").unwrap();
        assert_eq!(world.passed(&neighbour), ["wait"]);
    }
}

#[test]
fn private_folders_stay_hidden_inside_one_that_is_allowed_and_nothing_of_the_host_is_writable() {
    let Some(world) = world() else { return };
    let scratch = world.scratch.text_path("");
    world.scratch.write("allowed", "");
    let attempts = [
        ("allowed", format!("cat {scratch}allowed")),
        ("write", format!("touch {scratch}allowed")),
        ("identity", format!("cat {scratch}builder/identity.json")),
        ("work", format!("ls {scratch}work/*.lock")),
    ];
    let id = world.queue_scripts(&attempts.each_ref().map(|(id, run)| (*id, run.as_str())), &[]);
    run(&mut world.confining_daemon("builder", &["--once", "--allow-read", &scratch])).exits(0);
    assert_eq!(world.passed(&id), ["allowed"]);
}

#[test]
fn a_detached_child_is_gone_when_its_job_ends_times_out_or_loses_its_daemon() {
    let Some(world) = world() else { return };
    for (rest, settings, kills_daemon) in
        [("", "", false), ("sleep 600", "timeout = '2s'", false), ("sleep 600", "", true)]
    {
        let marker = format!("detached-{}", random_hex::<8>());
        let detach = format!(
            "setsid sh -c 'touch started; while :; do sleep 1; done' {marker} >/dev/null 2>&1 &\nuntil [ -e started ]; do sleep 0.05; done; {rest}"
        );
        let id =
            world.queue(&world.origin.configure(&detach, &format!("format = 'exit-code'\n{settings}")).commit(), &[]);
        let daemon = Background::start(&mut world.confining_daemon("builder", &[]));
        if kills_daemon {
            world.await_started_job();
            assert!(all_arguments().contains(&marker));
            drop(daemon);
            until("the child to be gone", || (!all_arguments().contains(&marker)).then_some(()));
        } else {
            assert_eq!(world.passed(&id).len(), usize::from(rest.is_empty()));
            assert!(!all_arguments().contains(&marker));
        }
    }
}

#[test]
fn reports_are_read_only_after_the_last_process_has_ended() {
    let Some(world) = world() else { return };
    let swap = format!(
        "until [ -e done ] && flock -n done true; do sleep 0.05; done; sleep 0.3; ln -sf {} report.xml",
        world.scratch.text_path("builder/identity.json")
    );
    let second = format!("reports = ['report.xml']\n[[check]]\nid = 'two'\nformat = 'exit-code'\nrun = '{swap}'");
    let report = r#"echo '<testsuite><testcase name="a"/></testsuite>' > report.xml; exec flock done true"#;
    let id = world.queue(&world.origin.configure(report, &second).commit(), &[]);
    run(&mut world.confining_daemon("builder", &["--once"])).exits(0);
    assert!(world.show(&id)["result"]["checks"][0]["reason"].as_str().unwrap().contains("leads out of the checkout"));
}

#[test]
fn real_cargo_and_pytest_pass_and_each_repository_has_its_own_cache() {
    let Some(world) = world().filter(|_| has_tool("python3 -m pytest --version")) else { return };
    world
        .origin
        .write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n[workspace]\n")
        .write("src/lib.rs", "#[test]\nfn adds() {}\n");
    world.origin.write(
        "test_a.py",
        "import multiprocessing\n\ndef test_a(tmp_path):\n    multiprocessing.Manager().shutdown()\n",
    );
    let others = "[[check]]\nid = 'pytest'\nrun = 'python3 -m pytest --junitxml=a.xml'\nreports = ['a.xml']\n\
        [[check]]\nid = 'first'\nrun = 'mkdir \"$HOME/seen\"'\nformat = 'exit-code'";
    let commit = world.origin.configure("cargo test", others).commit();
    world.admin(&["repo", "add", "acme/other", "--git-url", &world.origin.text_path("")]);
    let _daemon = Background::start(&mut world.confining_daemon("builder", &[]));
    assert_eq!(world.passed(&world.queue(&commit, &[])), ["one", "pytest", "first"]);
    assert_eq!(world.passed(&world.queue(&commit, &[])), ["one", "pytest"]);
    let other = world.admin(&["run", "create", "acme/other", "--commit", &commit]);
    assert_eq!(world.passed(other["id"].as_str().unwrap()), ["one", "pytest", "first"]);
}

#[test]
fn a_host_that_cannot_confine_says_so_and_claims_nothing() {
    let world = World::start(&[]);
    world.enroll("builder", &[]);
    let id = world.queue(&world.origin.commit(), &[]);
    run(world.confining_daemon("builder", &[]).env("PATH", "/nowhere"))
        .exits(2)
        .says("install bubblewrap")
        .says("--no-sandbox");
    run(&mut world.confining_daemon("builder", &["--require-containers"])).exits(2).says("needs --container-image");
    assert_eq!(world.show(&id)["state"], "queued");
}
