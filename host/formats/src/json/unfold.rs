//! Unfolds a document into a row for each element under `each`, level by level.

use std::ops::Range;
use std::rc::Rc;

use super::each::{Element, elements_of, items};
use super::path::Tree;
use super::scan::Scanner;
use super::split::pick;
use crate::decode::grid::Grid;
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};

/// How to read the elements of one level.
#[derive(Default)]
pub struct Level {
    /// The cells in which the level above stores this level's container, or its parallel arrays.
    pub containers: Range<usize>,
    pub element: Tree,
    /// The cells that take an element's key.
    pub keys: Vec<usize>,
}

pub struct Unfolder {
    pub levels: Vec<Level>,
    /// The cells before this belong to fields, and those from here on to containers.
    pub fields: usize,
    /// The cells of `$index`.
    pub indexes: Vec<usize>,
    /// The cell that takes an element which is not an object.
    pub bare: Option<usize>,
    /// The names of the parallel arrays, if the last level has those.
    pub parallel: Vec<String>,
}

impl Unfolder {
    /// Adds the rows inside a document or an element. `outer` has its cells, and `size` is its length.
    pub fn rows(&self, depth: usize, outer: &[Cell], size: usize, grid: &mut Grid) -> Result<(), Flaw> {
        let (first_cell, first_row, first_fault) = (grid.cells.len(), grid.rows(), grid.faults.len());
        let mut repeated = if depth + 1 == self.levels.len() && !self.parallel.is_empty() {
            self.parallel_rows(&self.levels[depth], outer, grid).map(|()| 0)?
        } else {
            self.element_rows(depth, outer, grid)?
        };
        // A field that no element has comes from what is around the container.
        for (column, inherited) in outer[..self.fields].iter().enumerate() {
            let rows = &mut grid.cells[first_cell..];
            if inherited.form() != Form::Absent
                && rows.chunks_exact(outer.len()).all(|row| row[column].form() == Form::Absent)
            {
                rows.chunks_exact_mut(outer.len()).for_each(|row| row[column] = *inherited);
                repeated += inherited.span().len() * (grid.rows() - first_row);
            }
        }
        grid.allow_repeating(repeated, size).inspect_err(|_| grid.truncate(first_row, first_fault))
    }

    /// Returns the bytes of keys that the rows repeat.
    fn element_rows(&self, depth: usize, outer: &[Cell], grid: &mut Grid) -> Result<usize, Flaw> {
        let (level, is_last) = (&self.levels[depth], depth + 1 == self.levels.len());
        let container = span_of(outer[level.containers.start], b"[{", grid)
            .ok_or("it has no array or object at the path that `each` names")?;
        let elements = elements_of(grid.input, container, is_last)?;
        grid.check_room(elements.len())?;
        let (mut row, mut repeated, mut key_cell) = (outer.to_vec(), 0, Cell::default());
        for (index, Element { key, span }) in elements.iter().enumerate() {
            self.begin_row(&mut row, is_last.then_some(index), grid);
            if let Some(key) = key.as_ref().filter(|_| !level.keys.is_empty()) {
                if index == 0 || elements[index - 1].key.as_ref().is_none_or(|last| !Rc::ptr_eq(last, key)) {
                    key_cell = grid.make_cell(Form::Quoted, |made| made.extend_from_slice(key));
                }
                level.keys.iter().for_each(|cell| row[*cell] = key_cell);
                repeated += key.len();
            }
            let added = match pick(
                &level.element,
                self.bare.filter(|_| is_last),
                span.clone(),
                &mut row,
                grid,
            ) {
                Err(_) if key.is_some() && grid.input[span.start] == b'[' => Err(
                    "it is an array of values; in `each`, list parallel arrays, or end the path with `.*[*]`",
                ),
                Ok(()) if is_last => grid.push_row(&row, span.clone()),
                Ok(()) => self.rows(depth + 1, &row, span.len(), grid),
                failed => failed,
            };
            added.unwrap_or_else(|flaw| grid.fault(span.clone(), flaw));
        }
        Ok(repeated)
    }

    fn parallel_rows(&self, level: &Level, outer: &[Cell], grid: &mut Grid) -> Result<(), Flaw> {
        let array = |cell: &Cell| {
            items(
                grid.input,
                span_of(*cell, b"[", grid).ok_or("it lacks one of the arrays that `each` names")?,
            )
        };
        let arrays: Vec<_> = outer[level.containers.clone()].iter().map(array).collect::<Result<_, _>>()?;
        if arrays.iter().any(|array| array.len() != arrays[0].len()) {
            return Err("the arrays that `each` names differ in length, so their values cannot be paired");
        }
        grid.check_room(arrays[0].len())?;
        let trees: Vec<_> =
            self.parallel.iter().map(|name| level.element.key(name.as_bytes(), &mut 0)).collect();
        let mut row = outer.to_vec();
        for (index, first) in arrays[0].iter().enumerate() {
            self.begin_row(&mut row, Some(index), grid);
            for (tree, array) in trees.iter().zip(&arrays).filter_map(|(tree, array)| Some(((*tree)?, array)))
            {
                Scanner::new(grid.input, array[index].clone()).pick(tree, &mut row, grid)?;
            }
            grid.push_row(&row, first.clone())?;
        }
        Ok(())
    }

    fn begin_row(&self, row: &mut [Cell], index: Option<usize>, grid: &mut Grid) {
        row.fill(Cell::default());
        for (cell, index) in self.indexes.iter().filter_map(|cell| Some((cell, index?))) {
            row[*cell] =
                grid.make_cell(Form::Bare, |made| made.extend(itoa::Buffer::new().format(index).bytes()));
        }
    }
}

/// Returns the cell's span in the input if its value begins with one of these brackets.
fn span_of(cell: Cell, brackets: &[u8], grid: &Grid) -> Option<Range<usize>> {
    let first = grid.input.get(cell.span())?.first()?;
    (cell.form() == Form::Bare && brackets.contains(first)).then(|| cell.span())
}
