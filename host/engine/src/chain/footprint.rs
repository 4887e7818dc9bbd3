//! Estimates the memory of a task's state, for the run's memory limit, and warns as a plugin nears its own limit.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use contextor_model::wording::counted;

use super::operator::{Operator, OperatorKind};
use crate::error::{GrowingState, Result};
use crate::operator::WorkItem;
use crate::runtime::{Footprint, MemoryGauge, RunOptions};

/// Roughly what the host keeps for a key in one node, for a pane, or for a row in a reorder buffer.
const BYTES_PER_ENTRY: usize = 100;

/// Roughly what one node's key takes in a snapshot, as while a checkpoint is restored, besides its plugin's state.
const BYTES_PER_SNAPSHOT: usize = 200;

/// With fewer keys, what fills a plugin's memory is more likely its calls than its keys.
const MANY_KEYS: usize = 1000;

/// A clone serves another task of the same chain, which then warns only once.
#[derive(Clone)]
pub struct StateMonitor {
    gauge: MemoryGauge,
    tasks: usize,
    plugin_memory: usize,
    has_warned_of_plugin: Arc<AtomicBool>,
    /// The most keys that the task has had at once. A plugin's memory does not shrink when keys are removed, so only
    /// the share of the remaining keys counts as state.
    most_keys: usize,
    /// None in a run without state. Otherwise the keys of the last snapshot, whose memory the process has already.
    pub snapshot_keys: Option<usize>,
}

impl StateMonitor {
    pub fn new(tasks: usize, options: RunOptions, is_stateful: bool) -> Self {
        StateMonitor {
            gauge: MemoryGauge::new(options.memory_limit),
            tasks,
            plugin_memory: options.plugin_memory,
            has_warned_of_plugin: Arc::default(),
            most_keys: 1,
            snapshot_keys: is_stateful.then_some(0),
        }
    }

    /// `work` is about to be processed.
    pub fn check<'a>(
        &mut self,
        operators: impl Iterator<Item = &'a Operator> + Clone,
        work: &WorkItem,
    ) -> Result {
        let keys = work.chain_keys;
        let keyed = operators.clone().filter(|operator| operator.runner.node.has_keyed_state());
        let own_keys = keys.div_ceil(self.tasks);
        let held_rows: usize = operators.clone().flat_map(|it| &it.reorder).map(|it| it.held_rows).sum();
        self.most_keys = self.most_keys.max(own_keys + work.removed.len());
        let mut footprint = Footprint { bytes: held_rows * BYTES_PER_ENTRY, restore_bytes: 0 };
        let unsaved = self.snapshot_keys.map_or(0, |saved| own_keys.saturating_sub(saved));
        for Operator { runner, kind, .. } in operators.clone().filter(|it| it.runner.node.keeps_state()) {
            if let OperatorKind::Windows(windows) = kind {
                footprint.bytes += windows.pane_count() * BYTES_PER_ENTRY;
            }
            let in_plugin = runner.instance.state_bytes();
            if runner.node.has_keyed_state() {
                let share_of =
                    |keys: usize| (in_plugin as f64 * keys as f64 / self.most_keys as f64) as usize;
                footprint.bytes += own_keys * BYTES_PER_ENTRY + share_of(own_keys);
                footprint.restore_bytes += unsaved * BYTES_PER_SNAPSHOT + share_of(unsaved);
            } else {
                footprint.bytes += in_plugin;
            }
        }
        if own_keys >= MANY_KEYS {
            keyed.for_each(|operator| self.check_plugin(operator, keys));
        }
        let state = || {
            let nodes = operators.map(|it| &it.runner.node).filter(|node| node.keeps_state());
            GrowingState {
                nodes: nodes.map(|node| node.name.clone()).collect(),
                keys,
                holds_rows: held_rows > 2 * own_keys,
            }
        };
        Ok(self.gauge.check(footprint, state)?)
    }

    /// Warns at a third of the plugin's memory, since its next list that doubles may not fit.
    fn check_plugin(&self, Operator { runner, .. }: &Operator, keys: usize) {
        let bytes = runner.instance.state_bytes();
        if bytes > self.plugin_memory / 3 && !self.has_warned_of_plugin.swap(true, Relaxed) {
            tracing::warn!(
                "{}: with {}, its plugin has used {} of its {} MB of memory. Bound the node's state with `state_ttl` or \
                 `max_keys`, or raise `--plugin-memory MB`.",
                runner.node.name,
                counted(keys as u64, "key"),
                bytes >> 20,
                self.plugin_memory >> 20,
            );
        }
    }
}
