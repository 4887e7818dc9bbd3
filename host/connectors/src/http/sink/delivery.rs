//! Retries a row's request until the server accepts it or the fault is known to be the row's.
//!
//! A status such as 403, 404 or 500 may be about one row or about all rows. The row is at fault only if the server
//! accepts another request between two of the row's failures. To find out, a later row is sent early, as a probe.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::{Connection, Error, Link, Lookahead, WriterContext};
use contextor_model::wording::counted;
use parking_lot::{Mutex, MutexGuard};
use reqwest::Method;
use tokio::time::{Instant, sleep_until, timeout_at};
use url::Url;

use super::Webhook;
use super::client::{AmbiguousFailure, HttpRequest, RequestFailure, WebhookClient};
use super::reply::HttpResponse;
use crate::net::Backoff;

/// A shorter outage never changes the order of the requests.
const MAX_WAIT_IN_ORDER: Duration = Duration::from_secs(10);
/// Probing takes at most this fraction of a pause (1/50), though at least one probe is sent. It is kept short because
/// a probe that the server accepts on recovering has overtaken other rows.
const PAUSE_PER_PROBING: u32 = 50;
/// At the end of the input, up to this many rows may all be refused for URLs that do not exist.
const MAX_MISSING_LAST_ROWS: usize = 16;
/// Some servers answer 400 to every request once a key has expired.
const MAX_BAD_REQUESTS_IN_A_ROW: u32 = 100;
/// Once the input has ended, a run waits this many timeouts for a server that has accepted rows before.
const TIMEOUTS_AT_THE_END: u32 = 10;

pub enum RowOutcome {
    Accepted(HttpResponse),
    Refused(String),
}

pub struct RowDelivery {
    webhook: Arc<Webhook>,
    client: WebhookClient,
    link: Link,
    lookahead: Lookahead,
    /// The run can be repeated, so it may as well fail as wait for a server that has never accepted a row.
    is_repeatable: bool,
    /// How many rows came in earlier writes. Row numbers continue from there.
    pub rows_before: usize,
    observations: Mutex<Observations>,
    /// Held by the one row that is sending probes.
    probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Observations {
    /// Whether the server has accepted a request, in this run or an earlier one.
    has_succeeded: bool,
    /// When the latest accepted request was sent.
    last_success: Option<Instant>,
    /// How many responses since then had the status 400.
    bad_requests: u32,
    /// The latest accepted request, if it was a GET. Repeating it has no effect, so it makes a harmless probe.
    last_get: Option<HttpRequest>,
    /// The failures that have proved to be some row's own fault.
    faults_of_rows: BTreeSet<AmbiguousFailure>,
    /// The outcomes of the rows that were sent early, by row number.
    settled: BTreeMap<usize, RowOutcome>,
    /// When each row that was sent early and is still undecided first failed.
    failed: BTreeMap<usize, Instant>,
}

/// A row whose request has failed ambiguously.
struct FailingRow {
    since: Instant,
    failures: u32,
    /// The next row to probe with, counted from the end of the current write.
    cursor: usize,
    /// How many of the rows before `cursor` are still undelivered.
    others: usize,
    /// The URLs that have been probed.
    urls: HashSet<Url>,
}

enum ProbeResult {
    Accepted,
    Undecided,
    /// The input has ended, and the server accepts none of the remaining rows. Holds their number.
    Exhausted(usize),
}

impl FailingRow {
    fn since(since: Instant) -> Self {
        FailingRow { since, failures: 0, cursor: 0, others: 0, urls: HashSet::new() }
    }
}

impl RowDelivery {
    pub fn new(webhook: Arc<Webhook>, context: WriterContext) -> Result<Self, Error> {
        let WriterContext { link, lookahead, offset, may_overwrite: is_repeatable, .. } = context;
        let client = WebhookClient::new(&webhook.target.endpoint, webhook.timeout, webhook.secrets.clone())?;
        let has_succeeded = offset.map_or(Ok(false), |offset| offset.read())?;
        let (observations, probing) =
            (Mutex::new(Observations { has_succeeded, ..Observations::default() }), Default::default());
        Ok(RowDelivery {
            webhook,
            client,
            link,
            lookahead,
            is_repeatable,
            rows_before: 0,
            observations,
            probing,
        })
    }

    fn observations(&self) -> MutexGuard<'_, Observations> {
        self.observations.lock()
    }

