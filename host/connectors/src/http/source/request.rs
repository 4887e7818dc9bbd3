//! Handles one request: checks it, reads its body, and responds.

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
use contextor_formats::limits::{MIB, RECORD_BYTES};
use contextor_model::connector::{Feed, Message};
use futures_util::StreamExt;

use super::auth::Authenticator;
use super::batcher::{MemoryPermit, MessageBatcher};
use crate::net::percent_decoded;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct RequestHandler {
    pub prefix: String,
    pub authenticator: Option<Authenticator>,
    pub batcher: MessageBatcher,
    pub feed: Feed,
}

enum RequestRejection {
    Unauthorized(&'static str),
    Path,
    Method,
    Encoding,
    TooLarge,
    TooSlow,
    Incomplete,
    Unavailable,
}

pub async fn respond(State(handler): State<Arc<RequestHandler>>, request: Request) -> Response {
    handler.handle(request).await.map(|()| StatusCode::ACCEPTED).into_response()
}

impl RequestHandler {
    async fn handle(&self, request: Request) -> Result<(), RequestRejection> {
        let (head, body) = request.into_parts();
        let topic = topic_of(head.uri.path().strip_prefix('/').unwrap_or_default());
        self.check_head(&head, &topic)?;
        let headers = kept_headers(&head.headers);
        let header_bytes =
            |(name, value): &(String, Bytes)| size_of::<(String, Bytes)>() + name.len() + value.len();
        let head_bytes = size_of::<Message>() + topic.len() + headers.iter().map(header_bytes).sum::<usize>();
        let mut permit = self.batcher.reserve(head_bytes).ok_or(RequestRejection::Unavailable)?;
        let payload = tokio::select! {
            payload = self.read(body, &mut permit) => payload?,
            () = tokio::time::sleep(BODY_TIMEOUT) => return Err(RequestRejection::TooSlow),
            () = self.feed.stopped() => return Err(RequestRejection::Unavailable),
        };
        let message = Message { topic, headers, payload, arrival: None };
        self.batcher.submit(message, permit).await.then_some(()).ok_or(RequestRejection::Unavailable)
    }

    fn check_head(&self, head: &Parts, topic: &str) -> Result<(), RequestRejection> {
        let is_under = |rest: &str| self.prefix.is_empty() || rest.is_empty() || rest.starts_with('/');
        if let Some(authenticator) =
            self.authenticator.as_ref().filter(|authenticator| !authenticator.admits(&head.headers))
        {
            Err(RequestRejection::Unauthorized(authenticator.scheme))
        } else if !topic.strip_prefix(&self.prefix).is_some_and(is_under) {
            Err(RequestRejection::Path)
        } else if !matches!(head.method, Method::POST | Method::PUT) {
            Err(RequestRejection::Method)
        } else if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            Err(RequestRejection::Encoding)
        } else {
            Ok(())
        }
    }

    async fn read(&self, body: Body, permit: &mut MemoryPermit) -> Result<Bytes, RequestRejection> {
        if body.size_hint().lower() > RECORD_BYTES as u64 {
            return Err(RequestRejection::TooLarge);
        }
        let (mut chunks, mut payload) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| RequestRejection::Incomplete)?;
            if payload.len() + chunk.len() > RECORD_BYTES {
                return Err(RequestRejection::TooLarge);
            }
            permit.merge(self.batcher.reserve(chunk.len()).ok_or(RequestRejection::Unavailable)?);
            payload.extend_from_slice(&chunk);
        }
        Ok(payload.into())
    }
}

/// Percent-decodes the path, except for a `/` within a level.
pub fn topic_of(path: &str) -> String {
    let levels = path.split('/').map(|level| percent_decoded(level).replace('/', "%2F"));
    levels.collect::<Vec<_>>().join("/")
}

/// Drops the standard credential headers, so that no field can read them. Of the other headers, the engine stores
/// only those that a field reads.
fn kept_headers(headers: &HeaderMap) -> Vec<(String, Bytes)> {
    let kept =
        headers.iter().filter(|(name, _)| ![AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(name));
    kept.map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes()))).collect()
}

impl IntoResponse for RequestRejection {
    fn into_response(self) -> Response {
        match self {
            RequestRejection::Unauthorized(scheme) => {
                let challenge = [(WWW_AUTHENTICATE, format!("{scheme} realm=\"contextor\""))];
                (StatusCode::UNAUTHORIZED, challenge, "the credentials are missing or wrong\n")
                    .into_response()
            }
            RequestRejection::Path => {
                (StatusCode::NOT_FOUND, "nothing is taken at this path\n").into_response()
            }
            RequestRejection::Method => {
                (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST, PUT")], "use POST or PUT\n").into_response()
            }
            RequestRejection::Encoding => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed\n").into_response()
            }
            RequestRejection::TooLarge => {
                let text = format!("the body is larger than the limit of {} MiB\n", RECORD_BYTES / MIB);
                (StatusCode::PAYLOAD_TOO_LARGE, text).into_response()
            }
            RequestRejection::TooSlow => {
                (StatusCode::REQUEST_TIMEOUT, "the body took too long\n").into_response()
            }
            RequestRejection::Incomplete => {
                (StatusCode::BAD_REQUEST, "the body is incomplete\n").into_response()
            }
            RequestRejection::Unavailable => {
                let text = "the message cannot be kept now; send it again\n";
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
        }
    }
}
