//! Matches the source's files to the content that has been read, across renames, copies and rotations.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_formats::file::quoted;
use contextor_model::connector::Error;

use super::fingerprint::Comparison;
use super::listing::{Candidate, ListedFile, Listing, SIGNIFICANT_BYTES};
use super::offset::{FileId, FollowOffset};
use super::{FollowedFile, Follower, LISTING_SHARE};
use crate::file::source::progress::Stamp;
use crate::file::source::run::cannot_read;

/// A copy under another name is read as a file of its own if the original is still there `COPY_SETTLES` after the copy
/// last changed, or at the latest after `COPY_MAX_WAIT`.
const COPY_SETTLES: Duration = Duration::from_secs(2);
const COPY_MAX_WAIT: Duration = Duration::from_secs(60);

/// This many offsets of files that have gone are always kept. The others are forgotten as new files come, and not
/// before, since a folder may be out of reach for a while.
const GONE_KEPT: usize = 16;

/// A file that cannot yet be told to be new or a copy, and is examined again later.
pub struct Undecided {
    stamp: Stamp,
    changed: Instant,
    since: Instant,
    /// Comparing a large file takes long, so it is not done at every poll.
    next_look: Instant,
    has_warned: bool,
}

enum Verdict {
    /// The file holds the followed content with this index.
    Known(usize),
    New,
    /// All the file's rows have been read from a longer original, which has gone.
    Stale,
    Undecided,
}

