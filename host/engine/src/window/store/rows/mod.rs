//! Panes of rows. Each row is kept once, however many windows it is in, with only the fields that the plugin reads.

mod encoding;
mod sliding;

use std::mem::take;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::{Answer, Operation, Steps};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use smallvec::SmallVec;

use self::encoding::{OVERHEAD_BYTES, RowDecoder, RowEncoder};
pub use self::sliding::SentPanes;
use self::sliding::SlidingSteps;
use super::{Handles, Row};
use crate::data::{Batch, Encoder};
use crate::error::{Error, Result};
use crate::operator::{FinishedWindows, Items, PluginRequest, PluginRunner};
use crate::runtime::RunOptions;
use crate::storage::{Extent, Spill};
use crate::window::closed::{bounds_for_plugin, finished_windows};

const BYTES_PER_CALL: usize = 2 << 20;
/// A pane's first block grows by doubling up to this size. Then the pane gets further blocks, and no row is moved again.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Clone)]
enum RowBlock {
    Memory(Vec<u8>),
    Disk(Extent),
}

/// Spilled blocks stay on disk, and are read one at a time as the checkpoint is written.
#[derive(Serialize, Deserialize)]
pub struct PaneSnapshot {
    blocks: SmallVec<[RowBlock; 1]>,
    bytes: usize,
}

impl Serialize for RowBlock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut read = Vec::new();
        serializer.serialize_bytes(match self {
            RowBlock::Memory(bytes) => bytes,
            RowBlock::Disk(extent) => {
                extent.read_onto(&mut read).map(|()| &read).map_err(ser::Error::custom)?
            }
        })
    }
}

impl<'de> Deserialize<'de> for RowBlock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| RowBlock::Memory(bytes.into()))
    }
}

#[derive(Default)]
struct Pane {
    blocks: SmallVec<[RowBlock; 1]>,
    /// About how much memory the pane takes in the plugin.
    bytes: usize,
    /// The pane's index among all panes ever queued. None if the pane has changed since it was queued.
    queued_as: Option<u64>,
    /// How many rows the pane had when it entered a sliding window.
    sent_rows: u32,
}

/// The panes and windows in one table of the next call.
#[derive(Default)]
struct QueuedTable {
    /// The index of each queued pane's first row.
    pane_starts: Vec<u32>,
    /// The index of each window's first row. `ends` has the index after its last row.
    firsts: Vec<u32>,
    ends: Vec<u32>,
}

pub struct RowStore {
    node: String,
    sorts_by_time: bool,
    options: RunOptions,
    handles: Handles,
    panes: Vec<Pane>,
    /// Has the batch that is being assigned.
    encoder: RowEncoder,
    bytes_in_memory: usize,
    /// The sum of all panes' `bytes`.
    bytes: usize,
    /// None if windows are sent whole.
    sliding: Option<SlidingSteps>,
    spill: Spill,
    decoder: RowDecoder,
    tables: Vec<QueuedTable>,
    /// The panes of the next call, as indices among all panes ever queued.
    queued: std::ops::Range<u64>,
    queued_bytes: usize,
}

impl RowStore {
    pub fn new(node: &NodePlan, sorts_by_time: bool, options: RunOptions) -> Self {
        let tables = node.shape.reads.iter().zip(&node.setup.inputs);
        let kinds = tables.map(|(reads, input)| reads.iter().map(|read| input.fields[*read].kind));
        let decoder = RowDecoder::new(kinds);
        RowStore {
            node: node.name.clone(),
            sorts_by_time,
            options,
            handles: Handles::default(),
            panes: Vec::new(),
            encoder: RowEncoder::default(),
            bytes_in_memory: 0,
            bytes: 0,
            sliding: SlidingSteps::of(node, options),
            spill: Spill::default(),
            tables: decoder.rows().map(|_| QueuedTable::default()).collect(),
            decoder,
            queued: 0..0,
            queued_bytes: 0,
        }
    }

    pub fn begin(&mut self, node: &NodePlan, batch: &Batch) {
        let encoders =
            node.columns_read().map(|reads| reads.map(|read| Encoder::new(&batch.columns[read])).collect());
        self.encoder.begin(encoders.collect(), batch.inputs(), batch.len());
    }

    pub fn create(&mut self) -> u32 {
        let handle = self.handles.take();
        self.panes.resize_with(self.handles.issued as usize, Pane::default);
        handle
    }

