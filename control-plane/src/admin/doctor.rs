//! `doctor`. Each fault comes with its next step.

use anyhow::{Context, bail, ensure};
use checkpost_findings::Decision;
use checkpost_protocol::{Diagnostic, random_hex};
use checkpost_redact::Redactor;
use sea_orm::{EntityTrait, QueryOrder, QuerySelect};

use super::Output;
use crate::app::{App, StoreOptions};
use crate::clock::Clock;
use crate::github::GitHub;
use crate::lifecycle::{erasures, holds};
use crate::metrics::Backlog;
use crate::objects::Locator;
use crate::runs::attempts;
use crate::server::{self, ServeOptions};
use crate::store::{DATA_MIGRATIONS, Store, engine};
use crate::{artifacts, backup, jobs};

const ARTIFACTS_TRIED: u64 = 20;
const LEAST_FREE_MIB: u64 = 1024;
const STUCK_AFTER_MS: i64 = 10 * crate::clock::MINUTE_MS;

pub(super) async fn run(store: &StoreOptions, serve: &ServeOptions) -> (Output, Decision) {
    let findings = match open(store).await {
        Ok(app) => vec![
            ("database", Ok("it opens, and its schema is current".into())),
            ("keys", keys(&app).await),
            ("objects", objects(&app).await),
            ("disk", disk(store)),
            ("server", server(&app, serve).await),
            ("GitHub", github(store, serve).await),
            ("jobs", jobs(&app).await),
            ("leases", leases(&app).await),
            ("deletion", deletion(&app).await),
        ],
        Err(error) => vec![("database", Err(error))],
    };
    let diagnostic = |(name, outcome): (&str, anyhow::Result<String>)| {
        let (ok, words) = (outcome.is_ok(), outcome.unwrap_or_else(|error| format!("{error:#}")));
        Diagnostic { ok, message: Redactor::without_secrets().text(&format!("{name}: {words}")) }
    };
    let diagnostics: Vec<_> = findings.into_iter().map(diagnostic).collect();
    let text = diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    (
        Output::sentence(&diagnostics, text),
        if diagnostics.iter().all(|it| it.ok) { Decision::Pass } else { Decision::Fail },
    )
}

async fn open(store: &StoreOptions) -> anyhow::Result<App> {
    ensure!(store.exists()?, "there is none in {}: check --data-dir, or run `serve` once", store.folder()?.display());
    // Opening it would migrate it, under the servers that still use it.
    let database = Store::connect(&store.locations()?.0).await.context("it does not open: check --database-url")?;
    engine::check_file(&database.reader)
        .await
        .context("its file fails SQLite's check; if it is damaged, restore a backup")?;
    let version = database.write(&Clock::default()).await?.schema_version().await?;
    ensure!(
        version >= DATA_MIGRATIONS.len(),
        "it has schema version {version}: `serve` migrates it, and `restore` fills an empty one"
    );
    App::open(store, Clock::default()).await
}

async fn keys(app: &App) -> anyhow::Result<String> {
    let missing = backup::missing_keys(&app.store.reader, &app.keys).await?;
    ensure!(missing == 0, "{missing} are missing: restore the key store from its backup");
    Ok("every tenant and repository has its own".into())
}

async fn objects(app: &App) -> anyhow::Result<String> {
    let locator = Locator::of(&["doctor"])?;
    let (place, content) = (format!("{locator}/0"), random_hex::<16>());
    let trying = async {
        app.objects.put_part(&place, content.clone().into()).await?;
        ensure!(app.objects.get_part(&place).await? == content, "it gave other bytes back");
        app.objects.delete(&locator).await
    };
    let tried =
        tokio::time::timeout(std::time::Duration::from_secs(20), trying).await.context("it does not answer").flatten();
    tried.context("check --object-store, and that it may be written, read, listed and deleted from")?;
    let newest = artifacts::Entity::find().order_by_desc(artifacts::Column::Id).limit(ARTIFACTS_TRIED);
    for artifact in newest.all(&app.store.reader).await? {
        let is_whole =
            app.objects.stored_bytes(&Locator::parse(&artifact.locator)?).await? == Some(artifact.stored_bytes as u64);
        ensure!(is_whole, "the artifact {} has lost its bytes: check --object-store, or restore a backup", artifact.id);
    }
    Ok("one can be written, read and deleted, and the newest artifacts are there".into())
}

fn disk(store: &StoreOptions) -> anyhow::Result<String> {
    let free = fs4::available_space(store.folder()?.ancestors().find(|it| it.exists()).unwrap_or(".".as_ref()))? >> 20;
    ensure!(
        free >= LEAST_FREE_MIB,
        "only {free} MiB are free: free some space, or shorten a window with `retention set`"
    );
    Ok(format!("{free} MiB are free"))
}

/// It must be this store's server, and not only some server.
async fn server(app: &App, serve: &ServeOptions) -> anyhow::Result<String> {
    let url = match &serve.public_url {
        Some(url) => url.clone(),
        None => server::public_url(app).await?,
    };
    let asking = checkpost_github::client_builder().build()?.get(url.join("/public-key.pem"));
    let key = async { asking.send().await?.error_for_status()?.text().await }.await;
    let key =
        key.with_context(|| format!("{url} does not answer: start `serve`, and check the proxy and its certificate"))?;
    ensure!(
        key == app.keys.signing_key().await?.public_key().to_pem(),
        "{url} serves another store: check --public-url and the proxy"
    );
    Ok(format!("it answers at {url}"))
}

async fn github(store: &StoreOptions, serve: &ServeOptions) -> anyhow::Result<String> {
    let github = GitHub::new(&serve.github, &store.folder()?)?;
    if !github.has_app() {
        return Ok("there is no App, so no Check Runs and no GitHub sign-in; `github setup` makes one".into());
    }
    let login = github.profile().await.context("check --github-url, the App's id and its key")?.login();
    ensure!(
        github.has_webhook_secret(),
        "there is no webhook secret, so every delivery is refused: give --github-webhook-secret-file"
    );
    Ok(format!(
        "the App is {login}{}",
        if github.has_sign_in() { "" } else { "; sign-in needs --github-client-secret-file" }
    ))
}

async fn jobs(app: &App) -> anyhow::Result<String> {
    let (db, now) = (&app.store.reader, app.clock.now_ms());
    match (jobs::count_dead(db).await?, jobs::due(db, now).await?) {
        (dead @ 1.., _) => bail!("{dead} ran out of tries: see `dead-letter list`, mend the cause, and replay them"),
        (_, Backlog { count, since: Some(since) }) if now - since > STUCK_AFTER_MS => {
            bail!("{count} are waiting, some for over ten minutes: start `serve`, or read its log")
        }
        _ => Ok("none is stuck".into()),
    }
}

async fn leases(app: &App) -> anyhow::Result<String> {
    let stuck = attempts::overdue(&app.store.reader, app.clock.now_ms() - STUCK_AFTER_MS).await?.len();
    ensure!(stuck == 0, "{stuck} ran out over ten minutes ago, and are still held: start `serve`, or read its log");
    Ok("none is stuck".into())
}

async fn deletion(app: &App) -> anyhow::Result<String> {
    let db = &app.store.reader;
    ensure!(
        !holds::await_confirmation(db).await?,
        "it is paused after a restore: add the newer holds again, and run `hold confirm`"
    );
    let [overdue, held] = erasures::overdue(db, app.clock.now_ms()).await?;
    ensure!(overdue == 0, "{overdue} erasures are overdue: see `erasure list` and the server's log");
    Ok(format!("no erasure is overdue, and holds stop {held}"))
}
