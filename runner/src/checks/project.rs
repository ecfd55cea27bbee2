//! A folder to check, and what its result is compared with.

use std::path::{Path, PathBuf};

use anyhow::Context;
use checkpost_findings::{
    Baseline, CheckOutcome, Checkout, Commit, CommitId, Dismissals, Judge, Outcome, Renames, Scope,
};
use checkpost_protocol::Dismissed;
use checkpost_redact::Secrets;

use super::ExistingReport;
use crate::config::{self, Check, Config, Glob};
use crate::git::{Git, LinesAtHead};

pub(crate) struct Project {
    /// The repository's top, or else `folder`. Like it, free of links.
    pub(crate) root: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) config: Config,
    /// The commit's own configuration, if `config` is the base branch's.
    pub(crate) proposed_config: Option<Config>,
    pub(crate) git: Option<Git>,
    /// As it was before any check could change the tree.
    pub(crate) commit: Option<Commit>,
    pub(crate) notices: Vec<String>,
    /// What to read in place of running the checks.
    pub(crate) reports: Vec<ExistingReport>,
    /// Set if the commit is a pull request's test merge.
    pub(crate) lines_at_head: Option<LinesAtHead>,
}

#[derive(Default)]
pub(crate) struct Comparison {
    pub(crate) base: Option<String>,
    /// Otherwise a test merge is compared with the commit that it was merged into.
    pub(crate) is_base_given: bool,
    pub(crate) baseline: Option<Baseline>,
    pub(crate) dismissed: Vec<Dismissed>,
    pub(crate) pull_request_head: Option<CommitId>,
}

impl Project {
    pub(crate) async fn open(folder: &Path, config: Config, reports: &[Glob]) -> anyhow::Result<Self> {
        let folder =
            dunce::canonicalize(folder).with_context(|| format!("cannot open the folder {}", folder.display()))?;
        let git = Git::containing(&folder).await;

        let root = git.as_ref().map_or(folder.clone(), |git| git.root().to_owned());
        let notices = Vec::new();
        let reports = ExistingReport::matching(&root, &folder, reports)?;
        let mut project = Self {
            root,
            folder,
            config,
            proposed_config: None,
            git,
            commit: None,
            notices,
            reports,
            lines_at_head: None,
        };
        if let Some(git) = &project.git {
            let reports: Vec<_> = project.reports.iter().map(|report| project.relative(&report.path)).collect();
            project.commit = git.head(&reports).await;
        }
        Ok(project)
    }

    /// A path below the root, as the result writes it.
    pub(crate) fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().replace('\\', "/")
    }

    pub(crate) fn folder_of(&self, check: &Check) -> Result<PathBuf, String> {
        match dunce::canonicalize(self.folder.join(check.dir.replace('\\', "/"))) {
            Ok(folder) if !folder.starts_with(&self.root) => Err("its `dir` leads out of the checkout".into()),
            Ok(folder) if folder.is_dir() => Ok(folder),
            _ => Err(format!("its `dir`, {}, is not a folder", check.dir)),
        }
    }

    pub(crate) async fn judge(&mut self, secrets: &Secrets, comparison: Comparison) -> Judge {
        let Comparison { mut base, is_base_given, baseline, dismissed, pull_request_head } = comparison;
        if let Some(head) = pull_request_head {
            base = self.recognise_merge(head).await.filter(|_| !is_base_given).or(base);
        }
        if let Some(base) = &base {
            self.note_loosening(base).await;
        }
        let gate = self.config.gate();
        let mut judge = Judge { gate, baseline, ..Judge::new(Checkout::new(&self.root), secrets.redactor()) };
        self.notices.extend(secrets.warnings());

        let changes = match (&self.git, &base) {
            _ if gate.scope != Scope::Changed => Ok(None),
            (None, _) => Err("this is not a git checkout".into()),
            (_, None) => Err("no base was given (--base)".into()),
            (Some(git), Some(base)) => git.changes_since(base).await.map(Some),
        };
        match changes {
            Ok(changes) => judge.changes = changes,
            Err(why) => self.notices.push(format!("scope is \"changed\", but {why}: the gate covers every finding")),
        }
        if gate.scope == Scope::New && judge.baseline.is_none() {
            let why = "there is no baseline (--baseline, or a stored run of the base branch)";
            self.notices.push(format!("scope is \"new\", but {why}: the gate covers every finding"));
        }
        if let (Some(git), Some(baseline)) = (&self.git, &judge.baseline) {
            judge.renames = git.renames_since(baseline.commit.as_ref(), base.as_deref()).await;
        }
        self.follow_dismissed(&dismissed, &mut judge.renames).await;
        judge.dismissals = Dismissals(dismissed.into_iter().map(|it| it.fingerprints).collect());
        judge
    }

    /// Finds where the files of dismissed findings have gone, also if no baseline has them. The newest come first.
    async fn follow_dismissed(&self, dismissed: &[Dismissed], renames: &mut Renames) {
        /// A file that was deleted is looked for on every run.
        const MOST_COMMITS: usize = 10;

        let (Some(git), mut commits) = (&self.git, Vec::new()) else { return };
        for Dismissed { path, commit, .. } in dismissed {
            let Some(path) = path.as_deref().filter(|path| !self.root.join(path).exists()) else { continue };
            if commits.len() < MOST_COMMITS && !commits.contains(&commit) && !renames.values().any(|it| it == path) {
                commits.push(commit);
                for (now, earlier) in git.renames_since(Some(commit), None).await {
                    renames.entry(now).or_insert(earlier);
                }
            }
        }
    }

    /// If the commit is the test merge of `head`, returns the commit that it was merged into.
    async fn recognise_merge(&mut self, head: CommitId) -> Option<String> {
        let git = self.git.as_ref()?;
        let [base, _] =
            git.parents("HEAD").await.try_into().ok().filter(|[_, merged]: &[String; 2]| merged == head.as_str())?;
        self.lines_at_head = git.lines_at(head).await;
        if self.lines_at_head.is_none() {
            let why = "the pull request's head could not be fetched (check out with `fetch-depth: 2`)";
            self.notices.push(format!("{why}: lines are those of the merge commit"));
        }
        Some(base)
    }

    async fn note_loosening(&mut self, base: &str) -> Option<()> {
        let git = self.git.as_ref()?;
        let path = self.relative(&self.folder.join(config::FILE_NAME));
        let earlier =
            Config::decode(Path::new(&path), &git.file_at(&git.merge_base(base).await.ok()?, &path).await?).ok()?;
        let changes = self.proposed_config.as_ref().unwrap_or(&self.config).loosened_since(&earlier).into_iter();
        self.notices.extend(changes.map(|change| format!("this change loosens the gate: it {change}")));
        Some(())
    }

    pub(crate) fn conclude(&self, judge: &Judge, checks: Vec<CheckOutcome>) -> Outcome {
        let mut outcome = judge.conclude(checks);
        outcome.result.commit = self.commit.clone();
        outcome.result.notices = self.notices.iter().map(|notice| judge.redactor.text(notice)).collect();
        outcome
    }
}
