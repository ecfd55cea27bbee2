//! How to run each tool that `init` knows, with the exit codes that it really has.

use std::collections::BTreeSet;
use std::fmt;

use super::survey::{Survey, is_installed, split};
use crate::checks::SCRATCH_FOLDER;

#[derive(Default)]
pub(super) struct Recipe {
    pub(super) id: String,
    dir: String,
    run: String,
    report: Option<String>,
    format: Option<&'static str>,
    /// Empty for the default.
    findings_exit_codes: &'static [i32],
    needs: Option<String>,
}

impl Recipe {
    /// A check in a subfolder is named for it too.
    fn new(tool: &str, dir: &str, run: &str) -> Self {
        let name = if dir.is_empty() { tool.to_owned() } else { format!("{tool}-{dir}") };
        let id = name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' }).take(60).collect();
        Self { id, dir: dir.to_owned(), run: run.to_owned(), ..Self::default() }
    }

    /// `{}` in the command stands for the report's path.
    fn writing(self, extension: &str) -> Self {
        let report = format!("{SCRATCH_FOLDER}/{}.{extension}", self.id);
        Self { run: self.run.replacen("{}", &report, 1), report: Some(report), ..self }
    }

    fn printing(self, format: &'static str) -> Self {
        Self { format: Some(format), ..self }
    }

    fn exiting(self, findings_exit_codes: &'static [i32]) -> Self {
        Self { findings_exit_codes, ..self }
    }

    pub(super) fn program(&self) -> &str {
        self.run.split(' ').find(|word| !word.contains('=')).unwrap_or_default()
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = [
            ("id", Some(self.id.as_str().into())),
            ("dir", Some(self.dir.as_str()).filter(|dir| !dir.is_empty()).map(Into::into)),
            ("run", Some(self.run.as_str().into())),
            ("reports", self.report.as_deref().map(|report| vec![report].into())),
            ("format", self.format.map(Into::into)),
            (
                "findings_exit_codes",
                Some(self.findings_exit_codes.to_vec()).filter(|it| !it.is_empty()).map(Into::into),
            ),
            ("needs", self.needs.as_deref().map(|need| vec![need].into())),
        ];
        writeln!(formatter, "[[check]]")?;
        let mut given = lines.into_iter().filter_map(|(key, value): (_, Option<toml::Value>)| Some((key, value?)));
        given.try_for_each(|(key, value)| writeln!(formatter, "{key} = {value}"))
    }
}

pub(super) fn for_project(survey: &Survey) -> Vec<Recipe> {
    let mut python_projects = survey.projects(&["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"]);
    if python_projects.is_empty() && survey.files("", ".py").next().is_some() && is_installed("ruff") {
        python_projects.push("");
    }
    let mut recipes: Vec<_> = (survey.projects(&["Cargo.toml"]).into_iter().flat_map(|dir| rust(survey, dir)))
        .chain(python_projects.into_iter().flat_map(|dir| python(survey, dir)))
        .chain(survey.projects(&["package.json"]).into_iter().flat_map(|dir| javascript(survey, dir)))
        .chain(survey.projects(&["go.mod"]).into_iter().flat_map(|dir| go(survey, dir)))
        .chain(kicad(survey))
        .collect();
    // A stray script is no reason to make another kind of project install ShellCheck.
    if recipes.is_empty() || is_installed("shellcheck") {
        recipes.extend(shell(survey));
    }
    let mut taken = BTreeSet::new();
    for (number, recipe) in recipes.iter_mut().enumerate().filter(|(_, recipe)| !taken.insert(recipe.id.clone())) {
        recipe.id = format!("{}-{number}", recipe.id);
    }
    recipes
}

fn rust(survey: &Survey, dir: &str) -> Vec<Recipe> {
    // Many crates' benchmarks build only on the nightly compiler.
    let needs_nightly =
        survey.files(dir, ".rs").any(|file| file.contains("benches/") && survey.text("", file).contains("#![feature("));
    let targets = if needs_nightly { "--tests" } else { "--all-targets" };
    let clippy = Recipe::new("clippy", dir, &format!("cargo clippy --workspace {targets} --message-format=json"))
        .exiting(&[101]);
    let has_tests =
        survey.files(dir, ".rs").any(|file| ["test]", "/// ```"].iter().any(|it| survey.text("", file).contains(it)));
    // After clippy, which reports what does not compile.
    let tests = Recipe::new("cargo-test", dir, "cargo test --workspace --no-fail-fast").exiting(&[101]);
    let tests = has_tests.then(|| Recipe { needs: Some(clippy.id.clone()), ..tests });
    [clippy].into_iter().chain(tests).collect()
}

