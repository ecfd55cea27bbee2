//! A server with a store of its own, and a git repository that it knows.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use checkpost_control_plane::{Clock, ServeOptions, Server, StoreOptions};
use clap::{Args, FromArgMatches};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::database::{self, Inspector, Row};
use super::github::*;
use super::{Background, Done, Folder, Reply, SERVER, command, run, until};

pub(crate) const REPOSITORY: &str = "acme/shop";

pub(crate) const INSTALLATION: i64 = 70;

pub(crate) struct World {
    pub(crate) tenant: &'static str,
    /// For each server.
    pub(crate) app_arguments: Vec<String>,
    /// For the server's processes.
    pub(crate) variables: Vec<(&'static str, String)>,
    pub(crate) process: Option<Background>,
    in_process: Option<Server>,
    pub(crate) runtime: Runtime,
    pub(crate) http: reqwest::Client,
    pub(crate) scratch: Folder,
    pub(crate) origin: Folder,
    pub(crate) github: FakeGitHub,
    pub(crate) store: StoreOptions,
    pub(crate) clock: Clock,
    /// Where the server listens.
    pub(crate) address: String,
    /// Where runners are sent.
    pub(crate) url: String,
}

impl World {
    /// With no server yet.
    pub(crate) fn empty(on_postgres: bool) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let scratch = Folder::new();
        let store = runtime.block_on(database::new_store(&scratch, on_postgres));
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        let (http, origin, (clock, address, url)) = (client.build().unwrap(), Folder::repository(), Default::default());
        let github = FakeGitHub::start(&runtime, &origin, Clock::clone(&clock));
        Self {
            tenant: "local",
            app_arguments: Vec::new(),
            variables: Vec::new(),
            github,
            process: None,
            in_process: None,
            runtime,
            http,
            scratch,
            origin,
            store,
            clock,
            address,
            url,
        }
    }

    /// The real `checkpost-server serve`.
    pub(crate) fn start(arguments: &[&str]) -> Self {
        let mut world = Self::empty(database::wants_postgres());
        world.serve(arguments);
        world.register_origin();
        world
    }

    /// The same server inside the test, so that its clock can be moved.
    pub(crate) fn with_clock() -> Self {
        let mut world = Self::empty(database::wants_postgres());
        world.serve_in_process();
        world.register_origin();
        world
    }

    /// With a server whose clock can be moved, and whose GitHub App is installed on the repository.
    pub(crate) fn with_app() -> Self {
        let mut world = Self::empty(database::wants_postgres());
        world.configure_app();
        world.serve_in_process();
        world.install();
        world
    }

    pub(crate) fn configure_app(&mut self) {
        self.scratch
            .write("app.pem", self.github.app_key())
            .write("webhook-secret", WEBHOOK_SECRET)
            .write("client-secret", CLIENT_SECRET);
        let files =
            [("private-key", "app.pem"), ("webhook-secret", "webhook-secret"), ("client-secret", "client-secret")];
        self.app_arguments =
            files.map(|(flag, name)| format!("--github-{flag}-file={}", self.scratch.text_path(name))).into();
        self.app_arguments.push(format!("--github-app-id={APP_ID}"));
    }

    /// From then on, admin commands work in the account's tenant.
    pub(crate) fn install(&mut self) {
        self.github.install(INSTALLATION, &[REPOSITORY_ID]);
        until("the tenant", || self.admin(&["tenant", "list"]).to_string().contains("acme").then_some(()));
        self.tenant = "acme";
        self.admin(&["repo", "add", REPOSITORY, "--git-url", &self.origin.text_path("")]);
    }

    pub(crate) fn serve_in_process(&mut self) {
        self.stop();
        let address = if self.address.is_empty() { "127.0.0.1:0" } else { &self.address };
        let arguments = ["serve", "--listen", address, "--github-url", &self.github.url]
            .into_iter()
            .chain(self.app_arguments.iter().map(String::as_str));
        let options = ServeOptions::from_arg_matches(
            &ServeOptions::augment_args(clap::Command::new("serve")).get_matches_from(arguments),
        )
        .unwrap();
        let server = self.runtime.block_on(Server::start(&self.store, &options, self.clock.clone())).unwrap();
        self.runtime.block_on(server.announce()).unwrap();
        (self.address, self.url) = (server.address().to_string(), server.public_url().to_string());
        self.tell_github();
        self.in_process = Some(server);
    }

