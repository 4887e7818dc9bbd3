//! Panes of rows. Each row is kept once, however many windows it is in, with only the fields that the plugin reads.
//!
//! A row is encoded as its length, the index of its table, its time, and then its cells.

use std::mem::take;

use arrow_array::ArrayRef;
use contextor_model::plan::NodePlan;
use contextor_model::plugin::{Answer, Call, CallTable, Layout};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use smallvec::SmallVec;

use super::{Handles, Row};
use crate::data::{Batch, Decoder, Encoder, split_off};
use crate::error::{Error, Result};
use crate::operator::{Items, PluginRequest, PluginRunner, START, bound};
use crate::runtime::RunOptions;
use crate::storage::{Extent, Spill};
use crate::window::closed::KNOWN_END;

const BYTES_PER_CALL: usize = 2 << 20;
/// The bytes of an encoded row that do not reach the plugin.
const OVERHEAD_BYTES: usize = 6;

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
}

/// One table of the next call.
struct QueuedTable {
    times: Vec<i64>,
    columns: Vec<Decoder>,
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
    /// For each table, the encoders of the batch that is being assigned.
    encoders: Vec<Vec<Encoder>>,
    bytes_in_memory: usize,
    spill: Spill,
    tables: Vec<QueuedTable>,
    /// The panes of the next call, as indices among all panes ever queued.
    queued: std::ops::Range<u64>,
    queued_bytes: usize,
    scratch: Vec<u8>,
}

impl RowStore {
    pub fn new(node: &NodePlan, sorts_by_time: bool, options: RunOptions) -> Self {
        let tables = node.shape.reads.iter().zip(&node.setup.inputs).map(|(reads, input)| QueuedTable {
            times: Vec::new(),
            columns: reads.iter().map(|read| Decoder::new(input.fields[*read].kind)).collect(),
            pane_starts: Vec::new(),
            firsts: Vec::new(),
            ends: Vec::new(),
        });
        RowStore {
            node: node.name.clone(),
            sorts_by_time,
            options,
            handles: Handles::default(),
            panes: Vec::new(),
            encoders: Vec::new(),
            bytes_in_memory: 0,
            spill: Spill::default(),
            tables: tables.collect(),
            queued: 0..0,
            queued_bytes: 0,
            scratch: Vec::new(),
        }
    }

    pub fn begin(&mut self, node: &NodePlan, batch: &Batch) {
        self.encoders = node
            .columns_read()
            .map(|reads| reads.map(|read| Encoder::new(&batch.columns[read])).collect())
            .collect();
    }

    pub fn create(&mut self) -> u32 {
        let handle = self.handles.take();
        self.panes.resize_with(self.handles.issued as usize, Pane::default);
        handle
    }

    pub fn add(&mut self, handle: u32, Row { row, input, time, .. }: Row) {
        let pane = &mut self.panes[handle as usize];
        if !matches!(pane.blocks.last(), Some(RowBlock::Memory(_))) {
            pane.blocks.push(RowBlock::Memory(Vec::new()));
        }
        let Some(RowBlock::Memory(bytes)) = pane.blocks.last_mut() else { return };
        let (start, capacity) = (bytes.len(), bytes.capacity());
        let table = input.min(self.tables.len() - 1);
        bytes.extend_from_slice(&[0; 4]);
        bytes.extend_from_slice(&(table as u16).to_le_bytes());
        bytes.extend_from_slice(&time.to_le_bytes());
        self.encoders[table].iter().for_each(|encoder| encoder.write(row, bytes));
        let length = bytes.len() - start;
        bytes[start..start + 4].copy_from_slice(&(length as u32 - 4).to_le_bytes());
        self.bytes_in_memory += bytes.capacity() - capacity;
        (pane.bytes, pane.queued_as) = (pane.bytes + length - OVERHEAD_BYTES, None);
    }

    pub fn append(&mut self, handle: u32, later: u32) {
        let later = take(&mut self.panes[later as usize]);
        let pane = &mut self.panes[handle as usize];
        pane.blocks.extend(later.blocks);
        (pane.bytes, pane.queued_as) = (pane.bytes + later.bytes, None);
    }

    pub fn release(&mut self, handle: u32) {
        for block in take(&mut self.panes[handle as usize]).blocks {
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
        let pane = Pane { blocks: saved.blocks.clone(), bytes: saved.bytes, queued_as: None };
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

    /// Adds a window to the next call. Panes that it shares with the window before it are sent only once.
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
            self.enqueue_pane(handle).map_err(|cause| Error::Spill { node: self.node.clone(), cause })?;
        }
        for table in &mut self.tables {
            table.firsts.push(table.pane_starts[(first - self.queued.start) as usize]);
            table.ends.push(table.times.len() as u32);
        }
        Ok(())
    }

    fn enqueue_pane(&mut self, handle: u32) -> std::io::Result<()> {
        let pane = &mut self.panes[handle as usize];
        pane.queued_as = Some(self.queued.end);
        self.queued.end += 1;
        self.queued_bytes += pane.bytes;
        self.tables.iter_mut().for_each(|table| table.pane_starts.push(table.times.len() as u32));
        self.scratch.clear();
        for block in &pane.blocks {
            match block {
                RowBlock::Memory(bytes) => self.scratch.extend_from_slice(bytes),
                RowBlock::Disk(extent) => extent.read_onto(&mut self.scratch)?,
            }
        }
        let mut decode = |(table, time, mut cells): (u16, i64, &[u8])| {
            let table = &mut self.tables[usize::from(table)];
            table.times.push(time);
            table.columns.iter_mut().for_each(|column| column.read(&mut cells));
        };
        if self.sorts_by_time && !rows_in(&self.scratch).is_sorted_by_key(|(_, time, _)| time) {
            let mut rows: Vec<_> = rows_in(&self.scratch).collect();
            rows.sort_by_key(|(_, time, _)| *time);
            rows.into_iter().for_each(decode);
        } else {
            rows_in(&self.scratch).for_each(&mut decode);
        }
        self.scratch.clear();
        self.scratch.shrink_to(BYTES_PER_CALL);
        Ok(())
    }

    pub fn call(&mut self, runner: &mut PluginRunner, windows: &Batch) -> Result<Option<Answer>> {
        self.spill_if_full()?;
        if windows.len() == 0 {
            return Ok(None);
        }
        (self.queued.start, self.queued_bytes) = (self.queued.end, 0);
        let mut queued = Vec::new();
        for table in &mut self.tables {
            let columns: Vec<ArrayRef> =
                table.columns.iter_mut().map(Decoder::finish).collect::<Result<_>>()?;
            table.pane_starts.clear();
            queued.push((take(&mut table.times), columns, take(&mut table.firsts), take(&mut table.ends)));
        }
        let tables = queued
            .iter()
            .map(|(times, columns, ..)| CallTable { times, columns: columns.iter().collect() })
            .collect();
        let ranges = queued.iter().map(|(.., firsts, ends)| (&firsts[..], &ends[..])).collect();
        let layout =
            Layout::Windows { starts: bound(windows, START), ends: bound(windows, KNOWN_END), ranges };
        let call = Call { slots: &runner.slots_of(windows), tables, layout };
        runner.call(PluginRequest::Execute(Items::of(&call)), windows).map(Some)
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

/// Returns each encoded row's table, time and cells.
fn rows_in(mut bytes: &[u8]) -> impl Iterator<Item = (u16, i64, &[u8])> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(split_off(&mut bytes)?);
        let mut row = bytes.split_off(..length as usize)?;
        Some((u16::from_le_bytes(split_off(&mut row)?), i64::from_le_bytes(split_off(&mut row)?), row))
    })
}
