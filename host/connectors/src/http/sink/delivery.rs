//! Sends a row again and again, until the server takes it or the fault is known to be the row's.
//!
//! An answer such as 403, 404 or 500 may be about one row or about all of them. The row is at fault only if the server
//! takes another request between two of the row's failures. To find out, a later row is sent ahead of its turn.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use contextor_model::connector::{Connection, Error, Link, Lookahead, WriterContext};
use contextor_model::wording::counted;
use reqwest::Method;
use tokio::time::{Instant, sleep_until, timeout_at};
use url::Url;

use super::Webhook;
use super::caller::{Call, Caller, Setback, Symptom};
use super::reply::Answer;
use crate::net::Backoff;

/// A shorter outage never changes the order of the requests.
const LONGEST_WAIT_IN_ORDER: Duration = Duration::from_secs(10);
/// Later rows are tried for one part in so many of a pause, and at least one is. Should the server recover just then, the
/// row that it takes has overtaken others.
const PAUSE_PER_PROBING: u32 = 50;
/// So many rows at the end of the input may all have URLs that do not exist.
const MOST_MISSING_LAST_ROWS: usize = 16;
/// Some servers answer 400 to every request once a key has expired.
const MOST_BAD_REQUESTS_IN_A_ROW: u32 = 100;
/// How long a run waits, once its input has ended, for a server that has taken rows before.
const TIMEOUTS_AT_THE_END: u32 = 10;

pub enum Outcome {
    Answered(Answer),
    Refused(String),
}

pub struct Delivery {
    webhook: Arc<Webhook>,
    caller: Caller,
    link: Link,
    lookahead: Lookahead,
    /// The run can be repeated, so it may as well fail as wait for a server that has never taken a row.
    is_repeatable: bool,
    /// How many rows came in earlier writes. Rows are numbered on from there.
    pub rows_before: usize,
    evidence: Mutex<Evidence>,
    /// Held by the row that is trying later ones.
    probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Evidence {
    /// In this run or an earlier one.
    has_succeeded: bool,
    /// When the latest request that the server took was sent.
    last_success: Option<Instant>,
    /// Answers of 400 since then.
    bad_requests: u32,
    /// A request that can be made again without effect.
    last_get: Option<Call>,
    /// These have been some row's own fault.
    faults_of_rows: BTreeSet<Symptom>,
    /// The rows that were sent ahead and are done with, and when each of the others first failed.
    settled: BTreeMap<usize, Outcome>,
    failed: BTreeMap<usize, Instant>,
}

/// A row that has failed for an unclear reason.
struct Doubt {
    since: Instant,
    failures: u32,
    /// The next of the later rows to try, how many before it are still to be delivered, and their URLs.
    cursor: usize,
    others: usize,
    urls: HashSet<Url>,
}

enum Probe {
    Accepted,
    Undecided,
    /// The input has ended, and the server takes none of the so many other rows that are left.
    Exhausted(usize),
}

impl Doubt {
    fn since(since: Instant) -> Self {
        Doubt { since, failures: 0, cursor: 0, others: 0, urls: HashSet::new() }
    }
}

impl Delivery {
    pub fn new(webhook: Arc<Webhook>, opening: WriterContext) -> Result<Self, Error> {
        let WriterContext { link, lookahead, offset, may_overwrite: is_repeatable, .. } = opening;
        let caller = Caller::new(&webhook.target.endpoint, webhook.timeout, webhook.secrets.clone())?;
        let has_succeeded = offset.map_or(Ok(false), |offset| offset.read())?;
        let (evidence, probing) =
            (Mutex::new(Evidence { has_succeeded, ..Evidence::default() }), Default::default());
        Ok(Delivery { webhook, caller, link, lookahead, is_repeatable, rows_before: 0, evidence, probing })
    }

    fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_ever_succeeded(&self) -> bool {
        self.evidence().has_succeeded
    }

