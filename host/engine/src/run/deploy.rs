//! Makes a draft's tasks, joins them by queues, and starts them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use contextor_model::connector::{Lookahead, Recovery, WriterContext};
use contextor_model::plan::{Part, Plan, SinkPlan, StreamId};

use super::Run;
use super::prepared::Draft;
use super::retained::Remains;
use crate::chain::{Chain, Crew, Stage};
use crate::channel::{Outlet, Outlets};
use crate::checkpoint::{Checkpoint, Coordinator, Recorder, SavedSink, Store, signatures};
use crate::error::{Error, Flow};
use crate::exchange::Packer;
use crate::input_gate::{Inlet, Needs};
use crate::runtime::tap::PlanTaps;
use crate::sink::WarmUp;
use crate::sink::{self, HaltedSink};
use crate::source::{Fittings, Sources};
use crate::storage::dead_letters::{Collector, DeadLetters, Resender};
use crate::storage::spool::Seat;

struct Wiring<'a> {
    run: &'a mut Run,
    plan: &'a Plan,
    checkpoint: &'a Checkpoint,
    remains: Remains,
    /// For each stream, until its sender takes it.
    outlets: Vec<Outlet>,
    coordinator: Coordinator,
    sources: Sources<'a>,
    taps: PlanTaps,
    /// None unless the run is live.
    dead_letters: Option<Arc<DeadLetters>>,
    resender: Option<Resender>,
}

/// Past this point there is no way back to an earlier plan.
pub async fn launch(run: &mut Run, mut draft: Draft, checkpoint: &Checkpoint, mut remains: Remains) -> Flow {
    let plan = draft.plan.clone();
    let spools = open_spools(run, &plan, checkpoint, remains.store.as_ref())?;
    let lines = open_sinks(run, &mut draft, checkpoint, &mut remains).await?;
    (run.plan, run.meters, run.handover) = (plan.clone(), draft.meters, run.options.swaps.then(Arc::default));
    let swap = run.handover.as_ref().map(|handover| handover.orders.clone());
    let coordinator = Coordinator::new(remains.store.as_ref().map(Store::last_number), swap);
    let outlets = plan.streams.iter().map(|_| Outlet::default()).collect();
    let rewinds = plan.sources().any(|(_, it)| it.source.info().recovery == Recovery::Rewinds);
    let follows = plan.sources().any(|(_, it)| run.surroundings.subscription(it).is_some());
    let interval = (coordinator.saves() || rewinds || follows).then_some(run.options.checkpoint_every);
    let attached = run.surroundings.clone();
    let sources = Sources::new(
        &plan,
        checkpoint,
        interval.is_some(),
        run.options,
        attached.playback(),
        attached.recorder(),
    );
    let taps = run.surroundings.taps().map(|taps| taps.of_plan(&plan)).unwrap_or_default();
    let is_live = plan.sources().any(|(_, it)| it.source.info().is_live);
    let dead_letters = run.surroundings.dead_letters().filter(|_| is_live).cloned();
    let resender = dead_letters.as_ref().and_then(Resender::new);
    run.ingestion.claims.clear();
    let mut wiring = Wiring {
        run,
        plan: &plan,
        checkpoint,
        remains,
        outlets,
        coordinator,
        sources,
        taps,
        dead_letters,
        resender,
    };

    // Every reader connects before any sender takes its outlets.
    let sink_inlets: Vec<Inlet> =
        plan.sinks().map(|(place, sink)| wiring.connect_sink(place, sink)).collect();
    let chain_inlets: Vec<Inlet> = draft.crews.iter().map(|crew| wiring.connect_chain(&crew.chain)).collect();
    for (((place, sink), inlet), line) in plan.sinks().zip(sink_inlets).zip(lines) {
        wiring.start_sink(place, sink, inlet, line, !draft.kept_sinks.contains(&sink.name));
    }
    draft.crews.into_iter().zip(chain_inlets).for_each(|(crew, inlet)| wiring.start_stage(crew, inlet));
    wiring.start_sources(spools, interval)
}

/// For the sources that are not running yet.
fn open_spools(
    run: &Run,
    plan: &Plan,
    checkpoint: &Checkpoint,
    store: Option<&Store>,
) -> Flow<BTreeMap<String, Seat>> {
    let Some(store) = store else { return Ok(BTreeMap::new()) };
    for gone in run.plan.sources().filter(|(_, source)| checkpoint.source(&source.name).is_none()) {
        store.discard_spool(&gone.1.name)?;
    }
    let sources = plan
        .sources()
        .map(|(_, source)| source)
        .filter(|source| !run.ingestion.intakes.contains_key(&source.name));
    let spooling = sources.filter(|it| {
        it.source.info().recovery == Recovery::Spools && run.surroundings.subscription(it).is_none()
    });
    spooling
        .map(|it| Ok((it.name.clone(), store.open_spool(&it.name, checkpoint.source(&it.name))?)))
        .collect()
}

