use arrow_array::cast::AsArray;
use arrow_array::new_null_array;
use arrow_array::types::TimestampNanosecondType;
use contextor_model::plan::{Plan, StreamId};
use contextor_model::plugin::NO_TIME;
use contextor_model::{Field, Kind, position_of};

use super::Needs;
use crate::data::batch::{self, Batch, Hidden};
use crate::data::key;

/// Brings one input's batches into the reader's layout.
pub struct Fitting {
    /// For each of the reader's columns, this input's, or else the type of the nulls. None: as they are.
    columns: Option<Vec<Result<usize, Kind>>>,
    rekey: Option<Vec<usize>>,
    retime: Option<usize>,
    number: Option<u32>,
    forwarded_clocks: bool,
    is_broadcast: bool,
}

impl Fitting {
    pub fn new(plan: &Plan, inputs: &[StreamId], number: usize, needs: Needs, is_broadcast: bool) -> Self {
        let stream = &plan.streams[inputs[number]];
        let find = |field: &Field| position_of(stream.fields(), &field.name).ok_or(field.kind);
        let columns = if needs.side_by_side {
            let all = inputs
                .iter()
                .enumerate()
                .flat_map(|(input, id)| plan.streams[*id].fields().iter().map(move |field| (input, field)));
            Some(
                all.map(|(input, field)| if input == number { find(field) } else { Err(field.kind) })
                    .collect(),
            )
        } else {
            (number > 0 && stream.is_rows())
                .then(|| plan.streams[inputs[0]].fields().iter().map(find).collect())
        };
        Fitting {
            columns,
            rekey: needs.rekey.map(|key| key.iter().flat_map(find).collect()),
            retime: needs.retime.and_then(|name| position_of(stream.fields(), name)),
            number: (inputs.len() > 1).then_some(number as u32),
            forwarded_clocks: needs.forwarded_clocks,
            is_broadcast,
        }
    }

    pub fn fit(&self, mut batch: Batch) -> Batch {
        let rows = batch.len();
        if self.is_broadcast {
            batch = batch.with(Hidden::Key, key::column_of(std::iter::repeat_n(&[][..], rows)));
        } else if let Some(positions) = &self.rekey {
            let keys = key::encode(&batch.columns, positions);
            batch = batch.with(Hidden::Key, keys).with(Hidden::Forwarded, None);
        }
        if let Some(position) = self.retime {
            // The stage sets aside the rows that have none.
            let times = batch.columns[position].as_primitive::<TimestampNanosecondType>();
            let times = batch::times(times.iter().map(|time| time.unwrap_or(NO_TIME)).collect::<Vec<_>>());
            batch = batch.with(Hidden::Time, times).with(Hidden::Forwarded, None);
        }
        if let Some(columns) = &self.columns {
            let column = |from: &Result<usize, Kind>| {
                from.map_or_else(
                    |kind| new_null_array(&kind.data_type(), rows),
                    |at| batch.columns[at].clone(),
                )
            };
            batch.columns = columns.iter().map(column).collect();
        }
        let Some(number) = self.number else { return batch };
        // One input's promise about a key does not bind the others.
        let forwarded = self.forwarded_clocks.then(|| {
            batch.hidden(Hidden::Forwarded).cloned().unwrap_or_else(|| batch::times(vec![i64::MIN; rows]))
        });
        batch.with(Hidden::Input, batch::indices(vec![number; rows])).with(Hidden::Forwarded, forwarded)
    }
}
