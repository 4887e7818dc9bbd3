//! Partial results. They live in the plugin; here are only the steps that the next call will apply to them.

use std::collections::HashSet;
use std::mem::take;

use arrow_array::new_empty_array;
use contextor_model::plugin::{Answer, Finished, Operation, Steps};

use super::Handles;
use crate::batch::{self, Batch};
use crate::error::Flow;
use crate::stage::{END, Operator, START, bound};

#[derive(Default)]
pub struct Partials {
    handles: Handles,
    steps: Steps,
    finished: u32,
}

impl Partials {
    pub fn create(&mut self) -> u32 {
        self.handles.take()
    }

    #[inline]
    pub fn add(&mut self, handle: u32, row: usize) {
        self.steps.push(Operation::Add, handle, row as u32);
    }

    pub fn merge(&mut self, handle: u32, later: u32) {
        self.steps.push(Operation::Merge, handle, later);
    }

    /// As the next window of the call. This releases the handle.
    pub fn finish(&mut self, handle: u32) {
        self.steps.push(Operation::Finish, handle, self.finished);
        self.finished += 1;
        self.handles.free.push(handle);
    }

    pub fn release(&mut self, handle: u32) {
        self.steps.push(Operation::Drop, handle, 0);
        self.handles.free.push(handle);
    }

    pub fn in_use(&self) -> Vec<u32> {
        let free: HashSet<&u32> = self.handles.free.iter().collect();
        (0..self.handles.issued).filter(|handle| !free.contains(handle)).collect()
    }

    pub fn call(
        &mut self,
        operator: &mut Operator,
        placed: Option<&Batch>,
        windows: &Batch,
    ) -> Flow<Option<Answer>> {
        if self.steps.operations.is_empty() {
            return Ok(None);
        }
        let rows = placed.cloned().unwrap_or_else(|| {
            let columns = operator.node.row_fields().map(|field| new_empty_array(&field.kind.data_type()));
            Batch::new(
                columns.collect(),
                batch::times(Vec::new()),
                batch::times(Vec::new()),
                batch::counters(Vec::new()),
            )
        });
        let (row_slots, window_slots) = (operator.slots_of(&rows), operator.slots_of(windows));
        let call = operator.call_for(&rows, &row_slots);
        let finished =
            Finished { slots: &window_slots, starts: bound(windows, START), ends: bound(windows, END) };
        let steps = take(&mut self.steps);
        self.finished = 0;
        operator.call(|instance| instance.fold(&call, &steps, &finished)).map(Some)
    }
}