fn python(survey: &Survey, dir: &str) -> Vec<Recipe> {
    let settings = ["pyproject.toml", "setup.cfg", "tox.ini"].map(|name| survey.text(dir, name)).concat();
    let configures = |tool: &str| {
        let sections = [format!("[tool.{tool}"), format!("[{tool}]")];
        sections.iter().any(|it| settings.contains(it))
            || survey.has(dir, &format!("{tool}."))
            || survey.has(dir, &format!(".{tool}"))
    };
    let lint = match configures("flake8") && !configures("ruff") {
        true => Recipe::new("flake8", dir, "flake8").printing("lines"),
        false => Recipe::new("ruff", dir, "ruff check --output-format sarif ."),
    };
    let mypy = configures("mypy").then(|| Recipe::new("mypy", dir, "mypy .").printing("lines"));
    let has_tests =
        survey.files(dir, ".py").any(|file| split(file).1.starts_with("test_") || file.ends_with("_test.py"));
    // Unlike `pytest`, this finds the project's own modules when it is not installed.
    let python = if cfg!(windows) { "python" } else { "python3" };
    let pytest =
        has_tests.then(|| Recipe::new("pytest", dir, &format!("{python} -m pytest --junitxml={{}}")).writing("xml"));
    [lint].into_iter().chain(mypy).chain(pytest).collect()
}

fn javascript(survey: &Survey, dir: &str) -> Vec<Recipe> {
    let package: serde_json::Value = serde_json::from_str(&survey.text(dir, "package.json")).unwrap_or_default();
    let uses = |name: &str| ["dependencies", "devDependencies"].iter().any(|kind| package[kind][name].is_string());
    let npx = |tool: &str, arguments: &str| Recipe::new(tool, dir, &format!("npx --no-install {tool} {arguments}"));
    let has_eslint =
        survey.has(dir, "eslint.config.") || survey.has(dir, ".eslintrc") || package["eslintConfig"].is_object();
    let eslint = has_eslint.then(|| npx("eslint", "--format json ."));
    let tsc = survey
        .has(dir, "tsconfig.json")
        .then(|| npx("tsc", "--noEmit --pretty false").printing("lines").exiting(&[1, 2]));
    let script = package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    let tests = if uses("vitest") {
        Some(npx("vitest", "run --reporter=junit --outputFile={}").writing("xml"))
    } else if uses("jest") && uses("jest-junit") && !cfg!(windows) {
        let run = "JEST_JUNIT_OUTPUT_FILE={} JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true npx --no-install jest --ci --reporters=jest-junit";
        Some(Recipe::new("jest", dir, run).writing("xml"))
    } else if let Some(arguments) =
        script.and_then(|it| it.strip_prefix("mocha")).filter(|it| !it.contains(['&', '|', ';']))
    {
        // Mocha exits with the number of failures, and that is a failure even outside the list.
        Some(npx("mocha", format!("{arguments} --reporter xunit --reporter-option output={{}}").trim()).writing("xml"))
    } else if let Some(arguments) =
        script.and_then(|it| it.strip_prefix("node --test")).filter(|it| !it.contains(['&', '|', ';', '-']))
    {
        Some(Recipe::new("node-test", dir, &format!("node --test --test-reporter=tap{arguments}")))
    } else {
        script.map(|_| Recipe::new("npm-test", dir, "npm test").printing("exit-code"))
    };
    eslint.into_iter().chain(tsc).chain(tests).collect()
}

fn go(survey: &Survey, dir: &str) -> Vec<Recipe> {
    let tests = survey.files(dir, "_test.go").next().map(|_| Recipe::new("go-test", dir, "go test -json ./..."));
    // `go vet` prints some of the compiler's errors just as its own findings, which a scope can leave out.
    let build =
        Recipe::new("go-build", dir, &format!("go build -o {} ./...", if cfg!(windows) { "NUL" } else { "/dev/null" }))
            .printing("exit-code");
    [build, Recipe::new("go-vet", dir, "go vet ./...").printing("lines")].into_iter().chain(tests).collect()
}

fn shell(survey: &Survey) -> Option<Recipe> {
    let folders: BTreeSet<_> = survey.files("", ".sh").map(|file| split(file).0).collect();
    let globs: Vec<_> = match cfg!(windows) {
        // `cmd` expands no glob.
        true => survey.files("", ".sh").map(|file| quoted(&format!("./{file}"))).collect(),
        false => {
            folders.iter().map(|it| format!("{}/*.sh", quoted(&format!("./{it}")).trim_end_matches('/'))).collect()
        }
    };
    (!globs.is_empty())
        .then(|| Recipe::new("shellcheck", "", &format!("shellcheck --format=checkstyle {}", globs.join(" "))))
}

fn kicad(survey: &Survey) -> impl Iterator<Item = Recipe> {
    survey.files("", ".kicad_pro").flat_map(move |project| {
        let (dir, name) = split(project.trim_end_matches(".kicad_pro"));
        [("drc", "pcb"), ("erc", "sch")].into_iter().filter_map(move |(rules, kind)| {
            let design = format!("{name}.kicad_{kind}");
            let run =
                format!("kicad-cli {kind} {rules} --format json --output {{}} {}", quoted(&format!("./{design}")));
            let recipe = Recipe { dir: dir.to_owned(), ..Recipe::new(rules, name, &run) };
            survey.has(dir, &design).then(|| recipe.writing("json"))
        })
    })
}

/// One word for the shell.
fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./_-".contains(&byte));
    match is_plain {
        true => word.to_owned(),
        // No name on Windows has a double quote.
        false if cfg!(windows) => format!("\"{word}\""),
        false => crate::process::quoted_for_sh(word),
    }
}
