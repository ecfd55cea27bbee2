//! The real action.yml, under `act`, with no Docker.

use serde_json::json;

use crate::scope;
use crate::support::*;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Stands in for GitHub's cache service: one file for each key, in `$CACHE`.
fn cache_action(script: &str) -> String {
    json!({
        "inputs": {"path": {}, "key": {}}, "outputs": {"cache-hit": {"value": "${{ steps.cache.outputs.hit }}"}},
        "runs": {"using": "composite", "steps": [
            {"id": "cache", "shell": "bash", "run": script, "env": {"FILE": "${{ inputs.path }}", "ENTRY": "${{ inputs.key }}"}},
        ]},
    })
    .to_string()
}

struct Act<'a> {
    world: &'a World,
    folder: Folder,
}

impl<'a> Act<'a> {
    fn new(world: &'a World) -> Self {
        let folder = Folder::new();
        folder.write(
            "cache-action/restore/action.yml",
            cache_action(r#"if cp "$CACHE/$ENTRY" "$FILE"; then echo hit=true >> "$GITHUB_OUTPUT"; fi"#),
        );
        folder
            .write("cache-action/save/action.yml", cache_action(r#"cp "$FILE" "$CACHE/$ENTRY""#))
            .write("cache/none", "")
            .write("checkpost/none", "");
        let parts =
            ["action.yml", "action", "Cargo.toml", "Cargo.lock", "crates", "release", "runner", "src", "LICENSE"];
        run(command("cp").arg("-R").args(parts).arg(folder.path("checkpost")).current_dir(PROJECT)).exits(0);
        Self { world, folder }
    }

    fn run(&self, job: &WorkflowJob<'_>, inputs: serde_json::Value) -> Done {
        let step = json!({"id": "checkpost", "uses": "OWNER/checkpost@main", "with": inputs});
        let show = json!({"if": "always()", "run": "echo outputs: $OUTPUTS", "env": {"OUTPUTS": "${{ toJSON(steps.checkpost.outputs) }}"}});
        // act's own stand-in for actions/checkout leaves `.git` out.
        let steps = json!([{"run": format!("cp -R {}. .", job.checkout.text_path(""))}, step, show]);
        let check = json!({"runs-on": "ubuntu-latest", "strategy": {"matrix": {"os": ["linux"]}}, "steps": steps});
        self.folder
            .write("workflow.yml", json!({"on": ["push", "pull_request"], "jobs": {"check": check}}).to_string());

        let (variables, path) = (&job.variables, |name| self.folder.text_path(name));
        let cache = "actions/cache@5a3ec84eff668545956fd18022155c47e93e2684";
        let mut act = command("act");
        act.current_dir(job.checkout.path("")).args([
            &variables["GITHUB_EVENT_NAME"],
            "-e",
            &variables["GITHUB_EVENT_PATH"],
        ]);
        act.args([
            "-W",
            &path("workflow.yml"),
            "-P",
            "ubuntu-latest=-self-hosted",
            "--action-offline-mode",
            "--no-cache-server",
        ]);
        act.args([
            "--container-daemon-socket",
            "-",
            "--cache-server-addr",
            "127.0.0.1",
            "--artifact-server-addr",
            "127.0.0.1",
        ]);
        act.args(["--local-repository", &format!("OWNER/checkpost@main={}", path("checkpost"))]);
        act.args(["--local-repository", &format!("{cache}={}", path("cache-action"))]);
        act.args([
            "-s",
            &format!("GITHUB_TOKEN={}", variables["GITHUB_TOKEN"]),
            "--env",
            &format!("CACHE={}", path("cache")),
        ]);
        let passed = variables.iter().filter(|(name, _)| {
            name.ends_with("_URL") || name.starts_with("ACTIONS_") || **name == "GITHUB_REPOSITORY"
        });
        act.args(passed.map(|(name, value)| format!("--env={name}={value}")));
        act.envs([("ACT_DISABLE_VERSION_CHECK", "1"), ("DOCKER_HOST", &format!("unix://{}", path("none.sock")))]);
        act.envs(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"].map(|name| (name, path("act"))));
        run(act.env("PATH", format!("{}:{}", path("bin"), std::env::var("PATH").unwrap())))
    }

    fn pin_release(&self, archive: &[u8], checksum_of: &[u8]) {
        let name = format!("checkpost-linux-{}.tar.gz", if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" });
        self.folder.write(&format!("archives/{name}"), checksum_of);
        run(command("python3").args(["checkpost/release/pin.py", "v9", "archives"]).current_dir(self.folder.path("")))
            .exits(0);
        self.world
            .github
            .state()
            .downloads
            .insert(format!("/OWNER/checkpost/releases/download/v9/{name}"), archive.into());
    }
}

#[test]
fn with_no_server_it_annotates_comments_and_keeps_its_inputs_from_the_shell() {
    if !has_tool("act --version") {
        return;
    }
    let world = World::empty(false);
    let directory = "my $(exit 9) `dir`";
    world.origin.write(&format!("{directory}/lint report.txt"), "a.py:3:1: error: undefined [F821]\n").commit();
    world.origin.git(&["branch", "topic"]);
    world.origin.commit();
    let job = world.pull_request_job(&world.github.pull_request(&world.origin, 1)).with_write_access();
    let inputs = json!({"binary": RUNNER, "directory": directory, "reports": "lint report.txt\n\n", "comment": true});
    let annotation = format!("::error title=lines%3A F821,file={directory}/a.py,line=3,col=1::undefined");
    Act::new(&world)
        .run(&job, inputs)
        .exits(1)
        .says(&annotation)
        .says(r#""decision": "fail""#)
        .says("Checkpost: failed");
    assert!(world.github.state().comments[0]["body"].as_str().unwrap().contains("(os=linux)"));
}

#[test]
fn a_push_and_then_a_pull_request_show_what_is_new_and_fixed() {
    if !has_tool("act --version") {
        return;
    }
    let world = World::start(&[]);
    let (act, inputs) = (Act::new(&world), json!({"binary": RUNNER, "server": world.url}));
    scope::configure(&world.origin, "new");
    world.origin.write("src/kept.txt", "BAD kept\n").write("src/fixed.txt", "BAD one\nBAD two\n").commit();
    act.run(&world.push_job().with_oidc(), inputs.clone()).says(r#""errors": "3""#).says("Uploaded: ");

    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    world.origin.write("src/fixed.txt", "").write("src/kept.txt", "BAD new\nBAD kept\n").commit();
    let pull = world.github.pull_request(&world.origin, 1);
    let done = act
        .run(&world.pull_request_job(&pull).with_oidc(), inputs)
        .exits(1)
        .says(r#""new": "1""#)
        .says(r#""fixed": "2""#);
    assert_eq!(done.says("one (new),file=src/kept.txt,line=1").stdout.matches("::error title").count(), 1);
    let run = world.admin(&["run", "list"])[0].take();
    assert_eq!([&run["ref"], &run["commit"], &run["suite"]], ["refs/pull/1/merge", &pull.merge, "check (os=linux)"]);
}

#[test]
fn a_release_is_used_only_with_its_checksum_and_its_sources_and_a_build_is_cached() {
    if !has_tool("act --version && curl --version") {
        return;
    }
    let world = World::empty(false);
    world.origin.configure("true", "format = 'exit-code'").commit();
    let (act, job) = (Act::new(&world), world.push_job());
    // A real build takes minutes, so this cargo hands over the binary under test.
    let launcher = |origin: &str| format!("#!/bin/sh\necho from {origin}; exec {RUNNER} \"$@\"\n");
    let cargo = format!(
        "#!/bin/bash\necho \"cargo $*\"; mkdir -p \"${{!#}}/release\"; cp {} \"${{!#}}/release/checkpost\"\n",
        act.folder.text_path("built")
    );
    act.folder
        .write("checkpost-release/checkpost", launcher("the release"))
        .write("built", launcher("a build"))
        .write("bin/cargo", cargo);
    let pack = "chmod +x built bin/cargo checkpost-release/checkpost; touch checkpost-release/checkpost-server
        checkpost/release/package.sh checkpost-release any packed";
    run(command("sh").args(["-ec", pack]).current_dir(act.folder.path(""))).exits(0);
    let archive = std::fs::read(act.folder.path("packed/checkpost-any.tar.gz")).unwrap();

    act.pin_release(&archive, b"another archive");
    assert!(!act.run(&job, json!({})).exits(1).says("does not have the checksum").stdout.contains("from the release"));
    act.pin_release(&archive, &archive);
    act.run(&job, json!({})).exits(0).says("from the release");
    act.folder.write("checkpost/src/later.rs", "// A change since the release.");
    act.run(&job, json!({})).exits(0).says("cargo build --locked --no-default-features").says("from a build");
    assert!(!act.run(&job, json!({})).exits(0).says("from a build").stdout.contains("cargo build"));
}
