//! Accepts connections, within limits that bound what slow and silent clients can hold.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::store::SHEDDABLE;

/// Also how long an idle connection is kept: longer than between two heartbeats.
const LONGEST_HEAD: Duration = Duration::from_secs(20);
/// For a client that has stopped reading its answer.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Also the most that a request's line and headers may have.
const BUFFER_BYTES: usize = 32 * 1024;

pub(crate) async fn accept(
    mut listener: TcpListener,
    router: Router,
    most: NonZeroU32,
    tasks: TaskTracker,
    stopping: CancellationToken,
) {
    // The usual soft limit is 1,024 files.
    let _ = rlimit::increase_nofile_limit(u64::from(most.get()) + 1024);
    let (places, mut settings) = (Arc::new(Semaphore::new(most.get() as usize)), http1::Builder::new());
    settings.timer(TokioTimer::new()).header_read_timeout(LONGEST_HEAD).max_buf_size(BUFFER_BYTES);
    while let Some((stream, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
            turn_away(stream).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(LONGEST_STALL));
        let connection =
            settings.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router.clone()));
        let stopping = stopping.clone();
        tasks.spawn(SHEDDABLE.scope((), async move {
            let (mut connection, _place) = (std::pin::pin!(connection), place);
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }));
    }
}

/// A new socket's buffer has room for this, so nothing waits for the client.
async fn turn_away(mut stream: TcpStream) {
    let answer =
        b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    let _ = stream.write_all(answer).await;
    let _ = stream.shutdown().await;
}
