//! Runs one instance of a node's plugin. Makes calls from batches, and batches from the answers.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_buffer::ScalarBuffer;
use contextor_model::plan::{NodePlan, OnError, OutputPlan, Provenance, StreamId};
use contextor_model::plugin::{Answer, Emitted, EmittedTable, Failure, NO_TIME, ROW_FAMILY, Scope, keyword};
use contextor_model::time::timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::START;
use super::containment::{Items, PluginRequest, RecoverableInstance};
use super::nested::{self, END};
use crate::data::{Batch, Column, Hidden, Key, Position, TIE_OF_CLOCK, batch, example, key};
use crate::error::{Error, Result};
use crate::runtime::{Meter, PlanTaps, SetAside, Tap};
use crate::storage::DeadLetterWriter;

pub type Outputs = Vec<(StreamId, Batch)>;

pub struct PluginRunner {
    pub node: Arc<NodePlan>,
    pub meter: Arc<Meter>,
    pub instance: RecoverableInstance,
    /// The streams that have a reader. The rows of any other output are only counted.
    pub read: Vec<StreamId>,
    pub taps: PlanTaps,
    pub dead_letters: Option<Arc<DeadLetterWriter>>,
    takes_windows: bool,
    /// Whether the plugin may set its rows' times. A window's results get the window's time, unless it has
    /// `x-keeps-times`.
    sets_times: bool,
}

pub fn own_or_inherited(mut own: Vec<i64>, inherited: impl Iterator<Item = i64>) -> Vec<i64> {
    if own.contains(&NO_TIME) {
        own.iter_mut().zip(inherited).filter(|(own, _)| **own == NO_TIME).for_each(|(own, time)| *own = time);
    }
    own
}

impl PluginRunner {
    pub fn prepare(node: Arc<NodePlan>, meter: Arc<Meter>) -> Result<Self> {
        let mut instance = RecoverableInstance::prepare(node.clone(), meter.clone())?;
        if node.shape.scope == Scope::Global {
            instance.open(&[0], &[xxh3_64(node.name.as_bytes())])?;
        }
        let takes_windows = node.plugin.description().input_family != ROW_FAMILY;
        let sets_times = !takes_windows || node.plugin.description().says(keyword::KEEPS_TIMES);
        Ok(PluginRunner {
            node,
            meter,
            instance,
            read: Vec::new(),
            taps: PlanTaps::default(),
            dead_letters: None,
            takes_windows,
            sets_times,
        })
    }

    pub fn rebind(&mut self, node: Arc<NodePlan>, meter: Arc<Meter>) {
        self.instance.rebind(node.clone(), meter.clone());
        (self.node, self.meter) = (node, meter);
    }

    /// `items` are those that the answer will refer to.
    pub fn call(&mut self, request: PluginRequest, items: &Batch) -> Result<Answer> {
        self.instance.call(request, &|item| items.text_bytes(item))
    }

    pub fn open(&mut self, opened: &[(u32, Key)]) -> Result {
        if opened.is_empty() || self.node.shape.scope != Scope::Keyed {
            return Ok(());
        }
        let node_seed = xxh3_64(self.node.name.as_bytes());
        let (slots, seeds): (Vec<u32>, Vec<u64>) =
            opened.iter().map(|(slot, key)| (*slot, xxh3_64_with_seed(key, node_seed))).unzip();
        self.instance.open(&slots, &seeds)
    }

    pub fn is_read(&self, stream: StreamId) -> bool {
        self.read.contains(&stream) || self.taps.of(stream).is_some_and(Tap::is_wanted)
    }

    /// Returns the slot of each item. It is 0 unless the plugin has keyed state.
    pub fn slots_of(&self, items: &Batch) -> ScalarBuffer<u32> {
        match self.node.shape.scope {
            Scope::Keyed => items.buffer::<UInt32Type>(Hidden::Slot),
            Scope::Stateless | Scope::Global => vec![0; items.len()].into(),
        }
    }

    /// Returns what the plugin gets of a batch of rows.
    pub fn items_of(&self, rows: &Batch) -> Items {
        let tables = self.node.columns_read().map(|reads| reads.map(|at| rows.columns[at].clone()).collect());
        let inputs = self.node.separates_inputs().then(|| rows.buffer::<UInt32Type>(Hidden::Input));
        Items::of_rows(self.slots_of(rows), rows.buffer::<Int64Type>(Hidden::Time), tables, inputs)
    }

