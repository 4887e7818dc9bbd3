//! Requests to InfluxDB, and what their answers mean.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use contextor_model::Problem;
use contextor_model::connector::Address;
use contextor_model::wording::excerpt;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, Request, Response, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::limits::{DOCUMENT_BYTES, MIB};
use crate::net::{Access, Endpoint, Scheme, root_cause, tls_refusal, web_client};
use crate::settings::name;
use crate::store::{PAGE_ROWS, Setback, Subject, Tried};

const SCHEMES: &[Scheme] =
    &[Scheme { name: "http", secure: false, port: 8086 }, Scheme { name: "https", secure: true, port: 443 }];

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// The first buckets of a large measurement take a while.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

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
    access: Access,
}

#[derive(Clone)]
pub struct Measurement {
    endpoint: Endpoint,
    authorization: Option<HeaderValue>,
    pub database: String,
    retention_policy: Option<String>,
    pub name: String,
}

impl Measurement {
    pub fn of(settings: MeasurementSettings) -> Result<Self, Problem> {
        let mut endpoint = Endpoint::new(&settings.url, SCHEMES, &settings.access)?;
        // A URL forgets a port that is its scheme's own.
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

    pub fn api(&self) -> Tried<Api> {
        let client =
            web_client(&self.endpoint).connect_timeout(LONGEST_CONNECT).read_timeout(LONGEST_SILENCE).build();
        Ok(Api {
            client: client.map_err(|error| Setback::fatal(root_cause(&error)))?,
            measurement: self.clone(),
        })
    }

    /// What follows FROM.
    pub fn clause(&self) -> String {
        self.retention_policy
            .iter()
            .chain([&self.name])
            .map(|name| quoted(name))
            .collect::<Vec<_>>()
            .join(".")
    }
}

impl Subject for Measurement {
    fn name(&self) -> String {
        format!("measurement `{}` of `{}`", self.name, self.database)
    }

    fn peer(&self) -> String {
        self.endpoint.to_string()
    }

    fn addresses(&self) -> Vec<Address> {
        vec![self.endpoint.address()]
    }
}

/// As InfluxQL has it.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub struct Api {
    client: Client,
    pub measurement: Measurement,
}

impl Api {
    async fn call(
        &self,
        (method, route): (Method, &str),
        options: &[(&str, &str)],
        body: Option<Vec<u8>>,
    ) -> Tried<Response> {
        let Measurement { endpoint, authorization, database, retention_policy, .. } = &self.measurement;
        let mut url = Url::parse(&endpoint.to_string()).map_err(|error| Setback::fatal(error.to_string()))?;
        url.set_path(&format!("{}/{route}", endpoint.path.trim_end_matches('/')));
        let policy = retention_policy.iter().map(|policy| ("rp", policy));
        url.query_pairs_mut().append_pair("db", database).extend_pairs(policy).extend_pairs(options);
        let mut request = Request::new(method, url);
        request.headers_mut().extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
        *request.body_mut() = body.map(Into::into);
        self.client.execute(request).await.map_err(|error| match tls_refusal(&error) {
            Some(reason) => Setback::fatal(reason),
            None => Setback::Outage(root_cause(&error.without_url())),
        })
    }

    /// Says why the server will not have these lines. It may have taken some.
    pub async fn write(&self, lines: Vec<u8>) -> Tried<Option<String>> {
        let response = self.call((Method::POST, "write"), &[("precision", "ns")], Some(lines)).await?;
        match response.status().as_u16() {
            200..300 => Ok(None),
            400 | 413 | 422 => Ok(Some(complaint(response).await)),
            500 => Err(Setback::Outage(complaint(response).await)),
            _ => Err(setback(response).await),
        }
    }

