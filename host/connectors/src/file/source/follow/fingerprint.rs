//! Tells whether a file holds what has been read already, whatever has happened to its name or its inode.

use std::io::{self, Read};

use memchr::{memchr_iter, memchr3_iter, memrchr};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

const START_BYTES: usize = 32;
const BLOCK_BYTES: usize = 64 << 10;

/// Content that agrees for this many records is taken for a copy, until it is long enough to be compared whole.
const RECORDS_SAMPLED: usize = 1024;

/// The fingerprint of the beginning of a file's content. This type is part of the state's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub length: u64,
    /// XXH3-64.
    pub hash: u64,
    start: Vec<u8>,
    /// The low bits of the hash at the ends of some of the first records. They tell a new file from a copy that is
    /// not yet complete.
    samples: Vec<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// The file has all that was read, and perhaps more.
    Continues,
    /// The file is shorter, and the same as far as it goes.
    Shorter,
    Differs,
}

impl Fingerprint {
    pub fn with_only_hash(length: u64, hash: u64) -> Self {
        Fingerprint { length, hash, ..Fingerprint::default() }
    }

    pub fn has_only_hash(&self) -> bool {
        self.length > 0 && self.start.is_empty()
    }

    /// Returns the fingerprint of the first block.
    pub fn of_head(content: impl Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        hasher.read_from(content, BLOCK_BYTES as u64)?;
        Ok(hasher.all())
    }

    /// Whether the content of either fingerprint may be the beginning of the other's.
    pub fn agrees_with(&self, other: &Fingerprint) -> bool {
        self.start.iter().zip(&other.start).all(|(a, b)| a == b)
            && self.samples.iter().zip(&other.samples).all(|(a, b)| a == b)
    }

    pub fn compare(&self, mut content: impl Read) -> io::Result<Comparison> {
        let mut hasher = Hasher::default();
        while hasher.length < self.length {
            let length = hasher.read_from(&mut content, self.length - hasher.length)?;
            let found = hasher.all();
            if !self.has_only_hash()
                && (!self.agrees_with(&found) || found.samples.len() > self.samples.len())
            {
                return Ok(Comparison::Differs);
            }
            if length == 0 {
                return Ok(if self.has_only_hash() { Comparison::Differs } else { Comparison::Shorter });
            }
        }
        let is_same = self.length == 0 || hasher.state.digest() == self.hash;
        Ok(if is_same { Comparison::Continues } else { Comparison::Differs })
    }
}

#[derive(Clone, Copy, Default)]
struct Prefix {
    length: u64,
    hash: u64,
    samples: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    Sample,
    LastLineEnd,
    ClosingBracket,
}

/// Makes fingerprints of the content that passes through it.
#[derive(Default)]
pub struct Hasher {
    state: Xxh3,
    length: u64,
    start: Vec<u8>,
    samples: Vec<u16>,
    records: usize,
    next_sampled: usize,
    /// The number of lines, counted only as far as two.
    lines: usize,
    whole_lines: Prefix,
    open_array: Prefix,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.start.extend(bytes.iter().take(START_BYTES - self.start.len()));
        self.lines += memchr_iter(b'\n', bytes).take(2 - self.lines).count();
        let mut stops = Vec::new();
        for end in memchr3_iter(b'\n', b'\r', b'}', bytes).take(RECORDS_SAMPLED - self.records) {
            if self.records == self.next_sampled {
                self.next_sampled += 1 + self.records / 16;
                stops.push((end + 1, Stop::Sample));
            }
            self.records += 1;
        }
        stops.extend(memrchr(b'\n', bytes).map(|end| (end + 1, Stop::LastLineEnd)));
        let trimmed = bytes.trim_ascii_end();
        let open = trimmed.strip_suffix(b"]").unwrap_or(trimmed).trim_ascii_end();
        stops.extend((!open.is_empty()).then_some((open.len(), Stop::ClosingBracket)));
        stops.sort_unstable();
        let mut hashed = 0;
        for (at, stop) in stops {
            self.state.update(&bytes[std::mem::replace(&mut hashed, at)..at]);
            let prefix = Prefix { length: self.length + at as u64, ..self.prefix() };
            match stop {
                Stop::Sample => self.samples.push(prefix.hash as u16),
                Stop::LastLineEnd => self.whole_lines = prefix,
                Stop::ClosingBracket => self.open_array = prefix,
            }
        }
        self.state.update(&bytes[hashed..]);
        self.length += bytes.len() as u64;
    }

    pub fn all(&self) -> Fingerprint {
        self.fingerprint(self.prefix())
    }

    /// Returns the fingerprint without an unfinished last line, which a logger may remove after a crash. With fewer
    /// than two lines, it covers everything, since one line proves too little.
    pub fn whole_lines(&self) -> Fingerprint {
        self.fingerprint(if self.lines < 2 { self.prefix() } else { self.whole_lines })
    }

    /// Returns the fingerprint without the bracket that ends a JSON array, since a longer array has a comma there.
    pub fn open_array(&self) -> Fingerprint {
        self.fingerprint(self.open_array)
    }

    fn prefix(&self) -> Prefix {
        Prefix { length: self.length, hash: self.state.digest(), samples: self.samples.len() }
    }

    fn fingerprint(&self, Prefix { length, hash, samples }: Prefix) -> Fingerprint {
        let start = self.start[..length.min(START_BYTES as u64) as usize].into();
        Fingerprint { length, hash, start, samples: self.samples[..samples].into() }
    }

    /// Hashes one block, or `max` bytes if that is less. Returns how many bytes there were.
    fn read_from(&mut self, content: impl Read, max: u64) -> io::Result<usize> {
        let mut block = Vec::with_capacity(BLOCK_BYTES);
        match content.take(max.min(BLOCK_BYTES as u64)).read_to_end(&mut block) {
            // A compressed file that is still being written ends with `UnexpectedEof`.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            _ => self.update(&block),
        }
        Ok(block.len())
    }
}
