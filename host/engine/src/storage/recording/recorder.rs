//! Writes a recording. Each entry reaches the operating system before its rows are sent on, so a run that is killed
//! leaves a complete recording.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use contextor_model::connector::{Decoded, Message};
use contextor_model::plan::SourcePlan;
use contextor_model::time::SECOND;
use parking_lot::Mutex;

use super::{EXTENSION, Entry, MAGIC, RecordedRows, RecordingHeader};
use crate::data::Arrival;
use crate::error::Error;
use crate::storage::records;

/// Ticks are recorded at most this often. No result depends on them; they only show how far a killed run came.
const TICK_INTERVAL: i64 = SECOND;

pub struct Recorder {
    folder: PathBuf,
    /// By the name of the source.
    files: Mutex<BTreeMap<String, PathBuf>>,
}

impl Recorder {
    /// `folder` must be new or empty.
    pub fn create(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        if fs::read_dir(&folder)?.next().is_some() {
            return Err(io::Error::new(io::ErrorKind::DirectoryNotEmpty, "it is not empty"));
        }
        Ok(Recorder { folder, files: Mutex::default() })
    }

    /// Returns None for a source that a replay can read again itself.
    pub(crate) fn writer_for(
        &self,
        plan: &SourcePlan,
        started: Arrival,
    ) -> Result<Option<RecordingWriter>, Error> {
        if plan.source.info().is_repeatable() {
            return Ok(None);
        }
        let mut files = self.files.lock();
        let next = self.folder.join(format!("{}.{EXTENSION}", files.len() + 1));
        let path = files.entry(plan.name.clone()).or_insert(next).clone();
        let opened = File::options().create(true).append(true).open(&path).and_then(|mut file| {
            if file.metadata()?.len() == 0 {
                file.write_all(MAGIC)?;
            }
            Ok(file)
        });
        let file = opened.map_err(|cause| Error::Recording { path: path.clone(), cause })?;
        let header = RecordingHeader {
            source: plan.name.clone(),
            connector: plan.connector.into(),
            is_live: plan.source.info().is_live,
            has_messages: plan.source.info().reads_messages,
            fields: plan.source.info().fields.clone(),
            history_fields: plan.history.as_ref().map(|history| history.source.info().fields.clone()),
        };
        let mut recording =
            RecordingWriter { path, file, last_tick: i64::MIN, headers: plan.source.info().headers.clone() };
        recording.write(&Entry::Header(started, header)).map(|()| Some(recording))
    }
}

/// Writes one source's file, while one plan runs.
pub struct RecordingWriter {
    path: PathBuf,
    file: File,
    last_tick: i64,
    /// The message headers to record, or None for all.
    headers: Option<Vec<String>>,
}

impl RecordingWriter {
    /// `messages` are what the rows were decoded from, if the source reads any.
    pub fn rows(
        &mut self,
        arrival: Arrival,
        messages: Option<&[Message]>,
        rows: &[Decoded],
    ) -> Result<(), Error> {
        match messages {
            Some([]) => Ok(()),
            Some(messages) => {
                let mut messages = messages.to_vec();
                messages.iter_mut().for_each(|message| message.keep_headers(self.headers.as_deref()));
                self.write(&Entry::Messages(arrival, Cow::Owned(messages)))
            }
            None => {
                rows.iter().try_for_each(|rows| self.write(&Entry::Rows(arrival, RecordedRows::of(rows))))
            }
        }
    }

    pub fn backfill(&mut self, arrival: Arrival, rows: &[Decoded]) -> Result<(), Error> {
        rows.iter().try_for_each(|rows| self.write(&Entry::Backfill(arrival, RecordedRows::of(rows))))
    }

    pub fn tick(&mut self, arrival: Arrival) -> Result<(), Error> {
        if arrival.now < self.last_tick.saturating_add(TICK_INTERVAL) {
            return Ok(());
        }
        self.last_tick = arrival.now;
        self.write(&Entry::Tick(arrival))
    }

    pub fn end(&mut self, arrival: Option<Arrival>) -> Result<(), Error> {
        arrival.into_iter().try_for_each(|arrival| self.write(&Entry::Tick(arrival)))?;
        self.file.sync_data().map_err(|cause| self.failure(cause))
    }

    fn write(&mut self, entry: &Entry) -> Result<(), Error> {
        records::encode(entry)
            .and_then(|bytes| self.file.write_all(&bytes))
            .map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::Recording { path: self.path.clone(), cause }
    }
}
