//! Runs one partition of one stage, on a thread of its own, for as long as the partition is assigned to this host.
//!
//! The cluster's central rule lives here. A runner takes over the partition's transactional id before it reads the
//! changelog, and commits output, state and offsets together. So only the last runner to restore a partition can commit
//! for it, whatever the consumer group believes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_engine::{ChangelogEntries, RestoredState, Run};
use contextor_model::connector::{self, Link};
use contextor_model::wording::counted;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::cancellation::CancellationToken;
use crate::changelog::{ChangelogReader, ChangelogWriter};
use crate::context::HostContext;
use crate::coordination::{TransactionLimits, TransactionalProducer};
use crate::error::Error;
use crate::feed::FeedWriter;
use crate::partition_plan::PartitionPlanner;
use crate::progress::{PartitionPhase, PartitionProgress};
use crate::stages::Stage;

/// The pause before a fenced runner starts again. If the partition has moved to another host, the group says so
/// meanwhile.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(60);

/// How long a feed's source has to disconnect from its broker.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct PartitionRunner {
    pub host: Arc<HostContext>,
    pub stage: usize,
    pub partition: i32,
    pub token: CancellationToken,
    pub progress: Arc<PartitionProgress>,
}

enum AttemptError {
    Retriable(String),
    Fatal(Error),
}

impl<E: Into<Error>> From<E> for AttemptError {
    fn from(error: E) -> Self {
        AttemptError::Fatal(error.into())
    }
}

impl PartitionRunner {
    fn stage(&self) -> &Stage {
        &self.host.graph.stages[self.stage]
    }

    fn name(&self) -> String {
        format!("Partition {} of `{}`", self.partition, self.stage().name)
    }

    fn link(&self) -> Link {
        Link::new(&self.stage().name)
    }

