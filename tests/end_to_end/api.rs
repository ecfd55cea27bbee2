//! `/api/v1`: tokens, paging, limits, the audit trail and the OpenAPI document.

use serde_json::{Value, json};

use crate::check_runs::routed;
use crate::support::*;

fn queue(writer: &Visitor<'_>, digit: char, more: Value) -> String {
    let mut run = json!({"repository": REPOSITORY, "commit": digit.to_string().repeat(40), "ref": "main"});
    run.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    writer.create("/api/v1/runs", run)
}

#[test]
fn a_token_reaches_only_what_it_was_made_for_while_it_lives() {
    let world = World::with_clock();
    world.admin(&["tenant", "add", "other"]);
    world.admin(&["repo", "add", "acme/other"]);
    let path = format!("/api/v1/runs/{}", world.queue(&"1".repeat(40), &[]));

    let neighbour = world.token(&["neighbour", "--write", "--repo", "acme/other"]);
    assert_eq!(neighbour.get(&path).text, neighbour.get("/api/v1/runs?repository=no/such").text);
    assert_eq!((neighbour.all("/api/v1/runs?").len(), neighbour.all("/api/v1/repositories?").len()), (0, 1));
    neighbour.get("/api/v1/runners").refused(403, "forbidden");

    let (operator, admin) = (world.token(&["--operator", "--admin"]), world.token(&["--admin"]));
    assert_eq!([&operator, &admin].map(|it| it.all("/api/v1/tenants?limit=1").len()), [2, 1]);
    let shared_window = json!({"class": "exports", "days": 9});
    admin.post("/api/v1/retention", shared_window.clone()).refused(403, "forbidden");
    assert_eq!(operator.post("/api/v1/retention?tenant=other", shared_window).ok()["applied"], true);
    world.token(&["--operator"]).post(&format!("{path}/cancel"), Value::Null).refused(403, "forbidden");

    let misspelt =
        admin.post("/api/v1/retention", json!({"class": "artifacts", "days": 1, "repo": REPOSITORY, "confirm": true}));
    assert!(misspelt.refused(400, "invalid_request").contains("`repo` is not known"));
    admin.post("/api/v1/exports?repository=acme/other", Value::Null).refused(400, "invalid_request");
    assert_eq!(world.show(&queue(&admin, '2', json!({"untrusted": true})))["trust"], "untrusted");
    assert_eq!([&admin, &neighbour].map(|it| it.get(&path[7..]).status), [200, 404]);

    let brief = world.token(&["--expires-in", "1h"]);
    assert_eq!(brief.get(&path).ok()["state"], "queued");
    world.admin(&["token", "revoke", "neighbour"]);
    let mut others = [world.stranger(), world.stranger()];
    (others[0].token, others[1].token) = (
        std::fs::read_to_string(world.invite("builder", &[])).unwrap().trim().into(),
        world.member(&[]).cookie[18..].into(),
    );
    world.advance(3600);
    let refusal = world.stranger().get(&path).refused(401, "invalid_token");
    for dead in others.iter().chain([&brief, &neighbour]) {
        assert_eq!(dead.get(&path).refused(401, "invalid_token"), refusal);
    }
}

