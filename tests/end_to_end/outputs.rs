use serde_json::{Value, json};

use crate::support::{Folder, run, sarif};

const HOSTILE: &str = "<img src=x> @octocat [a](https://e.example) `tick` | \u{1b}[2J\u{1b}]0;title\u{7}end\n# heading";

fn hostile_project(settings: &str) -> Folder {
    let folder = Folder::new();
    folder
        .write("report", sarif(&[("error", "my%20dir/a%23.py", 2, HOSTILE)]))
        .write("my dir/a#.py", "\nimport secret_module\n");
    folder.configure("cat report", settings);
    folder
}

#[test]
fn a_tools_text_stays_text_in_every_output() {
    let folder = hostile_project("");
    let text = folder
        .check(&["--output", "markdown=out/a.md", "--output", "sarif=a.sarif", "--output", "json=a.json"])
        .exits(1);
    let message = "<img src=x> @octocat [a](https://e.example) `tick` | end";
    assert!(text.stdout.starts_with(&format!(
        "my dir/a#.py:2: error: {message} [R1]\n    # heading\n      2 | import secret_module\n"
    )));
    assert!(folder.read("out/a.md").contains(&format!("`my dir/a#.py:2`: `` {message} # heading ``\n")));

    let sarif: Value = serde_json::from_str(&folder.read("a.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "my%20dir/a%23.py");
    assert!(result["message"]["text"].as_str().unwrap().contains(r"\[a\](https"));
    for name in ["out/a.md", "a.sarif", "a.json"] {
        assert!(!["\u{1b}", "u001b", "secret_module"].iter().any(|text| folder.read(name).contains(text)), "{name}");
    }
    assert_eq!(run(&mut folder.checkpost(&["normalize", "a.sarif"])).json()["findings"][0]["path"], "my dir/a#.py");
}

#[test]
fn without_messages_none_is_in_the_result_and_the_terminal_still_shows_them() {
    let folder = hostile_project("messages = false");
    folder
        .check(&["--output", "json=a.json", "--output", "sarif=a.sarif", "--output", "markdown=a.md"])
        .says("@octocat");
    assert!(["a.json", "a.sarif", "a.md"].iter().all(|name| !folder.read(name).contains("octocat")));
}

#[test]
fn results_and_configurations_fit_their_schemas() {
    let folder = hostile_project("links = { docs = \"https://example.com/a\" }");
    let schema = |name| jsonschema::validator_for(&run(&mut folder.checkpost(&["schema", name])).json()).unwrap();
    let mut result = folder.result(&[], 1);
    assert!(schema("result").is_valid(&result));
    result["decision"] = "maybe".into();
    assert!(!schema("result").is_valid(&result));
    let mut config =
        json!({"gate": {"scope": "new"}, "check": [{"id": "a", "run": "b", "format": "exit-code", "timeout": "1m"}]});
    assert!(schema("config").is_valid(&config));
    config["check"][0]["timeot"] = "1m".into();
    assert!(!schema("config").is_valid(&config));
}

#[test]
fn redact_filters_a_stream_and_warns_of_a_short_secret() {
    let folder = Folder::new();
    folder
        .write("checkpost.toml", "[redact]\nenv = [\"HANDLE\"]\npatterns = ['acme-\\d+']\n")
        .write("log", b"a first-value b\nsecond-value acme-12");
    let mut redact = folder.checkpost(&["redact"]);
    redact.stdin(std::fs::File::open(folder.path("log")).unwrap());
    redact.envs([("MY_TOKEN", "first-value"), ("HANDLE", "second-value"), ("DB_PASSWORD", "abc")]);
    let done = run(&mut redact).exits(0).says("DB_PASSWORD is too short to mask");
    assert_eq!(done.stdout, "a [REDACTED] b\n[REDACTED] [REDACTED]");
}