    /// Returns after cancellation, or after a failure that going back to the last commit cannot cure.
    pub fn run(&self) -> Result<(), Error> {
        let mut limits = TransactionLimits::new(self.host.settings.options.checkpoint_every);
        while !self.token.is_cancelled() {
            match self.attempt(&mut limits) {
                Ok(()) => {}
                Err(AttemptError::Retriable(reason)) => {
                    tracing::warn!("{} goes back to its last commit: {reason}", self.name());
                    self.token.sleep(RETRY_PAUSE);
                }
                Err(AttemptError::Fatal(error)) if self.token.is_cancelled() => {
                    tracing::info!("{} is given up as of its last commit: {error}", self.name());
                }
                Err(AttemptError::Fatal(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn read_changelog(
        &self,
        token: &CancellationToken,
        progress: &PartitionProgress,
    ) -> Result<(ChangelogEntries, u64), connector::Error> {
        let (partition, folder) =
            ((&*self.stage().changelog, self.partition), self.host.settings.cache.as_deref());
        ChangelogReader { partition, manifest_id: self.host.manifest.id, folder }
            .read(&mut self.host.kafka.admin(self.link(), token)?, progress)
    }

    fn attempt(&self, limits: &mut TransactionLimits) -> Result<(), AttemptError> {
        let (kafka, name) = (&self.host.kafka, format!("{}-{}", self.stage().changelog, self.partition));
        self.progress.reset();
        let transaction = kafka.transactional_producer(&name, limits, self.link(), &self.token)?;
        let outcome = self.start(&transaction, &name).and_then(|run| self.supervise(run));
        transaction.abort();
        match (outcome, transaction.retriable_failure(limits)) {
            (Err(_), Some(reason)) => Err(AttemptError::Retriable(reason)),
            (outcome, _) => outcome,
        }
    }

    /// Restores the partition's state, and starts the engine.
    fn start(&self, transaction: &Arc<TransactionalProducer>, name: &str) -> Result<Run, AttemptError> {
        let HostContext { settings, pools, .. } = &*self.host;
        let (began, stage, partition) = (Instant::now(), self.stage, self.partition);
        let progress = &*self.progress;
        let (entries, changes) = self.read_changelog(&self.token, progress)?;
        let (count, topic) = (entries.len() as u64, self.stage().changelog.clone());
        let plan = PartitionPlanner { host: &self.host, transaction, progress, stage, partition }.plan()?;
        let log = Box::new(ChangelogWriter { transaction: transaction.clone(), topic, partition });
        let state = RestoredState::of_changelog(&plan, name, log, entries)?;
        let (context, plan) = (settings.context.clone(), Arc::new(plan));
        let run = pools.io.block_on(Run::start_in(context, plan, settings.options, pools, Some(state)))?;
        progress.set_phase(PartitionPhase::Running);
        let restored = format!(", with {} after {} read", counted(count, "item"), counted(changes, "change"));
        let restored = if count > 0 {
            format!("{restored} in {:.2} s", began.elapsed().as_secs_f64())
        } else {
            String::new()
        };
        tracing::info!("{} runs here{restored}", self.name());
        Ok(run)
    }

    /// Waits for the run to end, and stops it on cancellation. Meanwhile, other threads write the feed and the
    /// snapshots.
    fn supervise(&self, mut run: Run) -> Result<(), AttemptError> {
        let (registration, stop_handle, run_ended) =
            (self.host.meters.register(&run), run.stop_handle(), CancellationToken::default());
        let feed = |topic| {
            let outcome = self.write_feed(topic, &run_ended);
            stop_handle.stop();
            outcome
        };
        let outcome = std::thread::scope(|scope| {
            let feeding = self.stage().feed.as_ref().map(|topic| scope.spawn(|| feed(topic)));
            if self.host.settings.cache.is_some() {
                scope.spawn(|| self.refresh_snapshots(&run_ended));
            }
            let ending = self.host.pools.io.block_on(async {
                tokio::select! {
                    _ = run.wait() => {}
                    () = self.token.cancelled() => stop_handle.stop(),
                }
                run_ended.cancel(DISCONNECT_TIMEOUT);
                run.finish().await
            });
            let fed = feeding.and_then(|thread| thread.join().ok()).unwrap_or(Ok(()));
            fed.and(ending.map(drop).map_err(AttemptError::from))
        });
        drop(registration);
        outcome
    }

    fn refresh_snapshots(&self, run_ended: &CancellationToken) {
        run_ended.sleep(SNAPSHOT_INTERVAL);
        while !run_ended.is_cancelled() {
            self.read_changelog(run_ended, &PartitionProgress::default()).ok();
            run_ended.sleep(SNAPSHOT_INTERVAL);
        }
    }

    fn write_feed(&self, topic: &str, run_ended: &CancellationToken) -> Result<(), AttemptError> {
        let HostContext { graph, manifest, kafka, pools, .. } = &*self.host;
        let Some(plan) = graph.source_of(self.stage()) else { return Ok(()) };
        let identity = format!("contextor{:014x}", xxh3_64_with_seed(plan.name.as_bytes(), manifest.id) >> 8);
        let writer =
            FeedWriter { source: plan.source.clone(), link: self.link(), identity, topic: topic.into() };
        let session = writer.last_session(&mut kafka.admin(self.link(), run_ended)?)?;
        let (stop, mut producer, run_ended) =
            (watch::Sender::new(false), kafka.producer(run_ended)?, run_ended.clone());
        let (mut listening, deliveries) = writer.listen(session, stop.subscribe());
        let listening = pools.io.spawn(async move {
            tokio::select! {
                ended = &mut listening => return ended,
                () = run_ended.cancelled() => stop.send_replace(true),
            };
            tokio::time::timeout(DISCONNECT_TIMEOUT, listening).await.unwrap_or(Ok(()))
        });
        if let Err(error) = writer.forward(deliveries, &mut producer) {
            listening.abort();
            return Err(producer.retriable_failure.take().map_or(error.into(), AttemptError::Retriable));
        }
        let listened =
            pools.io.block_on(listening).unwrap_or_else(|it| Err(connector::Error::Input(it.to_string())));
        Ok(listened.map_err(|cause| contextor_engine::Error::Source { name: plan.name.clone(), cause })?)
    }
}
