//! Runs an agent's command. What it prints is a transcript, and is thrown away.

use std::io;
use std::path::Path;

use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Agent;
use crate::isolation::Cell;

/// Podman's and Docker's own failure.
const ENGINE_FAILED: i32 = 125;

fn discard(pipe: Option<impl AsyncRead + Unpin + Send + 'static>) -> AbortOnDropHandle<Option<u64>> {
    AbortOnDropHandle::new(tokio::spawn(async move { tokio::io::copy(&mut pipe?, &mut tokio::io::sink()).await.ok() }))
}

/// How the agent failed, if it did. Its container is gone when this has succeeded.
pub(super) async fn run(
    agent: &Agent,
    cell: &Cell,
    folder: &Path,
    cancelled: &CancellationToken,
) -> io::Result<Option<String>> {
    // So that the agent's own code cannot pass for the engine's.
    let script = format!("trap '[ $? != {ENGINE_FAILED} ] || exit 1' EXIT\n{}", agent.command);
    let mut group = cell.start(&script, folder)?;
    let (stdout, stderr) = group.take_output();
    let _draining = (discard(stdout), discard(stderr));
    let ended = cancelled.run_until_cancelled(tokio::time::timeout(agent.timeout, group.wait())).await;
    cell.stop(group).await?;
    Ok(match ended.ok_or(io::ErrorKind::Interrupted)? {
        Err(_) => Some(format!("it ran out of its {}", humantime::format_duration(agent.timeout))),
        Ok(status) => match status?.code() {
            Some(0) => None,
            Some(ENGINE_FAILED) | None => return Err(io::Error::other("the container engine failed")),
            Some(code) => Some(format!("its command exited with {code}")),
        },
    })
}
