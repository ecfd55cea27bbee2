//! The whole loop in one process: a server, an enrolled runner, a check and a signed upload.

use std::io::Write;
use std::path::{Path, PathBuf};

use checkpost_control_plane::{Clock, ServeOptions, Server, StoreOptions};
use checkpost_findings::Decision;
use checkpost_runner::LocalRunner;

#[derive(clap::Args)]
#[group(id = "quickstart")]
pub(crate) struct Options {
    /// The folder that holds checkpost.toml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Exit after the check, with the code that `checkpost check` would give
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    serve: ServeOptions,
}

pub(crate) async fn run(
    Options { dir, once, mut serve }: Options,
    store: &StoreOptions,
    json: bool,
) -> anyhow::Result<Decision> {
    if once {
        // Any free port, so that a server that is already running is not in the way.
        serve.listen.get_or_insert(([127, 0, 0, 1], 0).into());
    }
    let server = Server::start(store, &serve, Clock::default()).await?;
    if !once {
        server.announce().await?;
    }
    let repository = repository_name(&dir).parse()?;
    server.add_local_repository(&repository, LocalRunner::branch(&dir).await.as_ref()).await?;
    let runner = LocalRunner::new(store.folder()?.join("quickstart-runner"), server.public_url().clone());
    if let Some(token) = server.invite_local_runner(runner.runner_id()?.as_deref()).await? {
        runner.enroll(&token).await?;
    }

    let (decision, id) = runner.check(&dir, repository, json).await?;
    let link = server.local_sign_in_link(&id).await?;
    let data_dir =
        store.data_dir.as_ref().map(|folder| format!(" --data-dir {}", folder.display())).unwrap_or_default();
    let needs_server = if once { ", while `checkpost-server serve` runs" } else { "" };
    let closing = match json {
        true => {
            serde_json::json!({"id": id, "state": "completed", "decision": decision, "sign_in_url": link}).to_string()
        }
        false => format!(
            "\nThe signed result is stored. To see it again:\n  checkpost-server run show {id}{data_dir}\n\
             In a browser (once, within 15 minutes{needs_server}):\n  {link}"
        ),
    };
    let _ = writeln!(std::io::stdout(), "{closing}");
    if once {
        server.stop().await;
        return Ok(decision);
    }
    super::serve(server).await.map(|()| Decision::Pass)
}

fn repository_name(dir: &Path) -> String {
    let folder = dir.canonicalize().unwrap_or_default();
    let name = folder.file_name().map_or("project".into(), |name| name.to_string_lossy());
    let allowed =
        |character: char| if character.is_ascii_alphanumeric() || "._".contains(character) { character } else { '-' };
    format!("local/{}", name.chars().map(allowed).take(100).collect::<String>())
}