async fn open_sinks(
    run: &mut Run,
    draft: &mut Draft,
    checkpoint: &Checkpoint,
    remains: &mut Remains,
) -> Flow<Vec<HaltedSink>> {
    for (_, mut replaced) in
        remains.sinks.extract_if(.., |name, _| !draft.kept_sinks.contains(name)).collect::<Vec<_>>()
    {
        replaced.line.close().await?;
    }
    let (plan, mut lines) = (draft.plan.clone(), Vec::new());
    for (place, sink) in plan.sinks() {
        if let Some(kept) = remains.sinks.remove(&sink.name) {
            lines.push(kept);
            continue;
        }
        let (opening, since) = draft.opening(place, sink, checkpoint, remains.store.as_ref());
        let (link, (lookahead, requests)) = (opening.link.clone(), Lookahead::channel());
        let opening = WriterContext { lookahead, ..opening };
        let writer =
            sink.sink.open(opening).await.map_err(|cause| Error::Sink { name: sink.name.clone(), cause })?;
        let line = sink::Line {
            writer: Some(writer),
            layout: Arc::new(sink::Layout::new(&*sink.sink, &plan.streams[sink.inputs[0]])),
            link,
            stop: run.stop_handle().watch(),
            on_pipe_closed: remains.store.is_none().then(|| run.on_pipe_closed()),
            is_flushed: false,
            packer: sink
                .exchange
                .as_ref()
                .map(|exchange| Packer::new(&plan.streams[sink.inputs[0]], exchange)),
        };
        let new = SavedSink { since, number: since, offset: None, rows: None };
        lines.push(HaltedSink { line, requests, place: checkpoint.sink(&sink.name).cloned().unwrap_or(new) });
    }
    run.open_sinks.store(lines.iter().filter(|sink| sink.line.writer.is_some()).count(), Ordering::Release);
    Ok(lines)
}

