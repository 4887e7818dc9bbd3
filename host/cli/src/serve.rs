//! `contextor serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use contextor::defaults;
use contextor_api::Amounts;
use contextor_connectors::ServerTls;
use contextor_engine::RunOptions;
use contextor_server::{Config, Embedded, EndpointPattern, LogFormat};

use crate::arguments::{
    ClusterArguments, DEFAULT_ADDRESS, MemoryArguments, SandboxArguments, address, interval, within,
};
use crate::failure::Failure;
use crate::signals::{Signals, requested};
use crate::terminal::say_error;
use crate::{cluster, load};

static CONSOLE: Result<Embedded, &str> = include!(concat!(env!("OUT_DIR"), "/console.rs"));
static EXAMPLES: Embedded = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

#[derive(Args)]
#[command(
    after_help = "At the first start, CONTEXTOR_ADMIN_PASSWORD makes the user `admin`. Without it, a set-up link is printed."
)]
pub struct ServeArguments {
    /// Keep everything in this folder: accounts, topologies, their state and users' files.
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A port of this machine, or an address with a port. Port 0 picks one.
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, value_parser = address)]
    listen: SocketAddr,
    /// Serve HTTPS with this PEM file: the certificate, and then its chain.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<String>,
    /// A PEM file with that certificate's private key.
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<String>,
    /// Let topologies connect to HOST:PORT, where either may be `*`, or listen with `listen:ADDRESS:PORT`.
    #[arg(long = "allow", value_name = "ENDPOINT")]
    allowed: Vec<EndpointPattern>,
    /// How the log on standard error is written.
    #[arg(long, value_enum, default_value = "text")]
    pub log_format: Format,
    /// The most topologies for a user, and as many sources and destinations, unless an admin says otherwise.
    #[arg(long, value_name = "N", default_value_t = 100)]
    user_topologies: u32,
    /// The most memory for a user's plugins, windows and buffers.
    #[arg(long, value_name = "MB", default_value_t = 2048)]
    user_memory: u32,
    /// The most disk for a user's files, states and spools.
    #[arg(long, value_name = "MB", default_value_t = 10_240)]
    user_disk: u32,
    /// The largest file that may be uploaded.
    #[arg(long, value_name = "MB", default_value_t = 1024, value_parser = within(1, 1 << 30))]
    upload_size: usize,
    /// The most that one source's spool may take on disk. A full spool holds its source back.
    #[arg(long, value_name = "MB", default_value_t = defaults::SPOOL_MEGABYTES, value_parser = within(1, 1 << 30))]
    spool_size: usize,
    /// The time between checkpoints.
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    checkpoint_every: Duration,
    /// Worker threads, which all topologies share. [default: one for each core]
    #[arg(long, value_name = "N", value_parser = within(1, 1024))]
    threads: Option<usize>,
    /// Tasks for each node that sets no `parallelism`.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 128))]
    parallelism: usize,
    /// The memory for one topology's open windows' rows, past which they go to disk.
    #[arg(long, value_name = "MB", default_value_t = 16, value_parser = within(0, 1 << 20))]
    window_memory: usize,
    #[command(flatten)]
    memory: MemoryArguments,
    #[command(flatten)]
    sandbox: SandboxArguments,
    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl From<Format> for LogFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => LogFormat::Text,
            Format::Json => LogFormat::Json,
        }
    }
}

pub fn serve(arguments: &ServeArguments) -> Result<(), Failure> {
    let files = arguments.tls_certificate.clone().zip(arguments.tls_key.clone());
    let mut environment = load::environment(&arguments.sandbox)?;
    let config = Config {
        data: arguments.data.clone(),
        listen: arguments.listen,
        tls: files.map(|(certificate, key)| ServerTls { certificate, key }),
        admin_password: std::env::var("CONTEXTOR_ADMIN_PASSWORD")
            .ok()
            .filter(|password| !password.is_empty()),
        allowed: arguments.allowed.clone(),
        plugin_folders: arguments.sandbox.folders.clone(),
        limits: Amounts {
            topologies: arguments.user_topologies,
            memory_mb: arguments.user_memory,
            disk_mb: arguments.user_disk,
        },
        upload_bytes: (arguments.upload_size as u64) << 20,
        spool_bytes: (arguments.spool_size as u64) << 20,
        threads: arguments.threads.unwrap_or_else(defaults::threads),
        cluster: cluster::coordination(&arguments.cluster, &Default::default())?,
        partitions: arguments.cluster.partitions.map(|count| count as i32),
        console: CONSOLE,
        examples: EXAMPLES,
        options: RunOptions {
            parallelism: arguments.parallelism,
            window_memory: arguments.window_memory << 20,
            memory_limit: arguments.memory.limit_bytes(),
            checkpoint_every: arguments.checkpoint_every,
            swaps: true,
            ..environment.options
        },
    };
    contextor_server::serve(config, environment.plugin_loader().clone(), || requested(Signals::listen()))
        .map_err(|error| {
            say_error(&error.body.error, error.body.help.as_deref());
            Failure::of_status(error.status.as_u16())
        })
}
