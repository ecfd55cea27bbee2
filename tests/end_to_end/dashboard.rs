//! The pages, in a real browser.

use serde_json::{Value, json};

use crate::agents::labelled;
use crate::support::browser::Browser;
use crate::support::github::{REPOSITORY_ID, User};
use crate::support::*;

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

fn lint(line: usize, severity: &str, rule: &str, path: &str, message: &str) -> Value {
    finding(line, json!({"check": "ruff", "severity": severity, "rule": rule, "path": path, "message": message}))
}

/// The result of the shop's `day`th commit.
fn result_of(lease: &Value, day: usize, mut findings: Vec<Value>) -> Value {
    let long_lines = (100..[160, 163, 161, 165, 162, 158, 156, 156][day])
        .map(|line| lint(line, "note", "E501", "shop/catalog.py", "Line too long (104 > 100)"));
    findings.extend(long_lines);
    let failed = findings.iter().filter(|it| it["kind"] == "test").count();
    let mut result = result_with(lease, findings);
    let (tests, coverage) = (
        json!({"passed": 180 + day * day, "failed": failed, "skipped": 2}),
        json!({"lines_hit": 3100 + day * 41 - day % 3 * 30, "lines_total": 4020}),
    );
    let status = if failed > 0 { "fail" } else { "pass" };
    result["checks"] = json!([
        {"id": "ruff", "status": result["decision"], "duration_ms": 84, "complete": true, "counts": result["counts"]},
        {"id": "pytest", "status": status, "duration_ms": 41_300, "complete": true, "tests": tests, "coverage": coverage,
         "flaky_tests": ["test_payments.py::test_retry"], "slowest_tests": [{"name": "test_import.py::test_whole_catalog", "duration_ms": 9200}],
         "metrics": {"bundle_kb": 412.5}, "links": {"preview": "https://preview.example/shop"}},
    ]);
    (result["tests"], result["coverage"]) = (tests, coverage);
    result
}

/// An organization with some history, whose owner is at the browser. Returns the last run's id.
fn shop() -> (World, String) {
    let world = World::with_app();
    world.github.state().users.insert(7, User { role: Some("admin"), ..User::default() });
    world.github.state().at_the_browser = 7;
    for name in ["acme/site", "acme/billing-service"] {
        world.admin(&["repo", "add", name]);
    }
    let (runner, writer) =
        (RawRunner::enrolled(&world, "builder-1", &["--baseline", "--label", "linux"]), world.token(&["--write"]));
    let claim = |repository: &str| {
        world.clock.advance(std::time::Duration::from_secs(1500));
        writer
            .post(
                "/api/v1/runs",
                json!({"repository": repository, "commit": checkpost_protocol::random_hex::<20>(), "ref": "main"}),
            )
            .ok();
        runner.claim()
    };
    for (repository, days) in [("acme/site", [2, 0, 3, 1, 4, 5, 7]), (REPOSITORY, [0, 1, 2, 3, 4, 5, 6])] {
        for day in days {
            let lease = claim(repository);
            runner
                .under(
                    &lease,
                    "result",
                    &result_of(
                        &lease,
                        day,
                        vec![lint(9, "warning", "B006", "shop/cart.py", "Do not use a list as a default")],
                    ),
                )
                .ok();
        }
    }
    let mut findings = vec![
        lint(3, "error", "F401", "shop/cart.py", "`os` imported but unused"),
        finding(
            41,
            json!({"check": "pytest", "kind": "test", "severity": "error", "rule": "test_cart.py::test_total", "path": "tests/test_cart.py", "message": "assert 1199 == 1200"}),
        ),
        lint(58, "warning", "S701", "shop/mail.py", "Autoescape is off, so <script>alert(1)</script> would run"),
    ];
    findings.iter_mut().for_each(|it| it["new"] = true.into());
    let lease = claim(REPOSITORY);
    let mut result = result_of(&lease, 7, findings);
    result["baseline"] = json!({"commit": lease["baseline"]["commit"], "new": 3, "fixed": 1});
    runner.attach(&lease, "build/report.html", b"<script>alert(1)</script>", json!({"role": "pytest"}));
    runner.under(&lease, "result", &result).ok();
    drop((runner, writer));
    (world, lease["run_id"].as_str().unwrap().into())
}

