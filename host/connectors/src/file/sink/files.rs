//! Routes rows to their files, and appends them. Everything here may block.
//!
//! A call that fails with [`Error::Io`] can be repeated, and then writes no row twice.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::{Error, Offset, Refusal, WriterContext};
use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::Commit;
use super::layout::FileLayout;
use super::offset::{FileEnd, SinkOffset};
use super::open_files::OpenFiles;
use super::output::{BUFFER_BYTES, Output};
use super::retention::Retention;
use super::unfinished::Unfinished;
use super::{FileSink, failure, finish, locked};

/// With many files, a larger buffer saves opening each file again and again.
const ROTATING_BUFFER_BYTES: usize = 8 << 20;
const MAX_FILES_WAITING: usize = 20_000;

const TICK: Duration = Duration::from_secs(1);

pub struct AppendedFiles {
    sink: Arc<FileSink>,
    open_files: OpenFiles,
    /// Encoded rows, by the names of their files.
    waiting: IndexMap<String, Vec<u8>>,
    waiting_bytes: usize,
    /// None if the sink delivers at least once.
    commits: Option<Commits>,
    unfinished: Unfinished,
    retention: Option<Retention>,
    is_durable: bool,
}

struct Commits {
    sink: u64,
    /// The files that the next commit will add to.
    staged: BTreeSet<String>,
    /// From the offset: the files that the first commit may have reached before the restart.
    unchecked: BTreeMap<String, FileEnd>,
    /// The commit whose rows are waiting.
    under_way: Option<Commit>,
}

impl AppendedFiles {
    pub fn open(sink: Arc<FileSink>, context: &WriterContext) -> Result<Self, Error> {
        let SinkOffset { ends, replaced, .. } = SinkOffset::of(context)?;
        let (has_state, only_end) = (context.identity.is_some(), ends.get("").copied());
        let mut files = AppendedFiles {
            open_files: OpenFiles::new(sink.clone(), has_state, replaced),
            waiting: IndexMap::new(),
            waiting_bytes: 0,
            commits: context.commits.then(|| Commits {
                sink: xxh3_64(context.identity.as_deref().unwrap_or_default().as_bytes()),
                staged: BTreeSet::new(),
                unchecked: ends.into_iter().filter(|(name, _)| sink.pattern.is_name(name)).collect(),
                under_way: None,
            }),
            unfinished: Unfinished::default(),
            retention: sink.keep.map(Retention::new),
            is_durable: has_state || !context.may_overwrite,
            sink,
        };
        files.open_files.lock_pattern()?;
        files.finish_what_a_crash_left()?;
        if !files.sink.pattern.rotates() {
            files.open_files.open_only_file(only_end, context.commits)?;
        }
        files.expire();
        Ok(files)
    }

    fn finish_what_a_crash_left(&mut self) -> Result<(), Error> {
        let FileSink { pattern, layout: FileLayout::Journal(_), .. } = &*self.sink else { return Ok(()) };
        if !pattern.rotates() {
            locked::check_unused(&pattern.path_of("")).map_err(|cause| failure(self.sink.name(), cause))?;
            return self.finish_file("", false);
        }
        let mut names: Vec<_> =
            pattern.all_files().iter().filter_map(|it| finish::file_for_journal(it)).collect();
        names.retain(|name| pattern.is_name(name));
        names.iter().try_for_each(|name| self.finish_file(name, false))
    }

    fn finish_file(&mut self, name: &str, even_if_empty: bool) -> Result<(), Error> {
        let FileLayout::Journal(format) = &self.sink.layout else { return Ok(()) };
        let path = self.sink.pattern.path_of(name);
        self.open_files.close(name);
        format
            .finish(&path, even_if_empty, self.is_durable)
            .map_err(|cause| failure(path.display(), cause))?;
        self.unfinished.remove(name);
        Ok(())
    }

    /// Whether rows are waiting or staged for this file.
    fn is_busy(&self, name: &str) -> bool {
        let is_staged = |it: &Commits| it.staged.contains(name) || it.unchecked.contains_key(name);
        self.waiting.contains_key(name) || self.commits.as_ref().is_some_and(is_staged)
    }

