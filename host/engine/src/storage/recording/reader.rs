//! Reads a recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use contextor_model::Field;
use contextor_model::connector::Chunk;
use contextor_model::plan::SourcePlan;

use super::playback::{Playback, Reel};
use super::{EXTENSION, Entry, Heading, MAGIC, Table};
use crate::data::arrival::Arrival;
use crate::data::source_event::{Content, Heard};
use crate::error::Error;
use crate::storage::records::{Found, RecordFile};

pub struct Recording {
    started: Arrival,
    /// By the names of sources.
    tapes: BTreeMap<String, (PathBuf, Heading)>,
}

impl Recording {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let (mut tapes, mut starts) = (BTreeMap::new(), Vec::new());
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != EXTENSION) {
                continue;
            }
            let mut records = RecordFile::open(path.clone(), MAGIC, 0)?;
            let Found::Record(Entry::Heading(started, heading)) = records.next()? else {
                return Err(records.damage());
            };
            // A spool's backlog has arrived before the run that reads it.
            if let Found::Record(Entry::Messages(first, _)) = records.next()? {
                starts.push(first);
            }
            starts.push(started);
            tapes.insert(heading.source.clone(), (path, heading));
        }
        let started = starts.into_iter().min_by_key(|start| start.now);
        let nothing = || io::Error::new(io::ErrorKind::NotFound, "there is no tape in it");
        Ok(Recording { started: started.ok_or_else(nothing)?, tapes })
    }

    pub fn heading(&self, source: &str) -> Option<&Heading> {
        self.tapes.get(source).map(|(_, heading)| heading)
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.tapes.keys().map(String::as_str)
    }

    pub fn playback(&self) -> Playback {
        let reels = self.tapes.iter().map(|(name, (path, _))| (name.clone(), Reel::Tape(path.clone())));
        Playback::of_reels(self.started, reels)
    }
}

/// Fits a tape to the source that it is played to.
pub struct Tape {
    path: PathBuf,
    records: RecordFile,
    plan: Arc<SourcePlan>,
    heading: Option<Heading>,
}

impl Tape {
    pub fn open(path: PathBuf, plan: Arc<SourcePlan>) -> Result<Self, Error> {
        match RecordFile::open(path.clone(), MAGIC, 0) {
            Ok(records) => Ok(Tape { path, records, plan, heading: None }),
            Err(cause) => Err(Error::Recording { path, cause }),
        }
    }

    pub fn next(&mut self) -> Result<Option<Heard>, Error> {
        self.read().map_err(|cause| Error::Recording { path: self.path.clone(), cause })
    }

    fn read(&mut self) -> io::Result<Option<Heard>> {
        loop {
            let entry = match self.records.next()? {
                Found::Record(entry) => entry,
                Found::End => return Ok(None),
                Found::Torn => {
                    tracing::warn!("{} is cut short, at byte {}", self.path.display(), self.records.position);
                    return Ok(None);
                }
            };
            let rows = |content, arrival| Heard::Rows { content, offset: None, arrival };
            return Ok(Some(match (entry, &self.plan.history) {
                (Entry::Heading(_, heading), _) => {
                    self.heading = Some(heading);
                    continue;
                }
                (Entry::Messages(arrival, messages), _) => rows(Content::Messages(messages.into()), arrival),
                (Entry::Rows(arrival, table), _) => {
                    let recorded = self.heading.as_ref().map(|heading| &heading.fields[..]);
                    rows(
                        Content::Chunk(self.chunk(
                            table,
                            recorded,
                            self.plan.source.info().fields.as_slice(),
                        )?),
                        arrival,
                    )
                }
                (Entry::Past(arrival, table), Some(history)) => {
                    let recorded =
                        self.heading.as_ref().and_then(|heading| heading.history_fields.as_deref());
                    Heard::Past {
                        chunk: self.chunk(table, recorded, history.source.info().fields.as_slice())?,
                        arrival,
                    }
                }
                (Entry::Past(..), None) => continue,
                (Entry::Tick(arrival), _) => Heard::Tick(arrival),
            }));
        }
    }

    fn chunk(&self, table: Table, recorded: Option<&[Field]>, wanted: &[Field]) -> io::Result<Chunk> {
        let decoded = recorded.and_then(|recorded| table.decode(recorded, wanted));
        let decoded = decoded.ok_or_else(|| self.records.damage())?;
        Ok(Chunk::new(0, move || decoded))
    }
}
