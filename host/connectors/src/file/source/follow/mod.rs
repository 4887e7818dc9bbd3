//! The `follow` setting: polls a file or a pattern, and reads whatever content is new.
//!
//! An offset belongs to content, not to a name or an inode. A file whose last bytes are still in place is simply read
//! further. Any other file is compared with the fingerprints of what has been read: a copy takes over the offset, a
//! copy that is not yet complete is waited for, and anything else is new.

mod fingerprint;
mod listing;
mod matching;
pub mod offset;
mod stream;
mod tail;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use contextor_model::connector::{Error, Offset};
use contextor_model::wording::{counted, grouped};

use self::listing::Listing;
use self::matching::Undecided;
use self::offset::{FileId, FollowOffset, offsets_in};
use self::tail::Tail;
use super::progress::stamp;
use super::run::{ChunkSender, StreamInput, cannot_read};
use crate::file::location::Location;

const POLL: Duration = Duration::from_millis(50);

/// Listing many files may take at most one part in this many of the time.
const LISTING_SHARE: u32 = 20;

/// The files that changed last are kept open, so that they can be read to their end after they are deleted.
const OPEN_FILES: usize = 64;

/// A closed file gives up its buffers if it is smaller than `SMALL_BYTES` or older than `READER_KEPT`. If the file then
/// changes, it is read again from its header.
const SMALL_BYTES: u64 = 256 << 10;
const READER_KEPT: Duration = Duration::from_secs(600);

/// A file that has left the source's files is still read for this long after its last change.
const LINGER: Duration = Duration::from_secs(5);

/// A writer that buffers may leave half a line for hours. After this long, the writer is taken to have moved on to a
/// newer file.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

/// Content that is being followed, or has been.
struct FollowedFile {
    offset: Arc<FollowOffset>,
    /// The path at which the content was last seen.
    path: PathBuf,
    tail: Option<Tail>,
    /// One of the source's files holds the content now.
    is_listed: bool,
    /// One of the source's files has held the content in this run.
    was_seen: bool,
    /// The content's folder has been searched since the content was last listed.
    was_sought: bool,
    /// That search has found the content.
    was_found: bool,
    /// The tail has read all that the file has with the offset's stamp.
    is_current: bool,
    /// The rows that the file has now were already read from another file.
    is_stale: bool,
    changed: Instant,
}

impl FollowedFile {
    fn new(offset: FollowOffset) -> Self {
        FollowedFile {
            path: offset.path.clone().into(),
            offset: Arc::new(offset),
            tail: None,
            is_listed: false,
            was_seen: false,
            was_sought: false,
            was_found: false,
            is_current: false,
            is_stale: false,
            changed: Instant::now(),
        }
    }

    /// Returns the time since the file was last written.
    fn age(&self) -> Duration {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        Duration::from_nanos(now.saturating_sub(self.offset.stamp.1).try_into().unwrap_or(u64::MAX))
    }
}

struct Follower<'a> {
    input: &'a StreamInput,
    sender: &'a ChunkSender,
    /// The oldest first.
    followed: Vec<FollowedFile>,
    undecided: HashMap<Option<FileId>, Undecided>,
}

pub fn run(input: &StreamInput, sender: &ChunkSender, offset: Option<&Offset>) -> Result<(), Error> {
    let followed = restored(&input.location, offset)?.into_iter().map(FollowedFile::new).collect();
    let mut follower = Follower { input, sender, followed, undecided: HashMap::new() };
    while !sender.is_closed() {
        let began = Instant::now();
        let listing = Listing::of(&input.location);
        let pause = POLL.max(began.elapsed() * LISTING_SHARE);
        match follower.poll(listing) {
            Err(Error::PipeClosed) => break,
            polled => polled?,
        }
        std::thread::sleep(pause.saturating_sub(began.elapsed()));
    }
    Ok(())
}

/// Returns the saved offsets. A source that names a single file keeps that file's offset, even if the setting now has
/// another path.
fn restored(location: &Location, offset: Option<&Offset>) -> Result<Vec<FollowOffset>, Error> {
    let mut offsets = offset.map_or(Ok(Vec::new()), offsets_in)?;
    if !location.is_pattern()
        && let Some((_, path)) = location.paths_now().pop()
        && !offsets.iter().any(|offset| offset.path == path && !offset.is_rotated)
        && let Some(last) = offsets.iter_mut().rfind(|offset| !offset.is_rotated)
    {
        last.path = path;
    }
    Ok(offsets)
}

/// See [`contextor_model::connector::Source::describe_offset`].
pub fn describe_offset(location: &Location, offset: &Offset) -> Result<String, Error> {
    let mut offsets = restored(location, Some(offset))?;
    offsets.retain(|offset| !offset.is_rotated);
    Ok(match &offsets[..] {
        [only] => format!("line {} of {}", grouped(only.resume_at.line.max(1)), only.file_name()),
        all => format!("where it was in each of {}", counted(all.len() as u64, "file")),
    })
}

