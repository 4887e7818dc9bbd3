//! Stopping on request.

use std::io;
use std::time::{Duration, Instant};

use contextor_engine::Stopper;

use crate::terminal::say;

/// As a shell reports an end by SIGINT.
const INTERRUPTED: i32 = 130;
/// `timeout` and its like signal a process and then its group. Signals this close are one request.
const ECHO: Duration = Duration::from_millis(250);

pub async fn stop_on_signal(signals: io::Result<Signals>, stopper: Stopper) {
    requested(signals).await;
    say("Stopping: what was read is being written. Press Ctrl-C again to quit at once.");
    stopper.stop();
}

/// Resolves at the first signal. A later one ends the process.
pub async fn requested(signals: io::Result<Signals>) {
    let Ok(mut signals) = signals else { return std::future::pending().await };
    signals.next().await;
    tokio::spawn(async move {
        let began = Instant::now();
        while began.elapsed() < ECHO {
            signals.next().await;
        }
        std::process::exit(INTERRUPTED)
    });
}

/// Ctrl-C, and a service manager's request to end.
#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Signals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Signals)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
