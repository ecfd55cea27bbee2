//! Looks for what would keep this machine from running jobs, and gives each fault its next step.

use anyhow::{Context, ensure};
use checkpost_findings::Decision;
use checkpost_protocol::signature::WINDOW_SECONDS;
use checkpost_protocol::{Diagnostic, routes};

use super::IdentityOptions;
use crate::config::Config;
use crate::daemon;
use crate::git::Git;
use crate::server::{Client, Patience};

pub(super) async fn run(options: &daemon::Options, identity: &IdentityOptions) -> anyhow::Result<Decision> {
    let (redactor, mut decision) = (Config::default().secrets().redactor(), Decision::Pass);
    let mut report = |name: &str, outcome: anyhow::Result<String>| {
        let (ok, words) = (outcome.is_ok(), outcome.unwrap_or_else(|error| format!("{error:#}")));
        decision = if ok { decision } else { Decision::Fail };
        super::say(&Diagnostic { ok, message: redactor.text(&format!("{name}: {words}")) }.to_string())
    };

    let git = Git::at(&std::env::temp_dir()).line(&["--version"]).await.ok();
    report("git", git.context("it does not run: install git, and put it on the PATH"))?;
    match identity.client() {
        Ok(client) => {
            report(
                "identity",
                Ok(format!("the key {} is enrolled with {}", client.public_key().thumbprint(), client.server())),
            )?;
            match server_time(&client).await {
                Ok(time) => {
                    report("clock", clock(time))?;
                    let answer = client.send(routes::PING, &serde_json::json!({}), Patience::None).await;
                    report("server", answer.map(|()| "it takes this runner's signature".into()).map_err(Into::into))?;
                }
                Err(error) => report("server", Err(error))?,
            }
        }
        Err(error) => report("identity", Err(error))?,
    }
    match options.work_folder() {
        Ok(work) => {
            let isolation = options.isolation(&work, identity.folder().ok().map(|folder| folder.0)).await;
            report("sandbox", isolation.map(|(isolation, _)| isolation.described()))?;
            report(
                "disk",
                options.require_space(&work).and_then(|()| Ok(format!("{} MiB are free", work.free_mib()?))),
            )?;
        }
        Err(error) => report("disk", Err(error))?,
    }
    Ok(decision)
}

async fn server_time(client: &Client) -> anyhow::Result<jiff::Timestamp> {
    let asking = client.http().get(client.server().join("/healthz")).timeout(std::time::Duration::from_secs(15));
    let answer = asking.send().await.and_then(reqwest::Response::error_for_status);
    let answer = answer.context("it does not answer: check that it runs, and HTTPS_PROXY and --ca-file")?;
    let date =
        answer.headers().get(http::header::DATE).context("it gives no time: let the proxy pass the Date header")?;
    Ok(jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date)?)
}

fn clock(on_server: jiff::Timestamp) -> anyhow::Result<String> {
    let seconds = (jiff::Timestamp::now().as_second() - on_server.as_second()).abs();
    // Well before signatures are refused.
    ensure!(seconds <= WINDOW_SECONDS / 5, "it is {seconds} s from the server's: turn time synchronization on");
    Ok(format!("it is within {} s of the server's", seconds + 1))
}
