//! Withholds from a sink the rows that a history with `warm_up` has caused. Their positions identify them.

use std::collections::HashSet;
use std::sync::Arc;

use contextor_model::Field;
use contextor_model::plan::{Part, Plan, SinkPlan};

use crate::data::{Batch, Position, example, position_at};
use crate::error::Result;
use crate::runtime::{Meter, SetAside};

pub struct WarmUp {
    /// Each such source's index among the plan's parts, and the time at which its backfill began.
    histories: Vec<(usize, i64)>,
    fields: Vec<Field>,
    meter: Arc<Meter>,
}

impl WarmUp {
    /// `began` returns when the backfill of the source with the given index began.
    pub fn of(plan: &Plan, sink: &SinkPlan, meter: Arc<Meter>, began: impl Fn(usize) -> Option<i64>) -> Self {
        let warming =
            plan.sources().filter(|(_, source)| source.history.as_ref().is_some_and(|it| it.warm_up));
        let feeding = warming.filter(|(_, source)| {
            // Rejects, errors and late rows are not results, and are still written.
            let mut results = HashSet::from([source.output]);
            for part in &plan.parts {
                if let Part::Node(node) = part
                    && node.inputs.iter().any(|input| results.contains(input))
                {
                    results.extend(node.outputs.iter().map(|output| output.stream));
                }
            }
            sink.inputs.iter().any(|input| results.contains(input))
        });
        let histories = feeding.filter_map(|(index, _)| Some((index, began(index)?))).collect();
        WarmUp { histories, fields: plan.streams[sink.inputs[0]].fields().into(), meter }
    }

    pub fn filter(&self, rows: Batch) -> Result<Option<Batch>> {
        if self.histories.iter().all(|(_, began)| rows.stream_times()[0] >= *began) {
            return Ok(Some(rows));
        }
        let is_old = |row: &u32| {
            let position = position_at(&rows, *row as usize);
            let is_by_clock = position == Position::after(position.now);
            let mut begun_later = self.histories.iter().filter(|(_, began)| position.now < *began);
            begun_later.any(|(source, _)| is_by_clock || position.unpack().source == *source)
        };
        let (old, new): (Vec<u32>, Vec<u32>) = (0..rows.len() as u32).partition(is_old);
        let example = || example::row(&self.fields, &rows.columns, old[0] as usize);
        self.meter.set_aside(SetAside::Withheld, old.len(), None, example);
        (!new.is_empty()).then(|| rows.take(new)).transpose()
    }
}