    /// Processes rows, or windows that come whole from upstream. Also returns how many items the plugin has finished.
    pub fn process_batch(&mut self, items: &Batch) -> Result<(Outputs, usize)> {
        let sent = match self.takes_windows {
            true => nested::items_of(items, self.slots_of(items), &self.node.shape.reads),
            false => self.items_of(items),
        };
        let answer = self.call(PluginRequest::Execute(sent), items)?;
        let finished = answer.finished();
        self.meter.add_rows_in(finished);
        Ok((self.complete(&items.first(answer.handled), answer)?, finished))
    }

    /// Sets rows aside as failed, without giving them to the plugin.
    pub fn reject(&self, rows: &Batch, message: &str) -> Result<Outputs> {
        self.meter.add_rows_in(rows.len());
        let failures: Vec<_> =
            (0..rows.len() as u32).map(|item| Failure { item, message: message.into() }).collect();
        let example = || example::row(self.node.row_fields(), &rows.columns, 0);
        if self.takes_windows {
            // This node's `.errors` are windows, so each row becomes a window of one instant.
            let instants = rows.with_columns(vec![nested::bounds_column(rows.times().to_vec()); 2]);
            return self.fail(&instants, &failures, example);
        }
        self.fail(rows, &failures, example)
    }

    /// Counts late rows, and returns them for `.late` if that stream is read.
    pub fn late(&self, rows: Batch, lateness_needed: Option<i64>) -> Outputs {
        let example = || example::row(self.node.row_fields(), &rows.columns, 0);
        self.meter.set_aside(SetAside::Late, rows.len(), lateness_needed, example);
        let late = self.node.late.filter(|late| self.is_read(*late));
        Vec::from_iter(
            late.map(|late| (late, rows.with(Hidden::Input, None).with(Hidden::UpstreamWatermark, None))),
        )
    }

    pub fn complete(&self, items: &Batch, answer: Answer) -> Result<Outputs> {
        let mut outputs = Vec::new();
        for (number, emitted) in answer.outputs.into_iter().enumerate() {
            let (planned, declared) = (&self.node.outputs[number], &self.node.shape.outputs[number]);
            let count = emitted.causes.as_ref().map_or(items.len(), Vec::len);
            self.meter.add_rows_out(number, count);
            if count > 0 && self.is_read(planned.stream) {
                let keeps_time = if self.takes_windows { !self.sets_times } else { !declared.stands_alone };
                let batch = self.batch_of(items, emitted, planned, declared.windowed, keeps_time)?;
                outputs.push((planned.stream, batch));
            }
        }
        if let Some(first) = answer.failures.first() {
            outputs.extend(self.fail(items, &answer.failures, || self.describe(items, first.item as usize))?);
        }
        Ok(outputs)
    }

    /// Applies `on_error` to at least one failure. `first_item` describes the item of the first.
    fn fail(&self, items: &Batch, failures: &[Failure], first_item: impl Fn() -> String) -> Result<Outputs> {
        let (errors, example) = (&self.node.errors, || format!("{}\n{}", failures[0].message, first_item()));
        if self.node.on_error == OnError::Fail {
            let (node, plugin) = (self.node.name.clone(), self.node.plugin.description().name.clone());
            return Err(Error::Item { node, plugin, reason: example() }.into());
        }
        self.meter.set_aside(SetAside::Failed, failures.len(), None, example);
        if let Some(dead_letters) = &self.dead_letters {
            let (failed, reasons) = failures.iter().map(|it| (it.item, it.message.clone())).unzip();
            dead_letters.keep(items.take(failed)?, reasons)?;
        }
        if !self.is_read(errors.stream) {
            return Ok(Vec::new());
        }
        let reasons = StringArray::from_iter_values(failures.iter().map(|failure| &failure.message));
        let table = EmittedTable { times: Vec::new(), columns: vec![Arc::new(reasons)], ends: Vec::new() };
        let causes = Some(failures.iter().map(|failure| failure.item).collect());
        let emitted = Emitted { causes, fired: Vec::new(), tables: vec![table] };
        Ok(vec![(errors.stream, self.batch_of(items, emitted, errors, false, false)?)])
    }

