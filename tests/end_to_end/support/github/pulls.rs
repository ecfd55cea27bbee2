//! Pull requests, their diffs and their comments.

use serde_json::{Value, json};

use super::rest::{Answer, Answered, answer, found, refusal, require};
use super::{Call, FakeGitHub, REPOSITORY_ID, State, Token};
use crate::support::{Folder, REPOSITORY};

#[derive(Clone, Default)]
pub(crate) struct Pull {
    pub(crate) number: u64,
    pub(crate) head: String,
    pub(crate) base: String,
    /// The default is `main`.
    pub(crate) base_ref: Option<String>,
    pub(crate) merge: String,
    pub(crate) is_fork: bool,
    pub(crate) updated_at: String,
}

impl Pull {
    pub(crate) fn json(&self) -> Value {
        let (head_id, head_repository) = if self.is_fork { (1, "fork/shop") } else { (REPOSITORY_ID, REPOSITORY) };
        json!({
            "number": self.number, "title": "A change", "state": "open", "author_association": "MEMBER", "updated_at": self.updated_at,
            "head": {"sha": self.head, "ref": "topic", "repo": {"id": head_id, "full_name": head_repository}},
            "base": {"sha": self.base, "ref": self.base_ref.as_deref().unwrap_or("main"), "repo": {"id": REPOSITORY_ID, "full_name": REPOSITORY}},
        })
    }
}

impl FakeGitHub {
    /// Opens or updates a pull request from the branch `topic` to `main`, with its test merge.
    pub(crate) fn pull_request(&self, origin: &Folder, number: u64) -> Pull {
        let [head, base] = ["topic", "main"].map(|name| origin.git(&["rev-parse", name]));
        let tree = origin.git(&["merge-tree", "--write-tree", &base, &head]);
        let merge = origin.git(&["commit-tree", &tree, "-p", &base, "-p", &head, "-m", "Merge"]);
        origin.git(&["update-ref", &format!("refs/pull/{number}/head"), &head]);
        origin.git(&["update-ref", &format!("refs/pull/{number}/merge"), &merge]);
        let pull = Pull { number, head, base, base_ref: None, merge, is_fork: false, updated_at: self.state().now() };
        self.state().pulls.insert(number, pull.clone());
        pull
    }
}

fn comment_body(comment: &Value) -> Result<Value, Answer> {
    let body = comment["body"].as_str().unwrap_or_default();
    require((1..=65_536).contains(&body.len()), "Body is too long (maximum is 65536 characters)").map(|()| body.into())
}

impl State {
    pub(super) fn pull_requests(&mut self, call: &Call, token: &Token, path: &[&str]) -> Answered {
        if let ("PATCH", ["issues", "comments", id]) = (call.method.as_str(), path) {
            let comment = found(self.comments.iter_mut().find(|comment| comment["id"].as_u64() == id.parse().ok()))?;
            comment["body"] = comment_body(&call.json())?;
            return answer(200, as_answered(comment));
        }
        let number = found(path.get(1).and_then(|number| number.parse().ok()))?;
        let issue =
            (path[0] == "issues" && token.needs(&["issues:write"]).is_ok()).then(|| Pull { number, ..Pull::default() });
        let pull = found(self.pulls.get(&number).cloned().or(issue))?;
        let of_pull =
            |comments: &[Value]| comments.iter().filter(|it| it["pull"] == pull.number).map(as_answered).collect();
        match (call.method.as_str(), path) {
            ("GET", ["pulls", _]) => answer(200, pull.json()),
            ("GET", ["pulls", _, "files"]) => self.paged(call, self.files(&pull)),
            ("GET", ["pulls", _, "comments"]) => self.paged(call, of_pull(&self.review_comments)),
            ("GET", ["issues", _, "comments"]) => self.paged(call, of_pull(&self.comments)),
            ("POST", ["pulls", _, "reviews"]) => self.review(&pull, token, &call.json()),
            ("POST", ["issues", _, "comments"]) => {
                let comment = json!({"id": self.next_id(), "pull": pull.number, "user": token.user(), "body": comment_body(&call.json())?});
                self.comments.push(comment.clone());
                answer(201, as_answered(&comment))
            }
            _ => found(None),
        }
    }

    fn files(&self, pull: &Pull) -> Vec<Value> {
        let range = format!("{}...{}", pull.base, pull.head);
        let file = |name: &str| {
            let patch = self.git(&["diff", &range, "--", name]);
            json!({"filename": name, "patch": patch.find("@@").map(|at| &patch[at..])})
        };
        self.git(&["diff", "--name-only", "-z", &range]).split_terminator('\0').take(3000).map(file).collect()
    }

    /// All of it is refused if one comment is not within one hunk of the diff.
    fn review(&mut self, pull: &Pull, token: &Token, review: &Value) -> Answered {
        require(
            review["commit_id"] == pull.head && review["event"] == "COMMENT" && review["body"].is_string(),
            "Unprocessable Entity",
        )?;
        let (files, mut accepted) = (self.files(pull), Vec::new());
        for comment in review["comments"].as_array().unwrap() {
            let file = files
                .iter()
                .find(|file| file["filename"] == comment["path"])
                .ok_or_else(|| refusal(422, "Path could not be resolved"))?;
            let last = comment["line"].as_u64().unwrap();
            let first = comment["start_line"].as_u64();
            let covers = |header: &str| {
                let added = header.split(' ').nth(2).unwrap();
                let (start, count) = added.split_once(',').unwrap_or((added, "1"));
                let start: u64 = start.parse().unwrap();
                start <= first.unwrap_or(last) && last < start + count.parse::<u64>().unwrap()
            };
            require(first.is_none_or(|first| first < last), "Start line must precede the end line")?;
            require(
                file["patch"].as_str().unwrap().lines().filter(|line| line.starts_with("@@")).any(covers),
                "Line could not be resolved",
            )?;
            let mut stored = comment.clone();
            (stored["id"], stored["pull"], stored["user"], stored["body"]) =
                (self.next_id().into(), pull.number.into(), token.user(), comment_body(comment)?);
            accepted.push(stored);
        }
        self.review_comments.extend(accepted);
        answer(200, json!({"id": self.next_id()}))
    }
}

/// Without `pull`, which only the fake has.
fn as_answered(comment: &Value) -> Value {
    comment.as_object().unwrap().clone().into_iter().filter(|(name, _)| name != "pull").collect()
}