    pub fn add(&mut self, handle: u32, Row { row, time, .. }: Row) {
        let pane = &mut self.panes[handle as usize];
        let length = self.encoder.length_of(row);
        match pane.blocks.last() {
            Some(RowBlock::Memory(last)) if last.len() + length <= BLOCK_BYTES => {}
            Some(RowBlock::Memory(_)) => {
                let block = Vec::with_capacity(BLOCK_BYTES.max(length));
                self.bytes_in_memory += block.capacity();
                pane.blocks.push(RowBlock::Memory(block));
            }
            _ => pane.blocks.push(RowBlock::Memory(Vec::new())),
        }
        let Some(RowBlock::Memory(bytes)) = pane.blocks.last_mut() else { return };
        let capacity = bytes.capacity();
        self.encoder.append(row, time, bytes);
        self.bytes_in_memory += bytes.capacity() - capacity;
        self.bytes += length - OVERHEAD_BYTES;
        (pane.bytes, pane.queued_as) = (pane.bytes + length - OVERHEAD_BYTES, None);
    }

    pub fn append(&mut self, handle: u32, later: u32) {
        let later = take(&mut self.panes[later as usize]);
        let pane = &mut self.panes[handle as usize];
        pane.blocks.extend(later.blocks);
        (pane.bytes, pane.queued_as) = (pane.bytes + later.bytes, None);
    }

    pub fn release(&mut self, handle: u32) {
        let pane = take(&mut self.panes[handle as usize]);
        self.bytes -= pane.bytes;
        for block in pane.blocks {
            if let RowBlock::Memory(bytes) = block {
                self.bytes_in_memory -= bytes.capacity();
            }
        }
        self.handles.free.push(handle);
    }

    pub fn export(&self, handle: u32) -> PaneSnapshot {
        let Pane { blocks, bytes, .. } = &self.panes[handle as usize];
        PaneSnapshot { blocks: blocks.clone(), bytes: *bytes }
    }

    pub fn import(&mut self, handle: u32, saved: &PaneSnapshot) {
        let pane = Pane { blocks: saved.blocks.clone(), bytes: saved.bytes, ..Pane::default() };
        self.bytes += pane.bytes;
        self.sliding.take_if(|sliding| self.bytes > sliding.max_bytes);
        for block in &pane.blocks {
            if let RowBlock::Memory(bytes) = block {
                self.bytes_in_memory += bytes.capacity();
            }
        }
        self.panes[handle as usize] = pane;
    }

    pub fn is_call_full(&self) -> bool {
        self.queued_bytes >= BYTES_PER_CALL.min(self.options.plugin_memory / 16)
    }

    pub fn pane_count(&self) -> usize {
        self.panes.len()
    }

    pub fn slides(&self) -> bool {
        self.sliding.is_some()
    }

    /// Adds a window to the next call: the panes that were `sent`, and those that are `entering` after them.
    pub fn slide(&mut self, sent: &mut SentPanes, entering: impl Iterator<Item = u32>) -> Result {
        for handle in entering {
            let first = self.decoder.rows().sum();
            self.decode_pane(handle)?;
            let end = self.decoder.rows().sum();
            self.panes[handle as usize].sent_rows = end - first;
            self.sliding.iter_mut().for_each(|sliding| sliding.append(sent, first..end));
        }
        self.sliding.iter_mut().for_each(|sliding| sliding.report(sent));
        Ok(())
    }

    /// Takes the oldest or the newest of the panes that were `sent` out of the plugin's window.
    pub fn retract(&mut self, operation: Operation, sent: &mut SentPanes, handle: u32) {
        match &mut self.sliding {
            Some(sliding) => sliding.retract(operation, sent, self.panes[handle as usize].sent_rows),
            None => *sent = SentPanes::default(),
        }
    }

