//! Reads a recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use contextor_model::Field;
use contextor_model::connector::Chunk;
use contextor_model::plan::SourcePlan;

use super::playback::{Playback, PlaybackInput};
use super::{EXTENSION, Entry, MAGIC, RecordedRows, RecordingHeader};
use crate::data::{Arrival, Payload, SourceEvent};
use crate::error::Error;
use crate::storage::records::{ReadOutcome, RecordFile};

pub struct Recording {
    started: Arrival,
    /// By the name of the source.
    files: BTreeMap<String, (PathBuf, RecordingHeader)>,
}

impl Recording {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let (mut files, mut starts) = (BTreeMap::new(), Vec::new());
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != EXTENSION) {
                continue;
            }
            let mut records = RecordFile::open(path.clone(), MAGIC, 0)?;
            let ReadOutcome::Record(Entry::Header(started, header)) = records.next()? else {
                return Err(records.damage());
            };
            // A spool's backlog arrived before the start of the run that recorded it.
            if let ReadOutcome::Record(Entry::Messages(first, _)) = records.next()? {
                starts.push(first);
            }
            starts.push(started);
            files.insert(header.source.clone(), (path, header));
        }
        let started = starts.into_iter().min_by_key(|start| start.now);
        let nothing = || io::Error::new(io::ErrorKind::NotFound, "there is no tape in it");
        Ok(Recording { started: started.ok_or_else(nothing)?, files })
    }

    pub fn header(&self, source: &str) -> Option<&RecordingHeader> {
        self.files.get(source).map(|(_, header)| header)
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn playback(&self) -> Playback {
        let inputs =
            self.files.iter().map(|(name, (path, _))| (name.clone(), PlaybackInput::File(path.clone())));
        Playback::of_inputs(self.started, inputs)
    }
}

/// Reads one source's file, and adapts its rows to the source that they are played to.
pub struct RecordingReader {
    path: PathBuf,
    records: RecordFile,
    plan: Arc<SourcePlan>,
    header: Option<RecordingHeader>,
}

impl RecordingReader {
    pub fn open(path: PathBuf, plan: Arc<SourcePlan>) -> Result<Self, Error> {
        match RecordFile::open(path.clone(), MAGIC, 0) {
            Ok(records) => Ok(RecordingReader { path, records, plan, header: None }),
            Err(cause) => Err(Error::Recording { path, cause }),
        }
    }

    pub fn next(&mut self) -> Result<Option<SourceEvent>, Error> {
        self.read().map_err(|cause| Error::Recording { path: self.path.clone(), cause })
    }

    fn read(&mut self) -> io::Result<Option<SourceEvent>> {
        loop {
            let entry = match self.records.next()? {
                ReadOutcome::Record(entry) => entry,
                ReadOutcome::End => return Ok(None),
                ReadOutcome::Torn => {
                    tracing::warn!(
                        "{} is cut short, at byte {}",
                        self.path.display(),
                        self.records.byte_offset
                    );
                    return Ok(None);
                }
            };

            return Ok(Some(match (entry, &self.plan.history) {
                (Entry::Header(_, header), _) => {
                    self.header = Some(header);
                    continue;
                }
                (Entry::Messages(arrival, messages), _) => {
                    SourceEvent::rows(Payload::Messages(messages.into()), arrival)
                }
                (Entry::Rows(arrival, table), _) => {
                    let recorded = self.header.as_ref().map(|header| &header.fields[..]);
                    SourceEvent::rows(
                        Payload::Chunk(self.chunk(table, recorded, &self.plan.source.info().fields)?),
                        arrival,
                    )
                }
                (Entry::Backfill(arrival, table), Some(history)) => {
                    let recorded = self.header.as_ref().and_then(|header| header.history_fields.as_deref());
                    SourceEvent::Backfill {
                        chunk: self.chunk(table, recorded, &history.source.info().fields)?,
                        arrival,
                    }
                }
                (Entry::Backfill(..), None) => continue,
                (Entry::Tick(arrival), _) => SourceEvent::Tick(arrival),
            }));
        }
    }

    fn chunk(&self, table: RecordedRows, recorded: Option<&[Field]>, wanted: &[Field]) -> io::Result<Chunk> {
        let decoded = recorded.and_then(|recorded| table.decode(recorded, wanted));
        let decoded = decoded.ok_or_else(|| self.records.damage())?;
        Ok(Chunk::new(0, move || decoded))
    }
}
