//! GitHub's published API description and webhook examples, from npm.

use super::{World, command, has_tool, run};

/// The path of a file in a package that `NODE_PATH` reaches.
pub(crate) fn published(file: &str) -> Option<String> {
    let resolve = format!("node -p 'require.resolve(\"@octokit/{file}\")'");
    has_tool(&resolve).then(|| run(command("sh").args(["-c", &resolve])).stdout.trim().to_owned())
}

impl World {
    /// Holds all REST calls so far to the description, and requires these operations among them.
    #[track_caller]
    pub(crate) fn assert_traffic_is_as_described(&self, operations: &[&str]) {
        let description = published("openapi/generated/api.github.com.json");
        if let Some(description) = description.filter(|_| has_tool("python3 -c 'import openapi_schema_validator'")) {
            self.scratch.write("traffic.json", serde_json::to_vec(&self.github.state().traffic).unwrap());
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/validate_traffic.py");
            let done =
                run(command("python3").args([script, &description, &self.scratch.text_path("traffic.json")])).exits(0);
            operations.iter().fold(done, |done, operation| done.says(&format!("\"{operation}\"")));
        }
    }
}
