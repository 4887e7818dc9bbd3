//! A compacted topic with one partition, as a table that every host has whole. Of two writes, Kafka's later one holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use contextor_connectors::fabric::{Admin, Appender, Fabric, Keeping, Recall};
use contextor_model::connector::{Error, Link};

use crate::locked;

pub struct Board {
    fabric: Fabric,
    topic: String,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with its offset.
    entries: BTreeMap<String, (i64, Vec<u8>)>,
    /// None until it has been read to its end once.
    next_offset: Option<i64>,
    changed: BTreeSet<String>,
}

/// A connection to the board. Its calls block.
pub struct Visit<'a> {
    board: &'a Board,
    admin: Admin,
    appender: Appender,
}

impl Board {
    pub fn new(fabric: Fabric, topic: String) -> Self {
        Board { fabric, topic, table: Mutex::default() }
    }

    /// The table is up to date when it returns.
    pub fn visit(&self, recall: &Recall) -> Result<Visit<'_>, Error> {
        let mut admin = self.fabric.admin(Link::new("pool"), recall)?;
        admin.provide(&self.topic, 1, Keeping::LastOfEachKey)?;
        let mut visit = Visit { board: self, admin, appender: self.fabric.appender(recall)? };
        visit.catch_up().map(|()| visit)
    }

    pub fn has_been_read(&self) -> bool {
        locked(&self.table).next_offset.is_some()
    }

    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        locked(&self.table).entries.get(name).map(|(_, value)| value.clone())
    }

    /// The values whose names begin so, the newest last.
    pub fn under(&self, prefix: &str) -> Vec<Vec<u8>> {
        let table = locked(&self.table);
        let found = table.entries.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        found.map(|(_, entry)| entry.clone()).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// The names that were written since the last call.
    pub fn take_changes(&self) -> BTreeSet<String> {
        std::mem::take(&mut locked(&self.table).changed)
    }
}

impl Visit<'_> {
    pub fn catch_up(&mut self) -> Result<(), Error> {
        let (partition, known) = ((&*self.board.topic, 0), locked(&self.board.table).next_offset);
        let end = self.admin.end_of(partition)?;
        // Behind what was read, the topic has been made anew.
        let (start, mut news) = (known.filter(|known| *known <= end).unwrap_or(0), BTreeMap::new());
        let mut next = end;
        if start < end {
            self.admin.replay(partition, start, |offset, name, value| {
                next = next.max(offset + 1);
                news.insert(String::from_utf8_lossy(name).into_owned(), (offset, value.map(Vec::from)));
            })?;
        }
        let mut table = locked(&self.board.table);
        if table.next_offset == known && known > Some(end) {
            *table = Table::default();
        }
        // Another visit may have read further meanwhile.
        let seen = table.next_offset.unwrap_or(0);
        for (name, (offset, value)) in news.into_iter().filter(|(_, (offset, _))| *offset >= seen) {
            match value {
                Some(value) => table.entries.insert(name.clone(), (offset, value)),
                None => table.entries.remove(&name),
            };
            table.changed.insert(name);
        }
        table.next_offset = Some(next.max(seen));
        Ok(())
    }

    /// None removes an entry. The table has these, or newer ones, when it returns.
    pub fn post(&mut self, entries: &[(String, Option<Vec<u8>>)]) -> Result<(), Error> {
        for (name, value) in entries {
            self.appender.send((&self.board.topic, 0), Some(name.as_bytes().into()), value.as_deref())?;
        }
        self.appender.flush()?;
        self.catch_up()
    }
}