    /// `parameters` is a JSON object.
    pub async fn query(&self, statement: &str, parameters: &str) -> Tried<Reply> {
        let size = PAGE_ROWS.to_string();
        let options = [
            ("q", statement),
            ("params", parameters),
            ("epoch", "ns"),
            ("chunked", "true"),
            ("chunk_size", &size),
        ];
        let response = self.call((Method::GET, "query"), &options, None).await?;
        if response.status() != StatusCode::OK {
            return Err(setback(response).await);
        }
        Ok(Reply { response, pending: Vec::new(), searched: 0, is_whole: false })
    }
}

async fn complaint(mut response: Response) -> String {
    let (status, body) = (response.status(), response.chunk().await.ok().flatten().unwrap_or_default());
    let parsed: Value = serde_json::from_slice(&body).unwrap_or_default();
    let reason = parsed["error"].as_str().or(parsed["message"].as_str());
    reason.map_or_else(|| format!("the server answered {status}"), |reason| excerpt(reason, 400))
}

async fn setback(response: Response) -> Setback {
    match response.status().as_u16() {
        408 | 429 | 502..=504 => Setback::Outage(complaint(response).await),
        500 => Setback::Break(complaint(response).await),
        _ => Setback::fatal(complaint(response).await),
    }
}

/// The answer to one statement: a JSON document on each line.
pub struct Reply {
    response: Response,
    pending: Vec<u8>,
    searched: usize,
    /// The last document did not say that more follows.
    is_whole: bool,
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    results: Vec<Outcome>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    series: Vec<Series>,
    error: Option<String>,
    #[serde(default)]
    partial: bool,
}

#[derive(Deserialize)]
pub struct Series {
    #[serde(default)]
    pub tags: serde_json::Map<String, Value>,
    #[serde(default)]
    pub values: Vec<Vec<Value>>,
    #[serde(default)]
    partial: bool,
}

impl Reply {
    /// None at the end of an answer that is whole.
    pub async fn next(&mut self) -> Tried<Option<Vec<Series>>> {
        let Some(line) = self.line().await? else {
            return if self.is_whole {
                Ok(None)
            } else {
                Err(Setback::Break("its answer was cut short".into()))
            };
        };
        let Document { results, error } =
            serde_json::from_slice(&line).map_err(|error| match error.is_eof() {
                true => Setback::Break("its answer was cut short".into()),
                false => Setback::fatal(format!("its answer is not one of InfluxDB's: {error}")),
            })?;
        if let Some(reason) = error.iter().chain(results.iter().flat_map(|it| &it.error)).next() {
            // That is what a server says as it shuts down.
            let is_passing = reason.contains("query interrupted") || reason.contains("shutdown");
            return Err(if is_passing {
                Setback::Break(excerpt(reason, 400))
            } else {
                Setback::fatal(excerpt(reason, 400))
            });
        }
        self.is_whole =
            results.last().is_some_and(|it| !it.partial && !it.series.iter().any(|series| series.partial));
        Ok(Some(results.into_iter().flat_map(|outcome| outcome.series).collect()))
    }

    pub async fn all(mut self) -> Tried<Vec<Series>> {
        let mut all = Vec::new();
        while let Some(series) = self.next().await? {
            all.extend(series);
        }
        Ok(all)
    }

    async fn line(&mut self) -> Tried<Option<Vec<u8>>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.pending[self.searched..]) {
                let line: Vec<u8> = self.pending.drain(..=std::mem::take(&mut self.searched) + end).collect();
                if line.trim_ascii().is_empty() {
                    continue;
                }
                return Ok(Some(line));
            }
            self.searched = self.pending.len();
            if self.searched > DOCUMENT_BYTES {
                return Err(Setback::fatal(format!(
                    "one page of its answer is larger than {} MiB",
                    DOCUMENT_BYTES / MIB
                )));
            }
            let broken = |error: reqwest::Error| {
                Setback::Break(format!("its answer was cut short: {}", root_cause(&error)))
            };
            match self.response.chunk().await.map_err(broken)? {
                Some(more) => self.pending.extend_from_slice(&more),
                None => {
                    self.searched = 0;
                    return Ok(Some(std::mem::take(&mut self.pending)).filter(|rest| !rest.is_empty()));
                }
            }
        }
    }
}
