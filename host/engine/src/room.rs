//! A full disk is waited out, since whatever waits behind it is still safe where it came from.

use std::io::{self, ErrorKind};
use std::time::Duration;

pub const RETRY: Duration = Duration::from_millis(250);

/// One wait for room. It tells the user of its beginning.
#[derive(Default)]
pub struct NoRoom {
    has_said_so: bool,
}

impl NoRoom {
    /// Whether trying again may help.
    pub fn explains(&mut self, error: &io::Error, what: &str) -> bool {
        let is_full = matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
        );
        if is_full && !std::mem::replace(&mut self.has_said_so, true) {
            tracing::warn!("There is no room for {what}, so the run waits; nothing is lost: {error}");
        }
        is_full
    }
}
