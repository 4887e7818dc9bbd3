//! For formats in which the columns may change from one record to the next, so that cells are found by name.

use contextor_model::wording::plain_name;
use contextor_model::{Kind, Problem};
use indexmap::{IndexMap, IndexSet};

use super::layout::{Input, InputColumn, bind_inputs, index_needs_each};
use crate::field::{Rule, Selector};
use crate::limits::COLUMNS;

/// The names that the fields read. A name's index is its cell in a row.
pub struct NamedCells(IndexSet<Vec<u8>>);

impl NamedCells {
    /// `seen` are the columns at the start of the input. They settle a name's spelling, and what a number means.
    pub fn bind(rules: &[Rule], seen: &[InputColumn]) -> Result<(Self, Vec<Vec<Input>>), Vec<Problem>> {
        let mut names = IndexSet::new();
        let inputs = bind_inputs(rules, |rule, selector| {
            let name = match selector {
                Selector::Name(name) if rule.inferred || seen.iter().any(|it| it.name == *name) => name,
                Selector::Name(name) => {
                    let mut alike = seen.iter().filter(|it| plain_name(&it.name) == plain_name(name));
                    alike.next().filter(|_| alike.next().is_none()).map_or(name, |it| &it.name)
                }
                Selector::Number(number) => seen.get(*number).map(|it| &it.name).ok_or_else(|| {
                    Problem::error(format!("there is no column {number}")).cure("Give the column's name.")
                })?,
                _ => return Err(index_needs_each()),
            };
            Ok(Some(names.insert_full(name.as_bytes().to_vec()).0))
        })?;
        Ok((NamedCells(names), inputs))
    }

    pub fn width(&self) -> usize {
        self.0.len().max(1)
    }

    /// Returns the cell that takes this column. Columns mostly come in one order, so the cell at `next` is tried first.
    #[inline]
    pub fn cell(&self, name: &[u8], next: &mut usize) -> Option<usize> {
        let cell = if self.0.get_index(*next).is_some_and(|it| it == name) {
            *next
        } else {
            self.0.get_index_of(name)?
        };
        *next = cell + 1;
        Some(cell)
    }
}

/// Collects columns in the order in which they first occur.
#[derive(Default)]
pub struct ColumnList(IndexMap<Vec<u8>, Option<Kind>>);

impl ColumnList {
    pub fn add(&mut self, name: &[u8], kind: Option<Kind>) {
        let has_room = self.0.len() <= COLUMNS;
        match self.0.get_mut(name) {
            Some(known) => *known = wider(*known, kind),
            None if has_room => _ = self.0.insert(name.into(), kind),
            None => {}
        }
    }

    pub fn finish(self) -> Vec<InputColumn> {
        let column = |(name, kind): (Vec<u8>, _)| InputColumn {
            kind,
            ..InputColumn::named(String::from_utf8_lossy(&name))
        };
        self.0.into_iter().map(column).collect()
    }
}

/// Returns a type that holds both types, for a column on which two files or two records disagree.
pub fn wider(a: Option<Kind>, b: Option<Kind>) -> Option<Kind> {
    Some(match (a?, b?) {
        (a, b) if a == b => a,
        (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => Kind::Float,
        _ => Kind::Text,
    })
}
