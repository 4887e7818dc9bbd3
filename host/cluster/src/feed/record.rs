//! The stored form of a record in a feed topic.
//!
//! A record is [`MAGIC`], followed by its arrival time and its [`FeedItem`]s in Postcard's encoding. A session update
//! follows the messages that it describes, so the next host never believes that a message is stored when it is not.

use contextor_model::connector::{Message, SessionUpdate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::coordination::MAX_MESSAGE_BYTES;

pub const MAGIC: &[u8; 8] = b"CXFEED02";
/// Such a record has no arrival time, and holds [`StoredMessage`]s instead of items.
const VERSION_1: &[u8; 8] = b"CXFEED01";
/// The size after which a record takes no further item.
pub const RECORD_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub enum FeedItem {
    Message(StoredMessage),
    Session(SessionUpdate),
}

#[derive(Serialize, Deserialize)]
pub struct StoredMessage {
    pub message: Message,
    /// If so, only the beginning of the payload is stored.
    pub is_too_large: bool,
}

impl StoredMessage {
    pub fn of(mut message: Message) -> Self {
        let headers: usize = message.headers.iter().map(|(name, value)| name.len() + value.len() + 8).sum();
        let is_too_large = message.weight() + headers > MAX_MESSAGE_BYTES - 2 * RECORD_BYTES;
        if is_too_large {
            message.payload.truncate(1024);
            message.headers.clear();
        }
        StoredMessage { message, is_too_large }
    }
}

/// None for a record that no host wrote.
pub fn decode_items(record: Option<&[u8]>) -> Option<Vec<FeedItem>> {
    if let Some(body) = record?.strip_prefix(VERSION_1) {
        return Some(decode_all(body)?.into_iter().map(FeedItem::Message).collect());
    }
    let (arrival, body) = postcard::take_from_bytes(record?.strip_prefix(MAGIC)?).ok()?;
    let mut items = decode_all(body)?;
    for item in &mut items {
        if let FeedItem::Message(entry) = item {
            entry.message.arrival = Some(arrival);
        }
    }
    Some(items)
}

fn decode_all<T: DeserializeOwned>(mut rest: &[u8]) -> Option<Vec<T>> {
    let mut all = Vec::new();
    while !rest.is_empty() {
        let one;
        (one, rest) = postcard::take_from_bytes(rest).ok()?;
        all.push(one);
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_record_is_decoded_and_a_truncated_one_is_not() {
        let record = b"CXFEED02\x0e\x00\x01t\x00\x02hi\x00";
        let items = decode_items(Some(record)).unwrap();
        let [FeedItem::Message(StoredMessage { message, is_too_large: false })] = &items[..] else {
            panic!("other items")
        };
        assert_eq!((&*message.topic, &*message.payload, message.arrival), ("t", &b"hi"[..], Some(7)));
        assert!(decode_items(Some(&record[..record.len() - 1])).is_none());
    }
}
