//! Extractors for bodies and parameters, which report errors in the API's own format.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use contextor_model::wording::excerpt;
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{ApiError, Result};

pub const MAX_JSON_BYTES: u64 = 1 << 20;

pub struct Json<T>(pub T);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);

/// The body of a request, refused as soon as it is known to be too large.
pub struct LimitedBody {
    chunks: axum::body::BodyDataStream,
    max_bytes: u64,
    bytes: u64,
}

impl LimitedBody {
    pub fn new(body: Body, max_bytes: u64) -> Result<Self> {
        let announced = body.size_hint().lower();
        let upload = LimitedBody { chunks: body.into_data_stream(), max_bytes, bytes: 0 };
        upload.check(announced).map(|()| upload)
    }

    fn check(&self, bytes: u64) -> Result {
        let error = || format!("the request is larger than the limit of {} MB", self.max_bytes >> 20);
        (bytes <= self.max_bytes)
            .then_some(())
            .ok_or_else(|| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, error()))
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.chunks.next().await.transpose();
        let chunk = chunk.map_err(|error| {
            ApiError::new(StatusCode::BAD_REQUEST, format_args!("the request broke off: {error}"))
        })?;
        self.bytes += chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.check(self.bytes).map(|()| chunk)
    }

    pub async fn read_all(mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    /// An empty body means `{}`.
    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let body = LimitedBody::new(request.into_body(), MAX_JSON_BYTES)?.read_all().await?;
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map(Json).map_err(|error| {
            let error =
                format!("the body is not what this route takes: {}", excerpt(&error.to_string(), 300));
            ApiError::new(StatusCode::BAD_REQUEST, error)
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Query(query.0))
            .map_err(|error| ApiError::new(error.status(), excerpt(&error.body_text(), 300)))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0))
            .map_err(|error| ApiError::new(error.status(), excerpt(&error.body_text(), 300)))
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

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self.body)).into_response()
    }
}
