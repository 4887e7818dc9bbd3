//! The hot path: lines with no quotes, split by comparing many bytes at once.

use std::ops::Range;

use wide::u8x16;

use crate::format::grid::{Cell, Form, Grid};

const BLOCK: usize = 64;

/// Adds rows until a record needs a closer look, and says where that record begins.
pub fn rows(delimiter: u8, part: Range<usize>, grid: &mut Grid) -> usize {
    let (input, width) = (grid.input, grid.width);
    let (blocks, _) = input[part.clone()].as_chunks::<BLOCK>();
    let (mut record, mut cell, mut cells) = (part.start, part.start, 0);
    'blocks: for (number, block) in blocks.iter().enumerate() {
        let mut marks = marks(block, delimiter);
        while marks != 0 {
            let offset = marks.trailing_zeros() as usize % BLOCK;
            marks &= marks - 1;
            let at = part.start + number * BLOCK + offset;
            let mut end = at;
            cells += 1;
            match block[offset] {
                b'"' => break 'blocks,
                b'\n' if cells != width || is_empty_row(&input[record..at], delimiter) => break 'blocks,
                b'\n' => {
                    end -= usize::from(input[at - 1] == b'\r');
                    grid.end_row(record..at);
                    (record, cells) = (at + 1, 0);
                }
                _ if cells == width => break 'blocks,
                _ => {}
            }
            grid.cells.push(Cell::new(cell..end, Form::Bare));
            cell = at + 1;
        }
    }
    grid.drop_open_row();
    record
}

#[inline]
fn is_empty_row(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|byte| *byte == delimiter || byte.is_ascii_whitespace())
}

/// A bit for each delimiter, line end and quote.
#[inline]
fn marks(block: &[u8; BLOCK], delimiter: u8) -> u64 {
    let (lanes, _) = block.as_chunks::<16>();
    lanes.iter().rev().fold(0, |marks, lane| {
        let equal = |byte: u8| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
        marks << 16 | u64::from((equal(delimiter) | equal(b'\n') | equal(b'"')).to_bitmask())
    })
}
