//! Broadcasts: `grouping: all` into a node that keeps state.
//!
//! That state belongs to a key and not to a task, so a broadcast row goes to every key. A new key first gets the last
//! row of each broadcast input. The result then does not depend on the number of tasks.

use std::collections::BTreeSet;

use crate::channel::Message;
use crate::checkpoint::Coverage;
use crate::data::{Batch, Hidden, Key, key, position_at};
use crate::error::Result;

pub struct Broadcaster {
    /// Whether each input is broadcast.
    pub inputs: Vec<bool>,
    pub keys: BTreeSet<Key>,
    /// The keys that are new since the last checkpoint. None if the next snapshot must list all keys.
    pub new_keys: Option<Vec<Key>>,
    /// The last row of each broadcast input that has had one.
    pub last: Vec<Batch>,
}

impl Broadcaster {
    /// Returns the keys for a snapshot.
    pub fn take_keys(&mut self, needs_all: bool) -> (Vec<Key>, Coverage) {
        match self.new_keys.replace(Vec::new()).filter(|_| !needs_all) {
            Some(new_keys) => (new_keys, Coverage::Changed),
            None => (self.keys.iter().cloned().collect(), Coverage::All),
        }
    }

    /// Expands the leading rows, to about `max_rows` or by at least one broadcast row. The other rows go to `rest`.
    pub fn expand_some(
        &mut self,
        Message { rows, frontier, signal }: Message,
        max_rows: usize,
        rest: &mut Option<Message>,
    ) -> Result<Message> {
        let Some(rows) = rows else { return Ok(Message { rows, frontier, signal }) };
        let (inputs, mut made) = (rows.inputs(), 0);
        let fits = |row: &usize| {
            // Each earlier row may have added a key.
            let copies = if self.inputs[inputs[*row] as usize] { self.keys.len() + row } else { 1 };
            made += copies;
            made - copies < max_rows
        };
        let taken = (0..rows.len()).take_while(fits).count();
        let leading = self.expand(rows.first(taken))?;
        Ok(match rows.after(taken) {
            None => Message { rows: leading, frontier, signal },
            Some(later) => {
                let before_later = position_at(&later, 0);
                *rest = Some(Message { rows: Some(later), frontier, signal });
                Message { rows: leading, frontier: before_later, signal: None }
            }
        })
    }

    fn expand(&mut self, rows: Batch) -> Result<Option<Batch>> {
        let (keys, inputs, earlier) = (rows.keys(), rows.inputs(), self.last.len());
        if (0..rows.len()).all(|row| !self.inputs[inputs[row] as usize] && self.keys.contains(keys.get(row)))
        {
            return Ok(Some(rows));
        }
        let Some(all) = Batch::concat([&self.last[..], std::slice::from_ref(&rows)].concat())? else {
            return Ok(None);
        };
        // For each output row: the row of `all` that it copies, the row whose position it takes, and its key.
        let mut made: Vec<(u32, u32, Key)> = Vec::new();
        let mut last: Vec<u32> = (0..earlier as u32).collect();
        for row in earlier as u32..all.len() as u32 {
            let (input, key) = (all.inputs()[row as usize], Key::from_slice(all.keys().get(row as usize)));
            if self.inputs[input as usize] {
                last.retain(|other| all.inputs()[*other as usize] != input);
                last.push(row);
                last.sort_by_key(|row| all.inputs()[*row as usize]);
                made.extend(self.keys.iter().map(|key| (row, row, key.clone())));
                continue;
            }
            if self.keys.insert(key.clone()) {
                self.new_keys.iter_mut().for_each(|new_keys| new_keys.push(key.clone()));
                made.extend(last.iter().map(|shared| (*shared, row, key.clone())));
            }
            made.push((row, row, key));
        }
        self.last = last.into_iter().map(|row| all.take(vec![row])).collect::<Result<_>>()?;
        if made.is_empty() {
            return Ok(None);
        }
        let copies = all.take(made.iter().map(|(copied, ..)| *copied).collect())?;
        let replaced = all.take(made.iter().map(|(_, replaced_row, _)| *replaced_row).collect())?;
        let placed = [Hidden::StreamTime, Hidden::Sequence, Hidden::Arrival]
            .into_iter()
            .fold(copies, |copies, hidden| copies.with(hidden, replaced.hidden(hidden).cloned()));
        Ok(Some(placed.with(Hidden::Key, key::column_of(made.iter().map(|(.., key)| &key[..])))))
    }
}
