//! Moves code between the runner's own repository and the agent's.
//!
//! Once the agent has run, no git of the host's opens its `.git`. Its objects are copied as plain files and fetched
//! from there with every check on, and its commits are then made anew.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use base64::Engine;
use checkpost_findings::{CommitId, Message};
use checkpost_protocol::agents::GitAccess;
use checkpost_redact::Redactor;
use regex::Regex;
use walkdir::WalkDir;

use crate::checks;
use crate::git::Git;
use crate::isolation::{Workspace, create_private};

const MOST_COMMITS: usize = 100;
const DIFF_BYTES: u64 = 256 << 20;

/// The token is in the environment only, and good for that address only.
pub(super) fn with_access(folder: &Path, GitAccess { url, token }: &GitAccess) -> Git {
    let pair = base64::engine::general_purpose::STANDARD.encode(format!("x-access-token:{token}"));
    Git::at(folder).with([
        ("GIT_CONFIG_COUNT", "2".into()),
        ("GIT_CONFIG_KEY_0", format!("http.{url}.extraHeader")),
        ("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {pair}")),
        ("GIT_CONFIG_KEY_1", "credential.helper".into()),
        ("GIT_CONFIG_VALUE_1", String::new()),
    ])
}

pub(super) struct Changes<'a> {
    /// The runner's own checkout, whose attributes start no filter.
    pub(super) clean: &'a Path,
    pub(super) workspace: &'a Workspace,
    pub(super) start: &'a str,
    pub(super) agent: &'a str,
}

