//! The hot path, for records of one line with regular quoting or none. It lists the marks in a stretch of input, and
//! each pair of marks is then a cell.

use std::ops::Range;

use super::marks::{self, Listed};
use crate::decode::grid::Grid;
use crate::field::cell::{Cell, Form};
use crate::simd::{self, BLOCK, Kernel, Simd};

/// The stretch starts short, since the next record may need the full parser. It grows to the usual length, and beyond
/// that until it holds `MIN_ROWS`.
const MIN_STRETCH: usize = 2 * BLOCK;
const USUAL_STRETCH: usize = 128 * BLOCK;
const MIN_ROWS: usize = 8;

/// Adds rows until a record needs the full parser. Returns where that record begins.
pub fn rows(delimiter: u8, range: Range<usize>, grid: &mut Grid) -> usize {
    let (mut record, mut stretch, mut bounds) = (range.start, MIN_STRETCH, std::mem::take(&mut grid.scratch));
    while range.end - record >= BLOCK {
        let text = &grid.input[record..range.end.min(record + stretch)];
        bounds.resize(bounds.len().max(1 + text.len() + BLOCK), 0);
        bounds[0] = (record as u32).wrapping_sub(1);
        let listed = marks::list(text, delimiter, record as u32, &mut bounds[1..]);
        let (rows, is_last) =
            (listed.marks / grid.width, record + stretch >= range.end || listed.has_stopped);
        let bounds = &bounds[..=rows * grid.width];
        let added = simd::run(AddRows { bounds, listed: &listed, delimiter, grid });
        record = bounds[added * grid.width].wrapping_add(1) as usize;
        // A line with too few cells shows as a line end that comes before a whole row's marks.
        if added < rows || is_last || listed.lines > rows {
            break;
        }
        if stretch < USUAL_STRETCH || rows < MIN_ROWS {
            stretch *= 2;
        }
    }
    grid.scratch = bounds;
    record
}

/// Adds the rows before the first that is empty or is not one whole line, and returns their number.
struct AddRows<'a, 'input> {
    /// The offset before the first row, and then the marks of whole rows.
    bounds: &'a [u32],
    listed: &'a Listed,
    delimiter: u8,
    grid: &'a mut Grid<'input>,
}

impl Kernel for AddRows<'_, '_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, _: impl Simd) -> usize {
        let AddRows { bounds, listed, delimiter, grid } = self;
        let (input, width, first_row) = (grid.input, grid.width, grid.rows());
        let (marks, mut rows) = (&bounds[1..], (bounds.len() - 1) / width);
        grid.records.resize(first_row + rows, 0..0);
        let records = &mut grid.records[first_row..];
        // If there are as many line ends as rows, and each row has one at its end, no row has one inside.
        if !(fill_records(bounds, width, input, delimiter, records) && listed.lines == rows) {
            let is_plain = |(marks, record): &(&[u32], &Range<u32>)| {
                marks.iter().position(|mark| input[*mark as usize] == b'\n') == Some(width - 1)
                    && !is_empty_row(&input[record.start as usize..record.end as usize], delimiter)
            };
            rows = marks.chunks_exact(width).zip(&*records).take_while(is_plain).count();
            grid.records.truncate(first_row + rows);
        }
        let (first_cell, count) = (grid.cells.len(), rows * width);
        let between = |(before, end): (&u32, &u32)| {
            Cell::new(before.wrapping_add(1) as usize..*end as usize, Form::Bare)
        };
        grid.cells.extend(bounds[..count].iter().zip(&marks[..count]).map(between));
        let cells = &mut grid.cells[first_cell..];
        // A field trims a bare cell anyway, so one line may decide whether it is worth looking for carriage returns.
        if listed.has_quotes || rows > 0 && input[marks[width - 1] as usize - 1] == b'\r' {
            drop_returns(input, width, cells);
        }
        if listed.has_quotes {
            drop_quotes(input, cells);
        }
        rows
    }
}

