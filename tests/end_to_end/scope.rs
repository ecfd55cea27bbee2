//! `scope = "changed"` and `scope = "new"`, against real git.

use serde_json::{Value, json};

use crate::support::{Folder, run};

/// A linter that objects to the word BAD.
pub(crate) const LINTER: &str = r#"grep -rn BAD src | sed -E 's/^([^:]*:[0-9]+):.*/\1:1: error: bad word [W1]/'"#;

pub(crate) fn configure(folder: &Folder, scope: &str) {
    folder.configure(LINTER, &format!("format = \"lines\"\n[gate]\nscope = \"{scope}\""));
}

fn lines(count: usize) -> String {
    (0..count).map(|number| format!("line {number}\n")).collect()
}

fn in_scope(result: &Value) -> Vec<String> {
    let findings = result["findings"].as_array().unwrap().iter().filter(|finding| finding["out_of_scope"] != true);
    findings.map(|finding| format!("{}:{}", finding["path"].as_str().unwrap(), finding["line"])).collect()
}

fn with_old_finding(scope: &str) -> Folder {
    let folder = Folder::repository();
    configure(&folder, scope);
    folder.write("src/old.txt", format!("BAD old\n{}", lines(20))).commit();
    folder
}

#[test]
fn only_changed_lines_count_whatever_their_files_are_called() {
    let folder = with_old_finding("changed");
    folder.git(&["switch", "--quiet", "--create", "topic"]);
    folder.git(&["mv", "src/old.txt", "src/größe \"und\" maß.txt"]);
    folder.commit();
    let quiet = "format = \"lines\"\n[gate]\nscope = \"changed\"";
    folder.configure(LINTER, &format!("pattern = '^(?<path>[^:]+):(?<line>\\d+):1: (?<message>.+)'\n{quiet}"));
    let result = folder.result(&["--base", "main"], 0);
    assert_eq!((in_scope(&result).len(), &result["counts"]["error"]), (0, &json!(1)));

    folder.write("src/größe \"und\" maß.txt", format!("++ b/decoy\nBAD old\n{}BAD new\n", lines(20))).commit();
    folder.write("src/untracked file.txt", "BAD\n");
    let result = folder.result(&["--base", "main"], 1);
    assert_eq!(in_scope(&result), ["src/größe \"und\" maß.txt:23", "src/untracked file.txt:1"]);
}

#[test]
fn a_shallow_clone_is_deepened_to_the_merge_base() {
    let origin = with_old_finding("changed");
    origin.git(&["switch", "--quiet", "--create", "topic"]);
    origin.write("src/new.txt", "BAD new\n").commit();
    origin.commit();
    origin.git(&["switch", "--quiet", "main"]);
    origin.write("src/old.txt", lines(20)).commit();
    let clone = Folder::new();
    clone.git(&["clone", "--quiet", "--depth=1", "--branch=topic", &format!("file://{}", origin.text_path("")), "."]);
    assert_eq!(in_scope(&clone.result(&["--base", "origin/main"], 1)), ["src/new.txt:1"]);
}

#[test]
fn marking_a_file_binary_hides_nothing() {
    let folder = with_old_finding("changed");
    folder.write(".gitattributes", "*.txt -diff\n").write("src/old.txt", "BAD new\n");
    folder.check(&["--base", "main"]).exits(1);
}

#[test]
fn with_nothing_to_compare_with_everything_counts_and_the_result_says_so() {
    with_old_finding("changed").check(&[]).exits(1).says("no base was given");
    with_old_finding("changed").check(&["--base", "nowhere"]).exits(1).says("neither here nor on origin");
    with_old_finding("new").check(&[]).exits(1).says("there is no baseline");
    with_old_finding("new").check(&["--baseline", "checkpost.toml"]).exits(1).says("is not a result");
}

#[test]
fn failed_tests_failed_builds_and_findings_with_no_line_always_count() {
    let reports = [
        r#"<testsuite><testcase name="a" file="src/old.txt" line="1"><failure/></testcase></testsuite>"#,
        "src/old.c:1:1: error: expected ';'",
        r#"<checkstyle><file name="src/old.txt"><error severity="error" message="no licence"/></file></checkstyle>"#,
    ];
    for report in reports {
        let folder = with_old_finding("changed");
        folder.write("src/old.c", "int x\n").write("report", report).commit();
        folder.check(&["--base", "main", "--report", "report"]).exits(1);
    }
}

#[test]
fn a_finding_stays_the_same_when_it_is_moved_indented_and_renamed() {
    let (folder, outside) = (with_old_finding("new"), Folder::new());
    let baseline = outside.text_path("baseline.json");
    folder.write("src/fixed.txt", "BAD soon gone\n").commit();
    folder.check(&["--output", &format!("json={baseline}")]).exits(1);

    folder.git(&["mv", "src/old.txt", "src/renamed.txt"]);
    folder.write("src/renamed.txt", format!("{}    BAD  old\n", lines(20))).write("src/fixed.txt", "fine\n").commit();
    let result = folder.result(&["--baseline", &baseline], 0);
    assert_eq!((&result["baseline"]["new"], &result["baseline"]["fixed"]), (&json!(0), &json!(1)));

    folder.write("src/renamed.txt", format!("{}BAD old\nBAD old\n", lines(20)));
    assert_eq!(in_scope(&folder.result(&["--baseline", &baseline], 1)), ["src/renamed.txt:22"]);
}

#[test]
fn a_check_that_broke_marks_nothing_as_fixed() {
    let (folder, outside) = (with_old_finding("new"), Folder::new());
    outside.write("baseline.json", run(&mut folder.checkpost(&["check", "--format", "json"])).stdout);
    folder.configure("exit 3", "format = \"lines\"");
    assert_eq!(folder.result(&["--baseline", &outside.text_path("baseline.json")], 2)["baseline"]["fixed"], 0);
}
