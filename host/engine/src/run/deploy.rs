//! Makes a draft's tasks, joins them by queues, and starts them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use contextor_model::connector::{Lookahead, Recovery, WriterContext};
use contextor_model::plan::{Part, Plan, SinkPlan, StreamId};

use super::Run;
use super::prepared::PreparedPlan;
use super::retained::RetainedState;
use crate::chain::{ChainPlan, OperatorChain, PreparedChain};
use crate::channel::{OutputGate, OutputGates};
use crate::checkpoint::{
    Checkpoint, CheckpointCommitter, CheckpointCoordinator, CheckpointStore, SinkSnapshot, signatures,
};
use crate::error::{Error, Result};
use crate::exchange::ExchangeSerializer;
use crate::input_gate::{InputGate, InputRequirements};
use crate::runtime::tap::PlanTaps;
use crate::sink::{self, StoppedSink, WarmUp};
use crate::source::{SourceBuilder, SourceSetup};
use crate::storage::dead_letters::{DeadLetterWriter, DeadLetters, Resender};
use crate::storage::spool::SpoolCursor;

struct Deployment<'a> {
    run: &'a mut Run,
    plan: &'a Plan,
    checkpoint: &'a Checkpoint,
    retained: RetainedState,
    /// For each stream, until its sender takes it.
    output_gates: Vec<OutputGate>,
    coordinator: CheckpointCoordinator,
    sources: SourceBuilder<'a>,
    taps: PlanTaps,
    /// None unless the run is live.
    dead_letters: Option<Arc<DeadLetters>>,
    resender: Option<Resender>,
}

/// Past this point there is no way back to an earlier plan.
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
    let coordinator =
        CheckpointCoordinator::new(retained.store.as_ref().map(CheckpointStore::last_number), swap);
    let output_gates = plan.streams.iter().map(|_| OutputGate::default()).collect();
    let rewinds = plan.sources().any(|(_, it)| it.source.info().recovery == Recovery::Rewinds);
    let follows = plan.sources().any(|(_, it)| run.context.subscription(it).is_some());
    let interval = (coordinator.is_stateful() || rewinds || follows).then_some(run.options.checkpoint_every);
    let attached = run.context.clone();
    let sources = SourceBuilder::new(
        &plan,
        checkpoint,
        interval.is_some(),
        run.options,
        attached.playback(),
        attached.recorder(),
    );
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
        output_gates,
        coordinator,
        sources,
        taps,
        dead_letters,
        resender,
    };

    // Every reader connects before any sender takes its outlets.
    let sink_gates: Vec<InputGate> =
        plan.sinks().map(|(part_index, sink)| deployment.connect_sink(part_index, sink)).collect();
    let chain_gates: Vec<InputGate> =
        prepared.prepared_chains.iter().map(|chain| deployment.connect_chain(&chain.chain)).collect();
    for (((part_index, sink), input_gate), writer) in plan.sinks().zip(sink_gates).zip(writers) {
        deployment.start_sink(
            part_index,
            sink,
            input_gate,
            writer,
            !prepared.kept_sinks.contains(&sink.name),
        );
    }
    prepared
        .prepared_chains
        .into_iter()
        .zip(chain_gates)
        .for_each(|(chain, input_gate)| deployment.start_chain(chain, input_gate));
    deployment.start_sources(spools, interval)
}

/// For the sources that are not running yet.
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
    let sources = plan
        .sources()
        .map(|(_, source)| source)
        .filter(|source| !run.ingestion.sources.contains_key(&source.name));
    let spooling = sources
        .filter(|it| it.source.info().recovery == Recovery::Spools && run.context.subscription(it).is_none());
    spooling
        .map(|it| Ok((it.name.clone(), store.open_spool(&it.name, checkpoint.source(&it.name))?)))
        .collect()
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
    for (part_index, sink) in plan.sinks() {
        if let Some(kept) = retained.sinks.remove(&sink.name) {
            writers.push(kept);
            continue;
        }
        let (writer_context, since) =
            prepared.writer_context(part_index, sink, checkpoint, retained.store.as_ref());
        let (link, (lookahead, requests)) = (writer_context.link.clone(), Lookahead::channel());
        let writer_context = WriterContext { lookahead, ..writer_context };
        let writer = sink
            .sink
            .open(writer_context)
            .await
            .map_err(|cause| Error::Sink { name: sink.name.clone(), cause })?;
        let sink_writer = sink::SinkWriter {
            writer: Some(writer),
            schema: Arc::new(sink::SinkSchema::new(&*sink.sink, &plan.streams[sink.inputs[0]])),
            link,
            stop: run.stop_handle().watch(),
            on_pipe_closed: retained.store.is_none().then(|| run.on_pipe_closed()),
            is_flushed: false,
            serializer: sink
                .exchange
                .as_ref()
                .map(|exchange| ExchangeSerializer::new(&plan.streams[sink.inputs[0]], exchange)),
        };
        let new = SinkSnapshot { since, number: since, offset: None, rows: None };
        writers.push(StoppedSink {
            writer: sink_writer,
            requests,
            snapshot: checkpoint.sink(&sink.name).cloned().unwrap_or(new),
        });
    }
    run.open_sinks
        .store(writers.iter().filter(|sink| sink.writer.writer.is_some()).count(), Ordering::Release);
    Ok(writers)
}

