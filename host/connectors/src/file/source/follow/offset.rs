//! How far each followed file has been read. These types are part of the state's format.

use std::fs::Metadata;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use contextor_formats::file::FileOffset;
use contextor_model::connector::{Error, Offset};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::fingerprint::Fingerprint;
use crate::file::location::identity;
use crate::file::source::progress::{Progress, Stamp, canonical_name};

/// Begins the offset of a source that follows. Any other source saves a bare list of [`Progress`].
const TAG: [u8; 8] = *b"CXFOLLW1";

/// A file's device and inode, and the time of its creation, since inodes are used again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId((u64, u64), Option<u128>);

impl FileId {
    pub fn of(file: &Metadata) -> Option<Self> {
        let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(FileId(identity(file)?, created.map(|age| age.as_nanos())))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FollowOffset {
    /// The last absolute path that the content had among the source's files.
    pub path: String,
    pub id: Option<FileId>,
    pub stamp: Stamp,
    /// The fingerprint of what has been read.
    pub fingerprint: Fingerprint,
    pub resume_at: FileOffset,
    /// The file has no more rows for as long as it has that stamp.
    pub is_complete: bool,
    /// Other content has taken the path.
    pub is_rotated: bool,
}

impl FollowOffset {
    pub fn file_name(&self) -> &str {
        file_name(&self.path)
    }
}

pub fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

struct Offsets(Vec<Arc<FollowOffset>>);

impl Serialize for Offsets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|offset| &**offset))
    }
}

pub fn offset(offsets: Vec<Arc<FollowOffset>>) -> Offset {
    Offset::of((TAG, Offsets(offsets)))
}

/// Reads the offsets that a source saved, whether or not the source was following.
pub fn offsets_in(offset: &Offset) -> Result<Vec<FollowOffset>, Error> {
    if is_tagged(offset)? {
        return Ok(offset.read::<([u8; 8], Vec<FollowOffset>)>()?.1);
    }
    let saved: Vec<Progress> = offset.read()?;
    let latest: IndexMap<&str, &Progress> = saved.iter().map(|it| (&*it.path, it)).collect();
    let offset = |progress: &&Progress| FollowOffset {
        path: progress.path.clone(),
        stamp: progress.stamp,
        fingerprint: Fingerprint::with_only_hash(progress.taken.0, progress.taken.1),
        resume_at: progress.offset,
        is_complete: progress.is_finished,
        ..FollowOffset::default()
    };
    Ok(latest.values().map(offset).collect())
}

/// Reads the offsets that a source saved, in the form that a source without `follow` uses.
pub fn progress_in(offset: &Offset) -> Result<Vec<Progress>, Error> {
    if !is_tagged(offset)? {
        return offset.read();
    }
    let progress = |offset: FollowOffset| Progress {
        path: canonical_name(Path::new(&offset.path)),
        stamp: offset.stamp,
        taken: (offset.fingerprint.length, offset.fingerprint.hash),
        offset: offset.resume_at,
        is_finished: offset.is_complete,
    };
    Ok(offsets_in(offset)?.into_iter().filter(|offset| !offset.is_rotated).map(progress).collect())
}

fn is_tagged(offset: &Offset) -> Result<bool, Error> {
    match offset.read::<[u8; 8]>() {
        Ok(TAG) => Ok(true),
        Ok(other) if other[..7] == TAG[..7] => {
            Err(Error::Changed("its saved place is from a later release".into()))
        }
        _ => Ok(false),
    }
}
