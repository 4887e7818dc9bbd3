//! Cancellation for threads that block on the brokers.

use std::time::{Duration, Instant};

use contextor_connectors::Backoff;
use contextor_connectors::kafka::client::{ClientError, ConnectionMonitor};
use contextor_model::connector::Error;
use tokio::sync::watch;

/// Asks work to stop. After cancellation, holds the deadline for the final commit.
#[derive(Clone, Default)]
pub struct CancellationToken(watch::Sender<Option<Instant>>);

impl CancellationToken {
    /// Allows `grace` for a final commit. A second call can only bring the deadline forward.
    pub fn cancel(&self, grace: Duration) {
        let deadline = Instant::now() + grace;
        self.0.send_modify(|known| *known = Some(known.map_or(deadline, |known| known.min(deadline))));
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn is_overdue(&self) -> bool {
        self.0.borrow().is_some_and(|deadline| deadline <= Instant::now())
    }

    pub async fn cancelled(&self) {
        self.0.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Blocks for `length`, or until cancellation.
    pub fn sleep(&self, length: Duration) {
        let began = Instant::now();
        while !self.is_cancelled() && began.elapsed() < length {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Repeats a request until it succeeds, fails for good or is cancelled. `attempt` gets the timeout to use.
    pub(crate) fn retry<T>(
        &self,
        monitor: &mut ConnectionMonitor,
        mut attempt: impl FnMut(Duration) -> Result<T, ClientError>,
    ) -> Result<T, Error> {
        let mut backoff = Backoff::default();
        loop {
            match attempt(monitor.timeout) {
                Ok(value) => return Ok(value),
                Err(_) if self.is_cancelled() => {
                    return Err(monitor.refused("it was stopped while it waited"));
                }
                Err(error) => monitor.report(error)?,
            }
            self.sleep(backoff.next_pause().min(Duration::from_secs(1)));
        }
    }
}
