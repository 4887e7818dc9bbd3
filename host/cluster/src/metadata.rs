//! The metadata topic: a compacted topic with one partition, which every server reads into a table. Of two writes to a
//! key, the one with the higher offset wins.

use std::collections::{BTreeMap, BTreeSet};

use contextor_model::connector::{Error, Link};
use parking_lot::Mutex;

use crate::cancellation::CancellationToken;
use crate::coordination::{BlockingProducer, KafkaCoordination, TopicAdmin, TopicRetention};

pub struct MetadataTopic {
    kafka: KafkaCoordination,
    topic: String,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By key, the offset and the value.
    entries: BTreeMap<String, (i64, Vec<u8>)>,
    /// None until the topic has been read to its end once.
    next_offset: Option<i64>,
    changed: BTreeSet<String>,
}

/// A connection to the metadata topic. Its calls block.
pub struct MetadataClient<'a> {
    metadata: &'a MetadataTopic,
    admin: TopicAdmin,
    producer: BlockingProducer,
}

impl MetadataTopic {
    pub fn new(kafka: KafkaCoordination, topic: String) -> Self {
        MetadataTopic { kafka, topic, table: Mutex::default() }
    }

    /// Creates the topic if necessary, and brings the table up to date.
    pub fn connect(&self, token: &CancellationToken) -> Result<MetadataClient<'_>, Error> {
        let mut admin = self.kafka.admin(Link::new("pool"), token)?;
        admin.ensure_topic(&self.topic, 1, TopicRetention::Compacted)?;
        let mut client = MetadataClient { metadata: self, admin, producer: self.kafka.producer(token)? };
        client.catch_up().map(|()| client)
    }

    pub fn has_been_read(&self) -> bool {
        self.table.lock().next_offset.is_some()
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.table.lock().entries.get(key).map(|(_, value)| value.clone())
    }

    /// The values whose keys begin with `prefix`, the newest last.
    pub fn values_with_prefix(&self, prefix: &str) -> Vec<Vec<u8>> {
        let table = self.table.lock();
        let found = table.entries.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
        found.map(|(_, entry)| entry.clone()).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// The keys that have been written since the last call.
    pub fn take_changes(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.table.lock().changed)
    }
}

impl MetadataClient<'_> {
    /// Reads the topic's new messages into the table.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        let (partition, known) = ((&*self.metadata.topic, 0), self.metadata.table.lock().next_offset);
        let end = self.admin.end_offset(partition)?;
        // If the end is before what has been read, the topic has been recreated.
        let (start, mut updates) = (known.filter(|known| *known <= end).unwrap_or(0), BTreeMap::new());
        let mut next = end;
        if start < end {
            self.admin.read_to_end(partition, start, |offset, key, value| {
                next = next.max(offset + 1);
                updates.insert(String::from_utf8_lossy(key).into_owned(), (offset, value.map(Vec::from)));
            })?;
        }
        let mut table = self.metadata.table.lock();
        if table.next_offset == known && known > Some(end) {
            *table = Table::default();
        }
        // Another client may have read further meanwhile.
        let seen = table.next_offset.unwrap_or(0);
        for (key, (offset, value)) in updates.into_iter().filter(|(_, (offset, _))| *offset >= seen) {
            match value {
                Some(value) => table.entries.insert(key.clone(), (offset, value)),
                None => table.entries.remove(&key),
            };
            table.changed.insert(key);
        }
        table.next_offset = Some(next.max(seen));
        Ok(())
    }

    /// Writes entries; a value of None deletes one. When this returns, the table has these values or newer ones.
    pub fn publish(&mut self, entries: &[(String, Option<Vec<u8>>)]) -> Result<(), Error> {
        for (key, value) in entries {
            self.producer.send((&self.metadata.topic, 0), Some(key.as_bytes().into()), value.as_deref())?;
        }
        self.producer.flush()?;
        self.catch_up()
    }
}
