//! Wires a plan's tasks together, starts them, and waits for their end.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use contextor_model::connector::{Link, Opening};
use contextor_model::plan::{Part, Plan, StreamId};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::edge::{Outlet, Outlets};
use crate::error::{Error, Flow, Halt};
use crate::inlet::{Inlet, Needs};
use crate::meter::Meter;
use crate::stage::{self, Stage};
use crate::{sink, source};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most rows in one call to a plugin.
    pub batch_rows: usize,
    /// For nodes that do not set their own.
    pub parallelism: usize,
    /// The bytes of rows that open windows may hold between them, before rows go to disk.
    pub window_memory: usize,
    /// The bytes that the sandbox grants each plugin.
    pub plugin_memory: usize,
    /// Send a barrier whenever a source has given so many rows.
    pub barrier_every: Option<u64>,
}

/// Threads that many runs may share. Plugins and decoding stay on `workers`, so they never hold up `io`.
#[derive(Clone)]
pub struct Pools {
    pub io: Handle,
    pub workers: Handle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    InputEnded,
    Stopped,
    /// Nobody reads any of the sinks' pipes.
    PipesClosed,
}

/// Ends the sources early. What they have read still flows to the sinks.
#[derive(Clone)]
pub struct Stopper(watch::Sender<bool>);

impl Stopper {
    pub fn stop(&self) {
        self.0.send_replace(true);
    }
}

pub struct Run {
    meters: Vec<Arc<Meter>>,
    stopper: Stopper,
    open_sinks: Arc<AtomicUsize>,
    tasks: JoinSet<Flow>,
}

impl Run {
    /// Plugins are prepared and sinks probed first, so that no output is touched if one of them fails.
    pub async fn start(plan: &Plan, options: Options, pools: &Pools) -> Result<Run, Error> {
        let outputs = |part: &Part| if let Part::Node(node) = part { node.outputs.len() } else { 1 };
        let mut run = Run {
            meters: plan.parts.iter().map(|part| Arc::new(Meter::new(outputs(part)))).collect(),
            stopper: Stopper(watch::Sender::new(false)),
            open_sinks: Arc::new(
                plan.parts.iter().filter(|part| matches!(part, Part::Sink(_))).count().into(),
            ),
            tasks: JoinSet::new(),
        };
        let mut outlets: Vec<Outlet> = plan.streams.iter().map(|_| Outlet::default()).collect();
        let batch_rows = options.batch_rows;
        let chains = stage::chains(plan, options.parallelism);
        let mut connect =
            |inputs: &[StreamId], needs: Needs| Inlet::connect(plan, inputs, needs, &mut outlets, batch_rows);
        let stage_inlets: Vec<Inlet> =
            chains.iter().map(|chain| connect(&chain.head().inputs, chain.needs())).collect();
        let sinks = plan.parts.iter().zip(run.meters.clone());
        let sinks = sinks
            .filter_map(|(part, meter)| if let Part::Sink(sink) = part { Some((sink, meter)) } else { None });
        let sinks: Vec<_> =
            sinks.map(|(sink, meter)| (sink, meter, connect(&sink.inputs, Needs::default()))).collect();

        let keepers =
            chains.iter().filter(|chain| chain.keeps_rows()).map(|chain| chain.tasks).sum::<usize>();
        let task_options = Options { window_memory: options.window_memory / keepers.max(1), ..options };
        let stages = chains.iter().zip(stage_inlets);
        let stages = stages.map(|(chain, inlet)| {
            Stage::prepare(plan, chain, inlet, &mut outlets, &run.meters, task_options)
        });
        let stages: Vec<Stage> = stages.collect::<Result<_, _>>()?;

        let mut leaving = |streams: &[StreamId]| Outlets {
            outlets: streams.iter().map(|id| take(&mut outlets[*id])).collect(),
            batch_rows,
        };
        let opening =
            |name: &str| Opening { link: Link::new(name), identity: None, bookmark: None, commits: false };
        for (sink, ..) in &sinks {
            sink.sink
                .probe(&opening(&sink.name))
                .await
                .map_err(|cause| Error::Sink { name: sink.name.clone(), cause })?;
        }
        for (sink, meter, inlet) in sinks {
            let name = sink.name.clone();
            let writer = Some(
                sink.sink
                    .open(opening(&name))
                    .await
                    .map_err(|cause| Error::Sink { name: name.clone(), cause })?,
            );
            let (fields, outlets) = (plan.streams[sink.inputs[0]].fields().into(), leaving(&[sink.errors]));
            let driver = sink::Driver {
                name,
                fields,
                inlet,
                writer,
                outlets,
                meter,
                on_pipe_closed: run.on_pipe_closed(),
            };
            run.tasks.spawn_on(driver.run(), &pools.io);
        }
        for stage in stages {
            stage.spawn(&mut run.tasks, &pools.workers);
        }
        let shared = source::Shared {
            io: pools.io.clone(),
            started: source::Clock::run_starts(),
            stop: run.stopper.0.subscribe(),
            barriers: watch::Sender::new(0),
            barrier_every: options.barrier_every,
            live_rows: watch::Sender::new(()),
            decoders: pools.workers.metrics().num_workers() + 1,
        };
        for (number, (part, meter)) in plan.parts.iter().zip(&run.meters).enumerate() {
            if let Part::Source(source) = part {
                let driver = source::Driver::new(
                    source.clone(),
                    number,
                    meter.clone(),
                    leaving(&part.outputs()),
                    shared.clone(),
                );
                run.tasks.spawn_on(driver.run(), &pools.workers);
            }
        }
        Ok(run)
    }

    fn on_pipe_closed(&self) -> Box<dyn Fn() + Send> {
        let (open_sinks, stopper) = (self.open_sinks.clone(), self.stopper());
        Box::new(move || {
            if open_sinks.fetch_sub(1, Ordering::AcqRel) == 1 {
                stopper.stop();
            }
        })
    }

    /// One for each of the plan's parts.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.meters.clone()
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// The first failure stops the sources, and is the one reported.
    pub async fn finish(mut self) -> Result<Ending, Error> {
        let mut failure = None;
        while let Some(outcome) = self.tasks.join_next().await {
            if let Err(Halt::Failed(error)) = outcome.unwrap_or_else(|panic| Err(panic.into())) {
                failure.get_or_insert(*error);
                self.stopper.stop();
            }
        }
        match (failure, self.open_sinks.load(Ordering::Acquire), *self.stopper.0.borrow()) {
            (Some(failure), ..) => Err(failure),
            (None, 0, _) => Ok(Ending::PipesClosed),
            (None, _, true) => Ok(Ending::Stopped),
            (None, _, false) => Ok(Ending::InputEnded),
        }
    }
}