impl Changes<'_> {
    fn identity(&self) -> [String; 2] {
        [self.agent.into(), format!("{}@checkpost.invalid", self.agent)]
    }

    async fn init(&self, folder: &Path, arguments: &[&str]) -> anyhow::Result<Git> {
        create_private(folder)?;
        let git = Git::at(folder);
        git.init(self.start, arguments).await.map(|()| git)
    }

    /// With no remote.
    pub(super) async fn hand_out(&self) -> anyhow::Result<()> {
        let (source, [name, email]) = (self.workspace.source(), self.identity());
        let git = self.init(&source, &[]).await?;
        create_private(&source.join(".git/info"))?;
        fs::copy(self.clean.join(".git/info/attributes"), source.join(".git/info/attributes"))?;
        git.run(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--update-shallow",
            &self.clean.to_string_lossy(),
            "HEAD",
            "+refs/remotes/*:refs/remotes/*",
        ])
        .await?;
        git.run(&["checkout", "--quiet", "-B", "work", self.start]).await?;
        git.run(&["config", "user.name", &name]).await?;
        git.run(&["config", "user.email", &email]).await.map(drop)
    }

    fn agents_head(&self) -> Option<CommitId> {
        let source = self.workspace.source();
        let text = |name: &str| {
            io::read_to_string(checks::open_inside(&source, &source.join(".git").join(name)).ok()?.0.take(1 << 20)).ok()
        };
        let head = text("HEAD")?;
        let Some(name) = head.trim().strip_prefix("ref: ") else { return head.trim().parse().ok() };
        let packed = || Some(text("packed-refs")?.lines().find_map(|line| line.strip_suffix(name))?.to_owned());
        text(name).or_else(packed)?.trim().parse().ok()
    }

    /// The agent's own commits, oldest first, now in the clean repository.
    async fn fetch_commits(&self, git: &Git) -> anyhow::Result<Vec<String>> {
        let Some(head) = self.agents_head().filter(|head| head.as_str() != self.start) else { return Ok(Vec::new()) };
        let (quarantine, source) = (self.workspace.hidden("quarantine"), self.workspace.source());
        self.init(&quarantine, &["--bare"]).await?;
        let is_object = Regex::new(r"^\.git/(objects/([0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx)))$")?;
        let entries = WalkDir::new(&source)
            .max_depth(4)
            .into_iter()
            .filter_entry(|it| it.depth() != 1 || it.file_name() == ".git");
        for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            if let Some(found) = is_object.captures(&entry.path().strip_prefix(&source)?.to_string_lossy()) {
                let copy = quarantine.join(&found[1]);
                create_private(copy.parent().unwrap_or(&quarantine))?;
                fs::rename(entry.path(), copy)?;
            }
        }
        if self.clean.join(".git/shallow").exists() {
            fs::copy(self.clean.join(".git/shallow"), quarantine.join("shallow"))?;
        }
        fs::write(quarantine.join("refs/heads/work"), format!("{head}\n"))?;
        let from = quarantine.to_string_lossy();
        git.run(&[
            "-c",
            "fetch.fsckObjects=true",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            &from,
            "refs/heads/work",
        ])
        .await?;
        // If it rewrote history, only its files count.
        if git.run(&["merge-base", "--is-ancestor", self.start, head.as_str()]).await.is_err() {
            return Ok(Vec::new());
        }
        let commits = git.run(&["rev-list", "--reverse", "--first-parent", &format!("{}..{head}", self.start)]).await?;
        Ok(Some(commits.lines().map(String::from).collect::<Vec<_>>())
            .filter(|it| it.len() <= MOST_COMMITS)
            .unwrap_or_default())
    }

    /// Git would look into a nested repository, and wait on a pipe.
    fn leave_only_files(&self) -> anyhow::Result<()> {
        let mut entries = WalkDir::new(self.workspace.source()).into_iter();
        while let Some(entry) = entries.next().transpose()? {
            let (kind, is_git) = (entry.file_type(), entry.file_name().eq_ignore_ascii_case(".git"));
            if is_git && kind.is_dir() {
                entries.skip_current_dir();
                fs::remove_dir_all(entry.path())?;
            } else if is_git || !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// The last of the new commits, if anything changed. What was not committed goes into one more, as `title`.
    pub(super) async fn take_in(&self, title: &str, redactor: &Redactor) -> anyhow::Result<Option<String>> {
        let [name, email] = self.identity();
        let identity = [
            ("GIT_AUTHOR_NAME", name.clone()),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_AUTHOR_EMAIL", email.clone()),
            ("GIT_COMMITTER_EMAIL", email),
        ];
        let git = Git::at(self.clean).with(identity);
        let (commits, mut steps) = (self.fetch_commits(&git).await?, Vec::new());
        for commit in &commits {
            let shown = git.run(&["cat-file", "commit", commit]).await?;
            let tree = git.line(&["rev-parse", &format!("{commit}^{{tree}}")]).await?;
            steps.push((tree, shown.split_once("\n\n").unwrap_or_default().1.to_owned()));
        }
        self.leave_only_files()?;
        git.run(&["read-tree", commits.last().map_or(self.start, String::as_str)]).await?;
        git.run(&[&format!("--work-tree={}", self.workspace.source().display()), "add", "--all"]).await?;
        steps.push((git.line(&["write-tree"]).await?, title.into()));

        let first_tree = git.line(&["rev-parse", &format!("{}^{{tree}}", self.start)]).await?;
        let (mut tip, mut last_tree) = (self.start.to_owned(), first_tree.clone());
        for (tree, message) in steps {
            if tree != last_tree {
                let message: Message = redactor.text(&message);
                tip = git.line(&["commit-tree", "--no-gpg-sign", "-p", &tip, "-m", &message, &tree]).await?;
                last_tree = tree;
            }
        }
        Ok((last_tree != first_tree).then_some(tip))
    }

    /// In any commit's paths or added lines, also one that a later commit removes. A line that was only moved or
    /// reformatted tells nothing new.
    pub(super) async fn holds_a_secret(&self, tip: &str, redactor: &Redactor) -> anyhow::Result<bool> {
        let mut removed = HashSet::new();
        for line in self.diff_lines(&["diff", self.start, tip]).await? {
            removed.extend(line?.strip_prefix(b"-").map(without_layout));
        }
        let mut search = redactor.writer(io::sink());
        for line in self.diff_lines(&["log", "--format=", &format!("{}..{tip}", self.start)]).await? {
            let mut line = line?;
            // Without its zero bytes, UTF-16 shows its secrets too.
            line.retain(|byte| *byte != 0);
            line.push(b'\n');
            let added = line.strip_prefix(b"+").filter(|added| !removed.contains(&without_layout(added)));
            search.write_all(added.or(line.strip_prefix(b"diff --git")).unwrap_or_default())?;
        }
        Ok(search.found_secret()?)
    }

    async fn diff_lines(&self, command: &[&str]) -> anyhow::Result<io::Split<BufReader<File>>> {
        let path = self.workspace.hidden("diff");
        let output = format!("--output={}", path.display());
        let plain = [
            "--patch",
            "--text",
            "--unified=0",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--no-renames",
            &output,
            "--",
        ];
        Git::at(self.clean).run(&[command, &plain].concat()).await?;
        let file = File::open(&path).context("git wrote no diff")?;
        ensure!(file.metadata()?.len() <= DIFF_BYTES, "the diff is larger than 256 MiB");
        Ok(BufReader::new(file).split(b'\n'))
    }
}

fn without_layout(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|byte| !byte.is_ascii_whitespace() && !b"'\"".contains(byte)).collect()
}
