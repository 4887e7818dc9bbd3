//! The tasks of one stage that its group has handed to this host.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use contextor_connectors::fabric::{Assignment, Recall};

use crate::locked;
use crate::member::Shared;
use crate::task::Task;

/// For a task's last commit, if it is asked to hand over.
const GRACE: Duration = Duration::from_secs(10);

pub struct Crew {
    shared: Arc<Shared>,
    stage: usize,
    tasks: BTreeMap<i32, (Recall, Option<JoinHandle<()>>)>,
    /// Dropped once it has given up its tasks for good.
    at_work: Option<mpsc::Sender<()>>,
}

impl Crew {
    pub fn new(shared: Arc<Shared>, stage: usize, at_work: mpsc::Sender<()>) -> Self {
        Crew { shared, stage, tasks: BTreeMap::new(), at_work: Some(at_work) }
    }

    pub fn follow(&mut self, assignment: Assignment) {
        match assignment {
            Assignment::Granted(_) if self.at_work.is_none() => {}
            Assignment::Granted(partitions) => partitions.into_iter().for_each(|it| self.take_up(it)),
            Assignment::Revoked(partitions) => self.give_up(&partitions, GRACE, "hands over"),
            Assignment::Lost(partitions) => self.give_up(&partitions, Duration::ZERO, "has lost"),
            Assignment::Leaving => {
                self.give_up(&Vec::from_iter(self.tasks.keys().copied()), GRACE, "hands over");
                self.at_work = None;
            }
        }
    }

    fn take_up(&mut self, partition: i32) {
        let (shared, stage) = (&self.shared, self.stage);
        if partition < shared.charter.partitions_of(&shared.layout.stages[stage]) {
            self.tasks.entry(partition).or_insert_with(|| {
                let (recall, progress) = Default::default();
                let task = Task { shared: shared.clone(), stage, partition, recall, progress };
                locked(&shared.tasks).insert((stage, partition), task.progress.clone());
                (task.recall.clone(), shared.spawn("task", move || task.run()))
            });
        }
    }

    fn give_up(&mut self, partitions: &[i32], grace: Duration, how: &str) {
        let tasks: Vec<_> = partitions.iter().filter_map(|it| self.tasks.remove_entry(it)).collect();
        let numbers: Vec<String> = tasks.iter().map(|(partition, _)| partition.to_string()).collect();
        tasks.iter().for_each(|(_, (recall, _))| recall.call(grace));
        for (partition, (_, thread)) in tasks {
            thread.map(JoinHandle::join);
            locked(&self.shared.tasks).remove(&(self.stage, partition));
        }
        if !numbers.is_empty() {
            let plural = if numbers.len() == 1 { "" } else { "s" };
            let stage = &self.shared.layout.stages[self.stage].name;
            tracing::info!("This host {how} partition{plural} {} of `{stage}`", numbers.join(", "));
        }
    }
}
