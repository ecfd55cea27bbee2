//! `checkpost.toml`.

mod artifact;
mod loosening;
mod mistake;
mod validate;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use checkpost_findings::{CheckRules, FailOn, Format, Gate, HttpsUrl, LinePattern, Scope, Severity};
use checkpost_redact::Secrets;
use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

use self::artifact::ArtifactConfig;
pub(crate) use self::mistake::Mistake;

pub(crate) const FILE_NAME: &str = "checkpost.toml";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Which checks to run, and what they are held to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(title = "checkpost.toml")]
pub(crate) struct Config {
    /// `false` keeps the tools' messages out of the result.
    messages: Option<bool>,
    gate: GateConfig,
    redact: RedactConfig,
    #[serde(rename = "check")]
    pub(crate) checks: Vec<Check>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct GateConfig {
    fail_on: FailOn,
    scope: Scope,
    /// The least line coverage that passes, in per cent.
    #[schemars(with = "Option<f64>", range(min = 0, max = 100), skip_serializing)]
    min_coverage: Option<Spanned<f64>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct RedactConfig {
    /// More variables whose values are secret.
    env: Vec<String>,
    /// Regular expressions for more kinds of secret. If one has a group, only that is masked.
    #[schemars(with = "Vec<String>")]
    patterns: Vec<SecretPattern>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    /// History is keyed on this.
    #[schemars(with = "String", regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"))]
    id: Spanned<String>,
    /// A shell command. With no `reports`, its output is the report.
    pub(crate) run: String,
    /// Where it runs, relative to this file.
    #[serde(default)]
    pub(crate) dir: String,
    /// Globs, relative to `dir`, for the reports that the command writes.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(crate) reports: Vec<Glob>,
    /// A format's name, or `exit-code` for a command that has no report. Recognised from the content if left out.
    #[schemars(schema_with = "format_schema")]
    #[serde(default)]
    pub(crate) format: Option<Reading>,
    /// A regular expression with groups named `message` and any of `path`, `line`, `column`, `end_line`, `severity`
    /// and `rule`.
    #[schemars(with = "Option<String>")]
    pub(crate) pattern: Option<LinePattern>,
    /// Such as "90s" or "10m". The default is "30m".
    #[schemars(with = "Option<String>")]
    timeout: Option<Timeout>,
    /// The exit codes by which the tool says that it found problems. The default is `[1]`.
    findings_exit_codes: Option<Vec<i32>>,
    /// Lets a test report have no tests.
    #[serde(default)]
    pub(crate) allow_empty: bool,
    /// Checks that must pass before this one starts.
    #[serde(default)]
    #[schemars(with = "Vec<String>", skip_serializing)]
    needs: Vec<Spanned<String>>,
    /// Globs, relative to this file, for files whose findings are dropped.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    ignore: Vec<Ignored>,
    /// By rule, or by a prefix that ends in `*`.
    #[serde(default)]
    severity: BTreeMap<String, Severity>,
    /// A JSON object of numbers that the command writes, relative to `dir`.
    #[schemars(with = "Option<String>")]
    pub(crate) metrics: Option<Glob>,
    /// HTTPS links to show with the result, by title.
    #[serde(default)]
    links: BTreeMap<String, HttpsUrl>,
    /// Overrides the file's own `messages`.
    messages: Option<bool>,
    /// Variables that the command gets although they are normally kept from it.
    #[serde(default)]
    pub(crate) pass_env: Vec<String>,
    /// Files to upload with the result: each a glob relative to `dir`, or a table with that as its `path`.
    #[serde(default)]
    pub(crate) artifacts: Vec<ArtifactConfig>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    ExitCode,
    Report(Format),
}

const EXIT_CODE: &str = "exit-code";

fn format_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"enum": Format::names().chain([EXIT_CODE]).collect::<Vec<_>>()})
}

#[derive(Clone, PartialEq)]
pub(crate) struct Glob(pub(crate) String);
/// With a slash at its start, if it was anchored by one or by `./`.
#[derive(PartialEq)]
struct Ignored(Glob);
struct Timeout(Duration);
struct SecretPattern(regex::bytes::Regex);

macro_rules! parsed_from_text {
    ($($name:ident: $parse:expr;)+) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: fn(&str) -> Result<Self, String> = $parse;
                parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
            }
        }
    )+};
}

parsed_from_text! {
    Reading: |name| match name {
        EXIT_CODE => Ok(Self::ExitCode),
        name => name.parse().map(Self::Report).map_err(|error| format!("{error}, `{EXIT_CODE}`")),
    };
    Glob: str::parse;
    Ignored: str::parse;
    Timeout: |text| match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(Self(duration)),
        _ => Err("a time-out is a length of time with its unit, such as \"90s\" or \"10m\"".into()),
    };
    SecretPattern: |source| source.parse().map(Self).map_err(|error: regex::Error| error.to_string());
}

