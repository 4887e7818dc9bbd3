//! The hot path, for lines with no quotes. It first lists where the cells end, and then checks that list row by row.

use std::ops::Range;

use super::marks::{self, BLOCK};
use crate::decode::grid::{Cell, Form, Grid};

/// The stretch of input that is listed at once starts short, since the next record may have quotes, and grows while
/// records have none.
const MIN_STRETCH: usize = 2 * BLOCK;
const USUAL_STRETCH: usize = 64 * BLOCK;

/// Adds rows until a record needs the full parser. Returns where that record begins.
pub fn rows(delimiter: u8, range: Range<usize>, grid: &mut Grid) -> usize {
    let (mut record, mut stretch, mut ends) = (range.start, MIN_STRETCH, std::mem::take(&mut grid.scratch));
    while range.end - record >= BLOCK {
        let text = &grid.input[record..range.end.min(record + stretch)];
        let (count, is_all) = marks::list(text, delimiter, record as u32, &mut ends);
        let (is_last, had_row) = (record + stretch >= range.end || !is_all, count >= grid.width);
        let is_plain = add_rows(&ends[..count], delimiter, &mut record, grid);
        // A line with too few cells shows as a line end that comes before a whole row's cell ends.
        if !is_plain || is_last || !had_row && text.contains(&b'\n') {
            break;
        }
        stretch = if had_row && stretch >= USUAL_STRETCH { stretch } else { 2 * stretch };
    }
    grid.scratch = ends;
    record
}

/// Adds rows, and moves `record` past them. Returns whether every complete row in `ends` was added.
#[inline(always)]
fn add_rows(ends: &[u32], delimiter: u8, record: &mut usize, grid: &mut Grid) -> bool {
    let (input, width) = (grid.input, grid.width);
    let (first_cell, first_record, rows) = (grid.cells.len(), grid.records.len(), ends.len() / width);
    let mut start = *record as u32;
    grid.cells.extend(
        ends[..rows * width]
            .iter()
            .map(|end| Cell::new(std::mem::replace(&mut start, end + 1) as usize..*end as usize, Form::Bare)),
    );
    grid.records.resize(first_record + rows, 0..0);
    let cells = grid.cells[first_cell..].chunks_exact_mut(width);
    let (mut start, mut added) = (*record, 0);
    for ((ends, cells), span) in ends.chunks_exact(width).zip(cells).zip(&mut grid.records[first_record..]) {
        let (Some((end, inner)), Some(last_cell)) = (ends.split_last(), cells.last_mut()) else { break };
        let end = *end as usize;
        let is_whole = input[end] == b'\n' && inner.iter().all(|end| input[*end as usize] != b'\n');
        if !is_whole || is_empty_row(&input[start..end], delimiter) {
            break;
        }
        if input[end - 1] == b'\r' {
            *last_cell = Cell::new(last_cell.span().start..end - 1, Form::Bare);
        }
        (*span, start, added) = (start as u32..end as u32, end + 1, added + 1);
    }
    grid.records.truncate(first_record + added);
    grid.drop_open_row();
    *record = start;
    added == rows
}

#[inline(always)]
fn is_empty_row(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|byte| *byte == delimiter || byte.is_ascii_whitespace())
}
