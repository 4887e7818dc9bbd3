//! Limits and re-authenticates the long-lived responses: taps, queries and sweeps.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::App;
use super::auth::Caller;
use crate::error::{ApiError, Result};
use crate::store::User;

const MAX_PER_USER: usize = 32;

/// How often an idle stream checks that its client is still connected and still authorized.
pub const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The number of open streams, by user id.
#[derive(Default)]
pub struct OpenCounts(Mutex<HashMap<i64, usize>>);

pub struct OpenStream {
    pub app: Arc<App>,
    caller: Caller,
}

impl OpenStream {
    pub fn admit(app: &Arc<App>, caller: Caller) -> Result<Self> {
        let mut counts = app.streams.0.lock();
        let count = counts.entry(caller.user.id).or_default();
        if *count >= MAX_PER_USER {
            let error = format_args!("a user may have {MAX_PER_USER} taps, queries and sweeps open");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, error));
        }
        *count += 1;
        Ok(OpenStream { app: app.clone(), caller })
    }

    /// Authenticates the caller again, and returns the user with their current role.
    pub fn user(&self) -> Result<User> {
        let bearer = self.app.accounts.authenticate(&self.caller.token)?;
        Ok(bearer.ok_or_else(|| ApiError::forbidden("the token or session is over"))?.0)
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.app.streams.0.lock().entry(self.caller.user.id).and_modify(|count| *count -= 1);
    }
}