impl Follower<'_> {
    /// Marks the files that can simply be read further, and returns the other files.
    pub(super) fn recognise(&mut self, listing: &Listing) -> Result<Vec<ListedFile>, Error> {
        let mut unknown: HashMap<_, _> = listing.files.iter().map(|listed| (listed.id, listed)).collect();
        for followed in self.followed.iter_mut().rev() {
            let listed = unknown.get(&followed.offset.id).copied();
            let was_listed = std::mem::take(&mut followed.is_listed);
            if let Some(listed) = listed
                && followed.is_intact(listed).map_err(|cause| cannot_read(&listed.path, cause))?
            {
                unknown.remove(&listed.id);
                followed.list_as(listed);
            } else if was_listed {
                followed.changed = Instant::now();
            }
        }
        self.undecided.retain(|id, _| unknown.contains_key(id));
        Ok(listing.files.iter().filter(|listed| unknown.contains_key(&listed.id)).cloned().collect())
    }

    /// Reads the rest of a file that was rotated out of reach: while no run had it open, or by copying and emptying it.
    pub(super) fn seek_rotated(&mut self, index: usize, listing: &mut Listing) -> Result<(), Error> {
        let followed = &mut self.followed[index];
        let is_in_reach = followed.tail.as_ref().is_some_and(|tail| tail.is_open() && !tail.is_rewritten());
        if followed.is_listed || is_in_reach || std::mem::replace(&mut followed.was_sought, true) {
            return Ok(());
        }
        let (offset, path) = (followed.offset.clone(), followed.path.clone());
        if !self.input.location.covers(&offset.path) {
            return Ok(());
        }
        for rotated in listing.rotations_of(&offset) {
            if rotated.stamp == offset.stamp && offset.is_complete {
                self.followed[index].was_found = true;
                break;
            }
            // The rotated file is not one of the source's files, so it need not be readable.
            let Ok(Some(candidate)) = Candidate::open(&rotated, self.input.decoder.is_raw(&path)) else {
                continue;
            };
            if matches!(candidate.compare(&offset.fingerprint), Ok(Comparison::Continues)) {
                let followed = &mut self.followed[index];
                (followed.tail, followed.is_current, followed.was_found) =
                    (Some(candidate.into_tail(path)), false, true);
                self.read(index)?;
                // Keep only the original file open, since the logger never appends to a copy.
                if let Some(tail) = self.followed[index].tail.as_ref().filter(|_| rotated.id != offset.id) {
                    tail.raw.lock().file = None;
                }
                break;
            }
        }
        Ok(())
    }

    /// Reads the files that were not recognised, beginning with those that continue from an offset.
    pub(super) fn take_up(&mut self, unknown: &[ListedFile], newest: u128) -> Result<(), Error> {
        let mut new = Vec::new();
        for listed in unknown {
            let is_untouched = |it: &FollowedFile| {
                let FollowOffset { id, stamp, is_complete, .. } = *it.offset;
                id.is_none() && is_complete && stamp == listed.stamp && listed.succeeds(&it.offset)
            };
            if let Some(followed) = self.followed.iter_mut().find(|it| is_untouched(it)) {
                followed.list_as(listed);
                continue;
            }
            if self.undecided.get(&listed.id).is_some_and(|waiting| waiting.next_look > Instant::now()) {
                continue;
            }
            match self.examine(listed)? {
                Some((Verdict::Known(index), candidate)) => self.start(index, listed, candidate, newest)?,
                Some((Verdict::New | Verdict::Stale, _)) => new.push(listed),
                _ => {}
            }
        }
        for listed in new {
            // Examine the file again, since it may be a copy of the new file that was just read.
            let Some((verdict, candidate)) = self.examine(listed)? else { continue };
            let index = match verdict {
                Verdict::Known(index) => index,
                Verdict::Undecided => continue,
                Verdict::New | Verdict::Stale => {
                    self.rotate(listed)?;
                    self.forget_some(unknown);
                    let is_stale = matches!(verdict, Verdict::Stale);
                    self.followed
                        .push(FollowedFile { is_stale, ..FollowedFile::new(FollowOffset::default()) });
                    self.followed.len() - 1
                }
            };
            self.start(index, listed, candidate, newest)?;
        }
        Ok(())
    }

    fn examine(&mut self, listed: &ListedFile) -> Result<Option<(Verdict, Candidate)>, Error> {
        let Some(candidate) = self.open(listed)? else { return Ok(None) };
        let verdict = self.judge(listed, &candidate).map_err(|cause| cannot_read(&listed.path, cause))?;
        Ok(Some((verdict, candidate)))
    }

    /// Returns None if there is nothing to read yet. A writer goes on with the old file until the new file has content.
    fn open(&mut self, listed: &ListedFile) -> Result<Option<Candidate>, Error> {
        if listed.stamp.0 == 0 {
            return Ok(None);
        }
        match Candidate::open(listed, self.input.decoder.is_raw(&listed.path)) {
            // Tools make a file first, and give it its owner and mode afterwards.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.wait_for(listed)
                    .warn_once(&format!("cannot be read, and is tried again: {error}"), listed);
                Ok(None)
            }
            opened => {
                Ok(opened.map_err(|cause| cannot_read(&listed.path, cause))?.filter(|it| !it.is_empty()))
            }
        }
    }

    fn judge(&mut self, listed: &ListedFile, candidate: &Candidate) -> io::Result<Verdict> {
        let is_own = |it: &FollowedFile| !it.is_listed && listed.succeeds(&it.offset);
        let mut related: Vec<_> = (self.followed.iter().enumerate())
            .filter(|(_, it)| candidate.begins_like(&it.offset.fingerprint))
            .filter(|(_, it)| is_own(it) || listed.may_be_copy_of(&it.offset, it.was_seen))
            .collect();
        // Compare with this path's own content first. Then take the longest content, since every file continues content
        // that was only a header.
        related.sort_by_key(|(index, it)| Reverse((is_own(it), it.offset.fingerprint.length, *index)));
        let (began, mut verdict, mut is_incomplete, mut is_copy) =
            (Instant::now(), Verdict::New, false, false);
        for (index, followed) in related {
            match candidate.compare(&followed.offset.fingerprint)? {
                Comparison::Continues if !followed.is_listed => {
                    verdict = Verdict::Known(index);
                    break;
                }
                Comparison::Shorter if is_own(followed) => is_incomplete = true,
                Comparison::Shorter
                    if !followed.is_listed && candidate.is_significant(listed, &followed.offset) =>
                {
                    (verdict, is_copy) = (Verdict::Stale, true);
                }
                Comparison::Continues | Comparison::Shorter => is_copy = true,
                Comparison::Differs => {}
            }
        }
        let waiting = self.wait_for(listed);
        let is_settled = waiting.changed.elapsed() > COPY_SETTLES || waiting.since.elapsed() > COPY_MAX_WAIT;
        waiting.next_look = began + began.elapsed() * LISTING_SHARE;
        if is_incomplete && listed.stamp.0 >= SIGNIFICANT_BYTES {
            waiting.warn_once("has become shorter, and is not read until it has grown again", listed);
        }
        Ok(if is_incomplete || is_copy && !is_settled { Verdict::Undecided } else { verdict })
    }

    fn wait_for(&mut self, listed: &ListedFile) -> &mut Undecided {
        let (stamp, now) = (listed.stamp, Instant::now());
        let first = Undecided { stamp, changed: now, since: now, next_look: now, has_warned: false };
        let waiting = self.undecided.entry(listed.id).or_insert(first);
        if waiting.stamp != stamp {
            (waiting.stamp, waiting.changed) = (stamp, now);
        }
        waiting
    }

    fn start(
        &mut self,
        index: usize,
        listed: &ListedFile,
        file: Candidate,
        newest: u128,
    ) -> Result<(), Error> {
        let followed = &mut self.followed[index];
        followed.list_as(listed);
        (followed.tail, followed.is_current) = (Some(file.into_tail(listed.path.clone())), false);
        self.undecided.remove(&listed.id);
        self.read(index)?;
        if self.followed[index].is_stale {
            self.finish(index)?;
            self.followed[index].is_stale = false;
        }
        self.finish_if_abandoned(index, newest)?;
        self.close_surplus();
        Ok(())
    }

    /// Finishes the content whose path a new file has taken.
    fn rotate(&mut self, listed: &ListedFile) -> Result<(), Error> {
        for index in 0..self.followed.len() {
            let old = &mut self.followed[index];
            if old.is_listed || !listed.succeeds(&old.offset) {
                continue;
            }
            if !old.was_seen && !old.was_found && !old.offset.is_rotated {
                tracing::warn!(
                    "{} was replaced; what was added to the old file since the checkpoint is not read",
                    listed.path.display()
                );
            }
            let offset = Arc::make_mut(&mut old.offset);
            offset.is_rotated = true;
            offset.id.take_if(|id| Some(*id) == listed.id);
            if !offset.is_complete {
                self.finish(index)?;
            }
        }
        Ok(())
    }

    /// Forgets two old offsets for each new file, so that the list shrinks again after many files were deleted.
    fn forget_some(&mut self, unknown: &[ListedFile]) {
        let is_closed = |it: &FollowedFile| !it.is_listed && it.tail.is_none();
        let is_gone =
            |it: &FollowedFile| is_closed(it) && !unknown.iter().any(|listed| listed.succeeds(&it.offset));
        let mut surplus =
            self.followed.iter().filter(|it| is_closed(it)).count().saturating_sub(GONE_KEPT).min(2);
        self.followed.retain(|it| {
            let is_forgotten = surplus > 0 && is_gone(it);
            surplus -= usize::from(is_forgotten);
            !is_forgotten
        });
    }
}

