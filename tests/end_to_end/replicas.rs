//! Several servers, and several tenants on one.

use serde_json::{Value, json};

use crate::check_runs::routed;
use crate::support::github::Repository;
use crate::support::s3::Bucket;
use crate::support::*;

/// The manual's own configuration, with this test's addresses and files.
fn nginx(world: &World, port: u16, replicas: &[String]) -> Background {
    let manual =
        include_str!("../../docs/deployment.md").split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    let site = manual
        .replace("443", &format!("127.0.0.1:{port}"))
        .replace("/etc/letsencrypt/live/checkpost.example.com/", &world.scratch.text_path(""))
        .replace("127.0.0.1:8470", "replicas")
        .replace("access_log off", "access_log served upstream");
    let upstream: String = replicas.iter().map(|address| format!("server {address};")).collect();
    let temporary: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path .;")).concat();
    let http = format!("{temporary} log_format upstream $upstream_addr; upstream replicas {{ {upstream} }} {site}");
    world
        .scratch
        .write("nginx.conf", format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http} }}"));
    let nginx = Background::start(
        command("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(world.scratch.path("")),
    );
    until("nginx", || std::net::TcpStream::connect(("127.0.0.1", port)).ok().map(|_| ()));
    nginx
}

#[test]
fn three_replicas_behind_nginx_share_the_work_with_no_leader() {
    // It is the same test whichever database the others use.
    if database::wants_postgres()
        || !available("PostgreSQL", database::postgres_url().is_some())
        || !has_tool("nginx -v")
    {
        return;
    }
    let (Some(bucket), mut world) = (Bucket::start(), World::empty(true)) else { return };
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout privkey.pem -out fullchain.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(command("openssl").args(certificate.split_whitespace()).current_dir(world.scratch.path(""))).exits(0);
    world.variables = bucket.variables();
    world.configure_app();
    world.app_arguments.push(format!("--public-url=https://127.0.0.1:{port}"));
    let replica =
        |_| Background::start(world.server_command(&["serve", "--listen", "127.0.0.1:0"]).args(&world.app_arguments));
    let mut replicas = [0; 3].map(replica);
    let addresses = replicas.each_mut().map(|it| it.says("Listening on http://").split(',').next().unwrap().to_owned());
    let (_nginx, ca_file) = (nginx(&world, port, &addresses), world.scratch.text_path("fullchain.pem"));
    let trusted = reqwest::Certificate::from_pem(world.scratch.read("fullchain.pem").as_bytes()).unwrap();
    (world.url, world.http) = (
        format!("https://127.0.0.1:{port}"),
        reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap(),
    );
    let deliver_to = |world: &World, at: usize| {
        world.github.state().webhook_url = format!("http://{}/webhooks/github", addresses[at])
    };
    deliver_to(&world, 0);
    world.install();
    world.admin(&["github", "routing", "self-hosted"]);
    world.origin.configure("git rev-parse HEAD > commit", "format = 'exit-code'\nartifacts = ['commit']");

    // A claim that waits on one replica gets the run that another has queued.
    let runner = RawRunner::enrolled(&world, "waiting", &[]);
    let mut claim = runner
        .signed("/runner/v1/claim", json!({"request_id": "one", "wait_seconds": 25}).to_string().into(), 0)
        .build()
        .unwrap();
    *claim.url_mut() = format!("http://{}/runner/v1/claim", addresses[1]).parse().unwrap();
    let waiting = world.runtime.spawn(world.http.execute(claim));
    until("the claim to wait", || (world.count("runners WHERE is_daemon") == 1).then_some(()));
    let queueing =
        world.http.post(format!("http://{}/api/v1/runs", addresses[2])).bearer_auth(world.token(&["--write"]).token);
    let queued = world.send(queueing.json(&json!({"repository": REPOSITORY, "commit": "1".repeat(40)}))).ok();
    let lease =
        world.runtime.block_on(async { waiting.await.unwrap()?.json::<Value>().await }).unwrap()["lease"].take();
    assert_eq!(lease["run_id"], queued["id"]);
    runner.under(&lease, "result", &passing_result()).ok();

    let _daemons = ["one", "two"].map(|name| {
        run(&mut world.runner(
            name,
            &["enroll", "--server", &world.url, "--token-file", &world.invite(name, &[]), "--ca-file", &ca_file],
        ))
        .exits(0);
        world.daemon(name, &["--jobs", "2", "--ca-file", &ca_file])
    });
    let published = || world.github.state().check_runs.iter().filter(|it| it["conclusion"] == "success").count();
    for (pushes, first_living) in [(0..9, 0), (9..15, 1)] {
        for number in pushes.clone() {
            deliver_to(&world, first_living + number % (3 - first_living));
            world
                .github
                .deliver("push", world.github.push_event(&format!("branch-{number}"), &world.origin.commit()))
                .unwrap();
        }
        until("the Check Runs", || {
            (published() == pushes.end && world.count("jobs WHERE is_leased") == 0).then_some(())
        });
        replicas[0].signal(rustix::process::Signal::KILL);
    }
    assert_eq!((world.github.state().check_runs.len(), bucket.count()), (15, 15));
    assert!(addresses.iter().all(|address| world.scratch.read("served").contains(address)));
    let reader = world.token(&[]);
    for line in &reader.all("/api/v1/runs?")[..15] {
        let run = reader.get(&format!("/api/v1/runs/{}", line["id"].as_str().unwrap())).ok();
        assert_eq!(world.follow(&run["artifacts"][0]).text.trim(), line["commit"]);
    }
    world.admin(&["audit", "verify"]);
}

