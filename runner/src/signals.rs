use std::io;

/// SIGTERM and Ctrl-C.
pub struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    streams: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak),
}

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { streams: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?] })
    }

    #[cfg(windows)]
    pub fn listen() -> io::Result<Self> {
        Ok(Self { streams: (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?) })
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        let [one, other] = &mut self.streams;
        #[cfg(windows)]
        let (one, other) = &mut self.streams;
        tokio::select! {
            _ = one.recv() => {}
            _ = other.recv() => {}
        }
    }
}
