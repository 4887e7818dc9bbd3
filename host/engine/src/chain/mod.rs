//! Operator chains: operators that run with no queue between them.
//!
//! A [`KeyRouter`] splits the chain's input by key among parallel tasks. `gather` merges the tasks' results into the
//! order that a single task would have given.

mod footprint;
mod gather;
mod key_registry;
mod key_table;
mod lru;
mod operator;
mod output;
mod plan;
mod prepared;
mod router;
mod task;
mod timers;
mod woken;

use std::collections::BTreeMap;

use contextor_model::plan::StreamId;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use self::footprint::StateMonitor;
use self::operator::Operator;
use self::output::ChainExit;
pub use self::plan::{ChainPlan, chains};
pub use self::prepared::{PreparedChain, is_unchanged};
use self::router::KeyRouter;
use self::task::ChainTask;
use crate::channel::{OutputGates, QUEUE_LENGTH, Signal};
use crate::checkpoint::Coordinator;
use crate::error::TaskError;
use crate::input_gate::InputGate;
use crate::runtime::{RunOptions, TaskSet, TickDemand};

/// What one async task of an operator chain leaves behind when it has passed its last signal.
pub enum StoppedTask {
    KeyRouter(Box<KeyRouter>),
    /// The index of the task, and its operators.
    Operators(usize, Vec<Operator>),
}

/// The routers and operators of a plan that has stopped for a swap.
#[derive(Default)]
pub struct StoppedChains {
    /// By the name of the chain's head.
    pub routers: BTreeMap<String, KeyRouter>,
    /// By the name of the node, and then by the index of the task.
    pub operators: BTreeMap<String, BTreeMap<usize, Operator>>,
}

impl StoppedChains {
    pub fn add(&mut self, stopped: StoppedTask) {
        match stopped {
            StoppedTask::KeyRouter(router) => _ = self.routers.insert(router.head_name().into(), *router),
            StoppedTask::Operators(index, operators) => {
                for operator in operators {
                    let name = operator.runner.node.name.clone();
                    self.operators.entry(name).or_default().insert(index, operator);
                }
            }
        }
    }
}

pub struct OperatorChain {
    input_gate: InputGate,
    router: KeyRouter,
    tasks: Vec<ChainTask>,
    /// The tasks' results, and the gates to send them to. None if there is one task, which then owns the gates.
    gathering: Option<(Vec<mpsc::Receiver<gather::TaskOutput>>, OutputGates)>,
}

impl OperatorChain {
    /// `operators` has a list for each task. `gates` has a gate for each stream in `leaving`.
    pub fn new(
        input_gate: InputGate,
        mut router: KeyRouter,
        operators: Vec<Vec<Operator>>,
        (leaving, gates): (&[StreamId], OutputGates),
        coordinator: &mut Coordinator,
        options: RunOptions,
        demand: &TickDemand,
    ) -> OperatorChain {
        let (exits, gathering) = if operators.len() == 1 {
            (vec![ChainExit::Direct(gates)], None)
        } else {
            let channels = operators.iter().map(|_| mpsc::channel(QUEUE_LENGTH));
            let (exits, task_outputs) =
                channels.map(|(sender, receiver)| (ChainExit::Gathered(sender), receiver)).unzip();
            (exits, Some((task_outputs, gates)))
        };
        let monitor = StateMonitor::new(operators.len(), options, coordinator.is_stateful());
        let task = |(operators, exit)| {
            ChainTask::new(
                operators,
                leaving,
                exit,
                options,
                demand.deadline(),
                coordinator.handle(),
                monitor.clone(),
            )
        };
        let tasks = operators.into_iter().zip(exits).map(task).collect();
        router.connect(coordinator.trigger(), demand.deadline());
        OperatorChain { input_gate, router, tasks, gathering }
    }

    pub fn spawn(
        self,
        running: &mut TaskSet,
        workers: &Handle,
        on_stop: impl Fn(StoppedTask) + Clone + Send + 'static,
    ) {
        let OperatorChain { mut input_gate, mut router, mut tasks, gathering } = self;
        let Some((task_outputs, gates)) = gathering else {
            let mut task = tasks.remove(0);
            let alone = async move {
                while task.process(router.route(input_gate.next_with_entry().await?).remove(0)).await? {}
                on_stop(StoppedTask::Operators(0, task.into_operators()));
                on_stop(StoppedTask::KeyRouter(Box::new(router)));
                Ok(())
            };
            running.spawn_on(alone, workers);
            return;
        };
        let mut queues = Vec::new();
        for (index, mut task) in tasks.into_iter().enumerate() {
            let (queue, mut work_items) = mpsc::channel(QUEUE_LENGTH);
            queues.push(queue);
            let on_stop = on_stop.clone();
            let working = async move {
                while task.process(work_items.recv().await.ok_or(TaskError::Disconnected)?).await? {}
                on_stop(StoppedTask::Operators(index, task.into_operators()));
                Ok(())
            };
            running.spawn_on(working, workers);
        }
        let routing = async move {
            loop {
                let message = input_gate.next_with_entry().await?;
                let signal = message.0.signal;
                for (queue, work) in queues.iter().zip(router.route(message)) {
                    queue.send(work).await.map_err(|_| TaskError::Disconnected)?;
                }
                if signal.is_some_and(Signal::is_last) {
                    on_stop(StoppedTask::KeyRouter(Box::new(router)));
                    return Ok(());
                }
            }
        };
        running.spawn_on(routing, workers);
        running.spawn_on(gather::run(task_outputs, gates), workers);
    }
}
