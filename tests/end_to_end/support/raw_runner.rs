//! A runner that sends whatever a test tells it to.

use checkpost_protocol::{SecretKey, random_hex, routes, signature};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::World;

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: http::HeaderMap,
    pub(crate) text: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// Returns the problem's detail.
    #[track_caller]
    pub(crate) fn refused(&self, status: u16, code: &str) -> String {
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert_eq!((self.status, problem["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        problem["detail"].as_str().unwrap().to_owned()
    }
}

pub(crate) struct RawRunner<'a> {
    pub(crate) world: &'a World,
    pub(crate) key: SecretKey,
}

impl<'a> RawRunner<'a> {
    pub(crate) fn stranger(world: &'a World) -> Self {
        Self { world, key: SecretKey::generate() }
    }

    pub(crate) fn enrolled(world: &'a World, name: &str, arguments: &[&str]) -> Self {
        let runner = Self::stranger(world);
        runner.enroll(&world.invite(name, arguments)).ok();
        runner
    }

    pub(crate) fn enroll(&self, token_file: &str) -> Reply {
        let token = std::fs::read_to_string(token_file).unwrap();
        self.post(routes::ENROLL, &json!({"token": token.trim(), "public_key": self.key.public_key()}))
    }

    pub(crate) fn signed(&self, path: &str, body: Vec<u8>, lead_seconds: i64) -> RequestBuilder {
        let url = format!("{}{path}", self.world.url);
        let headers = signature::sign(&self.key, "POST", &url, &body, self.world.clock.now_ms() / 1000 + lead_seconds);
        self.world.http.post(url).headers(headers).body(body)
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        self.world.send(self.signed(path, body.to_string().into(), 0))
    }

    /// The lease, or null.
    pub(crate) fn claim(&self) -> Value {
        self.post(routes::CLAIM, &json!({"request_id": random_hex::<8>()})).ok()["lease"].take()
    }

    pub(crate) fn under(&self, lease: &Value, action: &str, body: &Value) -> Reply {
        self.post(&format!("/runner/v1/leases/{}/{action}", lease["id"].as_str().unwrap()), body)
    }
}

pub(crate) fn passing_result() -> Value {
    json!({
        "schema": 1, "decision": "pass", "checks": [{"id": "one", "status": "pass", "duration_ms": 1, "complete": true}],
        "counts": {"error": 0, "warning": 0, "note": 0, "suppressed": 0}, "findings": [],
    })
}

/// A note in `a.py`, whose line is also its fingerprint. `more` overrides members.
pub(crate) fn finding(line: usize, more: Value) -> Value {
    let mut finding = json!({"check": "one", "rule": "r", "severity": "note", "path": "a.py", "line": line, "fingerprint": format!("{line:032}")});
    finding.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    finding
}

/// For the lease's commit. It fails if a finding is an error.
pub(crate) fn result_with(lease: &Value, findings: Vec<Value>) -> Value {
    let mut result = passing_result();
    for severity in ["error", "warning", "note"] {
        result["counts"][severity] = findings.iter().filter(|it| it["severity"] == severity).count().into();
    }
    if result["counts"]["error"] != 0 {
        (result["decision"], result["checks"][0]["status"]) = ("fail".into(), "fail".into());
    }
    result["commit"] = json!({"id": lease["commit"], "dirty": false, "time": 1, "ancestors": []});
    (result["checks"][0]["counts"], result["findings"]) = (result["counts"].clone(), findings.into());
    result
}