    fn tell_github(&self) {
        let mut github = self.github.state();
        (github.webhook_url, github.callback_url) =
            (format!("{}/webhooks/github", self.url), format!("{}/github/callback", self.url));
    }

    pub(crate) fn stop(&mut self) {
        self.process = None;
        if let Some(server) = self.in_process.take() {
            self.runtime.block_on(server.stop());
        }
    }

    /// Delivers a webhook, has the workers do all that follows from it, and returns its outcome.
    pub(crate) fn deliver(&self, event: &str, payload: Value) -> String {
        let id = self.github.deliver(event, payload).expect("the server takes the delivery");
        self.advance(0);
        database::text(&self.rows(&format!("SELECT outcome FROM deliveries WHERE id = '{id}'"))[0], "outcome")
    }

    pub(crate) fn rows(&self, query: &str) -> Vec<Row> {
        self.runtime.block_on(async { Inspector::data(&self.store).await.rows(query).await })
    }

    pub(crate) fn register_origin(&self) {
        let ids = [format!("--github-id={REPOSITORY_ID}"), format!("--github-owner-id={OWNER_ID}")];
        self.admin(&["repo", "add", REPOSITORY, "--git-url", &self.origin.text_path(""), &ids[0], &ids[1]]);
    }

    /// Again on the same address, if it has run before.
    pub(crate) fn serve(&mut self, arguments: &[&str]) {
        let address = if self.address.is_empty() { "127.0.0.1:0" } else { &self.address };
        let mut process = Background::start(
            self.server_command(&["serve", "--listen", address]).args(&self.app_arguments).args(arguments),
        );
        let line = process.says("Listening on http://");
        let (address, url) = line.split_once(", as ").unwrap();
        (self.address, self.url, self.process) = (address.into(), url.into(), Some(process));
        self.tell_github();
    }

