//! A few lines from each of many places in some text files, without reading what lies between.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const SAMPLES: u64 = 64;
const SAMPLE_BYTES: u64 = 4 << 10;
/// Enough for a file's header.
const HEAD_BYTES: u64 = 16 << 10;

/// Returns a shorter text of the same form for each file that has a sample. The samples are spread evenly over all the
/// files together, and the last is at the very end. For a compressed file, the text is of no use.
pub fn of(paths: &[PathBuf]) -> impl Iterator<Item = (&Path, Vec<u8>)> {
    let sizes: Vec<u64> = paths.iter().map(|path| path.metadata().map_or(0, |found| found.len())).collect();
    let last = sizes.iter().sum::<u64>().saturating_sub(SAMPLE_BYTES);
    let (mut starts, mut end) =
        ((0..=SAMPLES).map(move |at| last - last / SAMPLES * (SAMPLES - at)).peekable(), 0);
    paths.iter().zip(sizes).filter_map(move |(path, size)| {
        let start = end;
        end += size;
        let own: Vec<u64> =
            std::iter::from_fn(|| starts.next_if(|at| *at < end)).map(|it| it - start).collect();
        own.first()?;
        Some((&**path, lines_at(path, &own).ok()?))
    })
}

fn lines_at(path: &Path, starts: &[u64]) -> io::Result<Vec<u8>> {
    let (mut file, mut lines) = (File::open(path)?, Vec::new());
    let others = starts.iter().filter(|at| **at >= HEAD_BYTES).map(|at| (*at, SAMPLE_BYTES));
    for (at, length) in [(0, HEAD_BYTES)].into_iter().chain(others) {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(at))?;
        file.by_ref().take(length).read_to_end(&mut bytes)?;
        let first = if at == 0 { Some(0) } else { memchr::memchr(b'\n', &bytes).map(|end| end + 1) };
        let whole =
            first.zip(memchr::memrchr(b'\n', &bytes)).and_then(|(first, last)| bytes.get(first..=last));
        lines.extend(whole.unwrap_or_default());
    }
    Ok(lines)
}
