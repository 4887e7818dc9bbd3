//! Reads one followed file, as far as it has been written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use contextor_formats::file::{Compression, StreamReader};
use contextor_model::connector::{Chunk, Error};

use super::offset::FollowOffset;
use super::stream::{HashedContent, RawFile, SharedReader, unpacked};
use crate::file::source::run::{StreamInput, cannot_read, refusal};

/// A reader that starts at the file's beginning, to get the header, and gives only the rows after the offset.
pub struct Tail {
    pub raw: SharedReader<RawFile>,
    /// The path for messages and for `$file`.
    path: PathBuf,
    content: SharedReader<HashedContent>,
    reader: Option<StreamReader>,
    has_skipped: bool,
    /// How many bytes have been counted as work.
    worked: u64,
}

impl Tail {
    pub fn new(file: File, compression: Option<Compression>, path: PathBuf) -> Self {
        let raw = SharedReader::new(RawFile::of(file));
        let content = SharedReader::new(HashedContent::of(unpacked(raw.share(), compression)));
        Tail { raw, path, content, reader: None, has_skipped: false, worked: 0 }
    }

    pub fn is_open(&self) -> bool {
        self.raw.lock().file.is_some()
    }

    pub fn is_rewritten(&self) -> bool {
        self.raw.lock().is_rewritten
    }

    /// Marks the end of the file, so that a last line without a line end counts as a row.
    pub fn end(&mut self) {
        self.content.lock().is_ending = true;
    }

    /// Returns the next chunk and moves the offset past it. Returns None if there is no whole record for now.
    pub fn next_chunk(
        &mut self,
        input: &StreamInput,
        offset: &mut FollowOffset,
    ) -> Result<Option<Chunk>, Error> {
        if self.reader.is_none() {
            self.content.lock().rewind();
            match input.open(Box::new(self.content.share()), &self.path, true) {
                Err(_) if self.content.lock().is_starved => {
                    if offset.resume_at.line == 0 {
                        offset.fingerprint = self.content.lock().hasher.all();
                    }
                    return Ok(None);
                }
                opened => self.reader = Some(opened?),
            }
            self.content.lock().release_head();
        }
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let failed = |cause| cannot_read(&self.path, cause);
        if !self.has_skipped {
            if unless_starved(reader.skip_to(offset.resume_at)).map_err(failed)?.is_none() {
                return Ok(None);
            }
            // The file may have been written anew since it was compared.
            if !self.content.lock().hasher.all().agrees_with(&offset.fingerprint) {
                self.raw.lock().is_rewritten = true;
                return Ok(None);
            }
            self.has_skipped = true;
        }
        let batch = unless_starved(reader.next_batch()).map_err(failed)?.flatten();
        let content = self.content.lock();
        offset.resume_at = reader.offset();
        offset.is_complete = batch.is_none() && self.raw.lock().is_at_limit() && !reader.has_partial_record();
        offset.fingerprint = match (reader.is_in_array(), offset.resume_at.begins_line()) {
            (true, _) => content.hasher.open_array(),
            (false, true) => content.hasher.whole_lines(),
            (false, false) => content.hasher.all(),
        };
        let Some(batch) = batch else { return Ok(None) };
        let work = offset.fingerprint.length.saturating_sub(self.worked);
        self.worked += work;
        reader.chunk(batch, work).map(Some).map_err(|problems| refusal(&self.path, problems))
    }
}

fn unless_starved<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        read => read.map(Some),
    }
}