    fn finish_due(&mut self) -> Result<(), Error> {
        let mut due = self.unfinished.due(&self.sink.pattern);
        due.retain(|name| !self.is_busy(name));
        due.iter().try_for_each(|name| self.finish_file(name, false))
    }

    fn expire(&mut self) {
        let Some(retention) = &mut self.retention else { return };
        let mut expired = retention.expired(&self.sink.pattern);
        expired.retain(|name| !self.is_busy(name));
        for name in expired {
            // With a journal, the open file of that name holds the rows of the next file, and must stay open.
            if !self.sink.writes_whole_files() {
                self.open_files.close(&name);
            }
            Retention::remove(&self.sink.pattern, &name);
        }
    }

    /// Returns the rows of each file, and the rows that cannot be written to any file.
    fn route(&self, rows: &RecordBatch) -> (IndexMap<String, Vec<usize>>, Vec<Refusal>) {
        let (columns, mut refusals) = (Values::of_batch(rows), self.inexpressible(rows));
        let mut groups = self.sink.pattern.group(&columns, columns.get(self.sink.width), rows.num_rows());
        groups.retain(|name, rows| {
            let is_known = self.is_busy(name) || self.open_files.is_open(name);
            let Some(reason) = (!is_known).then(|| self.sink.pattern.obstacle(name)).flatten() else {
                return true;
            };
            refusals.extend(rows.iter().map(|row| Refusal { row: *row, reason: reason.clone() }));
            false
        });
        refusals.sort_by_key(|refusal| refusal.row);
        refusals.dedup_by_key(|refusal| refusal.row);
        (groups, refusals)
    }

    fn inexpressible(&self, rows: &RecordBatch) -> Vec<Refusal> {
        self.sink.layout.refusals(&Values::of_batch(rows)[..self.sink.width], rows.num_rows())
    }

    fn encode(&mut self, rows: &RecordBatch) -> Vec<Refusal> {
        let columns = Values::of_batch(rows);
        let (fields, hidden) = columns.split_at(self.sink.width);
        if !self.sink.pattern.rotates() {
            self.add(String::new(), fields, 0..rows.num_rows());
            return self.inexpressible(rows);
        }
        let (groups, refusals) = self.route(rows);
        for (name, rows) in groups {
            if self.sink.writes_whole_files() {
                let time = hidden.first().and_then(|times| times.get(rows[0]));
                let time = if let Some(Value::Time(time)) = time { time } else { 0 };
                self.unfinished.note(&name, time, &self.sink.pattern);
            }
            self.add(name, fields, rows.into_iter());
        }
        refusals
    }

    fn add(&mut self, name: String, columns: &[Values], rows: impl Iterator<Item = usize>) {
        let buffer = self.waiting.entry(name).or_default();
        let before = buffer.len();
        self.sink.layout.encode(columns, rows, buffer);
        self.waiting_bytes += buffer.len() - before;
    }

    fn drain(&mut self) -> Result<(), Error> {
        if self.waiting_bytes > 0 {
            self.open_files.lock_pattern()?;
        }
        let commit = self.commits.as_ref().and_then(|commits| commits.under_way);
        for (name, rows) in self.waiting.iter_mut().filter(|(_, rows)| !rows.is_empty()) {
            let packed =
                self.sink.layout.pack(rows, commit).map_err(|cause| failure(self.sink.name(), cause))?;
            self.open_files.append(name, &packed)?;
            self.waiting_bytes -= rows.len();
            rows.clear();
        }
        // The one file of a sink that does not rotate keeps its buffer.
        self.waiting.retain(|name, _| name.is_empty());
        Ok(())
    }

    /// Completes the first commit after a restart, since part of that commit may have been written before the restart.
    fn repeat_commit(&mut self, commit: Commit) -> Result<(), Error> {
        let Some(commits) = &mut self.commits else { return Ok(()) };
        while let Some(entry) = commits.unchecked.first_entry() {
            let (name, end) = (entry.key(), *entry.get());
            let rows = self.waiting.get(name).map_or(&[][..], Vec::as_slice);
            let is_in_finished_file = match &self.sink.layout {
                FileLayout::Journal(format) => {
                    format.has_commit(&self.sink.pattern.path_of(name), commit, rows)?
                }
                _ => false,
            };
            if !is_in_finished_file {
                let packed = self.sink.layout.pack(rows, Some(commit));
                self.open_files.complete_commit(
                    name,
                    end,
                    &packed.map_err(|cause| failure(self.sink.name(), cause))?,
                )?;
            }
            self.waiting_bytes -= rows.len();
            self.waiting.get_mut(name).into_iter().for_each(Vec::clear);
            // This takes the lock again. If that fails, so does the next write.
            if name.is_empty() {
                self.open_files.end_of(name).ok();
            }
            entry.remove();
        }
        Ok(())
    }
}

