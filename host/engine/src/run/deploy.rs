//! Deploys a prepared plan: makes its tasks, joins them by channels, and starts them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use contextor_model::connector::{Lookahead, Recovery, WriterContext};
use contextor_model::plan::{Part, Plan, SinkPlan, SourcePlan, StreamId};

use super::Run;
use super::prepared::PreparedPlan;
use super::retained::RetainedState;
use crate::chain::{ChainPlan, OperatorChain, PreparedChain};
use crate::channel::{OutputGate, OutputGates};
use crate::checkpoint::{
    Checkpoint, CheckpointCommitter, CheckpointStore, Coordinator, SinkSnapshot, signatures,
};
use crate::error::Result;
use crate::input_gate::{InputGate, InputRequirements};
use crate::runtime::PlanTaps;
use crate::sink::{self, SinkWriter, StoppedSink, WarmUp};
use crate::source::{SourceBuilder, SourceSetup};
use crate::storage::{DeadLetterWriter, DeadLetters, Resender, SpoolCursor};

struct Deployment<'a> {
    run: &'a mut Run,
    plan: &'a Plan,
    checkpoint: &'a Checkpoint,
    retained: RetainedState,
    /// The output gate of each stream, until the stream's sender takes it.
    gates: Vec<OutputGate>,
    coordinator: Coordinator,
    sources: SourceBuilder<'a>,
    taps: PlanTaps,
    /// None unless the run is live.
    dead_letters: Option<Arc<DeadLetters>>,
    resender: Option<Resender>,
}

/// Starts the plan. From this call on, there is no way back to an earlier plan.
pub async fn launch(
    run: &mut Run,
    mut prepared: PreparedPlan,
    checkpoint: &Checkpoint,
    mut retained: RetainedState,
) -> Result {
    let plan = prepared.plan.clone();
    let spools = open_spools(run, &plan, checkpoint, retained.store.as_ref())?;
    let writers = open_sinks(run, &mut prepared, checkpoint, &mut retained).await?;
    (run.plan, run.meters, run.swap_context) =
        (plan.clone(), prepared.meters, run.options.swaps.then(Arc::default));
    let swap = run.swap_context.as_ref().map(|swap_context| swap_context.request.clone());
    let coordinator = Coordinator::new(retained.store.as_ref().map(CheckpointStore::last_number), swap);
    let gates = plan.streams.iter().map(|_| OutputGate::default()).collect();
    let rewinds = plan.sources().any(|(_, it)| it.source.info().recovery == Recovery::Rewinds);
    let follows = plan.sources().any(|(_, it)| run.context.subscription(it).is_some());
    let interval = (coordinator.is_stateful() || rewinds || follows).then_some(run.options.checkpoint_every);
    let context = run.context.clone();
    let (playback, recorder) = (context.playback(), context.recorder());
    let sources = SourceBuilder::new(&plan, checkpoint, interval.is_some(), run.options, playback, recorder);
    let taps = run.context.taps().map(|taps| taps.of_plan(&plan)).unwrap_or_default();
    let is_live = plan.sources().any(|(_, it)| it.source.info().is_live);
    let dead_letters = run.context.dead_letters().filter(|_| is_live).cloned();
    let resender = dead_letters.as_ref().and_then(Resender::new);
    run.ingestion.tick_requests.clear();
    let mut deployment = Deployment {
        run,
        plan: &plan,
        checkpoint,
        retained,
        gates,
        coordinator,
        sources,
        taps,
        dead_letters,
        resender,
    };

    // Every reader connects before any sender takes its output gates.
    let sink_gates = Vec::from_iter(plan.sinks().map(|(index, sink)| deployment.connect_sink(index, sink)));
    let chain_gates = Vec::from_iter(prepared.chains.iter().map(|it| deployment.connect_chain(&it.chain)));
    for (((index, sink), gate), writer) in plan.sinks().zip(sink_gates).zip(writers) {
        deployment.start_sink(index, sink, gate, writer, !prepared.kept_sinks.contains(&sink.name));
    }
    for (chain, gate) in prepared.chains.into_iter().zip(chain_gates) {
        deployment.start_chain(chain, gate);
    }
    deployment.start_sources(spools, interval)
}

/// Opens the spools of the sources that are not running yet, and discards the spools of removed sources.
fn open_spools(
    run: &Run,
    plan: &Plan,
    checkpoint: &Checkpoint,
    store: Option<&CheckpointStore>,
) -> Result<BTreeMap<String, SpoolCursor>> {
    let Some(store) = store else { return Ok(BTreeMap::new()) };
    for gone in run.plan.sources().filter(|(_, source)| checkpoint.source(&source.name).is_none()) {
        store.discard_spool(&gone.1.name)?;
    }
    let needs_spool = |source: &SourcePlan| {
        source.source.info().recovery == Recovery::Spools
            && !run.ingestion.sources.contains_key(&source.name)
            && run.context.subscription(source).is_none()
    };
    let names = plan.sources().filter(|(_, source)| needs_spool(source)).map(|(_, source)| &source.name);
    names.map(|name| Ok((name.clone(), store.open_spool(name, checkpoint.source(name))?))).collect()
}