impl Undecided {
    fn warn_once(&mut self, what: &str, listed: &ListedFile) {
        if self.changed.elapsed() > COPY_SETTLES && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{} {what}", quoted(&listed.path));
        }
    }
}

impl FollowedFile {
    /// Whether the listed file, which has this content's id, still holds the content and can be read further.
    fn is_intact(&mut self, listed: &ListedFile) -> io::Result<bool> {
        let is_untouched = listed.stamp == self.offset.stamp;
        let Some(tail) = &self.tail else { return Ok(is_untouched && self.offset.is_complete) };
        let mut raw = tail.raw.lock();
        // A tail that a search has found may be reading a copy.
        if self.was_found {
            return Ok(false);
        }
        if raw.file.is_none() && !is_untouched {
            let is_same = |file: &File| file.metadata().is_ok_and(|it| FileId::of(&it) == listed.id);
            raw.file = File::open(&listed.path).ok().filter(is_same);
        }
        raw.check()?;
        Ok(!raw.is_rewritten && (is_untouched || raw.file.is_some()))
    }

    fn list_as(&mut self, listed: &ListedFile) {
        (self.is_listed, self.was_seen, self.was_sought, self.was_found) = (true, true, false, false);
        if self.offset.path != listed.absolute || self.offset.id != listed.id || self.offset.is_rotated {
            let offset = Arc::make_mut(&mut self.offset);
            (offset.path, offset.id, offset.is_rotated) = (listed.absolute.clone(), listed.id, false);
        }
        self.path.clone_from(&listed.path);
    }
}