#[test]
fn findings_are_filtered_and_paged_and_the_fixed_ones_outlast_their_baseline() {
    let world = World::with_clock();
    let (runner, writer) = (RawRunner::enrolled(&world, "builder", &["--baseline"]), world.token(&["--write"]));
    let line = |line: usize| {
        finding(
            line,
            json!({"severity": if line.is_multiple_of(400) { "warning" } else { "note" }, "new": line > 1100, "message": format!("Ünïcode \"{line}\"")}),
        )
    };
    let mut id = String::new();
    for (digit, lines) in [('1', 1..=1100), ('2', 4..=1203)] {
        id = queue(&writer, digit, Value::Null);
        let lease = runner.claim();
        let mut result = result_with(&lease, lines.map(line).collect());
        result["baseline"] =
            lease["baseline"].as_object().map(|it| json!({"commit": it["commit"], "new": 103, "fixed": 3})).into();
        runner.under(&lease, "result", &result).ok();
    }
    world.admin(&["retention", "set", "runs", "1", "--yes"]);
    world.advance(2 * DAY);
    assert_eq!(world.count("runs"), 1);

    let lines = |query: &str| -> Vec<u64> {
        writer
            .all(&format!("/api/v1/runs/{id}/findings?{query}"))
            .iter()
            .map(|it| it["line"].as_u64().unwrap())
            .collect()
    };
    assert_eq!(lines("limit=333"), Vec::from_iter(4..=1203));
    assert_eq!(lines("status=new"), Vec::from_iter(1101..=1203));
    assert_eq!(
        (lines("status=fixed&limit=2"), lines("severity=warning&limit=1")),
        (vec![1, 2, 3], vec![400, 800, 1200])
    );
    assert_eq!(
        (lines("text=üNÏCODE+%22120"), lines("check=two"), lines("text=.*")),
        (vec![120, 1200, 1201, 1202, 1203], vec![], vec![])
    );
    let fixed = writer.get(&format!("/api/v1/runs/{id}/findings?status=fixed")).ok();
    assert_eq!(fixed["items"][0]["url"], format!("{}/acme/shop/blob/{}/a.py#L1", world.github.url, "1".repeat(40)));
    let result = writer.get(&format!("/api/v1/runs/{id}")).ok()["result"].take();
    assert_eq!(
        (&fixed["total"], result["findings"].as_array().unwrap().len(), &result["omitted_findings"]),
        (&json!(3), 500, &json!(700))
    );
    writer.get(&format!("/api/v1/runs/{id}/findings?cursor=x")).refused(400, "invalid_request");
}

#[test]
fn a_repositorys_history_sums_each_commits_suites_and_shows_the_worst_verdict() {
    let world = World::with_clock();
    let (runner, writer) = (RawRunner::enrolled(&world, "builder", &[]), world.token(&["--write"]));
    let check = |digit, suite: &str, severities: &[&str]| {
        let id = queue(&writer, digit, json!({"suite": suite}));
        let lease = runner.claim();
        let mut result = result_with(&lease, severities.iter().map(|it| finding(1, json!({"severity": it}))).collect());
        result["commit"]["time"] = u32::from(digit).into();
        result["coverage"] = json!({"lines_hit": severities.len(), "lines_total": 4});
        runner.under(&lease, "result", &result).ok();
        id
    };
    let failed = check('2', "linux", &["error", "note"]);
    check('1', "linux", &["error"]);
    check('2', "windows", &["note"]);
    check('1', "linux", &[]);
    queue(&writer, '3', json!({"ref": "topic"}));
    runner.under(&runner.claim(), "result", &passing_result()).ok();

    let history = writer.get("/api/v1/repositories/acme/shop").ok()["history"].take();
    let points: Vec<_> =
        history.as_array().unwrap().iter().map(|it| json!([it["decision"], it["findings"], it["coverage"]])).collect();
    assert_eq!(
        (points, &history[1]["run_id"]),
        (vec![json!(["pass", 0, 0.0]), json!(["fail", 3, 37.5])], &json!(failed))
    );
    assert_eq!(writer.all("/api/v1/runs?limit=2").len(), 5);
}

#[test]
fn a_re_run_keeps_its_trust_and_labels_and_gets_a_check_run() {
    let world = routed("self-hosted");
    let (runner, writer) = (RawRunner::enrolled(&world, "builder", &[]), world.token(&["--write"]));
    let rerun = |id: &str| writer.post(&format!("/api/v1/runs/{id}/rerun"), Value::Null);
    world.deliver("push", world.github.push_event("main", &"1".repeat(40)));
    let pushed = runner.finish_with("first", Value::Null);
    assert_eq!(rerun(&pushed).ok(), rerun(&pushed).ok());
    world.advance(0);
    assert_eq!(world.github.state().check_runs.len(), 2);

    let untrusted = world.queue(&"2".repeat(40), &["--untrusted", "--label", "gpu"]);
    assert!(rerun(&untrusted).refused(409, "conflict").contains("cancel it first"));
    world.admin(&["run", "cancel", &untrusted]);
    let again = world.show(rerun(&untrusted).ok()["run_id"].as_str().unwrap());
    assert_eq!([&again["trust"], &again["labels"], &again["rerun"]], [&json!("untrusted"), &json!(["gpu"]), &json!(1)]);
}

