//! What an ingest task, a spool or a playback delivers to a decode task.

use contextor_model::connector::{Chunk, Message, Offset};

use super::arrival::Arrival;

/// From a listener, or from a spool, to the source's driver.
pub enum Heard {
    Rows {
        content: Content,
        offset: Option<Offset>,
        arrival: Arrival,
    },
    /// Of a history, all of which comes before the seam and any other word.
    Past {
        chunk: Chunk,
        arrival: Arrival,
    },
    Seam,
    Tick(Arrival),
    /// With the time, if all that came before it has been heard.
    End(Option<Arrival>),
}

impl Heard {
    pub fn arrival(&self) -> Option<Arrival> {
        match self {
            Heard::Rows { arrival, .. } | Heard::Past { arrival, .. } | Heard::Tick(arrival) => {
                Some(*arrival)
            }
            Heard::End(arrival) => *arrival,
            Heard::Seam => None,
        }
    }
}

pub enum Content {
    Chunk(Chunk),
    /// They are read by the plan that runs when their turn comes.
    Messages(Vec<Message>),
}
