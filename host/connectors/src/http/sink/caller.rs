//! Makes one request, and says what its failure may mean.

use std::time::Duration;

use bytes::Bytes;
use contextor_model::connector::Error;
use contextor_model::time::{format_duration, saturate, timestamp, wall_clock};
use contextor_model::wording::excerpt;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response};
use url::Url;

use super::reply::Answer;
use super::secrets::Secrets;
use crate::net::{Endpoint, root_cause, tls_refusal, web_client};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
const COMPLAINT_CHARACTERS: usize = 200;

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

pub enum Setback {
    /// No fault of this request's. The server may have said how long to wait.
    Outage(Duration),
    /// The server's certificate is not trusted, or it does not trust ours.
    Distrust,
    /// It is about what the row holds.
    Refusal,
    /// It could be about this row, or about every row.
    Unclear(Symptom),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Status(u16),
    Timeout,
    /// The connection broke before an answer.
    Break,
}

pub struct Caller {
    client: Client,
    /// Scheme, host and port.
    pub origin: String,
    timeout: Duration,
    secrets: Secrets,
}

impl Caller {
    pub fn new(endpoint: &Endpoint, timeout: Duration, secrets: Secrets) -> Result<Self, Error> {
        let builder = web_client(endpoint)
            .timeout(timeout)
            // Shorter, so that a server out of reach is not taken for a slow one.
            .connect_timeout(LONGEST_CONNECT.min(timeout / 2));
        let cannot =
            |error: reqwest::Error| Error::Refused(format!("cannot call {endpoint}: {}", root_cause(&error)));
        Ok(Caller {
            client: builder.build().map_err(cannot)?,
            origin: endpoint.to_string(),
            timeout,
            secrets,
        })
    }

    /// A setback comes with its reason in words.
    pub async fn attempt(&self, call: &Call) -> Result<Answer, (Setback, String)> {
        let mut request = Request::new(call.method.clone(), call.url.clone());
        *request.headers_mut() = call.headers.clone();
        *request.body_mut() = call.body.clone().map(Into::into);
        let response = self.client.execute(request).await.map_err(|error| self.setback_of(error))?;
        let status = response.status();
        let setback = match status.as_u16() {
            200..300 => return Ok(Answer::read(response).await),
            // 520 to 530 are Cloudflare's words for trouble with the server behind it.
            408 | 425 | 429 | 502..=504 | 507 | 511 | 520..=530 => {
                Setback::Outage(retry_after(&response).unwrap_or_default().min(LONGEST_RETRY_AFTER))
            }
            409 | 412..=414 | 416 | 422 | 431 => Setback::Refusal,
            other => Setback::Unclear(Symptom::Status(other)),
        };
        let body = Answer::read(response).await.text().unwrap_or_default();
        let detail = match body.trim() {
            _ if status.is_redirection() => ", and redirects are not followed".into(),
            "" => String::new(),
            body => format!(": {}", excerpt(&self.secrets.hide(body), COMPLAINT_CHARACTERS)),
        };
        let name = status.canonical_reason().map(|name| format!(" {name}")).unwrap_or_default();
        Err((setback, format!("the server answered {}{name}{detail}", status.as_u16())))
    }

    fn setback_of(&self, error: reqwest::Error) -> (Setback, String) {
        let error = error.without_url();
        if let Some(reason) = tls_refusal(&error) {
            return (Setback::Distrust, reason);
        }
        let setback = if error.is_connect() {
            Setback::Outage(Duration::ZERO)
        } else if error.is_timeout() {
            let timeout = format_duration(saturate(self.timeout.as_nanos().cast_signed()));
            return (Setback::Unclear(Symptom::Timeout), format!("no answer came within {timeout}"));
        } else if error.is_builder() {
            Setback::Refusal
        } else {
            Setback::Unclear(Symptom::Break)
        };
        (setback, root_cause(&error))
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
