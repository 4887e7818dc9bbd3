//! Opens connections, and finds the version that a broker speaks.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use contextor_model::connector::{Error, Link};
use contextor_model::time::wall_clock;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connection::{ByteStream, MqttConnection};
use super::error::{MqttError, MqttErrorKind};
use super::{SessionLifetime, Version};
use crate::net::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The checked settings for one broker.
#[derive(Clone)]
pub struct MqttBroker {
    pub endpoint: Endpoint,
    pub qos: u8,
    pub version: Option<Version>,
    /// In seconds.
    pub keep_alive: u16,
    pub client_id: Option<String>,
}

/// Connects to one broker, always under the same client id.
pub struct MqttClient {
    pub broker: MqttBroker,
    client_id: String,
    /// The version of the last connection.
    last_version: Option<Version>,
}

impl MqttClient {
    pub fn new(broker: MqttBroker, identity: Option<&str>) -> Self {
        // Every broker must accept up to 23 letters and digits.
        let random = || format!("ctx{:016x}", RandomState::new().hash_one(wall_clock()));
        let client_id = broker.client_id.clone().or(identity.map(String::from)).unwrap_or_else(random);
        MqttClient { broker, client_id, last_version: None }
    }

    pub fn has_connected(&self) -> bool {
        self.last_version.is_some()
    }

    /// Returns a text such as `mqtt://host:1883 (MQTT 5, client id a1)`.
    pub fn describe(&self, connection: &MqttConnection) -> String {
        format!("{} ({}, client id {})", self.broker.endpoint, connection.out.version.name(), self.client_id)
    }

    pub fn refusal(&self, error: &MqttError) -> Error {
        Error::Refused(format!("cannot use {}: {}", self.broker.endpoint, error.reason))
    }

    pub fn report(&self, error: &MqttError, link: &Link) {
        let may_be_taken_over = error.kind == MqttErrorKind::Unexplained
            && self.has_connected()
            && self.broker.client_id.is_some();
        let hint = if may_be_taken_over { "; does another client have the same `client_id`?" } else { "" };
        link.down(&self.broker.endpoint, format_args!("{}{hint}", error.reason));
    }

    pub async fn connect(&mut self, session: SessionLifetime) -> Result<MqttConnection, MqttError> {
        let mut outcome = self.attempt(self.broker.version.unwrap_or(Version::V5), session).await;
        // Some brokers refuse version 5 by closing the connection, but so does a broker that is restarting.
        let refuses_5 = outcome.as_ref().is_err_and(|error| {
            error.kind == MqttErrorKind::Version
                || error.kind == MqttErrorKind::Unexplained && self.last_version != Some(Version::V5)
        });
        if refuses_5 && self.broker.version.is_none() {
            outcome = self.attempt(Version::V3, session).await;
        }
        outcome
            .inspect(|connection| self.last_version = Some(connection.out.version))
            .map_err(|it| self.with_hint(it))
    }

    fn with_hint(&self, mut error: MqttError) -> MqttError {
        let endpoint = &self.broker.endpoint;
        error.reason += match error.kind {
            MqttErrorKind::Denied if error.reason == "not authorized" => "; check `username` and `password`",
            MqttErrorKind::Version => "; check `version`",
            MqttErrorKind::Unexplained if endpoint.tls.is_none() && !self.has_connected() => {
                "; if this port is for TLS, write `mqtts://`"
            }
            _ => "",
        };
        error
    }

    async fn attempt(&self, version: Version, session: SessionLifetime) -> Result<MqttConnection, MqttError> {
        let MqttBroker { endpoint, keep_alive, .. } = &self.broker;
        let connecting = async {
            let mut connection = MqttConnection::new(open(endpoint).await?, version);
            connection.out.connect(endpoint, &self.client_id, *keep_alive, session);
            connection.await_conn_ack(*keep_alive).await?;
            Ok(connection)
        };
        timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|_| MqttErrorKind::Transient.because("it does not answer"))?
    }
}

async fn open(endpoint: &Endpoint) -> Result<Box<dyn ByteStream>, MqttError> {
    let socket = TcpStream::connect((endpoint.host.as_str(), endpoint.port))
        .await
        .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        .map_err(|error| MqttError::of_error(&error, MqttErrorKind::Transient))?;
    let Some(tls) = endpoint.tls.clone() else { return Ok(Box::new(socket)) };
    match tokio_native_tls::TlsConnector::from(tls).connect(&endpoint.host, socket).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => {
            let mut error = MqttError::of_error(&error, MqttErrorKind::Transient);
            if !error.is_refusal() {
                error.reason = format!("the TLS handshake failed: {}", error.reason);
            }
            Err(error)
        }
    }
}