    fn describe(&self, items: &Batch, item: usize) -> String {
        if !self.takes_windows {
            return example::row(self.node.row_fields(), &items.columns, item);
        }
        let key = example::key(&self.node.setup.key, items.keys().get(item));
        format!("the window from {} {key}", timestamp(nested::bound(items, START)[item]))
    }

    fn batch_of(
        &self,
        items: &Batch,
        emitted: Emitted,
        planned: &OutputPlan,
        windowed: bool,
        keeps_time: bool,
    ) -> Result<Batch> {
        let Emitted { causes, fired, mut tables } = emitted;
        let mut caused = self.carried_from(items, causes, planned, windowed)?;
        // A watermark from upstream holds only while rows keep their times.
        if !keeps_time || self.node.inputs.len() > 1 && self.node.window.is_none() {
            caused = caused.with(Hidden::UpstreamWatermark, None);
        }
        if !fired.is_empty() {
            caused = repositioned(caused, &fired);
        }
        if windowed {
            let instants = || vec![nested::bounds_column(caused.times().to_vec()); 2];
            let bounds = if self.takes_windows { caused.columns.to_vec() } else { instants() };
            let nested = tables.into_iter().map(|table| nested::nest(table, caused.times()));
            return Ok(
                caused.with_columns(bounds.into_iter().map(Ok).chain(nested).collect::<Result<Vec<_>>>()?)
            );
        }
        let table = tables.swap_remove(0);
        if !table.times.is_empty() && self.sets_times {
            let times = own_or_inherited(table.times, caused.times().iter().copied());
            caused = caused.with(Hidden::Time, batch::times(times));
        }
        let has_key = planned.columns.iter().any(|column| matches!(column, Provenance::Key(_)));
        let keys = if has_key {
            key::decode(caused.keys(), caused.len(), &self.node.setup.key)?
        } else {
            Vec::new()
        };
        let mut carried = caused.columns.each().iter().cloned();
        let columns = planned.columns.iter().filter_map(|column| match column {
            Provenance::Computed(at) => table.columns.get(*at).cloned().map(Column::from),
            Provenance::Key(at) => keys.get(*at).cloned().map(Column::from),
            Provenance::Carried(_) | Provenance::WindowStart | Provenance::WindowEnd => carried.next(),
        });
        Ok(caused.with_columns(columns))
    }

    /// Returns the item that caused each result, with only the columns that the output carries, in the output's order.
    fn carried_from(
        &self,
        items: &Batch,
        causes: Option<Vec<u32>>,
        planned: &OutputPlan,
        windowed: bool,
    ) -> Result<Batch> {
        let bounds = [Provenance::WindowStart, Provenance::WindowEnd];
        let bounds = bounds.iter().filter(|_| windowed && self.takes_windows);
        let indices = planned.columns.iter().chain(bounds).filter_map(|column| match column {
            Provenance::Carried(index) => Some(*index),
            Provenance::WindowStart => Some(START),
            Provenance::WindowEnd => Some(END),
            Provenance::Computed(_) | Provenance::Key(_) => None,
        });
        let columns = indices.map(|index| items.columns.each()[index].clone());
        let carried = items.with_columns(columns).with(Hidden::Input, None);
        match causes {
            Some(causes) if causes.is_sorted_by(|a, b| a < b) => Ok(carried.select(causes)),
            Some(causes) => carried.take(causes),
            None => Ok(carried),
        }
    }
}

/// Moves the rows that a timer caused to the time at which the timer was due.
fn repositioned(rows: Batch, fired: &[i64]) -> Batch {
    let [mut times, mut stream_times, mut arrivals] =
        [rows.times(), rows.stream_times(), rows.arrivals()].map(<[i64]>::to_vec);
    let (mut sequences, mut ties) = (rows.sequences().to_vec(), rows.ties().to_vec());
    for (row, due) in fired.iter().enumerate().filter(|(_, due)| **due != NO_TIME) {
        let position = Position::after(*due);
        (times[row], arrivals[row]) = (*due, *due);
        (stream_times[row], sequences[row], ties[row]) = (position.now, position.sequence, TIE_OF_CLOCK);
    }
    let rows = rows.with(Hidden::Time, batch::times(times)).with(Hidden::Arrival, batch::times(arrivals));
    let rows = rows.with(Hidden::StreamTime, batch::times(stream_times));
    rows.with(Hidden::Sequence, batch::counters(sequences)).with(Hidden::Tie, batch::counters(ties))
}