async fn open_sinks(
    run: &mut Run,
    prepared: &mut PreparedPlan,
    checkpoint: &Checkpoint,
    retained: &mut RetainedState,
) -> Result<Vec<StoppedSink>> {
    for (_, mut replaced) in
        retained.sinks.extract_if(.., |name, _| !prepared.kept_sinks.contains(name)).collect::<Vec<_>>()
    {
        replaced.writer.close().await?;
    }
    let (plan, mut writers) = (prepared.plan.clone(), Vec::new());
    for (index, sink) in plan.sinks() {
        if let Some(kept) = retained.sinks.remove(&sink.name) {
            writers.push(kept);
            continue;
        }
        let (context, since) = prepared.sink_context(index, sink, checkpoint, retained.store.as_ref());
        let (lookahead, requests) = Lookahead::channel();
        let (context, stop) = (WriterContext { lookahead, ..context }, run.stop_handle.watch());
        let mut writer = SinkWriter::open(&plan, sink, context, stop).await?;
        writer.on_pipe_closed = retained.store.is_none().then(|| run.on_pipe_closed());
        let new = SinkSnapshot { since, number: since, offset: None, rows: None };
        let snapshot = checkpoint.sink(&sink.name).cloned().unwrap_or(new);
        writers.push(StoppedSink { writer, requests, snapshot });
    }
    run.open_sinks.store(writers.iter().filter(|sink| sink.writer.is_open()).count(), Ordering::Release);
    Ok(writers)
}

