//! Takes the body of each request as a message, and responds once the message is durable.

mod auth;
mod batcher;
mod connection;
mod listener;
mod request;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use contextor_formats::SourceFormat;
use contextor_formats::field::FieldSettings;
use contextor_formats::settings::Setting;
use contextor_model::Problem;
use contextor_model::connector::{Address, Error, Feed, Planned, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_native_tls::TlsAcceptor;

use self::auth::{Authenticator, Credentials};
pub use self::connection::TimeoutPolicy;
pub use self::listener::{HttpListener, ServerTls};
use self::request::RequestHandler;
use crate::net::{MessageReceiver, plan_message_source};

/// How long a stop waits for the requests that are under way.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A server that takes POST and PUT requests. Each body is a message.
    http: ServerSettings,
    /// How bodies are written. JSON unless given.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct ServerSettings {
    /// A port, for this machine only; or an address with a port, such as `0.0.0.0:8080`. Port 0 picks one.
    listen: Setting<u16, String>,
    /// Take only this path and those under it, such as `/readings`.
    path: Option<String>,
    #[serde(flatten)]
    credentials: Credentials,
    /// The files to serve HTTPS with.
    tls: Option<ServerTls>,
}

#[derive(Clone)]
struct HttpServer {
    address: SocketAddr,
    /// With no `/` at either end.
    prefix: String,
    authenticator: Option<Authenticator>,
    tls: Option<TlsAcceptor>,
}

pub fn plan(Settings { http, format, fields }: Settings) -> Planned<dyn Source> {
    plan_message_source(http.check().map_err(|problem| vec![problem.at(["http"])]), format, &fields)
}

impl ServerSettings {
    fn check(&self) -> Result<HttpServer, Problem> {
        let path = self.path.as_deref().unwrap_or_default();
        if path.contains(['?', '#', '*', '{']) {
            return Err(Problem::error("`path` is the plain start of a path, with no query or wildcard")
                .cure("Write it as `/readings`. A field can take what follows from `$topic[1]`.")
                .at(["path"]));
        }
        let address = self.address().ok_or_else(|| {
            Problem::error("`listen` is neither a port, nor an IP address with a port")
                .cure("Write `8080` for this machine only, or `0.0.0.0:8080` for any.")
                .at(["listen"])
        })?;
        Ok(HttpServer {
            address,
            prefix: request::topic_of(path.trim_matches('/')),
            authenticator: self.credentials.authenticator()?,
            tls: self.tls.as_ref().map(ServerTls::acceptor).transpose()?,
        })
    }

    fn address(&self) -> Option<SocketAddr> {
        let on_loopback = |port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port);
        match &self.listen {
            Setting::Short(port) => Some(on_loopback(*port)),
            Setting::Long(text) => {
                let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
                port.map(on_loopback).ok().or(text.parse().ok())
            }
        }
    }
}

impl HttpServer {
    /// Leaves out the path, which may be a secret.
    fn url(&self, address: SocketAddr) -> String {
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }
}

impl MessageReceiver for HttpServer {
    const SEPARATOR: char = '/';

    fn describe(&self) -> Vec<String> {
        let credentials = self.authenticator.as_ref().map(|it| format!(", with {} credentials", it.scheme));
        vec![format!("requests to {}{}", self.url(self.address), credentials.unwrap_or_default())]
    }

    fn addresses(&self) -> Vec<Address> {
        vec![Address { host: self.address.ip().to_string(), port: self.address.port(), listens: true }]
    }

    fn warnings(&self) -> Vec<Problem> {
        if self.authenticator.is_some() || self.address.ip().is_loopback() {
            return Vec::new();
        }
        let warning = Problem::warning("anybody who can reach this machine can send rows");
        vec![warning.cure("Add a `token`, or a `username` and a `password`.").at(["http", "listen"])]
    }

    async fn receive(self, feed: Feed) -> Result<(), Error> {
        let cannot_listen = |cause| Error::Io { action: format!("listen on {}", self.address), cause };
        let socket = TcpListener::bind(self.address).await.map_err(cannot_listen)?;
        let address = socket.local_addr().map_err(cannot_listen)?;
        feed.link().up(format_args!("is listening on {}", self.url(address)));

        let (batcher, submitting) = batcher::open(feed.clone());
        let handler = RequestHandler {
            prefix: self.prefix,
            authenticator: self.authenticator,
            batcher,
            feed: feed.clone(),
        };
        let router = Router::new().fallback(request::respond).with_state(Arc::new(handler));
        let stop = feed.clone();
        let serving = axum::serve(HttpListener::new(socket, self.tls, TimeoutPolicy::Fixed), router)
            .with_graceful_shutdown(async move { stop.stopped().await });
        let shutdown = async {
            submitting.await;
            tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        };
        tokio::select! {
            served = serving.into_future() => served.map_err(cannot_listen),
            () = shutdown => Ok(()),
        }
    }
}
