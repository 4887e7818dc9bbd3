//! Accepts a bounded number of connections, and runs their TLS handshakes concurrently.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::Problem;
use openssl::pkey::PKey;
use openssl::x509::X509;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_native_tls::TlsAcceptor;

use super::connection::{ClientConnection, HANDSHAKE_TIMEOUT, TimeoutPolicy};
use crate::net::TlsFiles;

/// Well under the usual limit of 1,024 open files. Further clients wait to be accepted.
const MAX_CONNECTIONS: usize = 512;

/// The pause after a failure to accept, as when no more files can be opened.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    /// A PEM file with the server's certificate, and then its chain.
    #[schemars(extend("format" = "path"))]
    pub certificate: String,
    /// A PEM file with that certificate's private key.
    #[schemars(extend("format" = "path"))]
    pub key: String,
}

impl ServerTls {
    pub fn acceptor(&self) -> Result<TlsAcceptor, Problem> {
        let files =
            TlsFiles { ca: None, certificate: Some(self.certificate.clone()), key: Some(self.key.clone()) };
        let identity = files.identity()?.filter(|_| self.is_pair() == Some(true)).ok_or_else(|| {
            Problem::error("`key` is not the key of `certificate`")
                .cure("Put the server's own certificate first in its file, and give that one's key.")
                .at(["tls", "key"])
        })?;
        let acceptor = native_tls::TlsAcceptor::new(identity).map_err(|error| {
            Problem::error(format!("`certificate` cannot be used: {error}")).at(["tls", "certificate"])
        })?;
        Ok(acceptor.into())
    }

    /// Whether the key belongs to the certificate. An acceptor would take any key, and then fail every handshake.
    fn is_pair(&self) -> Option<bool> {
        let certificate = X509::from_pem(&std::fs::read(&self.certificate).ok()?).ok()?;
        let key = PKey::private_key_from_pem_passphrase(&std::fs::read(&self.key).ok()?, b"").ok()?;
        Some(certificate.public_key().ok()?.public_eq(&key))
    }
}

/// A listener for axum, with optional TLS, a limit on connections, and timeouts for slow clients.
pub struct HttpListener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    policy: TimeoutPolicy,
    permits: Arc<Semaphore>,
    handshakes: JoinSet<Option<(ClientConnection, SocketAddr)>>,
}

impl HttpListener {
    pub fn new(socket: TcpListener, tls: Option<TlsAcceptor>, policy: TimeoutPolicy) -> Self {
        HttpListener {
            policy,
            socket,
            tls,
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            handshakes: JoinSet::new(),
        }
    }
}

impl axum::serve::Listener for HttpListener {
    type Io = ClientConnection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (ClientConnection, SocketAddr) {
        loop {
            tokio::select! {
                Some(handshake) = self.handshakes.join_next() => {
                    if let Ok(Some(ready)) = handshake {
                        return ready;
                    }
                }
                arrival = next_client(&self.socket, &self.permits) => {
                    let Ok((stream, client, permit)) = arrival else {
                        tokio::time::sleep(PAUSE).await;
                        continue;
                    };
                    let policy = self.policy;
                    let Some(tls) = self.tls.clone() else { return (ClientConnection::new(stream, permit, policy), client) };
                    self.handshakes.spawn(async move {
                        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?;
                        Some((ClientConnection::new(stream, permit, policy), client))
                    });
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

async fn next_client(
    socket: &TcpListener,
    permits: &Arc<Semaphore>,
) -> io::Result<(TcpStream, SocketAddr, OwnedSemaphorePermit)> {
    let permit = permits.clone().acquire_owned().await.map_err(io::Error::other)?;
    let (stream, client) = socket.accept().await?;
    stream.set_nodelay(true).ok();
    Ok((stream, client, permit))
}
