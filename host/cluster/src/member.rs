//! One host's part in a cluster: a place in each stage's group, and the tasks that those hand it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use contextor_connectors::fabric::{Assignment, Fabric, Keeping, Recall};
use contextor_engine::{Meter, RunContext, RunOptions, ThreadPools};
use contextor_model::connector::{self, Link};

use crate::charter::{Charter, Partitions};
use crate::counts::Counts;
use crate::crew::Crew;
use crate::progress::{Progress, TaskReport};
use crate::{Error, Layout, locked};

/// For telling the groups, which else notice by themselves.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

/// Plugins take up their state on these threads.
const STACK_BYTES: usize = 4 << 20;

pub struct Settings {
    /// For each task, except that all share the memory for windows.
    pub options: RunOptions,
    pub partitions: Option<Partitions>,
    /// So many hosts work at most, and the others stand by. All must give the same.
    pub seats: Option<i32>,
    /// A folder for copies of the changelogs.
    pub cache: Option<PathBuf>,
    pub surroundings: Arc<dyn RunContext>,
}

pub struct Shared {
    pub layout: Layout,
    pub charter: Charter,
    pub fabric: Fabric,
    pub settings: Settings,
    pub pools: ThreadPools,
    pub counts: Counts,
    /// By stage and partition.
    pub tasks: Mutex<BTreeMap<(usize, i32), Arc<Progress>>>,
    recall: Recall,
    failure: Mutex<Option<Error>>,
}

impl Shared {
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() -> Result<(), Error> + Send + 'static,
    ) -> Option<JoinHandle<()>> {
        let (shared, span) = (self.clone(), tracing::Span::current());
        let spawned =
            std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(move || {
                let broken = |_| Err(connector::Error::Input("a task ended unexpectedly".into()).into());
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| span.in_scope(work)));
                outcome.unwrap_or_else(broken).unwrap_or_else(|error| shared.fail(error));
            });
        let unstarted = |cause| connector::Error::Io { action: "start a thread".into(), cause };
        spawned.map_err(|cause| self.fail(unstarted(cause).into())).ok()
    }

    /// The first failure stops the host, and is the one reported.
    fn fail(&self, error: Error) {
        locked(&self.failure).get_or_insert(error);
        self.recall.call(Duration::ZERO);
    }

    /// On a thread of its own, which drops `seated` once it has left the group.
    fn belong(
        self: &Arc<Self>,
        topic: String,
        until: Recall,
        seated: mpsc::Sender<()>,
        follow: impl FnMut(Assignment) + Send + 'static,
    ) {
        let shared = self.clone();
        self.spawn("group", move || {
            shared.fabric.belong(&topic, &until, follow).unwrap_or_else(|error| shared.fail(error.into()));
            drop(seated);
            Ok(())
        });
    }

    fn work(self: &Arc<Self>, until: &Recall) {
        let ((at_work, all_done), (seated, all_left)) = (mpsc::channel(), mpsc::channel());
        for (number, stage) in self.layout.stages.iter().enumerate() {
            let mut crew = Crew::new(self.clone(), number, at_work.clone());
            self.belong(stage.changelog.clone(), until.clone(), seated.clone(), move |it| crew.follow(it));
        }
        drop((at_work, seated));
        all_done.recv().ok();
        all_left.recv_timeout(TIME_TO_LEAVE).ok();
    }

    /// A group shares out the partitions of an empty topic, one for each seat. So a seat that is given up is filled.
    fn work_while_seated(self: &Arc<Self>, topic: String) {
        let ((tell, news), (seated, has_left)) = (mpsc::channel(), mpsc::channel());
        self.belong(topic, self.recall.clone(), seated, move |it| _ = tell.send(it));
        let (mut seats, mut stint) = (BTreeSet::new(), None);
        loop {
            let assignment = news.recv().unwrap_or(Assignment::Leaving);
            match &assignment {
                Assignment::Granted(granted) => seats.extend(granted),
                Assignment::Revoked(gone) | Assignment::Lost(gone) => seats.retain(|it| !gone.contains(it)),
                Assignment::Leaving => seats.clear(),
            }
            if !seats.is_empty() && stint.is_none() {
                let (shared, until) = (self.clone(), Recall::default());
                let own = until.clone();
                let thread = self.spawn("stint", move || {
                    shared.work(&own);
                    Ok(())
                });
                stint = Some((thread, until));
            } else if let Some((thread, until)) = stint.take_if(|_| seats.is_empty()) {
                until.call(Duration::ZERO);
                thread.map(JoinHandle::join);
            }
            if matches!(assignment, Assignment::Leaving) {
                break;
            }
        }
        has_left.recv_timeout(TIME_TO_LEAVE).ok();
    }
}

#[derive(Clone)]
pub struct Member(Arc<Shared>);

impl Member {
    /// Sees that the topology fits the cluster, and that its topics are there. Nothing runs yet. It blocks, and waits
    /// for the brokers until `patience` is called.
    pub fn prepare(
        layout: Layout,
        fabric: Fabric,
        mut settings: Settings,
        pools: ThreadPools,
        patience: &Recall,
    ) -> Result<Self, Error> {
        let charter = Charter::agree(&layout, settings.partitions, &fabric, patience)?;
        if let Some(seats) = settings.seats {
            let mut admin = fabric.admin(Link::new(&layout.plan.name), patience)?;
            admin.provide(&layout.seat_topic(seats), seats, Keeping::SourceDefaults)?;
        }
        let windowed = layout.stages.iter().filter(|stage| layout.has_window(stage));
        settings.options.window_memory /=
            windowed.map(|it| charter.partitions_of(it) as usize).sum::<usize>().max(1);
        let (counts, (tasks, recall, failure)) = (Counts::of(layout.plan.clone()), Default::default());
        Ok(Member(Arc::new(Shared {
            layout,
            charter,
            fabric,
            settings,
            pools,
            counts,
            tasks,
            recall,
            failure,
        })))
    }

    /// Blocks until it is asked to leave or a task fails, and then hands over what it has.
    pub fn take_part(&self) -> Result<(), Error> {
        match self.0.settings.seats {
            Some(seats) => self.0.work_while_seated(self.0.layout.seat_topic(seats)),
            None => self.0.work(&self.0.recall),
        }
        self.leave();
        locked(&self.0.failure).take().map_or(Ok(()), Err)
    }

    pub fn leave(&self) {
        self.0.recall.call(Duration::ZERO);
    }

    /// For each of the plan's parts, what this host has done so far. Work that was done again counts again.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.0.counts.meters()
    }

    /// Each stage's name, and how many partitions it has.
    pub fn stages(&self) -> impl Iterator<Item = (&str, i32)> {
        self.0.layout.stages.iter().map(|stage| (&*stage.name, self.0.charter.partitions_of(stage)))
    }

    /// How many tasks have the part at this place in the plan. One host may get them all.
    pub fn copies_of(&self, place: usize) -> u64 {
        let stages = self.0.layout.stages.iter().filter(|stage| stage.parts.contains(&place));
        stages.map(|stage| u64::from(self.0.charter.partitions_of(stage).unsigned_abs())).sum()
    }

    /// Those on this host.
    pub fn tasks(&self) -> Vec<TaskReport> {
        let tasks = locked(&self.0.tasks);
        tasks
            .iter()
            .map(|((stage, partition), it)| it.report(&self.0.layout.stages[*stage].name, *partition))
            .collect()
    }
}
