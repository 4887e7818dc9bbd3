//! Turns a journal into its finished file exactly once, wherever a crash interrupts the work.
//!
//! The file is written under a hidden name. Renaming the journal then marks the file as complete, and the file gets the
//! first free name. So no reader ever sees half a file, and no file is replaced.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_formats::WholeFileEncoder;
use contextor_model::Field;
use contextor_model::connector::Error;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::{Commit, JournalReader};
use super::locked::{self, LockedFile, folder_of};
use super::numbered;

const JOURNAL: &str = ".rows";
const UNFINISHED: &str = ".tmp";
const CONVERTED: &str = ".done";

/// The metadata key of a file's last commit. The value has the sink's hash, the checkpoint and the hash of the cells.
const COMMIT_KEY: &str = "contextor.commit.1";

pub struct WholeFileFormat {
    pub fields: Vec<Field>,
    pub encoder: Arc<dyn WholeFileEncoder>,
}

fn hidden(file: &Path, ending: &str) -> PathBuf {
    file.with_file_name(format!(".{}{ending}", file.file_name().unwrap_or_default().display()))
}

pub fn journal_of(file: &Path) -> PathBuf {
    hidden(file, JOURNAL)
}

/// Returns the name of the file that this journal is for, or None if `name` is not a journal.
pub fn file_for_journal(name: &str) -> Option<String> {
    let (folder, name) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    let name = name.strip_prefix('.')?;
    Some(format!("{folder}{}", name.strip_suffix(JOURNAL).or(name.strip_suffix(CONVERTED))?))
}

/// Removes the file and its numbered successors.
pub fn remove_all(file: &Path) -> io::Result<()> {
    numbered::taken(file).try_for_each(fs::remove_file)
}

impl WholeFileFormat {
    /// Whether a finished file has these encoded rows from this commit.
    pub fn has_commit(&self, file: &Path, commit: Commit, rows: &[u8]) -> Result<bool, Error> {
        let noted = |file: PathBuf| {
            let entry = self.encoder.metadata(&File::open(file).ok()?, COMMIT_KEY)?;
            let numbers: Option<Vec<u64>> = entry.split(' ').map(|it| it.parse().ok()).collect();
            <[u64; 3]>::try_from(numbers?).ok()
        };
        let mut has = false;
        for [sink, checkpoint, sum] in numbered::taken(file).filter_map(noted) {
            if sink == commit.sink && checkpoint > commit.checkpoint {
                return Err(Error::Ahead);
            }
            has |= checkpoint == commit.checkpoint && sum == xxh3_64(rows);
        }
        Ok(has)
    }

    /// Converts the file's journal, if there is one. With `even_if_empty`, a journal without rows makes a file too.
    pub fn finish(&self, file: &Path, even_if_empty: bool, is_durable: bool) -> io::Result<()> {
        let sync = |path: &Path| if is_durable { locked::sync(path) } else { Ok(()) };
        let (journal, unfinished) = (journal_of(file), hidden(file, UNFINISHED));
        give_name(file)?;
        if !journal.exists() {
            return Ok(());
        }
        let source = LockedFile::open(&journal)?;
        let converted = self.convert(&source, &unfinished, even_if_empty, file);
        if !converted.inspect_err(|_| _ = fs::remove_file(&unfinished))? {
            return fs::remove_file(journal);
        }
        sync(&unfinished)?;
        sync(folder_of(file))?;
        fs::rename(journal, hidden(file, CONVERTED))?;
        give_name(file)?;
        sync(folder_of(file))
    }

    /// Returns whether a file was written.
    fn convert(&self, journal: &LockedFile, to: &Path, even_if_empty: bool, file: &Path) -> io::Result<bool> {
        // The last commit is found first, since a format may keep its metadata in its header.
        let mut reader = JournalReader::new(journal.file())?;
        while reader.next_rows()?.is_some() {}
        let (commit, mut reader) = (reader.commit, JournalReader::new(journal.file())?);
        let mut rows = reader.next_rows()?;
        let is_wanted = rows.is_some() || even_if_empty;
        if is_wanted {
            let fields = reader.fields.as_ref().unwrap_or(&self.fields);
            let mut writer = self.encoder.create(Box::new(File::create(to)?), fields)?;
            if let Some((Commit { sink, checkpoint }, sum)) = commit {
                writer.set_metadata(COMMIT_KEY, format!("{sink} {checkpoint} {sum}"));
            }
            while let Some(batch) = rows {
                writer.write(&batch)?;
                rows = reader.next_rows()?;
            }
            writer.finish()?;
        }
        let left = journal.length().saturating_sub(reader.whole_length);
        if left > 0 {
            tracing::warn!(
                "The last {left} bytes that were written for {} are not whole, and are dropped",
                file.display()
            );
        }
        Ok(is_wanted)
    }
}

/// Gives a converted file its final name. Does nothing unless the conversion is complete.
fn give_name(file: &Path) -> io::Result<()> {
    let (unfinished, converted) = (hidden(file, UNFINISHED), hidden(file, CONVERTED));
    if !converted.exists() {
        return Ok(());
    }
    if unfinished.exists() {
        let free = numbered::first_free(file);
        fs::rename(unfinished, &free)?;
        if free != file {
            tracing::info!("{} exists, so the rows are in {}", file.display(), free.display());
        }
    }
    fs::remove_file(converted)
}
