//! A few lines from each of many places in some text files, without reading what lies between.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const PLACES: u64 = 64;
const BYTES_PER_PLACE: u64 = 4 << 10;
/// Enough for a file's header.
const HEAD_BYTES: u64 = 16 << 10;

/// For each file that has one of the places, a shorter text of the same form. The places are spread evenly over all the
/// files together, and the last is at their very end. Of a file that is compressed, the text is of no use.
pub fn of(paths: &[PathBuf]) -> impl Iterator<Item = (&Path, Vec<u8>)> {
    let sizes: Vec<u64> = paths.iter().map(|path| path.metadata().map_or(0, |found| found.len())).collect();
    let last = sizes.iter().sum::<u64>().saturating_sub(BYTES_PER_PLACE);
    let (mut places, mut end) =
        ((0..=PLACES).map(move |place| last - last / PLACES * (PLACES - place)).peekable(), 0);
    paths.iter().zip(sizes).filter_map(move |(path, size)| {
        let start = end;
        end += size;
        let own: Vec<u64> =
            std::iter::from_fn(|| places.next_if(|place| *place < end)).map(|it| it - start).collect();
        own.first()?;
        Some((&**path, lines_at(path, &own).ok()?))
    })
}

fn lines_at(path: &Path, places: &[u64]) -> io::Result<Vec<u8>> {
    let (mut file, mut lines) = (File::open(path)?, Vec::new());
    let others = places.iter().filter(|place| **place >= HEAD_BYTES).map(|place| (*place, BYTES_PER_PLACE));
    for (place, length) in [(0, HEAD_BYTES)].into_iter().chain(others) {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(place))?;
        file.by_ref().take(length).read_to_end(&mut bytes)?;
        let first = if place == 0 { Some(0) } else { memchr::memchr(b'\n', &bytes).map(|end| end + 1) };
        let whole =
            first.zip(memchr::memrchr(b'\n', &bytes)).and_then(|(first, last)| bytes.get(first..=last));
        lines.extend(whole.unwrap_or_default());
    }
    Ok(lines)
}
