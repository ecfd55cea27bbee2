//! Each way that a check can end, and what it then says.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Background, Folder, run, sarif, wait_until_gone};

const PASSING_TEST: &str = r#"<testsuite><testcase name="a"/></testsuite>"#;

fn project() -> Folder {
    let folder = Folder::new();
    folder
        .write("clean.sarif", sarif(&[]))
        .write("warning.sarif", sarif(&[("warning", "a.py", 1, "unused")]))
        .write("error.sarif", sarif(&[("note", "a.py", 1, "minor"), ("error", "b.py", 2, "undefined")]))
        .write("crashed.sarif", r#"{"runs": [{"results": [], "invocations": [{"executionSuccessful": false}]}]}"#)
        .write("passing.xml", PASSING_TEST)
        .write("failing.xml", r#"<testsuite><testcase name="a"><failure message="no"/></testcase></testsuite>"#)
        .write("retried.xml", r#"<testsuite><testcase name="a"><failure/></testcase><testcase name="a"/></testsuite>"#)
        .write("lying.xml", r#"<testsuite failures="2"><testcase name="a"/></testsuite>"#)
        .write("no-tests.xml", "<testsuites/>");
    folder
}

#[test]
fn every_ending_has_its_status_and_names_its_cause() {
    let reports = r#"reports = ["out.xml"]"#;
    let cases = [
        ("cat clean.sarif", "", 0, "PASS"),
        ("cat warning.sarif; exit 1", "", 0, "1 warning"),
        ("cat error.sarif", "", 1, "b.py:2: error: undefined [R1]\na.py:1: note: minor"),
        ("cat clean.sarif; exit 1", "", 2, "exited with 1, which means \"problems found\", but reported none"),
        ("cat warning.sarif; exit 3", "", 2, "exited with 3, which is not in findings_exit_codes [1]"),
        ("cat warning.sarif; exit 3", "findings_exit_codes = [3]", 0, "1 warning"),
        ("cat error.sarif; exit 3", "[gate]\nfail_on = \"never\"", 1, "exited with 3"),
        ("cat error.sarif; exit 1", "[gate]\nfail_on = \"never\"", 0, "1 error"),
        ("cat failing.xml; exit 1", "[gate]\nfail_on = \"never\"", 1, "1 failed"),
        ("cat warning.sarif", "[gate]\nfail_on = \"warning\"", 1, "FAIL"),
        ("cat error.sarif; kill -9 $$", "", 2, "killed by signal 9"),
        ("cat error.sarif; sh -c 'kill -SEGV $$'; true", "", 2, "killed by signal 11"),
        ("cat clean.sarif; sleep 600", "timeout = \"200ms\"", 2, "timed out after 200ms"),
        ("no-such-tool", "", 2, "was not found"),
        ("false; cat clean.sarif", "", 2, "failed before its last command"),
        ("sh -c 'cat warning.sarif; exit 1'\n\n# a; b\ncat error.sarif\n", "", 2, "failed before its last command"),
        ("sh -c 'cat warning.sarif; exit 1' && \\\n cat error.sarif", "", 2, "failed before its last command"),
        ("cd . && sh -c 'cat warning.sarif; exit 1' # it's; fine", "", 0, "1 warning"),
        (
            "for name in warning error; do sh -c \"cat $name.sarif; exit 1\"; done",
            "",
            2,
            "failed before its last command",
        ),
        ("(cd . && sh -c 'cat warning.sarif; exit 1' && true)", "", 2, "failed before its last command"),
        ("echo \"a.c:1:1: warning: $(echo \"one; two\") ${X:-a;b}\"; exit 1;# end", "", 0, "one; two a;b"),
        ("if true; then cat warning.sarif; fi", "", 0, "1 warning"),
        ("no-such-tool | cat", "format = \"lines\"", 2, "a command was not found"),
        ("echo '[{\"code\": 1}]'", "format = \"lines\"", 2, "is not a lines report"),
        ("echo 'a.ts(1,1): error TS1134: no'; exit 1", "ignore = [\"a.ts\"]", 1, "TS1134"),
        ("echo 'a.go:1:1: cannot use 1 as string'; exit 1", "ignore = [\"a.go\"]", 1, "cannot use"),
        ("echo 'a.py:3: [I001] unsorted'; exit 1", "", 1, "unsorted [I001]"),
        ("true", "dir = \"nowhere\"", 2, "nowhere, is not a folder"),
        ("true", "dir = \"..\"", 2, "leads out of the checkout"),
        ("true", "", 2, "is empty"),
        ("true", "format = \"sarif\"", 2, "is empty"),
        ("true", "format = \"lines\"", 0, "PASS"),
        ("exit 1", "format = \"lines\"", 2, "reported none"),
        ("cat error.sarif", "format = \"lines\"", 2, "is not a lines report"),
        ("echo hello", "", 2, "in no format that Checkpost recognises"),
        ("echo 'a.c:1:2: error: no' >&2; exit 1", "", 1, "a.c:1:2: error: no"),
        ("head -c 60 error.sarif", "", 2, "is cut off at line 1"),
        ("cat clean.sarif; echo done", "", 2, "is malformed at line 1"),
        ("cat crashed.sarif", "", 2, "says that its tool failed"),
        ("cat no-tests.xml", "", 2, "has no tests"),
        ("cat no-tests.xml", "allow_empty = true", 0, "PASS"),
        ("cat lying.xml", "", 2, "counts 2 failures in its summary, but shows 0"),
        ("cat retried.xml", "", 0, "1 test passed, 1 flaky"),
        ("cat retried.xml; exit 1", "", 1, "1 test passed, 1 failed"),
        ("cp passing.xml out.xml", reports, 0, "1 test passed"),
        ("true", reports, 2, "no file matches `out.xml`"),
        ("true", r#"reports = ["results/**/*.xml"]"#, 2, "no file matches `results/**/*.xml`"),
        ("true", r#"reports = ["passing.xml"]"#, 2, "passing.xml was not written during this check"),
        ("cp no-tests.xml out.xml", reports, 2, "out.xml has no tests"),
        ("mkfifo out.xml", reports, 2, "is not a regular file"),
        ("true", "format = \"exit-code\"", 0, "PASS"),
        ("echo why; exit 1", "format = \"exit-code\"", 1, "the command exited with 1 [one]\n    why"),
        ("exit 2", "format = \"exit-code\"", 2, "exited with 2"),
        ("cat error.sarif; exit 1", "ignore = [\"b.py\"]", 0, "1 note, 1 suppressed"),
        ("cat error.sarif; exit 1", "severity = { \"R*\" = \"warning\" }", 0, "2 warnings"),
        (
            "echo 'BAD a.py@4 oh no'",
            r"pattern = '^BAD (?<path>.+)@(?<line>\d+) (?<message>.+)'",
            1,
            "a.py:4: error: oh no",
        ),
        ("printf 'SF:a\nDA:1,1\nDA:2,0\nend_of_record\n'", "[gate]\nmin_coverage = 50", 0, "50% of lines"),
        (
            "printf 'SF:a\nDA:1,1\nDA:2,0\nend_of_record\n'",
            "[gate]\nmin_coverage = 50.1",
            1,
            "below the gate's min_coverage",
        ),
        ("cat clean.sarif", "[gate]\nmin_coverage = 50", 2, "no check reported coverage"),
        ("echo '{\"kb\": 1.5}' > m.json; cat clean.sarif", "metrics = \"m.json\"", 0, "kb: 1.5"),
        (
            "echo '{\"kb\": \"x\"}' > m.json; cat clean.sarif",
            "metrics = \"m.json\"",
            2,
            "one JSON object of at most 100 numbers",
        ),
    ];
    for (command, settings, exit_code, words) in cases {
        eprintln!("{command} with {settings}");
        project().configure(command, settings).check(&[]).exits(exit_code).says(words);
    }
}

#[test]
fn no_checks_at_all_is_an_error() {
    Folder::new().write("checkpost.toml", "[gate]\n").check(&[]).exits(2).says("there are no checks");
    Folder::new().check(&[]).exits(2).says("`checkpost init` writes one");
}

#[test]
fn a_report_that_a_link_takes_out_of_the_checkout_is_refused() {
    let outside = Folder::new();
    let script = format!("cp passing.xml {0}/a.xml; ln -s {0}/a.xml file.xml; ln -s {0} folder", outside.text_path(""));
    for glob in ["file.xml", "folder/*.xml"] {
        let folder = project();
        folder
            .configure(&script, &format!("reports = [\"{glob}\"]"))
            .check(&[])
            .exits(2)
            .says("leads out of the checkout");
        folder.check(&["--report", glob]).exits(2).says("leads out of the checkout");
    }
}

#[test]
fn existing_reports_are_gated_without_a_configuration() {
    let folder = project();
    let result = folder.result(&["--report", "{clean,warning}.sarif", "--report", "passing.xml"], 0);
    assert_eq!((&result["counts"]["warning"], &result["tests"]["passed"]), (&json!(1), &json!(1)));
    folder.check(&["--report", "error.sarif"]).exits(1);
    folder.check(&["--report", "no-tests.xml"]).exits(2).says("has no tests");
    folder.check(&["--report", "*.json"]).exits(2).says("no file matches");
}

#[test]
fn a_report_past_a_limit_is_refused_by_that_limit() {
    let folder = Folder::new();
    folder.write("deep.sarif", format!(r#"{{"runs": [{{"results": [{{"properties": {}"#, "[".repeat(100_000)));
    folder.write("deep.xml", "<testsuite>".repeat(100_000));
    std::fs::File::create(folder.path("huge.xml")).unwrap().set_len(9 << 30).unwrap();
    for (name, limit) in [("deep.sarif", "256 levels"), ("deep.xml", "256 levels"), ("huge.xml", "8 GiB")] {
        run(&mut folder.checkpost(&["normalize", name])).exits(2).says(limit);
    }
}

#[test]
fn checks_run_together_unless_one_needs_another() {
    let check = |id: &str, run: &str, needs: &str| {
        format!("[[check]]\nid = '{id}'\nrun = '{run}'\nformat = 'exit-code'\nneeds = [{needs}]\n")
    };
    let checks = [
        check("after", "test -e done", "'reader'"),
        // Neither end of a pipe opens without the other.
        check("reader", "cat pipe > done", ""),
        check("writer", "echo hello > pipe", ""),
        check("failing", "false", ""),
        check("skipped", "touch ran", "'failing'"),
    ];
    let folder = Folder::new();
    run(crate::support::command("mkfifo").arg(folder.path("pipe"))).exits(0);
    let result = folder.write("checkpost.toml", checks.concat()).result(&[], 1);
    let statuses: Vec<_> = result["checks"].as_array().unwrap().iter().map(|check| &check["status"]).collect();
    assert_eq!(statuses, ["pass", "pass", "pass", "fail", "skipped"]);
    assert!(!folder.path("ran").exists());
}

#[test]
fn a_commands_children_end_with_it() {
    for (rest, settings, exit_code) in [("", "", 0), ("; wait", "timeout = \"1s\"", 2)] {
        let folder = Folder::new();
        folder.configure(&format!("sleep 600 & echo $! > pid{rest}"), &format!("format = \"exit-code\"\n{settings}"));
        folder.check(&[]).exits(exit_code);
        wait_until_gone(&folder.read("pid"));
    }
}

#[test]
fn an_interrupted_run_stops_its_checks_and_does_not_pass() {
    let folder = Folder::new();
    let mut check = Background::start(
        &mut folder.configure("echo $$ > pid; sleep 600", "format = \"exit-code\"").checkpost(&["check"]),
    );
    let pid = folder.await_line("pid");
    check.signal(Signal::INT);
    assert_eq!(check.exit_code(), Some(2));
    assert!(check.log().contains("stopped before it finished"));
    wait_until_gone(&pid);
}