impl Deployment<'_> {
    fn connect_sink(&mut self, part_index: usize, sink: &SinkPlan) -> InputGate {
        let rows_at_once = Some(sink.sink.info().rows_per_write.max(1));
        self.connect(&[part_index], InputRequirements { rows_at_once, ..InputRequirements::default() })
    }

    fn connect_chain(&mut self, chain: &ChainPlan) -> InputGate {
        self.connect(
            &chain.nodes.iter().map(|(part_index, _)| *part_index).collect::<Vec<_>>(),
            chain.requirements(),
        )
    }

    /// `places` are that of a sink, or those of a chain's nodes.
    fn connect(&mut self, part_indices: &[usize], requirements: InputRequirements) -> InputGate {
        let (reader, meter) = (&self.plan.parts[part_indices[0]], &self.run.meters[part_indices[0]]);
        let mut input_gate = InputGate::connect(
            self.plan,
            reader,
            requirements,
            &mut self.output_gates,
            meter,
            self.run.options.batch_rows,
        );
        let saved = self.checkpoint.input_gate(reader.name());
        if reader.inputs().len() > 1 || saved.is_some() {
            input_gate.restore(self.coordinator.handle(), reader.name(), saved);
        }
        let parts = part_indices.iter().map(|part_index| &self.plan.parts[*part_index]);
        input_gate.dead_letters = self.resender.as_mut().map(|resender| resender.connect(self.plan, parts));
        input_gate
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

    fn dead_letter_writer_for(&self, part_index: usize) -> Option<Arc<DeadLetterWriter>> {
        DeadLetterWriter::of(self.dead_letters.as_ref()?, self.plan, &self.plan.parts[part_index])
    }

    fn take_output_gates(&mut self, streams: &[StreamId]) -> OutputGates {
        let output_gates = streams.iter().map(|stream| take(&mut self.output_gates[*stream])).collect();
        OutputGates { output_gates, batch_rows: self.run.options.batch_rows }
    }

    /// For a source or a sink. A stage taps its streams itself, as not all leave it.
    fn take_tapped_output_gates(&mut self, part_index: usize) -> OutputGates {
        let streams = self.plan.parts[part_index].outputs();
        // A relay's rows were seen where they were made.
        if !matches!(&self.plan.parts[part_index], Part::Source(source) if source.is_exchange) {
            streams.iter().for_each(|stream| self.output_gates[*stream].tap = self.taps.of(*stream).cloned());
        }
        self.take_output_gates(&streams)
    }

    fn start_sink(
        &mut self,
        part_index: usize,
        sink: &SinkPlan,
        input_gate: InputGate,
        own: StoppedSink,
        is_newly_opened: bool,
    ) {
        let streams = &self.plan.streams;
        let results = sink::SinkResults {
            fields: streams[sink.inputs[0]].fields().into(),
            meter: self.run.meters[part_index].clone(),
            dead_letters: self.dead_letter_writer_for(part_index),
            keeps_key: sink.replies.is_some_and(|replies| !streams[replies].key.is_empty()),
        };
        let may_be_overtaken = self.coordinator.is_stateful() && !sink.sink.info().syncs_between_writes;
        let alignment = self.sources.alignment_for_sink(part_index).filter(|_| may_be_overtaken);
        let warm_up =
            WarmUp::of(self.plan, sink, results.meter.clone(), |it| self.sources.backfill_began(it));
        // Only a destination whose every write is slow names a limit above that of a batch.
        let limit = sink.sink.info().rows_per_write;
        let gathers = if (self.run.options.batch_rows + 1..usize::MAX).contains(&limit) { limit } else { 0 };
        let task_future = sink::SinkTask {
            name: sink.name.clone(),
            backlog: sink::Backlog::new(
                sink::ReadAhead::new(input_gate, warm_up, gathers),
                alignment,
                self.run.stop_handle().watch(),
            ),
            writer: own.writer,
            requests: own.requests,
            results,
            output_gates: self.take_tapped_output_gates(part_index),
            checkpoints: self.coordinator.handle(),
            rows_per_write: sink.sink.info().rows_per_write.max(1),
            transaction: sink.exactly_once.then(Default::default),
            snapshot: own.snapshot,
        };
        let resumes = is_newly_opened && self.checkpoint.sink(&sink.name).is_some();
        let (name, retain) = (sink.name.clone(), self.retain(|retained, sink| retained.sinks.extend(sink)));
        let task =
            async move { task_future.run(resumes).await.map(|stopped| retain(stopped.map(|it| (name, it)))) };
        self.run.tasks.spawn_on(task, &self.run.pools.io);
    }

    fn start_chain(&mut self, chain: PreparedChain, input_gate: InputGate) {
        let (chain, router, mut operators) = chain.complete(&mut self.retained.chains, &self.run.meters);
        operators.iter_mut().flatten().for_each(|operator| operator.runner.taps = self.taps.clone());
        for (index, (part_index, _)) in chain.nodes.iter().enumerate() {
            let dead_letters = self.dead_letter_writer_for(*part_index);
            operators.iter_mut().for_each(|task| task[index].runner.dead_letters = dead_letters.clone());
        }
        let made = chain.nodes.iter().flat_map(|(part_index, _)| self.plan.parts[*part_index].outputs());
        let leaving: Vec<StreamId> = made.filter(|stream| self.output_gates[*stream].has_readers()).collect();
        let output_gates = self.take_output_gates(&leaving);
        let operator_chain = OperatorChain::new(
            input_gate,
            router,
            operators,
            (&leaving, output_gates),
            &mut self.coordinator,
            self.run.options,
            &self.run.ingestion.demand,
        );
        let retain = self.retain(|retained, stopped| retained.chains.add(stopped));
        operator_chain.spawn(&mut self.run.tasks, &self.run.pools.workers, retain);
    }

    /// And last the coordinator, since they are the last of its keepers.
    fn start_sources(
        mut self,
        mut spools: BTreeMap<String, SpoolCursor>,
        interval: Option<Duration>,
    ) -> Result {
        let (plan, mut store) = (self.plan, self.retained.store.take());

        for (part_index, source) in plan.sources() {
            let setup = SourceSetup {
                part_index,
                meter: self.run.meters[part_index].clone(),
                output_gates: self.take_tapped_output_gates(part_index),
                checkpoints: self.coordinator.handle(),
                identity: store.as_ref().map(|store| store.identity_of(&source.name)),
                saved: self.checkpoint.source(&source.name).cloned(),
                cursor: spools.remove(&source.name),
                subscription: self.run.context.subscription(source),
                stopped: self
                    .retained
                    .sources
                    .remove(&source.name)
                    .filter(|_| self.run.ingestion.sources.contains_key(&source.name)),
            };
            let task_future = self.sources.start(&mut self.run.ingestion, source, setup)?;
            let (name, retain) =
                (source.name.clone(), self.retain(|retained, source| retained.sources.extend([source])));
            let task = async move { task_future.await.map(|stopped| retain((name, stopped))) };
            self.run.tasks.spawn_on(task, &self.run.pools.workers);
        }
        store.iter_mut().for_each(|store| store.header.signatures = signatures(plan));
        let retain = self.retain(RetainedState::add_last_checkpoint);
        let committers = self.run.ingestion.sources.values().map(|ingest| ingest.committer.clone()).collect();
        let (dead_letters, stop) = (self.dead_letters, self.run.stop_handle().watch());
        let checkpoint_committer = CheckpointCommitter { store, sources: committers, dead_letters, stop };
        let trigger = self.coordinator.trigger().map(|trigger| move || trigger.clone().checkpoint());
        let resending = self.resender.map(|resender| resender.run(trigger));
        let coordinating = self.coordinator.run(checkpoint_committer, interval, self.run.meters());
        let both = async move {
            tokio::select! {
                outcome = coordinating => outcome.map(retain),
                Some(never) = async { Some(resending?.await) } => match never {},
            }
        };
        self.run.tasks.spawn_on(both, &self.run.pools.workers);
        // Old instances can be slow to take down.
        let rest = self.retained;
        self.run.pools.workers.spawn_blocking(move || drop(rest));
        Ok(())
    }
}