    /// Adds a whole window to the next call. Panes that it shares with the window before it are sent only once.
    pub fn enqueue(&mut self, handles: impl Iterator<Item = u32> + Clone) -> Result {
        let panes = || handles.clone().map(|handle| &self.panes[handle as usize]);
        let bytes: usize = panes().map(|pane| pane.bytes).sum();
        // The plugin needs room to work, too.
        if bytes > self.options.plugin_memory / 2 {
            let (megabytes, memory_megabytes) = (bytes.div_ceil(1 << 20), self.options.plugin_memory >> 20);
            return Err(Error::WindowTooLarge { node: self.node.clone(), megabytes, memory_megabytes }.into());
        }
        let continues_from = |first: &u64| {
            let mut panes = panes();
            self.queued.contains(first)
                && (*first..self.queued.end)
                    .all(|index| panes.next().is_some_and(|pane| pane.queued_as == Some(index)))
        };
        let first =
            panes().next().and_then(|pane| pane.queued_as).filter(continues_from).unwrap_or(self.queued.end);
        for handle in handles.skip((self.queued.end - first) as usize) {
            self.panes[handle as usize].queued_as = Some(self.queued.end);
            self.queued.end += 1;
            self.tables
                .iter_mut()
                .zip(self.decoder.rows())
                .for_each(|(table, rows)| table.pane_starts.push(rows));
            self.decode_pane(handle)?;
        }
        for (table, rows) in self.tables.iter_mut().zip(self.decoder.rows()) {
            table.firsts.push(table.pane_starts[(first - self.queued.start) as usize]);
            table.ends.push(rows);
        }
        Ok(())
    }

    fn decode_pane(&mut self, handle: u32) -> Result {
        let pane = &self.panes[handle as usize];
        self.queued_bytes += pane.bytes;
        let decoded = self.decoder.add_pane(self.sorts_by_time, |read| {
            for block in &pane.blocks {
                match block {
                    RowBlock::Memory(bytes) => read.extend_from_slice(bytes),
                    RowBlock::Disk(extent) => extent.read_onto(read)?,
                }
            }
            Ok(())
        });
        decoded.map_err(|cause| Error::Spill { node: self.node.clone(), cause }.into())
    }

    pub fn call(&mut self, runner: &mut PluginRunner, windows: &Batch) -> Result<Option<Answer>> {
        self.spill_if_full()?;
        let request = match &mut self.sliding {
            _ if windows.len() == 0 => None,
            Some(sliding) => {
                let steps = sliding.take();
                Some(self.fold_request(steps, finished_windows(runner, windows))?)
            }
            None => Some(self.whole_windows(runner, windows)?),
        };
        (self.queued.start, self.queued_bytes) = (self.queued.end, 0);
        let answer = request.map(|request| runner.call(request, windows)).transpose()?;
        // A window that lacks a row would fail for as long as its key goes on.
        let must_end = |sliding: &mut SlidingSteps| {
            self.bytes > sliding.max_bytes
                || runner.instance.state_bytes() > self.options.plugin_memory / 4
                || runner.instance.has_poisoned_partials()
        };
        if let Some(sliding) = self.sliding.take_if(must_end) {
            runner
                .instance
                .call(self.fold_request(sliding.into_drops(), FinishedWindows::default())?, &|_| 0)?;
        }
        Ok(answer)
    }

    fn fold_request(&mut self, steps: Steps, windows: FinishedWindows) -> Result<PluginRequest> {
        let (times, columns) = self.decoder.finish()?.swap_remove(0);
        let rows = Items::of_rows(vec![0; times.len()].into(), times.into(), [columns].into_iter(), None);
        Ok(PluginRequest::Fold(rows, steps, windows))
    }

    fn whole_windows(&mut self, runner: &PluginRunner, windows: &Batch) -> Result<PluginRequest> {
        let tables = self.decoder.finish()?.into_iter().map(|(times, columns)| (times.into(), columns));
        let ranges = self.tables.iter_mut().map(take).map(|table| (table.firsts, table.ends)).collect();
        let items = Items::of_windows(runner.slots_of(windows), tables, bounds_for_plugin(windows), ranges);
        Ok(PluginRequest::Execute(items))
    }

    fn spill_if_full(&mut self) -> Result {
        if self.bytes_in_memory > self.options.window_memory {
            self.spill_all().map_err(|cause| Error::Spill { node: self.node.clone(), cause })?;
        }
        Ok(())
    }

    fn spill_all(&mut self) -> std::io::Result<()> {
        self.bytes_in_memory = 0;
        self.spill.write(|write| {
            for block in self.panes.iter_mut().flat_map(|pane| &mut pane.blocks) {
                if let RowBlock::Memory(bytes) = block {
                    *block = RowBlock::Disk(write(bytes)?);
                }
            }
            Ok(())
        })
    }
}