    /// For the row at this index in a write of so many `rows`.
    pub async fn deliver(
        &self,
        call: Result<Call, String>,
        index: usize,
        rows: usize,
    ) -> Result<Outcome, Error> {
        let number = self.rows_before + index;
        let mut doubt = self.evidence().failed.remove(&number).map(Doubt::since);
        let settled = self.evidence().settled.remove(&number);
        let call = match (settled, call) {
            (Some(outcome), _) => return Ok(outcome),
            (None, Err(reason)) => return Ok(Outcome::Refused(reason)),
            (None, Ok(call)) => call,
        };
        if self.link.state() == Connection::Unneeded {
            self.link.connecting();
        }
        let mut backoff = Backoff::default();
        let outcome = loop {
            let last_success = self.evidence().last_success;
            let (setback, reason) = match self.attempt(&call).await {
                Ok(answer) => break Outcome::Answered(answer),
                Err(failure) => failure,
            };
            let mut next_try = Instant::now() + backoff.next_pause();
            match setback {
                _ if self.shuts_out_every_row(&setback) => return Err(self.failure(&reason)),
                Setback::Refusal => break Outcome::Refused(reason),
                Setback::Outage(asked) => (doubt, next_try) = (None, next_try.max(Instant::now() + asked)),
                Setback::Distrust => doubt = None,
                Setback::Unclear(Symptom::Status(401)) if !self.webhook.has_fields_in_request() => {
                    doubt = None
                }
                Setback::Unclear(symptom) => {
                    let doubt = doubt.get_or_insert_with(|| Doubt::since(Instant::now()));
                    doubt.failures += 1;
                    let is_lasting = matches!(symptom, Symptom::Status(..500));
                    if is_lasting || doubt.failures >= self.webhook.attempts {
                        let tries = counted(doubt.failures.into(), "attempt");
                        let refused = || {
                            Outcome::Refused(if is_lasting {
                                reason.clone()
                            } else {
                                format!("after {tries}, {reason}")
                            })
                        };
                        if last_success > Some(doubt.since) {
                            self.evidence().faults_of_rows.insert(symptom);
                            break refused();
                        }
                        match self.probe(&call, doubt, symptom, rows, next_try).await {
                            Probe::Accepted => continue,
                            Probe::Exhausted(others) if self.is_bad_last_row(doubt, symptom, others) => {
                                break refused();
                            }
                            probe if self.has_waited_enough(doubt, &probe) => {
                                return Err(self.failure(&reason));
                            }
                            Probe::Exhausted(_) | Probe::Undecided => {}
                        }
                    }
                }
            }
            self.link.down(&self.caller.origin, reason);
            sleep_until(next_try).await;
        };
        self.link.up(format_args!("is sending to {}", self.caller.origin));
        Ok(outcome)
    }

    async fn attempt(&self, call: &Call) -> Result<Answer, (Setback, String)> {
        let sent = Instant::now();
        let outcome = self.caller.attempt(call).await;
        let mut evidence = self.evidence();
        let answer = outcome.map_err(|(setback, reason)| match setback {
            Setback::Unclear(Symptom::Status(400)) if evidence.bad_requests < MOST_BAD_REQUESTS_IN_A_ROW => {
                evidence.bad_requests += 1;
                (Setback::Refusal, reason)
            }
            other => (other, reason),
        })?;
        evidence.bad_requests = 0;
        (evidence.has_succeeded, evidence.last_success) = (true, evidence.last_success.max(Some(sent)));
        evidence.last_get = (call.method == Method::GET).then(|| call.clone());
        Ok(answer)
    }

    /// Credentials that have never worked are more likely mistyped than revoked, and then the run should fail at once.
    fn shuts_out_every_row(&self, setback: &Setback) -> bool {
        let is_about_access = match setback {
            Setback::Distrust | Setback::Unclear(Symptom::Status(401)) => true,
            Setback::Unclear(Symptom::Status(403)) => !self.webhook.target.rest.has_fields(),
            _ => false,
        };
        is_about_access && !self.has_ever_succeeded()
    }

    fn failure(&self, reason: &str) -> Error {
        Error::Refused(format!("cannot use {}: {reason}", self.caller.origin))
    }

