//! One request, and its answer.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{
    ALLOW, AUTHORIZATION, CONTENT_ENCODING, COOKIE, PROXY_AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use contextor_model::connector::{Feed, Message};
use futures_util::StreamExt;
use percent_encoding::percent_decode_str;

use super::guard::Guard;
use super::intake::{Intake, Share};
use contextor_formats::limits::{MIB, RECORD_BYTES};

const BODY_TIME: Duration = Duration::from_secs(30);

pub struct Reception {
    pub prefix: String,
    pub guard: Option<Guard>,
    pub intake: Intake,
    pub feed: Feed,
}

enum Denial {
    Stranger(&'static str),
    Path,
    Method,
    Encoding,
    TooLarge,
    TooSlow,
    BrokenOff,
    NotNow,
}

pub async fn answer(State(reception): State<Arc<Reception>>, request: Request) -> Response {
    reception.take(request).await.map(|()| StatusCode::ACCEPTED).into_response()
}

impl Reception {
    async fn take(&self, request: Request) -> Result<(), Denial> {
        let (head, body) = request.into_parts();
        let topic = topic_of(head.uri.path().strip_prefix('/').unwrap_or_default());
        self.screen(&head, &topic)?;
        let headers = kept_headers(&head.headers);
        let header_bytes =
            |(name, value): &(String, Bytes)| size_of::<(String, Bytes)>() + name.len() + value.len();
        let head_bytes = size_of::<Message>() + topic.len() + headers.iter().map(header_bytes).sum::<usize>();
        let mut share = self.intake.share(head_bytes).ok_or(Denial::NotNow)?;
        let payload = tokio::select! {
            payload = self.read(body, &mut share) => payload?,
            () = tokio::time::sleep(BODY_TIME) => return Err(Denial::TooSlow),
            () = self.feed.stopped() => return Err(Denial::NotNow),
        };
        let message = Message { topic, headers, payload, arrival: None };
        self.intake.keep(message, share).await.then_some(()).ok_or(Denial::NotNow)
    }

    fn screen(&self, head: &Parts, topic: &str) -> Result<(), Denial> {
        let is_under = |rest: &str| self.prefix.is_empty() || rest.is_empty() || rest.starts_with('/');
        if let Some(guard) = self.guard.as_ref().filter(|guard| !guard.admits(&head.headers)) {
            Err(Denial::Stranger(guard.scheme))
        } else if !topic.strip_prefix(&self.prefix).is_some_and(is_under) {
            Err(Denial::Path)
        } else if !matches!(head.method, Method::POST | Method::PUT) {
            Err(Denial::Method)
        } else if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            Err(Denial::Encoding)
        } else {
            Ok(())
        }
    }

    async fn read(&self, body: Body, share: &mut Share) -> Result<Bytes, Denial> {
        if body.size_hint().lower() > RECORD_BYTES as u64 {
            return Err(Denial::TooLarge);
        }
        let (mut pieces, mut payload) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|_| Denial::BrokenOff)?;
            if payload.len() + piece.len() > RECORD_BYTES {
                return Err(Denial::TooLarge);
            }
            share.merge(self.intake.share(piece.len()).ok_or(Denial::NotNow)?);
            payload.extend_from_slice(&piece);
        }
        Ok(payload.into())
    }
}

/// Decoded, but for a `/` within a level.
pub fn topic_of(path: &str) -> String {
    let levels =
        path.split('/').map(|level| percent_decode_str(level).decode_utf8_lossy().replace('/', "%2F"));
    levels.collect::<Vec<_>>().join("/")
}

/// No field can read the usual credentials. Of the other headers, the engine stores only those that a field reads.
fn kept_headers(headers: &HeaderMap) -> Vec<(String, Bytes)> {
    let kept =
        headers.iter().filter(|(name, _)| ![AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(name));
    kept.map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes()))).collect()
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        match self {
            Denial::Stranger(scheme) => {
                let challenge = [(WWW_AUTHENTICATE, format!("{scheme} realm=\"contextor\""))];
                (StatusCode::UNAUTHORIZED, challenge, "the credentials are missing or wrong\n")
                    .into_response()
            }
            Denial::Path => (StatusCode::NOT_FOUND, "nothing is taken at this path\n").into_response(),
            Denial::Method => {
                (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST, PUT")], "use POST or PUT\n").into_response()
            }
            Denial::Encoding => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed\n").into_response()
            }
            Denial::TooLarge => {
                let text = format!("the body is larger than the limit of {} MiB\n", RECORD_BYTES / MIB);
                (StatusCode::PAYLOAD_TOO_LARGE, text).into_response()
            }
            Denial::TooSlow => (StatusCode::REQUEST_TIMEOUT, "the body took too long\n").into_response(),
            Denial::BrokenOff => (StatusCode::BAD_REQUEST, "the body is incomplete\n").into_response(),
            Denial::NotNow => {
                let text = "the message cannot be kept now; send it again\n";
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
        }
    }
}
