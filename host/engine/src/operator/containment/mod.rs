//! The rule of containment: a plugin that breaks down costs only the item that made it break.
//!
//! After a fault, a new instance gets the old instance's state from a [`ReplayLog`], and the call is repeated in ever
//! smaller slices. Only an item that fails alone is blamed. The caller sees a failure like any that a plugin declares,
//! and the state is as if the item had never come.

mod answer;
mod poisoned;
mod replay_log;
mod request;
mod states;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use contextor_model::plan::{NodePlan, OnError};
use contextor_model::plugin::{Answer, Fault, Instance, NO_TIMER, Operation, Scope};

use self::answer::{AnswerBuilder, Widths};
use self::poisoned::PoisonedPartials;
use self::replay_log::ReplayLog;
pub use self::request::{FinishedWindows, Items, PluginRequest};
pub use self::states::Partial;
use crate::error::{Error, Result};
use crate::runtime::{Meter, SetAside};

/// A failed call is split into this many slices. Each split costs a new instance, and each slice only a call.
const SLICES: usize = 64;

/// Once the slices of a call have given this many rows, its remaining items are left for the next call.
const ROWS_PER_ANSWER: usize = 1 << 15;

pub struct RecoverableInstance {
    node: Arc<NodePlan>,
    meter: Arc<Meter>,
    instance: Box<dyn Instance>,
    /// The memory of an instance that was just prepared.
    base_bytes: usize,
    replay_log: ReplayLog,
    poisoned: PoisonedPartials,
    /// Each slot's seed, if the plugin has timers. A slot whose timer fails is opened again with it.
    seeds: HashMap<u32, u64>,
    /// Lowered when a call fails although none of its items fails alone.
    max_call_items: usize,
    failed_items: u64,
    /// The instance has answered a call, and may have leaked memory in it.
    is_used: bool,
}

impl RecoverableInstance {
    pub fn prepare(node: Arc<NodePlan>, meter: Arc<Meter>) -> Result<Self, Error> {
        let instance =
            node.plugin.prepare(&node.setup, &node.shape).map_err(|fault| Error::plugin(&node, fault))?;
        let (replay_log, poisoned, seeds) = Default::default();
        Ok(RecoverableInstance {
            node,
            meter,
            base_bytes: instance.memory_bytes(),
            instance,
            replay_log,
            poisoned,
            seeds,
            max_call_items: usize::MAX,
            failed_items: 0,
            is_used: false,
        })
    }

    /// Moves the instance to a node with the same plugin and setup in a new plan.
    pub fn rebind(&mut self, node: Arc<NodePlan>, meter: Arc<Meter>) {
        (self.node, self.meter) = (node, meter);
    }

    pub fn call(&mut self, request: PluginRequest, widths: Widths) -> Result<Answer> {
        if self.replay_log.is_due() {
            self.refresh()?;
        }
        let mut builder = AnswerBuilder::new(widths);
        self.call_or_recover(request, &mut builder)?;
        builder.finish(self.node.shape.outputs.len())
    }

    /// Returns the memory that the instance has taken since it was prepared.
    pub fn state_bytes(&self) -> usize {
        self.instance.memory_bytes().saturating_sub(self.base_bytes)
    }

    pub fn has_poisoned_partials(&self) -> bool {
        !self.poisoned.0.is_empty()
    }

    /// Replaces the instance with a new one that has its state.
    pub fn renew(&mut self) -> Result {
        self.refresh()?;
        self.rebuild().map_err(|fault| Error::plugin(&self.node, fault).into())
    }

    /// Adds the request's answer to `builder`, and returns whether the plugin has finished all the items.
    fn call_or_recover(&mut self, request: PluginRequest, builder: &mut AnswerBuilder) -> Result<bool> {
        if request.len() > self.max_call_items {
            return self.call_in_slices(&request, self.max_call_items, builder);
        }
        let (filtered, items, began) = (self.poisoned.filter(&request), request.items(), Instant::now());
        let answer =
            filtered.as_ref().map_or(&request, |filtered| &filtered.request).send(&mut *self.instance);
        self.meter.add_plugin_time(began.elapsed());
        let answer = match answer.and_then(|answer| builder.check_size(answer)) {
            Ok(answer) => answer,
            Err(fault) => return self.recover(request, fault, builder),
        };
        self.is_used = true;
        let is_fold = matches!(request, PluginRequest::Fold(..));
        self.meter.crash_budget().earn(if is_fold { request.len() } else { answer.handled });
        let (first, is_whole) = (builder.handled, filtered.is_some() || answer.finished() == items);
        let sent = match filtered {
            None => {
                builder.add(answer);
                request
            }
            Some(filtered) => {
                for (window, reason) in filtered.failed {
                    builder.fail(first + window as usize, reason);
                }
                builder.add_sparse(answer, Some(filtered.sent), items);
                self.poisoned = filtered.afterwards;
                filtered.request
            }
        };
        if self.node.shape.scope != Scope::Stateless || is_fold {
            self.replay_log.record_random_seed(&*self.instance);
            self.replay_log.record_call(sent, began.elapsed());
        }
        Ok(is_whole)
    }

