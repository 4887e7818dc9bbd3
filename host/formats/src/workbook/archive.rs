//! Reads a workbook's file, and refuses it if it unpacks past the limit.

use std::io::{self, Cursor, Read};

use contextor_model::Problem;
use zip::ZipArchive;

use super::damaged;
use super::repeats::unfolded_size;
use crate::limits::{EXPANDED_WORKBOOK_BYTES, MIB, WORKBOOK_BYTES, WORKBOOK_EXPANSION};

pub const LIMIT: u64 = WORKBOOK_BYTES as u64;

pub fn is_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04")
}

/// Returns how large a workbook of this size may be when it is unpacked, and one of its sheets as text.
pub fn limit_for(file: &[u8]) -> usize {
    WORKBOOK_BYTES.min(EXPANDED_WORKBOOK_BYTES + WORKBOOK_EXPANSION * file.len())
}

pub fn too_large() -> Problem {
    let (most, least) = (WORKBOOK_BYTES / MIB, EXPANDED_WORKBOOK_BYTES / MIB);
    let limit =
        format!("the limit of {most} MiB, or of {WORKBOOK_EXPANSION} times its size plus {least} MiB");
    Problem::error(format!("the workbook unpacks past {limit}"))
        .cure("Save the sheet as CSV, which has no such limit.")
}

pub fn read(file: &mut dyn Read) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    file.take(LIMIT + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() > WORKBOOK_BYTES || is_zip(&bytes) && !fits_unpacked(&bytes).map_err(damaged)? {
        return Err(too_large());
    }
    Ok(bytes)
}

/// The sizes that an archive states give a quick answer. They may be false, so a small enough archive is unpacked too.
fn fits_unpacked(bytes: &[u8]) -> io::Result<bool> {
    let limit = limit_for(bytes) as u64;
    let (mut archive, mut stated, mut actual) = (ZipArchive::new(Cursor::new(bytes))?, 0_u64, 0);
    for index in 0..archive.len() {
        stated = stated.saturating_add(archive.by_index_raw(index)?.size());
    }
    for index in 0..archive.len() {
        if stated.max(actual) > limit {
            break;
        }
        actual += io::copy(&mut archive.by_index(index)?.take(limit + 1 - actual), &mut io::sink())?;
    }
    if stated.max(actual) > limit {
        return Ok(false);
    }
    let mut content = Vec::new();
    if let Some(index) = archive.index_for_name("content.xml") {
        archive.by_index(index)?.read_to_end(&mut content)?;
    }
    Ok(unfolded_size(&content) <= limit)
}
