//! Stopping on request.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use contextor_engine::StopHandle;

use crate::terminal::say;

/// As a shell reports an end by SIGINT.
const INTERRUPTED: i32 = 130;
/// `timeout` and its like signal a process and then its group. Signals this close are one request.
const ECHO: Duration = Duration::from_millis(250);

pub async fn stop_on_signal(signals: io::Result<Signals>, stop_handle: StopHandle) {
    requested(signals).await;
    say("Stopping: what was read is being written. Press Ctrl-C again to quit at once.");
    stop_handle.stop();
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

/// Ctrl-C, a service manager's request to end, and the loss of the terminal.
#[cfg(unix)]
pub struct Signals {
    signals: [tokio::signal::unix::Signal; 3],
    had_terminal: bool,
}

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let signals = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        Ok(Signals { signals, had_terminal: io::stderr().is_terminal() })
    }

    /// SIGHUP also comes from tools that rotate logs. It then needs no answer, since file sinks look for themselves
    /// whether their files have been moved.
    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.signals;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return,
                _ = terminate.recv() => return,
                _ = hangup.recv() => {}
            }
            if !io::stderr().is_terminal() && std::mem::take(&mut self.had_terminal) {
                return;
            }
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
