//! `comment: true`, with nothing but the job's token.

use serde_json::json;

use crate::support::github::Fault;
use crate::support::{World, has_tool};

/// A linter that would write `good` for `bad`.
const FIXER: &str = r#"grep -n bad a.txt | sed -E 's/^([0-9]+):(.*)bad/{"message": "bad @word", "location": {"path": "a.txt", "range": {"start": {"line": \1}}}, "suggestions": [{"range": {"start": {"line": \1}}, "text": "\2good"}]}/'"#;

fn world() -> World {
    let world = World::empty(false);
    world.origin.configure(FIXER, "format = 'rdjson'").write("a.txt", "1\n2\n3\n4\nold bad\n").commit();
    world.origin.git(&["branch", "topic"]);
    world.origin.write("a.txt", "0\n1\n2\n3\n4\nold bad\n").commit();
    world.origin.git(&["switch", "--quiet", "topic"]);
    world.origin.write("a.txt", "1\n2\n3\n4\nold bad\n``` new bad\n").commit();
    world
}

#[test]
fn one_comment_is_edited_in_place_and_each_fix_is_suggested_once_whatever_fails() {
    let world = world();
    let first = world.pull_request_job(&world.github.pull_request(&world.origin, 1)).with_write_access();
    let chatter = (0..150)
        .map(|id| json!({"id": 9000 + id, "pull": 1, "body": "Thanks", "user": {"login": "user", "type": "User"}}));
    world.github.state().comments.extend(chatter);
    world.github.state().faults = vec![
        ("GET /pulls/1", Fault::Down),
        ("POST /comments", Fault::RateLimit(1)),
        ("POST /comments", Fault::LostReply),
        ("POST /reviews", Fault::LostReply),
    ];
    assert_eq!(first.check(&["--comment"], 1).commands.len(), 2);
    first.check(&["--comment"], 1);
    let comments = world.github.state().comments.split_off(150);
    let suggestions = world.github.state().review_comments.clone();
    let ([comment], [suggestion]) = (&comments[..], &suggestions[..]) else { panic!("{comments:?} {suggestions:?}") };
    assert!(world.github.state().faults.is_empty());
    assert!(
        comment["body"].as_str().unwrap().contains("`a.txt:6`: `bad @word`")
            && !comment.to_string().contains("new bad")
    );
    assert_eq!(suggestion["line"], 6);
    assert!(suggestion["body"].as_str().unwrap().ends_with("\n````suggestion\n``` new good\n````"));

    let copy = json!({"id": 8000, "pull": 1, "body": comment["body"], "user": {"login": "user", "type": "User"}});
    world.github.state().comments = vec![copy.clone(), comment.clone()];
    world.origin.write("a.txt", "1\n2\n3\n4\nfine\n").commit();
    world.pull_request_job(&world.github.pull_request(&world.origin, 1)).with_write_access().check(&["--comment"], 0);
    first.check(&["--comment"], 1).annotates("notice", "newer commit");
    let comments = world.github.state().comments.clone();
    assert_eq!((comments.len(), &comments[0]), (2, &copy));
    assert!(comments[1]["body"].as_str().unwrap().contains("Checkpost: passed"));

    world.origin.write("checkpost.toml", "mistake").commit();
    world.pull_request_job(&world.github.pull_request(&world.origin, 1)).with_write_access().check(&["--comment"], 2);
    assert!(world.github.state().comments[1]["body"].as_str().unwrap().contains("could not tell"));
}

#[test]
fn without_write_access_the_comment_is_skipped_and_the_verdict_stands() {
    let world = world();
    let mut pull = world.github.pull_request(&world.origin, 1);
    world.pull_request_job(&pull).check(&["--comment"], 1).annotates("warning", "pull-requests: write");
    world
        .pull_request_job(&pull)
        .with("GITHUB_ACTOR", "dependabot[bot]")
        .check(&["--comment"], 1)
        .annotates("notice", "Dependabot gets no write");
    pull.is_fork = true;
    world.pull_request_job(&pull).check(&["--comment"], 1).annotates("notice", "from a fork gets no write");
    assert!(world.github.state().comments.is_empty());
}

#[test]
fn real_tools_fixes_become_suggestions() {
    if !has_tool("ruff --version && eslint --version") {
        return;
    }
    let world = World::empty(false);
    let checks = [
        ("ruff", "ruff check --no-cache --select F --output-format sarif ."),
        ("eslint", "eslint --format json a.js"),
        (
            "clippy",
            "clippy-driver --crate-type lib --emit metadata --out-dir \"$RUNNER_TEMP\" --error-format json a.rs 2>&1 | sed \"s/.*/{\\\"reason\\\":\\\"compiler-message\\\",\\\"message\\\":&}/\"; echo \"{\\\"reason\\\":\\\"build-finished\\\",\\\"success\\\":true}\"",
        ),
    ];
    world
        .origin
        .write("checkpost.toml", checks.map(|(id, run)| format!("[[check]]\nid = '{id}'\nrun = '{run}'\n")).concat());
    world.origin.write("eslint.config.mjs", "export default [{ rules: { 'prefer-const': 'error' } }];\n").commit();
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.write("a.py", "import os\n\nprint(f'é')\n").write("a.js", "// 😀\nlet a = 1;\n");
    world.origin.write("a.rs", "pub fn one() -> u8 {\n    return 1;\n}\n").commit();
    world.pull_request_job(&world.github.pull_request(&world.origin, 1)).with_write_access().check(&["--comment"], 1);
    let comments = world.github.state().review_comments.clone();
    let suggested = comments.iter().map(|it| {
        format!(
            "{}:{} {}",
            it["path"].as_str().unwrap(),
            it["line"],
            it["body"].as_str().unwrap().split_once("```suggestion\n").unwrap().1
        )
    });
    assert_eq!(
        suggested.collect::<Vec<_>>(),
        ["a.py:1 ```", "a.py:3 print('é')\n```", "a.js:2 const a = 1;\n```", "a.rs:2     1\n```"]
    );
}
