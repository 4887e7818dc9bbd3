//! A plan that is ready to start: its plugins prepared and given their state, and its sinks probed. Nothing
//! outside has been touched.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::{self, WriterContext};
use contextor_model::plan::{Part, Plan, SinkPlan};

use super::plan_diff::keeps_writer;
use super::retained::Remains;
use crate::chain::{self, Crew};
use crate::checkpoint::{Checkpoint, Piece, Store, renamed_nodes, signatures};
use crate::error::{Error, Flow};
use crate::runtime::meter::Meter;
use crate::runtime::options::RunOptions;

pub struct Draft {
    pub plan: Arc<Plan>,
    /// One for each of the plan's parts.
    pub meters: Vec<Arc<Meter>>,
    pub crews: Vec<Crew>,
    /// The sinks that go on with the writers that they have.
    pub kept_sinks: BTreeSet<String>,
    /// The parts that the user has asked to start afresh.
    pub resets: Vec<String>,
    /// What the plan to be replaced writes, and so has locked.
    own_files: Vec<PathBuf>,
    options: RunOptions,
}

impl Draft {
    /// `running` is the plan to be replaced, with its meters. It may block.
    pub fn prepare(
        plan: Arc<Plan>,
        running: Option<(Arc<Plan>, Vec<Arc<Meter>>)>,
        options: RunOptions,
    ) -> Flow<Self> {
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

        let (chains, old_chains) =
            (chain::chains(&plan, options.parallelism), chain::chains(&old, options.parallelism));
        let sharers =
            chains.iter().filter(|chain| chain.keeps_rows()).map(|chain| chain.tasks).sum::<usize>();
        let shared = RunOptions { window_memory: options.window_memory / sharers.max(1), ..options };
        let mut crews: Vec<Crew> = Vec::new();
        for chain in chains {
            let is_free = |donor: &&chain::Chain| {
                crews.iter().all(|crew| crew.donor.as_ref() != Some(&donor.head().name))
            };
            let donor = chain.donor_among(&old_chains).filter(is_free);
            crews.push(Crew::prepare(chain, donor, &meters, shared)?);
        }
        let is_kept = |sink: &SinkPlan| matches!(old.part(&sink.name), Some(Part::Sink(before)) if keeps_writer(before, sink));
        let kept_sinks =
            plan.sinks().filter(|(_, sink)| is_kept(sink)).map(|(_, sink)| sink.name.clone()).collect();
        let own_files = old.sinks().filter_map(|(_, sink)| sink.sink.info().file.clone()).collect();
        Ok(Draft { plan, meters, crews, kept_sinks, resets: Vec::new(), own_files, options })
    }

    /// What a checkpoint would hold of the plan that has halted, but for what goes on as it is.
    pub async fn pieces_from(&mut self, old: &Plan, remains: &mut Remains) -> Flow<Vec<(String, Piece)>> {
        let mut pieces = Vec::new();
        pieces
            .extend(remains.sources.iter().map(|(name, it)| (name.clone(), Piece::Source(it.place.clone()))));
        pieces.extend(remains.inlets.iter().map(|(name, it)| (name.clone(), Piece::Inlet(it.clone()))));
        for (name, sink) in remains.sinks.iter_mut().filter(|(name, _)| !self.kept_sinks.contains(*name)) {
            pieces.push((name.clone(), Piece::Sink(sink.save().await?)));
        }
        let renamed = renamed_nodes(&signatures(old), &signatures(&self.plan));
        let is_wanted = |name: &str| {
            renamed.contains_key(name)
                || self.plan.part(name).is_some() && !self.crews.iter().any(|crew| crew.keeps(name))
        };
        for chain in chain::chains(old, self.options.parallelism) {
            let (router, mut residents) = (&remains.chains.routers[&chain.head().name], None);
            for (name, units) in remains
                .chains
                .units
                .iter_mut()
                .filter(|(name, _)| chain.node(name).is_some() && is_wanted(name))
            {
                let residents = residents.get_or_insert_with(|| router.residents());
                for (unit, residents) in units.values_mut().zip(residents) {
                    pieces.push((
                        name.clone(),
                        Piece::Keys(unit.save(residents, router.now(), router.latest_time)?),
                    ));
                }
            }
        }
        Ok(pieces)
    }

    pub async fn take_up(&mut self, checkpoint: &Checkpoint, remains: &mut Remains) -> Flow {
        self.crews.iter_mut().try_for_each(|crew| crew.restore(checkpoint, &remains.chains.routers))?;
        let plan = self.plan.clone();
        for (place, sink) in plan.sinks() {
            if sink.exactly_once && remains.store.is_none() {
                return Err(Error::NeedsState(sink.name.clone()).into());
            }
            if !self.kept_sinks.contains(&sink.name) {
                let (opening, _) = self.opening(place, sink, checkpoint, remains.store.as_ref());
                self.probe(sink, opening)
                    .await
                    .map_err(|cause| Error::Sink { name: sink.name.clone(), cause })?;
            }
        }
        Ok(())
    }

    async fn probe(&mut self, sink: &SinkPlan, opening: WriterContext) -> Result<(), connector::Error> {
        if !self.own_files.iter().any(|file| sink.sink.may_write(file)) {
            sink.sink.check_unused()?;
        }
        sink.sink.probe(&opening).await
    }

    /// And the checkpoint since which the sink has been the same.
    pub fn opening(
        &self,
        place: usize,
        sink: &SinkPlan,
        checkpoint: &Checkpoint,
        store: Option<&Store>,
    ) -> (WriterContext, u64) {
        let saved = checkpoint.sink(&sink.name);
        let since = saved.map_or_else(|| store.map_or(0, Store::last_number), |saved| saved.since);
        // What a continuous plan has written cannot be made again, so not even a reset erases it.
        let may_overwrite = !self.plan.is_continuous();
        let offset = match !may_overwrite && self.resets.contains(&sink.name) {
            true => sink.sink.info().offset_after_reset.clone(),
            false => saved.and_then(|saved| saved.offset.clone()),
        };
        let opening = WriterContext {
            link: self.meters[place].link().clone(),
            identity: store.map(|store| store.identity_of(&format!("{}.{since}", sink.name))),
            is_continued: store.is_some() || self.options.swaps,
            may_overwrite,
            offset,
            commits: sink.exactly_once,
            is_trial: false,
            lookahead: Default::default(),
        };
        (opening, since)
    }
}