impl Wiring<'_> {
    fn connect_sink(&mut self, place: usize, sink: &SinkPlan) -> Inlet {
        let rows_at_once = Some(sink.sink.info().rows_per_write.max(1));
        self.connect(&[place], Needs { rows_at_once, ..Needs::default() })
    }

    fn connect_chain(&mut self, chain: &Chain) -> Inlet {
        self.connect(&chain.nodes.iter().map(|(place, _)| *place).collect::<Vec<_>>(), chain.needs())
    }

    /// `places` are that of a sink, or those of a chain's nodes.
    fn connect(&mut self, places: &[usize], needs: Needs) -> Inlet {
        let (reader, meter) = (&self.plan.parts[places[0]], &self.run.meters[places[0]]);
        let mut inlet =
            Inlet::connect(self.plan, reader, needs, &mut self.outlets, meter, self.run.options.batch_rows);
        let saved = self.checkpoint.inlet(reader.name());
        if reader.inputs().len() > 1 || saved.is_some() {
            inlet.keep_with(self.coordinator.keeper(), reader.name(), saved);
        }
        let parts = places.iter().map(|place| &self.plan.parts[*place]);
        inlet.dead_letters = self.resender.as_mut().map(|resender| resender.connect(self.plan, parts));
        inlet
    }

    /// If the plan may be swapped, returns a function that stores a stopped task's state by calling `store`.
    /// Otherwise the function drops that state.
    fn retain<T>(&self, store: fn(&mut Remains, T)) -> impl Fn(T) + Clone + use<T> {
        let handover = self.run.handover.clone();
        move |stopped| {
            if let Some(handover) = &handover {
                store(&mut handover.remains(), stopped);
            }
        }
    }

    fn collector_for(&self, place: usize) -> Option<Arc<Collector>> {
        Collector::of(self.dead_letters.as_ref()?, self.plan, &self.plan.parts[place])
    }

    fn take_outlets(&mut self, streams: &[StreamId]) -> Outlets {
        let outlets = streams.iter().map(|stream| take(&mut self.outlets[*stream])).collect();
        Outlets { outlets, batch_rows: self.run.options.batch_rows }
    }

    /// For a source or a sink. A stage taps its streams itself, as not all leave it.
    fn take_tapped_outlets(&mut self, place: usize) -> Outlets {
        let streams = self.plan.parts[place].outputs();
        // A relay's rows were seen where they were made.
        if !matches!(&self.plan.parts[place], Part::Source(source) if source.is_exchange) {
            streams.iter().for_each(|stream| self.outlets[*stream].tap = self.taps.of(*stream).cloned());
        }
        self.take_outlets(&streams)
    }

    fn start_sink(
        &mut self,
        place: usize,
        sink: &SinkPlan,
        inlet: Inlet,
        own: HaltedSink,
        is_newly_opened: bool,
    ) {
        let streams = &self.plan.streams;
        let results = sink::Results {
            fields: streams[sink.inputs[0]].fields().into(),
            meter: self.run.meters[place].clone(),
            dead_letters: self.collector_for(place),
            keeps_key: sink.replies.is_some_and(|replies| !streams[replies].key.is_empty()),
        };
        let may_be_overtaken = self.coordinator.saves() && !sink.sink.info().syncs_between_writes;
        let pacing = self.sources.pacing_for_sink(place).filter(|_| may_be_overtaken);
        let warm_up = WarmUp::of(self.plan, sink, results.meter.clone(), |it| self.sources.history_began(it));
        // Only a destination whose every write is slow names a limit above that of a batch.
        let limit = sink.sink.info().rows_per_write;
        let gathers = if (self.run.options.batch_rows + 1..usize::MAX).contains(&limit) { limit } else { 0 };
        let driver = sink::Driver {
            name: sink.name.clone(),
            backlog: sink::Backlog::new(
                sink::Upcoming::new(inlet, warm_up, gathers),
                pacing,
                self.run.stop_handle().watch(),
            ),
            line: own.line,
            requests: own.requests,
            results,
            outlets: self.take_tapped_outlets(place),
            keeper: self.coordinator.keeper(),
            rows_per_write: sink.sink.info().rows_per_write.max(1),
            staging: sink.exactly_once.then(Default::default),
            place: own.place,
        };
        let resumes = is_newly_opened && self.checkpoint.sink(&sink.name).is_some();
        let (name, retain) = (sink.name.clone(), self.retain(|remains, sink| remains.sinks.extend(sink)));
        let task =
            async move { driver.run(resumes).await.map(|stopped| retain(stopped.map(|it| (name, it)))) };
        self.run.tasks.spawn_on(task, &self.run.pools.io);
    }

    fn start_stage(&mut self, crew: Crew, inlet: Inlet) {
        let (chain, router, mut units) = crew.complete(&mut self.remains.chains, &self.run.meters);
        units.iter_mut().flatten().for_each(|unit| unit.operator.taps = self.taps.clone());
        for (index, (place, _)) in chain.nodes.iter().enumerate() {
            let collector = self.collector_for(*place);
            units.iter_mut().for_each(|task| task[index].operator.dead_letters = collector.clone());
        }
        let made = chain.nodes.iter().flat_map(|(place, _)| self.plan.parts[*place].outputs());
        let leaving: Vec<StreamId> = made.filter(|stream| self.outlets[*stream].has_readers()).collect();
        let outlets = self.take_outlets(&leaving);
        let stage = Stage::new(
            inlet,
            router,
            units,
            (&leaving, outlets),
            &mut self.coordinator,
            self.run.options,
            &self.run.ingestion.demand,
        );
        let retain = self.retain(|remains, stopped| remains.chains.add(stopped));
        stage.spawn(&mut self.run.tasks, &self.run.pools.workers, retain);
    }

    /// And last the coordinator, since they are the last of its keepers.
    fn start_sources(mut self, mut spools: BTreeMap<String, Seat>, interval: Option<Duration>) -> Flow {
        let (plan, mut store) = (self.plan, self.remains.store.take());

        for (place, source) in plan.sources() {
            let fittings = Fittings {
                place,
                meter: self.run.meters[place].clone(),
                outlets: self.take_tapped_outlets(place),
                keeper: self.coordinator.keeper(),
                identity: store.as_ref().map(|store| store.identity_of(&source.name)),
                saved: self.checkpoint.source(&source.name).cloned(),
                seat: spools.remove(&source.name),
                subscription: self.run.surroundings.subscription(source),
                halted: self
                    .remains
                    .sources
                    .remove(&source.name)
                    .filter(|_| self.run.ingestion.intakes.contains_key(&source.name)),
            };
            let driver = self.sources.start(&mut self.run.ingestion, source, fittings)?;
            let (name, retain) =
                (source.name.clone(), self.retain(|remains, source| remains.sources.extend([source])));
            let task = async move { driver.await.map(|stopped| retain((name, stopped))) };
            self.run.tasks.spawn_on(task, &self.run.pools.workers);
        }
        store.iter_mut().for_each(|store| store.heading.signatures = signatures(plan));
        let retain = self.retain(Remains::add_last_checkpoint);
        let settlings = self.run.ingestion.intakes.values().map(|intake| intake.settling.clone()).collect();
        let (dead_letters, stop) = (self.dead_letters, self.run.stop_handle().watch());
        let recorder = Recorder { store, sources: settlings, dead_letters, stop };
        let trigger = self.coordinator.trigger().map(|trigger| move || trigger.clone().checkpoint());
        let resending = self.resender.map(|resender| resender.run(trigger));
        let coordinating = self.coordinator.run(recorder, interval, self.run.meters());
        let both = async move {
            tokio::select! {
                outcome = coordinating => outcome.map(retain),
                Some(never) = async { Some(resending?.await) } => match never {},
            }
        };
        self.run.tasks.spawn_on(both, &self.run.pools.workers);
        // Old instances can be slow to take down.
        let rest = self.remains;
        self.run.pools.workers.spawn_blocking(move || drop(rest));
        Ok(())
    }
}
