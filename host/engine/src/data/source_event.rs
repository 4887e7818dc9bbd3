//! What an ingest task, a spool or a playback delivers to a decode task.

use contextor_model::connector::{Chunk, Message, Offset};
use tokio::sync::mpsc;

use super::arrival::Arrival;

pub enum SourceEvent {
    Rows {
        payload: Payload,
        offset: Option<Offset>,
        arrival: Arrival,
    },
    /// Rows of a `history`. They come before `Cutover`, except for rows that reach the store late.
    Backfill {
        chunk: Chunk,
        arrival: Arrival,
    },
    Cutover,
    Tick(Arrival),
    /// Has the time of the end, if everything before the end has been delivered.
    End(Option<Arrival>),
}

pub type EventSender = mpsc::Sender<SourceEvent>;
pub type EventReceiver = mpsc::Receiver<SourceEvent>;

impl SourceEvent {
    /// Returns an event for rows that have no offset.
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
    /// Raw messages. They are decoded by the plan that is running when their turn comes.
    Messages(Vec<Message>),
}
