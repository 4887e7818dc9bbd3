//! A plan that is ready to start: its plugins are prepared and restored, and its sinks are probed. Nothing outside the
//! process has been changed yet.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::{self, WriterContext};
use contextor_model::plan::{Part, Plan, SinkPlan};

use super::plan_diff::keeps_writer;
use super::retained::RetainedState;
use crate::chain::{self, PreparedChain};
use crate::checkpoint::{Checkpoint, CheckpointStore, Snapshot, Snapshots, renamed_nodes, signatures};
use crate::error::{Error, Result};
use crate::runtime::{Meter, RunOptions};

pub struct PreparedPlan {
    pub plan: Arc<Plan>,
    /// A meter for each of the plan's parts.
    pub meters: Vec<Arc<Meter>>,
    pub chains: Vec<PreparedChain>,
    /// The sinks that keep their open writers.
    pub kept_sinks: BTreeSet<String>,
    /// The parts that the user has asked to start afresh.
    pub resets: Vec<String>,
    /// The files that the running plan writes, and so has locked.
    own_files: Vec<PathBuf>,
    options: RunOptions,
}

impl PreparedPlan {
    /// `running` is the plan to be replaced, with its meters. May block.
    pub fn prepare(
        plan: Arc<Plan>,
        running: Option<(Arc<Plan>, Vec<Arc<Meter>>)>,
        options: RunOptions,
    ) -> Result<Self> {
        let (old, old_meters) = running.unwrap_or_default();
        let meter = |part: &Part| {
            let outputs = if let Part::Node(node) = part { node.outputs.len() } else { 1 };
            let is_same = |(before, meter): &(&Part, &Arc<Meter>)| {
                before.name() == part.name()
                    && std::mem::discriminant(*before) == std::mem::discriminant(part)
                    && meter.outputs() >= outputs
            };
            let kept = old.parts.iter().zip(&old_meters).find(is_same).map(|(_, meter)| meter.clone());
            kept.unwrap_or_else(|| Arc::new(Meter::new(part.name(), outputs)))
        };
        let meters: Vec<_> = plan.parts.iter().map(meter).collect();

        let (new_chains, old_chains) =
            (chain::chains(&plan, options.parallelism), chain::chains(&old, options.parallelism));
        let sharers =
            new_chains.iter().filter(|chain| chain.keeps_rows()).map(|chain| chain.tasks).sum::<usize>();
        let shared = RunOptions { window_memory: options.window_memory / sharers.max(1), ..options };
        let mut chains: Vec<PreparedChain> = Vec::new();
        for chain in new_chains {
            let is_free = |predecessor: &&chain::ChainPlan| {
                chains.iter().all(|other| other.predecessor.as_ref() != Some(&predecessor.head().name))
            };
            let predecessor = chain.predecessor_among(&old_chains).filter(is_free);
            chains.push(PreparedChain::prepare(chain, predecessor, &meters, shared)?);
        }
        let is_kept = |sink: &SinkPlan| matches!(old.part(&sink.name), Some(Part::Sink(before)) if keeps_writer(before, sink));
        let kept_sinks =
            plan.sinks().filter(|(_, sink)| is_kept(sink)).map(|(_, sink)| sink.name.clone()).collect();
        let own_files = old.sinks().filter_map(|(_, sink)| sink.sink.info().file.clone()).collect();
        Ok(PreparedPlan { plan, meters, chains, kept_sinks, resets: Vec::new(), own_files, options })
    }

    /// Snapshots the stopped plan `old`, except for the operators and writers that this plan keeps.
    pub async fn snapshots_from(&mut self, old: &Plan, retained: &mut RetainedState) -> Result<Snapshots> {
        let sources = retained.sources.iter().map(|(name, it)| (name, Snapshot::Source(it.snapshot.clone())));
        let gates = retained.input_gates.iter().map(|(name, it)| (name, Snapshot::InputGate(it.clone())));
        let mut snapshots: Snapshots = sources.chain(gates).map(|(name, it)| (name.clone(), it)).collect();
        for (name, sink) in retained.sinks.iter_mut().filter(|(name, _)| !self.kept_sinks.contains(*name)) {
            snapshots.push((name.clone(), Snapshot::Sink(sink.snapshot().await?)));
        }
        let renamed = renamed_nodes(&signatures(old), &signatures(&self.plan));
        let is_wanted = |name: &str| {
            renamed.contains_key(name)
                || self.plan.part(name).is_some() && !self.chains.iter().any(|new| new.keeps(name))
        };
        for chain in chain::chains(old, self.options.parallelism) {
            let (router, mut active_keys) = (&retained.chains.routers[&chain.head().name], None);
            let is_needed = |name: &str| chain.node(name).is_some() && is_wanted(name);
            for (name, operators) in retained.chains.operators.iter_mut().filter(|(name, _)| is_needed(name))
            {
                let active_keys = active_keys.get_or_insert_with(|| router.keys.all_keys());
                for (operator, active_keys) in operators.values_mut().zip(active_keys) {
                    let keys = operator.snapshot(active_keys, router.now(), router.latest_time)?;
                    snapshots.push((name.clone(), Snapshot::Keys(keys)));
                }
            }
        }
        Ok(snapshots)
    }

    pub async fn restore(&mut self, checkpoint: &Checkpoint, retained: &mut RetainedState) -> Result {
        self.chains.iter_mut().try_for_each(|chain| chain.restore(checkpoint, &retained.chains.routers))?;
        let plan = self.plan.clone();
        for (index, sink) in plan.sinks() {
            if sink.exactly_once && retained.store.is_none() {
                return Err(Error::NeedsState(sink.name.clone()).into());
            }
            if !self.kept_sinks.contains(&sink.name) {
                let (sink_context, _) = self.sink_context(index, sink, checkpoint, retained.store.as_ref());
                self.probe(sink, sink_context).await.map_err(|cause| Error::of_sink(&sink.name, cause))?;
            }
        }
        Ok(())
    }

    async fn probe(&mut self, sink: &SinkPlan, sink_context: WriterContext) -> Result<(), connector::Error> {
        if !self.own_files.iter().any(|file| sink.sink.may_write(file)) {
            sink.sink.check_unused()?;
        }
        sink.sink.probe(&sink_context).await
    }

    /// Returns the context to open a sink with, and the number of the checkpoint after which it was added or reset.
    pub fn sink_context(
        &self,
        index: usize,
        sink: &SinkPlan,
        checkpoint: &Checkpoint,
        store: Option<&CheckpointStore>,
    ) -> (WriterContext, u64) {
        let saved = checkpoint.sink(&sink.name);
        let since = saved.map_or_else(|| store.map_or(0, CheckpointStore::last_number), |saved| saved.since);
        // What a continuous plan has written cannot be made again, so not even a reset erases it.
        let may_overwrite = !self.plan.is_continuous();
        let offset = match !may_overwrite && self.resets.contains(&sink.name) {
            true => sink.sink.info().offset_after_reset.clone(),
            false => saved.and_then(|saved| saved.offset.clone()),
        };
        let sink_context = WriterContext {
            link: self.meters[index].link().clone(),
            identity: store.map(|store| store.identity_of(&format!("{}.{since}", sink.name))),
            is_resumable: store.is_some() || self.options.swaps,
            may_overwrite,
            offset,
            commits: sink.exactly_once,
            is_trial: false,
            lookahead: Default::default(),
        };
        (sink_context, since)
    }
}
