//! What an edge's buffer holds, and which rows each strategy gives up. Signals are never among them.

use std::collections::VecDeque;

use contextor_model::edge::Overflow;

use crate::channel::{Message, Signal};
use crate::data::batch::Batch;
use crate::data::order::{Stamp, stamp_of};
use crate::error::{Error, Flow};
use crate::storage::spill::{Extent, Spill};

enum Rows {
    Memory(Batch),
    Disk { extent: Extent, count: usize, first: Stamp },
}

struct Mark {
    rows_before: usize,
    through: Stamp,
    signal: Signal,
}

pub struct Queue {
    rows: VecDeque<Rows>,
    marks: VecDeque<Mark>,
    /// Of all the rows, and of those in memory.
    count: usize,
    pub in_memory: usize,
    /// That are still to be read.
    pub bytes_on_disk: u64,
    most_on_disk: u64,
    spill: Spill,
    /// After all that it holds, and after what was taken last.
    pub through: Stamp,
    taken_through: Option<Stamp>,
}

impl Queue {
    pub fn new(spill_bytes: u64) -> Self {
        // The oldest file stays whole while it is read, so room for one is set apart.
        let file_bytes = spill_bytes / 8;
        Queue {
            rows: VecDeque::new(),
            marks: VecDeque::new(),
            count: 0,
            in_memory: 0,
            bytes_on_disk: 0,
            most_on_disk: spill_bytes - file_bytes,
            spill: Spill::in_files_of(file_bytes),
            through: Stamp::START,
            taken_through: None,
        }
    }

    pub fn has_room_on_disk(&self) -> bool {
        self.bytes_on_disk < self.most_on_disk
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.marks.is_empty()
    }

    pub fn push(&mut self, rows: Batch) {
        (self.count, self.in_memory) = (self.count + rows.len(), self.in_memory + rows.len());
        self.rows.push_back(Rows::Memory(rows));
    }

    pub fn push_to_disk(&mut self, rows: &Batch) -> std::io::Result<()> {
        let (bytes, mut written) = (rows.encode().map_err(std::io::Error::other)?, None);
        self.spill.write(|write| write(&bytes).map(|extent| written = Some(extent)))?;
        (self.count, self.bytes_on_disk) = (self.count + rows.len(), self.bytes_on_disk + bytes.len() as u64);
        self.rows.extend(written.map(|extent| Rows::Disk {
            extent,
            count: rows.len(),
            first: stamp_of(rows, 0),
        }));
        Ok(())
    }

    pub fn mark(&mut self, through: Stamp, signal: Option<Signal>) {
        self.through = through;
        self.marks.extend(signal.map(|signal| Mark { rows_before: self.count, through, signal }));
    }

    /// As if the rows past `size` had come one by one. Returns those that it gave up, in no order.
    pub fn shed(&mut self, size: usize, overflow: Overflow) -> Vec<Batch> {
        let excess = self.count.saturating_sub(size);
        match overflow {
            _ if excess == 0 => Vec::new(),
            Overflow::DropHead => self.remove_oldest(excess),
            Overflow::DropBuffer => self.remove_oldest((self.count - 1) / size * size),
            Overflow::DropNew => self.remove_youngest(excess),
            Overflow::DropTail => {
                let (newest, dropped) = (self.remove_youngest(1), self.remove_youngest(excess));
                newest.into_iter().for_each(|row| self.push(row));
                dropped
            }
            Overflow::Block | Overflow::Spill => Vec::new(),
        }
    }

    /// At most so many, and none from disk.
    fn remove_oldest(&mut self, most: usize) -> Vec<Batch> {
        let (mut removed, mut left) = (Vec::new(), most);
        while let (1.., Some(Rows::Memory(oldest))) = (left, self.rows.front_mut()) {
            let leading = oldest.first(left);
            match oldest.after(left) {
                Some(rest) => *oldest = rest,
                None => _ = self.rows.pop_front(),
            }
            left -= leading.len();
            removed.push(leading);
        }
        (self.count, self.in_memory) = (self.count - (most - left), self.in_memory - (most - left));
        self.marks
            .iter_mut()
            .for_each(|mark| mark.rows_before = mark.rows_before.saturating_sub(most - left));
        removed
    }

    fn remove_youngest(&mut self, count: usize) -> Vec<Batch> {
        let (mut removed, rest) = (Vec::new(), self.count - count);
        while self.count > rest
            && let Some(Rows::Memory(youngest)) = self.rows.pop_back()
        {
            (self.count, self.in_memory) = (self.count - youngest.len(), self.in_memory - youngest.len());
            let kept = rest.saturating_sub(self.count);
            removed.extend(youngest.after(kept));
            if kept > 0 {
                self.push(youngest.first(kept));
            }
        }
        self.marks.iter_mut().for_each(|mark| mark.rows_before = mark.rows_before.min(rest));
        removed
    }

    /// Up to the next signal. None if there is no news at all.
    pub fn take(&mut self, most_rows: usize) -> Flow<Option<Message>> {
        self.load_oldest()?;
        let wanted = self.marks.front().map_or(most_rows, |mark| mark.rows_before.min(most_rows));
        let rows = Batch::concat(self.remove_oldest(wanted))?;
        let (through, signal) =
            match (self.marks.pop_front_if(|mark| mark.rows_before == 0), self.rows.front()) {
                (Some(mark), _) => (mark.through, Some(mark.signal)),
                (None, Some(Rows::Memory(next))) => (stamp_of(next, 0), None),
                (None, Some(Rows::Disk { first, .. })) => (*first, None),
                (None, None) => (self.through, None),
            };
        let has_moved = self.taken_through.replace(through) != Some(through);
        Ok((rows.is_some() || signal.is_some() || has_moved).then_some(Message { rows, through, signal }))
    }

    fn load_oldest(&mut self) -> Flow {
        if let Some(Rows::Disk { extent, count, .. }) = self.rows.front() {
            let mut bytes = Vec::new();
            extent.read_onto(&mut bytes).map_err(Error::Buffer)?;
            let rows = Batch::decode(&bytes)
                .ok_or_else(|| Error::Buffer(std::io::Error::other("it was changed")))?;
            (self.in_memory, self.bytes_on_disk) =
                (self.in_memory + count, self.bytes_on_disk - bytes.len() as u64);
            self.rows[0] = Rows::Memory(rows);
        }
        Ok(())
    }
}
