//! Creates the App by GitHub's manifest flow, through a page on this machine's loopback address.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use checkpost_github::{Api, Method};
use checkpost_protocol::{Label, ServerUrl, random_hex};
use maud::{DOCTYPE, html};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::credentials::SavedApp;
use super::tokens::{AGENT_PERMISSIONS, PERMISSIONS};
use super::{Host, payloads};
use crate::private_files::{create_private_folder, write_private};

/// GitHub's code lasts no longer.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// GitHub sends pushes and merge groups only to an App that has these.
const FOR_EVENTS: [&str; 2] = ["contents", "merge_queues"];

#[derive(clap::Args)]
pub struct SetupOptions {
    /// The server's public URL, which GitHub must be able to reach
    #[arg(long, env = "CHECKPOST_PUBLIC_URL", value_name = "URL")]
    public_url: ServerUrl,
    /// The organization that will own the App [default: your own account]
    #[arg(long, value_name = "LOGIN")]
    organization: Option<Label>,
    /// The App's name, which you can change on GitHub's page
    #[arg(long, default_value = "Checkpost")]
    name: String,
    /// Let other accounts install it
    #[arg(long)]
    public: bool,
    /// Also ask for what coding agents need: writing to contents and issues
    #[arg(long)]
    agents: bool,
    /// The loopback port of the page that starts the flow [default: any]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    host: Host,
}

fn manifest(options: &SetupOptions, redirect_url: &str) -> Value {
    let mut permissions: Map<_, _> = FOR_EVENTS.iter().map(|name| ((*name).into(), "read".into())).collect();
    for (_, name, level) in PERMISSIONS.into_iter().chain(AGENT_PERMISSIONS.into_iter().filter(|_| options.agents)) {
        if level == "write" || !permissions.contains_key(name) {
            permissions.insert(name.into(), level.into());
        }
    }
    // For telling an organization's owners when they sign in.
    permissions.insert("members".into(), "read".into());
    let url = &options.public_url;
    let events: Vec<_> =
        payloads::SUBSCRIBED.into_iter().chain(payloads::FOR_AGENTS.into_iter().filter(|_| options.agents)).collect();
    json!({
        "name": options.name, "url": url, "public": options.public, "redirect_url": redirect_url,
        "hook_attributes": {"url": url.join("/webhooks/github")}, "callback_urls": [url.join("/github/callback")],
        "default_permissions": permissions, "default_events": events,
    })
}

/// Returns the page on which the new App is installed.
pub(crate) async fn run(options: &SetupOptions, folder: &Path) -> anyhow::Result<String> {
    let path = SavedApp::path(folder);
    ensure!(!path.exists(), "{} already holds an App: remove it to make another", path.display());
    create_private_folder(path.parent().unwrap_or(folder))?;
    let listener = tokio::net::TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], options.port)))
        .await
        .context("cannot listen on --port")?;
    let (own_url, state) = (format!("http://{}", listener.local_addr()?), random_hex::<16>());

    let owner = options.organization.as_ref().map(|login| format!("/organizations/{login}")).unwrap_or_default();
    let page = html! {
        (DOCTYPE) title { "Checkpost" }
        form method="post" action=(options.host.github_url.join(&format!("{owner}/settings/apps/new?state={state}"))) {
            input type="hidden" name="manifest" value=(manifest(options, &format!("{own_url}/created")));
            button { "Create the GitHub App" }
        }
    };
    let (codes, mut received) = mpsc::channel::<Label>(1);
    let expected = state.clone();
    let created = async move |Query(query): Query<HashMap<String, String>>| {
        let code =
            query.get("code").filter(|_| query.get("state") == Some(&expected)).and_then(|code| code.parse().ok());
        match code.map(|code| codes.try_send(code)) {
            Some(_) => (StatusCode::OK, "Go back to the terminal."),
            None => (StatusCode::BAD_REQUEST, "This is not the answer to the page that the terminal shows."),
        }
    };
    let router = axum::Router::new().route(&format!("/{state}"), get(page)).route("/created", get(created));
    tokio::spawn(axum::serve(listener, router).into_future());
    eprintln!("In a browser on this machine, or through `ssh -L`, open {own_url}/{state}");

    let code = tokio::time::timeout(LONGEST_WAIT, received.recv())
        .await
        .ok()
        .flatten()
        .context("no App was made within an hour")?;
    let api = Api::new(&checkpost_github::client_builder().build()?, &options.host.api_url(), None)?;
    let app: SavedApp = api.send(Method::POST, &format!("/app-manifests/{code}/conversions"), None).await?;
    let app = SavedApp { host: options.host.name(), ..app };
    write_private(&path, &serde_json::to_string_pretty(&app)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("{}/installations/new", app.html_url))
}
