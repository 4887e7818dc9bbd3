//! What an ingest task, a spool or a playback delivers to a decode task.

use contextor_model::connector::{Chunk, Message, Offset};
use tokio::sync::mpsc;

use super::arrival::Arrival;

/// From a listener, or from a spool, to the source's driver.
pub enum SourceEvent {
    Rows {
        payload: Payload,
        offset: Option<Offset>,
        arrival: Arrival,
    },
    /// Of a history, all of which comes before the seam and any other word.
    Backfill {
        chunk: Chunk,
        arrival: Arrival,
    },
    Cutover,
    Tick(Arrival),
    /// With the time, if all that came before it has been heard.
    End(Option<Arrival>),
}

pub type EventSender = mpsc::Sender<SourceEvent>;
pub type EventReceiver = mpsc::Receiver<SourceEvent>;

impl SourceEvent {
    /// For rows that have no offset.
    pub fn rows(payload: Payload, arrival: Arrival) -> Self {
        SourceEvent::Rows { payload, offset: None, arrival }
    }

    pub fn arrival(&self) -> Option<Arrival> {
        match self {
            SourceEvent::Rows { arrival, .. }
            | SourceEvent::Backfill { arrival, .. }
            | SourceEvent::Tick(arrival) => Some(*arrival),
            SourceEvent::End(arrival) => *arrival,
            SourceEvent::Cutover => None,
        }
    }
}

pub enum Payload {
    Chunk(Chunk),
    /// They are read by the plan that runs when their turn comes.
    Messages(Vec<Message>),
}
