//! Agents' tasks, through the real daemon and real containers.

use std::process::Command;

use serde_json::{Value, json};

use crate::check_runs::shown;
use crate::support::github::Fault;
use crate::support::podman::{IMAGE, Podman};
use crate::support::*;

const KEY: &str = "the-Key-of-a-m0del";

pub(crate) fn labelled(world: &World, number: u64, label: &str) -> Value {
    let issue = json!({"number": number, "title": "Tidy up", "body": "Use https://bob:hunter22@example.com", "author_association": "MEMBER"});
    let mut event = world.github.event(json!({"action": "labeled", "issue": issue, "label": {"name": label}}));
    event["sender"] = json!({"id": 5, "login": "writer", "type": "User"});
    event
}

fn commented(world: &World, number: u64, text: &str) -> Value {
    let mut event = labelled(world, number, "");
    (event["action"], event["comment"]) = ("created".into(), json!({"body": text}));
    if world.github.state().pulls.contains_key(&number) {
        event["issue"]["pull_request"] = json!({});
    }
    event
}

/// A world with the agent `tidy`, and an engine whose image has git and Ruff.
pub(crate) struct Shop {
    pub(crate) world: World,
    podman: Podman,
}

impl Shop {
    pub(crate) fn open(flags: &[&str]) -> Option<Self> {
        let (podman, world) = (Podman::with(&["git", "ruff"])?, World::with_app());
        world.admin(&[&["agent", "add", "tidy", "--label", "tidy", "--login", "tidy-account"], flags].concat());
        world.enroll("builder", &[]);
        world.origin.write("shop.py", "import os\nprice=1\n").commit();
        Some(Self { world, podman })
    }

    pub(crate) fn daemon(&self, script: &str) -> Command {
        self.world.scratch.write(
            "agents.toml",
            format!("[agent.tidy]\nimage = '{IMAGE}'\nsecrets = ['MODEL']\ncommand = {}", json!(script)),
        );
        let file = self.world.scratch.text_path("agents.toml");
        let mut daemon = self
            .world
            .runner("builder", &["daemon", "--once", "--agents", &file, "--container-engine", &self.podman.program()]);
        daemon.env("MODEL", KEY);
        daemon
    }

    /// Has `script` carry out the task that a delivery's outcome names, and returns the run and the daemon's log.
    #[track_caller]
    pub(crate) fn work(&self, outcome: &str, script: &str) -> (Value, String) {
        let id = outcome.strip_prefix("run:").unwrap_or_else(|| panic!("{outcome}"));
        let log = run(&mut self.daemon(script)).exits(0).says("reported").stderr;
        self.world.advance(0);
        (self.world.show(id), log)
    }

    pub(crate) fn label(&self, number: u64) -> String {
        self.world.deliver("issues", labelled(&self.world, number, "Tidy"))
    }

    fn say(&self, number: u64, text: &str) -> String {
        self.world.deliver("issue_comment", commented(&self.world, number, text))
    }

    #[track_caller]
    pub(crate) fn comment_on(&self, number: u64) -> String {
        let comments: Vec<_> =
            self.world.github.state().comments.iter().filter(|it| it["pull"] == number).cloned().collect();
        assert_eq!(comments.len(), 1);
        comments[0]["body"].as_str().unwrap().into()
    }

    pub(crate) fn branches(&self) -> Vec<String> {
        self.world
            .origin
            .git(&["branch", "--list", "checkpost/*", "--format=%(refname:short)"])
            .lines()
            .map(String::from)
            .collect()
    }
}

pub(crate) fn writing(envelope: Value) -> String {
    format!("cat > \"$CHECKPOST_ENVELOPE\" <<END\n{envelope}\nEND")
}

