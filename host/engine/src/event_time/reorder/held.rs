//! Rows that wait for their turn, each as its own bytes, and how they become a batch again.

use std::collections::{BTreeMap, BTreeSet};

use contextor_model::Field;
use contextor_model::plan::NodePlan;
use serde::{Deserialize, Serialize};

use crate::data::batch::{self, Batch, Hidden};
use crate::data::cells::{self, Decoder, Encoder};
use crate::data::key::{self, Key};
use crate::data::order::Cause;
use crate::error::Flow;
use crate::runtime::timer_queue::NEVER;

/// A row's time, and its number among its key's held rows.
pub type Place = (i64, u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct HeldRow {
    /// When it goes on at the latest, on the stream's clock.
    due: i64,
    input: u32,
    forwarded: Option<i64>,
    /// As `cells` writes them.
    cells: Vec<u8>,
}

impl HeldRow {
    pub fn of(rows: &Batch, encoders: &[Encoder], row: usize, due: i64) -> Self {
        let mut cells = Vec::new();
        encoders.iter().for_each(|encoder| encoder.write(row, &mut cells));
        let input = rows.inputs().get(row).copied().unwrap_or_default();
        HeldRow { due, input, forwarded: rows.forwarded().get(row).copied(), cells }
    }
}

/// One key's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Held {
    rows: BTreeMap<Place, HeldRow>,
    deadlines: BTreeSet<(i64, Place)>,
    count: u64,
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn insert(&mut self, time: i64, row: HeldRow) -> Place {
        let place = (time, self.count);
        self.count += 1;
        self.deadlines.extend((row.due != NEVER).then_some((row.due, place)));
        self.rows.insert(place, row);
        place
    }

    pub fn put_off(&mut self, place: Place, until: i64) {
        if let Some(row) = self.rows.get_mut(&place).filter(|row| row.due < until) {
            self.deadlines.remove(&(std::mem::replace(&mut row.due, until), place));
            self.deadlines.insert((until, place));
        }
    }

    /// With the time of that row.
    pub fn next_due(&self) -> Option<(i64, i64)> {
        self.deadlines.first().map(|(due, (time, _))| (*due, *time))
    }

    /// The oldest row and its time, if that is not after `limit`.
    pub fn take_up_to(&mut self, limit: i64) -> Option<(i64, HeldRow)> {
        let (place, row) = self.rows.first_entry().filter(|first| first.key().0 <= limit)?.remove_entry();
        self.deadlines.remove(&(row.due, place));
        Some((place.0, row))
    }

    /// Fields go by their names and types. One that the rows did not have is null.
    pub fn refit(&mut self, old: &[Field], new: &[&Field]) {
        for row in self.rows.values_mut() {
            let mut rest = &row.cells[..];
            let mut own: Vec<_> =
                old.iter().map(|field| (field, cells::split_off_cell(&mut rest, field.kind))).collect();
            let mut cell =
                |field: &Field| own.iter().position(|(other, _)| *other == field).map(|at| own.remove(at).1);
            row.cells = new.iter().flat_map(|field| cell(field).unwrap_or(cells::NULL)).copied().collect();
        }
    }
}

pub struct Released {
    pub slot: u32,
    pub key: Key,
    pub time: i64,
    pub row: HeldRow,
    pub cause: Cause,
}

pub fn batch_of(rows: &[Released], node: &NodePlan) -> Flow<Option<Batch>> {
    if rows.is_empty() {
        return Ok(None);
    }
    let mut decoders: Vec<Decoder> = node.row_fields().map(|field| Decoder::new(field.kind)).collect();
    for Released { row, .. } in rows {
        let mut cells = &row.cells[..];
        decoders.iter_mut().for_each(|decoder| decoder.read(&mut cells));
    }
    let columns = decoders.iter_mut().map(Decoder::finish).collect::<Flow<_>>()?;
    let times = |of: fn(&Released) -> i64| batch::times(rows.iter().map(of).collect::<Vec<_>>());
    let counters = |of: fn(&Released) -> u64| batch::counters(rows.iter().map(of).collect());
    let indices = |of: fn(&Released) -> u32| batch::indices(rows.iter().map(of).collect());
    let forwarded: Option<Vec<i64>> = rows.iter().map(|it| it.row.forwarded).collect();
    let batch = Batch::new(
        columns,
        times(|it| it.time),
        times(|it| it.cause.stamp.now),
        counters(|it| it.cause.stamp.sequence),
    )
    .with(Hidden::Arrival, times(|it| it.cause.arrival))
    .with(Hidden::Key, key::column_of(rows.iter().map(|it| &it.key[..])))
    .with(Hidden::Forwarded, forwarded.map(batch::times))
    .with(Hidden::Input, (node.inputs.len() > 1).then(|| indices(|it| it.row.input)))
    .with(Hidden::Slot, indices(|it| it.slot))
    .with(Hidden::Tie, counters(|it| it.cause.tie));
    Ok(Some(batch))
}
