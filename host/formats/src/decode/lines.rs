//! Counts and lists lines.

use std::ops::Range;

use crate::simd::{self, BLOCK, Kernel, Simd};

/// This much text is searched at once, so that its lines are still in the cache when they are read.
const STRETCH: usize = 64 * BLOCK;

/// Returns the spans of the lines in `segment`, without their line ends.
pub fn lines(input: &[u8], segment: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = segment.start;
    std::iter::from_fn(move || {
        let rest = input.get(start..segment.end).filter(|rest| !rest.is_empty())?;
        let line = start..start + memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        start = line.end + 1;
        Some(line)
    })
}

/// Like [`lines`], and faster for a long text of which every line is wanted.
#[inline(always)]
pub fn for_each_line(input: &[u8], segment: Range<usize>, mut line: impl FnMut(Range<usize>)) {
    let (mut start, mut feeds) = (segment.start, Vec::new());
    for (text, first) in input[segment.clone()].chunks(STRETCH).zip((segment.start..).step_by(STRETCH)) {
        feeds.resize(feeds.len().max(text.len() + BLOCK + 1), 0);
        let mut count = simd::run(ListFeeds { text, first: first as u32, feeds: &mut feeds });
        if first + text.len() == segment.end && !text.ends_with(b"\n") {
            feeds[count] = segment.end as u32;
            count += 1;
        }
        for end in feeds[..count].iter().map(|end| *end as usize) {
            line(std::mem::replace(&mut start, end + 1)..end);
        }
    }
}

/// Writes the offsets of the line feeds, counted from `first`, and returns their number.
struct ListFeeds<'a> {
    text: &'a [u8],
    first: u32,
    feeds: &'a mut [u32],
}

impl Kernel for ListFeeds<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> usize {
        let ((blocks, rest), mut start, mut count) = (self.text.as_chunks::<BLOCK>(), self.first, 0);
        for block in blocks {
            simd::prefetch(block, STRETCH);
            let Some(room) = self.feeds[count..].first_chunk_mut() else { break };
            let mask = simd.equal(block, b'\n');
            simd.list::<2>(mask, start, room);
            (start, count) = (start + BLOCK as u32, count + mask.count_ones() as usize);
        }
        for at in memchr::memchr_iter(b'\n', rest) {
            self.feeds[count] = start + at as u32;
            count += 1;
        }
        count
    }
}

pub fn count_lines(text: &[u8]) -> u64 {
    simd::run(CountFeeds(text))
}

struct CountFeeds<'a>(&'a [u8]);

impl Kernel for CountFeeds<'_> {
    type Output = u64;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> u64 {
        let (blocks, rest) = self.0.as_chunks::<BLOCK>();
        let mut count = memchr::memchr_iter(b'\n', rest).count() as u64;
        for block in blocks {
            count += u64::from(simd.equal(block, b'\n').count_ones());
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_they_are_found() {
        let mut text: Vec<u8> =
            (0..3 * STRETCH).map(|at| if at * at % 41 == 2 { b'\n' } else { b'a' }).collect();
        text[100..300].fill(b'\n');
        for segment in [0..0, 3..40, 0..101, 90..STRETCH + 90, 7..text.len(), 200..2 * STRETCH] {
            let mut found = Vec::new();
            for_each_line(&text, segment.clone(), |line| found.push(line));
            assert_eq!(found, lines(&text, segment.clone()).collect::<Vec<_>>());
            let part = &text[segment];
            assert_eq!(count_lines(part) as usize + 1, part.split(|byte| *byte == b'\n').count());
        }
    }
}
