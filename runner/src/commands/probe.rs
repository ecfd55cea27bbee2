//! Tells the server whether a repository is set up to be checked, and runs no check.

use std::path::PathBuf;

use anyhow::Context;
use checkpost_findings::Decision;
use checkpost_protocol::{Diagnostic, Probe, ServerUrl, routes};

use super::init::is_installed;
use crate::actions::{self, Job};
use crate::checks::Project;
use crate::config::{self, Config, Mistake};
use crate::server::{Client, Connection, Patience};

#[derive(clap::Args)]
pub(super) struct Options {
    /// The folder that holds checkpost.toml
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[arg(long, value_name = "URL")]
    server: ServerUrl,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(Options { dir, server, connection }: Options) -> anyhow::Result<Decision> {
    let job = Job::from_environment()?;
    let dispatch = job.as_ref().and_then(Job::dispatch);
    let (job, dispatch) =
        job.zip(dispatch).context("this runs only in a job that `checkpost-server github probe` started")?;
    let mut findings = vec![(true, "the workflow starts, and reaches the server with an OIDC token".to_owned())];
    match Config::required_in(&dir) {
        Ok(config) => findings.extend(examine(&Project::open(&dir, config, &[]).await?)),
        Err(error) => findings.push((
            false,
            error
                .downcast_ref()
                .map_or(format!("{} is missing: `checkpost init` writes one", config::FILE_NAME), Mistake::summary),
        )),
    }
    let redactor = Config::default().secrets().redactor();
    let diagnostics: Vec<_> =
        findings.into_iter().map(|(ok, text)| Diagnostic { ok, message: redactor.text(&text) }).collect();
    for diagnostic in &diagnostics {
        super::say(&actions::inert(&diagnostic.to_string()))?;
    }
    let decision = if diagnostics.iter().all(|it| it.ok) { Decision::Pass } else { Decision::Fail };

    let client = Client::for_one_run(server, &connection)?;
    let public_key = client.public_key();
    let token = job.oidc_token(client.http(), &client.server().audience(&public_key)).await?;
    client.send(routes::PROBE, &Probe { token, public_key, dispatch, diagnostics }, Patience::Long).await?;
    Ok(decision)
}

fn examine(project: &Project) -> Vec<(bool, String)> {
    const SHELL_WORDS: &[&str] =
        &["cd", "export", "set", "source", "if", "for", "while", "case", "exec", "exit", "command"];
    let checks = &project.config.checks;
    let mut findings = vec![(
        !checks.is_empty(),
        format!(
            "{} is valid, and has {}",
            config::FILE_NAME,
            checkpost_findings::render::count(checks.len() as u64, "check")
        ),
    )];
    findings.extend(
        project
            .commit
            .is_none()
            .then(|| (false, "there is no git checkout: add actions/checkout before this step".into())),
    );
    for check in checks {
        findings.extend(project.folder_of(check).err().map(|why| (false, format!("{}: {why}", check.id()))));
        let is_name = |word: &&str| {
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
                && !SHELL_WORDS.contains(word)
        };
        let program = check.run.split_whitespace().find(|word| !word.contains('=')).filter(is_name);
        let missing = program.filter(|program| !is_installed(program));
        findings.extend(missing.map(|program| {
            (false, format!("{}: `{program}` is not on the PATH: install it before this step", check.id()))
        }));
    }
    findings
}
