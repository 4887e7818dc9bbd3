//! Splits JSON documents into rows.

use std::ops::Range;

use super::each::items;
use super::frame::Framing;
use super::path::Tree;
use super::scan::Scanner;
use super::shape::{Shape, UNLIKE};
use super::unfold::Unfolder;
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
    pub each: Option<Unfolder>,
    /// The cell that takes a whole payload such as `21.5` or `ON`.
    pub bare: Option<usize>,
}

impl Splitter for JsonSplitter {
    fn width(&self) -> usize {
        self.width
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        self.split_spans([segment.span.clone()].into_iter(), grid);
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
                || grid.push_row(row, span.start as usize..span.end as usize).is_err()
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
        let elements = items(grid.input, span)?;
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
            None => grid.push_row(row, span),
            Some(each) => each.rows(0, row, span.len(), grid),
        }
    }
}

#[inline]
pub fn pick(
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
