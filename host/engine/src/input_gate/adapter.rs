//! Adapts the batches of one input to the part that reads it.

use arrow_array::cast::AsArray;
use arrow_array::new_null_array;
use arrow_array::types::TimestampNanosecondType;
use contextor_model::plan::{Plan, StreamId};
use contextor_model::plugin::NO_TIME;
use contextor_model::{Field, Kind, index_of};

use super::InputRequirements;
use crate::data::{Batch, Hidden, batch, key};

/// Converts one input's batches to the columns, key and time of the part that reads them.
pub struct InputAdapter {
    /// For each of the reader's columns, its index in this input, or the type of nulls to fill in. None: no conversion.
    columns: Option<Vec<Result<usize, Kind>>>,
    rekey: Option<Vec<usize>>,
    retime: Option<usize>,
    input_index: Option<u32>,
    tracks_watermarks: bool,
    is_broadcast: bool,
}

impl InputAdapter {
    pub fn new(
        plan: &Plan,
        inputs: &[StreamId],
        input_index: usize,
        requirements: InputRequirements,
        is_broadcast: bool,
    ) -> Self {
        let stream = &plan.streams[inputs[input_index]];
        let find = |field: &Field| index_of(stream.fields(), &field.name).ok_or(field.kind);
        let columns = (input_index > 0 && stream.is_rows() && !requirements.side_by_side)
            .then(|| plan.streams[inputs[0]].fields().iter().map(find).collect());
        InputAdapter {
            columns,
            rekey: requirements.rekey.map(|key| key.iter().flat_map(find).collect()),
            retime: requirements.retime.and_then(|name| index_of(stream.fields(), name)),
            input_index: (inputs.len() > 1).then_some(input_index as u32),
            tracks_watermarks: requirements.tracks_watermarks,
            is_broadcast,
        }
    }

    pub fn adapt(&self, mut batch: Batch) -> Batch {
        let rows = batch.len();
        if self.is_broadcast {
            batch = batch.with(Hidden::Key, key::column_of(std::iter::repeat_n(&[][..], rows)));
        } else if let Some(indices) = &self.rekey {
            let keys = key::encode(&batch.columns, indices);
            batch = batch.with(Hidden::Key, keys).with(Hidden::UpstreamWatermark, None);
        }
        if let Some(index) = self.retime {
            // The operator rejects the rows that have no time.
            let times = batch.columns[index].as_primitive::<TimestampNanosecondType>();
            let times = batch::times(times.iter().map(|time| time.unwrap_or(NO_TIME)).collect::<Vec<_>>());
            batch = batch.with(Hidden::Time, times).with(Hidden::UpstreamWatermark, None);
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
        let Some(input_index) = self.input_index else { return batch };
        // Watermarks from upstream hold for one input only, so they are kept only if the reader tracks each input.
        let upstream = self.tracks_watermarks.then(|| {
            batch
                .hidden(Hidden::UpstreamWatermark)
                .cloned()
                .unwrap_or_else(|| batch::times(vec![i64::MIN; rows]))
        });
        batch
            .with(Hidden::Input, batch::indices(vec![input_index; rows]))
            .with(Hidden::UpstreamWatermark, upstream)
    }
}
