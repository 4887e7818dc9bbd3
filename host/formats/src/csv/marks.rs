//! Finds the marks in CSV, which are the delimiters and line ends outside quotes, by comparing many bytes at once.
//!
//! It understands only regular quoting: quotes that enclose a whole cell, with no quote or line end between them. It
//! stops at any other quote, and leaves that record to the full parser.

use crate::simd::{self, BLOCK, Block, Kernel, Simd};

const PREFETCH_DISTANCE: usize = 64 * BLOCK;

#[derive(Default)]
pub struct Listed {
    pub marks: usize,
    /// How many of the marks are line ends.
    pub lines: usize,
    pub has_quotes: bool,
    /// The list ends early, at quoting that is not regular.
    pub has_stopped: bool,
}

/// Writes the offsets of the marks, counted from `first`, to the front of `offsets`, which must be a block longer than
/// the text. The text begins with a record, and only its whole blocks are read.
pub fn list(text: &[u8], delimiter: u8, first: u32, offsets: &mut [u32]) -> Listed {
    simd::run(List { text, delimiter, first, offsets })
}

/// Returns the length of some lines at the start of the text that are each one record.
pub fn regular_lines(text: &[u8], delimiter: u8) -> usize {
    simd::run(RegularLines { text, delimiter })
}

struct List<'a> {
    text: &'a [u8],
    delimiter: u8,
    first: u32,
    offsets: &'a mut [u32],
}

impl Kernel for List<'_> {
    type Output = Listed;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Listed {
        let (mut scanner, mut start, mut count, mut lines) = (Scanner::new(self.delimiter), self.first, 0, 0);
        for block in self.text.as_chunks::<BLOCK>().0 {
            simd::prefetch(block, PREFETCH_DISTANCE);
            let Some(room) = self.offsets[count..].first_chunk_mut() else { break };
            let (marks, feeds) = scanner.next(simd, block);
            simd.list::<8>(marks, start, room);
            start += BLOCK as u32;
            count += marks.count_ones() as usize;
            lines += feeds.count_ones() as usize;
            if scanner.has_stopped {
                break;
            }
        }
        Listed { marks: count, lines, has_quotes: scanner.has_quotes, has_stopped: scanner.has_stopped }
    }
}

struct RegularLines<'a> {
    text: &'a [u8],
    delimiter: u8,
}

impl Kernel for RegularLines<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> usize {
        let (mut scanner, mut length) = (Scanner::new(self.delimiter), 0);
        for (index, block) in self.text.as_chunks::<BLOCK>().0.iter().enumerate() {
            let (_, feeds) = scanner.next(simd, block);
            if feeds != 0 {
                length = (index + 1) * BLOCK - feeds.leading_zeros() as usize;
            }
            if scanner.has_stopped {
                break;
            }
        }
        length
    }
}

struct Scanner {
    delimiter: u8,
    /// The marks of the block before.
    marks: u64,
    /// What the last byte of the block before leaves open: one of the three constants below, or 0.
    carry: u64,
    has_quotes: bool,
    has_stopped: bool,
}

const INSIDE_QUOTES: u64 = 1;
const AFTER_CLOSING_QUOTE: u64 = 2;
const AFTER_QUOTE_AND_RETURN: u64 = 4;

impl Scanner {
    fn new(delimiter: u8) -> Self {
        Scanner { delimiter, marks: u64::MAX, carry: 0, has_quotes: false, has_stopped: false }
    }

    /// Returns the masks of the next block's marks and of its line ends.
    #[inline(always)]
    fn next(&mut self, simd: impl Simd, block: &Block) -> (u64, u64) {
        let (feeds, quotes) = (simd.equal(block, b'\n'), simd.equal(block, b'"'));
        let marks = feeds | simd.equal(block, self.delimiter);
        if quotes | self.carry == 0 {
            self.marks = marks;
            return (marks, feeds);
        }
        let carried = |flag: u64| u64::from(self.carry & flag != 0);
        // The opening quote counts as inside, and the closing quote does not.
        let inside = prefix_xor(quotes) ^ carried(INSIDE_QUOTES).wrapping_neg();
        let (marks, opening, closing) = (marks & !inside, quotes & inside, quotes & !inside);
        let after_closing = closing << 1 | carried(AFTER_CLOSING_QUOTE);
        let returns = after_closing & simd.equal(block, b'\r');
        let irregular = opening & !(marks << 1 | self.marks >> 63)
            | after_closing & !(marks | returns)
            | (returns << 1 | carried(AFTER_QUOTE_AND_RETURN)) & !feeds
            | feeds & inside;
        self.carry = (inside >> 63) * INSIDE_QUOTES
            + (closing >> 63) * AFTER_CLOSING_QUOTE
            + (returns >> 63) * AFTER_QUOTE_AND_RETURN;
        self.marks = marks & irregular.wrapping_sub(1) & !irregular;
        (self.has_quotes, self.has_stopped) = (true, irregular != 0);
        (self.marks, feeds & self.marks)
    }
}

/// Sets each bit to the parity of the bits up to it.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}