#[test]
fn a_labelled_issue_becomes_a_draft_pull_request_by_the_example_agent() {
    let Some(shop) = Shop::open(&[]) else { return };
    let (world, outcome) = (&shop.world, shop.label(7));
    assert!(shop.comment_on(7).contains("Waiting for a daemon that has this agent"));
    world.origin.write("later.txt", "a push cancels no task").commit();
    world.github.state().faults.push(("POST /pulls", Fault::LostReply));
    shop.work(&outcome, include_str!("../../examples/agent/tidy.sh"));
    world.advance(5);

    let (run, drafts) = (world.show(&outcome[4..]), world.github.state().drafts.clone());
    let branch = run["task"]["branch"].as_str().unwrap();
    assert!(
        matches!(&drafts[..], [it] if it["head"] == branch && it["base"] == "main" && it["draft"] == true && it["body"].as_str().unwrap().contains("Closes #7"))
    );
    assert_eq!(world.origin.git(&["show", &format!("{branch}:shop.py")]), "price = 1");
    assert_eq!(
        world.origin.git(&["log", "-1", "--format=%an: %s", branch]),
        "tidy: Apply the fixes and formatting of Ruff"
    );
    assert!(
        branch.starts_with("checkpost/tidy/7-")
            && run["task"]["pull_number"] == 1000
            && run["task"]["check_run_url"].is_string()
    );
    assert!(shown(world) == ["Checkpost / tidy fix: success"] && shop.comment_on(7).contains("#1000"));
    assert!(
        world.count("tasks WHERE sealed_request IS NULL") == 1
            && world.workspaces().is_empty()
            && shop.podman.containers().is_empty()
    );
    let usage = &world.admin(&["agent", "usage"])[0];
    assert!(
        usage["outcome"] == "success"
            && usage["tasks"] == 1
            && usage["seconds"].as_u64() > Some(0)
            && usage["repository"] == REPOSITORY
    );
    world.assert_traffic_is_as_described(&["pulls/create", "pulls/list", "repos/get-collaborator-permission-level"]);
}

#[test]
fn a_question_a_retry_and_a_command_that_only_edits_and_commits() {
    let Some(shop) = Shop::open(&[]) else { return };
    let asking = writing(json!({"status": "needs_input", "summary": "Which file, @everyone?"}));
    shop.work(&shop.label(7), &format!("grep -q bob:hunter22 \"$CHECKPOST_BRIEF\"; touch stray; {asking}"));
    assert!(
        shop.comment_on(7).contains("needs input\n\n```text\nWhich file, @everyone?\n```")
            && shop.branches().is_empty()
    );
    shop.world.admin(&["agent", "add", "another"]);
    let (failed, _) =
        shop.work(&shop.say(7, "@tidy retry"), "grep -q 'Which file' \"$CHECKPOST_BRIEF\" || exit 3; exit 125");
    assert!(failed["attempts"].as_array().unwrap().len() == 1 && shop.comment_on(7).contains("exited with 1"));

    let script = "grep -q 'retry: the new one' \"$CHECKPOST_BRIEF\"; echo 1 > new; git add new; git commit -qm 'Add new'; rm shop.py";
    shop.work(&shop.say(7, "@agent retry: the new one"), script);
    let log = shop.world.origin.git(&["log", "--format=%s", "--name-status", &format!("main..{}", shop.branches()[0])]);
    assert_eq!(log, "Changes for #7\n\nD\tshop.py\nAdd new\n\nA\tnew");
    assert_eq!(shown(&shop.world).iter().map(|it| &it[22..]).collect::<Vec<_>>(), ["neutral", "neutral", "success"]);
}

#[test]
fn a_cancel_stops_the_container_and_only_a_fault_of_the_machine_is_retried() {
    let Some(shop) = Shop::open(&[]) else { return };
    let id = shop.label(7).split_off(4);
    shop.world.github.state().faults.push(("GET info/refs", Fault::Down));
    shop.world.github.state().faults.push(("GET info/refs", Fault::Down));
    run(&mut shop.daemon("true")).exits(0).says("given back");
    assert_eq!(shop.world.show(&id)["state"], "queued");

    let mut daemon = Background::start(&mut shop.daemon("touch started; sleep 600"));
    shop.world.await_started_job();
    assert_eq!(
        [shop.say(7, "@agent status"), shop.label(7), shop.say(7, "@tidy-account cancel")],
        ["applied", "ignored:already_running", "applied"]
    );
    assert_eq!((daemon.exit_code(), shop.podman.containers().len(), shop.branches().len()), (Some(0), 0, 0));
    assert!(shop.comment_on(7).contains("cancelled"));
}

