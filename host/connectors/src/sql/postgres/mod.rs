//! PostgreSQL. Values cross as text, which every type has, and the server converts them.

mod insert;
mod select;

use std::error::Error;
use std::time::Duration;

use contextor_model::Problem;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};

pub(super) use self::insert::Inserting;
pub(super) use self::select::Selecting;
use super::Database;
use crate::net::{Endpoint, Scheme, root_cause, tls_refusal};
use crate::store::{Setback, Tried, quoted};

const SCHEMES: &[Scheme] = &[
    Scheme { name: "postgres", secure: false, port: 5432 },
    Scheme { name: "postgresql", secure: false, port: 5432 },
];

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);

/// For each transaction, since a pooler may give it another session.
const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3; \
                        SET LOCAL synchronize_seqscans = off";

pub struct Server(Endpoint);

impl Server {
    pub(super) fn of(Database { url, access }: &Database) -> Result<Self, Problem> {
        let (url, options) = url.split_once('?').unwrap_or((url, ""));
        let mut endpoint = Endpoint::new(url, SCHEMES, access)?;
        let is_demanded = match options.strip_prefix("sslmode=").unwrap_or(options) {
            "" | "disable" | "allow" | "prefer" => false,
            "require" | "verify-ca" | "verify-full" => true,
            _ => {
                let problem = Problem::error("`url` takes nothing after `?` but `sslmode`");
                return Err(problem.cure("Give `username`, `password` and `tls` beside it.").at(["url"]));
            }
        };
        endpoint.tls = access.tls(is_demanded)?.map(|tls| tls.connector()).transpose()?;
        Ok(Server(endpoint))
    }

    fn peer(&self) -> String {
        format!("{}/{}", self.0, self.0.path)
    }

    async fn connect(&self) -> Tried<Client> {
        let (Endpoint { host, port, path, username, password, tls, .. }, mut config) =
            (&self.0, Config::new());
        config.host(host).port(*port).application_name("contextor");
        config.user(username.as_deref().unwrap_or("postgres"));
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
        password.iter().for_each(|password| _ = config.password(password));
        if !path.is_empty() {
            config.dbname(path);
        }
        let connecting = async {
            Ok(match tls {
                Some(tls) => {
                    let (client, work) =
                        config.ssl_mode(SslMode::Require).connect(MakeTlsConnector::new(tls.clone())).await?;
                    tokio::spawn(work);
                    client
                }
                None => {
                    let (client, work) = config.connect(NoTls).await?;
                    tokio::spawn(work);
                    client
                }
            })
        };
        let connected = tokio::time::timeout(LONGEST_CONNECT, connecting).await;
        connected.unwrap_or_else(|_| Err(Setback::Outage("it does not answer".into())))
    }
}

/// A dot parts a schema from its table.
fn qualified(table: &str) -> String {
    table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".")
}

impl From<tokio_postgres::Error> for Setback {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(fault) = error.as_db_error() else {
            let is_lost = error.is_closed()
                || error.source().is_some_and(|it| it.is::<std::io::Error>() || it.is::<native_tls::Error>());
            return match tls_refusal(&error) {
                None if is_lost => Setback::Outage(root_cause(&error)),
                refusal => Setback::fatal(refusal.unwrap_or_else(|| root_cause(&error))),
            };
        };
        let reason = fault.message().to_owned();
        match &fault.code().code()[..2] {
            _ if *fault.code() == SqlState::QUERY_CANCELED => Setback::Break(reason),
            // The connection, a conflict with another transaction, resources, a lock, and a shutdown.
            "08" | "40" | "53" | "57" => Setback::Outage(reason),
            _ if *fault.code() == SqlState::LOCK_NOT_AVAILABLE => Setback::Outage(reason),
            _ => Setback::fatal(reason),
        }
    }
}