    /// For when the input has ended, so that no row will come that could show who is at fault.
    fn is_bad_last_row(&self, doubt: &Doubt, symptom: Symptom, others: usize) -> bool {
        let evidence = self.evidence();
        let is_missing =
            matches!(symptom, Symptom::Status(404 | 410)) && self.webhook.target.rest.has_fields();
        let is_likely = match is_missing {
            true => evidence.has_succeeded && others < MOST_MISSING_LAST_ROWS,
            false => evidence.faults_of_rows.contains(&symptom) && others == 0,
        };
        is_likely && doubt.since.elapsed() >= self.webhook.timeout
    }

    fn has_waited_enough(&self, doubt: &Doubt, probe: &Probe) -> bool {
        let timeouts = match (self.has_ever_succeeded(), probe) {
            (false, _) if self.is_repeatable => 2,
            (_, Probe::Exhausted(_)) => TIMEOUTS_AT_THE_END,
            _ => return false,
        };
        doubt.since.elapsed() >= self.webhook.timeout.saturating_mul(timeouts)
    }

    /// Looks for a request that the server takes. It waits for later rows until the `deadline`.
    async fn probe(
        &self,
        call: &Call,
        doubt: &mut Doubt,
        symptom: Symptom,
        rows: usize,
        deadline: Instant,
    ) -> Probe {
        let _probing = self.probing.lock().await;
        let (last_success, last_get) = {
            let evidence = self.evidence();
            (evidence.last_success, evidence.last_get.clone())
        };
        if last_success > Some(doubt.since) {
            return Probe::Accepted;
        }
        if let Some(get) = last_get
            && self.attempt(&get).await.is_ok()
        {
            return Probe::Accepted;
        }
        let is_familiar = self.evidence().faults_of_rows.contains(&symptom);
        if !is_familiar && doubt.since.elapsed() < LONGEST_WAIT_IN_ORDER.min(self.webhook.timeout) {
            return Probe::Undecided;
        }
        let have_own_urls = self.webhook.target.rest.has_fields();
        // Where this answer has been a row's fault before, a run of such rows is more likely than an outage.
        let pause = deadline.saturating_duration_since(Instant::now());
        let until = if is_familiar { deadline } else { Instant::now() + pause / PAUSE_PER_PROBING };
        let mut has_probed = false;
        while !has_probed || Instant::now() < until {
            let index = rows + doubt.cursor;
            let later = match timeout_at(deadline, self.lookahead.row(index)).await {
                Ok(Some(later)) => later,
                end => {
                    let others = doubt.others;
                    *doubt = Doubt { failures: doubt.failures, ..Doubt::since(doubt.since) };
                    return if end.is_ok() { Probe::Exhausted(others) } else { Probe::Undecided };
                }
            };
            doubt.cursor += 1;
            let number = self.rows_before + index;
            let Some(Ok(later)) = self.webhook.calls(&later).pop() else { continue };
            if self.evidence().settled.contains_key(&number) {
                continue;
            }
            // The rows for one URL stay in order.
            let is_next_for_url =
                !have_own_urls || later.url != call.url && doubt.urls.insert(later.url.clone());
            if is_next_for_url {
                has_probed = true;
                if self.send_ahead(number, &later).await {
                    return Probe::Accepted;
                }
            }
            doubt.others += 1;
        }
        Probe::Undecided
    }

    /// True if the server took it.
    async fn send_ahead(&self, number: usize, call: &Call) -> bool {
        let outcome = self.attempt(call).await;
        let (mut evidence, is_accepted) = (self.evidence(), outcome.is_ok());
        match outcome {
            Ok(answer) => _ = evidence.settled.insert(number, Outcome::Answered(answer)),
            Err((Setback::Refusal, reason)) => _ = evidence.settled.insert(number, Outcome::Refused(reason)),
            Err((Setback::Unclear(_), _)) => _ = evidence.failed.entry(number).or_insert_with(Instant::now),
            Err((Setback::Outage(_) | Setback::Distrust, _)) => {}
        }
        is_accepted
    }
}
