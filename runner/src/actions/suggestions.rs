//! The tools' fixes, as review suggestions. They hold source, so they go from here to GitHub and nowhere else.

use std::collections::{BTreeMap, HashMap};

use checkpost_findings::render::{self, code};
use checkpost_findings::{Finding, Outcome, Suggestion};
use checkpost_github::{Comment, GitHubError, Method, marker};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::comment::Conversation;
use crate::checks::Execution;
use crate::git::Hunk;

/// More would bury the review, and run into GitHub's limit on new content.
const MOST_SUGGESTIONS: usize = 30;

#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
    /// Missing for a large or binary file.
    #[serde(default)]
    patch: String,
}

/// The lines of the head that the pull request's diff shows, and that can therefore take a comment.
struct ShownLines<'a>(BTreeMap<u32, ShownLine<'a>>);

struct ShownLine<'a> {
    text: &'a str,
    is_added: bool,
}

impl<'a> ShownLines<'a> {
    fn of(patch: &'a str) -> Self {
        let (mut lines, mut number) = (BTreeMap::new(), 0);
        for line in patch.lines() {
            if let Some(hunk) = Hunk::parse(line) {
                number = hunk.new.start;
            } else if let Some(text) = line.strip_prefix(['+', ' ']) {
                lines.insert(number, ShownLine { text, is_added: line.starts_with('+') });
                number += 1;
            }
        }
        Self(lines)
    }

    /// Whether the head has just these lines there, and the pull request wrote one of them.
    fn fit(&self, first_line: u32, original: &[String]) -> bool {
        let shown =
            (first_line..).zip(original).map(|(number, text)| self.0.get(&number).filter(|line| line.text == text));
        shown.collect::<Option<Vec<_>>>().is_some_and(|lines| lines.iter().any(|line| line.is_added))
    }
}

impl Conversation<'_> {
    /// Posts, as one review, those that are not there yet.
    pub(super) async fn suggest(&self, execution: &Execution, outcome: &Outcome) -> Result<(), GitHubError> {
        let Execution { project, judge, .. } = execution;
        let files: Vec<ChangedFile> = self.api.list(&self.path("/files"), None).await?;
        let files: HashMap<_, _> =
            files.iter().map(|file| (file.filename.as_str(), ShownLines::of(&file.patch))).collect();
        let result = outcome.outgoing();
        let fitting = result.findings.iter().filter(|finding| !finding.out_of_scope).filter_map(|finding| {
            let shown = files.get(finding.path.as_deref()?)?;
            shown.0.get(&finding.line?.get())?;
            let suggestion = judge.suggestion(&outcome.local, finding)?;
            let Suggestion { path, first_line, original, .. } = &suggestion;
            let at_head =
                project.lines_at_head.as_ref().map_or(Some(*first_line), |lines| lines.line(path, *first_line))?;
            shown.fit(at_head, original).then_some((finding, Suggestion { first_line: at_head, ..suggestion }))
        });
        let wanted: Vec<_> = fitting.take(MOST_SUGGESTIONS).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let posted: Vec<Comment> = self.api.list(&self.path("/comments"), None).await?;
        let is_posted =
            |finding: &Finding| posted.iter().any(|it| it.is_ours(&marker_of(finding), self.login.as_deref()));
        let comments: Vec<_> = wanted
            .iter()
            .filter(|(finding, _)| !is_posted(finding))
            .map(|(finding, it)| comment(finding, it))
            .collect();
        if comments.is_empty() {
            return Ok(());
        }
        let body = format!("Checkpost: {} from the tools.", render::count(comments.len() as u64, "suggestion"));
        let review = json!({"commit_id": self.pull.head.sha, "event": "COMMENT", "body": body, "comments": comments});
        self.api.send(Method::POST, &self.path("/reviews"), Some(&review)).await.map(|IgnoredAny| ())
    }
}

fn marker_of(finding: &Finding) -> String {
    marker(&finding.fingerprint.to_string())
}

fn comment(finding: &Finding, Suggestion { first_line, original, replacement, .. }: &Suggestion) -> Value {
    let lines: String = replacement.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
    let fence = render::fence_for(&lines, 3);
    let (rule, message) = (code(&finding.rule), finding.message.as_deref().map(|text| format!(": {}", code(text))));
    let body =
        format!("{}{rule}{}\n\n{fence}suggestion\n{lines}{fence}", marker_of(finding), message.unwrap_or_default());
    let last_line = first_line + original.len() as u32 - 1;
    let mut comment = json!({"path": finding.path, "body": body, "line": last_line, "side": "RIGHT"});
    if last_line > *first_line {
        (comment["start_line"], comment["start_side"]) = (json!(first_line), json!("RIGHT"));
    }
    comment
}
