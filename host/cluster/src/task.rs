//! One partition of one stage, on a thread of its own, for as long as this host has it.
//!
//! The rule of the cluster: a task takes over its transaction's name before it reads its changelog, and commits
//! output, state and offsets together. So whatever the group believes, only the last to restore can commit.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_connectors::fabric::{Recall, Terms, Transaction};
use contextor_engine::{Change, Changelog, Run, State, StopHandle};
use contextor_model::connector::{self, Link};
use contextor_model::wording::counted;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::excerpt::Excerpt;
use crate::feeder::Feeder;
use crate::member::Shared;
use crate::progress::{Phase, Progress};
use crate::restore::Shelf;
use crate::{Error, Stage};

/// Before a task that was fenced begins again. If it was rightly so, the group says so meanwhile.
const PAUSE: Duration = Duration::from_secs(2);
const COPY_EVERY: Duration = Duration::from_secs(60);

/// How long a source has to take its leave of its broker.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Task {
    pub shared: Arc<Shared>,
    pub stage: usize,
    pub partition: i32,
    pub recall: Recall,
    pub progress: Arc<Progress>,
}

enum Setback {
    Interrupted(String),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Setback::Failed(error.into())
    }
}

struct Log {
    transaction: Arc<Transaction>,
    topic: String,
    partition: i32,
}

impl Changelog for Log {
    fn commit(&mut self, changes: Vec<Change>) -> io::Result<()> {
        let added = self.transaction.add(|appender| {
            let mut changes = changes.into_iter();
            changes.try_for_each(|(name, value)| {
                appender.send((&self.topic, self.partition), Some(name), value.as_deref())
            })
        });
        added.and_then(|()| self.transaction.commit()).map_err(io::Error::other)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.transaction.end();
    }
}

impl Task {
    fn stage(&self) -> &Stage {
        &self.shared.layout.stages[self.stage]
    }

    fn name(&self) -> String {
        format!("Partition {} of `{}`", self.partition, self.stage().name)
    }

    fn link(&self) -> Link {
        Link::new(&self.stage().name)
    }

