//! The contents of panes: partial results inside the plugin if it can merge them, and otherwise the rows.

mod local;
mod partials;
mod rows;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::Answer;
use serde::{Deserialize, Serialize};

pub use self::local::LocalAggregators;
pub use self::partials::PartialStore;
pub use self::rows::SentPanes;
use self::rows::{PaneSnapshot, RowStore};
use crate::data::{Batch, Key};
use crate::error::Result;
use crate::operator::{Partial, PluginRunner, RecoverableInstance};
use crate::runtime::RunOptions;

/// A row of the batch that is being assigned to panes.
#[derive(Clone, Copy)]
pub struct Row {
    pub row: usize,
    /// The row's index among the rows since the last call to the plugin.
    pub row_in_call: usize,
    pub time: i64,
}

pub enum PaneStore {
    Partials(Box<PartialStore>),
    Rows(Box<RowStore>),
}

/// What a pane holds, in a checkpoint.
#[derive(Serialize, Deserialize)]
pub enum PaneContent {
    Partial(Partial),
    Rows(PaneSnapshot),
}

/// Hands out small numbers, and reuses those that are given back.
#[derive(Default)]
struct Handles {
    issued: u32,
    free: Vec<u32>,
}

impl Handles {
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.issued += 1;
            self.issued - 1
        })
    }
}

impl PaneStore {
    pub fn new(
        node: &NodePlan,
        sorts_by_time: bool,
        local: Option<LocalAggregators>,
        options: RunOptions,
    ) -> Self {
        match node.shape.mergeable {
            true => PaneStore::Partials(Box::new(PartialStore::new(local))),
            false => PaneStore::Rows(Box::new(RowStore::new(node, sorts_by_time, options))),
        }
    }

    pub fn begin(&mut self, node: &NodePlan, batch: &Batch) {
        if let PaneStore::Rows(rows) = self {
            rows.begin(node, batch);
        }
    }

    pub fn create(&mut self) -> u32 {
        match self {
            PaneStore::Partials(partials) => partials.create(),
            PaneStore::Rows(rows) => rows.create(),
        }
    }

    #[inline]
    pub fn add(&mut self, handle: u32, row: Row) {
        match self {
            PaneStore::Partials(partials) => partials.add(handle, row.row_in_call),
            PaneStore::Rows(rows) => rows.add(handle, row),
        }
    }

    /// Moves all of `later` into `handle`, and releases it.
    pub fn absorb(&mut self, handle: u32, later: u32) {
        match self {
            PaneStore::Partials(partials) => partials.merge(handle, later),
            PaneStore::Rows(rows) => rows.append(handle, later),
        }
        self.release(later);
    }

    pub fn release(&mut self, handle: u32) {
        match self {
            PaneStore::Partials(partials) => partials.release(handle),
            PaneStore::Rows(rows) => rows.release(handle),
        }
    }

    pub fn open(&mut self, node: &NodePlan, opened: &[(u32, Key)], resumed_at: i64) -> Result {
        let PaneStore::Partials(partials) = self else { return Ok(()) };
        partials.local.iter_mut().try_for_each(|local| local.open(node, opened, resumed_at))
    }

    /// Makes the next call move the local aggregators' shares into the combining instance, for a snapshot.
    pub fn gather(&mut self) {
        if let PaneStore::Partials(partials) = self {
            partials.gather();
        }
    }

    /// Returns the most panes that the store has held at once.
    pub fn pane_count(&self) -> usize {
        match self {
            PaneStore::Partials(partials) => partials.pane_count(),
            PaneStore::Rows(rows) => rows.pane_count(),
        }
    }

    pub fn is_call_full(&self) -> bool {
        matches!(self, PaneStore::Rows(rows) if rows.is_call_full())
    }

    /// Gives the plugin the windows that were reported since the last call. Returns None if there was nothing to do.
    pub async fn call(
        &mut self,
        runner: &mut PluginRunner,
        assigned: Option<&Batch>,
        windows: &Batch,
    ) -> Result<Option<Answer>> {
        match self {
            PaneStore::Partials(partials) => partials.call(runner, assigned, windows).await,
            PaneStore::Rows(rows) => rows.call(runner, windows),
        }
    }

    pub fn export(&self, instance: &mut RecoverableInstance, handles: &[u32]) -> Result<Vec<PaneContent>> {
        Ok(match self {
            PaneStore::Partials(_) => {
                instance.export_partials(handles)?.into_iter().map(PaneContent::Partial).collect()
            }
            PaneStore::Rows(rows) => {
                handles.iter().map(|handle| PaneContent::Rows(rows.export(*handle))).collect()
            }
        })
    }

    /// The handles must be newly created.
    pub fn import(
        &mut self,
        instance: &mut RecoverableInstance,
        signature: &str,
        contents: &[(u32, &PaneContent)],
    ) -> Result {
        let mut partials = Vec::new();
        for (handle, content) in contents {
            match (content, &mut *self) {
                (PaneContent::Rows(pane), PaneStore::Rows(rows)) => rows.import(*handle, pane),
                (PaneContent::Partial(partial), PaneStore::Partials(_)) => partials.push((*handle, partial)),
                _ => unreachable!("state fits only a node that keeps the same"),
            }
        }
        instance.import_partials(signature, &partials)
    }
}