    pub fn has_ever_succeeded(&self) -> bool {
        self.observations().has_succeeded
    }

    /// Delivers the row at `index` in a write of `rows` rows.
    pub async fn deliver(
        &self,
        request: Result<HttpRequest, String>,
        index: usize,
        rows: usize,
    ) -> Result<RowOutcome, Error> {
        let number = self.rows_before + index;
        let mut failing = self.observations().failed.remove(&number).map(FailingRow::since);
        let settled = self.observations().settled.remove(&number);
        let request = match (settled, request) {
            (Some(outcome), _) => return Ok(outcome),
            (None, Err(reason)) => return Ok(RowOutcome::Refused(reason)),
            (None, Ok(request)) => request,
        };
        if self.link.state() == Connection::Unneeded {
            self.link.connecting();
        }
        let mut backoff = Backoff::default();
        let outcome = loop {
            let last_success = self.observations().last_success;
            let (failure, reason) = match self.attempt(&request).await {
                Ok(response) => break RowOutcome::Accepted(response),
                Err(failure) => failure,
            };
            let mut next_try = Instant::now() + backoff.next_pause();
            match failure {
                _ if self.shuts_out_every_row(&failure) => return Err(self.fatal_error(&reason)),
                RequestFailure::Refusal => break RowOutcome::Refused(reason),
                RequestFailure::Outage(asked) => {
                    (failing, next_try) = (None, next_try.max(Instant::now() + asked))
                }
                RequestFailure::TlsRejected => failing = None,
                RequestFailure::Ambiguous(AmbiguousFailure::Status(401))
                    if !self.webhook.has_fields_in_request() =>
                {
                    failing = None
                }
                RequestFailure::Ambiguous(ambiguous) => {
                    let failing = failing.get_or_insert_with(|| FailingRow::since(Instant::now()));
                    failing.failures += 1;
                    let is_permanent = matches!(ambiguous, AmbiguousFailure::Status(..500));
                    if is_permanent || failing.failures >= self.webhook.attempts {
                        let tries = counted(failing.failures.into(), "attempt");
                        let refused = || {
                            RowOutcome::Refused(if is_permanent {
                                reason.clone()
                            } else {
                                format!("after {tries}, {reason}")
                            })
                        };
                        if last_success > Some(failing.since) {
                            self.observations().faults_of_rows.insert(ambiguous);
                            break refused();
                        }
                        match self.probe(&request, failing, ambiguous, rows, next_try).await {
                            ProbeResult::Accepted => continue,
                            ProbeResult::Exhausted(others)
                                if self.is_bad_last_row(failing, ambiguous, others) =>
                            {
                                break refused();
                            }
                            probe if self.has_waited_enough(failing, &probe) => {
                                return Err(self.fatal_error(&reason));
                            }
                            ProbeResult::Exhausted(_) | ProbeResult::Undecided => {}
                        }
                    }
                }
            }
            self.link.down(&self.client.origin, reason);
            sleep_until(next_try).await;
        };
        self.link.up(format_args!("is sending to {}", self.client.origin));
        Ok(outcome)
    }

    async fn attempt(&self, request: &HttpRequest) -> Result<HttpResponse, (RequestFailure, String)> {
        let sent = Instant::now();
        let outcome = self.client.attempt(request).await;
        let mut observations = self.observations();
        let response = outcome.map_err(|(failure, reason)| match failure {
            RequestFailure::Ambiguous(AmbiguousFailure::Status(400))
                if observations.bad_requests < MAX_BAD_REQUESTS_IN_A_ROW =>
            {
                observations.bad_requests += 1;
                (RequestFailure::Refusal, reason)
            }
            other => (other, reason),
        })?;
        observations.bad_requests = 0;
        (observations.has_succeeded, observations.last_success) =
            (true, observations.last_success.max(Some(sent)));
        observations.last_get = (request.method == Method::GET).then(|| request.clone());
        Ok(response)
    }

    /// Whether the run should fail at once. Credentials that have never worked are more likely mistyped than revoked.
    fn shuts_out_every_row(&self, failure: &RequestFailure) -> bool {
        let is_about_access = match failure {
            RequestFailure::TlsRejected | RequestFailure::Ambiguous(AmbiguousFailure::Status(401)) => true,
            RequestFailure::Ambiguous(AmbiguousFailure::Status(403)) => {
                !self.webhook.target.rest.has_fields()
            }
            _ => false,
        };
        is_about_access && !self.has_ever_succeeded()
    }

