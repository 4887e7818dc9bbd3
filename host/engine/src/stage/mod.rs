//! A stage runs one chain of nodes. A router deals its input to the tasks by key, and their results are
//! gathered into the order that a single task would have given.

mod chain;
mod crew;
mod dealer;
mod downstream;
mod gather;
mod key_table;
mod nested;
mod operator;
mod recency;
mod router;
mod task;
mod timers;
mod unit;

use std::sync::Arc;

use contextor_model::plan::StreamId;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

pub use self::chain::{Chain, chains};
pub use self::crew::{Crew, is_unchanged};
pub use self::dealer::{Dealer, Target};
pub use self::downstream::Downstream;
use self::downstream::Exit;
pub use self::nested::{START, bound, bounds_column};
pub use self::operator::{Operator, Outputs};
pub use self::router::{Retired, Router, Work};
use self::task::Task;
pub use self::unit::Unit;
use crate::checkpoint::Coordinator;
use crate::edge::{Outlets, QUEUE_LENGTH, Signal};
use crate::error::Halt;
use crate::inlet::Inlet;
use crate::run::Run;
use crate::swap::Handover;
use crate::tasks::Tasks;

pub struct Stage {
    inlet: Inlet,
    router: Router,
    tasks: Vec<Task>,
    /// None if the only task has them.
    gathering: Option<(Vec<mpsc::Receiver<gather::Piece>>, Outlets)>,
    handover: Option<Arc<Handover>>,
}

impl Stage {
    /// `units` are each task's, and `outlets` those of the streams in `leaving`.
    pub fn new(
        inlet: Inlet,
        mut router: Router,
        units: Vec<Vec<Unit>>,
        (leaving, outlets): (&[StreamId], Outlets),
        coordinator: &mut Coordinator,
        run: &Run,
    ) -> Stage {
        let (exits, gathering) = if units.len() == 1 {
            (vec![Exit::Direct(outlets)], None)
        } else {
            let channels = units.iter().map(|_| mpsc::channel(QUEUE_LENGTH));
            let (exits, pieces) =
                channels.map(|(sender, receiver)| (Exit::Gathered(sender), receiver)).unzip();
            (exits, Some((pieces, outlets)))
        };
        let task = |(units, exit)| Task::new(units, leaving, exit, run, coordinator.keeper());
        let tasks = units.into_iter().zip(exits).map(task).collect();
        (router.lists_residents, router.deadline) = (coordinator.saves(), Some(run.demand.deadline()));
        Stage { inlet, router, tasks, gathering, handover: coordinator.handover().cloned() }
    }

    pub fn spawn(self, running: &mut Tasks, workers: &Handle) {
        let Stage { mut inlet, mut router, mut tasks, gathering, handover } = self;
        let leave = move |router: Router| {
            handover.inspect(|it| _ = it.remains().routers.insert(router.head_name().into(), router));
        };
        let Some((pieces, outlets)) = gathering else {
            let mut task = tasks.remove(0);
            let alone = async move {
                while task.handle(router.deal_to(inlet.next_in_chain().await?)?.remove(0)).await? {}
                task.leave(0);
                leave(router);
                Ok(())
            };
            running.spawn_on(alone, workers);
            return;
        };
        let mut queues = Vec::new();
        for (number, mut task) in tasks.into_iter().enumerate() {
            let (queue, mut works) = mpsc::channel(QUEUE_LENGTH);
            queues.push(queue);
            let working = async move {
                while task.handle(works.recv().await.ok_or(Halt::Unplugged)?).await? {}
                task.leave(number);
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
                    leave(router);
                    return Ok(());
                }
            }
        };
        running.spawn_on(routing, workers);
        running.spawn_on(gather::run(pieces, outlets), workers);
    }
}
