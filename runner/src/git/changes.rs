//! What differs between the working tree and an earlier commit.

use std::collections::HashMap;

use checkpost_findings::{Changes, CommitId, Renames};

use super::{Git, patch};

/// Each overrides a setting of the user's that would change what the diff says.
#[rustfmt::skip]
pub(super) const DIFF: &[&str] = &[
    "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--find-renames", "-l10000",
    "--ignore-submodules", "--src-prefix=a/", "--dst-prefix=b/", "--inter-hunk-context=0",
];

struct ChangedFile {
    path: String,
    earlier_path: Option<String>,
    is_binary: bool,
}

impl Git {
    /// The error is fit to upload: it quotes nothing from git.
    pub(crate) async fn changes_since(&self, base: &str) -> Result<Changes, String> {
        let start = self.merge_base(base).await?;
        let since = [start.as_str()];
        let patch = [DIFF, &["--unified=0", &start, "--"]].concat();
        let compared = tokio::try_join!(self.run(&["ls-files", "-z"]), self.changed_files(&since), self.run(&patch));
        let (tracked, changed, patch) = compared.map_err(|_| format!("git could not compare the tree with {base}"))?;
        let mut files: HashMap<_, _> =
            tracked.split_terminator('\0').map(|path| (path.to_owned(), Vec::new())).collect();
        for (path, hunks) in patch::hunks(&patch) {
            files.insert(path, hunks.into_iter().map(|hunk| hunk.new).filter(|added| !added.is_empty()).collect());
        }
        // `.gitattributes` can make git call any file binary, and show none of its lines.
        changed.iter().filter(|file| file.is_binary).for_each(|file| drop(files.remove(&file.path)));
        Ok(Changes { files })
    }

    /// Since the baseline's commit if it can be had, else since the base, else since `HEAD`.
    pub(crate) async fn renames_since(&self, commit: Option<&CommitId>, base: Option<&str>) -> Renames {
        let mut start = None;
        if let Some(commit) = commit.filter(|commit| **commit != CommitId::zero()) {
            start = self.resolve_or_fetch(commit.as_str()).await;
        }
        if let (None, Some(base)) = (&start, base) {
            start = self.merge_base(base).await.ok();
        }
        self.renames(&[start.as_deref().unwrap_or("HEAD")]).await
    }

    pub(super) async fn renames(&self, commits: &[&str]) -> Renames {
        let files = self.changed_files(commits).await.unwrap_or_default();
        files.into_iter().filter_map(|file| Some((file.path, file.earlier_path?))).collect()
    }

    async fn changed_files(&self, commits: &[&str]) -> anyhow::Result<Vec<ChangedFile>> {
        let listing = self.run(&[DIFF, &["--numstat", "-z"], commits, &["--"]].concat()).await?;
        let mut fields = listing.split_terminator('\0').map(String::from);
        let next_file = || {
            let counts_and_path = fields.next()?;
            let is_binary = counts_and_path.starts_with('-');
            Some(match counts_and_path.splitn(3, '\t').nth(2)? {
                "" => ChangedFile { earlier_path: fields.next(), path: fields.next()?, is_binary },
                path => ChangedFile { path: path.to_owned(), earlier_path: None, is_binary },
            })
        };
        Ok(std::iter::from_fn(next_file).collect())
    }

    async fn is_shallow(&self) -> bool {
        self.line(&["rev-parse", "--is-shallow-repository"]).await.is_ok_and(|answer| answer == "true")
    }

    pub(crate) async fn resolve_or_fetch(&self, name: &str) -> Option<String> {
        let on_remote = name_on_remote(name);
        for candidate in [name, &format!("refs/remotes/origin/{on_remote}")] {
            if let Some(commit) = self.resolve(candidate).await {
                return Some(commit);
            }
        }
        // A depth would make a whole clone shallow.
        let depth = if self.is_shallow().await { "--depth=1" } else { "--quiet" };
        self.run(&["fetch", "--no-tags", "--no-recurse-submodules", depth, "--", "origin", on_remote]).await.ok()?;
        self.resolve("FETCH_HEAD").await
    }

    pub(crate) async fn merge_base(&self, base: &str) -> Result<String, String> {
        let head = self.resolve("HEAD").await.ok_or("there is no commit yet")?;
        let mut tip = self.resolve_or_fetch(base).await;
        if let Some(tip) = &tip
            && self.parents(&head).await.contains(tip)
        {
            return Ok(tip.clone());
        }
        let mut deepenings = ["--deepen=64", "--deepen=1024", "--unshallow"].into_iter();
        loop {
            if let Some(tip) = &tip
                && let Ok(found) = self.line(&["merge-base", tip, &head]).await
            {
                return Ok(found);
            }
            let Some(deeper) = deepenings.next() else { break };
            if !self.is_shallow().await {
                break;
            }
            // One at a time, because the remote may not have a commit that was made here.
            for commit in tip.iter().chain([&head]) {
                let _ = self.run(&["fetch", "--no-tags", "--no-recurse-submodules", deeper, "origin", commit]).await;
            }
            // `HEAD~1` comes into being only now.
            tip = tip.or(self.resolve(base).await);
        }
        Err(match tip {
            None => format!("the base {base} is neither here nor on origin"),
            Some(_) => format!("no history in common with {base} could be found"),
        })
    }
}

fn name_on_remote(name: &str) -> &str {
    ["refs/heads/", "refs/remotes/origin/", "origin/"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name)
}
