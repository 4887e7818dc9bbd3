//! Sends requests to InfluxDB, and classifies its error responses.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use contextor_formats::settings::name;
use contextor_model::Problem;
use contextor_model::wording::excerpt;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, Request, Response, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::rejection::WriteRejection;
use super::response::QueryResponse;
use crate::net::{AccessSettings, Endpoint, Scheme, http_client, root_cause, tls_refusal};
use crate::store::{PAGE_ROWS, StoreError, StoreResult};

const SCHEMES: &[Scheme] =
    &[Scheme { name: "http", secure: false, port: 8086 }, Scheme { name: "https", secure: true, port: 443 }];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout is long because the first buckets of a large measurement take a while.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct MeasurementSettings {
    /// Such as `http://localhost:8086`.
    url: String,
    /// The database. In version 2, one that is mapped to a bucket.
    database: String,
    /// The measurement.
    measurement: String,
    /// The database's default unless given.
    retention_policy: Option<String>,
    /// In place of `username` and `password`. Best given as `${env.NAME}`.
    token: Option<String>,
    #[serde(flatten)]
    access: AccessSettings,
}

#[derive(Clone)]
pub struct Measurement {
    pub endpoint: Endpoint,
    authorization: Option<HeaderValue>,
    pub database: String,
    retention_policy: Option<String>,
    pub name: String,
}

impl Measurement {
    pub fn of(settings: MeasurementSettings) -> Result<Self, Problem> {
        let mut endpoint = Endpoint::new(&settings.url, SCHEMES, &settings.access)?;
        // Parsing drops a port that is the scheme's standard port, and the default here is 8086.
        if settings.url.split('/').nth(2).is_some_and(|host| host.ends_with(":80")) {
            endpoint.port = 80;
        }
        let authorization = match (&settings.token, &endpoint.username, &endpoint.password) {
            (None, None, None) => None,
            (Some(token), None, None) => Some(format!("Token {token}")),
            (None, Some(user), password) => Some(format!(
                "Basic {}",
                STANDARD.encode(format!("{user}:{}", password.as_deref().unwrap_or_default()))
            )),
            _ => {
                return Err(
                    Problem::error("give either `token`, or `username` with its `password`").at(["url"])
                );
            }
        };
        let header = |text: String| {
            HeaderValue::try_from(text)
                .map_err(|_| Problem::error("`token` holds a line's end").at(["token"]))
        };
        Ok(Measurement {
            endpoint,
            authorization: authorization.map(header).transpose()?,
            database: name("database", settings.database)?,
            retention_policy: settings.retention_policy.map(|it| name("retention_policy", it)).transpose()?,
            name: name("measurement", settings.measurement)?,
        })
    }

    pub fn api(&self) -> StoreResult<InfluxClient> {
        let client =
            http_client(&self.endpoint).connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build();
        Ok(InfluxClient {
            client: client.map_err(|error| StoreError::fatal(root_cause(&error)))?,
            measurement: self.clone(),
        })
    }

    /// Returns what follows FROM.
    pub fn clause(&self) -> String {
        self.retention_policy
            .iter()
            .chain([&self.name])
            .map(|name| quoted(name))
            .collect::<Vec<_>>()
            .join(".")
    }
}

/// Quotes a name for InfluxQL.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub struct InfluxClient {
    client: Client,
    pub measurement: Measurement,
}

impl InfluxClient {
    async fn call(
        &self,
        (method, route): (Method, &str),
        options: &[(&str, &str)],
        body: Option<Vec<u8>>,
    ) -> StoreResult<Response> {
        let Measurement { endpoint, authorization, database, retention_policy, .. } = &self.measurement;
        let mut url =
            Url::parse(&endpoint.to_string()).map_err(|error| StoreError::fatal(error.to_string()))?;
        url.set_path(&format!("{}/{route}", endpoint.path.trim_end_matches('/')));
        let policy = retention_policy.iter().map(|policy| ("rp", policy));
        url.query_pairs_mut().append_pair("db", database).extend_pairs(policy).extend_pairs(options);
        let mut request = Request::new(method, url);
        request.headers_mut().extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
        *request.body_mut() = body.map(Into::into);
        self.client.execute(request).await.map_err(|error| match tls_refusal(&error) {
            Some(reason) => StoreError::fatal(reason),
            None => StoreError::Outage(root_cause(&error.without_url())),
        })
    }

    async fn post(&self, lines: Vec<u8>) -> StoreResult<Response> {
        self.call((Method::POST, "write"), &[("precision", "ns")], Some(lines)).await
    }

    /// Checks that the database exists, by an empty write, which needs no right but that to write.
    pub async fn probe(&self) -> StoreResult {
        let response = self.post(Vec::new()).await?;
        match response.status().as_u16() {
            // Later versions reject the empty body, but only after they have checked everything else.
            200..300 | 400 | 422 => Ok(()),
            _ => Err(write_error(response).await),
        }
    }

    /// Returns None if the server has accepted all the lines.
    pub async fn write(&self, lines: Vec<u8>) -> StoreResult<Option<WriteRejection>> {
        let response = self.post(lines).await?;
        match response.status().as_u16() {
            200..300 => Ok(None),
            400 | 422 => WriteRejection::of(&message(response).await).map(Some),
            413 => Ok(Some(WriteRejection::plain(&message(response).await))),
            _ => Err(write_error(response).await),
        }
    }

    pub async fn query(&self, statement: &str) -> StoreResult<QueryResponse> {
        let size = PAGE_ROWS.to_string();
        let options = [("q", statement), ("epoch", "ns"), ("chunked", "true"), ("chunk_size", &size)];
        let response = self.call((Method::GET, "query"), &options, None).await?;
        if response.status() != StatusCode::OK {
            return Err(classify(response).await);
        }
        Ok(QueryResponse::new(response))
    }
}

/// Returns the error text of a response. Version 3 may answer in plain text, and gives the cause separately, for one
/// line or for several.
async fn message(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(more)) = response.chunk().await
    {
        body.extend_from_slice(&more);
    }
    let parsed: Value = serde_json::from_slice(&body).unwrap_or_default();
    let cause = parsed["data"].get(0).unwrap_or(&parsed["data"])["error_message"].as_str();
    match (parsed["error"].as_str().or(parsed["message"].as_str()), cause, body.trim_ascii()) {
        (Some(reason), Some(cause), _) => format!("{reason}: {cause}"),
        (Some(reason), None, _) => reason.into(),
        (None, _, [] | [b'<', ..]) => format!("the server answered {}", response.status()),
        (None, _, text) => {
            format!("the server answered {}: {}", response.status(), String::from_utf8_lossy(text))
        }
    }
}

async fn classify(response: Response) -> StoreError {
    let (status, reason) = (response.status().as_u16(), excerpt(&message(response).await, 400));
    match status {
        500 => StoreError::Interrupted(reason),
        408 | 429 | 502.. => StoreError::Outage(reason),
        _ => StoreError::fatal(reason),
    }
}

async fn write_error(response: Response) -> StoreError {
    match classify(response).await {
        StoreError::Interrupted(reason) if reason.starts_with("retention policy not found") => {
            StoreError::fatal(reason)
        }
        other => other,
    }
}
