//! Where a daemon's jobs run: in a sandbox on the host, or in containers. See `docs/isolation.md`.

mod cell;
mod container;
mod sandbox;
mod visible;
mod workspace;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use checkpost_protocol::{Lease, Trust};
use checkpost_redact::Secrets;

pub(crate) use self::cell::Cell;
use self::cell::Wall;
use self::container::{Container, Engine};
use self::sandbox::Sandbox;
use self::visible::NAMED_BY_VARIABLES;
pub(crate) use self::workspace::{WorkFolder, Workspace, create_private};

/// With those that name their tools' folders, what builds need on the host.
const HOST_VARIABLES: &[&str] = &["PATH", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "RUSTUP_TOOLCHAIN"];
/// In a sandbox, the repository's cache stands in for these.
const HOME_VARIABLES: &[&str] = &["HOME", "CARGO_HOME", "GOPATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE"];
const PROXY_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

const SANDBOX_ADVICE: &str = "this machine cannot confine jobs: install bubblewrap and allow user namespaces, or give \
    --require-containers, or give --no-sandbox to run them unconfined";
const CONTAINER_ADVICE: &str =
    "cannot run a container: check --container-engine, and that the image is on this machine";

#[derive(Clone, clap::Args)]
#[group(id = "isolation")]
#[command(next_help_heading = "Isolation")]
pub(crate) struct Options {
    /// Give trusted jobs this variable of the daemon's too
    #[arg(long, env = "CHECKPOST_PASS_ENV", value_delimiter = ',', value_name = "NAME")]
    pass_env: Vec<String>,
    /// Let jobs on the host read this file or folder too
    #[arg(long, env = "CHECKPOST_ALLOW_READ", value_delimiter = ',', value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Where each repository's jobs have their home folder [default: checkpost/cache in the user's cache folder]
    #[arg(long, env = "CHECKPOST_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Run trusted jobs unconfined: they can then read this runner's key and credentials
    #[arg(long, env = "CHECKPOST_NO_SANDBOX", value_parser = clap::builder::BoolishValueParser::new())]
    no_sandbox: bool,
    /// Run trusted jobs in containers too
    #[arg(long, env = "CHECKPOST_REQUIRE_CONTAINERS", value_parser = clap::builder::BoolishValueParser::new())]
    require_containers: bool,
    #[command(flatten)]
    container: container::Options,
}

/// What this machine has been seen to be able to do.
pub(crate) struct Isolation {
    pass_env: Vec<String>,
    caches: PathBuf,
    engine: Option<Arc<Engine>>,
    /// For removing containers, if only agents have them.
    agents_engine: Option<Arc<Engine>>,
    for_trusted: Method,
}

enum Method {
    Unconfined,
    Sandbox(Arc<Sandbox>),
    Container(Arc<Engine>),
}

fn own_variables<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (String, String)> {
    names.into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?)))
}

impl Isolation {
    /// Tries each method that jobs will need. No job sees the folders in `private`.
    pub(crate) async fn prepare(
        options: &Options,
        work: &WorkFolder,
        mut private: Vec<PathBuf>,
    ) -> anyhow::Result<Self> {
        let default_caches = || dirs::cache_dir().map(|cache| cache.join("checkpost/cache"));
        let caches =
            options.cache_dir.clone().or_else(default_caches).context("there is no home folder: give --cache-dir")?;
        let caches = workspace::create_private(&caches).and_then(|()| dunce::canonicalize(&caches));
        let caches = caches.context("cannot use the cache folder: give another --cache-dir")?;
        if let Some(missing) = options.allow_read.iter().find(|path| !path.exists()) {
            anyhow::bail!("--allow-read names {}, which does not exist", missing.display());
        }
        private.extend([caches.clone(), work.path().to_owned()]);

        let engine = Engine::new(&options.container, None).map(Arc::new);
        let for_trusted = if options.require_containers {
            Method::Container(engine.clone().context("--require-containers needs --container-image")?)
        } else if options.no_sandbox {
            tracing::warn!("trusted jobs run unconfined, and can read this runner's key and credentials");
            Method::Unconfined
        } else {
            Method::Sandbox(Sandbox::new(&options.allow_read, &private).into())
        };
        let isolation = Self { pass_env: options.pass_env.clone(), caches, engine, agents_engine: None, for_trusted };

        let workspace = work.create()?;
        let tried = isolation.try_out(&workspace).await;
        workspace.remove()?;
        tried.map(|()| isolation)
    }

    async fn try_out(&self, workspace: &Workspace) -> anyhow::Result<()> {
        let advice = match self.for_trusted {
            Method::Unconfined => None,
            Method::Container(_) => Some(CONTAINER_ADVICE),
            Method::Sandbox(_) => Some(SANDBOX_ADVICE),
        };
        if let Some(advice) = advice {
            self.trusted_cell(workspace, self.caches.clone()).try_out(&workspace.source()).await.context(advice)?;
        }
        if self.has_safe_mode() {
            let tried = self.safe_cell(workspace)?.try_out(&workspace.source()).await;
            tried.context(CONTAINER_ADVICE)?;
        }
        Ok(())
    }

