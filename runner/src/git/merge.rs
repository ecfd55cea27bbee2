//! A pull request is checked as a test merge, but GitHub shows findings on its head.

use std::collections::HashMap;
use std::num::NonZeroU32;

use checkpost_findings::{CommitId, Renames, RunResult};
use checkpost_redact::Redactor;

use super::changes::DIFF;
use super::{Git, Hunk, patch};

pub(crate) struct LinesAtHead {
    head: CommitId,
    /// From the head to the merge.
    hunks: HashMap<String, Vec<Hunk>>,
    renames: Renames,
}

impl Git {
    pub(crate) async fn lines_at(&self, head: CommitId) -> Option<LinesAtHead> {
        self.resolve_or_fetch(head.as_str()).await?;
        let commits = [head.as_str(), "HEAD"];
        let patch = self.run(&[DIFF, &["--unified=0"], &commits, &["--"]].concat()).await.ok()?;
        Some(LinesAtHead { hunks: patch::hunks(&patch), renames: self.renames(&commits).await, head })
    }
}

impl LinesAtHead {
    /// `None` for a line that only the base branch has.
    pub(crate) fn line(&self, path: &str, line: u32) -> Option<u32> {
        let hunks = self.hunks.get(path).map_or(&[][..], Vec::as_slice);
        match hunks[..hunks.partition_point(|hunk| hunk.new.start <= line)].last() {
            Some(hunk) => line.checked_sub(hunk.new.end)?.checked_add(hunk.old.end),
            None => Some(line),
        }
    }

    pub(crate) fn apply(&self, result: &mut RunResult, redactor: &Redactor) {
        result.commit.iter_mut().for_each(|commit| commit.head = Some(self.head.clone()));
        for finding in result.findings.iter_mut().filter(|finding| !finding.external) {
            let Some(path) = &mut finding.path else { continue };
            let moved = |line: Option<NonZeroU32>| NonZeroU32::new(self.line(path, line?.get())?);
            finding.line = moved(finding.line);
            finding.end_line = finding.line.and(moved(finding.end_line));
            finding.column = finding.line.and(finding.column);
            if let Some(at_head) = self.renames.get(&**path) {
                *path = redactor.text(at_head).into();
            }
        }
    }
}