#[test]
fn a_person_signs_in_filters_dismisses_downloads_and_watches_a_re_run() {
    let (world, id) = shop();
    let Some(browser) = Browser::open(&world) else { return };
    browser.go("/").inspect("welcome").go(&format!("/runs/{id}")).shows("Not found").inspect("not-found");
    browser.click("Sign in with GitHub").shows("Signed by builder-1").shows("user-7").inspect("run");
    assert_eq!(browser.path(), format!("/runs/{id}"));
    for words in [
        "<script>alert(1)</script> would run",
        "test_total",
        "test_retry",
        "test_whole_catalog",
        "bundle_kb",
        "59 findings match",
    ] {
        browser.shows(words);
    }
    let link = browser.evaluate("return document.querySelector('.finding a').href");
    assert_eq!(
        link,
        format!("{}/acme/shop/blob/{}/shop/cart.py#L3", world.github.url, world.show(&id)["commit"].as_str().unwrap())
    );

    let shown = || browser.evaluate("return document.querySelectorAll('.finding').length");
    browser.click("Next page").shows("First page");
    assert_eq!(shown(), 29);
    browser.click("Fixed").shows("Do not use a list");
    assert_eq!(shown(), 1);
    browser.click("New").shows("would run").fill("severity", "error").fill("text", &format!("IMPORTED{ENTER}"));
    until("the filter", || (shown() == 1).then_some(()));

    // From the filter to the dismissal by keyboard alone.
    browser
        .fill("text", "")
        .press(&TAB.repeat(5))
        .press(ENTER)
        .inspect("dismissing")
        .press(TAB)
        .press(&format!("Kept for <b>its</b> side effect{ENTER}"));
    browser.shows("Dismissed: Kept for <b>its</b> side effect");
    assert_eq!((shown(), world.audited("finding.dismissed")), (json!(1), 1));

    browser.click("build/report.html");
    assert_eq!(world.scratch.read(&browser.downloaded("report.html")), "<script>alert(1)</script>");

    browser.click("Re-run").shows("Waiting for a daemon").inspect("queued").evaluate("window.wasNeverReloaded = true");
    let invited = world.token(&["--admin"]).post("/api/v1/runners", json!({"name": "builder-2"})).ok();
    let runner = RawRunner::stranger(&world);
    runner.post("/runner/v1/enroll", &json!({"token": invited["token"], "public_key": runner.key.public_key()})).ok();
    let lease = runner.claim();
    assert_eq!(lease["dismissed"][0]["path"], "shop/cart.py");
    browser.shows("builder-2 has it");
    runner.under(&lease, "result", &passing_result()).ok();
    assert_eq!(browser.shows("Signed by builder-2").evaluate("return window.wasNeverReloaded"), true);
    browser.click("Re-run").shows("Waiting for a daemon").click("Cancel").shows("The run was cancelled");

    browser.click("Dismissals").shows("By user-7").inspect("dismissals").click("Undo").shows("Nothing is dismissed");
    browser
        .click("Repositories")
        .shows("acme/billing-service")
        .inspect("repositories")
        .click("acme/shop")
        .shows("0 to 66")
        .inspect("repository");
    browser.click("Runs").shows("Newest first").inspect("runs").click("Sign out").shows("Sign in with GitHub");
    browser.go(&format!("/runs/{id}")).shows("Not found");
}

#[test]
fn an_admin_holds_exports_and_erases() {
    let (world, id) = shop();
    let Some(browser) = Browser::open(&world) else { return };
    world.advance(3 * DAY);
    browser
        .go("/")
        .click("Sign in with GitHub")
        .shows("acme/site")
        .click("Data & Retention")
        .shows("Next deletion")
        .inspect("inventory");
    browser.click("Retention").shows("deployment's windows").inspect("retention").fill("days", &format!("2{ENTER}"));
    browser.shows("runs: 13").inspect("shortening").click("Keep it as it is").shows("Your windows");
    assert_eq!(world.count("retention_policies"), 0);
    browser.fill("days", &format!("400{ENTER}")).shows("nothing yet").click("Shorten it").shows("400 days");

    browser
        .click("Holds")
        .shows("no legal holds")
        .fill("repository", "acme/shop")
        .fill("reason", "A dispute with a supplier");
    browser.click("Add the hold").shows("standing").inspect("holds");
    browser
        .click("Exports")
        .shows("There are no exports")
        .click("Start the export")
        .shows("Download")
        .inspect("exports")
        .click("Download");
    let export = browser.downloaded(".zip");
    world.verify(&export).exits(0);
    assert!(world.unzip(&export)["results.jsonl"].contains(&id));

    let erase = |repository: &str, typed: &str| {
        browser
            .go("/t/acme/data/erasure")
            .fill("repository", repository)
            .fill("confirm", typed)
            .fill("now", " ")
            .click("Erase")
    };
    erase("acme/shop", "acme").shows("Nothing was erased").inspect("mistake");
    let progress = erase("acme/shop", "acme/shop").shows("blocked by hold").path();
    browser.go("/t/acme/data/erasure").shows("Call off").inspect("erasures");
    browser.click("Holds").shows("standing").click("Release…").click("Release").shows("released");
    browser.go(&progress).shows("Out of reach").inspect("receipt").click("Download the receipt");
    world.verify(&browser.downloaded("receipt.json")).exits(0).says("erased: runs: 8");

    erase("The whole", "acme").shows("Out of reach");
    assert_eq!((world.count("runs"), world.files("objects").len()), (0, 0));
    browser.go("/t/acme").shows("Not found");
}

