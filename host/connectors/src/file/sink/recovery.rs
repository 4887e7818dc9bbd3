//! Checks and repairs a file that an earlier run or a crash has left, so that the sink can append to it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use contextor_formats::file::quoted;
use contextor_model::connector::{Error, WriterContext};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::FileLayout;
use super::locked::{self, LockedFile, folder_of};
use super::offset::{FileEnd, SinkOffset, name_hash};
use crate::file::location::identity;

const OTHER_COLUMNS: &str = "has other columns than the rows have now";
const NOT_AS_LEFT: &str = "is not as the last run left it";

fn refusal(path: &Path, fault: &str) -> String {
    format!("{} {fault}; move it away to begin a new one", quoted(path))
}

/// Checks that a sink that does not rotate may append to this file. The check changes nothing.
pub fn check(path: &Path, layout: &FileLayout, context: &WriterContext) -> Result<(), Error> {
    let saved = SinkOffset::of(context)?;
    let is_replaced = saved.replaced.is_some_and(|replaced| !replaced.contains(&name_hash("")));
    if is_replaced || saved.is_reset || !path.metadata().is_ok_and(|found| found.len() > 0) {
        return Ok(());
    }
    let fault = File::open(path).and_then(|file| {
        let (fits, header) = (layout.fits(&file)?, layout.header_line());
        let is_same = saved.ends.get("").map(|end| end.is_in(&file)).transpose()?;
        Ok(match is_same {
            Some(true) if saved.header_hash == xxh3_64(&header) => None,
            Some(true) => (!fits || header.is_empty()).then_some(OTHER_COLUMNS),
            Some(false) => (!fits).then_some(NOT_AS_LEFT),
            None => (!fits).then_some(OTHER_COLUMNS),
        })
    });
    match fault.map_err(|cause| Error::Io { action: format!("read {}", quoted(path)), cause })? {
        None => Ok(()),
        // Only a run with state can be reset.
        Some(fault) if context.identity.is_none() => Err(Error::Refused(refusal(path, fault))),
        Some(fault) => Err(Error::Changed(refusal(path, fault))),
    }
}

/// Makes the file end with a whole row, or returns why the file cannot be appended to. The bytes after `own_from` were
/// written by the run that this run resumes.
pub fn repair(
    file: &mut LockedFile,
    path: &Path,
    layout: &FileLayout,
    own_from: Option<u64>,
) -> io::Result<Option<&'static str>> {
    let from = own_from.unwrap_or(0);
    if from == 0 && !layout.fits(file.file())? {
        return Ok(Some(OTHER_COLUMNS));
    }
    let whole = layout.whole_length(file.file(), from)?;
    match (layout, own_from) {
        _ if whole == file.length() => {}
        // The rows in a long compressed frame that was cut short can still be read, and may be from an earlier run.
        (FileLayout::Compressed(..), None | Some(0)) => return Ok(Some("was left unfinished")),
        (FileLayout::Lines(_), None) => {
            tracing::warn!(
                "The last line of {} has no end, and may be cut short; it is kept",
                path.display()
            );
            file.append(b"\n")?;
        }
        _ => file.truncate(whole)?,
    }
    Ok(None)
}

/// Adds what the file lacks of a commit that belongs right after `end`.
pub fn complete(
    file: &mut LockedFile,
    path: &Path,
    layout: &FileLayout,
    end: FileEnd,
    commit: &[u8],
) -> io::Result<Result<(), Error>> {
    let is_same = end.is_in(file.file())?;
    if !is_same && commit.is_empty() {
        return Ok(Ok(()));
    }
    // A different file at this path can only have been begun for this commit, or just after the commit.
    let (start, mut expected) = if is_same { (end.length, Vec::new()) } else { (0, layout.header()?) };
    let may_be_moved = file.inode() != end.inode && !matches!(layout, FileLayout::Journal(_));
    if !(may_be_moved && moved_file_has(folder_of(path), end, commit)) {
        expected.extend_from_slice(commit);
    }
    let found = locked::read(file.file(), start..start + expected.len() as u64 + 1)?;
    match expected.strip_prefix(&found[..]) {
        Some(missing) => file.append(missing)?,
        None if !is_same => return Ok(Err(Error::Changed(refusal(path, NOT_AS_LEFT)))),
        None if found.len() > expected.len() => return Ok(Err(Error::Ahead)),
        None => file.truncate(start).and_then(|()| file.append(&expected))?,
    }
    Ok(Ok(()))
}

/// Whether the file that ended at `end` got the commit, and was then renamed within its folder.
fn moved_file_has(folder: &Path, end: FileEnd, commit: &[u8]) -> bool {
    let inode = |entry: &fs::DirEntry| {
        let found = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        identity(&found).map(|(_, inode)| inode)
    };
    let has = |file: File| {
        let after = locked::read(&file, end.length..end.length + commit.len() as u64)?;
        io::Result::Ok(end.is_in(&file)? && after == commit)
    };
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    let moved = end.inode.and_then(|_| entries.find(|entry| inode(entry) == end.inode));
    moved.is_some_and(|entry| File::open(entry.path()).and_then(has).unwrap_or(false))
}