#[test]
fn a_tenant_over_its_limit_is_told_to_wait_and_strangers_cannot_fill_the_log() {
    let world = World::start(&["--rate-limit", "4"]);
    world.admin(&["tenant", "add", "other"]);
    let (first, second, other) = (world.token(&[]), world.token(&[]), world.token(&["--tenant", "other"]));
    assert_eq!(
        [first.get("/api/v1/runs").status, first.get("/api/v1/audit").status, second.get("/api/v1/runs/none").status],
        [200, 403, 404]
    );
    assert_eq!((world.audited("api.read"), world.audited("api.refused")), (1, 2));
    let limited = until("the limit", || Some(second.get("/api/v1/runs")).filter(|reply| reply.status != 200));
    limited.refused(429, "rate_limited");
    assert!((1..=16).contains(&limited.header("retry-after").parse::<u32>().unwrap()));
    other.get("/api/v1/runs").ok();

    assert_eq!(world.stranger().get("/exports/none?expires=1&signature=00").status, 404);
    assert_eq!(world.count("audit_events WHERE actor = 'stranger' AND metadata LIKE '%/exports/%'"), 1);
    let start = std::time::Instant::now();
    for number in 0..100 {
        let mut guesser = world.stranger();
        guesser.token = number.to_string();
        assert_eq!([guesser.get("/api/v1/runs").status, guesser.get(&format!("/runs/{number}")).status], [401, 404]);
    }
    assert!(world.count("audit_events WHERE actor = 'stranger'") as u64 <= start.elapsed().as_secs() / 60 + 3);
}

#[test]
fn schemathesis_finds_no_server_error_and_no_mismatch() {
    if !has_tool("schemathesis --version") {
        return;
    }
    let mut world = World::empty(database::wants_postgres());
    world.configure_app();
    world.serve(&["--rate-limit", "1000000"]);
    world.install();
    world.admin(&["repo", "add", "acme/spare"]);
    world.admin(&["agent", "add", "tidy", "--label", "tidy", "--memory"]);
    let (runner, admin) = (RawRunner::enrolled(&world, "builder", &[]), world.token(&["--admin"]));
    world.queue(&"1".repeat(40), &[]);
    let run_id = runner.finish_with("content", Value::Null);
    let made = |path: &str, fields: Value| admin.create(&format!("/api/v1/{path}"), fields);
    let ids = [
        ("runs", run_id.clone()),
        (
            "dismissals",
            made(&format!("runs/{run_id}/dismissals"), json!({"fingerprint": format!("{:032}", 1), "reason": "why"})),
        ),
        ("holds", made("holds", json!({"reason": "why"}))),
        ("runners", made("runners", json!({"name": "invited"}))),
        ("erasures", made("erasures", json!({"repository": "acme/spare", "confirm": "acme/spare"}))),
    ];
    world.origin.commit();
    world.github.deliver("issues", crate::agents::labelled(&world, 1, "tidy"));
    let lease = runner
        .post("/runner/v1/claim", &json!({"request_id": "task", "agents": ["tidy"], "wait_seconds": 25}))
        .ok()["lease"]
        .take();
    let report =
        json!({"status": "success", "summary": "done", "has_commits": false, "memory_read": [], "memory_written": []});
    runner.under(&lease, "envelope", &report).ok();
    runner.under(&lease, "result", &passing_result()).ok();

    // First with names that exist, so that real answers are compared too, and then with whatever it makes up.
    let mut known = format!(
        "[parameters]\n'query.tenant' = 'acme'\n'query.repository' = '{REPOSITORY}'\n'path.owner' = 'acme'\n'path.name' = 'shop'\n"
    );
    known.extend(ids.map(|(kind, id)| {
        format!("[[operations]]\ninclude-path-regex = '/v1/{kind}/'\nparameters = {{ 'path.id' = '{id}' }}\n")
    }));
    for (settings, phases) in [(known.as_str(), "fuzzing"), ("", "coverage")] {
        world.scratch.write("schemathesis.toml", settings);
        let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,\
            response_schema_conformance,ignored_auth,unsupported_method";
        let mut schemathesis = command("schemathesis");
        schemathesis.current_dir(world.scratch.path("")).args([
            "run",
            &format!("{}/api/v1/openapi.json", world.url),
            "--no-color",
        ]);
        schemathesis.args([
            "--header",
            &format!("Authorization: Bearer {}", admin.token),
            "--checks",
            checks,
            "--phases",
            phases,
        ]);
        let done =
            run(schemathesis.args(["--seed", "1", "--max-examples", "10", "--suppress-health-check", "all"])).exits(0);
        done.says(&format!(
            "Tested: {}",
            checkpost_control_plane::routes().iter().filter(|it| it.contains(" /api/v1/")).count() - 1
        ));
    }
}
