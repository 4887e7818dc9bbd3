//! Taps: the latest rows of each stream, for inspection. A stream never waits for a reader; a slow reader misses rows.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::plan::{Plan, StreamId};
use contextor_model::{Field, arrow_schema};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::data::{Batch, record_batch};

const MAX_BATCHES: usize = 32;

/// The newest batch is kept even if it is larger.
const MAX_ROWS: usize = 4096;
const MAX_BYTES: usize = 1 << 20;

/// The taps of a topology, by the name of the stream. They outlast swaps and restarts.
#[derive(Clone, Default)]
pub struct Taps(Arc<Mutex<HashMap<String, Arc<Ring>>>>);

#[derive(Default)]
struct Ring {
    kept: Mutex<Kept>,
    offered: watch::Sender<()>,
}

#[derive(Default)]
struct Kept {
    batches: VecDeque<Entry>,
    /// How many rows have been offered.
    end: u64,
}

#[derive(Clone)]
struct Entry {
    fields: Arc<[Field]>,
    rows: Batch,
    /// How many rows had been offered, up to and including this batch.
    end: u64,
    bytes: usize,
}

/// The writing side of one stream's tap, in one plan.
#[derive(Clone)]
pub struct Tap {
    ring: Arc<Ring>,
    fields: Arc<[Field]>,
    /// The stream is `.errors` or `.late`. Its rows are few and are wanted afterwards, so they are always kept.
    is_aside: bool,
}

/// A tap for each of a plan's streams of rows. Empty in a run without taps.
#[derive(Clone, Default)]
pub struct PlanTaps(Arc<[Option<Tap>]>);

pub struct TapReader {
    ring: Arc<Ring>,
    offered: watch::Receiver<()>,
    /// How many rows had been offered at the last look. None before the first.
    seen: Option<u64>,
}

/// The newest rows since the last look.
pub struct TapSample {
    /// How many earlier rows the reader has missed.
    pub skipped: u64,
    pub batches: Vec<TapBatch>,
}

pub struct TapBatch {
    pub fields: Arc<[Field]>,
    pub rows: RecordBatch,
    pub times: Vec<i64>,
}

impl Taps {
    pub(crate) fn of_plan(&self, plan: &Plan) -> PlanTaps {
        let mut rings = self.0.lock();
        rings.retain(|name, _| plan.streams.iter().any(|stream| stream.name == *name));
        let taps = plan.streams.iter().map(|stream| {
            stream.is_rows().then(|| Tap {
                ring: rings.entry(stream.name.clone()).or_default().clone(),
                fields: stream.fields().into(),
                is_aside: stream.name.ends_with(".errors") || stream.name.ends_with(".late"),
            })
        });
        PlanTaps(taps.collect())
    }

    pub fn watch(&self, stream: &str) -> TapReader {
        let ring = self.0.lock().entry(stream.into()).or_default().clone();
        TapReader { offered: ring.offered.subscribe(), ring, seen: None }
    }
}

impl PlanTaps {
    pub fn of(&self, stream: StreamId) -> Option<&Tap> {
        self.0.get(stream)?.as_ref()
    }
}

impl Tap {
    /// Whether the stream's rows are worth making even if no part reads them.
    pub fn is_wanted(&self) -> bool {
        self.is_aside || self.ring.offered.receiver_count() > 0
    }

    pub fn offer(&self, rows: &Batch) {
        let mut kept = self.ring.kept.lock();
        kept.end += rows.len() as u64;
        let end = kept.end;
        let batches = &mut kept.batches;
        batches.push_back(Entry {
            fields: self.fields.clone(),
            rows: rows.clone(),
            end,
            bytes: rows.bytes(),
        });
        let sum =
            |batches: &VecDeque<Entry>, size: fn(&Entry) -> usize| batches.iter().map(size).sum::<usize>();
        while batches.len() > 1
            && (batches.len() > MAX_BATCHES
                || sum(batches, |it| it.rows.len()) - batches[0].rows.len() >= MAX_ROWS
                || sum(batches, |it| it.bytes) > MAX_BYTES)
        {
            batches.pop_front();
        }
        drop(kept);
        self.ring.offered.send_replace(());
    }
}

impl TapReader {
    /// Resolves when there are rows since the last look. Safe to cancel.
    pub async fn offered(&mut self) {
        self.offered.changed().await.ok();
    }

    /// Returns up to `max_rows` of the newest rows since the last look. The first look includes rows from before it.
    pub fn look(&mut self, max_rows: usize) -> TapSample {
        self.offered.mark_unchanged();
        let kept = self.ring.kept.lock();
        let (end, batches) = (kept.end, kept.batches.clone());
        drop(kept);
        let seen = self.seen.replace(end);
        let first = seen.unwrap_or(0).max(end.saturating_sub(max_rows as u64));
        let batch = |Entry { fields, rows, end, .. }: Entry| {
            let count = rows.len().min((end - first) as usize);
            let rows = rows.slice(rows.len() - count, count);
            let table = record_batch(arrow_schema(&fields), rows.columns.to_vec(), count);
            Some(TapBatch { fields, rows: table.ok()?, times: rows.times().into() })
        };
        let batches: Vec<TapBatch> =
            batches.into_iter().filter(|it| it.end > first).filter_map(batch).collect();
        let given: usize = batches.iter().map(|batch| batch.times.len()).sum();
        TapSample { skipped: seen.map_or(0, |seen| end - seen - given as u64), batches }
    }
}
