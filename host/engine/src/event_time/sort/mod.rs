//! Sorts a bounded source's rows by event time, between its connector and its ingest task.
//!
//! The sort reads ahead of the rows that it passes on. While those are in order, the read-ahead is its only cost. At
//! the first sign of disorder it takes all the rest of the input, sorts that, and only then passes it on.

mod input;
mod offset;
mod runs;
mod sorter;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::RecordBatch;
use contextor_model::Field;
use contextor_model::connector::{self, Chunk, Feed, Input, Offset, Recovery, Source};
use contextor_model::plan::SourcePlan;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use self::input::{ChunkReader, DecodedChunk, Next};
use self::offset::SortOffset;
pub use self::offset::{describe_offset, input_of};
use self::sorter::Sorter;
use super::TimeRule;
use crate::data::example;
use crate::error::{Error, Result, TaskError};
use crate::runtime::{Meter, SetAside, tasks};

/// The bytes of decoded rows that are read ahead, or sorted in memory. Results depend on this, so it is not an option.
const LOOKAHEAD_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Sort {
    rule: TimeRule,
    key: Vec<usize>,
    fields: Vec<Field>,
    meter: Arc<Meter>,
    workers: Handle,
    /// This many rows and rejects must be passed on first and unsorted, since the decode task will skip them.
    sent_already: u64,
}

impl Sort {
    pub fn of_source(plan: &SourcePlan, meter: Arc<Meter>, workers: Handle) -> Option<Self> {
        let rule = TimeRule { may_be_empty: plan.fills_in_time, ..TimeRule::of(plan)? };
        let (key, fields) = (plan.key.clone(), plan.source.info().fields.clone());
        let sort = Sort { rule, key, fields, meter, workers, sent_already: 0 };
        let is_in_order = plan.source.store().is_some_and(|store| store.is_in_time_order());
        (plan.sorts && !plan.source.info().is_live && !is_in_order).then_some(sort)
    }

    pub fn of_history(plan: &SourcePlan, meter: Arc<Meter>, workers: Handle) -> Option<Self> {
        let (history, rule) = (plan.history.as_ref().filter(|_| plan.sorts)?, TimeRule::of(plan)?);
        let rule = TimeRule { column: history.columns[rule.column]?, ..rule };
        let key = plan.key.iter().filter_map(|column| history.columns[*column]).collect();
        let fields = history.source.info().fields.clone();
        Some(Sort { rule, key, fields, meter, workers, sent_already: 0 })
    }

    /// Resumes a run that stopped within a chunk, `sent_already` rows and rejects past its offset.
    pub fn after(self, sent_already: u64) -> Self {
        Sort { sent_already, ..self }
    }
}

/// Runs the source as [`Source::run`] does, through the sort if there is one.
pub async fn read(source: Arc<dyn Source>, feed: Feed, sort: Option<Sort>) -> Result<(), connector::Error> {
    let Some(sort) = sort else { return source.run(feed).await };
    let (resumed, start) = (feed.offset().and_then(SortOffset::of), feed.offset().and_then(input_of));
    let ((sender, inputs), is_resumable) = (mpsc::channel(1), source.info().recovery != Recovery::Never);
    let (running, has_failed) =
        (source.run(feed.with_sender(sender.clone()).starting_at(start.clone())), AtomicBool::new(false));
    let reading = async {
        let read = running.await;
        has_failed.store(read.is_err(), Relaxed);
        // Only now does the reader see the end of its input.
        drop(sender);
        read
    };
    let reader = ChunkReader::new(inputs, sort.rule.clone(), sort.workers.clone(), !is_resumable);
    let output = SortOutput { feed, sort: Arc::new(sort), is_resumable, offset: start, latest: i64::MIN };
    let (read, sorted) = tokio::join!(reading, output.pass_on_all(reader, source, resumed, &has_failed));
    match sorted {
        Ok(()) | Err(TaskError::Disconnected) => read,
        Err(TaskError::Failed(error)) => Err(match *error {
            Error::Source { cause, .. } => cause,
            other => connector::Error::Input(other.to_string()),
        }),
    }
}

struct SortOutput {
    feed: Feed,
    sort: Arc<Sort>,
    /// Rows that are held at a stop can be read again. A pipe's rows cannot, so they are passed on.
    is_resumable: bool,
    /// The connector's offset after the last chunk that was passed on unsorted.
    offset: Option<Offset>,
    /// The latest time among the rows that have been passed on.
    latest: i64,
}

