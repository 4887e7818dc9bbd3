//! Opens connections, and finds the version that a broker speaks.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use contextor_model::connector::{Error, Link};
use contextor_model::time::wall_clock;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connection::Stream;
use super::{Cause, Connection, Loss, Version};
use crate::net::Endpoint;

const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Broker {
    pub endpoint: Endpoint,
    pub qos: u8,
    pub version: Option<Version>,
    /// In seconds.
    pub keep_alive: u16,
    pub client_id: Option<String>,
}

/// What the broker keeps while we are away. In 3.1.1 a session has no expiry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    /// Nothing, and it drops what it had.
    None,
    /// For reconnecting within a run.
    Brief,
    /// For the next run.
    Lasting,
}

impl Session {
    pub fn expiry_seconds(self) -> u32 {
        match self {
            Session::None => 0,
            Session::Brief => 5 * 60,
            Session::Lasting => 30 * 24 * 60 * 60,
        }
    }
}

pub struct Dialer {
    pub broker: Broker,
    client_id: String,
    /// The version of the last connection.
    spoken: Option<Version>,
}

impl Dialer {
    pub fn new(broker: Broker, identity: Option<&str>) -> Self {
        // Every broker must accept up to 23 letters and digits.
        let random = || format!("ctx{:016x}", RandomState::new().hash_one(wall_clock()));
        let client_id = broker.client_id.clone().or(identity.map(String::from)).unwrap_or_else(random);
        Dialer { broker, client_id, spoken: None }
    }

    pub fn has_connected(&self) -> bool {
        self.spoken.is_some()
    }

    /// Such as `mqtt://host:1883 (MQTT 5, client id a1)`.
    pub fn describe(&self, connection: &Connection) -> String {
        format!("{} ({}, client id {})", self.broker.endpoint, connection.out.version.name(), self.client_id)
    }

    pub fn refusal(&self, loss: &Loss) -> Error {
        Error::Refused(format!("cannot use {}: {}", self.broker.endpoint, loss.reason))
    }

    pub fn report(&self, loss: &Loss, link: &Link) {
        let may_be_ousted =
            loss.cause == Cause::Unexplained && self.has_connected() && self.broker.client_id.is_some();
        let hint = if may_be_ousted { "; does another client have the same `client_id`?" } else { "" };
        link.down(&self.broker.endpoint, format_args!("{}{hint}", loss.reason));
    }

    pub async fn connect(&mut self, session: Session) -> Result<Connection, Loss> {
        let mut outcome = self.attempt(self.broker.version.unwrap_or(Version::V5), session).await;
        // Some brokers refuse version 5 by hanging up. So does one that is restarting.
        let refuses_5 = outcome.as_ref().is_err_and(|loss| {
            loss.cause == Cause::Version
                || loss.cause == Cause::Unexplained && self.spoken != Some(Version::V5)
        });
        if refuses_5 && self.broker.version.is_none() {
            outcome = self.attempt(Version::V3, session).await;
        }
        outcome.inspect(|connection| self.spoken = Some(connection.out.version)).map_err(|it| self.advise(it))
    }

    fn advise(&self, mut loss: Loss) -> Loss {
        let endpoint = &self.broker.endpoint;
        loss.reason += match loss.cause {
            Cause::Denied if loss.reason == "not authorized" => "; check `username` and `password`",
            Cause::Version => "; check `version`",
            Cause::Unexplained if endpoint.tls.is_none() && !self.has_connected() => {
                "; if this port is for TLS, write `mqtts://`"
            }
            _ => "",
        };
        loss
    }

    async fn attempt(&self, version: Version, session: Session) -> Result<Connection, Loss> {
        let Broker { endpoint, keep_alive, .. } = &self.broker;
        let connecting = async {
            let mut connection = Connection::new(open(endpoint).await?, version);
            connection.out.connect(endpoint, &self.client_id, *keep_alive, session);
            connection.await_acceptance(*keep_alive).await?;
            Ok(connection)
        };
        timeout(TIME_TO_CONNECT, connecting)
            .await
            .map_err(|_| Cause::Passing.because("it does not answer"))?
    }
}

async fn open(endpoint: &Endpoint) -> Result<Box<dyn Stream>, Loss> {
    let socket = TcpStream::connect((endpoint.host.as_str(), endpoint.port))
        .await
        .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        .map_err(|error| Loss::of_error(&error, Cause::Passing))?;
    let Some(tls) = endpoint.tls.clone() else { return Ok(Box::new(socket)) };
    match tokio_native_tls::TlsConnector::from(tls).connect(&endpoint.host, socket).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => {
            let mut loss = Loss::of_error(&error, Cause::Passing);
            if !loss.is_refusal() {
                loss.reason = format!("the TLS handshake failed: {}", loss.reason);
            }
            Err(loss)
        }
    }
}
