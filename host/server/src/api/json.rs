//! Bodies and parameters, with the API's own form for what is wrong with them.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use contextor_model::wording::excerpt;
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::refusal::{Outcome, Refusal};

pub const MOST_JSON_BYTES: u64 = 1 << 20;

pub struct Json<T>(pub T);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);

/// The body of a request, refused as soon as it is known to be too large.
pub struct Upload {
    pieces: axum::body::BodyDataStream,
    most_bytes: u64,
    bytes: u64,
}

impl Upload {
    pub fn new(body: Body, most_bytes: u64) -> Outcome<Self> {
        let announced = body.size_hint().lower();
        let upload = Upload { pieces: body.into_data_stream(), most_bytes, bytes: 0 };
        upload.check(announced).map(|()| upload)
    }

    fn check(&self, bytes: u64) -> Outcome {
        let error = || format!("the request is larger than the limit of {} MB", self.most_bytes >> 20);
        (bytes <= self.most_bytes)
            .then_some(())
            .ok_or_else(|| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error()))
    }

    pub async fn next(&mut self) -> Outcome<Option<Bytes>> {
        let piece = self.pieces.next().await.transpose();
        let piece = piece.map_err(|error| {
            Refusal::new(StatusCode::BAD_REQUEST, format_args!("the request broke off: {error}"))
        })?;
        self.bytes += piece.as_ref().map_or(0, Bytes::len) as u64;
        self.check(self.bytes).map(|()| piece)
    }

    pub async fn whole(mut self) -> Outcome<Bytes> {
        let mut whole = Vec::new();
        while let Some(piece) = self.next().await? {
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Refusal;

    /// No body at all stands for `{}`.
    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        let body = Upload::new(request.into_body(), MOST_JSON_BYTES)?.whole().await?;
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map(Json).map_err(|error| {
            let error =
                format!("the body is not what this route takes: {}", excerpt(&error.to_string(), 300));
            Refusal::new(StatusCode::BAD_REQUEST, error)
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Query(query.0))
            .map_err(|error| Refusal::new(error.status(), excerpt(&error.body_text(), 300)))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Outcome<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0))
            .map_err(|error| Refusal::new(error.status(), excerpt(&error.body_text(), 300)))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        match serde_json::to_string(&self.0) {
            Ok(text) => ([(header::CONTENT_TYPE, "application/json")], text + "\n").into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self.body)).into_response()
    }
}
