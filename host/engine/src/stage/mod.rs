//! A stage runs one chain of nodes. A router deals its input to the tasks by key, and their results are
//! gathered into the order that a single task would have given.

mod chain;
mod downstream;
mod gather;
mod nested;
mod operator;
mod recency;
mod router;
mod saving;
mod task;
mod timers;

use std::mem::take;
use std::sync::Arc;

use contextor_model::plan::{Plan, StreamId};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::chain::{Chain, chains};
pub use self::downstream::Downstream;
use self::downstream::Exit;
pub use self::nested::{END, START, bound, bounds_column};
pub use self::operator::{Operator, Outputs};
use self::router::Router;
pub use self::router::{Retired, Work};
use self::task::Task;
use crate::checkpoint::{Checkpoint, Coordinator};
use crate::edge::{Outlet, Outlets, QUEUE_LENGTH, Signal};
use crate::error::{Error, Flow, Halt};
use crate::inlet::Inlet;
use crate::meter::Meter;
use crate::run::Options;

pub struct Stage {
    inlet: Inlet,
    router: Router,
    tasks: Vec<Task>,
    /// None if the only task has them.
    gathering: Option<(Vec<mpsc::Receiver<gather::Piece>>, Outlets)>,
}

impl Stage {
    pub fn prepare(
        plan: &Plan,
        chain: &Chain,
        inlet: Inlet,
        outlets: &mut [Outlet],
        meters: &[Arc<Meter>],
        options: Options,
        coordinator: &mut Coordinator,
    ) -> Result<Stage, Error> {
        let made = chain.nodes.iter().flat_map(|(place, _)| plan.parts[*place].outputs());
        let leaving: Vec<StreamId> = made.filter(|stream| outlets[*stream].has_readers()).collect();
        let outlets = Outlets {
            outlets: leaving.iter().map(|stream| take(&mut outlets[*stream])).collect(),
            batch_rows: options.batch_rows,
        };
        let (exits, gathering) = if chain.tasks == 1 {
            (vec![Exit::Direct(outlets)], None)
        } else {
            let channels = (0..chain.tasks).map(|_| mpsc::channel(QUEUE_LENGTH));
            let (exits, pieces) =
                channels.map(|(sender, receiver)| (Exit::Gathered(sender), receiver)).unzip();
            (exits, Some((pieces, outlets)))
        };
        let tasks = exits
            .into_iter()
            .map(|exit| Task::prepare(plan, chain, meters, &leaving, exit, options, coordinator.keeper()));
        let tasks: Vec<Task> = tasks.collect::<Result<_, _>>()?;
        let router = Router::new(chain, meters[chain.nodes[0].0].clone(), tasks[0].keeper.saves());
        Ok(Stage { inlet, router, tasks, gathering })
    }

    pub fn restore(&mut self, chain: &Chain, checkpoint: &Checkpoint) -> Flow {
        saving::restore(chain, checkpoint, &mut self.router, &mut self.tasks)
    }

    pub fn spawn(self, running: &mut JoinSet<Flow>, workers: &Handle) {
        let Stage { mut inlet, mut router, mut tasks, gathering } = self;
        let Some((pieces, outlets)) = gathering else {
            let alone = async move {
                loop {
                    for work in router.deal(inlet.next().await?)? {
                        if tasks[0].handle(work).await?.is_some_and(Signal::is_last) {
                            return Ok(());
                        }
                    }
                }
            };
            running.spawn_on(alone, workers);
            return;
        };
        let mut queues = Vec::new();
        for mut task in tasks {
            let (queue, mut works) = mpsc::channel(QUEUE_LENGTH);
            queues.push(queue);
            let working = async move {
                while !task
                    .handle(works.recv().await.ok_or(Halt::Unplugged)?)
                    .await?
                    .is_some_and(Signal::is_last)
                {}
                Ok(())
            };
            running.spawn_on(working, workers);
        }
        let routing = async move {
            loop {
                let message = inlet.next().await?;
                let signal = message.signal;
                for (queue, work) in queues.iter().zip(router.deal(message)?) {
                    queue.send(work).await.map_err(|_| Halt::Unplugged)?;
                }
                if signal.is_some_and(Signal::is_last) {
                    return Ok(());
                }
            }
        };
        running.spawn_on(routing, workers);
        running.spawn_on(gather::run(pieces, outlets), workers);
    }
}
