//! Dispatches of `checkpost.yml`, and the workflow runs that they make.

use serde_json::{Value, json};

use super::rest::{Answered, answer, found, refusal, require};
use super::{Call, State, Token};

const WORKFLOW: &str = include_str!("../../../../workflows/checkpost.yml");

fn shown(run: &Value) -> Value {
    json!({"id": run["id"], "status": run["status"], "display_title": format!("Checkpost {}", run["inputs"]["checkpost-id"].as_str().unwrap())})
}

impl State {
    pub(super) fn actions(&mut self, call: &Call, token: &Token, path: &[&str]) -> Answered {
        match (call.method.as_str(), path) {
            ("POST", ["workflows", "checkpost.yml", "dispatches"]) if self.has_workflow => {
                let (request, id) = (call.json(), self.next_id());
                let wants_id = request["return_run_details"] == true;
                require(!(wants_id && self.hides_workflow_run_ids) && request["ref"] == "main", "Invalid request")?;
                let is_declared = |(name, value): (&String, &Value)| {
                    WORKFLOW.contains(&format!("\n      {name}:\n")) && value.is_string()
                };
                require(request["inputs"].as_object().unwrap().iter().all(is_declared), "Unexpected inputs provided")?;
                self.workflow_runs.push(json!({"id": id, "status": "queued", "inputs": request["inputs"], "actor": token.login, "attempt": 1}));
                if wants_id { answer(200, json!({"workflow_run_id": id})) } else { answer(204, Value::Null) }
            }
            ("GET", ["workflows", "checkpost.yml", "runs"]) => {
                let by_actor = self
                    .workflow_runs
                    .iter()
                    .rev()
                    .filter(|it| call.parameter("actor").is_none_or(|actor| it["actor"] == actor));
                self.paged_under("workflow_runs", call, by_actor.map(shown).collect())
            }
            (_, ["runs", id, rest @ ..]) => {
                let run = found(self.workflow_runs.iter_mut().find(|it| it["id"].as_u64() == id.parse().ok()))?;
                match rest {
                    [] => answer(200, shown(run)),
                    _ if run["status"] != "completed" => Err(refusal(403, "This workflow is already running")),
                    _ => {
                        (run["status"], run["attempt"]) =
                            ("queued".into(), (run["attempt"].as_u64().unwrap() + 1).into());
                        answer(201, json!({}))
                    }
                }
            }
            _ => found(None),
        }
    }
}
