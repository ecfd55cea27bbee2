//! What agents need: permissions, a branch's tip, and opening a pull request.

use serde_json::json;

use super::rest::{Answered, answer, found, require};
use super::{Call, State, Token};

impl State {
    pub(super) fn for_agents(&mut self, call: &Call, token: &Token, path: &[&str]) -> Answered {
        match (call.method.as_str(), path) {
            ("GET", ["collaborators", login, "permission"]) => {
                answer(200, json!({"permission": if *login == "writer" { "write" } else { "read" }}))
            }
            ("GET", ["git", "ref", name @ ..]) => {
                token.needs(&["contents:read"])?;
                answer(200, json!({"object": {"sha": self.git(&["rev-parse", &name.join("/")]).trim()}}))
            }
            ("GET", ["pulls"]) => {
                token.needs(&["pull_requests:read"])?;
                let head = call.parameter("head").unwrap();
                let from_head = self.drafts.iter().filter(|it| it["head"] == head.split_once(':').unwrap().1);
                self.paged(call, from_head.map(|it| json!({"number": it["number"]})).collect())
            }
            ("POST", ["pulls"]) => {
                token.needs(&["pull_requests:write"]).and(token.needs(&["contents:read"]))?;
                let mut pull = call.json();
                require(
                    ["head", "base"]
                        .iter()
                        .all(|side| !self.git(&["branch", "--list", pull[side].as_str().unwrap()]).is_empty()),
                    "Validation Failed",
                )?;
                require(self.drafts.iter().all(|it| it["head"] != pull["head"]), "A pull request already exists")?;
                pull["number"] = (1000 + self.drafts.len()).into();
                self.drafts.push(pull.clone());
                answer(201, json!({"number": pull["number"]}))
            }
            _ => found(None),
        }
    }
}
