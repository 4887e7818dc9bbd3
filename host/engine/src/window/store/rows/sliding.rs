//! Slides windows inside a plugin with `x-retracts`, so that a result costs only the rows that enter and leave.
//!
//! The plugin then holds a copy of each key's latest window, under a handle. The panes stay with the host, which
//! checkpoints them as it does for any plugin, and can go back to whole windows between any two calls.

use std::ops::Range;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::{Operation, Steps, keyword};
use contextor_model::window::WindowAssigner;

use crate::runtime::RunOptions;
use crate::window::store::Handles;

/// If a row is in fewer windows than this, it is faster to send each window whole.
const MIN_OVERLAP: i64 = 8;

/// Which of a key's panes the plugin has: the first so many, under this handle.
#[derive(Clone, Copy, Default)]
pub struct SentPanes {
    pub(super) handle: u32,
    pub count: u32,
}

/// The steps of the next call.
pub struct SlidingSteps {
    handles: Handles,
    steps: Steps,
    reported: u32,
    /// Only the host can put rows on disk, so windows are sent whole once the panes have more bytes than this.
    pub max_bytes: usize,
}

impl SlidingSteps {
    /// None unless the plugin retracts, and its windows overlap enough.
    pub fn of(node: &NodePlan, options: RunOptions) -> Option<Self> {
        let window = node.window.as_ref().filter(|window| window.carry.is_none())?;
        let overlaps = match window.assigner {
            WindowAssigner::Time { size, slide, .. } | WindowAssigner::Count { count: Some(size), slide } => {
                size / slide >= MIN_OVERLAP
            }
            WindowAssigner::TimeByRows { .. } | WindowAssigner::CountByTime { .. } => true,
            _ => false,
        };
        let retracts = node.plugin.description().says(keyword::RETRACTS) && node.shape.reads.len() == 1;
        (overlaps && retracts).then(|| SlidingSteps {
            handles: Handles::default(),
            steps: Steps::default(),
            reported: 0,
            max_bytes: options.window_memory.min(options.plugin_memory / 16),
        })
    }

    /// Adds a pane, whose rows have these indices in the call.
    pub fn append(&mut self, sent: &mut SentPanes, rows: Range<u32>) {
        if sent.count == 0 {
            sent.handle = self.handles.take();
        }
        sent.count += 1;
        rows.for_each(|row| self.steps.push(Operation::Append, sent.handle, row));
    }

    /// Takes back a pane with so many rows. `sent` must not count it any more.
    pub fn retract(&mut self, operation: Operation, sent: SentPanes, rows: u32) {
        if sent.count > 0 {
            return self.steps.push(operation, sent.handle, rows);
        }
        self.steps.push(Operation::Drop, sent.handle, 0);
        self.handles.free.push(sent.handle);
    }

    pub fn report(&mut self, sent: SentPanes) {
        self.steps.push(Operation::Report, sent.handle, self.reported);
        self.reported += 1;
    }

    pub fn take(&mut self) -> Steps {
        self.reported = 0;
        std::mem::take(&mut self.steps)
    }

    /// Returns the steps that make the plugin forget all windows.
    pub fn into_drops(self) -> Steps {
        let mut steps = Steps::default();
        (0..self.handles.issued).for_each(|handle| steps.push(Operation::Drop, handle, 0));
        steps
    }
}