impl SortOutput {
    async fn pass_on_all(
        mut self,
        mut reader: ChunkReader,
        source: Arc<dyn Source>,
        resumed: Option<SortOffset>,
        has_failed: &AtomicBool,
    ) -> Result {
        let rest = match resumed {
            Some(offset) => Some((offset, VecDeque::new())),
            None => self.pass_on_while_in_order(&mut reader, source).await?,
        };
        if let Some((offset, held)) = rest {
            let mut sorter = Sorter::new(self.sort.clone(), offset);
            for read in held {
                sorter = sorter.take(read, &mut self).await?;
            }
            while let Next::Chunk(read) = reader.next().await? {
                sorter = sorter.take(*read, &mut self).await?;
            }
            self.check_running()?;
            if self.is_resumable && has_failed.load(Relaxed) {
                // The rows that could not be read may belong before any of these.
                return Ok(());
            }
            sorter.finish(&mut self).await?;
        }
        // Only a slow pipe has more chunks.
        while let Next::Chunk(read) = reader.next().await? {
            self.pass_on(*read).await?;
        }
        if reader.was_told_end {
            self.feed.end().await;
        }
        Ok(())
    }

    /// At the first disorder, returns the offset at which the sort begins, and the chunks that were read from there.
    async fn pass_on_while_in_order(
        &mut self,
        reader: &mut ChunkReader,
        source: Arc<dyn Source>,
    ) -> Result<Option<(SortOffset, VecDeque<DecodedChunk>)>> {
        let (mut held, mut bytes, mut unprobed) = (VecDeque::new(), 0, Some(source));
        let (mut last, mut sent_already) = (Some(i64::MIN), self.sort.sent_already);
        while let Next::Chunk(read) = reader.next().await? {
            if sent_already > 0 {
                let count = read.decoded.rows.num_rows() + read.decoded.rejects.len();
                sent_already = sent_already.saturating_sub(count as u64);
                self.pass_on(*read).await?;
                continue;
            }
            (last, bytes) = (last.and_then(|last| read.continuing(last)), bytes + read.bytes);
            held.push_back(*read);
            let probe = unprobed.take_if(|_| last.is_some() && bytes > LOOKAHEAD_BYTES);
            if last.is_none() || self.has_disorder_further_on(probe).await? {
                return Ok(Some((SortOffset { input: self.offset.clone(), ..SortOffset::default() }, held)));
            }
            while let Some(oldest) = held.pop_front_if(|oldest| bytes - oldest.bytes > LOOKAHEAD_BYTES) {
                bytes -= oldest.bytes;
                self.pass_on(oldest).await?;
            }
        }
        for read in held {
            self.pass_on(read).await?;
        }
        Ok(None)
    }

    async fn has_disorder_further_on(&self, source: Option<Arc<dyn Source>>) -> Result<bool> {
        let Some(source) = source else { return Ok(false) };
        let rule = self.sort.rule.clone();
        let look = move || {
            let mut excerpts =
                source.samples().into_iter().filter_map(|chunk| DecodedChunk::of(chunk, &rule).ok());
            Ok(excerpts.try_fold(i64::MIN, |last, read| read.continuing(last)).is_none())
        };
        tasks::blocking(&self.sort.workers, look).await
    }

    async fn pass_on(&mut self, read: DecodedChunk) -> Result {
        match read.continuing(self.latest) {
            Some(last) => self.latest = last,
            None => self.note_unsorted(&read.decoded.rows),
        }
        self.offset = read.offset.clone();
        self.send(read.into_chunk()).await
    }

    /// Counts the rows that are older than rows which were passed on before them.
    fn note_unsorted(&mut self, rows: &RecordBatch) {
        let (mut count, mut first) = (0, None);
        for (row, time) in runs::times(rows, self.sort.rule.column).enumerate() {
            if time < self.latest {
                (count, first) = (count + 1, first.or(Some(row)));
            }
            self.latest = self.latest.max(time);
        }
        let example = || example::row(&self.sort.fields, rows.columns(), first.unwrap_or_default());
        self.sort.meter.set_aside(SetAside::Unsorted, count, None, example);
    }

    fn check_running(&self) -> Result {
        if self.is_resumable && self.feed.check_running().is_err() {
            Err(TaskError::Disconnected)
        } else {
            Ok(())
        }
    }

    async fn send(&self, mut chunk: Chunk) -> Result {
        self.check_running()?;
        chunk.offset.take_if(|_| !self.is_resumable);
        self.feed.forward(Input::Chunk(chunk)).await.map_err(|_| TaskError::Disconnected)
    }
}
