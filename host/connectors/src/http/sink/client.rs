//! Makes one request, and classifies its failure.

use std::time::Duration;

use bytes::Bytes;
use contextor_model::connector::Error;
use contextor_model::time::{format_duration, saturate, timestamp, wall_clock};
use contextor_model::wording::excerpt;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response};
use url::Url;

use super::reply::HttpResponse;
use super::secrets::Redactor;
use crate::net::{Endpoint, http_client, root_cause, tls_refusal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
const MAX_ERROR_CHARACTERS: usize = 200;

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

pub enum RequestFailure {
    /// Not this request's fault. Holds the wait that the server asked for, or zero.
    Outage(Duration),
    /// The server's certificate is not trusted, or the server does not trust the client's.
    TlsRejected,
    /// The row's content is at fault.
    Refusal,
    /// The failure could be about this row, or about every row.
    Ambiguous(AmbiguousFailure),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AmbiguousFailure {
    Status(u16),
    Timeout,
    /// The connection broke before an answer.
    ConnectionLost,
}

pub struct WebhookClient {
    client: Client,
    /// Scheme, host and port.
    pub origin: String,
    timeout: Duration,
    secrets: Redactor,
}

impl WebhookClient {
    pub fn new(endpoint: &Endpoint, timeout: Duration, secrets: Redactor) -> Result<Self, Error> {
        let builder = http_client(endpoint)
            .timeout(timeout)
            // Shorter than `timeout`, so that an unreachable server is not mistaken for a slow one.
            .connect_timeout(CONNECT_TIMEOUT.min(timeout / 2));
        let cannot =
            |error: reqwest::Error| Error::Refused(format!("cannot call {endpoint}: {}", root_cause(&error)));
        Ok(WebhookClient {
            client: builder.build().map_err(cannot)?,
            origin: endpoint.to_string(),
            timeout,
            secrets,
        })
    }

    /// A failure comes with its reason, in words for the user.
    pub async fn attempt(&self, call: &HttpRequest) -> Result<HttpResponse, (RequestFailure, String)> {
        let mut request = Request::new(call.method.clone(), call.url.clone());
        *request.headers_mut() = call.headers.clone();
        *request.body_mut() = call.body.clone().map(Into::into);
        let response = self.client.execute(request).await.map_err(|error| self.classify(error))?;
        let status = response.status();
        let failure = match status.as_u16() {
            200..300 => return Ok(HttpResponse::read(response).await),
            // 520 to 530 are Cloudflare's words for trouble with the server behind it.
            408 | 425 | 429 | 502..=504 | 507 | 511 | 520..=530 => {
                RequestFailure::Outage(retry_after(&response).unwrap_or_default().min(MAX_RETRY_AFTER))
            }
            409 | 412..=414 | 416 | 422 | 431 => RequestFailure::Refusal,
            other => RequestFailure::Ambiguous(AmbiguousFailure::Status(other)),
        };
        let body = HttpResponse::read(response).await.text().unwrap_or_default();
        let detail = match body.trim() {
            _ if status.is_redirection() => ", and redirects are not followed".into(),
            "" => String::new(),
            body => format!(": {}", excerpt(&self.secrets.redact(body), MAX_ERROR_CHARACTERS)),
        };
        let name = status.canonical_reason().map(|name| format!(" {name}")).unwrap_or_default();
        Err((failure, format!("the server answered {}{name}{detail}", status.as_u16())))
    }

    fn classify(&self, error: reqwest::Error) -> (RequestFailure, String) {
        let error = error.without_url();
        if let Some(reason) = tls_refusal(&error) {
            return (RequestFailure::TlsRejected, reason);
        }
        let failure = if error.is_connect() {
            RequestFailure::Outage(Duration::ZERO)
        } else if error.is_timeout() {
            let timeout = format_duration(saturate(self.timeout.as_nanos().cast_signed()));
            return (
                RequestFailure::Ambiguous(AmbiguousFailure::Timeout),
                format!("no answer came within {timeout}"),
            );
        } else if error.is_builder() {
            RequestFailure::Refusal
        } else {
            RequestFailure::Ambiguous(AmbiguousFailure::ConnectionLost)
        };
        (failure, root_cause(&error))
    }
}

/// Reads the `Retry-After` header, which is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(timestamp(wall_clock())).try_into().ok()
    })
}
