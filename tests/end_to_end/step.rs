//! What `check` does by itself in GitHub Actions, with no server.

use serde_json::{Value, json};

use crate::scope;
use crate::support::{World, run, sarif};

/// `main` gains three lines above the pull request's, one of them bad, and renames the file.
pub(crate) fn diverge(world: &World) {
    let filler: String = (0..20).map(|number| format!("line {number}\n")).collect();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    let old = world.origin.write("src/a.txt", format!("BAD old\n{filler}")).commit();
    world.origin.write("src/a.txt", format!("BAD old\n{filler}BAD new\n")).commit();
    world.origin.git(&["switch", "--quiet", "-C", "main", &old]);
    world.origin.git(&["mv", "src/a.txt", "src/b.txt"]);
    world.origin.write("src/b.txt", format!("one\ntwo\nBAD of the base\nBAD old\n{filler}")).commit();
}

#[test]
fn a_pull_requests_findings_are_annotated_on_its_head_from_a_shallow_merge() {
    let world = World::empty(false);
    scope::configure(&world.origin, "changed");
    diverge(&world);
    let pull = world.github.pull_request(&world.origin, 1);
    let job = world.pull_request_job(&pull);
    let finished = job.check(&[], 1);
    assert_eq!(finished.commands, ["::error title=one,file=src/a.txt,line=22,col=1::bad word [W1]"]);
    assert!(
        finished.summary.contains("`src/a.txt:22:1`") && finished.summary.contains("BAD new"),
        "{}",
        finished.summary
    );
    assert_eq!([&finished.outputs["decision"], &finished.outputs["errors"]], ["fail", "3"]);

    let result: Value =
        serde_json::from_str(&std::fs::read_to_string(&finished.outputs["result-file"]).unwrap()).unwrap();
    let lines: Value = result["findings"].as_array().unwrap().iter().map(|finding| finding["line"].clone()).collect();
    assert_eq!(
        (lines, &result["commit"]["id"], &result["commit"]["head"]),
        (json!([22, null, 1]), &json!(pull.merge), &json!(pull.head))
    );
}

#[test]
fn a_pull_request_that_loosens_the_gate_is_told_so() {
    let world = World::empty(false);
    let second = "[[check]]\nid = 'two'\nrun = 'true'\nformat = 'exit-code'";
    world.origin.configure("true", &format!("format = 'lines'\n{second}")).commit();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.configure("true", "format = 'exit-code'\nignore = ['src']\n[gate]\nfail_on = 'never'").commit();
    let summary = world.pull_request_job(&world.github.pull_request(&world.origin, 1)).check(&[], 0).summary;
    for change in
        ["changes fail_on from error to never", "removes the check two", "changes format, ignore of the check one"]
    {
        assert!(summary.contains(change), "{summary}");
    }
}

#[test]
fn a_check_cannot_write_the_jobs_files_and_the_base_does_not_pass_for_a_pull_request() {
    let world = World::empty(false);
    let commit =
        world.origin.configure("test -z \"$GITHUB_OUTPUT$GITHUB_STEP_SUMMARY\"", "format = 'exit-code'").commit();
    world.push_job().check(&[], 0);
    world
        .workflow_job("pull_request_target", json!({}), "main")
        .with("GITHUB_SHA", &commit)
        .check(&[], 2)
        .annotates("error", "checks out the base");
}

#[test]
fn a_tools_output_is_no_workflow_command_in_any_format() {
    let world = World::empty(false);
    let hostile = "a ##[set-output name=x;]1\n::set-output name=x::1\r \u{a0}::add-mask::a\n100%0A::stop-commands::x";
    world.origin.write("report", sarif(&[("error", "::a,b##[x].py", 1, hostile)])).write("noise", hostile);
    let second = "[[check]]\nid = 'two'\nrun = 'cat noise; cat noise >&2; exit 3'";
    world.origin.configure("cat report", second).commit();
    let job = world.push_job();
    for format in ["text", "json", "sarif", "markdown"] {
        let finished = job.check(&["--format", format], 2);
        let [broken, finding] = &finished.commands[..] else { panic!("{format}: {:#?}", finished.commands) };
        assert!(broken.starts_with("::error title=Checkpost::two: the command exited with 3"));
        assert!(
            finding.starts_with("::error title=one%3A R1,file=%3A %3Aa%2Cb## [x].py,line=1::a ## [")
                && finding.contains("100%250A"),
            "{finding}"
        );
        assert!(format != "json" || finished.done.json()["findings"][0]["path"] == "::a,b##[x].py");
    }
    let normalized = run(job.checkout.checkpost(&["normalize", "report"]).envs(&job.variables));
    assert!(!normalized.stdout.contains("##["));

    job.checkout.write("checkpost.toml", "\"##[add-mask]a\" = 1");
    let finished = job.check(&[], 2).annotates("error", "checkpost.toml:1:1");
    assert_eq!((finished.commands.len(), finished.outputs["decision"].as_str()), (1, "error"));
    assert!(finished.summary.contains("could not tell"));
}

#[test]
fn a_hundred_thousand_findings_fit_the_annotations_the_summary_and_the_comment() {
    let world = World::empty(false);
    let report = r#"awk 'BEGIN { for (n = 1; n <= 100000; n++) print "größe/表" n % 50 ".c:" n ":1: " (n % 2 ? "error" : "warning") ": ungültig 😀 値が大きすぎます [R" n % 7 "]" }'"#;
    world.origin.configure(report, "").commit();
    world.origin.git(&["branch", "topic"]);
    world.origin.commit();
    let finished = world
        .pull_request_job(&world.github.pull_request(&world.origin, 1))
        .with_write_access()
        .check(&["--comment"], 1);
    let count = |level: &str| finished.commands.iter().filter(|line| line.starts_with(level)).count();
    assert_eq!([count("::error "), count("::warning "), count("::notice ")], [10, 10, 1]);
    let comment = world.github.state().comments[0]["body"].as_str().unwrap().to_owned();
    for (page, nearly_full) in [(&finished.summary, 1_040_000), (&comment, 64_000)] {
        assert!(
            page.len() > nearly_full && page.contains("50000 errors") && page.contains("findings left out for space")
        );
    }
    finished.annotates("notice", "99980 findings left out");
}