#[test]
fn the_other_pages_work_when_empty_and_when_filled() {
    let world = World::with_app();
    let Some(browser) = Browser::open(&world) else { return };
    browser.go(&world.sign_in_link(&["--operator", "--admin"])).shows("Tenants").inspect("tenants");
    for (path, next_step) in [
        ("", "repo add"),
        ("/runs", "run create"),
        ("/runners", "runner invite"),
        ("/agents", "agent add"),
        ("/setup", "repo add"),
    ] {
        browser.go(&format!("/t/local{path}")).shows(&format!("checkpost-server {next_step}"));
    }
    browser.go("/t/local/runs").inspect("empty");

    browser
        .go("/t/acme/runners")
        .fill("name", "builder")
        .fill("labels", "linux, gpu")
        .click("Invite")
        .shows("Enroll builder")
        .inspect("invitation");
    let enroll = browser.evaluate("return document.querySelector('.command').innerText");
    let enroll = enroll.as_str().unwrap().replace("| checkpost ", &format!("| {RUNNER} "));
    run(command("sh").args(["-c", &enroll]).env("CHECKPOST_IDENTITY_DIR", world.scratch.path("builder")))
        .exits(0)
        .says("Enrolled as builder");

    world.admin(&["agent", "add", "tidy", "--label", "tidy", "--memory"]);
    world.origin.commit();
    world.deliver("issues", labelled(&world, 12, "tidy"));
    let runner = RawRunner::enrolled(&world, "agents", &[]);
    let lease =
        runner.post("/runner/v1/claim", &json!({"request_id": "task", "agents": ["tidy"]})).ok()["lease"].take();
    browser.go("/t/acme/runners").shows("busy").shows("linux, gpu").inspect("runners");
    let report = json!({"status": "success", "summary": "Nothing needed tidying.", "has_commits": false, "memory_read": ["style"], "memory_written": []});
    runner.under(&lease, "envelope", &report).ok();
    runner.under(&lease, "result", &passing_result()).ok();
    world.advance(121);
    browser.go("/t/acme/runners").shows("offline").click("Revoke…").click("Revoke").shows("revoked");
    browser
        .click("Agents")
        .shows("success")
        .inspect("tasks")
        .click("acme/shop #12")
        .shows("Nothing needed tidying")
        .inspect("task");
    browser.go("/t/acme/agents/usage").shows("tidy").inspect("usage").click("Memory").shows("kept");
    browser.fill("prefix", &format!("old-notes{ENTER}")).shows("old-notes").inspect("memory");

    world.github.state().has_workflow = false;
    browser.click("Set-up").shows("Latest probe").click("Probe").shows("GitHub would not start").inspect("setup");
    world.advance(0);
    let dead_letter = r#"INSERT INTO jobs (id, tenant_id, lane, work, is_leased, tries, fence, failure)
        SELECT 'wait-1', id, 'runs', '{"kind":"give_up_waiting","run_id":"1"}', FALSE, 25, 25, 'no usable answer'
        FROM tenants WHERE name = 'acme'"#;
    world.sql(dead_letter).unwrap();
    browser
        .click("Dead letters")
        .shows("give up waiting")
        .inspect("dead-letters")
        .click("Replay")
        .shows("There are none");
    browser.click("Audit log").shows("job.replayed").inspect("audit");

    world.github.state().users.insert(8, User { role: None, repositories: vec![(REPOSITORY_ID, false)] });
    world.github.state().at_the_browser = 8;
    browser.go("/exports").shows("None is ready").inspect("own-exports").go("/").shows("acme/shop");
    assert!(!browser.text().contains("Audit log") && !browser.text().contains("Runners"));
}