impl Output for AppendedFiles {
    fn write(&mut self, rows: &RecordBatch) -> Result<Vec<Refusal>, Error> {
        let max_bytes = if self.sink.pattern.rotates() { ROTATING_BUFFER_BYTES } else { BUFFER_BYTES };
        if self.waiting_bytes >= max_bytes || self.waiting.len() >= MAX_FILES_WAITING {
            self.drain()?;
        }
        Ok(self.encode(rows))
    }

    /// A frame for every few rows would be larger than the rows, so compressed rows wait for a tick.
    fn flush(&mut self) -> Result<(), Error> {
        if matches!(self.sink.layout, FileLayout::Compressed(..)) { Ok(()) } else { self.drain() }
    }

    fn sync(&mut self) -> Result<Option<Offset>, Error> {
        self.drain()?;
        let names: BTreeSet<String> = match &self.commits {
            _ if !self.sink.pattern.rotates() => [String::new()].into(),
            Some(commits) => commits.staged.iter().chain(self.open_files.open_names()).cloned().collect(),
            None => BTreeSet::new(),
        };
        let ends = names.into_iter().map(|name| self.open_files.end_of(&name).map(|end| (name, end)));
        let ends = ends.collect::<Result<_, _>>()?;
        self.open_files.sync()?;
        let header_hash = xxh3_64(&self.sink.layout.header_line());
        Ok(Some(
            SinkOffset { header_hash, ends, replaced: self.open_files.replaced.clone(), is_reset: false }
                .into_offset(),
        ))
    }

    /// Records the rows' files, so that the offset can say where each file ends before the commit.
    fn validate(&mut self, rows: &RecordBatch) -> Vec<Refusal> {
        if !self.sink.pattern.rotates() {
            return self.inexpressible(rows);
        }
        let (groups, refusals) = self.route(rows);
        if let Some(commits) = &mut self.commits {
            commits.staged.extend(groups.into_keys());
        }
        refusals
    }

    fn commit(&mut self, checkpoint: u64, rows: &[RecordBatch]) -> Result<Vec<Refusal>, Error> {
        let Some(commits) = &mut self.commits else {
            return Err(failure(self.sink.name(), io::Error::other("it was not opened for commits")));
        };
        let (commit, mut refusals) = (Commit { sink: commits.sink, checkpoint }, Vec::new());
        if commits.under_way.replace(commit).is_none() {
            let mut before = 0;
            for rows in rows {
                refusals
                    .extend(self.encode(rows).into_iter().map(|it| Refusal { row: before + it.row, ..it }));
                before += rows.num_rows();
            }
        }
        self.repeat_commit(commit)?;
        self.drain()?;
        if let Some(commits) = &mut self.commits {
            commits.under_way = None;
            commits.staged.clear();
        }
        Ok(refusals)
    }

    fn tick_every(&self) -> Option<Duration> {
        match self.sink.layout {
            FileLayout::Compressed(..) if self.commits.is_none() => Some(TICK),
            FileLayout::Journal(_) if self.sink.pattern.rotates() => Some(TICK),
            _ => self.retention.as_ref().map(Retention::interval),
        }
    }

    fn tick(&mut self) -> Result<(), Error> {
        self.expire();
        if self.commits.is_none() {
            self.drain()?;
        }
        self.finish_due()
    }

    fn finish(&mut self) -> Result<(), Error> {
        // A commit that has failed is made by the next run.
        if self.commits.is_none() {
            self.drain()?;
        }
        if !self.sink.pattern.rotates() {
            return self.finish_file("", !self.sink.pattern.path_of("").exists());
        }
        self.unfinished.names().iter().try_for_each(|name| self.finish_file(name, false))
    }
}