    /// No job sees it.
    pub(crate) fn private_folder(&self, name: &str) -> PathBuf {
        self.caches.join(name)
    }

    /// Tries an agent's image out.
    pub(crate) async fn image(&mut self, options: &Options, name: &str, work: &WorkFolder) -> anyhow::Result<Image> {
        let image = Image(Engine::new(&options.container, Some(name)).context(CONTAINER_ADVICE)?.into());
        self.agents_engine = Some(Arc::clone(&image.0));
        let workspace = work.create()?;
        let tried = image.cell(&workspace, false, Vec::new()).try_out(&workspace.source()).await;
        workspace.remove()?;
        tried.context(CONTAINER_ADVICE).map(|()| image)
    }

    pub(crate) fn described(&self) -> String {
        let trusted = match self.for_trusted {
            Method::Unconfined => "unconfined, as asked",
            Method::Sandbox(_) => "in a sandbox",
            Method::Container(_) => "in containers",
        };
        let untrusted = if self.has_safe_mode() { "in containers" } else { "are not taken without --container-image" };
        format!("trusted jobs run {trusted}; untrusted ones {untrusted}")
    }

    pub(crate) fn has_safe_mode(&self) -> bool {
        self.engine.is_some()
    }

    pub(crate) fn cell(&self, lease: &Lease, workspace: &Workspace) -> anyhow::Result<Cell> {
        if lease.trust != Trust::Trusted {
            return self.safe_cell(workspace);
        }
        let home = self.caches.join(&*lease.repository_id);
        workspace::create_private(&home).context("cannot make the repository's cache")?;
        Ok(self.trusted_cell(workspace, home))
    }

    fn safe_cell(&self, workspace: &Workspace) -> anyhow::Result<Cell> {
        let engine = self.engine.clone().context("an untrusted run needs --container-image")?;
        let container = Container { engine, name: workspace.container_name(), has_network: false };
        // The image's own home folder stays, because its dependencies may be there.
        let variables = vec![("XDG_CACHE_HOME".into(), workspace.temporary().display().to_string())];
        Ok(Cell::new(Wall::Container(container), variables, workspace, None))
    }

    fn trusted_cell(&self, workspace: &Workspace, home: PathBuf) -> Cell {
        let (wall, mut variables, home): (_, Vec<_>, _) = match &self.for_trusted {
            Method::Unconfined => (
                Wall::None,
                own_variables([HOST_VARIABLES, NAMED_BY_VARIABLES, HOME_VARIABLES].concat()).collect(),
                None,
            ),
            Method::Sandbox(sandbox) => {
                let variables =
                    visible::toolchain_variables().chain(own_variables([HOST_VARIABLES, NAMED_BY_VARIABLES].concat()));
                (Wall::Sandbox(Arc::clone(sandbox)), variables.collect(), Some(home))
            }
            Method::Container(engine) => {
                let container =
                    Container { engine: Arc::clone(engine), name: workspace.container_name(), has_network: true };
                (Wall::Container(container), Vec::new(), Some(home))
            }
        };
        variables
            .extend(own_variables(PROXY_VARIABLES.iter().copied().chain(self.pass_env.iter().map(String::as_str))));
        Cell::new(wall, variables, workspace, home)
    }

    /// Whatever the operator passes is masked, whatever its name. A short value is a setting.
    pub(crate) fn add_secrets(&self, secrets: &mut Secrets) {
        const SHORTEST_SECRET: usize = 8;
        for (name, value) in
            own_variables(self.pass_env.iter().map(String::as_str)).filter(|(_, it)| it.len() >= SHORTEST_SECRET)
        {
            secrets.add_value(&name, &value);
        }
    }

    /// Its workspace is the only record of a container's name, so that must stay until this has succeeded.
    pub(crate) async fn remove_container(&self, always_has_one: bool, workspace: &Workspace) -> io::Result<()> {
        let engine = self.engine.as_ref().or(self.agents_engine.as_ref());
        match engine.filter(|_| always_has_one || matches!(self.for_trusted, Method::Container(_))) {
            Some(engine) => engine.remove(&workspace.container_name()).await,
            None => Ok(()),
        }
    }

    /// Removes what an earlier process left of a job.
    pub(crate) async fn clear(&self, workspace: Workspace) -> io::Result<()> {
        self.remove_container(true, &workspace).await?;
        workspace.remove()
    }
}

/// An agent's.
pub(crate) struct Image(Arc<Engine>);

impl Image {
    /// It shares no cache with any other job.
    pub(crate) fn cell(&self, workspace: &Workspace, has_network: bool, mut variables: Vec<(String, String)>) -> Cell {
        let container = Container { engine: Arc::clone(&self.0), name: workspace.container_name(), has_network };
        variables.extend(own_variables(PROXY_VARIABLES.iter().copied()).filter(|_| has_network));
        variables.push(("HOME".into(), workspace.temporary().display().to_string()));
        Cell::new(Wall::Container(container), variables, workspace, None)
    }
}
