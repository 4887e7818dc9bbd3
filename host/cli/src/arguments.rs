//! The options that several commands share, and the parsers of their values.

use contextor::{Limits, defaults};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use contextor_model::time::{DAY, MILLISECOND, parse_duration};

/// Where a server listens, and where its clients look for it.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7700";

#[derive(Args, Clone)]
pub struct TopologyArguments {
    /// The topology, in YAML: a native one, or a Flux file.
    pub file: PathBuf,
    /// Give a variable a value.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub assignments: Vec<(String, String)>,
    /// Read variables from a YAML, .properties or .env file. `--set` wins over it.
    #[arg(long = "vars", value_name = "FILE")]
    pub variable_files: Vec<PathBuf>,
    #[command(flatten)]
    pub flux: FluxArguments,
    #[command(flatten)]
    pub sandbox: SandboxArguments,
}

#[derive(Args, Clone, Default)]
pub struct FluxArguments {
    /// Fill in a Flux file's `${name}` from this .properties file.
    #[arg(long = "filter", value_name = "FILE")]
    pub filters: Vec<PathBuf>,
    /// Fill in a Flux file's `${ENV-NAME}` from the environment.
    #[arg(long)]
    pub env_filter: bool,
}

#[derive(Args, Clone)]
pub struct SandboxArguments {
    /// Look for plugins in this folder or .wasm file too. They hide built-ins of the same name.
    #[arg(long = "plugins", value_name = "DIR")]
    pub folders: Vec<PathBuf>,
    /// The most memory for one instance of a plugin.
    #[arg(long, value_name = "MB", default_value_t = SandboxArguments::default().plugin_memory, value_parser = within(4, 4096))]
    pub plugin_memory: usize,
    /// The most time for one call to a plugin.
    #[arg(long, value_name = "SECONDS", default_value_t = SandboxArguments::default().plugin_timeout, value_parser = within(1, 86_400))]
    pub plugin_timeout: usize,
}

impl Default for SandboxArguments {
    fn default() -> Self {
        let Limits { memory_megabytes, seconds_per_call } = defaults::LIMITS;
        SandboxArguments {
            folders: Vec::new(),
            plugin_memory: memory_megabytes,
            plugin_timeout: seconds_per_call as usize,
        }
    }
}

impl SandboxArguments {
    pub fn limits(&self) -> Limits {
        Limits { memory_megabytes: self.plugin_memory, seconds_per_call: self.plugin_timeout as u64 }
    }
}

#[derive(Args)]
pub struct MemoryArguments {
    /// The most memory for this process. A topology whose state grows is warned at half of it, and stopped at
    /// the limit. [default: 90% of the machine's or the container's memory]
    #[arg(long, value_name = "MB", value_parser = within(16, 1 << 30))]
    memory_limit: Option<usize>,
}

impl MemoryArguments {
    pub fn limit_bytes(&self) -> usize {
        self.memory_limit.map_or_else(defaults::memory_limit, |megabytes| megabytes.saturating_mul(1 << 20))
    }
}

#[derive(Args)]
pub struct ClusterArguments {
    /// Share the work with the other hosts that name these Kafka brokers, which then keep the state.
    #[arg(long = "cluster", value_name = "BROKERS")]
    pub brokers: Option<String>,
    /// Into how many partitions a new cluster divides the keys. [default: as its widest source, and at least 6]
    #[arg(long, value_name = "N", requires = "brokers", value_parser = within(1, 1024))]
    pub partitions: Option<usize>,
    /// For the cluster's brokers: `username`, `mechanism`, `tls`, `tls.ca`, `tls.certificate`, `tls.key`, or one of
    /// librdkafka's properties. The password is in CONTEXTOR_CLUSTER_PASSWORD.
    #[arg(long = "cluster-property", value_name = "NAME=VALUE", requires = "brokers", value_parser = assignment)]
    pub properties: Vec<(String, String)>,
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text
        .strip_prefix("localhost:")
        .unwrap_or(text)
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or an address with one, such as 0.0.0.0:7700")
}

pub fn within(min: u64, max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(min..=max)
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let nanoseconds = parse_duration(text).ok().filter(|length| (MILLISECOND..=DAY).contains(length));
    nanoseconds
        .map(|length| Duration::from_nanos(length.cast_unsigned()))
        .ok_or("expected a duration from 1ms to 1d")
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE"),
    }
}
