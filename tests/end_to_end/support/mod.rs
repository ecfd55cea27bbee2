pub(crate) mod browser;
pub(crate) mod chaos;
pub(crate) mod database;
pub(crate) mod description;
mod folder;
pub(crate) mod github;
pub(crate) mod podman;
pub(crate) mod proxy;
mod raw_runner;
pub(crate) mod s3;
mod stored;
mod visitor;
mod workflow_job;
mod world;

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub(crate) use folder::{Folder, sarif};
pub(crate) use raw_runner::{RawRunner, Reply, finding, passing_result, result_with};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
pub(crate) use visitor::Visitor;
pub(crate) use workflow_job::WorkflowJob;
pub(crate) use world::{INSTALLATION, REPOSITORY, World};

pub(crate) const DAY: u64 = 86_400;
pub(crate) const RUNNER: &str = env!("CARGO_BIN_EXE_checkpost");
pub(crate) const SERVER: &str = env!("CARGO_BIN_EXE_checkpost-server");

/// With none of the caller's settings, secrets, proxies or git configuration.
pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "TMPDIR", "GOROOT", "NODE_PATH"];
    command.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&name.as_str()))).stdin(Stdio::null());
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1"), ("LANG", "C.UTF-8")]);
    command
}

#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Done {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Done { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Done {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// Waits for something that another process does.
#[track_caller]
pub(crate) fn until<T>(what: &str, mut happened: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = happened() {
            return value;
        }
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether a test's requirement is met. If it is not, the test says that it was left out, or in CI fails.
pub(crate) fn available(what: &str, is_there: bool) -> bool {
    assert!(is_there || std::env::var_os("CI").is_none(), "CI must have {what}");
    if !is_there {
        // Past the harness's capture, so that it is seen.
        let line = format!("left out, for want of {what}: {}\n", std::thread::current().name().unwrap());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    is_there
}

pub(crate) fn has_tool(probe: &str) -> bool {
    available(&format!("`{probe}`"), run(command("sh").args(["-c", probe])).code == 0)
}

/// A process that is killed with its test. Its output goes to a file.
pub(crate) struct Background {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Background {
    pub(crate) fn start(command: &mut Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        Self { child: command.stdout(output()).stderr(output()).spawn().unwrap(), log }
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The rest of the first whole line that has `words`.
    #[track_caller]
    pub(crate) fn says(&mut self, words: &str) -> String {
        until(words, || {
            let ended = self.child.try_wait().unwrap();
            let rest = self.log().split_once(words).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(rest.is_some() || ended.is_none(), "it ended without saying {words:?}:\n{}", self.log());
            rest
        })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        until("the process to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- a background process said:\n{}", self.log());
        }
    }
}

/// The command line of each process on the machine.
pub(crate) fn all_arguments() -> String {
    String::from_utf8_lossy(&command("ps").args(["-eww", "-o", "args="]).output().unwrap().stdout).into()
}

/// A zombie that nobody has collected yet is gone too.
#[track_caller]
pub(crate) fn wait_until_gone(pid: &str) {
    until("a process to be gone", || {
        let state = run(command("ps").args(["-o", "stat=", "-p", pid.trim()])).stdout;
        (state.trim().is_empty() || state.trim().starts_with('Z')).then_some(())
    });
}
