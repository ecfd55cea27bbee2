//! Fetches exactly the commit that a lease names, with this machine's own git credentials.

use std::path::Path;

use anyhow::{Context, ensure};
use checkpost_findings::limits;
use checkpost_protocol::{GitRef, Lease, Trust};

use super::Git;
use crate::config;

pub(crate) async fn check_out(lease: &Lease, mirror_root: Option<&Path>, folder: &Path) -> anyhow::Result<()> {
    let name = &lease.repository;
    let origin = match (mirror_root, &lease.git_url) {
        (Some(root), _) => {
            let mirror =
                [format!("{name}.git"), name.to_string()].map(|it| root.join(it)).into_iter().find(|it| it.is_dir());
            mirror.with_context(|| format!("{} has no mirror of {name}", root.display()))?.display().to_string()
        }
        (None, Some(url)) => url.to_string(),
        (None, None) => format!("https://github.com/{name}.git"),
    };
    fetch(&Git::at(folder), &origin, lease, lease.trust).await
}

pub(crate) async fn fetch(git: &Git, origin: &str, lease: &Lease, trust: Trust) -> anyhow::Result<()> {
    let (folder, commit) = (git.root(), lease.target.commit.as_str());
    git.init(commit, &[]).await?;
    git.run(&["config", "--", "remote.origin.url", origin]).await?;

    let depth = format!("--depth={}", limits::ANCESTORS + 1);
    let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
    if let Err(refusal) = git.run(&[&fetch[..], &[&depth, "origin", commit]].concat()).await {
        // Some servers hand out only what a ref names.
        let named = lease.target.git_ref.as_ref().map(|name| name.full());
        let refspec = named.as_deref().unwrap_or("+refs/heads/*:refs/remotes/origin/*");
        let fetched = git.run(&[&fetch[..], &["origin", refspec]].concat()).await;
        if fetched.is_err() || git.resolve(commit).await.is_none() {
            return Err(refusal);
        }
    }
    if trust == Trust::Untrusted {
        // Its attributes could otherwise start this machine's filters, such as Git LFS, outside the container, or
        // have other bytes checked than the commit holds.
        std::fs::create_dir_all(folder.join(".git/info"))?;
        std::fs::write(folder.join(".git/info/attributes"), "* -filter -ident -working-tree-encoding\n")?;
    }
    git.run(&["checkout", "--quiet", "--force", "--detach", commit]).await?;
    ensure!(git.resolve("HEAD").await.as_deref() == Some(commit), "{commit} is not a commit");
    if let Some(base) = &lease.target.base {
        let refspec = format!("+{}:{}", base.full(), tracking_ref(base));
        let fetched = git.run(&[&fetch[..], &[&depth, "origin", &refspec]].concat()).await;
        // A trusted run can do without, and its result then says so.
        if trust == Trust::Untrusted {
            fetched?;
        }
    }
    Ok(())
}

/// The configuration at the tip of the base branch, if it has one.
pub(crate) async fn base_config(lease: &Lease, folder: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    let (git, base) = (Git::at(folder), lease.target.base.as_ref().context("the run has no base")?);
    Ok(git.file_at(&tracking_ref(base), config::FILE_NAME).await)
}

pub(crate) fn tracking_ref(base: &GitRef) -> String {
    format!("refs/remotes/origin/{}", base.branch().unwrap_or(base))
}
