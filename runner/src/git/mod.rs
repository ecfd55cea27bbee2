//! The git command line, with hooks, prompts and pagers off.

mod changes;
mod merge;
mod patch;
pub(crate) mod source;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use checkpost_findings::{Commit, limits};
use checkpost_protocol::{GitRef, RepositoryName};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

pub(crate) use self::merge::LinesAtHead;
pub(crate) use self::patch::Hunk;
use crate::process::ProcessGroup;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const SETTINGS: [&str; 5] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "gc.auto=0", "maintenance.auto=false"];

pub(crate) struct Git {
    root: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Git {
    pub(crate) fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), variables: Vec::new() }
    }

    /// For what must not be in an argument or a file.
    pub(crate) fn with(mut self, variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.variables.extend(variables);
        self
    }

    /// A folder that its repository ignores is not part of it.
    pub(crate) async fn containing(folder: &Path) -> Option<Self> {
        folder.ancestors().find(|ancestor| ancestor.join(".git").exists())?;
        let inside = Self::at(folder);
        let root = dunce::canonicalize(inside.line(&["rev-parse", "--show-toplevel"]).await.ok()?).ok()?;
        let is_ignored = root != folder && inside.run(&["check-ignore", "--quiet", "."]).await.is_ok();
        (folder.starts_with(&root) && !is_ignored).then(|| Self::at(&root))
    }

    /// With no templates, and with the hash function that `commit` was made with.
    pub(crate) async fn init(&self, commit: &str, arguments: &[&str]) -> anyhow::Result<()> {
        let hash = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.run(&[&["-c", "init.defaultRefFormat=files", "init", "--quiet", "--template=", hash], arguments].concat())
            .await
            .map(drop)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.output(arguments).await?).into_owned())
    }

    async fn output(&self, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(&self.root);
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("LC_ALL", "C")]);
        // Set when Checkpost runs from a git hook, and meant for another folder.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_DIFF_OPTS"] {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = ProcessGroup::spawn(command, Stdio::null(), &[]).context("cannot run git: install it")?;
        let (Some(mut stdout), Some(mut stderr)) = group.take_output() else { bail!("git has no output") };
        let (mut output, mut complaints) = (Vec::new(), Vec::new());
        // Dropping the group ends any helper that git left holding the pipes.
        let waiting = async move { group.wait().await };
        let finishing =
            async { tokio::try_join!(waiting, stdout.read_to_end(&mut output), stderr.read_to_end(&mut complaints)) };
        let (status, ..) = tokio::time::timeout(TIMEOUT, finishing).await.context("git timed out")??;
        if !status.success() {
            let verb = arguments.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
            bail!("git {verb} failed: {}", String::from_utf8_lossy(&complaints).trim());
        }
        Ok(output)
    }

    pub(crate) async fn line(&self, arguments: &[&str]) -> anyhow::Result<String> {
        Ok(self.run(arguments).await?.trim_end_matches(['\r', '\n']).to_owned())
    }

    pub(crate) async fn resolve(&self, revision: &str) -> Option<String> {
        self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
            .await
            .ok()
    }

    /// `None` before the first commit. The files in `reports` do not make the tree dirty.
    pub(crate) async fn head(&self, reports: &[String]) -> Option<Commit> {
        let most = format!("--max-count={}", limits::ANCESTORS + 1);
        let list = ["rev-list", "--timestamp", &most, "HEAD", "--"];
        let untracked = if reports.is_empty() { "--untracked-files=normal" } else { "--untracked-files=all" };
        let changes = ["status", "--porcelain", "-z", untracked];
        let (history, status) = tokio::join!(self.run(&list), self.run(&changes));
        let reports: HashSet<_> = reports.iter().map(String::as_str).collect();
        let is_report = |entry: &str| entry.strip_prefix("?? ").is_some_and(|path| reports.contains(path));
        let history = history.ok()?;
        let mut commits = history.lines().filter_map(|line| line.split_once(' '));
        let (time, id) = commits.next()?;
        Some(Commit {
            id: id.parse().ok()?,
            dirty: !status.is_ok_and(|status| status.split_terminator('\0').all(is_report)),
            time: time.parse().ok()?,
            ancestors: commits.filter_map(|(_, id)| id.parse().ok()).collect(),
            head: None,
        })
    }

    /// From the commit itself, so a shallow clone knows them too.
    pub(crate) async fn parents(&self, commit: &str) -> Vec<String> {
        let text = self.run(&["cat-file", "commit", commit]).await.unwrap_or_default();
        let header = text.lines().take_while(|line| !line.is_empty());
        header.filter_map(|line| line.strip_prefix("parent ")).map(String::from).collect()
    }

    /// A file's text at a commit.
    pub(crate) async fn file_at(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        self.output(&["cat-file", "blob", &format!("{commit}:{path}")]).await.ok()
    }

    pub(crate) async fn branch(&self) -> Option<GitRef> {
        self.line(&["symbolic-ref", "--quiet", "HEAD"]).await.ok()?.parse().ok()
    }

    /// The last two parts of `origin`'s address.
    pub(crate) async fn repository_name(&self) -> Option<RepositoryName> {
        let url = self.line(&["remote", "get-url", "origin"]).await.ok()?;
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let (name, owner) = (parts.next()?, parts.next()?);
        format!("{owner}/{name}").parse().ok()
    }
}
