//! Makes a plan's tasks, joins them by queues, and starts them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use contextor_model::arrow_schema;
use contextor_model::connector::{Opening, Recovery};
use contextor_model::plan::{Part, Plan, SinkPlan, StreamId};

use crate::checkpoint::{Checkpoint, Coordinator, Recorder, Settling, State};
use crate::edge::{Outlet, Outlets};
use crate::error::{Error, Flow};
use crate::inlet::{Inlet, Needs};
use crate::run::{Options, Pools, Run};
use crate::sink;
use crate::source::{Fittings, Sources};
use crate::spool::Spool;
use crate::stage::{self, Stage};

struct Wiring<'a> {
    run: &'a mut Run,
    plan: &'a Plan,
    options: Options,
    pools: &'a Pools,
    /// For each stream, until its sender takes it.
    outlets: Vec<Outlet>,
    coordinator: Coordinator,
}

/// A sink that is connected to its inputs, and not yet open.
struct UnopenedSink<'a> {
    plan: &'a SinkPlan,
    place: usize,
    inlet: Inlet,
    opening: Opening,
    since: u64,
}

pub async fn start(
    run: &mut Run,
    plan: &Plan,
    options: Options,
    pools: &Pools,
    mut state: Option<State>,
) -> Flow {
    let outlets = plan.streams.iter().map(|_| Outlet::default()).collect();
    let coordinator = Coordinator::new(state.as_ref().map(|state| state.directory.next_number()));
    let mut wiring = Wiring { run, plan, options, pools, outlets, coordinator };
    let nothing = Checkpoint::empty();

    let sinks = wiring.connect_sinks(state.as_ref(), &nothing)?;
    let stages = wiring.prepare_stages(state.as_ref().map_or(&nothing, |state| &state.checkpoint))?;
    for UnopenedSink { plan, opening, .. } in &sinks {
        plan.sink.probe(opening).await.map_err(|cause| Error::Sink { name: plan.name.clone(), cause })?;
    }
    let spools = state.as_mut().map(|state| state.begin(plan)).transpose()?.unwrap_or_default();

    for sink in sinks {
        wiring.start_sink(sink, state.as_ref()).await?;
    }
    stages.into_iter().for_each(|stage| stage.spawn(&mut wiring.run.tasks, &pools.workers));
    let rewinds = |part: &Part| matches!(part, Part::Source(it) if it.source.recovery() == Recovery::Rewinds);
    let interval = (state.is_some() || plan.parts.iter().any(rewinds)).then_some(options.checkpoint_every);
    let sources = wiring.start_sources(state.as_ref(), spools, interval.is_some())?;

    let store = state.map(|state| (state.directory, state.checkpoint.heading));
    let recorder = Recorder { store, sources, stop: wiring.run.stopper().watch() };
    let coordinating = wiring.coordinator.run(recorder, interval, wiring.run.meters());
    wiring.run.tasks.spawn_on(coordinating, &pools.workers);
    Ok(())
}

impl<'a> Wiring<'a> {
    fn connect(&mut self, reader: &str, inputs: &[StreamId], needs: Needs, saved: &Checkpoint) -> Inlet {
        let mut inlet = Inlet::connect(self.plan, inputs, needs, &mut self.outlets, self.options.batch_rows);
        if inputs.len() > 1 {
            inlet.keep_with(self.coordinator.keeper(), reader, saved.waiting(reader));
        }
        inlet
    }

    fn leaving(&mut self, part: &Part) -> Outlets {
        let outlets = part.outputs().into_iter().map(|stream| take(&mut self.outlets[stream])).collect();
        Outlets { outlets, batch_rows: self.options.batch_rows }
    }