impl Follower<'_> {
    /// Older content is read first, so the rest of yesterday's file comes before today's.
    fn poll(&mut self, mut listing: Listing) -> Result<(), Error> {
        let unknown = self.recognise(&listing)?;
        let newest = listing.files.iter().map(|listed| listed.stamp.1).max().unwrap_or(0);
        for index in 0..self.followed.len() {
            self.read(index)?;
            self.seek_rotated(index, &mut listing)?;
        }
        self.take_up(&unknown, newest)?;
        for index in 0..self.followed.len() {
            self.tidy(index, &listing, newest)?;
        }
        self.close_surplus();
        Ok(())
    }

    /// Reads what has been added, if the file is open.
    fn read(&mut self, index: usize) -> Result<(), Error> {
        let followed = &mut self.followed[index];
        let Some(tail) = &followed.tail else { return Ok(()) };
        let mut raw = tail.raw.lock();
        let Some(file) = raw.file.as_ref().filter(|_| !raw.is_rewritten) else { return Ok(()) };
        let stamp = stamp(&file.metadata().map_err(|cause| cannot_read(&followed.path, cause))?);
        if followed.is_current && stamp == followed.offset.stamp {
            return Ok(());
        }
        raw.check().map_err(|cause| cannot_read(&followed.path, cause))?;
        if raw.is_rewritten {
            return Ok(());
        }
        raw.limit = stamp.0;
        drop(raw);
        let offset = Arc::make_mut(&mut followed.offset);
        (offset.stamp, offset.is_complete) = (stamp, false);
        (followed.is_current, followed.changed) = (true, Instant::now());
        self.send_rows(index)
    }

    fn send_rows(&mut self, index: usize) -> Result<(), Error> {
        loop {
            let FollowedFile { tail: Some(tail), offset, .. } = &mut self.followed[index] else {
                return Ok(());
            };
            let Some(chunk) = tail.next_chunk(self.input, Arc::make_mut(offset))? else { return Ok(()) };
            if self.followed[index].is_stale {
                continue;
            }
            let offset = offset::offset(self.followed.iter().map(|it| it.offset.clone()).collect());
            self.sender.blocking_send(chunk.up_to(offset)).map_err(|_| Error::PipeClosed)?;
        }
    }

    /// Reads a file that nobody writes to any more to its end. The last line counts as a row, even without a line end.
    fn finish(&mut self, index: usize) -> Result<(), Error> {
        let followed = &mut self.followed[index];
        if let Some(tail) = followed.tail.as_mut().filter(|_| !followed.offset.is_complete) {
            tail.end();
            self.send_rows(index)?;
        }
        self.followed[index].tail = None;
        Ok(())
    }

    fn finish_if_abandoned(&mut self, index: usize, newest: u128) -> Result<(), Error> {
        let followed = &self.followed[index];
        let is_abandoned =
            followed.is_listed && followed.offset.stamp.1 < newest && followed.age() > ABANDONED;
        if is_abandoned { self.finish(index) } else { Ok(()) }
    }

    /// Finishes the file if it will not be written to again.
    fn tidy(&mut self, index: usize, listing: &Listing, newest: u128) -> Result<(), Error> {
        let followed = &self.followed[index];
        if followed.tail.is_none() {
            return Ok(());
        }
        // Until other content has taken the path, a copy of this content may still appear there.
        let is_given_up = || {
            followed.offset.is_rotated
                || self.input.location.is_pattern()
                    && !listing.files.iter().any(|listed| listed.absolute == followed.offset.path)
        };
        if !followed.is_listed && followed.changed.elapsed() > LINGER && is_given_up() {
            return self.finish(index);
        }
        self.finish_if_abandoned(index, newest)
    }

    fn close_surplus(&mut self) {
        let is_open = |followed: &&mut FollowedFile| followed.tail.as_ref().is_some_and(Tail::is_open);
        let mut open: Vec<_> = self.followed.iter_mut().filter(is_open).collect();
        open.sort_by_key(|followed| std::cmp::Reverse(followed.offset.stamp.1));
        for tail in open.into_iter().skip(OPEN_FILES).filter_map(|followed| followed.tail.as_ref()) {
            tail.raw.lock().file = None;
        }
        for followed in self.followed.iter_mut().filter(|it| it.tail.is_some() && it.offset.is_complete) {
            let is_cheap = followed.offset.stamp.0 < SMALL_BYTES || followed.age() > READER_KEPT;
            followed.tail.take_if(|tail| is_cheap && !tail.is_open());
        }
    }
}
