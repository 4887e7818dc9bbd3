//! The rule of containment: a plugin that breaks down costs only the item that made it.
//!
//! After a fault, a new instance gets the old one's state from a [`Record`], and the call is sent again in ever
//! smaller parts. Only an item that fails alone is guilty. Its caller sees a failure like any that a plugin
//! declares, and the state is as if the item had never come.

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
use contextor_model::wording::grouped;

use self::answer::{Joined, rows_in};
use self::poisoned::Spoiled;
use self::replay_log::Record;
pub use self::request::{Items, Request, Windows};
pub use self::states::Partial;
use crate::error::{Error, Flow};
use crate::runtime::meter::{Meter, SetAside};

/// A failed call is cut into so many parts. Each cut costs a new instance, and each part only a call.
const PARTS: usize = 64;

/// Past this many rows from a call's parts, the rest of its rows are left for the next.
const ROWS_PER_ANSWER: usize = 1 << 15;

/// The most rows in one answer, and the most text to copy into them.
const FLOOD_ROWS: usize = 1 << 22;
const FLOOD_BYTES: usize = 512 << 20;

pub struct Guard {
    node: Arc<NodePlan>,
    meter: Arc<Meter>,
    instance: Box<dyn Instance>,
    record: Record,
    spoiled: Spoiled,
    /// If the plugin has timers, to begin a slot again.
    seeds: HashMap<u32, u64>,
    /// Lowered when a call fails, though none of its items does alone.
    longest_call: usize,
    guilty: u64,
    /// It has answered a call, and may have leaked memory in it.
    is_used: bool,
}

/// For each of a request's items, the bytes of text that the host copies into every row that it causes.
pub type Widths<'a> = &'a dyn Fn(usize) -> usize;

impl Guard {
    pub fn prepare(node: Arc<NodePlan>, meter: Arc<Meter>) -> Result<Self, Error> {
        let instance =
            node.plugin.prepare(&node.setup, &node.shape).map_err(|fault| Error::plugin(&node, fault))?;
        let (record, spoiled, seeds) = Default::default();
        Ok(Guard {
            node,
            meter,
            instance,
            record,
            spoiled,
            seeds,
            longest_call: usize::MAX,
            guilty: 0,
            is_used: false,
        })
    }

    /// For the same plugin and setup in another plan.
    pub fn rebind(&mut self, node: Arc<NodePlan>, meter: Arc<Meter>) {
        (self.node, self.meter) = (node, meter);
    }

    pub fn ask(&mut self, request: Request, widths: Widths) -> Flow<Answer> {
        if self.record.is_due() {
            self.refresh()?;
        }
        let mut joined = Joined::default();
        self.settle(request, widths, &mut joined)?;

        joined.finish(self.node.shape.outputs.len())
    }

    /// Replaces the instance with a new one that has its state.
    pub fn renew(&mut self) -> Flow {
        self.refresh()?;
        self.rebuild().map_err(|fault| Error::plugin(&self.node, fault).into())
    }

    /// Says whether it has handled all the items.
    fn settle(&mut self, request: Request, widths: Widths, joined: &mut Joined) -> Flow<bool> {
        if request.len() > self.longest_call {
            return self.settle_in_parts(&request, self.longest_call, widths, joined);
        }
        let (sifted, items, began) = (self.spoiled.sift(&request), request.items(), Instant::now());
        let answer = sifted.as_ref().map_or(&request, |sifted| &sifted.request).send(&mut *self.instance);
        self.meter.spent_in_plugin(began.elapsed());
        let answer = answer.and_then(|answer| self.unless_flood(answer, joined.handled, widths));
        let answer = match answer {
            Ok(answer) => answer,
            Err(fault) => return self.investigate(request, fault, widths, joined),
        };
        self.is_used = true;
        self.meter.crash_budget().earn(if matches!(request, Request::Fold(..)) {
            request.len()
        } else {
            answer.handled
        });
        let (first, is_whole) = (joined.handled, sifted.is_some() || answer.finished() == items);
        let sent = match sifted {
            None => {
                joined.add(answer);
                request
            }
            Some(sifted) => {
                sifted
                    .failed
                    .into_iter()
                    .for_each(|(window, reason)| joined.fail(first + window as usize, reason));
                joined.add_sparse(answer, Some(sifted.sent), items);
                self.spoiled = sifted.afterwards;
                sifted.request
            }
        };
        if self.node.shape.scope != Scope::Stateless || matches!(sent, Request::Fold(..)) {
            self.record.note_randomness(&*self.instance);
            self.record.note_call(sent, began.elapsed());
        }
        Ok(is_whole)
    }

