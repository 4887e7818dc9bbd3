//! Finds the column that a field means, by name or by number.

use contextor_model::Problem;
use contextor_model::wording::{counted, plain_name, quoted_list};
use indexmap::IndexSet;

use super::Widths;
use crate::decode::layout::{Input, InputColumn, bind_inputs, index_needs_each};
use crate::field::{Rule, Selector};
use crate::limits::COLUMNS;

#[derive(Clone)]
pub struct ColumnNames {
    pub has_header: bool,
    /// The names as the header has them, and so perhaps empty or repeated.
    written: Vec<String>,
    distinct: IndexSet<String>,
}

impl ColumnNames {
    /// Returns the names of a table without a header. A `width` of 0 is unknown.
    pub fn none(width: usize) -> Self {
        ColumnNames { has_header: false, ..ColumnNames::from_header(vec![String::new(); width]) }
    }

    pub fn from_header(written: Vec<String>) -> Self {
        let mut distinct = IndexSet::new();
        for (number, name) in written.iter().enumerate() {
            let mut name = if name.is_empty() { format!("column_{number}") } else { name.clone() };
            while distinct.contains(&name) {
                name += &format!("_{number}");
            }
            distinct.insert(name);
        }
        ColumnNames { has_header: true, written, distinct }
    }

    pub fn columns(&self) -> Vec<InputColumn> {
        let column = |(name, written): (&String, &String)| InputColumn {
            unnamed: written.is_empty(),
            ..InputColumn::named(name)
        };
        self.distinct.iter().zip(&self.written).map(column).collect()
    }

    /// Counts the unnamed columns at the end of the header, which a record need not have.
    pub fn optional_columns(&self) -> usize {
        self.written.iter().rev().take_while(|name| self.has_header && name.is_empty()).count()
    }

    pub fn bind(&self, rules: &[Rule]) -> Result<(Vec<Vec<Input>>, Widths), Vec<Problem>> {
        let (mut next_column, mut needed) = (0, 0);
        let inputs = bind_inputs(rules, |rule, selector| {
            let column = match selector {
                Selector::Name(name) if rule.inferred => return Ok(self.distinct.get_index_of(name)),
                Selector::Name(_) if !self.has_header && rule.from.is_empty() => {
                    self.numbered(next_column)?
                }
                Selector::Name(name) => match self.named(name) {
                    Ok(None) if rule.default.is_some() => return Ok(None),
                    found => found?.ok_or_else(|| self.unknown(name))?,
                },
                Selector::Number(number) => self.numbered(*number)?,
                _ => return Err(index_needs_each()),
            };
            (next_column, needed) = (column + 1, needed.max(column + 1));
            Ok(Some(column))
        })?;
        let kept = self.written.len().max(needed).max(1);
        let min = match self.has_header {
            true => self.written.len() - self.optional_columns(),
            false => kept,
        };
        let picks = rules.iter().flat_map(|rule| &rule.from).any(|from| matches!(from, Selector::Number(_)));
        Ok((inputs, Widths { min, kept, open_ended: self.written.is_empty() && picks }))
    }

    fn numbered(&self, number: usize) -> Result<usize, Problem> {
        let width = if self.written.is_empty() { COLUMNS } else { self.written.len() };
        if number < width {
            return Ok(number);
        }
        Err(Problem::error(format!(
            "there is no column {number}: the input has {}",
            counted(width as u64, "column")
        ))
        .cure("Columns count from 0. Check the delimiter, too."))
    }

    fn named(&self, name: &str) -> Result<Option<usize>, Problem> {
        let matching = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.written.len()).filter(|&column| same(&self.written[column])).collect()
        };
        let (mut found, plain) = (matching(&|written| written == name), plain_name(name));
        if found.is_empty() && !plain.is_empty() {
            found = matching(&|written| plain_name(written) == plain);
        }
        match found[..] {
            [] => Ok(self
                .distinct
                .get_index_of(name)
                .or(name.parse().ok().filter(|at| *at < self.written.len()))),
            [column] => Ok(Some(column)),
            [first, second, ..] => {
                Err(Problem::error(format!("columns {first} and {second} could both be `{name}`"))
                    .cure(format!("Pick one by its number, as in `from: {first}`.")))
            }
        }
    }

    fn unknown(&self, name: &str) -> Problem {
        if !self.has_header {
            return Problem::error(format!("there is no column `{name}`: the input has no header"))
                .cure("Give the column's number, from 0, or set `header: true` in the format.");
        }
        let names = || self.written.iter().filter(|name| !name.is_empty()).map(String::as_str);
        let shown: Vec<String> = names().map(|name| crate::field::shown(name.as_bytes())).collect();
        let list = quoted_list(shown.iter().map(String::as_str));
        Problem::error(format!("there is no column `{name}`: the header has {list}")).suggest(
            name,
            names(),
            "Name the column with `from`. If that line is no header, use `format: { csv: { header: false } }`.",
        )
    }
}
