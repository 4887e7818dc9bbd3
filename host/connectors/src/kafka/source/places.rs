//! The source's offset. These types are part of the state's format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By topic and partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Places(pub BTreeMap<String, BTreeMap<i32, Place>>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub next: i64,
    /// Under `until: end`, the first offset that is not read.
    pub end: Option<i64>,
    /// If another message is found in its place, this is no longer the same topic.
    pub last: Option<Landmark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    pub offset: i64,
    pub timestamp: Option<i64>,
}

impl Place {
    pub fn at(next: i64) -> Self {
        Place { next, end: None, last: None }
    }

    pub fn is_finished(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }

    /// Never back, and never past the end.
    pub fn advance(&mut self, next: i64) {
        self.next = self.next.max(next.min(self.end.unwrap_or(i64::MAX)));
    }
}

impl Places {
    pub fn get(&self, topic: &str, partition: i32) -> Option<Place> {
        self.0.get(topic)?.get(&partition).copied()
    }

    pub fn set(&mut self, topic: &str, partition: i32, place: Place) {
        match self.0.get_mut(topic) {
            Some(partitions) => _ = partitions.insert(partition, place),
            None => _ = self.0.insert(topic.into(), [(partition, place)].into()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i32, Place)> {
        self.0.iter().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(partition, place)| (topic.as_str(), *partition, *place))
        })
    }
}
