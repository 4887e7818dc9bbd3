//! Tells work that waits for the brokers that it is no longer wanted.

use std::time::{Duration, Instant};

use contextor_model::connector::Error;
use tokio::sync::watch;

use crate::kafka::contact::{Contact, Trouble};
use crate::net::Backoff;

/// Once called, it has the moment at which even a last commit is given up.
#[derive(Clone, Default)]
pub struct Recall(watch::Sender<Option<Instant>>);

impl Recall {
    pub fn call(&self, grace: Duration) {
        let deadline = Instant::now() + grace;
        self.0.send_modify(|known| *known = Some(known.map_or(deadline, |known| known.min(deadline))));
    }

    pub fn is_called(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn is_overdue(&self) -> bool {
        self.0.borrow().is_some_and(|deadline| deadline <= Instant::now())
    }

    pub async fn called(&self) {
        self.0.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Returns early if it is called.
    pub fn sleep(&self, length: Duration) {
        let began = Instant::now();
        while !self.is_called() && began.elapsed() < length {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Tries for as long as the trouble may pass.
    pub(super) fn persist<T>(
        &self,
        contact: &mut Contact,
        mut attempt: impl FnMut(Duration) -> Result<T, Trouble>,
    ) -> Result<T, Error> {
        let mut backoff = Backoff::default();
        loop {
            match attempt(contact.patience) {
                Ok(value) => return Ok(value),
                Err(_) if self.is_called() => return Err(contact.refused("it was stopped while it waited")),
                Err(trouble) => contact.suffer(trouble)?,
            }
            self.sleep(backoff.next_pause().min(Duration::from_secs(1)));
        }
    }
}
