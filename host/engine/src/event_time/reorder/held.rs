//! The rows in a reorder buffer, each encoded on its own, and how they become a batch again.

use std::collections::{BTreeMap, BTreeSet};

use contextor_model::Field;
use contextor_model::plan::NodePlan;
use serde::{Deserialize, Serialize};

use crate::data::{Batch, Cause, Decoder, Encoder, Hidden, Key, batch, cells, key};
use crate::error::Result;
use crate::runtime::NEVER;

/// A row's time, and its number among its key's held rows.
pub type HeldRowId = (i64, u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct HeldRow {
    /// The time on the stream clock at which the row is released at the latest.
    due: i64,
    input: u32,
    upstream: Option<i64>,
    /// The row's values, as `cells` writes them.
    cells: Vec<u8>,
}

impl HeldRow {
    pub fn of(rows: &Batch, encoders: &[Encoder], row: usize, due: i64) -> Self {
        let mut cells = Vec::new();
        encoders.iter().for_each(|encoder| encoder.write(row, &mut cells));
        let input = rows.inputs().get(row).copied().unwrap_or_default();
        HeldRow { due, input, upstream: rows.upstream_watermarks().get(row).copied(), cells }
    }
}

/// The held rows of one key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeldRows {
    rows: BTreeMap<HeldRowId, HeldRow>,
    deadlines: BTreeSet<(i64, HeldRowId)>,
    count: u64,
}

impl HeldRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn insert(&mut self, time: i64, row: HeldRow) -> HeldRowId {
        let id = (time, self.count);
        self.count += 1;
        self.deadlines.extend((row.due != NEVER).then_some((row.due, id)));
        self.rows.insert(id, row);
        id
    }

    pub fn postpone(&mut self, id: HeldRowId, until: i64) {
        if let Some(row) = self.rows.get_mut(&id).filter(|row| row.due < until) {
            self.deadlines.remove(&(std::mem::replace(&mut row.due, until), id));
            self.deadlines.insert((until, id));
        }
    }

    /// Returns the earliest deadline, and the event time of its row.
    pub fn next_due(&self) -> Option<(i64, i64)> {
        self.deadlines.first().map(|(due, (time, _))| (*due, *time))
    }

    /// Removes the oldest row and returns it with its time, unless that time is after `limit`.
    pub fn take_up_to(&mut self, limit: i64) -> Option<(i64, HeldRow)> {
        let (id, row) = self.rows.first_entry().filter(|first| first.key().0 <= limit)?.remove_entry();
        self.deadlines.remove(&(row.due, id));
        Some((id.0, row))
    }

    /// Converts the rows from the fields `old` to `new`, matched by name and type. A field that `old` lacks is null.
    pub fn adapt_fields(&mut self, old: &[Field], new: &[&Field]) {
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

pub fn batch_of(rows: &[Released], node: &NodePlan) -> Result<Option<Batch>> {
    if rows.is_empty() {
        return Ok(None);
    }
    let mut decoders: Vec<Decoder> = node.row_fields().map(|field| Decoder::new(field.kind)).collect();
    for Released { row, .. } in rows {
        let mut cells = &row.cells[..];
        decoders.iter_mut().for_each(|decoder| decoder.read(&mut cells));
    }
    let columns = decoders.iter_mut().map(Decoder::finish).collect::<Result<_>>()?;
    let times = |of: fn(&Released) -> i64| batch::times(rows.iter().map(of).collect::<Vec<_>>());
    let counters = |of: fn(&Released) -> u64| batch::counters(rows.iter().map(of).collect());
    let indices = |of: fn(&Released) -> u32| batch::indices(rows.iter().map(of).collect());
    let upstream: Option<Vec<i64>> = rows.iter().map(|it| it.row.upstream).collect();
    let batch = Batch::new(
        columns,
        times(|it| it.time),
        times(|it| it.cause.position.now),
        counters(|it| it.cause.position.sequence),
    )
    .with(Hidden::Arrival, times(|it| it.cause.arrival))
    .with(Hidden::Key, key::column_of(rows.iter().map(|it| &it.key[..])))
    .with(Hidden::UpstreamWatermark, upstream.map(batch::times))
    .with(Hidden::Input, (node.inputs.len() > 1).then(|| indices(|it| it.row.input)))
    .with(Hidden::Slot, indices(|it| it.slot))
    .with(Hidden::Tie, counters(|it| it.cause.tie));
    Ok(Some(batch))
}