#[test]
fn one_tenants_ten_thousand_runs_and_their_jobs_do_not_hold_up_anothers() {
    let world = routed("self-hosted");
    world.deliver("push", world.github.push_event("main", &"1".repeat(40)));
    world.github.state().repositories.push(Repository {
        id: 9,
        owner_id: 10,
        name: "small/site".into(),
        is_private: true,
    });
    world.github.install(11, &[9]);
    world.advance(0);
    world.admin(&["github", "routing", "self-hosted", "--tenant", "small"]);
    let runner = RawRunner::enrolled(&world, "builder", &["--tenant", "small"]);

    let copies = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 10000)";
    let same = "tenant_id, repository_id, commit_id, target_digest, ref_digest, sealed_target, origin, trusted, from_push, has_check_run, \
        state, attempts, inferred, errors, warnings, notes, created_ms";
    world
        .sql(&format!("{copies} INSERT INTO runs (id, rerun, {same}) SELECT 'copy' || n, n, {same} FROM copies, runs"))
        .unwrap();
    let lanes = format!(
        "SELECT 'github-' || id AS lane FROM tenants WHERE name = 'acme' UNION SELECT 'inbox-{}'",
        github::OWNER_ID % 251
    );
    let job = r#"lane || n, lane, '{"kind": "process_delivery", "delivery_id": "gone"}', n, FALSE, 0, 0"#;
    world.sql(&format!("{copies} INSERT INTO jobs (id, lane, work, due_ms, is_leased, tries, fence) SELECT {job} FROM copies, ({lanes}) AS lanes")).unwrap();

    let mut push = world.github.push_event("main", &"2".repeat(40));
    (push["installation"]["id"], push["repository"]) = (11.into(), world.github.repository(9));
    world.github.deliver("push", push).unwrap();
    let lease = runner.post("/runner/v1/claim", &json!({"request_id": "one", "wait_seconds": 25})).ok()["lease"].take();
    runner.under(&lease, "result", &passing_result()).ok();
    until("its Check Run", || {
        world.github.state().check_runs.iter().any(|it| it["conclusion"] == "success").then_some(())
    });
    assert!(world.count("jobs") > 10_000, "it was served only after the other's work");
}
