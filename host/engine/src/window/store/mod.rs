//! What the panes hold: partial results inside the plugin if it can merge them, and else the rows.

mod local;
mod partials;
mod rows;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::Answer;
use serde::{Deserialize, Serialize};

pub use self::local::Folders;
pub use self::partials::Partials;
use self::rows::{Rows, SavedPane};
use crate::data::batch::Batch;
use crate::data::key::Key;
use crate::error::Flow;
use crate::operator::Operator;
use crate::operator::containment::{Guard, Partial};
use crate::runtime::options::RunOptions;

/// A row of the batch being placed.
#[derive(Clone, Copy)]
pub struct Row {
    pub row: usize,
    /// Counted from the first row since the last call.
    pub row_in_call: usize,
    pub input: usize,
    pub time: i64,
}

pub enum Store {
    Partials(Box<Partials>),
    Rows(Box<Rows>),
}

/// What a pane holds, in a checkpoint.
#[derive(Serialize, Deserialize)]
pub enum Content {
    Partial(Partial),
    Rows(SavedPane),
}

/// Hands out small numbers, reusing those given back.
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

impl Store {
    pub fn new(node: &NodePlan, sorts_by_time: bool, folders: Option<Folders>, options: RunOptions) -> Self {
        match node.shape.mergeable {
            true => Store::Partials(Box::new(Partials::new(folders))),
            false => Store::Rows(Box::new(Rows::new(node, sorts_by_time, options))),
        }
    }

    pub fn begin(&mut self, node: &NodePlan, batch: &Batch) {
        if let Store::Rows(rows) = self {
            rows.begin(node, batch);
        }
    }

    pub fn create(&mut self) -> u32 {
        match self {
            Store::Partials(partials) => partials.create(),
            Store::Rows(rows) => rows.create(),
        }
    }

    #[inline]
    pub fn add(&mut self, handle: u32, row: Row) {
        match self {
            Store::Partials(partials) => partials.add(handle, row.row_in_call),
            Store::Rows(rows) => rows.add(handle, row),
        }
    }

    /// Moves all of `later` into `handle`, and releases it.
    pub fn absorb(&mut self, handle: u32, later: u32) {
        match self {
            Store::Partials(partials) => partials.merge(handle, later),
            Store::Rows(rows) => rows.append(handle, later),
        }
        self.release(later);
    }

    pub fn release(&mut self, handle: u32) {
        match self {
            Store::Partials(partials) => partials.release(handle),
            Store::Rows(rows) => rows.release(handle),
        }
    }

    pub fn open(&mut self, node: &NodePlan, opened: &[(u32, Key)], resumed_at: i64) -> Flow {
        let Store::Partials(partials) = self else { return Ok(()) };
        partials.folders.iter_mut().try_for_each(|folders| folders.open(node, opened, resumed_at))
    }

    /// So that the next call leaves all that the panes hold in the one instance.
    pub fn gather(&mut self) {
        if let Store::Partials(partials) = self {
            partials.gather();
        }
    }

    pub fn is_call_full(&self) -> bool {
        matches!(self, Store::Rows(rows) if rows.is_call_full())
    }

    /// Gives the plugin the windows reported since the last call. None if there was nothing to do.
    pub async fn call(
        &mut self,
        operator: &mut Operator,
        placed: Option<&Batch>,
        windows: &Batch,
    ) -> Flow<Option<Answer>> {
        match self {
            Store::Partials(partials) => partials.call(operator, placed, windows).await,
            Store::Rows(rows) => rows.call(operator, windows),
        }
    }

    pub fn export(&self, guard: &mut Guard, handles: &[u32]) -> Flow<Vec<Content>> {
        Ok(match self {
            Store::Partials(_) => guard.export_partials(handles)?.into_iter().map(Content::Partial).collect(),
            Store::Rows(rows) => handles.iter().map(|handle| Content::Rows(rows.export(*handle))).collect(),
        })
    }

    /// The handles are new.
    pub fn import(&mut self, guard: &mut Guard, signature: &str, contents: &[(u32, &Content)]) -> Flow {
        let mut partials = Vec::new();
        for (handle, content) in contents {
            match (content, &mut *self) {
                (Content::Rows(pane), Store::Rows(rows)) => rows.import(*handle, pane),
                (Content::Partial(partial), Store::Partials(_)) => partials.push((*handle, partial)),
                _ => unreachable!("state fits only a node that keeps the same"),
            }
        }
        guard.import_partials(signature, &partials)
    }
}
