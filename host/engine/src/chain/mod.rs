//! A stage runs one chain of nodes. A router deals its input to the tasks by key, and their results are
//! gathered into the order that a single task would have given.

mod gather;
mod key_table;
mod lru;
mod operator;
mod output;
mod plan;
mod prepared;
mod router;
mod task;
mod timers;

use std::collections::BTreeMap;

use contextor_model::plan::StreamId;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use self::operator::Unit;
use self::output::Exit;
pub use self::plan::{Chain, chains};
pub use self::prepared::{Crew, is_unchanged};
use self::router::Router;
use self::task::Task;
use crate::channel::{Outlets, QUEUE_LENGTH, Signal};
use crate::checkpoint::Coordinator;
use crate::error::Halt;
use crate::input_gate::Inlet;
use crate::runtime::options::RunOptions;
use crate::runtime::tasks::Tasks;
use crate::runtime::tick_demand::Demand;

/// What one async task of an operator chain leaves behind when it has passed its last signal.
pub enum StoppedTask {
    Router(Box<Router>),
    /// The index of the task, and its operators.
    Operators(usize, Vec<Unit>),
}

/// The routers and operators of a plan that has stopped for a swap.
#[derive(Default)]
pub struct StoppedChains {
    /// By the name of the chain's head.
    pub routers: BTreeMap<String, Router>,
    /// By the name of the node, and then by the index of the task.
    pub units: BTreeMap<String, BTreeMap<usize, Unit>>,
}

impl StoppedChains {
    pub fn add(&mut self, stopped: StoppedTask) {
        match stopped {
            StoppedTask::Router(router) => _ = self.routers.insert(router.head_name().into(), *router),
            StoppedTask::Operators(index, units) => {
                for unit in units {
                    self.units.entry(unit.operator.node.name.clone()).or_default().insert(index, unit);
                }
            }
        }
    }
}

pub struct Stage {
    inlet: Inlet,
    router: Router,
    tasks: Vec<Task>,
    /// None if the only task has them.
    gathering: Option<(Vec<mpsc::Receiver<gather::Piece>>, Outlets)>,
}

impl Stage {
    /// `units` are each task's, and `outlets` those of the streams in `leaving`.
    pub fn new(
        inlet: Inlet,
        mut router: Router,
        units: Vec<Vec<Unit>>,
        (leaving, outlets): (&[StreamId], Outlets),
        coordinator: &mut Coordinator,
        options: RunOptions,
        demand: &Demand,
    ) -> Stage {
        let (exits, gathering) = if units.len() == 1 {
            (vec![Exit::Direct(outlets)], None)
        } else {
            let channels = units.iter().map(|_| mpsc::channel(QUEUE_LENGTH));
            let (exits, pieces) =
                channels.map(|(sender, receiver)| (Exit::Gathered(sender), receiver)).unzip();
            (exits, Some((pieces, outlets)))
        };
        let task =
            |(units, exit)| Task::new(units, leaving, exit, options, demand.deadline(), coordinator.keeper());
        let tasks = units.into_iter().zip(exits).map(task).collect();
        (router.lists_residents, router.deadline) = (coordinator.saves(), Some(demand.deadline()));
        Stage { inlet, router, tasks, gathering }
    }

    pub fn spawn(
        self,
        running: &mut Tasks,
        workers: &Handle,
        on_stop: impl Fn(StoppedTask) + Clone + Send + 'static,
    ) {
        let Stage { mut inlet, mut router, mut tasks, gathering } = self;
        let Some((pieces, outlets)) = gathering else {
            let mut task = tasks.remove(0);
            let alone = async move {
                while task.handle(router.deal_to(inlet.next_in_chain().await?)?.remove(0)).await? {}
                on_stop(StoppedTask::Operators(0, task.into_units()));
                on_stop(StoppedTask::Router(Box::new(router)));
                Ok(())
            };
            running.spawn_on(alone, workers);
            return;
        };
        let mut queues = Vec::new();
        for (index, mut task) in tasks.into_iter().enumerate() {
            let (queue, mut works) = mpsc::channel(QUEUE_LENGTH);
            queues.push(queue);
            let on_stop = on_stop.clone();
            let working = async move {
                while task.handle(works.recv().await.ok_or(Halt::Unplugged)?).await? {}
                on_stop(StoppedTask::Operators(index, task.into_units()));
                Ok(())
            };
            running.spawn_on(working, workers);
        }
        let routing = async move {
            loop {
                let message = inlet.next_in_chain().await?;
                let signal = message.0.signal;
                for (queue, work) in queues.iter().zip(router.deal_to(message)?) {
                    queue.send(work).await.map_err(|_| Halt::Unplugged)?;
                }
                if signal.is_some_and(Signal::is_last) {
                    on_stop(StoppedTask::Router(Box::new(router)));
                    return Ok(());
                }
            }
        };
        running.spawn_on(routing, workers);
        running.spawn_on(gather::run(pieces, outlets), workers);
    }
}