    fn fatal_error(&self, reason: &str) -> Error {
        Error::Refused(format!("cannot use {}: {reason}", self.client.origin))
    }

    /// Whether to blame the row although the input has ended, and no later row can show who is at fault.
    fn is_bad_last_row(&self, failing: &FailingRow, ambiguous: AmbiguousFailure, others: usize) -> bool {
        let observations = self.observations();
        let is_missing =
            matches!(ambiguous, AmbiguousFailure::Status(404 | 410)) && self.webhook.target.rest.has_fields();
        let is_likely = match is_missing {
            true => observations.has_succeeded && others < MAX_MISSING_LAST_ROWS,
            false => observations.faults_of_rows.contains(&ambiguous) && others == 0,
        };
        is_likely && failing.since.elapsed() >= self.webhook.timeout
    }

    fn has_waited_enough(&self, failing: &FailingRow, probe: &ProbeResult) -> bool {
        let timeouts = match (self.has_ever_succeeded(), probe) {
            (false, _) if self.is_repeatable => 2,
            (_, ProbeResult::Exhausted(_)) => TIMEOUTS_AT_THE_END,
            _ => return false,
        };
        failing.since.elapsed() >= self.webhook.timeout.saturating_mul(timeouts)
    }

    /// Looks for a request that the server accepts. Waits for later rows until the `deadline`.
    async fn probe(
        &self,
        request: &HttpRequest,
        failing: &mut FailingRow,
        ambiguous: AmbiguousFailure,
        rows: usize,
        deadline: Instant,
    ) -> ProbeResult {
        let _probing = self.probing.lock().await;
        let (last_success, last_get) = {
            let observations = self.observations();
            (observations.last_success, observations.last_get.clone())
        };
        if last_success > Some(failing.since) {
            return ProbeResult::Accepted;
        }
        if let Some(get) = last_get
            && self.attempt(&get).await.is_ok()
        {
            return ProbeResult::Accepted;
        }
        let is_familiar = self.observations().faults_of_rows.contains(&ambiguous);
        if !is_familiar && failing.since.elapsed() < MAX_WAIT_IN_ORDER.min(self.webhook.timeout) {
            return ProbeResult::Undecided;
        }
        let have_own_urls = self.webhook.target.rest.has_fields();
        // If this failure has been a row's fault before, a series of bad rows is more likely than an outage.
        let pause = deadline.saturating_duration_since(Instant::now());
        let until = if is_familiar { deadline } else { Instant::now() + pause / PAUSE_PER_PROBING };
        let mut has_probed = false;
        while !has_probed || Instant::now() < until {
            let index = rows + failing.cursor;
            let later = match timeout_at(deadline, self.lookahead.row(index)).await {
                Ok(Some(later)) => later,
                end => {
                    let others = failing.others;
                    *failing = FailingRow { failures: failing.failures, ..FailingRow::since(failing.since) };
                    return if end.is_ok() { ProbeResult::Exhausted(others) } else { ProbeResult::Undecided };
                }
            };
            failing.cursor += 1;
            let number = self.rows_before + index;
            let Some(Ok(later)) = self.webhook.requests(&later).pop() else { continue };
            if self.observations().settled.contains_key(&number) {
                continue;
            }
            // The rows for one URL stay in order.
            let is_next_for_url =
                !have_own_urls || later.url != request.url && failing.urls.insert(later.url.clone());
            if is_next_for_url {
                has_probed = true;
                if self.send_ahead(number, &later).await {
                    return ProbeResult::Accepted;
                }
            }
            failing.others += 1;
        }
        ProbeResult::Undecided
    }

    /// Sends a later row early. Returns whether the server accepted it.
    async fn send_ahead(&self, number: usize, request: &HttpRequest) -> bool {
        let outcome = self.attempt(request).await;
        let (mut observations, is_accepted) = (self.observations(), outcome.is_ok());
        match outcome {
            Ok(response) => _ = observations.settled.insert(number, RowOutcome::Accepted(response)),
            Err((RequestFailure::Refusal, reason)) => {
                _ = observations.settled.insert(number, RowOutcome::Refused(reason))
            }
            Err((RequestFailure::Ambiguous(_), _)) => {
                _ = observations.failed.entry(number).or_insert_with(Instant::now)
            }
            Err((RequestFailure::Outage(_) | RequestFailure::TlsRejected, _)) => {}
        }
        is_accepted
    }
}
