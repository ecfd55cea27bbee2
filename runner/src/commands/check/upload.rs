//! How `check` gets its lease.

use anyhow::Context;
use checkpost_findings::CommitId;
use checkpost_protocol::{GitRef, Open, OpenJob, RepositoryName, ServerUrl, Suite, Target, routes};
use checkpost_redact::Secrets;

use crate::actions::{Job, Level, Step};
use crate::checks::Project;
use crate::commands::IdentityOptions;
use crate::server::{self, Client, HeldLease, Patience};

#[derive(clap::Args)]
#[command(next_help_heading = "Upload")]
pub(super) struct UploadOptions {
    /// Send the result to the server that this machine is enrolled with
    #[arg(long)]
    upload: bool,
    /// In GitHub Actions: send the result to this server, under the job's OIDC token
    #[arg(long, value_name = "URL")]
    server: Option<ServerUrl>,
    /// Let the verdict stand if the upload fails
    #[arg(long)]
    pub(super) upload_optional: bool,
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    identity: IdentityOptions,
}

#[derive(Default, clap::Args)]
pub(in crate::commands) struct TargetOptions {
    /// The repository's name on the server [default: from the `origin` remote]
    #[arg(long, env = "CHECKPOST_REPOSITORY", value_name = "OWNER/NAME")]
    pub(in crate::commands) repository: Option<RepositoryName>,
    /// The branch or ref that is being checked [default: the current branch]
    #[arg(long = "ref", env = "CHECKPOST_REF", value_name = "REF")]
    git_ref: Option<GitRef>,
    /// Keeps apart runs of one commit [default: in GitHub Actions, the job, its folder, reports and matrix]
    #[arg(long, env = "CHECKPOST_SUITE", value_name = "NAME")]
    suite: Option<Suite>,
}

pub(in crate::commands) enum Uploader<'a> {
    Enrolled(Client, &'a TargetOptions),
    Job(Client, &'a Job, Suite),
}

impl UploadOptions {
    pub(super) fn uploader<'a>(&'a self, step: Option<&mut Step<'a>>) -> anyhow::Result<Option<Uploader<'a>>> {
        let Some(server) = &self.server else {
            return self.upload.then(|| Ok(Uploader::Enrolled(self.identity.client()?, &self.target))).transpose();
        };
        let step =
            step.context("--server works only in GitHub Actions: elsewhere, `checkpost enroll` and then --upload")?;
        if let Some(who) = step.job.restricted_as().filter(|_| !step.job.has_oidc()) {
            step.say(Level::Notice, &format!("The result is not uploaded, because {who} gets no OIDC token."));
            return Ok(None);
        }
        Ok(Some(Uploader::Job(
            Client::for_one_run(server.clone(), &self.identity.connection)?,
            step.job,
            step.suite.clone(),
        )))
    }

    pub(super) fn suite(&self) -> Option<Suite> {
        self.target.suite.clone()
    }
}

impl TargetOptions {
    async fn request(&self, project: &Project, base: Option<GitRef>) -> anyhow::Result<Open> {
        let (mut repository, mut git_ref) = (self.repository.clone(), self.git_ref.clone());
        if let Some(git) = &project.git {
            repository = repository.or(git.repository_name().await);
            git_ref = git_ref.or(git.branch().await);
        }
        Ok(Open {
            request_id: server::request_id(),
            repository: repository
                .context("there is no `origin` remote to name the repository by: give --repository")?,
            target: Target {
                commit: project.commit.as_ref().map_or_else(CommitId::zero, |commit| commit.id.clone()),
                git_ref,
                base,
                suite: self.suite.clone().unwrap_or_default(),
            },
        })
    }
}

impl Uploader<'_> {
    pub(super) async fn open(
        &self,
        project: &Project,
        base: Option<&str>,
        secrets: &mut Secrets,
    ) -> anyhow::Result<HeldLease> {
        let (Self::Enrolled(client, _) | Self::Job(client, ..)) = self;
        secrets.add_value("the runner's key", &client.secret());
        let base = base
            .filter(|base| base.parse::<CommitId>().is_err())
            .and_then(|base| base.strip_prefix("origin/").unwrap_or(base).parse().ok());
        let lease = match self {
            Self::Enrolled(_, target) => {
                client.call(routes::OPEN, &target.request(project, base).await?, Patience::Brief).await?
            }
            Self::Job(_, job, suite) => {
                let public_key = client.public_key();
                let request = OpenJob {
                    request_id: server::request_id(),
                    token: job.oidc_token(client.http(), &client.server().audience(&public_key)).await?,
                    public_key,
                    base: base.or_else(|| job.base_branch()),
                    suite: suite.clone(),
                    head: job.pull_request().map(|pull| pull.head.sha.clone()),
                    dispatch: job.dispatch(),
                };
                // The server may have yet to learn which workflow run its dispatch started.
                let patience = if request.dispatch.is_some() { Patience::Long } else { Patience::Brief };
                client.call(routes::OPEN_JOB, &request, patience).await?
            }
        };
        Ok(HeldLease::hold(client, lease))
    }
}
