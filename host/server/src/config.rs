//! The settings that a server is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use contextor_api::Amounts;
use contextor_cluster::KafkaCoordination;
use contextor_connectors::ServerTls;
use contextor_engine::RunOptions;

use crate::allowlist::EndpointPattern;

/// Files that are compiled into the binary: each file's path and content.
pub type Embedded = &'static [(&'static str, &'static [u8])];

pub struct Config {
    pub data: PathBuf,
    pub listen: SocketAddr,
    pub tls: Option<ServerTls>,
    pub admin_password: Option<String>,
    pub allowed: Vec<EndpointPattern>,
    /// Searched after `plugins/` in the data folder.
    pub plugin_folders: Vec<PathBuf>,
    /// The limits of a user for whom an admin has set none.
    pub limits: Amounts,
    pub upload_bytes: u64,
    pub spool_bytes: u64,
    pub threads: usize,
    pub options: RunOptions,
    /// The Kafka brokers of the server's pool, if it joins one.
    pub cluster: Option<KafkaCoordination>,
    /// The number of partitions for the keyed stages of a topology that is new to the pool.
    pub partitions: Option<i32>,
    /// The web console's files, or the reason why the binary has none.
    pub console: Result<Embedded, &'static str>,
    /// The example topologies and their data, from `topologies/`.
    pub examples: Embedded,
}