impl Deployment<'_> {
    fn connect_sink(&mut self, index: usize, sink: &SinkPlan) -> InputGate {
        let rows_at_once = Some(sink.sink.info().rows_per_write.max(1));
        self.connect(&[index], InputRequirements { rows_at_once, ..InputRequirements::default() })
    }

    fn connect_chain(&mut self, chain: &ChainPlan) -> InputGate {
        self.connect(&chain.nodes.iter().map(|(index, _)| *index).collect::<Vec<_>>(), chain.requirements())
    }

    /// Returns an input gate. `indices` has the index in the plan of a sink, or the indices of a chain's nodes.
    fn connect(&mut self, indices: &[usize], requirements: InputRequirements) -> InputGate {
        let (reader, meter) = (&self.plan.parts[indices[0]], &self.run.meters[indices[0]]);
        let batch_rows = self.run.options.batch_rows;
        let mut gate =
            InputGate::connect(self.plan, reader, requirements, &mut self.gates, meter, batch_rows);
        let saved = self.checkpoint.input_gate(reader.name());
        if reader.inputs().len() > 1 || saved.is_some() {
            gate.restore(self.coordinator.handle(), reader.name(), saved);
        }
        let parts = indices.iter().map(|index| &self.plan.parts[*index]);
        gate.dead_letters = self.resender.as_mut().map(|resender| resender.connect(self.plan, parts));
        gate
    }

    /// If the plan may be swapped, returns a function that stores a stopped task's state by calling `store`.
    /// Otherwise the function drops that state.
    fn retain<T>(&self, store: fn(&mut RetainedState, T)) -> impl Fn(T) + Clone + use<T> {
        let swap_context = self.run.swap_context.clone();
        move |stopped| {
            if let Some(swap_context) = &swap_context {
                store(&mut swap_context.retained(), stopped);
            }
        }
    }

    fn dead_letters_for(&self, index: usize) -> Option<Arc<DeadLetterWriter>> {
        DeadLetterWriter::of(self.dead_letters.as_ref()?, self.plan, &self.plan.parts[index])
    }

    fn take_gates(&mut self, streams: &[StreamId]) -> OutputGates {
        let gates = streams.iter().map(|stream| take(&mut self.gates[*stream])).collect();
        OutputGates { gates, batch_rows: self.run.options.batch_rows }
    }

    /// Takes the gates of a source or a sink. A chain taps its streams itself, as not all of them leave it.
    fn take_tapped_gates(&mut self, index: usize) -> OutputGates {
        let streams = self.plan.parts[index].outputs();
        // The rows from an exchange were tapped in the run that made them.
        if !matches!(&self.plan.parts[index], Part::Source(source) if source.is_exchange) {
            streams.iter().for_each(|stream| self.gates[*stream].tap = self.taps.of(*stream).cloned());
        }
        self.take_gates(&streams)
    }

    fn start_sink(&mut self, index: usize, sink: &SinkPlan, gate: InputGate, own: StoppedSink, is_new: bool) {
        let streams = &self.plan.streams;
        let results = sink::SinkResults {
            fields: streams[sink.inputs[0]].fields().into(),
            meter: self.run.meters[index].clone(),
            dead_letters: self.dead_letters_for(index),
            keeps_key: sink.replies.is_some_and(|replies| !streams[replies].key.is_empty()),
        };
        let may_be_overtaken = self.coordinator.is_stateful() && !sink.sink.info().syncs_between_writes;
        let alignment = self.sources.alignment_for_sink(index).filter(|_| may_be_overtaken);
        let warm_up =
            WarmUp::of(self.plan, sink, results.meter.clone(), |it| self.sources.backfill_began(it));
        // Only a destination whose every write is slow names a limit above that of a batch.
        let limit = sink.sink.info().rows_per_write;
        let gathers = if (self.run.options.batch_rows + 1..usize::MAX).contains(&limit) { limit } else { 0 };
        let read_ahead = sink::ReadAhead::new(gate, warm_up, gathers);
        let running = sink::SinkTask {
            name: sink.name.clone(),
            backlog: sink::Backlog::new(read_ahead, alignment, self.run.stop_handle.watch()),
            writer: own.writer,
            requests: own.requests,
            results,
            gates: self.take_tapped_gates(index),
            checkpoints: self.coordinator.handle(),
            rows_per_write: sink.sink.info().rows_per_write.max(1),
            transaction: sink.exactly_once.then(Default::default),
            snapshot: own.snapshot,
        };
        let resumes = is_new && self.checkpoint.sink(&sink.name).is_some();
        let (name, retain) = (sink.name.clone(), self.retain(|retained, sink| retained.sinks.extend(sink)));
        let task =
            async move { running.run(resumes).await.map(|stopped| retain(stopped.map(|it| (name, it)))) };
        self.run.tasks.spawn_on(task, &self.run.pools.io);
    }

    fn start_chain(&mut self, chain: PreparedChain, gate: InputGate) {
        let (chain, router, mut operators) = chain.complete(&mut self.retained.chains, &self.run.meters);
        operators.iter_mut().flatten().for_each(|operator| operator.runner.taps = self.taps.clone());
        for (chain_index, (index, _)) in chain.nodes.iter().enumerate() {
            let writer = self.dead_letters_for(*index);
            operators.iter_mut().for_each(|task| task[chain_index].runner.dead_letters = writer.clone());
        }
        let made = chain.nodes.iter().flat_map(|(index, _)| self.plan.parts[*index].outputs());
        let leaving: Vec<StreamId> = made.filter(|stream| self.gates[*stream].has_readers()).collect();
        let exits = (&leaving[..], self.take_gates(&leaving));
        let (coordinator, options, demand) =
            (&mut self.coordinator, self.run.options, &self.run.ingestion.demand);
        let chain = OperatorChain::new(gate, router, operators, exits, coordinator, options, demand);
        let retain = self.retain(|retained, stopped| retained.chains.add(stopped));
        chain.spawn(&mut self.run.tasks, &self.run.pools.workers, retain);
    }

    /// Starts the sources, and then the coordinator, which needs all checkpoint handles to exist.
    fn start_sources(
        mut self,
        mut spools: BTreeMap<String, SpoolCursor>,
        interval: Option<Duration>,
    ) -> Result {
        let (plan, mut store) = (self.plan, self.retained.store.take());

        for (index, source) in plan.sources() {
            let is_running = self.run.ingestion.sources.contains_key(&source.name);
            let setup = SourceSetup {
                index,
                meter: self.run.meters[index].clone(),
                gates: self.take_tapped_gates(index),
                checkpoints: self.coordinator.handle(),
                identity: store.as_ref().map(|store| store.identity_of(&source.name)),
                saved: self.checkpoint.source(&source.name).cloned(),
                cursor: spools.remove(&source.name),
                subscription: self.run.context.subscription(source),
                stopped: self.retained.sources.remove(&source.name).filter(|_| is_running),
            };
            let running = self.sources.start(&mut self.run.ingestion, source, setup)?;
            let (name, retain) =
                (source.name.clone(), self.retain(|retained, source| retained.sources.extend([source])));
            let task = async move { running.await.map(|stopped| retain((name, stopped))) };
            self.run.tasks.spawn_on(task, &self.run.pools.workers);
        }
        store.iter_mut().for_each(|store| store.header.signatures = signatures(plan));
        let retain = self.retain(RetainedState::add_last_checkpoint);
        let committers = self.run.ingestion.sources.values().map(|ingest| ingest.committer.clone()).collect();
        let (dead_letters, stop) = (self.dead_letters, self.run.stop_handle.watch());
        let committer = CheckpointCommitter { store, sources: committers, dead_letters, stop };
        let trigger = self.coordinator.trigger().map(|trigger| move || trigger.clone().checkpoint());
        let resending = self.resender.map(|resender| resender.run(trigger));
        let coordinating = self.coordinator.run(committer, interval, self.run.meters());
        let both = async move {
            tokio::select! {
                outcome = coordinating => outcome.map(retain),
                Some(never) = async { Some(resending?.await) } => match never {},
            }
        };
        self.run.tasks.spawn_on(both, &self.run.pools.workers);
        // Old plugin instances can be slow to drop.
        let rest = self.retained;
        self.run.pools.workers.spawn_blocking(move || drop(rest));
        Ok(())
    }
}
