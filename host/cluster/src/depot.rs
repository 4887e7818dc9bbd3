//! Files in a compacted topic, which is read only when one is needed.
//!
//! A message's key is a file's name, `#` and a piece's number. Its value is [`MAGIC`] and that piece.

use std::collections::BTreeMap;

use contextor_connectors::fabric::{Fabric, Keeping, Recall};
use contextor_model::connector::{Error, Link};

const MAGIC: &[u8; 8] = b"CXDEPOT1";
const PIECE_BYTES: usize = 512 << 10;

/// Its calls block.
pub struct Depot {
    pub fabric: Fabric,
    pub topic: String,
}

impl Depot {
    pub fn store(&self, name: &str, content: &[u8], recall: &Recall) -> Result<(), Error> {
        self.fabric.admin(Link::new("pool"), recall)?.provide(&self.topic, 1, Keeping::LastOfEachKey)?;
        self.write(name, content.chunks(PIECE_BYTES).map(|piece| Some([MAGIC, piece].concat())), recall)
    }

    pub fn remove(&self, name: &str, size: usize, recall: &Recall) -> Result<(), Error> {
        self.write(name, std::iter::repeat_n(None, size.div_ceil(PIECE_BYTES)), recall)
    }

    fn write(
        &self,
        name: &str,
        pieces: impl Iterator<Item = Option<Vec<u8>>>,
        recall: &Recall,
    ) -> Result<(), Error> {
        let mut appender = self.fabric.appender(recall)?;
        for (number, piece) in pieces.enumerate() {
            appender.send((&self.topic, 0), Some(format!("{name}#{number:06}").into()), piece.as_deref())?;
        }
        appender.flush()
    }

    /// As much as there is of it.
    pub fn fetch(&self, name: &str, recall: &Recall) -> Result<Vec<u8>, Error> {
        let (prefix, mut pieces) = (format!("{name}#"), BTreeMap::new());
        self.fabric.admin(Link::new("pool"), recall)?.replay((&self.topic, 0), 0, |_, key, value| {
            if let Some(number) = key.strip_prefix(prefix.as_bytes()) {
                pieces.insert(number.to_vec(), value.and_then(|it| it.strip_prefix(MAGIC)).map(Vec::from));
            }
        })?;
        Ok(pieces.into_values().flatten().flatten().collect())
    }
}
