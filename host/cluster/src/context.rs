//! What the threads of one host share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use contextor_engine::{RunContext, RunOptions, ThreadPools};
use contextor_model::connector;
use parking_lot::Mutex;

use crate::cancellation::CancellationToken;
use crate::coordination::KafkaCoordination;
use crate::error::Error;
use crate::manifest::{JobManifest, KeyedPartitions};
use crate::meters::HostMeters;
use crate::progress::PartitionProgress;
use crate::stages::StageGraph;

/// Plugins import their state on these threads, and need the room.
const STACK_BYTES: usize = 4 << 20;

pub struct HostSettings {
    /// The options of each partition's run. The memory for windows is divided among the partitions.
    pub options: RunOptions,
    pub partitions: Option<KeyedPartitions>,
    /// At most this many hosts work, and the others stand by. All hosts must give the same number.
    pub max_hosts: Option<i32>,
    /// A folder for snapshots of the changelogs.
    pub cache: Option<PathBuf>,
    pub context: Arc<dyn RunContext>,
}

pub struct HostContext {
    pub graph: StageGraph,
    pub manifest: JobManifest,
    pub kafka: KafkaCoordination,
    pub settings: HostSettings,
    pub pools: ThreadPools,
    pub meters: HostMeters,
    /// By stage and partition.
    pub assigned: Mutex<BTreeMap<(usize, i32), Arc<PartitionProgress>>>,
    /// Cancelled when the host is to leave the cluster.
    pub token: CancellationToken,
    pub failure: Mutex<Option<Error>>,
}

impl HostContext {
    /// Runs `work` on a thread. An error or a panic there stops the host.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() -> Result<(), Error> + Send + 'static,
    ) -> Option<JoinHandle<()>> {
        let (host, span) = (self.clone(), tracing::Span::current());
        let spawned =
            std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(move || {
                let broken = |_| Err(connector::Error::Input("a task ended unexpectedly".into()).into());
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| span.in_scope(work)));
                outcome.unwrap_or_else(broken).unwrap_or_else(|error| host.fail(error));
            });
        let unstarted = |cause| connector::Error::Io { action: "start a thread".into(), cause };
        spawned.map_err(|cause| self.fail(unstarted(cause).into())).ok()
    }

    /// The first failure stops the host, and is the one reported.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.token.cancel(Duration::ZERO);
    }
}
