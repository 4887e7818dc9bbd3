//! Connects to the first of a URL's hosts that answers and has the right role.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use contextor_model::connector::Address;
use contextor_model::time::wall_clock;
use native_tls::TlsConnector;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};

use crate::store::{StoreError, StoreResult, TableInfo};

pub struct PostgresServer {
    /// The URL without any secret.
    pub(super) peer: String,
    pub(super) hosts: Vec<Host>,
    pub(super) is_shuffled: bool,
    pub(super) role: Role,
    /// The timeout for connecting to each host.
    pub(super) timeout: Duration,
    /// The configuration for every host, without the host itself.
    pub(super) config: Config,
    pub(super) encryption: Encryption,
    pub(super) tls: TlsConnector,
}

pub(super) struct Host {
    pub name: String,
    /// If an address is given, the name serves only to check the certificate.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn address(&self) -> Address {
        Address {
            host: self.ip.map_or_else(|| self.name.clone(), |ip| ip.to_string()),
            port: self.port,
            listens: false,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Encryption {
    Never,
    IfDemanded,
    IfOffered { is_checked: bool },
    Always,
}

/// libpq's `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Role {
    async fn check(self, client: &Client) -> StoreResult {
        if self == Role::Any {
            return Ok(());
        }
        let asking = "SELECT current_setting('transaction_read_only') = 'on', pg_is_in_recovery()";
        let answer = client.query_typed_one(asking, &[]).await?;
        let objection = match (self, answer.try_get(0)?, answer.try_get(1)?) {
            (Role::ReadWrite, true, _) => "it is read-only",
            (Role::ReadOnly, false, _) => "it is not read-only",
            (Role::Primary, _, true) => "it is a standby",
            (Role::Standby | Role::PreferStandby, _, false) => "it is not a standby",
            _ => return Ok(()),
        };
        Err(StoreError::Outage(objection.into()))
    }
}

/// Whether the server's rules refuse this connection. They may admit the same one with TLS, or without it.
fn is_not_admitted(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|fault| {
        *fault.code() == SqlState::INVALID_AUTHORIZATION_SPECIFICATION || fault.message() == "SSL required"
    })
}

impl PostgresServer {
    pub(super) fn table_info(&self, name: String) -> TableInfo {
        TableInfo { name, peer: self.peer.clone(), addresses: self.hosts.iter().map(Host::address).collect() }
    }

    /// With `writes`, only a host that accepts writes is used, whatever the URL says.
    pub(super) async fn connect(&self, writes: bool) -> StoreResult<Client> {
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        if self.is_shuffled {
            fastrand::Rng::with_seed(wall_clock().cast_unsigned()).shuffle(&mut hosts);
        }
        match self.connect_to_any(&hosts, if writes { Role::ReadWrite } else { self.role }).await {
            Err(StoreError::Outage(_)) if self.role == Role::PreferStandby && !writes => {
                self.connect_to_any(&hosts, Role::Any).await
            }
            outcome => outcome,
        }
    }

    async fn connect_to_any(&self, hosts: &[&Host], role: Role) -> StoreResult<Client> {
        let mut reasons = Vec::new();
        for host in hosts {
            let connecting = async {
                let client = self.negotiate(host).await?;
                role.check(&client).await.map(|()| client)
            };
            let reason = match tokio::time::timeout(self.timeout, connecting).await {
                Ok(Err(StoreError::Outage(reason) | StoreError::Interrupted(reason))) => reason,
                Ok(outcome) => return outcome,
                Err(_) => "it does not answer".into(),
            };
            reasons.push(if hosts.len() == 1 { reason } else { format!("{}: {reason}", host.address()) });
        }
        Err(StoreError::Outage(reasons.join("; ")))
    }

    /// Tries with and without TLS. Unlike libpq, it does not retry without TLS after a wrong password or an untrusted
    /// certificate.
    async fn negotiate(&self, host: &Host) -> Result<Client, tokio_postgres::Error> {
        let (first, second) = match self.encryption {
            Encryption::Never => return self.open(host, SslMode::Disable).await,
            Encryption::Always => return self.open(host, SslMode::Require).await,
            Encryption::IfDemanded => (SslMode::Disable, SslMode::Prefer),
            Encryption::IfOffered { .. } => (SslMode::Prefer, SslMode::Disable),
        };
        let error = match self.open(host, first).await {
            Ok(client) => return Ok(client),
            Err(error) => error,
        };
        let is_handshake = matches!(self.encryption, Encryption::IfOffered { is_checked: false })
            && error.source().is_some_and(|cause| cause.is::<native_tls::Error>());
        if !is_handshake && !is_not_admitted(&error) {
            return Err(error);
        }
        self.open(host, second).await.map_err(|again| if is_not_admitted(&again) { error } else { again })
    }

    async fn open(&self, host: &Host, mode: SslMode) -> Result<Client, tokio_postgres::Error> {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port).ssl_mode(mode);
        if let Some(ip) = host.ip {
            config.hostaddr(ip);
        }
        let (client, work) = config.connect(MakeTlsConnector::new(self.tls.clone())).await?;
        tokio::spawn(work);
        Ok(client)
    }
}
