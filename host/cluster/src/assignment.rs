//! Starts and stops the runners of one stage, as the stage's group assigns and revokes partitions.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::cancellation::CancellationToken;
use crate::context::HostContext;
use crate::coordination::RebalanceEvent;
use crate::runner::PartitionRunner;

/// How long a revoked partition has for its final commit.
const GRACE: Duration = Duration::from_secs(10);

pub struct AssignedPartitions {
    host: Arc<HostContext>,
    stage: usize,
    runners: BTreeMap<i32, (CancellationToken, Option<JoinHandle<()>>)>,
    /// Dropped once the host is leaving and all runners have stopped.
    at_work: Option<mpsc::Sender<()>>,
}

impl AssignedPartitions {
    pub fn new(host: Arc<HostContext>, stage: usize, at_work: mpsc::Sender<()>) -> Self {
        AssignedPartitions { host, stage, runners: BTreeMap::new(), at_work: Some(at_work) }
    }

    pub fn on_rebalance(&mut self, event: RebalanceEvent) {
        match event {
            RebalanceEvent::Assigned(_) if self.at_work.is_none() => {}
            RebalanceEvent::Assigned(partitions) => partitions.into_iter().for_each(|it| self.start(it)),
            RebalanceEvent::Revoked(partitions) => self.stop(&partitions, GRACE, "hands over"),
            RebalanceEvent::Lost(partitions) => self.stop(&partitions, Duration::ZERO, "has lost"),
            RebalanceEvent::Leaving => {
                self.stop(&Vec::from_iter(self.runners.keys().copied()), GRACE, "hands over");
                self.at_work = None;
            }
        }
    }

    fn start(&mut self, partition: i32) {
        let (host, stage) = (&self.host, self.stage);
        if partition < host.manifest.partitions_of(&host.graph.stages[stage]) {
            self.runners.entry(partition).or_insert_with(|| {
                let (token, progress) = Default::default();
                let runner = PartitionRunner { host: host.clone(), stage, partition, token, progress };
                host.assigned.lock().insert((stage, partition), runner.progress.clone());
                (runner.token.clone(), host.spawn("partition", move || runner.run()))
            });
        }
    }

    /// Blocks until the runners have stopped. `how` is for the log.
    fn stop(&mut self, partitions: &[i32], grace: Duration, how: &str) {
        let runners: Vec<_> = partitions.iter().filter_map(|it| self.runners.remove_entry(it)).collect();
        let numbers: Vec<String> = runners.iter().map(|(partition, _)| partition.to_string()).collect();
        runners.iter().for_each(|(_, (token, _))| token.cancel(grace));
        for (partition, (_, thread)) in runners {
            thread.map(JoinHandle::join);
            self.host.assigned.lock().remove(&(self.stage, partition));
        }
        if !numbers.is_empty() {
            let plural = if numbers.len() == 1 { "" } else { "s" };
            let stage = &self.host.graph.stages[self.stage].name;
            tracing::info!("This host {how} partition{plural} {} of `{stage}`", numbers.join(", "));
        }
    }
}
