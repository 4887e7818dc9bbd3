//! What a source knows of its session with a broker, such as a stream's offset or the messages that may be delivered
//! again. It is stored in one write with the messages that it describes, so a crash cannot part the two.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// In the connector's own encoding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionUpdate {
    /// Replaces all earlier updates.
    Snapshot(Bytes),
    Delta(Bytes),
}

/// The last snapshot, and the deltas after it. Clones share them.
#[derive(Clone, Default)]
pub struct SessionLog(Arc<Mutex<Vec<SessionUpdate>>>);

impl SessionLog {
    pub fn of(updates: Vec<SessionUpdate>) -> Self {
        SessionLog(Arc::new(Mutex::new(updates)))
    }

    pub fn push(&self, update: SessionUpdate) {
        let mut updates = self.0.lock();
        if matches!(update, SessionUpdate::Snapshot(_)) {
            updates.clear();
        }
        updates.push(update);
    }

    pub fn updates(&self) -> Vec<SessionUpdate> {
        self.0.lock().clone()
    }
}