    fn connect_sinks(&mut self, state: Option<&State>, nothing: &Checkpoint) -> Flow<Vec<UnopenedSink<'a>>> {
        let checkpoint = state.map_or(nothing, |state| &state.checkpoint);
        let mut sinks = Vec::new();
        for (place, part) in self.plan.parts.iter().enumerate() {
            let Part::Sink(plan) = part else { continue };
            if plan.exactly_once && state.is_none() {
                return Err(Error::NeedsState(plan.name.clone()).into());
            }
            let saved = checkpoint.sink(&plan.name);
            let first = state.map_or(0, |state| state.directory.next_number());
            let since = saved.map_or(first, |saved| saved.since);
            let opening = Opening {
                link: self.run.meters[place].link().clone(),
                identity: state.map(|state| state.identity_of(&format!("{}.{since}", plan.name))),
                bookmark: saved.and_then(|saved| saved.bookmark.clone()),
                commits: plan.exactly_once,
            };
            let inlet = self.connect(&plan.name, &plan.inputs, Needs::default(), checkpoint);
            sinks.push(UnopenedSink { plan, place, inlet, opening, since });
        }
        Ok(sinks)
    }

    fn prepare_stages(&mut self, saved: &Checkpoint) -> Flow<Vec<Stage>> {
        let chains = stage::chains(self.plan, self.options.parallelism);
        let mut connect = |chain: &stage::Chain| {
            self.connect(&chain.head().name, &chain.head().inputs, chain.needs(), saved)
        };
        let inlets: Vec<Inlet> = chains.iter().map(&mut connect).collect();
        let sharers =
            chains.iter().filter(|chain| chain.keeps_rows()).map(|chain| chain.tasks).sum::<usize>();
        let options = Options { window_memory: self.options.window_memory / sharers.max(1), ..self.options };
        let prepare = |(chain, inlet)| {
            let (outlets, coordinator) = (&mut self.outlets, &mut self.coordinator);
            let mut stage =
                Stage::prepare(self.plan, chain, inlet, outlets, &self.run.meters, options, coordinator)?;
            stage.restore(chain, saved).map(|()| stage)
        };
        chains.iter().zip(inlets).map(prepare).collect()
    }

    async fn start_sink(&mut self, sink: UnopenedSink<'_>, state: Option<&State>) -> Flow {
        let UnopenedSink { plan, place, inlet, opening, since } = sink;
        let (link, streams) = (opening.link.clone(), &self.plan.streams);
        let writer =
            plan.sink.open(opening).await.map_err(|cause| Error::Sink { name: plan.name.clone(), cause })?;
        let fields = streams[plan.inputs[0]].fields();
        let keeps_key = plan.replies.is_some_and(|replies| !streams[replies].key.is_empty());
        let driver = sink::Driver {
            inlet,
            line: sink::Line {
                writer: Some(writer),
                schema: arrow_schema(fields),
                link,
                stop: self.run.stopper().watch(),
                on_pipe_closed: state.is_none().then(|| self.run.on_pipe_closed()),
                is_flushed: false,
            },
            results: sink::Results {
                fields: fields.into(),
                meter: self.run.meters[place].clone(),
                keeps_key,
            },
            outlets: self.leaving(&self.plan.parts[place]),
            keeper: self.coordinator.keeper(),
            rows_per_write: plan.sink.rows_per_write().max(1),
            staging: plan.exactly_once.then(Default::default),
            since,
        };
        let saved = state.and_then(|state| state.checkpoint.sink(&plan.name)).cloned();
        self.run.tasks.spawn_on(driver.run(saved), &self.pools.io);
        Ok(())
    }

    fn start_sources(
        &mut self,
        state: Option<&State>,
        mut spools: BTreeMap<String, Arc<Spool>>,
        has_barriers: bool,
    ) -> Flow<Vec<Settling>> {
        let sources = Sources::new(self.plan, self.options, self.pools, self.run.stopper(), has_barriers);
        let mut settlings = Vec::new();
        for (place, part) in self.plan.parts.iter().enumerate() {
            let Part::Source(source) = part else { continue };
            let fittings = Fittings {
                place,
                meter: self.run.meters[place].clone(),
                outlets: self.leaving(part),
                keeper: self.coordinator.keeper(),
                identity: state.map(|state| state.identity_of(&source.name)),
                saved: state.and_then(|state| state.checkpoint.source(&source.name)).cloned(),
                spool: spools.remove(&source.name),
            };
            settlings.push(sources.spawn(source, fittings, &mut self.run.tasks)?);
        }
        Ok(settlings)
    }
}
