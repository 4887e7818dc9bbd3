//! Which checkpoints Kafka has, by its marker and by the sink's offset.

use contextor_model::connector::Error;
use contextor_model::time::{DAY, wall_clock};
use rdkafka::consumer::ConsumerGroupMetadata;
use serde::{Deserialize, Serialize};

/// Brokers keep a group's offsets for seven days unless told otherwise. We count on one.
const MARKERS_LAST: i64 = DAY;

/// The sink's offset. It is part of the state's format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Standing {
    /// The last checkpoint whose number Kafka is known to have had.
    pub marked: Option<u64>,
    /// No later checkpoint was committed before this time.
    pub as_of: i64,
}

#[derive(Clone, PartialEq)]
pub struct Marker {
    pub checkpoint: u64,
    /// The format of the marker, a colon, and the run that wrote it.
    pub author: String,
}

pub struct Ledger {
    pub name: String,
    pub standing: Standing,
    /// An earlier run may have committed more than its offset says, and Kafka has not been asked yet.
    pub is_in_doubt: bool,
    pub author: String,
    /// Some once the present producer has shut out those before it.
    pub group: Option<ConsumerGroupMetadata>,
    /// What the first look in this run found.
    inherited: Option<Option<Marker>>,
}

impl Ledger {
    pub fn new(identity: &str, saved: Option<Standing>) -> Self {
        let author = format!("1:{}-{}", std::process::id(), wall_clock());
        let standing = saved.unwrap_or(Standing { marked: None, as_of: wall_clock() });
        Ledger {
            name: format!("contextor-{identity}"),
            standing,
            is_in_doubt: saved.is_some(),
            author,
            group: None,
            inherited: None,
        }
    }

    pub fn rival(&self) -> Error {
        Error::Refused(format!(
            "another process writes to Kafka as `{}`, so it must run on a copy of this state",
            self.name
        ))
    }

    /// Whether Kafka has that checkpoint already.
    pub fn judge(
        &mut self,
        found: Option<Marker>,
        checkpoint: u64,
        has_rows: bool,
        sink: &str,
    ) -> Result<bool, Error> {
        let inherited = self.inherited.get_or_insert_with(|| found.clone());
        if found != *inherited && found.as_ref().is_some_and(|marker| marker.author != self.author) {
            return Err(self.rival());
        }
        let (found, Standing { marked, as_of }) = (found.map(|marker| marker.checkpoint), self.standing);
        if found > Some(checkpoint) {
            return Err(Error::Ahead);
        }
        if found.is_some() && found >= marked {
            self.standing.marked = found;
            return Ok(found == Some(checkpoint));
        }
        // Anything that was committed since then would still have its marker.
        if wall_clock().saturating_sub(as_of) < MARKERS_LAST {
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
    fn judge(marked: Option<u64>, age: i64, found: Option<u64>) -> Result<bool, Error> {
        let mut ledger = Ledger::new("x", Some(Standing { marked, as_of: wall_clock() - age }));
        ledger.judge(found.map(|checkpoint| Marker { checkpoint, author: "earlier".into() }), 9, true, "out")
    }

    #[test]
    fn a_marker_decides_however_old_the_state_is() {
        assert!(matches!(judge(Some(5), 30 * DAY, Some(5)), Ok(false)));
        assert!(matches!(judge(Some(5), 30 * DAY, Some(9)), Ok(true)));
        assert!(matches!(judge(Some(5), 30 * DAY, Some(10)), Err(Error::Ahead)));
    }

    #[test]
    fn a_missing_marker_is_refused_only_if_it_may_have_expired() {
        assert!(matches!(judge(Some(5), 0, None), Ok(false)));
        assert!(matches!(judge(None, 8 * DAY, None), Ok(false)));
        assert!(matches!(judge(Some(5), 8 * DAY, None), Err(Error::Changed(_))));
        assert!(matches!(judge(Some(5), 8 * DAY, Some(3)), Err(Error::Changed(_))));
    }
}
