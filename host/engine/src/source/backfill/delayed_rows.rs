//! Finds delayed rows: they were published before the live source connected, but reach the store only after the
//! backfill.
//!
//! The store is queried again for a while. Its new rows from before the connection are passed on, unless they have come
//! live. If such a row comes live afterwards, the cutover drops it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{ArrayRef, BooleanArray};
use contextor_model::connector::{Chunk, Decoded};
use contextor_model::plan::{History, SourcePlan};

use super::{as_live, supplied};
use crate::data::{Key, Keys, Payload, SourceEvent, key};
use crate::error::Result;
use crate::event_time::cutover::{Values, to_millis};

/// A source that gives more old rows than this has a backlog, and so has missed none.
const MAX_LIVE_ROWS: usize = 200_000;

pub struct DelayedRows {
    plan: Arc<SourcePlan>,
    history: History,
    connected: i64,
    /// The live rows from before `connected`, by key and time.
    live: HashMap<(Key, i64), Vec<Values>>,
    live_rows: usize,
}

impl DelayedRows {
    pub fn new(plan: Arc<SourcePlan>, history: History, connected: i64) -> Self {
        DelayedRows { plan, history, connected: to_millis(connected), live: HashMap::new(), live_rows: 0 }
    }

    /// Whether there are too many old live rows to go on telling which rows have come live.
    pub fn is_full(&self) -> bool {
        self.live_rows > MAX_LIVE_ROWS
    }

    /// Returns the rows from before the connection, each with its index. `columns` are in the live source's order.
    fn early(&self, columns: &[ArrayRef]) -> Vec<(usize, (Key, i64), Values)> {
        let Some(time) = self.plan.time else { return Vec::new() };
        let (keys, compared) = (key::encode(columns, &self.plan.key), supplied(&self.plan, columns));
        let times = columns[time].as_primitive::<TimestampNanosecondType>().iter().enumerate();
        let early = times.filter_map(|(row, time)| {
            let time = time.map(to_millis).filter(|time| *time < self.connected)?;
            Some((row, (Key::from_slice(Keys::of(keys.as_ref()).get(row)), time), Values::of(&compared, row)))
        });
        early.collect()
    }

    fn note(&mut self, decoded: &Decoded) {
        for (_, key_and_time, values) in self.early(decoded.rows.columns()) {
            self.live.entry(key_and_time).or_default().push(values);
            self.live_rows += 1;
        }
    }

    /// Notes the old rows in a live event, and returns the event. Every live event must pass through here.
    pub fn watch(&mut self, event: SourceEvent) -> SourceEvent {
        let SourceEvent::Rows { payload, offset, arrival } = event else { return event };
        let payload = match payload {
            Payload::Messages(mut messages) => {
                messages.iter_mut().for_each(|message| message.arrival = Some(arrival.as_time()));
                for chunk in self.plan.source.decode(&messages) {
                    self.note(&(chunk.decode)());
                }
                Payload::Messages(messages)
            }
            Payload::Chunk(chunk) => {
                let decoded = (chunk.decode)();
                self.note(&decoded);
                Payload::Chunk(Chunk { decode: Box::new(|| decoded), ..chunk })
            }
        };
        SourceEvent::Rows { payload, offset, arrival }
    }

    /// As in the cutover, values are compared only where key and time may not tell rows apart.
    fn has_come_live(&mut self, key_and_time: &(Key, i64), stored: &Values) -> bool {
        let Some(alike) = self.live.get_mut(key_and_time) else { return false };
        let is_only = alike.len() == 1 && !key_and_time.0.is_empty();
        let equal = alike.iter().position(|live| is_only || live == stored);
        let found = equal.or_else(|| alike.iter().position(|live| stored.may_be_rounded_from(live)));
        found.map(|found| alike.swap_remove(found)).is_some()
    }

    /// Returns the delayed rows among the store's new rows. A rejected row has no time, and is left to the live source.
    pub fn among(&mut self, chunk: Chunk) -> Result<Option<Chunk>> {
        let Decoded { rows, locate, .. } = (chunk.decode)();
        let mut early = self.early(&as_live(&self.plan, &self.history, &rows));
        early.retain(|(_, key_and_time, values)| !self.has_come_live(key_and_time, values));
        let kept: Vec<usize> = early.into_iter().map(|(row, ..)| row).collect();
        if kept.is_empty() {
            return Ok(None);
        }
        let stays: BooleanArray =
            (0..rows.num_rows()).map(|row| Some(kept.binary_search(&row).is_ok())).collect();
        let rows = arrow_select::filter::filter_record_batch(&rows, &stays)?;
        let locate =
            Box::new(move |rows: &[usize]| locate(&rows.iter().map(|row| kept[*row]).collect::<Vec<_>>()));
        Ok(Some(Chunk::new(0, move || Decoded { locate, ..Decoded::of(rows) })))
    }
}