    /// An answer is small beside the rows that the host makes of it. Its items begin at `first`.
    fn unless_flood(&self, answer: Answer, first: usize, widths: Widths) -> Result<Answer, Fault> {
        let rows = rows_in(&answer);
        let causes = answer.outputs.iter().flat_map(|emitted| emitted.causes.as_deref().unwrap_or_default());
        let is_flood = rows > answer.handled * answer.outputs.len()
            && (rows > FLOOD_ROWS
                || causes.map(|item| widths(first + *item as usize)).sum::<usize>() > FLOOD_BYTES);
        let message =
            || format!("it made {} rows at once, which is more than the host takes", grouped(rows as u64));
        if is_flood { Err(Fault::Failed(message())) } else { Ok(answer) }
    }

    fn settle_in_parts(
        &mut self,
        request: &Request,
        length: usize,
        widths: Widths,
        joined: &mut Joined,
    ) -> Flow<bool> {
        for first in (0..request.len()).step_by(length) {
            let has_enough = request.can_be_postponed() && joined.rows > ROWS_PER_ANSWER;
            let part = || request.slice(first..request.len().min(first + length));
            if has_enough || !self.settle(part(), widths, joined)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn investigate(
        &mut self,
        request: Request,
        fault: Fault,
        widths: Widths,
        joined: &mut Joined,
    ) -> Flow<bool> {
        if self.node.on_error == OnError::Fail
            || matches!(fault, Fault::Exhausted(_))
            || self.rebuild().is_err()
        {
            return Err(Error::plugin(&self.node, fault).into());
        }
        self.refresh()?;
        if matches!(fault, Fault::OutOfMemory { .. }) && std::mem::take(&mut self.is_used) {
            // The calls that were repeated have leaked again. This instance gets only the state.
            self.rebuild().map_err(|fault| Error::plugin(&self.node, fault))?;
            return self.settle(request, widths, joined);
        }
        if request.len() == 1 {
            return self.blame(request, fault, widths, joined);
        }
        // Every part that holds an endless loop would take the whole time again.
        let parts = if matches!(fault, Fault::TimedOut { .. }) { request.len() } else { PARTS };
        let guilty = self.guilty;
        let is_whole = self.settle_in_parts(&request, request.len().div_ceil(parts), widths, joined)?;
        if self.guilty == guilty && is_whole && request.len() <= self.longest_call {
            self.longest_call = request.len() / 2;
            let (node, length) = (&self.node.name, request.len());
            tracing::warn!(
                "{node}: its plugin fails on {length} items at once but on none alone, and now gets fewer: {fault}"
            );
        }
        Ok(is_whole)
    }

    fn blame(&mut self, request: Request, fault: Fault, widths: Widths, joined: &mut Joined) -> Flow<bool> {
        let is_unavoidable = matches!(&request, Request::Fold(_, steps, _)
            if steps.iter().any(|(operation, handle, _)| operation == Operation::Drop || self.spoiled.0.contains_key(&handle)));
        if is_unavoidable {
            return Err(Error::plugin(&self.node, fault).into());
        }
        // What was due before a row is still due, and may be what failed.
        if let Request::Timed(items, clocks, _) = &request {
            let guilty = self.guilty;
            self.settle(Request::Wake(items.slots.clone(), clocks.clone()), widths, joined)?;
            if self.guilty > guilty {
                joined.reopen_last();
                return self.settle(request, widths, joined);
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
        self.guilty += 1;
        match &request {
            Request::Execute(_) => joined.skip(None),
            Request::Timed(..) => {}
            // The timer is part of the key's state, and would fail for ever.
            Request::Wake(slots, _) => {
                self.open(slots, &[self.seeds.get(&slots[0]).copied().unwrap_or_default()])?;
                self.meter.set_aside(SetAside::Restarted, 1, None, || reason);
                joined.skip(Some(NO_TIMER));
                return Ok(true);
            }
            Request::Fold(_, steps, _) => {
                self.spoiled.0.insert(steps.handles[0], reason);
                return self.settle(request, widths, joined);
            }
        }
        joined.fail(joined.handled - 1, reason);
        Ok(true)
    }

    fn rebuild(&mut self) -> Result<(), Fault> {
        self.instance = self.node.plugin.prepare(&self.node.setup, &self.node.shape)?;
        self.record.play(&mut *self.instance)
    }

    fn refresh(&mut self) -> Flow {
        if self.record.has_calls() {
            self.record.refresh(&mut *self.instance).map_err(|fault| Error::plugin(&self.node, fault))?;
        }
        Ok(())
    }

    fn must<T>(&mut self, call: impl FnOnce(&mut dyn Instance) -> Result<T, Fault>) -> Flow<T> {
        call(&mut *self.instance).map_err(|fault| Error::plugin(&self.node, fault).into())
    }
}
