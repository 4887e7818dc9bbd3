//! The steps that complete a checkpoint, in the one order that is safe. Everything here may block.

use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Offset;
use contextor_model::time::wall_clock;
use tokio::sync::watch;

use super::snapshot::{Checkpoint, Heading, Piece};
use super::store::Store;
use crate::error::Error;
use crate::event_time::sort;
use crate::storage::dead_letters::DeadLetters;
use crate::storage::disk::{self, NoRoom};
use crate::storage::spool::Seat;

pub struct Recorder {
    /// None in a run without state.
    pub store: Option<Store>,
    pub sources: Vec<Settling>,
    pub dead_letters: Option<Arc<DeadLetters>>,
    pub stop: watch::Receiver<bool>,
}

/// Whom to tell how much of a source's input is done with.
#[derive(Clone)]
pub struct Settling {
    pub source: String,
    pub settled: watch::Sender<Option<Offset>>,
    pub seat: Option<Seat>,
}

impl Recorder {
    /// Returns the time that the checkpoint cost this machine.
    pub fn record(&mut self, number: u64, pieces: Vec<&(String, Piece)>) -> Result<Duration, Error> {
        let mut effort = Duration::ZERO;
        for Settling { source, seat, .. } in &self.sources {
            let synced = seat.as_ref().map_or(Ok(()), |seat| seat.spool.sync());
            synced.map_err(|cause| Error::Spool { source_name: source.clone(), cause })?;
        }
        self.dead_letters.iter().for_each(|letters| letters.sync());
        if let Some(store) = &mut self.store {
            let heading = Heading { number, taken_at: wall_clock(), ..store.heading.clone() };
            let (checkpoint, mut no_room) =
                (Checkpoint { heading, pieces: pieces.clone() }, NoRoom::default());
            while let Err(error) = store.keep(&checkpoint).map(|spent| effort = spent) {
                if *self.stop.borrow() || !no_room.explains(&error, "a checkpoint") {
                    return Err(store.failure(error));
                }
                std::thread::sleep(disk::RETRY);
            }
        }
        for (name, piece) in pieces {
            let Piece::Source(saved) = piece else { continue };
            let settling = self.sources.iter().find(|settling| settling.source == *name);
            match (settling, &saved.offset) {
                (Some(Settling { seat: Some(seat), .. }), Some(offset)) => seat.settle(offset),
                (Some(settling), Some(offset)) if let Some(own) = sort::input_of(offset) => {
                    settling.settled.send_replace(Some(own));
                }
                _ => {}
            }
        }
        self.store.iter().for_each(Store::refill_reserve);
        Ok(effort)
    }
}
