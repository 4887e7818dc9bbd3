//! One connection to one node. lapin serves it on a thread of its own, so heartbeats continue under back-pressure.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use async_rs::Tokio;
use async_rs::util::RuntimeParts;
use contextor_model::connector::{Error, Link};
use contextor_model::wording::excerpt;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::tcp::{AMQPUriTcpExt, TLSConfig};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties, ErrorKind, Event, ExchangeKind};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::settings::{AmqpBroker, BrokerNode};
use super::socket::{RepairingSocket, SocketReactor};
use crate::net::{root_cause, tls_refusal};

/// The timeout for connecting and declaring together.
const SETUP_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

const REPLY_SUCCESS: u16 = 200;
pub const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
pub const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

pub struct AmqpSession {
    pub connection: Connection,
    /// The node's name in messages to the user.
    pub peer: String,
}

/// The broker's notices about a connection.
pub struct ConnectionEvents(BoxStream<'static, Event>);

pub struct AmqpError {
    pub reason: String,
    /// Another attempt will not help, unless somebody changes the broker.
    pub is_permanent: bool,
}

/// Connects to the first node on which `prepare` succeeds.
pub async fn connect<T, F>(
    broker: &AmqpBroker,
    link: &Link,
    prepare: impl Fn(AmqpSession) -> F,
) -> Result<(T, ConnectionEvents), AmqpError>
where
    F: Future<Output = Result<T, AmqpError>>,
{
    let (mut reasons, mut is_permanent) = (Vec::new(), false);
    for node in &broker.nodes {
        let attempt = async {
            let connection = open_connection(node, broker.heartbeat_seconds, link.name()).await?;
            let events = ConnectionEvents(connection.events_listener().boxed());
            Ok((prepare(AmqpSession { connection, peer: node.to_string() }).await?, events))
        };
        match timeout(SETUP_TIMEOUT, attempt)
            .await
            .unwrap_or_else(|_| Err(AmqpError::transient("it does not answer")))
        {
            Ok(ready) => return Ok(ready),
            Err(failure) => {
                is_permanent |= failure.is_permanent;
                reasons.push(failure.reason);
            }
        }
    }
    reasons.dedup();
    Err(AmqpError { reason: reasons.join("; "), is_permanent })
}

async fn open_connection(node: &BrokerNode, heartbeat_seconds: u16, name: &str) -> lapin::Result<Connection> {
    let (endpoint, tls) = (&node.endpoint, node.tls.clone());
    let mut uri = AMQPUri::default();
    uri.authority.host.clone_from(&endpoint.host);
    uri.authority.port = endpoint.port;
    if let Some(username) = &endpoint.username {
        uri.authority.userinfo.username.clone_from(username);
        uri.authority.userinfo.password = endpoint.password.clone().unwrap_or_default();
    }
    if !endpoint.path.is_empty() {
        uri.vhost.clone_from(&endpoint.path);
    }
    uri.query.heartbeat = Some(heartbeat_seconds);
    let properties = ConnectionProperties::default().with_connection_name(format!("contextor {name}").into());
    let tokio = Tokio::default().with_handle(static_runtime()?.handle().clone());
    let plain = async_rs::Runtime::new(tokio.clone());
    Connection::connector(
        uri,
        async_rs::Runtime::new(RuntimeParts::new(tokio.clone(), SocketReactor(tokio))),
        async move |uri, _| {
            let mut stream = uri.connect_with_config_async(TLSConfig::default(), &plain).await?;
            // lapin's own TLS would trust the system's authorities beside `ca`.
            if let Some(tls) = &tls {
                let builder = tls.builder().map_err(|problem| io::Error::other(problem.message))?;
                stream = stream.into_native_tls(builder, &uri.authority.host).await?;
            }
            Ok(AsyncTcpStream::Plain(RepairingSocket::new(stream)))
        },
        properties,
    )
    .await
}

/// lapin's threads outlive a run by a moment, and panic if the runtime with their timers is gone by then.
fn static_runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let build = || Builder::new_multi_thread().worker_threads(1).thread_name("amqp").enable_all().build();
    RUNTIME.get_or_init(build).as_ref().map_err(|error| error.kind().into())
}

