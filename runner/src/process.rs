//! A command and all that it starts, as one thing to wait for and to kill.

use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::process::{ChildStderr, ChildStdout, Command};

pub(crate) use platform::{ProcessGroup, killing_signal};

/// As in other CI systems, a script stops at the first command that fails.
pub(crate) fn shell(script: &str) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "/bin/sh" });
    #[cfg(windows)]
    command.args(["/D", "/S", "/C"]).raw_arg(format!("\"{script}\""));
    #[cfg(unix)]
    command.args(["-ec", script]);
    command
}

/// One word, whatever it holds.
pub(crate) fn quoted_for_sh(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(unix)]
mod platform {
    use std::os::unix::process::ExitStatusExt;
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::Child;

    use super::*;

    const GRACE: Duration = Duration::from_secs(3);

    /// Killed when dropped, and also when this process is: the group's leader is a shell that waits for its
    /// input to close, and then kills the group. While it lives, the group's id cannot be given to another.
    pub(crate) struct ProcessGroup {
        child: Child,
        _leader: Child,
        id: Pid,
    }

    impl ProcessGroup {
        /// `last_words` is a command to run if this process dies first.
        pub(crate) fn spawn(mut command: Command, input: Stdio, last_words: &[OsString]) -> io::Result<Self> {
            let mut leader = Command::new("/bin/sh");
            leader
                .args(["-c", "trap '' TERM INT HUP; read -r _; \"$@\"; kill -s KILL 0", "sh"])
                .args(last_words)
                .current_dir("/");
            if last_words.is_empty() {
                leader.env_clear();
            }
            let leader =
                leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
            let id = leader.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
            let child = command.stdin(input).process_group(id.as_raw_nonzero().get()).spawn()?;
            Ok(Self { child, _leader: leader, id })
        }

        pub(crate) fn take_output(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
            (self.child.stdout.take(), self.child.stderr.take())
        }

        pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.child.wait().await
        }

        #[cfg(target_os = "linux")]
        pub(crate) fn command_id(&self) -> Option<u32> {
            self.child.id()
        }

        /// Asks the command to end, gives it a moment, and kills the group.
        pub(crate) async fn terminate(mut self) {
            let _ = kill_process_group(self.id, Signal::TERM);
            let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        }
    }

    impl Drop for ProcessGroup {
        fn drop(&mut self) {
            let _ = kill_process_group(self.id, Signal::KILL);
            // The command may have left the group.
            let _ = self.child.start_kill();
        }
    }

    /// A shell reports a command that a signal killed as 128 plus the signal.
    pub(crate) fn killing_signal(status: ExitStatus) -> Option<i32> {
        status.signal().or(status.code().filter(|code| (129..160).contains(code)).map(|code| code - 128))
    }
}

#[cfg(windows)]
mod platform {
    use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

    use super::*;

    /// A job object, which Windows kills when its last handle closes.
    pub(crate) struct ProcessGroup(Box<dyn ChildWrapper>);

    impl ProcessGroup {
        pub(crate) fn spawn(mut command: Command, input: Stdio, _: &[OsString]) -> io::Result<Self> {
            command.stdin(input);
            CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self)
        }

        pub(crate) fn take_output(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
            (self.0.stdout().take(), self.0.stderr().take())
        }

        pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.0.inner_mut().wait().await
        }

        pub(crate) async fn terminate(mut self) {
            let _ = self.0.start_kill();
        }
    }

    pub(crate) fn killing_signal(_: ExitStatus) -> Option<i32> {
        None
    }
}