/// Returns whether each record ends with a line end, and has a first byte that shows that it is not empty.
#[inline(always)]
fn fill_records(
    bounds: &[u32],
    width: usize,
    input: &[u8],
    delimiter: u8,
    records: &mut [Range<u32>],
) -> bool {
    let (mut start, mut last, mut is_usual) = (bounds[0].wrapping_add(1), 0, true);
    for record in records {
        last += width;
        let end = bounds[last];
        let first = input[start as usize];
        if input[end as usize] != b'\n' || first <= b' ' || first == delimiter {
            std::hint::cold_path();
            is_usual = false;
        }
        (*record, start) = (start..end, end + 1);
    }
    is_usual
}

fn is_empty_row(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|byte| *byte == delimiter || byte.is_ascii_whitespace())
}

fn drop_returns(input: &[u8], width: usize, cells: &mut [Cell]) {
    for row in cells.chunks_exact_mut(width) {
        let span = row[width - 1].span();
        if input[span.end - 1] == b'\r' {
            row[width - 1] = Cell::new(span.start..span.end - 1, Form::Bare);
        }
    }
}

fn drop_quotes(input: &[u8], cells: &mut [Cell]) {
    for cell in cells {
        let span = cell.span();
        if input[span.start] == b'"' {
            *cell = Cell::new(span.start + 1..span.end - 1, Form::Quoted);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::dialect::Delimited;
    use super::*;
    use crate::decode::table::Dialect;

    fn texts(grid: &Grid, cells: &[Cell]) -> Vec<(Vec<u8>, bool)> {
        let cells = cells.iter().map(|cell| grid.raw(*cell));
        cells.map(|it| (if it.quoted { it.text } else { it.text.trim_ascii() }.into(), it.quoted)).collect()
    }

    fn table() -> impl Strategy<Value = String> {
        let regular = ["", "1", " 2.5 ", "sensor-7", "\"\"", "\"a,b\"", "\" \"", "\"x\r\""];
        let irregular = ["\"", "5\"", "\"a\"\"b\"", "\"a\nb\"", " \"a\"", "\"a\" ", "\"a\"\rb", ",", "\n"];
        let cell = || prop_oneof![60 => prop::sample::select(regular.to_vec()), 1 => prop::sample::select(irregular.to_vec())];
        let line = (cell(), cell(), cell(), prop::sample::select(vec!["\n", "\r\n"]));
        prop::collection::vec(line.prop_map(|(a, b, c, end)| format!("{a},{b},{c}{end}")), 0..60)
            .prop_map(|lines| lines.concat())
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn the_hot_path_agrees_with_the_full_parser(text in table()) {
            let (input, mut start) = (text.as_bytes(), 0);
            while start < input.len() {
                let mut grid = Grid::new(input, 3);
                let stop = rows(b',', start..input.len(), &mut grid);
                let regular = start + marks::regular_lines(&input[start..], b',');
                for (row, span) in grid.cells.chunks(3).zip(&grid.records) {
                    let mut full = Grid::new(input, 3);
                    let parsed = Delimited(b',').record(start..input.len(), &mut full);
                    prop_assert_eq!((span.start as usize, parsed), (start, (span.end as usize + 1, None)));
                    prop_assert_eq!(texts(&grid, row), texts(&full, &full.cells));
                    prop_assert!(texts(&grid, row).iter().any(|(text, quoted)| *quoted || !text.is_empty()));
                    start = parsed.0;
                }
                prop_assert_eq!(stop, start);
                start = Delimited(b',').record(start..input.len(), &mut Grid::new(input, 3)).0;
                prop_assert!(start > regular || !input[stop..start.max(stop + 1) - 1].contains(&b'\n'));
            }
        }
    }

    #[test]
    fn regular_quoting_takes_the_hot_path() {
        let text = "\"Berlin, DE\",21.5,\"on\"\r\n".repeat(1024);
        let mut grid = Grid::new(text.as_bytes(), 3);
        assert!(rows(b',', 0..text.len(), &mut grid) > text.len() - 2 * BLOCK);
        assert_eq!(marks::regular_lines(text.as_bytes(), b','), text.len());
    }
}