    /// Moves the clock, and has the workers do what is then due.
    pub(crate) fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.runtime.block_on(self.in_process.as_ref().unwrap().catch_up()).unwrap();
    }

    pub(crate) fn server_command(&self, arguments: &[&str]) -> Command {
        let mut command = command(SERVER);
        command.args(arguments).env("CHECKPOST_DATA_DIR", self.store.folder().unwrap());
        command.env("CHECKPOST_GITHUB_URL", &self.github.url).env("CHECKPOST_TENANT", self.tenant);
        command.envs(self.variables.clone());
        command.envs(self.store.database_url.iter().map(|url| ("CHECKPOST_DATABASE_URL", url)));
        command.envs(self.store.key_database_url.iter().map(|url| ("CHECKPOST_KEY_DATABASE_URL", url)));
        command
    }

    #[track_caller]
    pub(crate) fn admin(&self, arguments: &[&str]) -> Value {
        run(self.server_command(arguments).arg("--json")).exits(0).json()
    }

    pub(crate) fn invite(&self, name: &str, arguments: &[&str]) -> String {
        let file = self.scratch.text_path(&format!("{name}.token"));
        self.admin(&[&["runner", "invite", name, "--token-file", &file], arguments].concat());
        file
    }

    /// `checkpost`, as the runner `name`. Its jobs are not confined, so that they can talk to the test through files.
    pub(crate) fn runner(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.origin.checkpost(arguments);
        command
            .env("CHECKPOST_IDENTITY_DIR", self.scratch.path(name))
            .env("CHECKPOST_WORK_DIR", self.scratch.path("work"));
        command.env("CHECKPOST_REPOSITORY", REPOSITORY).env("CHECKPOST_MIN_FREE_MIB", "1");
        command.env("CHECKPOST_CACHE_DIR", self.scratch.path("cache")).env("CHECKPOST_NO_SANDBOX", "true");
        command
    }

    /// A daemon with its default isolation.
    pub(crate) fn confining_daemon(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.runner(name, &["daemon"]);
        command.args(arguments).env_remove("CHECKPOST_NO_SANDBOX");
        command
    }

    /// Commits one check for each id and script, and queues that. A check passes if its script does.
    pub(crate) fn queue_scripts(&self, scripts: &[(&str, &str)], arguments: &[&str]) -> String {
        let check = |(id, run): &(&str, &str)| {
            format!("[[check]]\nid = '{id}'\nformat = 'exit-code'\nrun = {}\n", Value::from(*run))
        };
        self.queue(
            &self.origin.write("checkpost.toml", scripts.iter().map(check).collect::<String>()).commit(),
            arguments,
        )
    }

    /// The ids of a completed run's checks that passed.
    #[track_caller]
    pub(crate) fn passed(&self, id: &str) -> Vec<String> {
        let run = self.await_state(id, "completed");
        let checks = run["result"]["checks"].as_array().unwrap_or_else(|| panic!("{run}")).iter();
        checks.filter(|check| check["status"] == "pass").map(|check| check["id"].as_str().unwrap().into()).collect()
    }

    /// The source folder of the job that has written the file `started` into it.
    pub(crate) fn await_started_job(&self) -> std::path::PathBuf {
        until("a job to start", || {
            let folders =
                std::fs::read_dir(self.scratch.path("work")).ok()?.map(|it| it.unwrap().path().join("source"));
            folders.into_iter().find(|folder| folder.join("started").exists())
        })
    }

    pub(crate) fn try_enroll(&self, name: &str, token_file: &str) -> Done {
        run(&mut self.runner(name, &["enroll", "--server", &self.url, "--token-file", token_file]))
    }

    pub(crate) fn enroll(&self, name: &str, arguments: &[&str]) {
        self.try_enroll(name, &self.invite(name, arguments)).exits(0);
    }

    pub(crate) fn daemon(&self, name: &str, arguments: &[&str]) -> Background {
        Background::start(self.runner(name, &["daemon"]).args(arguments))
    }

    pub(crate) fn queue(&self, commit: &str, arguments: &[&str]) -> String {
        self.admin(&[&["run", "create", REPOSITORY, "--commit", commit], arguments].concat())["id"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Queues a job that writes its process id to `started`, and passes once `release` exists.
    pub(crate) fn queue_held_job(&self) -> String {
        let (started, release) = (self.scratch.text_path("started"), self.scratch.text_path("release"));
        let script = format!("echo $$ > {started}; until [ -e {release} ]; do sleep 0.05; done");
        self.queue(&self.origin.configure(&script, "format = \"exit-code\"").commit(), &[])
    }

    pub(crate) fn show(&self, id: &str) -> Value {
        self.admin(&["run", "show", id])
    }

    pub(crate) fn await_state(&self, id: &str, state: &str) -> Value {
        until(&format!("the run to be {state}"), || Some(self.show(id)).filter(|run| run["state"] == state))
    }

    pub(crate) fn audit_types(&self) -> Vec<String> {
        self.admin(&["audit"]).as_array().unwrap().iter().map(|event| event["type"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn workspaces(&self) -> Vec<String> {
        std::fs::read_dir(self.scratch.path("work"))
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    pub(crate) fn send(&self, request: reqwest::RequestBuilder) -> Reply {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            Reply {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                text: response.text().await.unwrap(),
            }
        })
    }

    pub(crate) fn sql(&self, statement: &str) -> anyhow::Result<()> {
        self.runtime.block_on(async { Inspector::data(&self.store).await.execute(statement).await })
    }

    pub(crate) fn tables(&self) -> BTreeMap<String, Vec<Row>> {
        self.runtime.block_on(async { Inspector::data(&self.store).await.everything().await })
    }

    pub(crate) fn key_tables(&self) -> BTreeMap<String, Vec<Row>> {
        self.runtime.block_on(async { Inspector::keys(&self.store).await.everything().await })
    }
}
