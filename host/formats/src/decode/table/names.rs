//! Names the columns, and finds the column that a field means, by name or by number.

use contextor_model::Problem;
use contextor_model::wording::{counted, plain_name, quoted_list};
use indexmap::IndexSet;

use super::header::is_unit;
use super::{Preamble, Widths};
use crate::decode::layout::{Input, InputColumn, bind_inputs, index_needs_each};
use crate::field::{Rule, Selector};
use crate::limits::COLUMNS;

#[derive(Clone)]
pub struct ColumnNames {
    has_header: bool,
    /// For each column, its cells in all lines of the header.
    pub(super) headings: Vec<String>,
    /// How many of the last columns a record may leave out, though they have names.
    omitted: usize,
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
        ColumnNames { has_header: true, headings: written.clone(), omitted: 0, written, distinct }
    }

    /// Takes the names from the line of the header that best tells neighbouring columns apart. A name that is repeated
    /// gets that of its group, from the line above, as in `Boiler.temp`.
    pub(super) fn of(Preamble { lines, above, omitted, .. }: &Preamble) -> Option<Self> {
        let rank = |(at, line): &(usize, &Vec<String>)| {
            let is_names = *at == 0 || line.iter().filter(|it| is_unit(it)).count() * 4 < line.len();
            (
                is_names,
                !line[0].starts_with('#'),
                line.windows(2).filter(|it| !["", &it[0]].contains(&&*it[1])).count(),
            )
        };
        let (at, line) = lines.iter().enumerate().rev().max_by_key(rank)?;
        let (groups, mut seen, mut group) = (lines[..at].last().or(above.as_ref()), IndexSet::new(), None);
        let cells = |at: usize| lines.iter().filter_map(move |it| it.get(at)).filter(|it| !it.is_empty());
        let repeated: IndexSet<&String> =
            line.iter().filter(|it| !it.is_empty() && !seen.insert(*it)).collect();
        let name = |(column, name): (usize, &String)| {
            group = groups.and_then(|it| it.get(column)).filter(|it| column > 0 && !it.is_empty()).or(group);
            match (cells(column).next().map_or("", |it| it), group) {
                (_, Some(group)) if repeated.contains(name) => format!("{group}.{name}"),
                (other, _) if name.is_empty() && other.to_lowercase().contains("yyyy") => "time".into(),
                (other, _) if name.is_empty() => other.into(),
                // `#YY MM` above `#yr mo`.
                _ if cells(column).filter(|it| it.starts_with('#')).count() > 1 => {
                    name.trim_start_matches(['#', ' ']).into()
                }
                _ => name.clone(),
            }
        };
        let names = ColumnNames::from_header(line.iter().enumerate().map(name).collect());
        let headings = (0..line.len()).map(|at| cells(at).cloned().collect::<Vec<_>>().join(" ")).collect();
        Some(ColumnNames { headings, omitted: *omitted, ..names })
    }

    pub fn columns(&self) -> Vec<InputColumn> {
        let renamed = self.distinct.iter().zip(&self.written).filter(|(name, written)| name != written);
        let repeated: IndexSet<&String> = renamed.map(|(_, written)| written).collect();
        let column = |(number, (name, written)): (usize, (&String, &String))| InputColumn {
            unnamed: written.is_empty(),
            number: repeated.contains(written).then_some(number),
            ..InputColumn::named(name)
        };
        self.distinct.iter().zip(&self.written).enumerate().map(column).collect()
    }

    /// Counts the columns at the end of the header that a record need not have.
    pub fn optional_columns(&self) -> usize {
        self.written
            .iter()
            .rev()
            .take_while(|name| self.has_header && name.is_empty())
            .count()
            .max(self.omitted)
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
