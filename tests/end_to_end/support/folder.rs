use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Done, RUNNER, command, run, until};

/// A scratch folder, which may be a git repository.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::Builder::new().prefix("checkpost-test").tempdir().unwrap())
    }

    pub(crate) fn repository() -> Self {
        let folder = Self::new();
        folder.git(&["init", "--quiet", "--initial-branch=main"]);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn text_path(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Waits until a job has written a line into the file.
    pub(crate) fn await_line(&self, name: &str) -> String {
        until(name, || fs::read_to_string(self.path(name)).ok().filter(|text| text.ends_with('\n')))
    }

    /// One check, named `one`, with `settings` as more lines of TOML.
    pub(crate) fn configure(&self, run: &str, settings: &str) -> &Self {
        self.write("checkpost.toml", format!("[[check]]\nid = \"one\"\nrun = {}\n{settings}\n", json!(run)))
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        run(command("git").current_dir(self.path("")).args(author).args(arguments)).exits(0).stdout.trim().to_owned()
    }

    pub(crate) fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub(crate) fn checkpost(&self, arguments: &[&str]) -> Command {
        let mut command = command(RUNNER);
        command.current_dir(self.path("")).args(arguments);
        command
    }

    pub(crate) fn check(&self, arguments: &[&str]) -> Done {
        run(self.checkpost(&["check"]).args(arguments))
    }

    #[track_caller]
    pub(crate) fn result(&self, arguments: &[&str], exit_code: i32) -> Value {
        run(self.checkpost(&["check", "--format", "json"]).args(arguments)).exits(exit_code).json()
    }
}

/// A report with one result for each level, path, line and message.
pub(crate) fn sarif(results: &[(&str, &str, u32, &str)]) -> String {
    let results: Vec<_> = results
        .iter()
        .map(|(level, uri, line, text)| {
            let location =
                json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}});
            json!({"ruleId": "R1", "level": level, "message": {"text": text}, "locations": [location]})
        })
        .collect();
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}).to_string()
}
