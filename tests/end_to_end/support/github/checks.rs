//! Check Runs. Nothing makes a request idempotent, and annotations are appended.

use serde_json::{Value, json};

use super::rest::{Answer, Answered, answer, found, require};
use super::{Call, State};

fn apply(run: &mut Value, request: &Value) -> Result<(), Answer> {
    let output = &request["output"];
    let annotations = output["annotations"].as_array().cloned().unwrap_or_default();
    require(
        output.is_null()
            || (output["title"].is_string() && output["summary"].as_str().is_some_and(|it| it.len() <= 65_535)),
        "Invalid output",
    )?;
    require(annotations.len() <= 50, "No more than 50 annotations are allowed")?;
    require(request["status"] != "completed" || request["conclusion"].is_string(), "A conclusion is required")?;
    for it in &annotations {
        let is_on_lines = it["start_line"].as_u64() >= Some(1) && it["start_line"].as_u64() <= it["end_line"].as_u64();
        require(
            is_on_lines && it["title"].as_str().unwrap().chars().count() <= 255 && it["message"] != "",
            "Invalid annotation",
        )?;
    }
    run["annotations"].as_array_mut().unwrap().extend(annotations);
    for key in ["status", "conclusion", "details_url", "output"].into_iter().filter(|key| !request[key].is_null()) {
        run[key] = request[key].clone();
    }
    if run["status"] != "completed" {
        run["conclusion"] = Value::Null;
    }
    Ok(())
}

fn shown(run: &Value) -> Value {
    json!({"id": run["id"], "external_id": run["external_id"], "status": run["status"], "html_url": format!("https://github.example/runs/{}", run["id"]), "output": {"annotations_count": run["annotations"].as_array().unwrap().len()}})
}

impl State {
    pub(super) fn checks(&mut self, call: &Call, repository_id: i64, path: &[&str]) -> Answered {
        let request = call.json();
        match (call.method.as_str(), path) {
            ("POST", ["check-runs"]) => {
                let mut run = json!({
                    "id": self.next_id(), "repository": repository_id, "name": request["name"], "head_sha": request["head_sha"],
                    "external_id": request["external_id"], "status": "queued", "annotations": [],
                });
                apply(&mut run, &request)?;
                self.check_runs.push(run.clone());
                answer(201, shown(&run))
            }
            (method, ["check-runs", id]) => {
                let run = found(
                    self.check_runs
                        .iter_mut()
                        .find(|it| it["id"].as_u64() == id.parse().ok() && it["repository"] == repository_id),
                )?;
                if method == "PATCH" {
                    apply(run, &request)?;
                }
                answer(200, shown(run))
            }
            ("GET", ["commits", commit, "check-runs"]) => {
                let is_asked_for = |it: &&Value| {
                    it["head_sha"] == *commit && call.parameter("check_name").is_none_or(|name| it["name"] == name)
                };
                let most = if call.parameter("filter").as_deref() == Some("all") { usize::MAX } else { 1 };
                self.paged_under(
                    "check_runs",
                    call,
                    self.check_runs.iter().rev().filter(is_asked_for).take(most).map(shown).collect(),
                )
            }
            _ => found(None),
        }
    }
}
