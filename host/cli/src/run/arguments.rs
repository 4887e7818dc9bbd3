//! The options of `contextor run`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use contextor::defaults;

use crate::arguments::{ClusterArguments, MemoryArguments, TopologyArguments, address, interval, within};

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
    #[arg(long, value_name = "N", default_value_t = defaults::BATCH_ROWS, value_parser = within(1, 1 << 20))]
    pub batch_rows: usize,
    /// The memory for open windows' rows, past which they go to disk.
    #[arg(long, value_name = "MB", default_value_t = defaults::WINDOW_MEGABYTES, value_parser = within(0, 1 << 20))]
    pub window_memory: usize,
    #[command(flatten)]
    pub memory: MemoryArguments,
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
    #[arg(long, value_name = "MB", default_value_t = defaults::SPOOL_MEGABYTES, value_parser = within(1, 1 << 30))]
    pub spool_size: usize,
    /// Stop when a source has given so many rows. This tests a stop and a restore at any row.
    #[arg(long, value_name = "ROWS", hide = true, requires = "directory", value_parser = within(1, u32::MAX.into()))]
    pub stop_after: Option<usize>,
}

#[derive(Args)]
pub struct RecordingArguments {
    /// Keep what the live sources receive, with its arrival times, in this new folder.
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,
    /// Give the sources what was recorded in this folder. No connection is opened, and no sink's file is touched.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["record", "directory", "resets", "watch"])]
    pub replay: Option<PathBuf>,
    /// Write a replay's files into this folder.
    #[arg(long, value_name = "DIR", requires = "replay")]
    pub out: Option<PathBuf>,
    /// Replay so many times as fast as it happened. [default: flat out]
    #[arg(long, value_name = "FACTOR", requires = "replay", value_parser = speed)]
    pub speed: Option<f64>,
    /// Print this stream of a replay, or what this sink would get, as JSON.
    #[arg(long, value_name = "STREAM", requires = "replay")]
    pub show: Option<String>,
}

impl RecordingArguments {
    pub fn is_recording(&self) -> bool {
        self.record.is_some()
    }
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let factor = text.strip_suffix('x').unwrap_or(text).parse().ok();
    factor.filter(|factor| (1e-3..=1e9).contains(factor)).ok_or("expected a number from 0.001 up, such as 60")
}
