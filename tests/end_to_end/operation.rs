//! Logs, metrics, shutdown, `doctor`, completions and the files in deploy/.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::artifacts::leased;
use crate::support::*;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[test]
fn metrics_show_the_queue_leases_dead_letters_sweeps_and_overdue_erasures() {
    let world = World::with_clock();
    world.admin(&["repo", "add", "acme/old"]);
    world.admin(&["erase", "--repo", "acme/old", "--yes", "--no-export"]);
    world.sql("UPDATE jobs SET due_ms = NULL").unwrap();
    let _ids = ["1", "2"].map(|digit| world.queue(&digit.repeat(40), &[]));
    let runner = RawRunner::enrolled(&world, "builder", &[]);
    world.advance(31 * DAY);
    runner.claim();

    let text = world.stranger().get("/metrics").text;
    let value = |name: &str| -> u64 {
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("checkpost_{name} ")))
            .unwrap_or_else(|| panic!("{text}"))
            .parse()
            .unwrap()
    };
    assert_eq!(
        ["runs_queued", "leases", "dead_letters", "erasures_overdue", "erasures_held"].map(value),
        [1, 1, 1, 1, 0]
    );
    assert!(
        value("queue_age_seconds") / DAY == 31 && value("sweeps_total{outcome=\"ok\"}") > 0 && !text.contains("acme")
    );
    run(&mut world.server_command(&["doctor"])).exits(1).says("fault jobs: 1 ran out of tries");
}

#[test]
fn a_server_that_is_told_to_stop_finishes_an_upload_and_its_log_is_json_without_content() {
    let mut world = World::start(&[]);
    let (runner, lease, id) = leased(&world);
    let capability = runner.declare(&lease, "private-name", b"private words", Value::Null).ok()["capability"].take();
    let token = world.token(&[]).token;
    let mut upload = TcpStream::connect(&world.address).unwrap();
    let capability = capability.as_str().unwrap();
    write!(upload, "PUT /runner/v1/upload HTTP/1.1\r\nHost: h\r\ncheckpost-upload: {capability}\r\nContent-Length: 13\r\n\r\nprivate").unwrap();
    until("the upload to begin", || (world.count("uploads WHERE is_used") == 1).then_some(()));

    let mut server = world.process.take().unwrap();
    server.signal(Signal::TERM);
    until("the listener to close", || TcpStream::connect(&world.address).err());
    let mut answer = String::new();
    upload.write_all(b" words").and_then(|()| upload.read_to_string(&mut answer)).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    assert_eq!((server.exit_code(), world.artifacts(&id).len()), (Some(0), 1));

    let log = server.log();
    let messages: Vec<_> = log
        .lines()
        .filter(|line| !line.starts_with("Listening"))
        .map(|line| line.parse::<Value>().unwrap()["message"].take())
        .collect();
    assert_eq!(messages, [json!("serving"), json!("stopping")]);
    assert!(!["private", "acme", capability, &token].iter().any(|words| log.contains(words)));
}

#[test]
fn each_doctor_finds_a_fault_and_names_its_next_step() {
    let mut world = World::with_app();
    let doctor = |world: &World, arguments: &[&str]| run(world.runner("builder", &["doctor"]).args(arguments));
    doctor(&world, &[]).exits(1).says("run `checkpost enroll` first");
    world.enroll("builder", &[]);
    doctor(&world, &[]).exits(0).says("ok    server");
    doctor(&world, &["--min-free-mib", "999999999"]).exits(1).says("free some space");
    run(world.runner("builder", &["doctor"]).env("PATH", "").env_remove("CHECKPOST_NO_SANDBOX"))
        .exits(1)
        .says("install git")
        .says("install bubblewrap");
    world.advance(600);
    doctor(&world, &[]).exits(1).says("fault server").says("clock");

    let server_doctor = |world: &World, arguments: &[&str]| run(world.server_command(&["doctor"]).args(arguments));
    server_doctor(&world, &[]).exits(0).says("ok    objects");
    let key = format!("--github-private-key-file={}", world.scratch.text_path("app.pem"));
    server_doctor(&world, &["--github-app-id=99", &key]).exits(1).says("the App's id and its key");
    server_doctor(&world, &["--public-url", &World::with_clock().url]).exits(1).says("fault server");
    world.stop();
    server_doctor(&world, &[]).exits(1).says("start `serve`");
    doctor(&world, &[]).exits(1).says("check that it runs");
    if !database::wants_postgres() {
        world.sql("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = 2 WHERE name = 'runs'").unwrap();
        server_doctor(&world, &[]).exits(1).says("restore a backup");
    }
    server_doctor(&World::empty(false), &[]).exits(1).says("check --data-dir");
}

#[test]
fn bash_completes_both_programs_commands() {
    for (program, name, typed, expected) in
        [(RUNNER, "checkpost", "doc", "doctor"), (SERVER, "checkpost-server", "resto", "restore")]
    {
        let script = format!(
            "source <({program} completions bash); COMP_WORDS=({name} {typed}) COMP_CWORD=1; \
             $(complete -p {name} | grep -o -- '-F [^ ]*' | cut -c4-) {name} {typed} {name}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(run(command("bash").args(["-c", &script])).exits(0).stdout.trim(), expected);
    }
}

#[test]
fn the_units_and_the_compose_file_are_valid_and_name_only_real_settings() {
    let (scratch, help) = (
        Folder::new(),
        [(SERVER, "serve"), (RUNNER, "daemon")]
            .map(|(it, name)| run(command(it).args([name, "--help"])).stdout)
            .concat(),
    );
    for name in ["checkpost-server.service", "checkpost.service", "Containerfile", "compose.yaml"] {
        let text = std::fs::read_to_string(format!("{DEPLOY}/{name}")).unwrap();
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        words
            .filter(|word| word.starts_with("CHECKPOST_"))
            .for_each(|setting| assert!(help.contains(setting), "{name}: {setting}"));
        scratch.write(
            name,
            text.replace("/usr/local/bin/checkpost-server", SERVER)
                .replace("/usr/local/bin/checkpost ", &format!("{RUNNER} ")),
        );
    }
    if has_tool("systemd-analyze --version") {
        let units = ["checkpost-server.service", "checkpost.service"].map(|name| scratch.path(name));
        assert_eq!(run(command("systemd-analyze").arg("verify").args(units)).exits(0).stderr, "");
    }
    if has_tool("docker-compose version") {
        let compose = || {
            let mut compose = command("docker-compose");
            compose.args(["--file", &format!("{DEPLOY}/compose.yaml"), "config"]);
            compose
        };
        run(&mut compose()).exits(1).says("required variable");
        run(compose().envs([("POSTGRES_PASSWORD", "0123"), ("CHECKPOST_PUBLIC_URL", "https://checkpost.example")]))
            .exits(0)
            .says("checkpost_keys");
    }
}
