//! Decides which nodes are chained, and how many tasks run each chain.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_model::edge::{Edge, Grouping};
use contextor_model::plan::{NodePlan, Part, Plan, Retention};
use contextor_model::plugin::Scope;
use contextor_model::timing::Reordering;

use crate::data::KEY_GROUPS;
use crate::input_gate::InputRequirements;
use crate::window::KeyExpiry;

/// Each task loads a plugin's tables for itself. A node that sets no `parallelism` gets as many tasks as fit in this.
const SETUP_BYTES_PER_NODE: usize = 128 << 20;

/// A tree of nodes that share one partitioning. Each node comes after the node that it reads.
pub struct ChainPlan {
    /// Each node with its index among the plan's parts.
    pub nodes: Vec<(usize, Arc<NodePlan>)>,
    pub tasks: usize,
}

/// Whether the node may hold or reject rows before its plugin sees them.
pub fn admits_rows(node: &NodePlan) -> bool {
    node.retime.is_some() || node.reordering.is_some()
}

/// Whether all the node's rows must go to one task.
fn is_indivisible(node: &NodePlan) -> bool {
    let is_global = node.groupings().any(|grouping| *grouping == Grouping::Global);
    node.shape.scope == Scope::Global
        || node.combines()
        || node.has_keyed_state() && (node.setup.key.is_empty() || is_global)
}

fn tasks_for(node: &NodePlan, default: usize) -> usize {
    let fitting = SETUP_BYTES_PER_NODE / node.shape.setup_bytes.max(1);
    if is_indivisible(node) {
        1
    } else {
        node.parallelism.unwrap_or(default.min(fitting)).clamp(1, KEY_GROUPS)
    }
}

impl ChainPlan {
    pub fn head(&self) -> &Arc<NodePlan> {
        &self.nodes[0].1
    }

    pub fn requirements(&self) -> InputRequirements<'_> {
        let head = self.head();
        InputRequirements {
            rekey: head.rekey.as_deref(),
            retime: head.retime.as_deref(),
            side_by_side: head.separates_inputs(),
            tracks_watermarks: head.window.is_some(),
            has_keyed_state: head.shape.scope == Scope::Keyed && !head.setup.key.is_empty(),
            rows_at_once: None,
        }
    }

    pub fn needs_slots(&self) -> bool {
        self.nodes.iter().any(|(_, node)| node.has_keyed_state())
    }

    /// None unless all that the chain keeps for a key is the head's windows.
    pub fn key_expiry(&self) -> Option<KeyExpiry> {
        KeyExpiry::of(self.head()).filter(|_| self.nodes[1..].iter().all(|(_, node)| !node.has_keyed_state()))
    }

    /// Whether the head's groupings choose a row's task, in place of the row's key.
    pub fn has_partitioner(&self) -> bool {
        !self.head().keeps_state() && self.head().groupings().next().is_some()
    }

    pub fn keeps_rows(&self) -> bool {
        self.head().window.is_some() && !self.head().shape.mergeable
    }

    fn can_take(&self, node: &NodePlan) -> bool {
        // Only a head sees the stream clock and expired keys, so only a head makes rows that no row caused.
        let needs_to_lead = node.window.is_some()
            || node.shape.timers
            || node.retention != Retention::default()
            || node.reordering.is_some_and(Reordering::holds_rows);
        let head = self.head();
        let would_lose_state = node.has_keyed_state() && head.retention != Retention::default();
        let would_split_keys = node.has_keyed_state() && self.has_partitioner();
        // The head's late and rejected rows are merged into order only as they leave the chain.
        let reads_diverted =
            admits_rows(head) && [head.late, Some(head.errors.stream)].contains(&Some(node.inputs[0]));
        node.edges == [Edge::default()]
            && !would_split_keys
            && node.rekey.is_none()
            && node.retime.is_none()
            && !reads_diverted
            && !needs_to_lead
            && !would_lose_state
            && tasks_for(node, self.tasks) == self.tasks
    }
}

pub fn chains(plan: &Plan, default_parallelism: usize) -> Vec<ChainPlan> {
    let mut chains: Vec<ChainPlan> = Vec::new();
    let mut made_in = HashMap::new();
    for (index, part) in plan.parts.iter().enumerate() {
        let Part::Node(node) = part else { continue };
        let joined =
            made_in.get(&node.inputs[0]).copied().filter(|chain: &usize| chains[*chain].can_take(node));
        let chain = joined.unwrap_or_else(|| {
            chains.push(ChainPlan { nodes: Vec::new(), tasks: tasks_for(node, default_parallelism) });
            chains.len() - 1
        });
        chains[chain].nodes.push((index, node.clone()));
        made_in.extend(part.outputs().into_iter().map(|stream| (stream, chain)));
    }
    chains
}
