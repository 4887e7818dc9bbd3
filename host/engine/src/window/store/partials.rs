//! Panes of partial results. Those live in the plugin; this store only lists the steps for the next call.

use std::collections::BTreeSet;
use std::mem::take;

use arrow_array::new_empty_array;
use contextor_model::plugin::{Answer, Operation, Steps};

use super::{Handles, LocalAggregators};
use crate::data::{Batch, batch};
use crate::error::Result;
use crate::operator::{PluginRequest, PluginRunner};
use crate::window::closed::finished_windows;

pub struct PartialStore {
    pub local: Option<LocalAggregators>,
    handles: Handles,
    steps: Steps,
    finished: u32,
}

impl PartialStore {
    pub fn new(local: Option<LocalAggregators>) -> Self {
        PartialStore { local, handles: Handles::default(), steps: Steps::default(), finished: 0 }
    }

    pub fn gather(&mut self) {
        let Some(local) = &self.local else { return };
        let added = self.steps.iter().filter(|step| step.0 == Operation::Add).map(|(_, handle, _)| handle);
        let shared: BTreeSet<u32> = local.shared_handles().chain(added).collect();
        shared.into_iter().for_each(|handle| self.merge(handle, handle));
    }

    pub fn pane_count(&self) -> usize {
        self.handles.issued as usize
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

    /// Emits the partial result as the next window of the call, and releases its handle.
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
        runner: &mut PluginRunner,
        assigned: Option<&Batch>,
        windows: &Batch,
    ) -> Result<Option<Answer>> {
        if self.steps.operations.is_empty() {
            return Ok(None);
        }
        let rows = assigned.cloned().unwrap_or_else(|| {
            let columns = runner.node.row_fields().map(|field| new_empty_array(&field.kind.data_type()));
            let no_times = || batch::times(Vec::new());
            Batch::new(columns.collect(), no_times(), no_times(), batch::counters(Vec::new()))
        });
        let (mut steps, mut rows) = (take(&mut self.steps), rows);
        if let Some(local) = &mut self.local {
            (steps, rows) = (local.fold(runner, &rows, &steps, self.handles.issued).await?, rows.slice(0, 0));
        }
        let items = runner.items_of(&rows);
        let finished = finished_windows(runner, windows);
        self.finished = 0;
        runner.call(PluginRequest::Fold(items, steps, finished), windows).map(Some)
    }
}
