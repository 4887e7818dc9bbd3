//! A chain's router and operators before they run.
//!
//! In a swap, unchanged nodes keep their running operators, so the chain also keeps its keys' slots.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::plan::{NodePlan, Retention};
use contextor_model::timing::Timing;

use super::operator::Operator;
use super::router::KeyRouter;
use super::{ChainPlan, StoppedChains};
use crate::checkpoint::{Checkpoint, OperatorSnapshot};
use crate::data::Key;
use crate::error::Result;
use crate::runtime::{Meter, RunOptions};

pub struct PreparedChain {
    pub chain: ChainPlan,
    router: KeyRouter,
    /// For each node, an operator for each task. Empty for a node that keeps its running operators.
    operators: Vec<Vec<Operator>>,
    /// The name of the head of the running chain whose keys and slots this chain takes over.
    pub predecessor: Option<String>,
}

/// Whether a running operator of `old` can serve for `new`.
pub fn is_unchanged(old: &NodePlan, new: &NodePlan) -> bool {
    let time = |node: &NodePlan| {
        let Timing { live, by_arrival, is_retimed, .. } = node.timing;
        (live, by_arrival, is_retimed, node.retime.clone(), node.reordering)
    };
    let window = |node: &NodePlan| node.window.as_ref().map(|it| (it.assigner.signature(), it.to_string()));
    let folding = |node: &NodePlan| node.combines().then(|| (node.edges.clone(), node.parallelism));
    old.plugin.description().digest == new.plugin.description().digest
        && (&old.setup, old.inputs.len(), old.on_error) == (&new.setup, new.inputs.len(), new.on_error)
        && window(old) == window(new)
        && folding(old) == folding(new)
        && time(old) == time(new)
}

impl ChainPlan {
    pub fn node(&self, name: &str) -> Option<&NodePlan> {
        self.nodes.iter().map(|(_, node)| &**node).find(|node| node.name == name)
    }

    /// Returns the one running chain that shares nodes with this chain, if it routes keys in the same way.
    pub fn predecessor_among<'a>(&self, running: &'a [ChainPlan]) -> Option<&'a ChainPlan> {
        let mut related =
            running.iter().filter(|old| self.nodes.iter().any(|(_, node)| old.node(&node.name).is_some()));
        let routing = |chain: &ChainPlan| {
            let head = chain.head();
            let removal = (head.retention == Retention::default(), chain.key_expiry());
            (chain.tasks, chain.needs_slots(), head.setup.key.clone(), removal)
        };
        related.next().filter(|only| related.next().is_none() && routing(only) == routing(self))
    }
}

impl PreparedChain {
    pub fn prepare(
        chain: ChainPlan,
        predecessor: Option<&ChainPlan>,
        meters: &[Arc<Meter>],
        options: RunOptions,
    ) -> Result<PreparedChain> {
        let is_kept = |node: &NodePlan| {
            predecessor.and_then(|old| old.node(&node.name)).is_some_and(|old| is_unchanged(old, node))
        };
        let operators = |(index, node): &(usize, Arc<NodePlan>)| {
            let tasks = if is_kept(node) { 0 } else { chain.tasks };
            (0..tasks).map(|_| Operator::prepare(node, meters[*index].clone(), options)).collect()
        };
        Ok(PreparedChain {
            operators: chain.nodes.iter().map(operators).collect::<Result<_>>()?,
            router: KeyRouter::new(&chain, meters[chain.nodes[0].0].clone()),
            predecessor: predecessor.map(|old| old.head().name.clone()),
            chain,
        })
    }

    pub fn keeps(&self, name: &str) -> bool {
        let mut nodes = self.chain.nodes.iter().zip(&self.operators);
        nodes.any(|((_, node), operators)| node.name == name && operators.is_empty())
    }

    /// Restores the new operators from `checkpoint`. `routers` are those of the plan that has stopped.
    pub fn restore(&mut self, checkpoint: &Checkpoint, routers: &BTreeMap<String, KeyRouter>) -> Result {
        let shares = |(_, node): &(usize, Arc<NodePlan>)| checkpoint.keys(&node.name).collect();
        let shares: Vec<Vec<&OperatorSnapshot>> = self.chain.nodes.iter().map(shares).collect();
        let is_ordered = self.router.keys.orders_by_last_row();
        let mut operators = self.operators.iter().zip(&shares);
        self.router.has_unstored_keys = operators
            .any(|(tasks, shares)| tasks.first().is_some_and(|it| !it.is_stored_in(shares, is_ordered)));
        let keys = match self.predecessor.as_ref().and_then(|predecessor| routers.get(predecessor)) {
            Some(_) if self.operators.iter().all(Vec::is_empty) => return Ok(()),
            Some(router) => &router.keys,
            None => {
                self.router.latest_time =
                    shares[0].iter().map(|share| share.latest_time).fold(i64::MIN, i64::max);
                let all =
                    shares.iter().flatten().flat_map(|share| share.keys.iter().map(|key| (key, share.now)));
                self.router.keys.restore(all.collect());
                &self.router.keys
            }
        };
        for (task, active_keys) in keys.all_keys().into_iter().enumerate() {
            let vacant = keys.vacant_slots(task).iter().map(|slot| (*slot, Key::new()));
            let opened: Vec<(u32, Key)> =
                active_keys.into_iter().map(|it| (it.slot, it.key)).chain(vacant).collect();
            for (operators, shares) in self.operators.iter_mut().zip(&shares) {
                if let Some(operator) = operators.get_mut(task) {
                    operator.restore(&opened, |key| keys.slot_in(task, key), shares)?;
                }
            }
        }
        Ok(())
    }

    /// Takes from `stopped` the operators and keys that the chain keeps. Returns the operators of each task.
    pub fn complete(
        self,
        stopped: &mut StoppedChains,
        meters: &[Arc<Meter>],
    ) -> (ChainPlan, KeyRouter, Vec<Vec<Operator>>) {
        let PreparedChain { chain, mut router, operators, predecessor } = self;
        if let Some(old) = predecessor.and_then(|predecessor| stopped.routers.remove(&predecessor)) {
            router.take_keys_of(old);
        }
        let mut tasks: Vec<Vec<Operator>> = (0..chain.tasks).map(|_| Vec::new()).collect();
        for ((index, node), mut operators) in chain.nodes.iter().zip(operators) {
            if operators.is_empty() {
                operators.extend(stopped.operators.remove(&node.name).unwrap_or_default().into_values());
                operators.iter_mut().for_each(|operator| operator.rebind(node, &meters[*index]));
            }
            tasks.iter_mut().zip(operators).for_each(|(task, operator)| task.push(operator));
        }
        (chain, router, tasks)
    }
}