impl AmqpSession {
    /// Returns a channel on which the queue is known to exist. The first declaration is passive, since declaring an
    /// existing queue fails unless every attribute matches.
    pub async fn channel_with_queue(&self, queue: &ShortString) -> Result<Channel, AmqpError> {
        let channel = self.connection.create_channel().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        match channel.queue_declare(queue.clone(), passive, FieldTable::default()).await {
            Err(error) if reply_code(&error) == Some(NOT_FOUND) => {}
            outcome => return Ok(outcome.map(|_| channel)?),
        }
        let channel = self.connection.create_channel().await?;
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(queue.clone(), durable, FieldTable::default()).await?;
        tracing::warn!("{} had no queue `{queue}`, so an empty one was created", self.peer);
        Ok(channel)
    }

    /// Closes the channel first, since only then is the broker sure to have read all that was sent on it.
    pub async fn close(&self, channel: &Channel) {
        let closing = async {
            channel.close(REPLY_SUCCESS, "done".into()).await.ok();
            self.connection.close(REPLY_SUCCESS, "done".into()).await.ok();
        };
        timeout(CLOSE_TIMEOUT, closing).await.ok();
    }
}

/// Fails if the exchange is missing. An exchange is never created, since its type would be a guess.
pub async fn find_exchange(channel: &Channel, exchange: &ShortString) -> Result<(), AmqpError> {
    let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
    let found =
        channel.exchange_declare(exchange.clone(), ExchangeKind::Direct, passive, FieldTable::default());
    found
        .await
        .map_err(|error| AmqpError { is_permanent: reply_code(&error) == Some(NOT_FOUND), ..error.into() })
}

impl ConnectionEvents {
    /// Resolves when the connection is lost. Until then, it shows on the link whether the broker blocks publishers.
    pub async fn lost(&mut self, session: &AmqpSession, link: &Link) -> AmqpError {
        while let Some(event) = self.0.next().await {
            match event {
                Event::ConnectionBlocked(why) => {
                    link.down(&session.peer, format_args!("it blocks publishers: {}", excerpt(&why, 200)));
                }
                Event::ConnectionUnblocked => {
                    link.up(format_args!("is let through by {} again", session.peer))
                }
                // The errors of channels come this way too.
                Event::Error(error) if !session.connection.status().connected() => return error.into(),
                _ => {}
            }
        }
        AmqpError::transient(LOST)
    }
}

pub fn reply_code(error: &lapin::Error) -> Option<u16> {
    if let ErrorKind::ProtocolError(error) = error.kind() { Some(error.get_id()) } else { None }
}

const LOST: &str = "the connection was lost";

impl AmqpError {
    pub fn transient(reason: impl Into<String>) -> Self {
        AmqpError { reason: reason.into(), is_permanent: false }
    }

    pub fn into_error(self, broker: &AmqpBroker) -> Error {
        Error::Refused(format!("cannot use {broker}: {}", self.reason))
    }
}

impl From<lapin::Error> for AmqpError {
    fn from(error: lapin::Error) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(refusal) => {
                let said = excerpt(refusal.get_message().as_str(), 255);
                let is_login = said.contains("Login was refused");
                AmqpError {
                    reason: if is_login { "the username or the password is wrong".into() } else { said },
                    is_permanent: matches!(refusal.get_id(), ACCESS_REFUSED | NOT_ALLOWED),
                }
            }
            ErrorKind::IOError(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {
                AmqpError::transient(LOST)
            }
            ErrorKind::InvalidChannel(_)
            | ErrorKind::InvalidChannelState(..)
            | ErrorKind::InvalidConnectionState(_) => AmqpError::transient(LOST),
            ErrorKind::ParsingError(_) => AmqpError::transient("what it sent cannot be read as AMQP 0-9-1"),
            _ => match tls_refusal(&error) {
                Some(reason) => AmqpError { reason, is_permanent: true },
                None => AmqpError::transient(root_cause(&error)),
            },
        }
    }
}
