//! The settings that a server is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use contextor_api::Amounts;
use contextor_cluster::Fabric;
use contextor_connectors::ServerTls;
use contextor_engine::RunOptions;

use crate::allowlist::EndpointPattern;

/// Files in the binary, by their paths.
pub type Embedded = &'static [(&'static str, &'static [u8])];

pub struct Config {
    pub data: PathBuf,
    pub listen: SocketAddr,
    pub tls: Option<ServerTls>,
    pub admin_password: Option<String>,
    pub allowed: Vec<EndpointPattern>,
    /// Searched after the one in the data folder.
    pub plugin_folders: Vec<PathBuf>,
    /// For users who have none of their own.
    pub limits: Amounts,
    pub upload_bytes: u64,
    pub spool_bytes: u64,
    pub threads: usize,
    pub options: RunOptions,
    /// The brokers of its pool.
    pub cluster: Option<Fabric>,
    /// For the keys of a topology that is new to the pool.
    pub partitions: Option<i32>,
    /// Or why the binary has none.
    pub console: Result<Embedded, &'static str>,
    /// What `topologies/` has.
    pub examples: Embedded,
}