impl std::str::FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace('\\', "/");
        compile(&text).map(|_| Self(text.trim_start_matches("./").to_owned())).map_err(|error| error.to_string())
    }
}

impl std::str::FromStr for Ignored {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split(['/', '\\']).collect();
        let names: Vec<_> = parts.iter().copied().filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('!') {
            return Err("there are no exceptions with `!`: name only what is to be ignored".into());
        } else if names.is_empty() || names.contains(&"..") {
            return Err(
                "name files or folders below this file's folder, such as \"generated\" or \"./src/*.pb.go\"".into()
            );
        }
        let anchor = if parts[0] == names[0] { "" } else { "/" };
        let end = if text.ends_with(['/', '\\']) { "/" } else { "" };
        format!("{anchor}{}{end}", names.join("/")).parse().map(Self)
    }
}

/// `*` stops at a slash, and `**` does not.
pub(crate) fn compile(glob: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

/// TOML keeps a carriage return in a multi-line string, and a shell would take it for part of a word.
pub(crate) fn toml_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

impl Config {
    pub(crate) fn required_in(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE_NAME);
        anyhow::ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        anyhow::ensure!(
            path.exists(),
            "there is no {}: `checkpost init` writes one, and --report reads existing reports",
            path.display()
        );
        Self::read(&path)
    }

    pub(crate) fn optional_in(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE_NAME);
        if path.exists() { Self::read(&path) } else { Ok(Self::default()) }
    }

    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        const LARGEST: u64 = 1 << 20;
        let name = path.display();
        let file = std::fs::metadata(path).map_err(|error| anyhow::anyhow!("cannot read {name}: {error}"))?;
        anyhow::ensure!(file.is_file() && file.len() <= LARGEST, "{name} is not a file of at most 1 MiB");
        Ok(Self::decode(path, &std::fs::read(path)?)?)
    }

    pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<Self, Mistake> {
        let text = toml_text(bytes);
        Self::parse(&text).map_err(|mistake| mistake.in_file(path, &text))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        let config: Self = toml::from_str(text).map_err(|error| Mistake::from_parser(&error, text))?;
        validate::validate(&config)?;
        Ok(config)
    }

    pub(crate) fn gate(&self) -> Gate {
        let GateConfig { fail_on, scope, min_coverage } = &self.gate;
        Gate { fail_on: *fail_on, scope: *scope, min_coverage: min_coverage.as_ref().map(|it| *it.get_ref()) }
    }

    /// This process's secrets, and those that the file adds.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_environment(std::env::vars_os(), &self.redact.env);
        self.redact.patterns.iter().for_each(|pattern| secrets.add_pattern(pattern.0.clone()));
        secrets
    }

    /// For reports that no check made.
    pub(crate) fn default_rules(&self) -> CheckRules {
        CheckRules { messages: self.messages.unwrap_or(true), ..CheckRules::default() }
    }

    /// `folder` is this file's, relative to the repository.
    pub(crate) fn rules(&self, check: &Check, folder: &str) -> CheckRules {
        let defaults = self.default_rules();
        let folder = if folder.is_empty() { String::new() } else { globset::escape(folder) + "/" };
        // As in .gitignore, a folder covers all below it, and a bare name matches at any depth.
        let ignored = check.ignore.iter().flat_map(|Ignored(Glob(glob))| {
            let depth = if glob.trim_end_matches('/').contains('/') { "" } else { "**/" };
            let path = format!("{folder}{depth}{}", glob.trim_matches('/'));
            [format!("{path}/**")].into_iter().chain((!glob.ends_with('/')).then_some(path))
        });
        CheckRules {
            findings_exit_codes: check.findings_exit_codes(),
            ignore: GlobSet::new(ignored.filter_map(|glob| compile(&glob).ok())).unwrap_or_default(),
            severity: check.severity.clone(),
            messages: check.messages.unwrap_or(defaults.messages),
            links: check.links.clone(),
        }
    }
}

impl Check {
    pub(crate) fn id(&self) -> &str {
        self.id.get_ref()
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = &str> {
        self.needs.iter().map(|need| need.get_ref().as_str())
    }

    pub(crate) fn findings_exit_codes(&self) -> Vec<i32> {
        self.findings_exit_codes.clone().unwrap_or_else(|| CheckRules::default().findings_exit_codes)
    }

    /// Whether an exit code can mean "problems found", which the gate may then let pass.
    pub(crate) fn may_exit_with_findings(&self) -> bool {
        self.format != Some(Reading::ExitCode) && !self.findings_exit_codes().is_empty()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.as_ref().map_or(DEFAULT_TIMEOUT, |timeout| timeout.0)
    }
}
