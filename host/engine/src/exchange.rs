//! Serializes a stream for an exchange with other runs of a cluster, and deserializes it there.
//!
//! A serialized batch is [`MAGIC`], a checksum, and the batch as checkpoints store it, with its times and keys. The
//! checksum is the XXH3-64 of the batch, seeded with a hash of the stream's layout, so no other stream accepts it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, Int32Array, RecordBatch};
use contextor_model::index_of;
use contextor_model::plan::{Exchange, Partitioning, Stream};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::checkpoint::layout_of;
use crate::data::{Batch, Hidden, Keys, key};
use crate::error::Result;

const MAGIC: &[u8; 8] = b"CXRELAY1";

/// No reader sees a batch before the next checkpoint, so rows are gathered until then, up to this many bytes.
const GATHERED_BYTES: usize = 2 << 20;
const MAX_SERIALIZED_BYTES: usize = 512 << 10;

/// The hidden columns that are not sent, since the reading run makes its own.
const LEFT_BEHIND: [Hidden; 6] =
    [Hidden::StreamTime, Hidden::Sequence, Hidden::Arrival, Hidden::Input, Hidden::Slot, Hidden::Tie];

pub struct ExchangeSerializer {
    layout_hash: u64,
    exchange: Exchange,
    /// The indices of the key's fields, if the exchange partitions by a new key.
    indices: Vec<usize>,
    gathered: Vec<Batch>,
    bytes: usize,
}

pub fn layout_hash(stream: &Stream) -> u64 {
    xxh3_64(layout_of(stream).as_bytes())
}

impl ExchangeSerializer {
    pub fn new(stream: &Stream, exchange: &Exchange) -> Self {
        let key = if let Partitioning::NewKey(key) = &exchange.route { &key[..] } else { &[] };
        let indices = key.iter().filter_map(|field| index_of(stream.fields(), &field.name)).collect();
        ExchangeSerializer {
            layout_hash: layout_hash(stream),
            exchange: exchange.clone(),
            indices,
            gathered: Vec::new(),
            bytes: 0,
        }
    }

    /// Returns whether enough rows are gathered to [`Self::take`] them.
    pub fn add(&mut self, rows: &Batch) -> bool {
        let rows = LEFT_BEHIND.iter().fold(rows.clone(), |rows, hidden| rows.with(*hidden, None));
        self.bytes += rows.bytes();
        self.gathered.push(rows);
        self.bytes >= GATHERED_BYTES
    }

    /// Returns the gathered rows as a column of partitions and a column of serialized batches.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        self.bytes = 0;
        let Some(rows) = Batch::concat(std::mem::take(&mut self.gathered))? else { return Ok(None) };
        let (mut partitions, mut serialized) = (Vec::new(), Vec::new());
        for (partition, share) in self.shares(&rows)? {
            self.serialize(&share, &mut serialized)?;
            partitions.resize(serialized.len(), partition as i32);
        }
        let columns: [(_, ArrayRef); 2] = [
            ("partition", Arc::new(Int32Array::from(partitions))),
            ("parcel", Arc::new(BinaryArray::from_iter_values(serialized))),
        ];
        Ok(Some(RecordBatch::try_from_iter(columns)?))
    }

    fn shares(&self, rows: &Batch) -> Result<Vec<(usize, Batch)>> {
        let partitions = self.exchange.partitions;
        let keys = match self.exchange.route {
            Partitioning::Everywhere => return Ok((0..partitions).map(|it| (it, rows.clone())).collect()),
            Partitioning::OwnKey => rows.hidden(Hidden::Key).cloned(),
            Partitioning::NewKey(_) => key::encode(&rows.columns, &self.indices),
        };
        let (keys, mut shares) = (Keys::of(keys.as_ref()), vec![Vec::new(); partitions]);
        (0..rows.len()).for_each(|row| shares[key::partition_of(keys.get(row), partitions)].push(row as u32));
        let shares = shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty());
        shares.map(|(partition, share)| Ok((partition, rows.take(share)?))).collect()
    }

    fn serialize(&self, rows: &Batch, serialized: &mut Vec<Vec<u8>>) -> Result {
        if rows.len() > 1 && rows.bytes() > MAX_SERIALIZED_BYTES {
            return rows.split(rows.len().div_ceil(2)).try_for_each(|half| self.serialize(&half, serialized));
        }
        let body = rows.encode()?;
        serialized
            .push([MAGIC, &xxh3_64_with_seed(&body, self.layout_hash).to_le_bytes(), &body[..]].concat());
        Ok(())
    }
}

/// Returns None unless every value is an undamaged batch of the stream with this layout.
pub fn deserialize(serialized: &RecordBatch, layout_hash: u64) -> Option<Vec<Batch>> {
    let open_one = |message: Option<&[u8]>| {
        let (checksum, body) = message?.strip_prefix(MAGIC)?.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == xxh3_64_with_seed(body, layout_hash))
            .then(|| Batch::decode(body))?
    };
    serialized.columns().first()?.as_binary_opt::<i32>()?.iter().map(open_one).collect()
}
