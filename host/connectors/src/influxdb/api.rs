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

use super::rejection::Rejection;
use super::reply::Reply;
use crate::net::{Access, Endpoint, Scheme, root_cause, tls_refusal, web_client};
use crate::store::{PAGE_ROWS, Setback, Subject, Tried};
use contextor_formats::settings::name;

const SCHEMES: &[Scheme] =
    &[Scheme { name: "http", secure: false, port: 8086 }, Scheme { name: "https", secure: true, port: 443 }];

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// The first buckets of a large measurement take a while.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

const MOST_COMPLAINT_BYTES: usize = 64 << 10;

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

    async fn post(&self, lines: Vec<u8>) -> Tried<Response> {
        self.call((Method::POST, "write"), &[("precision", "ns")], Some(lines)).await
    }

    /// An empty write shows whether the database is there, and takes no right but that to write.
    pub async fn probe(&self) -> Tried {
        let response = self.post(Vec::new()).await?;
        match response.status().as_u16() {
            // Later versions object to the emptiness, after they have checked the rest.
            200..300 | 400 | 422 => Ok(()),
            _ => Err(write_setback(response).await),
        }
    }

    /// None if the server has taken all these lines.
    pub async fn write(&self, lines: Vec<u8>) -> Tried<Option<Rejection>> {
        let response = self.post(lines).await?;
        match response.status().as_u16() {
            200..300 => Ok(None),
            400 | 422 => Rejection::of(&message(response).await).map(Some),
            413 => Ok(Some(Rejection::plain(&message(response).await))),
            _ => Err(write_setback(response).await),
        }
    }

    pub async fn query(&self, statement: &str) -> Tried<Reply> {
        let size = PAGE_ROWS.to_string();
        let options = [("q", statement), ("epoch", "ns"), ("chunked", "true"), ("chunk_size", &size)];
        let response = self.call((Method::GET, "query"), &options, None).await?;
        if response.status() != StatusCode::OK {
            return Err(setback(response).await);
        }
        Ok(Reply::new(response))
    }
}

/// Version 3 may answer in plain text, and gives the cause apart, for one line or for several.
async fn message(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < MOST_COMPLAINT_BYTES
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

async fn setback(response: Response) -> Setback {
    let (status, reason) = (response.status().as_u16(), excerpt(&message(response).await, 400));
    match status {
        500 => Setback::Break(reason),
        408 | 429 | 502.. => Setback::Outage(reason),
        _ => Setback::fatal(reason),
    }
}

async fn write_setback(response: Response) -> Setback {
    match setback(response).await {
        Setback::Break(reason) if reason.starts_with("retention policy not found") => Setback::fatal(reason),
        other => other,
    }
}
