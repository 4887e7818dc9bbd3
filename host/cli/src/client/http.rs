//! Sends requests to a server, and reports their failures to the user.

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use contextor_api as api;
use contextor_topology::Document;
use http_body::{Body, Frame, SizeHint};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url, header, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::confirm::{self, Confirm};
use super::output::{sanitize, show_problems};
use super::saved_login::SavedLogin;
use crate::arguments::DEFAULT_ADDRESS;
use crate::failure::Failure;
use crate::terminal::{failed, say_error, wrong_use};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ApiClient {
    pub url: Url,
    token: Option<String>,
    client: Client,
    runtime: Runtime,
}

pub struct Request<'a> {
    api: &'a ApiClient,
    builder: RequestBuilder,
    /// The text that was sent, in which the server's problems are shown.
    sent: Option<Arc<Document>>,
    /// The file to upload, which is attached anew to each attempt.
    file: Option<Arc<std::fs::File>>,
    /// The names of the losses that the user accepts.
    confirmed: Vec<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn parse_url(text: &str) -> Result<Url, Failure> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok();
    let help = format!("Write it as http://{DEFAULT_ADDRESS}.");
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| wrong_use("that is no address of a server", Some(&help)))
}

fn not_contextor(message: String) -> Failure {
    failed(message, Some("Is it a Contextor server?"))
}

fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl ApiClient {
    /// Uses the environment, or else the saved login. A saved token is sent only to the server that issued it.
    pub fn connect() -> Result<Self, Failure> {
        let saved = SavedLogin::read();
        let url = variable("CONTEXTOR_URL").or(saved.as_ref().map(|saved| saved.url.clone()));
        let url = parse_url(url.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
        let saved = saved.filter(|saved| saved.url == url.as_str());
        let (token, ca) = saved.map(|it| (Some(it.token), it.ca)).unwrap_or_default();
        let ca = variable("CONTEXTOR_CA").map(PathBuf::from).or(ca);
        ApiClient::new(url, variable("CONTEXTOR_TOKEN").or(token), ca)
    }

    pub fn new(url: Url, token: Option<String>, ca: Option<PathBuf>) -> Result<Self, Failure> {
        let mut builder =
            Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if url.scheme() == "http" {
            // Loading the system's certificate authorities takes longer than most requests.
            builder = builder.tls_certs_only([]);
        } else if let Some(file) = ca {
            let authorities =
                std::fs::read(&file).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            let unreadable =
                || wrong_use(format_args!("cannot read a certificate from {}", file.display()), None);
            builder = builder.tls_certs_only(authorities.filter(|it| !it.is_empty()).ok_or_else(unreadable)?);
        }
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        match (builder.build(), tokio::runtime::Builder::new_current_thread().enable_all().build()) {
            (Ok(client), Ok(runtime)) => Ok(ApiClient { url, token, client, runtime }),
            (Err(error), _) => Err(failed(root_cause(&error), None)),
            (_, Err(error)) => Err(failed(error, None)),
        }
    }

    /// `path` has the segments after `/api`, which this escapes.
    pub fn request(&self, method: Method, path: &[&str], query: &[(&str, String)]) -> Request<'_> {
        let mut url = self.url.clone();
        // A URL drops these segments, and would then name something else.
        let steps = path.iter().map(|step| if matches!(*step, "" | "." | "..") { ".-" } else { step });
        url.path_segments_mut()
            .into_iter()
            .for_each(|mut all| _ = all.pop_if_empty().push("api").extend(steps.clone()));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let builder = self.client.request(method, url);
        Request {
            api: self,
            builder: self.token.iter().fold(builder, RequestBuilder::bearer_auth),
            sent: None,
            file: None,
            confirmed: Vec::new(),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        self.request(Method::GET, path, &[]).answer()
    }

    pub fn send(&self, method: Method, path: &[&str], body: &impl Serialize) -> Request<'_> {
        self.request(method, path, &[]).json(serde_json::json!(body).to_string())
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), Failure> {
        self.request(Method::DELETE, path, &[]).done()
    }

    pub fn delete_confirming(&self, path: &[&str], confirm: &Confirm) -> Result<(), Failure> {
        self.request(Method::DELETE, path, &[]).confirming(confirm).done()
    }

    /// Revokes the client's own token, and returns whether that worked.
    pub fn revoke_quietly(&self) -> bool {
        let request = self.request(Method::DELETE, &["session"], &[]);
        self.runtime
            .block_on(async { request.builder.send().await })
            .is_ok_and(|response| response.status().is_success())
    }

    pub fn exists(&self, path: &[&str]) -> Result<bool, Failure> {
        let request = self.request(Method::GET, path, &[]);
        Ok(self.wait(async { request.builder.send().await })?.status() != StatusCode::NOT_FOUND)
    }

    fn wait<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        self.runtime.block_on(work).map_err(|error| {
            let origin = self.url.origin().ascii_serialization();
            let cure = "`contextor serve` starts one. `contextor login URL` or CONTEXTOR_URL names another, and CONTEXTOR_CA its authority.";
            match error.is_connect() {
                true => failed(format_args!("cannot reach a server at {origin}: {}", root_cause(&error)), Some(cure)),
                false => failed(format_args!("the connection to {origin} broke off: {}", root_cause(&error)), None),
            }
        })
    }
}

