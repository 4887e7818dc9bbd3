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

/// The plugin does not keep a window with fewer rows. Its memory for each key would be many times that of the rows.
const MIN_KEPT_ROWS: u32 = 32;

/// Which of a key's panes the plugin has: the first so many, under this handle.
#[derive(Clone, Copy, Default)]
pub struct SentPanes {
    pub(super) handle: u32,
    pub count: u32,
    rows: u32,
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
        (sent.count, sent.rows) = (sent.count + 1, sent.rows + rows.len() as u32);
        rows.for_each(|row| self.steps.push(Operation::Append, sent.handle, row));
    }

    /// Takes back a pane with so many rows.
    pub fn retract(&mut self, operation: Operation, sent: &mut SentPanes, rows: u32) {
        if sent.count == 1 {
            return self.release(sent);
        }
        (sent.count, sent.rows) = (sent.count - 1, sent.rows - rows);
        self.steps.push(operation, sent.handle, rows);
    }

    pub fn report(&mut self, sent: &mut SentPanes) {
        self.steps.push(Operation::Report, sent.handle, self.reported);
        self.reported += 1;
        if sent.rows < MIN_KEPT_ROWS {
            self.release(sent);
        }
    }

    fn release(&mut self, sent: &mut SentPanes) {
        let handle = std::mem::take(sent).handle;
        self.steps.push(Operation::Drop, handle, 0);
        self.handles.free.push(handle);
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
