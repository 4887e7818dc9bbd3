//! The contents of an edge's buffer, and which rows each overflow strategy drops. Signals are never dropped.

use std::collections::VecDeque;

use contextor_model::edge::Overflow;

use crate::channel::{Message, Signal};
use crate::data::{Batch, Position, position_at};
use crate::error::{Error, Result};
use crate::storage::{Extent, Spill};

enum QueuedRows {
    Memory(Box<Batch>),
    Disk { extent: Extent, count: usize, first: Position },
}

struct QueuedSignal {
    rows_before: usize,
    frontier: Position,
    signal: Signal,
}

pub struct Queue {
    rows: VecDeque<QueuedRows>,
    signals: VecDeque<QueuedSignal>,
    /// The number of rows, in memory and on disk together.
    count: usize,
    pub in_memory: usize,
    /// The bytes that are yet to be read back.
    pub bytes_on_disk: u64,
    max_on_disk: u64,
    spill: Spill,
    /// The frontier after all the queued rows. `taken_frontier` is the one that the reader got last.
    pub frontier: Position,
    taken_frontier: Option<Position>,
}

impl Queue {
    pub fn new(spill_bytes: u64) -> Self {
        // The oldest file keeps its full size while it is read, so room for one file is reserved.
        let file_bytes = spill_bytes / 8;
        Queue {
            rows: VecDeque::new(),
            signals: VecDeque::new(),
            count: 0,
            in_memory: 0,
            bytes_on_disk: 0,
            max_on_disk: spill_bytes - file_bytes,
            spill: Spill::in_files_of(file_bytes),
            frontier: Position::START,
            taken_frontier: None,
        }
    }

    pub fn has_room_on_disk(&self) -> bool {
        self.bytes_on_disk < self.max_on_disk
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.signals.is_empty()
    }

    pub fn push(&mut self, rows: Batch) {
        (self.count, self.in_memory) = (self.count + rows.len(), self.in_memory + rows.len());
        self.rows.push_back(QueuedRows::Memory(rows.into()));
    }

    pub fn push_to_disk(&mut self, rows: &Batch) -> std::io::Result<()> {
        let bytes = rows.encode().map_err(std::io::Error::other)?;
        let extent = self.spill.write_one(&bytes)?;
        (self.count, self.bytes_on_disk) = (self.count + rows.len(), self.bytes_on_disk + bytes.len() as u64);
        self.rows.push_back(QueuedRows::Disk { extent, count: rows.len(), first: position_at(rows, 0) });
        Ok(())
    }

    pub fn advance(&mut self, frontier: Position, signal: Option<Signal>) {
        self.frontier = frontier;
        self.signals.extend(signal.map(|signal| QueuedSignal { rows_before: self.count, frontier, signal }));
    }

    /// Drops rows until at most `size` remain, as if they had come one by one. Returns the dropped rows, unordered.
    pub fn shed(&mut self, size: usize, overflow: Overflow) -> Vec<Batch> {
        let excess = self.count.saturating_sub(size);
        match overflow {
            _ if excess == 0 => Vec::new(),
            Overflow::DropHead => self.remove_oldest(excess),
            Overflow::DropBuffer => self.remove_oldest((self.count - 1) / size * size),
            Overflow::DropNew => self.remove_newest(excess),
            Overflow::DropTail => {
                let (newest, dropped) = (self.remove_newest(1), self.remove_newest(excess));
                newest.into_iter().for_each(|row| self.push(row));
                dropped
            }
            Overflow::Block | Overflow::Spill => Vec::new(),
        }
    }

    /// Removes at most `max` rows, and stops at the first batch that is on disk.
    fn remove_oldest(&mut self, max: usize) -> Vec<Batch> {
        let (mut removed, mut left) = (Vec::new(), max);
        while let (1.., Some(QueuedRows::Memory(oldest))) = (left, self.rows.front_mut()) {
            let leading = oldest.first(left);
            match oldest.after(left) {
                Some(rest) => **oldest = rest,
                None => _ = self.rows.pop_front(),
            }
            left -= leading.len();
            removed.push(leading);
        }
        (self.count, self.in_memory) = (self.count - (max - left), self.in_memory - (max - left));
        self.signals
            .iter_mut()
            .for_each(|queued| queued.rows_before = queued.rows_before.saturating_sub(max - left));
        removed
    }

    fn remove_newest(&mut self, count: usize) -> Vec<Batch> {
        let (mut removed, rest) = (Vec::new(), self.count - count);
        while self.count > rest
            && let Some(QueuedRows::Memory(youngest)) = self.rows.pop_back()
        {
            (self.count, self.in_memory) = (self.count - youngest.len(), self.in_memory - youngest.len());
            let kept = rest.saturating_sub(self.count);
            removed.extend(youngest.after(kept));
            if kept > 0 {
                self.push(youngest.first(kept));
            }
        }
        self.signals.iter_mut().for_each(|queued| queued.rows_before = queued.rows_before.min(rest));
        removed
    }

    /// Returns the rows up to the next signal. None if there is no row or signal, and the frontier has not moved.
    pub fn take(&mut self, max_rows: usize) -> Result<Option<Message>> {
        self.load_oldest()?;
        let wanted = self.signals.front().map_or(max_rows, |queued| queued.rows_before.min(max_rows));
        let rows = Batch::concat(self.remove_oldest(wanted))?;
        let (frontier, signal) =
            match (self.signals.pop_front_if(|queued| queued.rows_before == 0), self.rows.front()) {
                (Some(queued), _) => (queued.frontier, Some(queued.signal)),
                (None, Some(QueuedRows::Memory(next))) => (position_at(next, 0), None),
                (None, Some(QueuedRows::Disk { first, .. })) => (*first, None),
                (None, None) => (self.frontier, None),
            };
        let has_moved = self.taken_frontier.replace(frontier) != Some(frontier);
        Ok((rows.is_some() || signal.is_some() || has_moved).then_some(Message { rows, frontier, signal }))
    }

    fn load_oldest(&mut self) -> Result {
        if let Some(QueuedRows::Disk { extent, count, .. }) = self.rows.front() {
            let mut bytes = Vec::new();
            extent.read_onto(&mut bytes).map_err(Error::Buffer)?;
            let rows = Batch::decode(&bytes)
                .ok_or_else(|| Error::Buffer(std::io::Error::other("it was changed")))?;
            (self.in_memory, self.bytes_on_disk) =
                (self.in_memory + count, self.bytes_on_disk - bytes.len() as u64);
            self.rows[0] = QueuedRows::Memory(rows.into());
        }
        Ok(())
    }
}
