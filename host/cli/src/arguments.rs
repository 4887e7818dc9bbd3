use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand};
use contextor_model::time::{DAY, MILLISECOND, parse_duration};

use crate::client::{ClientCommand, HostedPluginCommand};
use crate::dead_letters::DeadLetterArguments;
use crate::graph::Language;
use crate::lab::sweep::SweepArguments;
use crate::lab::test::TestArguments;
use crate::plugin::Lang;
use crate::query::QueryArguments;
use crate::run::{RecordingArguments, USUAL_BATCH_ROWS, USUAL_WINDOW_MEGABYTES};
use crate::serve::ServeArguments;

/// Fuse and analyse sensor streams: topologies in YAML, algorithms in sandboxed WebAssembly.
#[derive(Parser)]
#[command(name = "contextor", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Log more, plugins' debug lines included.
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

const EXIT_CODES: &str = "Exit codes: 0 done; 1 the run failed; 2 the topology or the command is wrong.";

#[derive(Subcommand)]
pub enum Command {
    /// Write an example to start from: a topology, its readings and their known incidents.
    Init {
        /// Where to write it. No file is overwritten.
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Run a topology until its input ends, or until Ctrl-C.
    Run(RunArguments),
    /// Report every problem in a topology, then show the fields on every edge.
    Check(CheckArguments),
    /// Run a topology's `tests`, in simulated time. No broker is contacted, and no sink is written to.
    Test(TestArguments),
    /// Run a topology with every combination of some variables' values, and rank them.
    Sweep(SweepArguments),
    /// Answer a question about the past and the live stream, again and again.
    Query(QueryArguments),
    /// Show the rows that a live run's sinks and plugins have set aside, or send them again.
    DeadLetters(DeadLetterArguments),
    /// Print a Storm Flux file as a native topology.
    Import(TopologyArguments),
    /// List the installed plugins, or show one's parameters.
    Plugins(PluginsArguments),
    /// Make, build and test a plugin of your own, and upload it to a server.
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Run a topology's nodes as a bolt in Apache Storm, which starts this command from a ShellBolt.
    StormBolt(BoltArguments),
    /// Print the JSON Schema of a topology, for an editor to check and complete it by.
    Schema(SandboxArguments),
    /// Print the script with which a shell completes these commands.
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages, for a package.
    #[command(hide = true)]
    Manual {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Host topologies for a team, behind an HTTP API. The commands below are its clients.
    Serve(ServeArguments),
    #[command(flatten)]
    Client(ClientCommand),
}

#[derive(Args)]
pub struct BoltArguments {
    #[command(flatten)]
    pub topology: TopologyArguments,
    /// Worker threads for this one of Storm's tasks.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 1024))]
    pub threads: usize,
    /// The memory for open windows' rows, past which they go to disk.
    #[arg(long, value_name = "MB", default_value_t = USUAL_WINDOW_MEGABYTES, value_parser = within(0, 1 << 20))]
    pub window_memory: usize,
}

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Make a working project, with a test, sample input and a topology.
    New {
        /// The plugin's name, which is also its folder's. A path may come before it.
        name: PathBuf,
        /// The language to write it in.
        #[arg(long, value_enum, default_value = "rust")]
        lang: Lang,
    },
    /// Build a project, and leave NAME.wasm in its folder.
    Build(ProjectArguments),
    /// Build a project, run its topology.yaml in the sandbox, and check the contract. No sink is written to.
    Test(ProjectArguments),
    #[command(flatten)]
    Hosted(HostedPluginCommand),
}

#[derive(Args)]
pub struct ProjectArguments {
    /// The project's folder.
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: PathBuf,
    #[command(flatten)]
    pub sandbox: SandboxArguments,
}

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

#[derive(Args)]
pub struct CheckArguments {
    #[command(flatten)]
    pub topology: TopologyArguments,
    /// Print only the graph, for Mermaid or for Graphviz.
    #[arg(long, value_enum, value_name = "LANGUAGE", num_args = 0..=1, require_equals = true, default_missing_value = "mermaid")]
    pub graph: Option<Language>,
    /// Also show the stages and topics that it would have on a cluster. No broker is contacted.
    #[arg(long, value_name = "BROKERS", num_args = 0..=1, default_missing_value = "")]
    pub cluster: Option<String>,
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
        SandboxArguments { folders: Vec::new(), plugin_memory: 512, plugin_timeout: 10 }
    }
}