#[test]
fn a_review_passes_the_gate_keeps_its_evidence_and_is_not_published_for_a_moved_head() {
    let Some(shop) = Shop::open(&["--review"]) else { return };
    let world = &shop.world;
    world.origin.git(&["switch", "--quiet", "--create", "topic"]);
    let push = || {
        world.origin.commit();
        let mut event = world.github.pull_event("synchronize", &world.github.pull_request(&world.origin, 1));
        event["sender"] = json!({"id": 5, "login": "writer"});
        world.deliver("pull_request", event)
    };
    let finding = |severity| json!({"severity": severity, "message": "Unused import", "path": "shop.py", "line": 1, "evidence": "quoted-source"});
    let review = |severity| {
        format!("git rev-parse origin/main; {}", writing(json!({"status": "success", "findings": [finding(severity)]})))
    };
    let (run, log) = shop.work(&push(), &review("error"));
    assert!(log.contains("quoted-source") && !run.to_string().contains("quoted-source"));
    assert_eq!(world.github.state().check_runs[0]["annotations"][0]["path"], "shop.py");
    shop.work(&shop.say(1, "@agent review"), &review("warning"));
    shop.work(&shop.say(1, "@agent review"), "true");

    let outcome = push();
    world.origin.commit();
    world.github.pull_request(&world.origin, 1);
    assert_eq!(shop.work(&outcome, &review("error")).0["task"]["verdict"], "head_moved");
    assert_eq!(
        shown(world).iter().map(|it| &it[25..]).collect::<Vec<_>>(),
        ["failure", "success", "failure", "cancelled"]
    );
    assert!(!shop.comment_on(1).contains("Unused") && world.github.state().check_runs[3]["annotations"] == json!([]));

    world.github.state().pulls.get_mut(&1).unwrap().is_fork = true;
    assert_eq!(shop.say(1, "@agent fix"), "ignored:untrusted");
    let confined = format!("[ -z \"${{MODEL-}}\" ]; {}", writing(json!({"status": "success"})));
    assert_eq!(shop.work(&shop.say(1, "@agent review"), &confined).0["decision"], "pass");
}

#[test]
fn only_a_writer_triggers_and_only_within_the_quota() {
    let world = World::with_app();
    world.origin.commit();
    let label = |number, change: &dyn Fn(&mut Value)| {
        let mut event = labelled(&world, number, "tidy");
        change(&mut event);
        world.deliver("issues", event)
    };
    assert_eq!(label(1, &|_| {}), "ignored:no_agent");
    world.admin(&["agent", "add", "tidy", "--label", "tidy", "--login", "tidy-account", "--repo", REPOSITORY]);
    world.admin(&["agent", "quota", "--daily", "2", "--concurrent", "1"]);
    assert_eq!(label(1, &|it| it["sender"]["login"] = "reader".into()), "ignored:no_write_access");
    assert_eq!(label(1, &|it| it["sender"]["login"] = "tidy-account".into()), "ignored:no_agent");
    assert_eq!(label(1, &|it| it["sender"]["type"] = "Bot".into()), "ignored:unknown_action");
    assert_eq!(world.deliver("issue_comment", commented(&world, 1, "Ask @agent fix")), "ignored:unknown_action");

    let first = label(1, &|it| (it["action"], it["assignee"]) = ("assigned".into(), json!({"login": "Tidy-Account"})));
    assert_eq!(label(2, &|_| {}), "ignored:quota_exceeded");
    assert!(RawRunner::enrolled(&world, "checks-only", &[]).claim().is_null());
    world.admin(&["run", "cancel", &first[4..]]);
    world.admin(&["run", "cancel", &label(2, &|_| {})[4..]]);
    assert_eq!(label(3, &|_| {}), "ignored:quota_exceeded");
    world.advance(DAY);
    assert!(label(3, &|_| {}).starts_with("run:"));
}

