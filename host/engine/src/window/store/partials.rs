//! Partial results. They live in the plugin; here are only the steps that the next call will apply to them.

use std::mem::take;

use arrow_array::new_empty_array;
use contextor_model::plugin::{Answer, Operation, Steps};

use super::{Folders, Handles};
use crate::data::batch::{self, Batch};
use crate::error::Flow;
use crate::operator::containment::{Items, Request, Windows};
use crate::operator::{Operator, START, bound};
use crate::window::closed::KNOWN_END;

pub struct Partials {
    pub folders: Option<Folders>,
    handles: Handles,
    steps: Steps,
    finished: u32,
}

impl Partials {
    pub fn new(folders: Option<Folders>) -> Self {
        Partials { folders, handles: Handles::default(), steps: Steps::default(), finished: 0 }
    }

    pub fn gather(&mut self) {
        if self.folders.is_some() {
            (0..self.handles.issued).for_each(|handle| self.merge(handle, handle));
        }
    }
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

    pub async fn call(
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
        let (mut steps, mut rows) = (take(&mut self.steps), rows);
        if let Some(folders) = &mut self.folders {
            (steps, rows) =
                (folders.fold(operator, &rows, &steps, self.handles.issued).await?, rows.slice(0, 0));
        }
        let items = Items::of(&operator.call_for(&rows, &operator.slots_of(&rows)));
        let (starts, ends) = (bound(windows, START).into(), bound(windows, KNOWN_END).into());
        let finished = Windows { slots: operator.slots_of(windows).into(), starts, ends };
        self.finished = 0;
        operator.ask(Request::Fold(items, steps, finished), windows).map(Some)
    }
}
