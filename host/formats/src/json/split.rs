//! Splits JSON documents into rows.

use std::ops::Range;

use super::frame::Framing;
use super::path::Tree;
use super::scan::Scanner;
use super::shape::{Shape, UNLIKE};
use crate::decode::grid::Grid;
use crate::decode::layout::Splitter;
use crate::decode::raw::Segment;
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};

/// The documents that a shape reads together stay within the fastest cache: they have about this many bytes and cells.
const GROUP_BYTES: usize = 8 << 10;
const GROUP_CELLS: usize = 1024;

pub struct JsonSplitter {
    pub framing: Framing,
    pub width: usize,
    pub document: Tree,
    pub each: Option<Each>,
    /// The cell that takes a whole payload such as `21.5` or `ON`.
    pub bare: Option<usize>,
}

pub struct Each {
    /// The cell in which the `document` tree stores the array.
    pub array: usize,
    pub element: Tree,
    /// The cells of `$index`.
    pub indexes: Vec<usize>,
    /// The cell that takes an element which is not an object.
    pub bare: Option<usize>,
}

impl Splitter for JsonSplitter {
    fn width(&self) -> usize {
        self.width
    }

    fn split(&self, segment: Range<usize>, grid: &mut Grid) {
        self.split_spans([segment].into_iter(), grid);
    }

    fn split_all(&self, segments: &[Segment], grid: &mut Grid) {
        self.split_spans(segments.iter().map(|segment| segment.span.clone()), grid);
    }
}

/// What a splitter has learned from a chunk's documents so far.
struct Progress {
    shape: Option<Shape>,
    /// How many documents have needed the full parser.
    unlike: usize,
    row: Vec<Cell>,
    cursors: Vec<u32>,
}

impl JsonSplitter {
    fn split_spans(&self, segments: impl Iterator<Item = Range<usize>>, grid: &mut Grid) {
        let row = vec![Cell::default(); self.width];
        let mut progress = Progress { shape: None, unlike: 0, row, cursors: Vec::new() };
        // The group is read once it is full, which is at once while there is no shape.
        let (mut group, mut max_documents, mut max_end) = (Vec::new(), 0, 0);
        for segment in segments {
            self.framing.for_each(grid.input, segment, |span| {
                group.push(span.start as u32..span.end as u32);
                if group.len() >= max_documents || span.end >= max_end {
                    self.read_group(&group, &mut progress, grid);
                    group.clear();
                    max_documents = progress.shape.as_ref().map_or(0, |_| GROUP_CELLS / self.width);
                    max_end = span.end + GROUP_BYTES;
                }
            });
        }
        self.read_group(&group, &mut progress, grid);
    }

    #[inline(never)]
    fn read_group(&self, documents: &[Range<u32>], progress: &mut Progress, grid: &mut Grid) {
        let Some(shape) = progress.shape.as_ref().filter(|_| grid.check_room(documents.len()).is_ok()) else {
            return documents.iter().for_each(|span| self.read_unlike(span, progress, grid));
        };
        let first = grid.cells.len();
        grid.cells.resize(first + documents.len() * self.width, Cell::default());
        shape.read(grid.input, documents, &mut grid.cells[first..], &mut progress.cursors);
        if !progress.cursors.contains(&UNLIKE) {
            return grid.records.extend_from_slice(documents);
        }
        let rows = grid.cells.split_off(first);
        for (index, (span, row)) in documents.iter().zip(rows.chunks_exact(self.width)).enumerate() {
            if progress.cursors[index] == UNLIKE
                || push(row, span.start as usize..span.end as usize, grid).is_err()
            {
                self.read_unlike(span, progress, grid);
            }
        }
    }

    fn read_unlike(&self, span: &Range<u32>, progress: &mut Progress, grid: &mut Grid) {
        let (span, Progress { shape, unlike, row, .. }) = (span.start as usize..span.end as usize, progress);
        *unlike += 1;
        match self.document(span.clone(), row, grid) {
            Err(flaw) => grid.fault(span, flaw),
            Ok(()) if self.each.is_none() && Shape::is_worth_learning(*unlike) => {
                *shape = Shape::of(grid.input, span, row).or(shape.take());
            }
            Ok(()) => {}
        }
    }