    fn call_in_slices(
        &mut self,
        request: &PluginRequest,
        length: usize,
        builder: &mut AnswerBuilder,
    ) -> Result<bool> {
        for first in (0..request.len()).step_by(length) {
            let has_enough = request.can_be_postponed() && builder.rows > ROWS_PER_ANSWER;
            let slice = || request.slice(first..request.len().min(first + length));
            if has_enough || !self.call_or_recover(slice(), builder)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn recover(&mut self, request: PluginRequest, fault: Fault, builder: &mut AnswerBuilder) -> Result<bool> {
        if self.node.on_error == OnError::Fail
            || matches!(fault, Fault::Exhausted(_))
            || self.rebuild().is_err()
        {
            return Err(Error::plugin(&self.node, fault).into());
        }
        self.refresh()?;
        if matches!(fault, Fault::OutOfMemory { .. }) && std::mem::take(&mut self.is_used) {
            // The replayed calls have leaked again, so the next instance gets only the exported state.
            self.rebuild().map_err(|fault| Error::plugin(&self.node, fault))?;
            return self.call_or_recover(request, builder);
        }
        if request.len() == 1 {
            // If state takes that much, any item may be the one that makes a list double, and none is at fault.
            if matches!(fault, Fault::OutOfMemory { megabytes } if self.state_bytes() > (megabytes << 20) / 4)
            {
                return Err(Error::plugin(&self.node, fault).into());
            }
            return self.fail_item(request, fault, builder);
        }
        // Every slice that holds an endless loop would take the whole timeout again, so go straight to single items.
        let slices = if matches!(fault, Fault::TimedOut { .. }) { request.len() } else { SLICES };
        let failed_items = self.failed_items;
        let is_whole = self.call_in_slices(&request, request.len().div_ceil(slices), builder)?;
        if self.failed_items == failed_items && is_whole && request.len() <= self.max_call_items {
            self.max_call_items = request.len() / 2;
            let (node, length) = (&self.node.name, request.len());
            tracing::warn!(
                "{node}: its plugin fails on {length} items at once but on none alone, and now gets fewer: {fault}"
            );
        }
        Ok(is_whole)
    }

    fn fail_item(
        &mut self,
        request: PluginRequest,
        fault: Fault,
        builder: &mut AnswerBuilder,
    ) -> Result<bool> {
        let is_unavoidable = matches!(&request, PluginRequest::Fold(_, steps, _)
            if steps.iter().any(|(operation, handle, _)| operation == Operation::Drop || self.poisoned.0.contains_key(&handle)));
        if is_unavoidable {
            return Err(Error::plugin(&self.node, fault).into());
        }
        // A timer that was due before the row is still due, and may be what failed.
        if let PluginRequest::Timed(items, clocks, _) = &request {
            let failed_items = self.failed_items;
            self.call_or_recover(PluginRequest::Wake(items.slots.to_vec(), clocks.clone()), builder)?;
            if self.failed_items > failed_items {
                builder.reopen_last();
                return self.call_or_recover(request, builder);
            }
        }
        let plugin = self.node.plugin.description().name.clone();
        if matches!(fault, Fault::TimedOut { .. }) {
            self.meter.crash_budget().forfeit_savings();
        }
        let Some(count) = self.meter.crash_budget().spend() else {
            return Err(Error::Crashes { node: self.node.name.clone(), plugin, fault }.into());
        };
        let reason = format!("plugin `{plugin}` broke down: {fault}");
        if count == 1 {
            tracing::warn!("{}: {reason}; its state is restored, and the run goes on", self.node.name);
        }
        self.failed_items += 1;
        match &request {
            PluginRequest::Execute(_) => builder.skip(None),
            PluginRequest::Timed(..) => {}
            // The timer is part of the key's state and would fail for ever, so the key starts afresh.
            PluginRequest::Wake(slots, _) => {
                self.open(slots, &[self.seeds.get(&slots[0]).copied().unwrap_or_default()])?;
                self.meter.set_aside(SetAside::Restarted, 1, None, || reason);
                builder.skip(Some(NO_TIMER));
                return Ok(true);
            }
            PluginRequest::Fold(_, steps, _) => {
                self.poisoned.0.insert(steps.handles[0], reason);
                return self.call_or_recover(request, builder);
            }
        }
        builder.fail(builder.handled - 1, reason);
        Ok(true)
    }

    fn rebuild(&mut self) -> Result<(), Fault> {
        self.instance = self.node.plugin.prepare(&self.node.setup, &self.node.shape)?;
        self.replay_log.replay(&mut *self.instance)
    }

    fn refresh(&mut self) -> Result {
        if self.replay_log.has_calls() {
            self.replay_log.refresh(&mut *self.instance).map_err(|fault| Error::plugin(&self.node, fault))?;
        }
        Ok(())
    }

    fn call_or_fail<T>(&mut self, call: impl FnOnce(&mut dyn Instance) -> Result<T, Fault>) -> Result<T> {
        call(&mut *self.instance).map_err(|fault| Error::plugin(&self.node, fault).into())
    }
}
