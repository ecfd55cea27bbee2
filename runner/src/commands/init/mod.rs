//! Writes a first `checkpost.toml`.

mod recipes;
mod survey;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use self::survey::Survey;
pub(super) use self::survey::is_installed;
use crate::config::{self, Config};

const GATE: &str = "[gate]
fail_on = \"error\"   # error | warning | note | never
scope = \"all\"       # all | changed | new
";

#[derive(clap::Args)]
pub(super) struct Options {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Replace an existing checkpost.toml
    #[arg(long)]
    force: bool,
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    let path = options.dir.join(config::FILE_NAME);
    ensure!(options.dir.is_dir(), "{} is not a folder", options.dir.display());
    ensure!(options.force || !path.exists(), "{} already exists: --force replaces it", path.display());
    let survey = Survey::of(&options.dir);
    let checks = recipes::for_project(&survey);
    ensure!(
        !checks.is_empty(),
        "found no Rust, Python, JavaScript, TypeScript, Go, shell or KiCad project in {}: write {} by hand",
        options.dir.display(),
        config::FILE_NAME
    );
    let text = checks.iter().fold(GATE.to_owned(), |text, check| format!("{text}\n{check}"));
    Config::parse(&text).context("the configuration that was made is not valid")?;
    std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;

    let ids: Vec<_> = checks.iter().map(|check| check.id.as_str()).collect();
    super::say(&format!("Wrote {} with these checks: {}. Next: `checkpost check`.", path.display(), ids.join(", ")))?;
    for check in checks.iter().filter(|check| !survey::is_installed(check.program())) {
        eprintln!("warning: {} needs `{}`, which is not on the PATH", check.id, check.program());
    }
    for dir in survey.projects(&["package.json"]) {
        let is_installed =
            Path::new(dir).ancestors().any(|folder| options.dir.join(folder).join("node_modules").exists());
        if !is_installed && survey.text(dir, "package.json").contains("ependencies\"") {
            eprintln!(
                "warning: {} has no node_modules: run `npm install` there first",
                options.dir.join(dir).display()
            );
        }
    }
    Ok(())
}