    pub fn run(&self) -> Result<(), Error> {
        let mut terms = Terms::new(self.shared.settings.options.checkpoint_every);
        while !self.recall.is_called() {
            match self.attempt(&mut terms) {
                Ok(()) => {}
                Err(Setback::Interrupted(reason)) => {
                    tracing::warn!("{} goes back to its last commit: {reason}", self.name());
                    self.recall.sleep(PAUSE);
                }
                Err(Setback::Failed(error)) if self.recall.is_called() => {
                    tracing::info!("{} is given up as of its last commit: {error}", self.name());
                }
                Err(Setback::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn shelf(&self) -> Shelf<'_> {
        let (partition, folder) =
            ((&*self.stage().changelog, self.partition), self.shared.settings.cache.as_deref());
        Shelf { partition, charter: self.shared.charter.id, folder }
    }

    fn attempt(&self, terms: &mut Terms) -> Result<(), Setback> {
        let (fabric, name) = (&self.shared.fabric, format!("{}-{}", self.stage().changelog, self.partition));
        self.progress.begin_anew();
        let transaction = fabric.transaction(&name, terms, self.link(), &self.recall)?;
        let outcome = self.start(&transaction, &name).and_then(|run| self.see_through(run));
        transaction.abort();
        match (outcome, transaction.interruption(terms)) {
            (Err(_), Some(reason)) => Err(Setback::Interrupted(reason)),
            (outcome, _) => outcome,
        }
    }

    fn start(&self, transaction: &Arc<Transaction>, name: &str) -> Result<Run, Setback> {
        let Shared { layout, charter, fabric, settings, pools, .. } = &*self.shared;
        let (began, stage, partition) = (Instant::now(), self.stage, self.partition);
        let progress = &*self.progress;
        let (entries, changes) =
            self.shelf().read(&mut fabric.admin(self.link(), &self.recall)?, progress)?;
        let (count, topic) = (entries.len() as u64, self.stage().changelog.clone());
        let plan = Excerpt { layout, charter, fabric, transaction, progress, stage, partition }.plan()?;
        let log = Box::new(Log { transaction: transaction.clone(), topic, partition });
        let state = State::of_changelog(&plan, name, log, entries)?;
        let (surroundings, plan) = (settings.surroundings.clone(), Arc::new(plan));
        let run =
            pools.io.block_on(Run::start_in(surroundings, plan, settings.options, pools, Some(state)))?;
        progress.enter(Phase::Running);
        let restored = format!(", with {} after {} read", counted(count, "item"), counted(changes, "change"));
        let restored = if count > 0 {
            format!("{restored} in {:.2} s", began.elapsed().as_secs_f64())
        } else {
            String::new()
        };
        tracing::info!("{} runs here{restored}", self.name());
        Ok(run)
    }

    fn see_through(&self, mut run: Run) -> Result<(), Setback> {
        let (counting, stop_handle, over) =
            (self.shared.counts.include(&run), run.stop_handle(), Recall::default());
        let outcome = std::thread::scope(|scope| {
            let feeding =
                self.stage().feed.as_ref().map(|topic| scope.spawn(|| self.feed(topic, &stop_handle, &over)));
            if self.shared.settings.cache.is_some() {
                scope.spawn(|| self.keep_copy(&over));
            }
            let ending = self.shared.pools.io.block_on(async {
                tokio::select! {
                    _ = run.wait() => {}
                    () = self.recall.called() => stop_handle.stop(),
                }
                over.call(FAREWELL);
                run.finish().await
            });
            let fed = feeding.and_then(|thread| thread.join().ok()).unwrap_or(Ok(()));
            fed.and(ending.map(drop).map_err(Setback::from))
        });
        drop(counting);
        outcome
    }

    fn keep_copy(&self, over: &Recall) {
        over.sleep(COPY_EVERY);
        while !over.is_called() {
            self.shared
                .fabric
                .admin(self.link(), over)
                .and_then(|mut admin| self.shelf().read(&mut admin, &Progress::default()))
                .ok();
            over.sleep(COPY_EVERY);
        }
    }

    /// The run stops when this does.
    fn feed(&self, topic: &str, stop_handle: &StopHandle, over: &Recall) -> Result<(), Setback> {
        let outcome = self.feed_until(topic, over);
        stop_handle.stop();
        outcome
    }

    fn feed_until(&self, topic: &str, over: &Recall) -> Result<(), Setback> {
        let Shared { layout, charter, fabric, pools, .. } = &*self.shared;
        let Some(plan) = layout.source_of(self.stage()) else { return Ok(()) };
        let identity = format!("contextor{:014x}", xxh3_64_with_seed(plan.name.as_bytes(), charter.id) >> 8);
        let feeder = Feeder { source: plan.source.clone(), link: self.link(), identity, topic: topic.into() };
        let session = feeder.last_session(&mut fabric.admin(self.link(), over)?)?;
        let (stop, mut appender, over) = (watch::Sender::new(false), fabric.appender(over)?, over.clone());
        let (mut listening, deliveries) = feeder.listen(session, stop.subscribe());
        let listening = pools.io.spawn(async move {
            tokio::select! {
                ended = &mut listening => return ended,
                () = over.called() => stop.send_replace(true),
            };
            tokio::time::timeout(FAREWELL, listening).await.unwrap_or(Ok(()))
        });
        if let Err(error) = feeder.forward(deliveries, &mut appender) {
            listening.abort();
            return Err(appender.interruption().map_or(error.into(), Setback::Interrupted));
        }
        let listened =
            pools.io.block_on(listening).unwrap_or_else(|it| Err(connector::Error::Input(it.to_string())));
        Ok(listened.map_err(|cause| contextor_engine::Error::Source { name: plan.name.clone(), cause })?)
    }
}
