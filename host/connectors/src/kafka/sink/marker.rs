//! Decides whether Kafka already has a checkpoint's rows, from the commit marker in Kafka and the sink's saved offset.

use contextor_model::connector::Error;
use contextor_model::time::{DAY, wall_clock};
use rdkafka::consumer::ConsumerGroupMetadata;
use serde::{Deserialize, Serialize};

/// How long a marker is relied on to exist. By default, brokers keep a group's offsets for seven days.
const MARKER_RETENTION: i64 = DAY;

/// The sink's offset. Checkpoints store this type, so its layout must not change.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SinkOffset {
    /// The last checkpoint whose marker is known to have reached Kafka.
    pub marked: Option<u64>,
    /// No later checkpoint was committed before this time.
    pub as_of: i64,
}

/// A checkpoint's number, committed in the same transaction as its rows.
#[derive(Clone, PartialEq)]
pub struct CommitMarker {
    pub checkpoint: u64,
    /// The format of the marker, a colon, and the run that wrote it.
    pub author: String,
}

pub struct MarkerTracker {
    /// The transactional id, and the name of the group that holds the marker.
    pub name: String,
    pub offset: SinkOffset,
    /// An earlier run may have committed more than its offset says, and Kafka has not been asked yet.
    pub is_in_doubt: bool,
    pub author: String,
    /// Set once the current producer has fenced the earlier ones.
    pub group: Option<ConsumerGroupMetadata>,
    /// The result of this run's first search for a marker.
    inherited: Option<Option<CommitMarker>>,
}

impl MarkerTracker {
    pub fn new(identity: &str, saved: Option<SinkOffset>) -> Self {
        let author = format!("1:{}-{}", std::process::id(), wall_clock());
        let offset = saved.unwrap_or(SinkOffset { marked: None, as_of: wall_clock() });
        MarkerTracker {
            name: format!("contextor-{identity}"),
            offset,
            is_in_doubt: saved.is_some(),
            author,
            group: None,
            inherited: None,
        }
    }

    pub fn duplicate_writer(&self) -> Error {
        Error::Refused(format!(
            "another process writes to Kafka as `{}`, so it must run on a copy of this state",
            self.name
        ))
    }

    /// Whether Kafka already has the rows of `checkpoint`, given the marker that was `found` there.
    pub fn is_committed(
        &mut self,
        found: Option<CommitMarker>,
        checkpoint: u64,
        has_rows: bool,
        sink: &str,
    ) -> Result<bool, Error> {
        let inherited = self.inherited.get_or_insert_with(|| found.clone());
        if found != *inherited && found.as_ref().is_some_and(|marker| marker.author != self.author) {
            return Err(self.duplicate_writer());
        }
        let (found, SinkOffset { marked, as_of }) = (found.map(|marker| marker.checkpoint), self.offset);
        if found > Some(checkpoint) {
            return Err(Error::Ahead);
        }
        if found.is_some() && found >= marked {
            self.offset.marked = found;
            return Ok(found == Some(checkpoint));
        }
        // A commit since `as_of` would still have its marker, so there has been none.
        if wall_clock().saturating_sub(as_of) < MARKER_RETENTION {
            return Ok(marked == Some(checkpoint));
        }
        let doubt = format!("Kafka no longer says what `{}` committed last", self.name);
        match (marked, has_rows) {
            (Some(marked), _) if marked == checkpoint => return Ok(true),
            (Some(_), true) => {
                let message =
                    format!("{doubt}, so the last checkpoint's rows may or may not be in the topic");
                return Err(Error::Changed(message));
            }
            (Some(_), false) => tracing::warn!("`{sink}` cannot check that the state is the newest: {doubt}"),
            (None, true) => tracing::warn!("`{sink}` may repeat the rows of its first checkpoint: {doubt}"),
            (None, false) => {}
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For checkpoint 9, which has rows.
    fn is_committed(marked: Option<u64>, age: i64, found: Option<u64>) -> Result<bool, Error> {
        let mut tracker = MarkerTracker::new("x", Some(SinkOffset { marked, as_of: wall_clock() - age }));
        tracker.is_committed(
            found.map(|checkpoint| CommitMarker { checkpoint, author: "earlier".into() }),
            9,
            true,
            "out",
        )
    }

    #[test]
    fn a_marker_decides_however_old_the_state_is() {
        assert!(matches!(is_committed(Some(5), 30 * DAY, Some(5)), Ok(false)));
        assert!(matches!(is_committed(Some(5), 30 * DAY, Some(9)), Ok(true)));
        assert!(matches!(is_committed(Some(5), 30 * DAY, Some(10)), Err(Error::Ahead)));
    }

    #[test]
    fn a_missing_marker_is_refused_only_if_it_may_have_expired() {
        assert!(matches!(is_committed(Some(5), 0, None), Ok(false)));
        assert!(matches!(is_committed(None, 8 * DAY, None), Ok(false)));
        assert!(matches!(is_committed(Some(5), 8 * DAY, None), Err(Error::Changed(_))));
        assert!(matches!(is_committed(Some(5), 8 * DAY, Some(3)), Err(Error::Changed(_))));
    }
}
