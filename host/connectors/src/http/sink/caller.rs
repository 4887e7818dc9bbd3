//! Makes one request again and again, until it is answered or refused.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use contextor_model::connector::{Connection, Error, Link};
use contextor_model::time::{format_duration, saturate, timestamp, wall_clock};
use contextor_model::wording::{counted, excerpt};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response};
use url::Url;

use super::reply::Answer;
use super::secrets::Secrets;
use crate::net::{Backoff, Endpoint, root_cause, tls_refusal, web_client};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
const COMPLAINT_CHARACTERS: usize = 200;

/// So many connections may break under one request before the request itself is suspected.
const INNOCENT_BREAKS: u32 = 3;

pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

pub enum Outcome {
    Answered(Answer),
    Refused(String),
}

#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    pub attempts: u32,
}

pub struct Caller {
    client: Client,
    /// Scheme, host and port.
    origin: String,
    patience: Patience,
    secrets: Secrets,
    link: Link,
    has_succeeded: AtomicBool,
    /// In an earlier run.
    had_succeeded: bool,
}

enum Setback {
    /// No fault of this request's. The server may say how long to wait.
    Outage(Option<Duration>),
    /// The connection broke before an answer.
    Break,
    /// Perhaps this request's fault.
    Failure,
    Refusal,
    /// No request will get in.
    Barred,
}

impl Caller {
    pub fn new(
        endpoint: &Endpoint,
        patience: Patience,
        secrets: Secrets,
        link: Link,
        had_succeeded: bool,
    ) -> Result<Self, Error> {
        let builder = web_client(endpoint)
            .timeout(patience.timeout)
            // Shorter, so that a server out of reach is not taken for a slow one.
            .connect_timeout(LONGEST_CONNECT.min(patience.timeout / 2));
        let cannot =
            |error: reqwest::Error| Error::Refused(format!("cannot call {endpoint}: {}", root_cause(&error)));
        let (client, origin) = (builder.build().map_err(cannot)?, endpoint.to_string());
        Ok(Caller {
            client,
            origin,
            patience,
            secrets,
            link,
            has_succeeded: AtomicBool::new(false),
            had_succeeded,
        })
    }

    /// If so, a 403 is about one row. To fail on it would block every later run at that row.
    pub fn has_ever_succeeded(&self) -> bool {
        self.had_succeeded || self.has_succeeded.load(Relaxed)
    }

    pub async fn deliver(&self, call: Call) -> Result<Outcome, Error> {
        if self.link.state() == Connection::Unneeded {
            self.link.connecting();
        }
        let (mut backoff, mut failures, mut breaks) = (Backoff::default(), 0, 0);
        let outcome = loop {
            let (mut setback, reason) = match self.attempt(&call).await {
                Ok(answer) => break Outcome::Answered(answer),
                Err(setback) => setback,
            };
            if let Setback::Break = setback {
                breaks += 1;
                if breaks > INNOCENT_BREAKS && self.answers_others().await {
                    setback = Setback::Failure;
                }
            }
            let mut pause = backoff.next_pause();
            match setback {
                Setback::Outage(asked) => {
                    pause = pause.max(asked.unwrap_or_default().min(LONGEST_RETRY_AFTER));
                    self.link.down(&self.origin, reason);
                }
                Setback::Break => self.link.down(&self.origin, reason),
                Setback::Failure => {
                    failures += 1;
                    if failures >= self.patience.attempts {
                        break Outcome::Refused(format!(
                            "after {}, {reason}",
                            counted(failures.into(), "attempt")
                        ));
                    }
                }
                Setback::Refusal => break Outcome::Refused(reason),
                Setback::Barred => {
                    return Err(Error::Refused(format!("cannot use {}: {reason}", self.origin)));
                }
            }
            tokio::time::sleep(pause).await;
        };
        self.link.up(format_args!("is sending to {}", self.origin));
        Ok(outcome)
    }

    async fn attempt(&self, call: &Call) -> Result<Answer, (Setback, String)> {
        let mut request = Request::new(call.method.clone(), call.url.clone());
        *request.headers_mut() = call.headers.clone();
        *request.body_mut() = call.body.clone().map(Into::into);
        let response = self.client.execute(request).await.map_err(|error| self.setback_of(error))?;
        let status = response.status();
        let setback = match status.as_u16() {
            200..300 => {
                self.has_succeeded.store(true, Relaxed);
                return Ok(Answer::read(response).await);
            }
            401 if !self.has_succeeded.load(Relaxed) => Setback::Barred,
            403 if !self.has_ever_succeeded() => Setback::Barred,
            408 | 425 | 429 | 502..=504 => Setback::Outage(retry_after(&response)),
            500..600 => Setback::Failure,
            _ => Setback::Refusal,
        };
        let body = Answer::read(response).await.text().unwrap_or_default();
        let detail = match body.trim() {
            _ if status.is_redirection() => ", and redirects are not followed".into(),
            "" => String::new(),
            body => format!(": {}", excerpt(&self.secrets.hide(body), COMPLAINT_CHARACTERS)),
        };
        Err((setback, format!("the server answered {status}{detail}")))
    }

    fn setback_of(&self, error: reqwest::Error) -> (Setback, String) {
        let error = error.without_url();
        if let Some(reason) = tls_refusal(&error) {
            return (
                if self.has_succeeded.load(Relaxed) { Setback::Outage(None) } else { Setback::Barred },
                reason,
            );
        }
        let setback = if error.is_connect() {
            Setback::Outage(None)
        } else if error.is_timeout() {
            let timeout = format_duration(saturate(self.patience.timeout.as_nanos().cast_signed()));
            return (Setback::Failure, format!("no answer came within {timeout}"));
        } else if error.is_builder() {
            Setback::Refusal
        } else {
            Setback::Break
        };
        (setback, root_cause(&error))
    }

    /// Tells a server that hangs up on one request from a relay that hangs up because nothing is behind it.
    async fn answers_others(&self) -> bool {
        let response = self.client.request(Method::OPTIONS, &self.origin).send().await;
        response.is_ok_and(|response| !matches!(response.status().as_u16(), 502..=504))
    }
}

/// It is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(timestamp(wall_clock())).try_into().ok()
    })
}