impl Request<'_> {
    pub fn json(self, text: String) -> Self {
        Request { builder: self.builder.header(header::CONTENT_TYPE, "application/json").body(text), ..self }
    }

    pub fn file(self, file: std::fs::File) -> Self {
        Request { file: Some(Arc::new(file)), ..self }
    }

    pub fn confirming(self, confirm: &Confirm) -> Self {
        Request { confirmed: confirm.names.clone(), ..self }
    }

    pub fn about(self, sent: &Arc<Document>) -> Self {
        Request { sent: Some(sent.clone()), ..self }
    }

    fn send(&self) -> Result<Response, Failure> {
        let Some(builder) = self.builder.try_clone() else {
            return Err(failed("the request cannot be made", None));
        };
        let builder = self.file.iter().fold(builder, |builder, file| builder.body(FileBody::of(file)));
        self.api.wait(async {
            let mut request = builder.build()?;
            for name in &self.confirmed {
                request.url_mut().query_pairs_mut().append_pair("confirm", name);
            }
            self.api.client.execute(request).await
        })
    }

    /// Sends the request, and sends it again each time the user confirms the losses that the server names.
    fn response(mut self) -> Result<Response, Failure> {
        let response = self.send()?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match serde_json::from_slice::<api::Failure>(&self.api.wait(response.bytes())?) {
            Ok(api::Failure { losses, .. }) if !losses.is_empty() => {
                if confirm::ask(&losses, &self.confirmed) {
                    if let Some(Err(error)) = self.file.as_deref().map(|mut file| file.rewind()) {
                        let cure =
                            format!("Repeat the command with `--confirm {}`.", sanitize(&losses[0].name));
                        return Err(failed(format_args!("cannot read the file again: {error}"), Some(&cure)));
                    }
                    self.confirmed.extend(losses.into_iter().map(|loss| loss.name));
                    return self.response();
                }
            }
            Ok(failure) if !failure.problems.is_empty() => {
                show_problems(&failure.problems, self.sent.as_ref())
            }
            Ok(failure) => {
                say_error(sanitize(&failure.error), failure.help.as_deref().map(sanitize).as_deref())
            }
            Err(_) => {
                return Err(not_contextor(format!("the server answered {status}")));
            }
        }
        Err(Failure::of_status(status.as_u16()))
    }

    pub fn done(self) -> Result<(), Failure> {
        self.response().map(drop)
    }

    pub fn answer<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let api = self.api;
        serde_json::from_slice(&api.wait(self.response()?.bytes())?)
            .map_err(|error| not_contextor(format!("the server's answer cannot be read: {error}")))
    }

    /// Passes the response's body to `take` in chunks, until `take` returns false.
    pub fn stream(self, mut take: impl FnMut(&[u8]) -> Result<bool, Failure>) -> Result<(), Failure> {
        let (api, mut response) = (self.api, self.response()?);
        while let Some(chunk) = api.wait(response.chunk())? {
            if !take(&chunk)? {
                break;
            }
        }
        Ok(())
    }

    /// As [`Self::stream`], with the data of each server-sent event.
    pub fn events(self, mut take: impl FnMut(&[u8]) -> Result<bool, Failure>) -> Result<(), Failure> {
        let mut received = Vec::new();
        self.stream(|chunk| {
            received.extend_from_slice(chunk);
            while let Some(end) = received.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = received.drain(..=end).collect();
                if !line.strip_prefix(b"data:").map_or(Ok(true), &mut take)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}

struct FileBody {
    file: Arc<std::fs::File>,
    length: Option<u64>,
}

impl FileBody {
    fn of(file: &Arc<std::fs::File>) -> reqwest::Body {
        let length = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        reqwest::Body::wrap(FileBody { file: file.clone(), length })
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = std::io::Error;

    /// Blocks on the file, since the command has nothing else to do.
    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        let mut chunk = Vec::new();
        let read = (&*self.file).take(256 << 10).read_to_end(&mut chunk);
        Poll::Ready(read.map(|length| (length > 0).then(|| Frame::data(chunk.into()))).transpose())
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
