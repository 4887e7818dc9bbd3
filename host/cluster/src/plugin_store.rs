//! The plugin store: files in a compacted topic, which is read only when a file is needed.
//!
//! A file is cut into slices. A message's key is the file's name, `#` and the slice's number. Its value is [`MAGIC`]
//! and the slice.

use std::collections::BTreeMap;

use contextor_model::connector::{Error, Link};

use crate::cancellation::CancellationToken;
use crate::coordination::{KafkaCoordination, TopicRetention};

const MAGIC: &[u8; 8] = b"CXDEPOT1";
const SLICE_BYTES: usize = 512 << 10;

/// Its calls block.
pub struct PluginStore {
    pub kafka: KafkaCoordination,
    pub topic: String,
}

impl PluginStore {
    pub fn store(&self, name: &str, content: &[u8], token: &CancellationToken) -> Result<(), Error> {
        self.kafka.admin(Link::new("pool"), token)?.ensure_topic(
            &self.topic,
            1,
            TopicRetention::Compacted,
        )?;
        self.write(name, content.chunks(SLICE_BYTES).map(|slice| Some([MAGIC, slice].concat())), token)
    }

    pub fn remove(&self, name: &str, size: usize, token: &CancellationToken) -> Result<(), Error> {
        self.write(name, std::iter::repeat_n(None, size.div_ceil(SLICE_BYTES)), token)
    }

    fn write(
        &self,
        name: &str,
        slices: impl Iterator<Item = Option<Vec<u8>>>,
        token: &CancellationToken,
    ) -> Result<(), Error> {
        let mut producer = self.kafka.producer(token)?;
        for (number, slice) in slices.enumerate() {
            producer.send((&self.topic, 0), Some(format!("{name}#{number:06}").into()), slice.as_deref())?;
        }
        producer.flush()
    }

    /// Returns the slices that the topic has, which may not be all. The caller must check the content.
    pub fn fetch(&self, name: &str, token: &CancellationToken) -> Result<Vec<u8>, Error> {
        let (prefix, mut slices) = (format!("{name}#"), BTreeMap::new());
        self.kafka.admin(Link::new("pool"), token)?.read_to_end((&self.topic, 0), 0, |_, key, value| {
            if let Some(number) = key.strip_prefix(prefix.as_bytes()) {
                slices.insert(number.to_vec(), value.and_then(|it| it.strip_prefix(MAGIC)).map(Vec::from));
            }
        })?;
        Ok(slices.into_values().flatten().flatten().collect())
    }
}
