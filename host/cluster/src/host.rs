//! One host of a cluster. It joins each stage's consumer group, and runs the partitions that it is assigned.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use contextor_engine::{Meter, ThreadPools};
use contextor_model::connector::Link;

use crate::assignment::AssignedPartitions;
use crate::cancellation::CancellationToken;
use crate::context::{HostContext, HostSettings};
use crate::coordination::{KafkaCoordination, RebalanceEvent, TopicRetention};
use crate::error::Error;
use crate::manifest::JobManifest;
use crate::meters::HostMeters;
use crate::progress::PartitionReport;
use crate::stages::StageGraph;

/// How long to wait for the groups to confirm that this host has left. Otherwise they notice by its session timeout.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct ClusterHost(Arc<HostContext>);

impl ClusterHost {
    /// Checks the topology against the job manifest, and creates the topics. Nothing runs yet. Blocks, and waits for
    /// the brokers until `give_up` is cancelled.
    pub fn prepare(
        graph: StageGraph,
        kafka: KafkaCoordination,
        mut settings: HostSettings,
        pools: ThreadPools,
        give_up: &CancellationToken,
    ) -> Result<Self, Error> {
        let manifest = JobManifest::agree(&graph, settings.partitions, &kafka, give_up)?;
        if let Some(max_hosts) = settings.max_hosts {
            let mut admin = kafka.admin(Link::new(&graph.plan.name), give_up)?;
            admin.ensure_topic(&graph.election_topic(max_hosts), max_hosts, TopicRetention::BrokerDefault)?;
        }
        let windowed = graph.stages.iter().filter(|stage| graph.has_window(stage));
        settings.options.window_memory /=
            windowed.map(|it| manifest.partitions_of(it) as usize).sum::<usize>().max(1);
        let (meters, (assigned, token, failure)) = (HostMeters::new(graph.plan.clone()), Default::default());
        let host = HostContext { graph, manifest, kafka, settings, pools, meters, assigned, token, failure };
        Ok(ClusterHost(Arc::new(host)))
    }

    /// Blocks until [`Self::leave`] is called or a partition fails, and then hands its partitions over.
    pub fn run(&self) -> Result<(), Error> {
        match self.0.settings.max_hosts {
            Some(max_hosts) => self.work_while_elected(self.0.graph.election_topic(max_hosts)),
            None => self.work(&self.0.token),
        }
        self.leave();
        self.0.failure.lock().take().map_or(Ok(()), Err)
    }

    pub fn leave(&self) {
        self.0.token.cancel(Duration::ZERO);
    }

    /// What this host has done so far, for each of the plan's parts. Work that was repeated counts again.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.0.meters.totals()
    }

    /// Each stage's name, and how many partitions it has.
    pub fn stages(&self) -> impl Iterator<Item = (&str, i32)> {
        self.0.graph.stages.iter().map(|stage| (&*stage.name, self.0.manifest.partitions_of(stage)))
    }

    /// How many partitions run the part with this index in the plan. One host may be assigned them all.
    pub fn partitions_with_part(&self, index: usize) -> u64 {
        let stages = self.0.graph.stages.iter().filter(|stage| stage.parts.contains(&index));
        stages.map(|stage| u64::from(self.0.manifest.partitions_of(stage).unsigned_abs())).sum()
    }

    /// The partitions that are assigned to this host.
    pub fn partition_reports(&self) -> Vec<PartitionReport> {
        let (assigned, stages) = (self.0.assigned.lock(), &self.0.graph.stages);
        assigned.iter().map(|((stage, partition), it)| it.report(&stages[*stage].name, *partition)).collect()
    }

    /// Joins a group on a thread of its own, which drops `in_group` once it has left.
    fn join_group(
        &self,
        topic: String,
        until: CancellationToken,
        in_group: mpsc::Sender<()>,
        on_rebalance: impl FnMut(RebalanceEvent) + Send + 'static,
    ) {
        let host = self.0.clone();
        self.0.spawn("group", move || {
            host.kafka
                .join_group(&topic, &until, on_rebalance)
                .unwrap_or_else(|error| host.fail(error.into()));
            drop(in_group);
            Ok(())
        });
    }

    /// Joins the group of every stage, and runs the assigned partitions until cancellation.
    fn work(&self, until: &CancellationToken) {
        let ((at_work, all_done), (in_group, all_left)) = (mpsc::channel(), mpsc::channel());
        for (index, stage) in self.0.graph.stages.iter().enumerate() {
            let mut assigned = AssignedPartitions::new(self.0.clone(), index, at_work.clone());
            self.join_group(stage.changelog.clone(), until.clone(), in_group.clone(), move |it| {
                assigned.on_rebalance(it)
            });
        }
        drop((at_work, in_group));
        all_done.recv().ok();
        all_left.recv_timeout(LEAVE_TIMEOUT).ok();
    }

    /// A consumer group also elects the active hosts. Its topic has one partition for each host that should be active,
    /// and a host works while it has one. So when an active host leaves, a standby takes over.
    fn work_while_elected(&self, topic: String) {
        let ((sender, events), (in_group, has_left)) = (mpsc::channel(), mpsc::channel());
        self.join_group(topic, self.0.token.clone(), in_group, move |it| _ = sender.send(it));
        let (mut held, mut active) = (BTreeSet::new(), None);
        loop {
            let event = events.recv().unwrap_or(RebalanceEvent::Leaving);
            match &event {
                RebalanceEvent::Assigned(assigned) => held.extend(assigned),
                RebalanceEvent::Revoked(gone) | RebalanceEvent::Lost(gone) => {
                    held.retain(|it| !gone.contains(it))
                }
                RebalanceEvent::Leaving => held.clear(),
            }
            if !held.is_empty() && active.is_none() {
                let (host, until) = (self.clone(), CancellationToken::default());
                let token = until.clone();
                let thread = self.0.spawn("active", move || {
                    host.work(&token);
                    Ok(())
                });
                active = Some((thread, until));
            } else if let Some((thread, until)) = active.take_if(|_| held.is_empty()) {
                until.cancel(Duration::ZERO);
                thread.map(JoinHandle::join);
            }
            if matches!(event, RebalanceEvent::Leaving) {
                break;
            }
        }
        has_left.recv_timeout(LEAVE_TIMEOUT).ok();
    }
}