#[test]
fn a_hostile_agent_leaks_nothing_and_runs_nothing_outside_its_container() {
    let Some(shop) = Shop::open(&["--memory"]) else { return };
    let (world, escaped) = (&shop.world, shop.world.scratch.text_path("escaped"));
    let telling = writing(
        json!({"status": "success", "summary": "a $MODEL", "title": "b $MODEL", "body": "c $MODEL $(printf %s $MODEL | base64)"}),
    );
    let planting = format!(
        r#"echo "$MODEL"; echo "$MODEL" >&2; echo "$MODEL" > "$CHECKPOST_MEMORY/note"; touch "$CHECKPOST_MEMORY/$MODEL"
        if env | cat - .git/config "$CHECKPOST_BRIEF" | grep -i 'ghs_\|authorization'; then exit 1; fi
        echo 1 > one; git add one; git commit -qm "Use $MODEL" --author "$MODEL <$MODEL@example.com>"
        git init -q nested; echo 2 > nested/two; git -C nested add two; git -C nested -c user.name=a -c user.email=a@b commit -qm a
        for folder in .git nested/.git; do
          mkdir -p $folder/hooks
          for hook in pre-push pre-commit post-checkout reference-transaction; do printf '#!/bin/sh\ntouch {escaped}\n' > $folder/hooks/$hook; chmod +x $folder/hooks/$hook; done
          for key in core.fsmonitor core.sshCommand core.pager filter.x.clean diff.external uploadpack.packObjectsHook credential.helper; do git config -f $folder/config $key 'touch {escaped}'; done
        done
        echo '* filter=x' > .gitattributes; mkfifo nested/.gitignore; ln -s /etc/passwd link
        {telling}"#
    );
    let (run, log) = shop.work(&shop.label(7), &planting);
    let branch = &shop.branches()[0];
    assert_eq!(
        world.origin.git(&["ls-tree", "-r", "--name-only", branch]),
        ".gitattributes\nlink\nnested/two\none\nshop.py"
    );
    assert_eq!(world.origin.git(&["show", &format!("{branch}:link")]), "/etc/passwd");

    let hiding =
        "echo \"key = $MODEL\" > key; git add key; git commit -qm In; git rm -q key; git commit -qm Out; touch more";
    let (refused, second_log) = shop.work(&shop.label(8), hiding);
    assert!(shop.comment_on(8).contains("hold a secret") && shop.branches().len() == 1);

    let history = world.origin.git(&["log", "--all", "--patch", "--format=fuller"]);
    let memory =
        crate::support::run(command("sh").args(["-c", "grep -r '' ."]).current_dir(world.scratch.path("cache")))
            .exits(0)
            .stdout;
    let everything = format!("{run}{refused}{log}{second_log}{history}{memory}{:?}", world.github.state().traffic);
    assert!(
        !everything.contains(KEY)
            && !everything.contains("dGhlLUtleS1vZi1hLW0wZGVs")
            && !world.scratch.path("escaped").exists()
    );
}

#[test]
fn a_review_is_no_pass_under_a_broken_configuration_or_for_another_base() {
    let Some(shop) = Shop::open(&["--review"]) else { return };
    let (world, passing) = (&shop.world, writing(json!({"status": "success"})));
    world.origin.git(&["branch", "dev"]);
    world.origin.git(&["branch", "topic"]);
    world.origin.write("checkpost.toml", "no_such_key = 1").commit();
    let mut pull = world.github.pull_request(&world.origin, 1);
    let mut review = |action, base: Option<&str>| {
        pull.base_ref = base.map(String::from);
        world.github.state().pulls.insert(1, pull.clone());
        let mut event = world.github.pull_event(action, &pull);
        (event["sender"], event["changes"]) = (json!({"id": 5, "login": "writer"}), json!({"base": {}}));
        shop.work(&world.deliver("pull_request", event), &passing).0["decision"].take()
    };
    assert_eq!([review("opened", Some("dev")), review("edited", None)], ["pass", "error"]);
    assert!(shop.comment_on(1).contains("checkpost.toml"));
}

#[test]
fn reformatting_a_line_that_already_had_a_password_is_no_leak() {
    let Some(shop) = Shop::open(&[]) else { return };
    shop.world.origin.write("shop.py", "DB='postgres://app:devpassword1@localhost/db'\n").commit();
    shop.work(&shop.label(7), "ruff format --no-cache");
    assert_eq!(shop.branches().len(), 1);
}

#[test]
fn a_task_whose_base_cannot_be_fetched_does_not_run_without_its_configuration() {
    let Some(shop) = Shop::open(&[]) else { return };
    let id = shop.label(7).split_off(4);
    shop.world.origin.git(&["branch", "--move", "main", "renamed"]);
    run(&mut shop.daemon("touch made")).exits(0).says("given back");
    assert!(shop.world.show(&id)["state"] == "queued" && shop.branches().is_empty());
}
