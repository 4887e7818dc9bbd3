//! Gives distinct ids to rows, for a store in which a row replaces another with the same id.
//!
//! A sink remembers the ids that it gave recently, and saves them in its offset. So the rows that are written again
//! after a crash get the same ids, and replace themselves.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{Error, Offset, Position};
use contextor_model::time::SECOND;
use serde::{Deserialize, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const VERSION: u8 = 1;

/// Entries are forgotten a page at a time. A full page never changes, so offsets share it.
const PAGE_ENTRIES: usize = 1024;
const MAX_PAGES: usize = 200;

/// An offset is written every second, so it holds only the pages of the last minute, and each series' newest entry.
const SAVED_AGE: Duration = Duration::from_secs(60);
const MAX_SAVED_PAGES: usize = 32;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    series: u64,
    key: u64,
    value: i64,
}

struct Page {
    entries: Vec<Entry>,
    filled_at: Instant,
}

/// The ids that a sink gave recently. A series is the hash of what the store groups rows by, such as a point's tags.
#[derive(Clone, Default)]
pub struct RecentIds {
    log: Log,
    /// By key: the newest value, and the number of its page.
    values: HashMap<u64, (i64, usize)>,
    forgotten_pages: usize,
    /// The same for all runs that share a state, and different for any other run.
    seed: u64,
}

#[derive(Clone, Default)]
struct Log {
    pages: VecDeque<Arc<Page>>,
    open_page: Vec<Entry>,
    /// The number of entries ever added.
    count: u64,
    /// The source index and row number of the newest row that came from a source.
    last_row: Option<(usize, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u8,
    count: u64,
    last_row: Option<(usize, u64)>,
    entries: Vec<Entry>,
}

impl Serialize for Log {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries: Vec<Entry> = self.open_page.iter().rev().copied().collect();
        let mut seen: HashSet<u64> = entries.iter().map(|entry| entry.series).collect();
        for (number, page) in self.pages.iter().rev().enumerate() {
            let is_new = number == 0 || number < MAX_SAVED_PAGES && page.filled_at.elapsed() < SAVED_AGE;
            entries.extend(page.entries.iter().rev().filter(|entry| seen.insert(entry.series) || is_new));
        }
        entries.reverse();
        Saved { version: VERSION, count: self.count, last_row: self.last_row, entries }.serialize(serializer)
    }
}

impl RecentIds {
    pub(super) fn restore(offset: Option<&Offset>, seed: u64) -> Result<Self, Error> {
        let mut recent = RecentIds { seed, ..RecentIds::default() };
        let Some(offset) = offset else { return Ok(recent) };
        if offset.read::<u8>()? != VERSION {
            return Err(Error::Changed("its saved place is from a later release".into()));
        }
        let Saved { count, last_row, entries, .. } = offset.read()?;
        entries.into_iter().for_each(|Entry { series, key, value }| recent.set(series, key, value));
        (recent.log.count, recent.log.last_row) = (count, last_row);
        Ok(recent)
    }

    /// Cheap, since the entries are serialized only when a checkpoint is written.
    pub(super) fn offset(&self) -> Option<Offset> {
        (!self.values.is_empty()).then(|| Offset::of(self.log.clone()))
    }

    /// Forgets all ids if a source was reset and numbers its rows anew. Its rows are meant to replace the earlier ones.
    pub(super) fn follow(&mut self, positions: &[Position]) {
        let mut rows = positions.iter().map(|it| (it.source, it.row)).filter(|it| it.0 < u16::MAX.into());
        if let (Some(last), Some(next)) = (self.log.last_row, rows.clone().next())
            && (last.0 == next.0 && next.1 < last.1)
        {
            let log = Log { count: self.log.count + (MAX_PAGES * PAGE_ENTRIES) as u64, ..Log::default() };
            *self = RecentIds { log, seed: self.seed, ..RecentIds::default() };
        }
        self.log.last_row = rows.next_back().or(self.log.last_row);
    }

    /// Returns `wanted`, or the first id after it that this series has not been given.
    pub fn first_free(&mut self, series: u64, wanted: i64) -> i64 {
        let key = |id: i64| xxh3_64_with_seed(&id.to_le_bytes(), series);
        // The value of a taken id is the distance to the next id that is worth trying.
        let (mut id, mut passed) = (wanted, Vec::new());
        while let Some(distance) = self.get(key(id)) {
            passed.push(id);
            id = id.wrapping_add(distance);
        }
        self.set(series, key(id), 1);
        for taken in passed.into_iter().rev() {
            self.set(series, key(taken), id.wrapping_sub(taken) + 1);
        }
        id
    }

    /// Returns `time`. If the series' last time is equal or up to a second later, returns a nanosecond after that.
    pub fn rising(&mut self, series: u64, time: i64) -> i64 {
        let last = self.get(series).filter(|last| (0..SECOND).contains(&last.saturating_sub(time)));
        let time = last.map_or(time, |last| last.saturating_add(1));
        self.set(series, series, time);
        time
    }

    /// Numbers the series' rows. Another run, or a series that has been forgotten, starts from another number.
    pub fn ordinal(&mut self, series: u64) -> i64 {
        let generation = self.log.count / (MAX_PAGES * PAGE_ENTRIES) as u64;
        let first = || xxh3_64_with_seed(&generation.to_le_bytes(), self.seed).cast_signed();
        let ordinal = self.get(series).map_or_else(first, |last| last.wrapping_add(1));
        self.set(series, series, ordinal);
        ordinal
    }

    fn get(&self, key: u64) -> Option<i64> {
        self.values.get(&key).map(|(value, _)| *value)
    }

    fn set(&mut self, series: u64, key: u64, value: i64) {
        let Log { pages, open_page, count, .. } = &mut self.log;
        self.values.insert(key, (value, self.forgotten_pages + pages.len()));
        open_page.push(Entry { series, key, value });
        *count += 1;
        if open_page.len() == PAGE_ENTRIES {
            pages.push_back(Arc::new(Page { entries: std::mem::take(open_page), filled_at: Instant::now() }));
        }
        if pages.len() > MAX_PAGES
            && let Some(oldest) = pages.pop_front()
        {
            for Entry { key, .. } in &oldest.entries {
                if self.values.get(key).is_some_and(|(_, page)| *page == self.forgotten_pages) {
                    self.values.remove(key);
                }
            }
            self.forgotten_pages += 1;
        }
    }
}
