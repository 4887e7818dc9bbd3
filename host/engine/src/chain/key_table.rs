//! A hash table from a key to its task and slot. Every row is looked up in it.
//!
//! Most keys are short. A short key is stored as two words, so it is hashed and compared in a few instructions and
//! needs no allocation.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::data::{Key, Keys};

const MAX_SHORT: usize = 15;

/// For a short key: its bytes, zeros, and its length in the last byte. For a long key: its hash, and [`LONG`].
///
/// An array would be stored as two words and then loaded as one vector, which stalls the CPU. A tuple stays in registers.
type Words = (u64, u64);
const LONG: u64 = u64::MAX;

static MASKS: [u128; MAX_SHORT + 1] = {
    let (mut masks, mut length) = ([0; MAX_SHORT + 1], 0);
    while length <= MAX_SHORT {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

#[derive(Clone, Copy)]
pub struct Entry {
    words: Words,
    pub slot: u32,
    pub task: u8,
    pub status: Status,
}

/// How an entry compares with the last checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    New,
    Changed,
    Stored,
    /// The entry has no key.
    Vacant,
}

/// The task and the slot of each row of a batch.
pub struct Locations {
    pub tasks: Vec<u8>,
    pub slots: Vec<u32>,
}

impl Locations {
    pub fn new(rows: usize) -> Self {
        Locations { tasks: vec![0; rows], slots: vec![0; rows] }
    }

    pub fn set(&mut self, row: usize, Entry { task, slot, .. }: Entry) {
        (self.tasks[row], self.slots[row]) = (task, slot);
    }
}

/// Each entry has a small, dense number.
#[derive(Default)]
pub struct KeyTable {
    hasher: RandomState,
    numbers: HashTable<u32>,
    entries: Vec<Entry>,
    /// Indexed by entry number, up to the last entry that has a long key.
    long_keys: Vec<Box<[u8]>>,
    free: Vec<u32>,
}

#[inline(always)]
fn hash(hasher: &RandomState, (low, high): Words) -> u64 {
    hasher.hash_one(u128::from(high) << 64 | u128::from(low))
}

impl KeyTable {
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    /// Returns a bound that every entry number is below.
    pub fn end(&self) -> u32 {
        self.entries.len() as u32
    }

    /// The key is the first `length` of `bytes`.
    #[inline(always)]
    fn words(&self, length: usize, bytes: &[u8]) -> Words {
        let (Some(mask), Some(leading)) = (MASKS.get(length), bytes.first_chunk()) else {
            return self.unusual_words(&bytes[..length]);
        };
        let packed = u128::from_le_bytes(*leading) & mask;
        (packed as u64, (packed >> 64) as u64 | (length as u64) << 56)
    }

    #[inline(never)]
    fn unusual_words(&self, key: &[u8]) -> Words {
        if key.len() > MAX_SHORT {
            return (self.hasher.hash_one(key), LONG);
        }
        let mut padded = [0; MAX_SHORT + 1];
        padded[..key.len()].copy_from_slice(key);
        self.words(key.len(), &padded)
    }

    /// Returns the key's entry number. The key is given as [`crate::data::Keys::get_with_rest`] returns it.
    #[inline(always)]
    pub fn find(&self, (length, bytes): (usize, &[u8])) -> Option<u32> {
        let (low, high) = self.words(length, bytes);
        if high == LONG {
            return self.find_long((low, high), &bytes[..length]);
        }
        let is_it = move |number: &u32| self.entries[*number as usize].words == (low, high);
        self.numbers.find(hash(&self.hasher, (low, high)), is_it).copied()
    }

    /// Fills in the locations of the keys that are quick to find, and returns the other rows. Among those are long keys,
    /// a few short ones, and keys that are [`Status::Stored`], whose change the caller must note.
    ///
    /// It takes the likeliest entry of many keys before it compares any, so that loads do not wait for each other.
    #[inline(never)]
    pub fn find_all(&self, keys: Keys, locations: &mut Locations) -> Vec<usize> {
        const AT_ONCE: usize = 128;
        let (mut others, mut candidates) = (Vec::new(), [((0, 0), 0); AT_ONCE]);
        let blocks = locations.tasks.chunks_mut(AT_ONCE).zip(locations.slots.chunks_mut(AT_ONCE));
        for ((tasks, slots), first) in blocks.zip((0..).step_by(AT_ONCE)) {
            for (candidate, row) in candidates[..slots.len()].iter_mut().zip(first..) {
                let (length, bytes) = keys.get_with_rest(row);
                let words = self.words(length, bytes);
                let likeliest = self.numbers.find(hash(&self.hasher, words), |_| true);
                *candidate = (words, *likeliest.unwrap_or(&u32::MAX));
            }
            for (((task, slot), ((low, high), number)), row) in
                tasks.iter_mut().zip(slots).zip(&candidates).zip(first..)
            {
                match self.entries.get(*number as usize) {
                    Some(entry)
                        if entry.words == (*low, *high)
                            && *high != LONG
                            && entry.status != Status::Stored =>
                    {
                        (*task, *slot) = (entry.task, entry.slot);
                    }
                    _ => others.push(row),
                }
            }
        }
        others
    }

    #[inline(never)]
    fn find_long(&self, words: Words, key: &[u8]) -> Option<u32> {
        let is_it =
            |number: &u32| self.entry(*number).words == words && *self.long_keys[*number as usize] == *key;
        self.numbers.find(hash(&self.hasher, words), is_it).copied()
    }

    #[inline(always)]
    pub fn entry(&self, number: u32) -> Entry {
        self.entries[number as usize]
    }

    /// Returns the entry's status before.
    #[inline]
    pub fn set_status(&mut self, number: u32, status: Status) -> Status {
        std::mem::replace(&mut self.entries[number as usize].status, status)
    }

    pub fn key(&self, number: u32) -> Key {
        match self.entry(number).words {
            (_, LONG) => Key::from_slice(&self.long_keys[number as usize]),
            (low, high) => {
                let packed = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
                Key::from_slice(&packed[..packed[MAX_SHORT].into()])
            }
        }
    }

    /// Adds a key that is not in the table yet, and returns its entry number.
    pub fn insert(&mut self, key: &[u8], task: u8, slot: u32) -> u32 {
        let (words, number) = (self.unusual_words(key), self.free.pop().unwrap_or(self.end()));
        let entry = Entry { words, task, slot, status: Status::New };
        match self.entries.get_mut(number as usize) {
            Some(vacant) => *vacant = entry,
            None => self.entries.push(entry),
        }
        if words.1 == LONG {
            self.long_keys.resize(self.long_keys.len().max(number as usize + 1), Box::default());
            self.long_keys[number as usize] = key.into();
        }
        let KeyTable { hasher, numbers, entries, .. } = self;
        numbers.insert_unique(hash(hasher, words), number, |it| hash(hasher, entries[*it as usize].words));
        number
    }

    pub fn remove(&mut self, number: u32) {
        let hash = hash(&self.hasher, self.entry(number).words);
        if let Ok(found) = self.numbers.find_entry(hash, |other| *other == number) {
            found.remove();
            self.set_status(number, Status::Vacant);
            self.long_keys.get_mut(number as usize).map(std::mem::take);
            self.free.push(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::key;

    #[test]
    fn keys_differ_by_their_length_and_not_by_what_follows_them() {
        let (mut table, zeros) = (KeyTable::default(), [0; 40]);
        let numbers: Vec<u32> =
            (0..20).map(|length| table.insert(&zeros[..length], 0, length as u32)).collect();
        for (length, number) in numbers.iter().enumerate() {
            let followed = [&zeros[..length], &[7; 20]].concat();
            assert_eq!(
                [table.find((length, &followed)), table.find((length, &zeros[..length]))],
                [Some(*number); 2]
            );
            assert_eq!(*table.key(*number), zeros[..length]);
        }
        let (keys, mut locations) =
            (key::column_of((0..40).map(|length| &zeros[..length])), Locations::new(40));
        let others = table.find_all(Keys::of(Some(&keys)), &mut locations);
        let mut found = (0..40).filter(|length| !others.contains(length));
        assert!(others.len() < 30);
        assert!(found.all(|length| locations.slots[length] as usize == length && length < 20));
        table.remove(numbers[17]);
        assert_eq!((table.find((17, &zeros)), table.insert(b"new", 0, 0)), (None, numbers[17]));
    }
}