    fn document(&self, span: Range<usize>, row: &mut [Cell], grid: &mut Grid) -> Result<(), Flaw> {
        let mut scanner = Scanner::new(grid.input, span.clone());
        let first = scanner.peek().ok_or("the payload is empty")?;
        if first != b'[' || !self.document.items.is_empty() || !self.document.cells.is_empty() {
            return self.record(span, row, grid);
        }
        let elements = elements(span, grid)?;
        if elements.is_empty() {
            return Err("it is an empty array");
        }
        grid.check_room(elements.len())?;
        for element in elements {
            if let Err(flaw) = self.record(element.clone(), row, grid) {
                grid.fault(element, flaw);
            }
        }
        Ok(())
    }

    #[inline]
    fn record(&self, span: Range<usize>, row: &mut [Cell], grid: &mut Grid) -> Result<(), Flaw> {
        grid.check_room(1)?;
        row.fill(Cell::default());
        pick(&self.document, self.bare, span.clone(), row, grid)?;
        match &self.each {
            None => push(row, span, grid),
            Some(each) => each.rows(row, span.len(), grid),
        }
    }
}

impl Each {
    /// Adds a row for each element. `size` is the length of the whole document.
    fn rows(&self, outer: &[Cell], size: usize, grid: &mut Grid) -> Result<(), Flaw> {
        let array = outer[self.array];
        if array.form() != Form::Bare || !grid.raw(array).text.starts_with(b"[") {
            return Err("it has no array at the path that `each` names");
        }
        let (first_cell, mut row) = (grid.cells.len(), outer.to_vec());
        let (first_row, first_fault, elements) =
            (grid.rows(), grid.faults.len(), elements(array.span(), grid)?);
        grid.check_room(elements.len())?;
        for (index, element) in elements.into_iter().enumerate() {
            row.fill(Cell::default());
            for cell in &self.indexes {
                row[*cell] =
                    grid.make_cell(Form::Bare, |made| made.extend(itoa::Buffer::new().format(index).bytes()));
            }
            let picked = pick(&self.element, self.bare, element.clone(), &mut row, grid);
            if let Err(flaw) = picked.and_then(|()| push(&row, element.clone(), grid)) {
                grid.fault(element, flaw);
            }
        }
        // A field that no element has comes from the document around the array.
        let mut shared = 0;
        for (column, inherited) in outer[..self.array].iter().enumerate() {
            let rows = &mut grid.cells[first_cell..];
            if inherited.form() != Form::Absent
                && rows.chunks_exact(outer.len()).all(|row| row[column].form() == Form::Absent)
            {
                rows.chunks_exact_mut(outer.len()).for_each(|row| row[column] = *inherited);
                shared += inherited.span().len();
            }
        }
        let repeated = shared.saturating_mul(grid.rows() - first_row);
        grid.allow_repeating(repeated, size).inspect_err(|_| grid.truncate(first_row, first_fault))
    }
}

#[inline]
fn pick(
    tree: &Tree,
    bare: Option<usize>,
    span: Range<usize>,
    row: &mut [Cell],
    grid: &mut Grid,
) -> Result<(), Flaw> {
    let mut scanner = Scanner::new(grid.input, span.clone());
    match scanner.peek() {
        Some(b'[') if tree.items.is_empty() && tree.cells.is_empty() => Err("it is an array, not an object"),
        Some(b'{' | b'[') => scanner.pick(tree, row, grid).and_then(|()| scanner.finish()),
        _ if bare.is_none() && tree.cells.is_empty() => Err("it is not a JSON object"),
        first => {
            let whole = Tree { cells: tree.cells.iter().copied().chain(bare).collect(), ..Tree::default() };
            let parsed = scanner.pick(&whole, row, grid).and_then(|()| scanner.finish());
            if parsed.is_err() && first != Some(b'"') {
                whole.cells.iter().for_each(|cell| row[*cell] = Cell::new(span.clone(), Form::Bare));
                return Ok(());
            }
            parsed
        }
    }
}

#[inline]
pub fn push(row: &[Cell], span: Range<usize>, grid: &mut Grid) -> Result<(), Flaw> {
    grid.check_room(1)?;
    grid.cells.extend_from_slice(row);
    grid.end_row(span);
    Ok(())
}

/// Returns the spans of an array's elements. Fails unless the whole array is well formed.
pub fn elements(array: Range<usize>, grid: &Grid) -> Result<Vec<Range<usize>>, Flaw> {
    let (mut scanner, mut spans) = (Scanner::new(grid.input, array), Vec::new());
    scanner.peek();
    scanner.items(|scanner, _| {
        let start = scanner.at;
        scanner.skip().map(|()| spans.push(start..scanner.at))
    })?;
    scanner.finish().map(|()| spans)
}