#[derive(Args)]
#[command(mut_arg("brokers", |it| it.conflicts_with_all(["watch", "no_state", "resets", "stop_after", "move_state_every", "record", "replay"])))]
pub struct RunArguments {
    #[command(flatten)]
    pub topology: TopologyArguments,
    #[command(flatten)]
    pub state: StateArguments,
    #[command(flatten)]
    pub cluster: ClusterArguments,
    #[command(flatten)]
    pub recording: RecordingArguments,
    /// Apply changes to the topology, what it includes, its variable files and its plugins while it runs.
    #[arg(long)]
    pub watch: bool,
    /// Worker threads. [default: one for each core]
    #[arg(long, value_name = "N", value_parser = within(1, 1024))]
    pub threads: Option<usize>,
    /// Tasks for each node that sets no `parallelism`. [default: one for each thread, up to 8]
    #[arg(long, value_name = "N", value_parser = within(1, 128))]
    pub parallelism: Option<usize>,
    /// The most rows in one batch. Results do not depend on it.
    #[arg(long, value_name = "N", default_value_t = USUAL_BATCH_ROWS, value_parser = within(1, 1 << 20))]
    pub batch_rows: usize,
    /// The memory for open windows' rows, past which they go to disk.
    #[arg(long, value_name = "MB", default_value_t = USUAL_WINDOW_MEGABYTES, value_parser = within(0, 1 << 20))]
    pub window_memory: usize,
    /// Serve Prometheus metrics at /metrics, to anybody: on a port of this machine, or at an address.
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub metrics: Option<SocketAddr>,
    /// Exit with 1 if any row is rejected or fails.
    #[arg(long)]
    pub strict: bool,
    /// After every so many rows, move each plugin's state to a new instance. This tests its export and import.
    #[arg(long, value_name = "ROWS", hide = true, value_parser = within(1, u32::MAX.into()))]
    pub move_state_every: Option<usize>,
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

#[derive(Args)]
pub struct StateArguments {
    /// Keep checkpoints in this folder, and go on from them after a stop or a crash. [default: with a broker, a
    /// listener, a poll or a followed file, a folder of its own under $XDG_STATE_HOME; otherwise none]
    #[arg(long = "state", value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Keep no state, though the input is live. Results are still added to their files.
    #[arg(long, conflicts_with_all = ["directory", "resets"])]
    pub no_state: bool,
    /// Discard the state of a node, a source or a sink. It applies once, even if the flag stays.
    #[arg(long = "reset", value_name = "NODE")]
    pub resets: Vec<String>,
    /// The time between checkpoints.
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    pub checkpoint_every: Duration,
    /// The most that one source's spool may take on disk. A full spool holds its source back.
    #[arg(long, value_name = "MB", default_value_t = 1024, value_parser = within(1, 1 << 30))]
    pub spool_size: usize,
    /// Stop when a source has given so many rows. This tests a stop and a restore at any row.
    #[arg(long, value_name = "ROWS", hide = true, requires = "directory", value_parser = within(1, u32::MAX.into()))]
    pub stop_after: Option<usize>,
}

#[derive(Args)]
pub struct PluginsArguments {
    /// The plugin to show, as NAME or NAME@VERSION.
    pub name: Option<String>,
    /// Also look where this topology would.
    #[arg(long, value_name = "FILE")]
    pub topology: Option<PathBuf>,
    /// Give a variable of that topology a value.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment, requires = "topology")]
    pub assignments: Vec<(String, String)>,
    /// Read its variables from a YAML, .properties or .env file.
    #[arg(long = "vars", value_name = "FILE", requires = "topology")]
    pub variable_files: Vec<PathBuf>,
    /// Print the whole reference, or the one plugin's page, as Markdown.
    #[arg(long)]
    pub markdown: bool,
    #[command(flatten)]
    pub sandbox: SandboxArguments,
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

pub fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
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
