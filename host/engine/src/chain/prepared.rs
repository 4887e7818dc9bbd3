//! A chain's router and units before they run. At a swap, the nodes that are unchanged keep their running
//! instances, and so the chain keeps the slots that it had.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use contextor_model::plan::{NodePlan, Retention};
use contextor_model::timing::Timing;

use super::operator::Unit;
use super::router::Router;
use super::{Chain, StoppedChains};
use crate::checkpoint::{Checkpoint, SavedKeys};
use crate::data::key::Key;
use crate::error::Flow;
use crate::runtime::meter::Meter;
use crate::runtime::options::RunOptions;

pub struct Crew {
    pub chain: Chain,
    router: Router,
    /// For each node, a unit for each task. Empty for a node that keeps those it has.
    units: Vec<Vec<Unit>>,
    /// The head of the running chain whose keys it takes over.
    pub donor: Option<String>,
}

/// Whether a running instance of `old` would serve as one of `new`.
pub fn is_unchanged(old: &NodePlan, new: &NodePlan) -> bool {
    let time = |node: &NodePlan| {
        let Timing { live, by_arrival, is_retimed, .. } = node.timing;
        (live, by_arrival, is_retimed, node.retime.clone(), node.reordering)
    };
    let window = |node: &NodePlan| node.window.as_ref().map(|it| (it.cut.in_full(), it.to_string()));
    let folding = |node: &NodePlan| node.combines().then(|| (node.edges.clone(), node.parallelism));
    old.plugin.description().digest == new.plugin.description().digest
        && (&old.setup, old.inputs.len(), old.on_error) == (&new.setup, new.inputs.len(), new.on_error)
        && window(old) == window(new)
        && folding(old) == folding(new)
        && time(old) == time(new)
}

impl Chain {
    pub fn node(&self, name: &str) -> Option<&NodePlan> {
        self.nodes.iter().map(|(_, node)| &**node).find(|node| node.name == name)
    }

    /// The running chain that has all that this one inherits, dealt in the same way.
    pub fn donor_among<'a>(&self, running: &'a [Chain]) -> Option<&'a Chain> {
        let mut related =
            running.iter().filter(|old| self.nodes.iter().any(|(_, node)| old.node(&node.name).is_some()));
        let dealing = |chain: &Chain| {
            let head = chain.head();
            (chain.tasks, chain.needs_slots(), head.setup.key.clone(), head.retention == Retention::default())
        };
        related.next().filter(|only| related.next().is_none() && dealing(only) == dealing(self))
    }
}

impl Crew {
    pub fn prepare(
        chain: Chain,
        donor: Option<&Chain>,
        meters: &[Arc<Meter>],
        options: RunOptions,
    ) -> Flow<Crew> {
        let is_kept = |node: &NodePlan| {
            donor.and_then(|old| old.node(&node.name)).is_some_and(|old| is_unchanged(old, node))
        };
        let units = |(place, node): &(usize, Arc<NodePlan>)| {
            let tasks = if is_kept(node) { 0 } else { chain.tasks };
            (0..tasks).map(|_| Unit::prepare(node, meters[*place].clone(), options)).collect()
        };
        Ok(Crew {
            units: chain.nodes.iter().map(units).collect::<Flow<_>>()?,
            router: Router::new(&chain, meters[chain.nodes[0].0].clone()),
            donor: donor.map(|old| old.head().name.clone()),
            chain,
        })
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.chain
            .nodes
            .iter()
            .zip(&self.units)
            .any(|((_, node), units)| node.name == name && units.is_empty())
    }

    /// Gives the new units their state.
    pub fn restore(&mut self, checkpoint: &Checkpoint, routers: &BTreeMap<String, Router>) -> Flow {
        let shares = |(_, node): &(usize, Arc<NodePlan>)| checkpoint.keys(&node.name).collect();
        let shares: Vec<Vec<&SavedKeys>> = self.chain.nodes.iter().map(shares).collect();
        let router = match self.donor.as_ref().and_then(|donor| routers.get(donor)) {
            Some(_) if self.units.iter().all(Vec::is_empty) => return Ok(()),
            Some(router) => router,
            None => {
                let all =
                    shares.iter().flatten().flat_map(|share| share.keys.iter().map(|key| (key, share.now)));
                let mut keys: Vec<_> = all.collect();
                // A key that had no place in the order counts as heard at the checkpoint.
                keys.sort_by_key(|(saved, _)| saved.touch.map_or(u32::MAX, |touch| touch.rank));
                self.router.latest_time =
                    shares[0].iter().map(|share| share.latest_time).fold(i64::MIN, i64::max);
                self.router.readmit(
                    keys.iter()
                        .map(|(saved, now)| (&saved.key[..], saved.touch.map_or(*now, |it| it.arrival))),
                );
                &self.router
            }
        };
        for (task, residents) in router.residents().iter().enumerate() {
            let live: HashMap<&[u8], u32> = residents.iter().map(|it| (&it.key[..], it.slot)).collect();
            let vacant = router.vacant_slots(task).iter().map(|slot| (*slot, Key::new()));
            let opened: Vec<(u32, Key)> =
                residents.iter().map(|it| (it.slot, it.key.clone())).chain(vacant).collect();
            for (units, shares) in self.units.iter_mut().zip(&shares) {
                units.get_mut(task).map_or(Ok(()), |unit| unit.restore(&opened, &live, shares))?;
            }
        }
        Ok(())
    }

    /// With what it keeps. Returns the units of each task.
    pub fn complete(
        self,
        stopped: &mut StoppedChains,
        meters: &[Arc<Meter>],
    ) -> (Chain, Router, Vec<Vec<Unit>>) {
        let Crew { chain, mut router, units, donor } = self;
        if let Some(old) = donor.and_then(|donor| stopped.routers.remove(&donor)) {
            router.take_keys_of(old);
        }
        let mut tasks: Vec<Vec<Unit>> = (0..chain.tasks).map(|_| Vec::new()).collect();
        for ((place, node), mut units) in chain.nodes.iter().zip(units) {
            if units.is_empty() {
                units.extend(stopped.units.remove(&node.name).unwrap_or_default().into_values());
                units.iter_mut().for_each(|unit| unit.rebind(node, &meters[*place]));
            }
            tasks.iter_mut().zip(units).for_each(|(task, unit)| task.push(unit));
        }
        (chain, router, tasks)
    }
}
