//! What differs between the working tree and an earlier commit.

use std::collections::HashMap;
use std::ops::Range;

use checkpost_findings::{Changes, CommitId, Renames};

use super::Git;

/// Each overrides a setting of the user's that would change what the diff says.
#[rustfmt::skip]
const DIFF: &[&str] = &[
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
        let patch = [DIFF, &["--unified=0", &start, "--"]].concat();
        let compared = tokio::try_join!(self.run(&["ls-files", "-z"]), self.changed_files(&start), self.run(&patch));
        let (tracked, changed, patch) = compared.map_err(|_| format!("git could not compare the tree with {base}"))?;
        let mut files: HashMap<_, _> =
            tracked.split_terminator('\0').map(|path| (path.to_owned(), Vec::new())).collect();
        files.extend(added_lines(&patch));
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
        let files = self.changed_files(start.as_deref().unwrap_or("HEAD")).await.unwrap_or_default();
        files.into_iter().filter_map(|file| Some((file.path, file.earlier_path?))).collect()
    }

    async fn changed_files(&self, start: &str) -> anyhow::Result<Vec<ChangedFile>> {
        let listing = self.run(&[DIFF, &["--numstat", "-z", start, "--"]].concat()).await?;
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

    async fn resolve_or_fetch(&self, name: &str) -> Option<String> {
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

/// For each file of a patch with no context, the lines that it adds.
fn added_lines(patch: &str) -> HashMap<String, Vec<Range<u32>>> {
    let mut files = HashMap::<_, Vec<_>>::new();
    let (mut path, mut in_header) = (None, false);
    // A content line starts with `+` or `-`, so it can pass for `+++` but never for `diff` or `@@`.
    for line in patch.split('\n') {
        if line.starts_with("diff --git ") {
            (path, in_header) = (None, true);
        } else if let Some(name) = line.strip_prefix("+++ ").filter(|_| in_header) {
            path = unquoted(name.trim_end_matches('\t')).strip_prefix("b/").map(String::from);
        } else if let Some(hunk) = line.strip_prefix("@@ ") {
            in_header = false;
            let added = hunk.split(' ').find_map(|part| part.strip_prefix('+')).unwrap_or_default();
            let (first, count) = added.split_once(',').unwrap_or((added, "1"));
            if let (Some(path), Ok(first), Ok(count @ 1..)) = (&path, first.parse::<u32>(), count.parse::<u32>()) {
                files.entry(path.clone()).or_default().push(first..first + count);
            }
        }
    }
    files
}

/// git writes a name with a quote, a backslash or a control character in it as a C string.
fn unquoted(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else { return name.to_owned() };
    let (mut text, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next() {
        text.extend(match (character == '\\').then(|| characters.next()).flatten() {
            None => Some(character),
            Some(first @ '0'..='7') => {
                let digits: String = [first].into_iter().chain(characters.by_ref().take(2)).collect();
                u8::from_str_radix(&digits, 8).ok().map(char::from)
            }
            Some(escape) => "abtnvfr".find(escape).map(|at| char::from(7 + at as u8)).or(Some(escape)),
        });
    }
    text
}
