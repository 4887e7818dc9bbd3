//! Rate limits for logins and sign-ups. After a few free attempts, the wait doubles with each further attempt.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use contextor_model::wording::counted;
use parking_lot::Mutex;

use crate::error::{ApiError, Result};

const MAX_WAIT: Duration = Duration::from_secs(300);
const FORGET_AFTER: Duration = Duration::from_secs(900);
const MAX_REMEMBERED: usize = 100_000;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Login(IpAddr, String),
    Client(IpAddr),
    /// A user name, from any address. The limit is high, since anybody can exhaust it and so lock the user out.
    Name(String),
    SignUp(IpAddr),
}

impl Subject {
    fn of_login(client: IpAddr, name: &str) -> [Subject; 3] {
        [Subject::Login(client, name.into()), Subject::Client(client), Subject::Name(name.into())]
    }

    fn free_tries(&self) -> u32 {
        match self {
            Subject::Login(..) => 5,
            Subject::Client(_) | Subject::SignUp(_) => 30,
            Subject::Name(_) => 100,
        }
    }
}

/// For each subject, the number of attempts and the time of the last.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<Subject, (u32, Instant)>>);

impl Throttle {
    /// The attempt counts as failed until [`Self::record_success`], so that concurrent attempts gain nothing.
    pub fn admit_login(&self, client: IpAddr, name: &str) -> Result {
        self.admit(&Subject::of_login(client, name), Instant::now())
    }

    pub fn admit_sign_up(&self, client: IpAddr) -> Result {
        self.admit(&[Subject::SignUp(client)], Instant::now())
    }

    pub fn record_success(&self, client: IpAddr, name: &str) {
        let ([own, others @ ..], mut tries) = (Subject::of_login(client, name), self.0.lock());
        tries.remove(&own);
        others
            .into_iter()
            .for_each(|it| _ = tries.entry(it).and_modify(|(count, _)| *count = count.saturating_sub(1)));
    }

    fn admit(&self, subjects: &[Subject], now: Instant) -> Result {
        let mut tries = self.0.lock();
        tries.retain(|_, (_, last)| now - *last < FORGET_AFTER);
        let wait_of = |subject: &Subject| {
            let (count, last) = tries.get(subject)?;
            let doublings = count.checked_sub(subject.free_tries())?.min(16);
            MAX_WAIT.min(Duration::from_secs(2 << doublings)).checked_sub(now - *last)
        };
        let wait =
            subjects.iter().filter_map(wait_of).max().or((tries.len() > MAX_REMEMBERED).then_some(MAX_WAIT));
        if let Some(wait) = wait {
            let help = format!("Wait for {}.", counted(wait.as_secs() + 1, "second"));
            return Err(
                ApiError::new(StatusCode::TOO_MANY_REQUESTS, "there have been too many tries").help(help)
            );
        }
        for subject in subjects {
            let (count, last) = tries.entry(subject.clone()).or_insert((0, now));
            (*count, *last) = (*count + 1, now);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_and_spare_other_clients() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let admits = |client: u8, seconds: u64| {
            let subjects = Subject::of_login([10, 0, 0, client].into(), "ada");
            throttle.admit(&subjects, start + Duration::from_secs(seconds)).is_ok()
        };
        assert!((0..5).all(|_| admits(1, 0)));
        assert_eq!(
            [1, 3, 6, 8, 15, 17].map(|seconds| admits(1, seconds)),
            [false, true, false, true, false, true]
        );
        assert!(admits(2, 17));
        assert!((0..5).all(|_| admits(1, 1000)));
    }
}
