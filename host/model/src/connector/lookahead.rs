//! Lets a writer look at the rows that wait behind its present write.

use arrow_array::RecordBatch;
use tokio::sync::{mpsc, oneshot};

/// Shows a writer the rows that wait behind its present write. By trying one of those, it can tell a destination that
/// refuses everything from one that refuses a single row.
#[derive(Clone)]
pub struct Lookahead(mpsc::UnboundedSender<LookaheadRequest>);

pub struct LookaheadRequest {
    /// Counted from the first row of the write under way.
    pub row: usize,
    pub answer: oneshot::Sender<Option<RecordBatch>>,
}

impl Lookahead {
    /// Returns the writer's end and the engine's end.
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<LookaheadRequest>) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Lookahead(sender), requests)
    }

    /// Returns the row at this distance from the first row of the present write. Waits for it, and returns None if the
    /// input ends before it. The row still comes in a write of its own. Safe to cancel.
    pub async fn row(&self, row: usize) -> Option<RecordBatch> {
        let (answer, answered) = oneshot::channel();
        self.0.send(LookaheadRequest { row, answer }).ok();
        match answered.await {
            Ok(row) => row,
            Err(_) => std::future::pending().await,
        }
    }
}

/// A lookahead that never answers, for a writer that no engine drives.
impl Default for Lookahead {
    fn default() -> Self {
        Lookahead::channel().0
    }
}
