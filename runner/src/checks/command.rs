//! Runs one check's command, and keeps its output in files that have no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use checkpost_findings::{Ending, LocalText, limits};
use checkpost_redact::{Redactor, looks_secret};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use crate::config::Check;
use crate::isolation::Cell;
use crate::process::{self, ProcessGroup};

/// The job's own credentials, and the files through which text would get past the redactor and act on the job.
const WITHHELD: &[&str] = &[
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_RUNTIME_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];
/// A process that left the group may hold the pipes open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Ran {
    pub(super) ending: Ending,
    /// Standard output and standard error, if the command started.
    pub(super) output: Option<[File; 2]>,
}

pub(super) async fn run(check: &Check, folder: &Path, cell: Option<&Cell>, cancelled: &CancellationToken) -> Ran {
    match supervise(check, folder, cell, cancelled).await {
        Ok((ending, output)) => Ran { ending, output: Some(output) },
        Err(error) => Ran { ending: Ending::NotStarted(error.to_string()), output: None },
    }
}

/// With this process's environment, less its credentials, unless the check's `pass_env` names them.
fn start_here(check: &Check, script: &str, folder: &Path) -> io::Result<ProcessGroup> {
    let mut command = process::shell(script);
    command.current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::piped());
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_ours = |name: &str| WITHHELD.contains(&name) || (name.starts_with("CHECKPOST_") && looks_secret(name));
    for name in names.filter(|name| is_ours(name) && !check.pass_env.contains(name)) {
        command.env_remove(name);
    }
    ProcessGroup::spawn(command, Stdio::null(), &[])
}

async fn supervise(
    check: &Check,
    folder: &Path,
    cell: Option<&Cell>,
    cancelled: &CancellationToken,
) -> io::Result<(Ending, [File; 2])> {
    let [mut stdout_file, mut stderr_file] = [tempfile::tempfile()?, tempfile::tempfile()?];
    let (script, timeout) = (super::script::guarded(check), check.timeout());
    if cfg!(windows) && script.trim().contains('\n') {
        return Err(io::Error::other("cmd would run only its first line: put the commands into a script file"));
    } else if cfg!(windows) && check.may_exit_with_findings() && script.contains("&&") {
        return Err(io::Error::other("findings before its `&&` would leave the rest unchecked: make each a check"));
    }
    let mut group = cell.map_or_else(|| start_here(check, &script, folder), |cell| cell.start(&script, folder))?;
    let (stdout, stderr) = group.take_output();
    let ended = CancellationToken::new();
    let waiting = async {
        let ending = tokio::select! {
            status = group.wait() => status.map(|status| match process::killing_signal(status) {
                Some(signal) => Ending::Signalled(signal),
                None => Ending::Exited(status.code().unwrap_or(-1)),
            }),
            () = tokio::time::sleep(timeout) => Ok(Ending::TimedOut(timeout)),
            () = cancelled.cancelled() => Ok(Ending::Cancelled),
        };
        let stopped = match cell {
            Some(cell) => cell.stop(group).await,
            None => {
                group.terminate().await;
                Ok(())
            }
        };
        ended.cancel();
        stopped.and(ending)
    };
    // A full disk must not cut short the stopping of the command.
    let (ending, out, err) =
        tokio::join!(waiting, spool(stdout, &mut stdout_file, &ended), spool(stderr, &mut stderr_file, &ended));
    Ok((out.and(err).and(ending)?, [stdout_file, stderr_file]))
}

async fn spool(pipe: Option<impl AsyncRead + Unpin>, file: &mut File, ended: &CancellationToken) -> io::Result<()> {
    // One byte past the limit is enough for the reader to refuse it.
    let Some(mut pipe) = pipe.map(|pipe| pipe.take(limits::REPORT_BYTES + 1)) else { return Ok(()) };
    let mut buffer = vec![0; 64 * 1024];
    let mut given_up = std::pin::pin!(async {
        ended.cancelled().await;
        tokio::time::sleep(LAST_OUTPUT_WAIT).await;
    });
    loop {
        tokio::select! {
            read = pipe.read(&mut buffer) => match read? {
                0 => return Ok(()),
                length => file.write_all(&buffer[..length])?,
            },
            () = &mut given_up => return Ok(()),
        }
    }
}

impl Ran {
    /// The last lines of each stream. Much more is redacted than is kept, so that no secret is cut in two.
    pub(super) fn output_end(&mut self, redactor: &Redactor) -> String {
        const REDACTED_BYTES: u64 = 128 * 1024;
        const LINES: usize = 12;
        const LONGEST_LINE: usize = 300;
        let mut kept = Vec::new();
        for file in self.output.iter_mut().flatten() {
            let mut end = Vec::new();
            let start = file.metadata().map_or(0, |it| it.len().saturating_sub(REDACTED_BYTES));
            let _ = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut end));
            let text = LocalText::new(redactor, &String::from_utf8_lossy(&end));
            let lines: Vec<_> = text.lines().skip((start > 0).into()).collect();
            let last = &lines[lines.len().saturating_sub(LINES)..];
            kept.extend(last.iter().map(|line| line[..line.floor_char_boundary(LONGEST_LINE)].to_owned()));
        }
        kept.join("\n")
    }
}
