//! A hash table from a key to the start of its line. It holds no keys, and so takes about five bytes for a line.

use contextor_sdk::{Time, Value};

const EMPTY: u32 = u32::MAX;

/// A table of up to this many entries is filled only to a quarter, which makes it faster.
const SMALL: usize = 1 << 14;

/// Open addressing with linear probing.
pub struct Index {
    /// The start of a line in the low bits, and more of its key's hash in the others.
    entries: Vec<u32>,
    start_mask: u32,
}

impl Default for Index {
    fn default() -> Self {
        Index::new(0, 0)
    }
}

impl Index {
    /// For so many lines, which together take so many bytes.
    pub fn new(lines: usize, bytes: usize) -> Self {
        let capacity = (lines + lines / 3).max(lines.min(SMALL / 4) * 4) + 1;
        // No start has all the mask's bits set, so no entry is `EMPTY`.
        Index { entries: vec![EMPTY; capacity], start_mask: u32::MAX >> (bytes as u32 | 1).leading_zeros() }
    }

    /// Calls `check` with the start of each line that may have this hash, until it returns a result. Otherwise returns
    /// the vacant entry for [`Self::insert`].
    #[inline(always)]
    pub fn find<T>(&self, hash: u64, mut check: impl FnMut(usize) -> Option<T>) -> Result<T, usize> {
        let mut at = (((hash >> 32) * self.entries.len() as u64) >> 32) as usize;
        loop {
            let entry = self.entries[at];
            if entry == EMPTY {
                return Err(at);
            }
            if (entry ^ hash as u32) & !self.start_mask == 0
                && let Some(found) = check((entry & self.start_mask) as usize)
            {
                return Ok(found);
            }
            at = if at + 1 == self.entries.len() { 0 } else { at + 1 };
        }
    }

    pub fn insert(&mut self, vacant: usize, hash: u64, start: usize) {
        self.entries[vacant] = hash as u32 & !self.start_mask | start as u32;
    }
}

/// Adds a value to the hash of a key.
#[inline(always)]
pub fn hash_with(hash: u64, value: &Value) -> u64 {
    let bytes = match value {
        Value::Int(number) | Value::Time(Time(number)) => return mixed(hash, number.cast_unsigned()),
        // Adding zero turns -0 into 0, which it equals.
        Value::Float(number) => return mixed(hash, (number + 0.0).to_bits()),
        Value::Bool(truth) => return mixed(hash, (*truth).into()),
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
    };
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().fold(hash, |hash, word| mixed(hash, u64::from_le_bytes(*word)));
    mixed(hash, rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte)))
}

#[inline(always)]
fn mixed(hash: u64, word: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = (hash ^ word).wrapping_add(ODD).wrapping_mul(ODD);
    (product ^ (product >> 32)).wrapping_mul(ODD)
}
