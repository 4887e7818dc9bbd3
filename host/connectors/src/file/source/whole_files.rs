//! Reads files whose format needs them complete and seekable.

use std::sync::Arc;

use contextor_formats::field::Rule;
use contextor_formats::file::{FileOffset, WholeFileDecoder};
use contextor_model::connector::{Error, Offset};

use super::progress::{Checksum, Start, replaced};
use super::run::{ChunkSender, FileInput, cannot_read, progress_log, refusal};
use crate::file::location::Location;

pub struct WholeFileInput {
    pub location: Arc<Location>,
    pub decoder: WholeFileDecoder,
    pub rules: Vec<Rule>,
}

impl FileInput for WholeFileInput {
    fn read(&self, sender: &ChunkSender, offset: Option<&Offset>) -> Result<(), Error> {
        let Location::Files { paths, .. } = &*self.location else { return Ok(()) };
        let mut log = progress_log(&self.location, offset)?;
        for (index, path) in paths.iter().enumerate() {
            let first = match log.start_of(index, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => 0,
                Start::At(offset) => offset.rows_before(),
            };
            let failed = |cause| cannot_read(path, cause);
            log.open(path);
            let (file, whole) = (
                self.decoder.open(path).map_err(failed)?,
                Checksum::of_start(path, u64::MAX).map_err(failed)?,
            );
            let file = file.select(&self.rules).map_err(|problems| refusal(path, problems))?;
            let mut chunks = file.chunks(self.location.name_of(path), first).map_err(failed)?.peekable();
            while let Some(read) = chunks.next() {
                let (chunk, rows) = read.map_err(failed)?;
                let offset = log.offset(whole, FileOffset::after_rows(rows), chunks.peek().is_none());
                if sender.blocking_send(chunk.up_to(offset)).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
