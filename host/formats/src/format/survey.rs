//! Reads ahead to settle what the settings leave open about the fields.

use std::collections::{HashMap, HashSet};

use contextor_model::wording::{grouped, plain_name, quoted_list};
use contextor_model::{Kind, Problem, Severity};

use super::decoder::{Cells, Decoder};
use super::grid::Form;
use super::layout::Layout;
use super::piece::Piece;
use crate::field::number::Decimal;
use crate::field::survey::{Diagnostics, Scope, Tally, conclude};
use crate::field::{Rule, Rules, Selector};
use crate::limits::{CELLS_PER_CHUNK, CELLS_PER_VALUE, COLUMNS, SPARSE_FIELDS};

pub struct Survey<'a> {
    rules: &'a Rules,
    time: Option<&'a str>,
    columns: Vec<(Rule, Tally)>,
    /// Every name that the input has offered.
    offered: indexmap::IndexSet<String>,
    unnamed: HashSet<String>,
    typed: bool,
    decimal: Option<Decimal>,
    /// Whether some file's format does not, and whether some file's does.
    suggests_comma: [bool; 2],
    warning: Option<Problem>,
    pub rows: usize,
    /// How many it has looked at, the empty ones included.
    pub cells: usize,
    /// The rows and the values that were seen while there were very many fields.
    density: (usize, usize),
    /// Why the first record that gave no row did not.
    first_fault: Option<String>,
}

impl<'a> Survey<'a> {
    pub fn new(rules: &'a Rules, time: Option<&'a str>) -> Self {
        Survey {
            rules,
            time,
            columns: rules.declared.iter().flatten().map(|rule| (rule.clone(), Tally::default())).collect(),
            offered: Default::default(),
            unnamed: HashSet::new(),
            typed: false,
            decimal: None,
            suggests_comma: [false; 2],
            warning: None,
            rows: 0,
            cells: 0,
            density: (0, 0),
            first_fault: None,
        }
    }

    pub fn add(&mut self, layout: &dyn Layout, piece: &Piece) -> Result<(), Vec<Problem>> {
        (self.typed, self.decimal) = (layout.is_typed(), layout.decimal());
        self.suggests_comma[usize::from(layout.suggests_decimal_comma())] = true;
        self.warning = self.warning.take().or_else(|| layout.warning());
        for offer in layout.offers(&piece.bytes) {
            if !self.offered.insert(offer.name.clone()) || self.rules.declared.is_some() {
                continue;
            }
            if self.columns.len() == COLUMNS {
                let message = format!("there are more than {} different fields", grouped(COLUMNS as u64));
                return Err(vec![Problem::error(message).cure("Name those to read under `fields`.")]);
            }
            let rule = self.rules.inferred(&offer.name, offer.kind.unwrap_or(Kind::Text));
            self.columns.push((rule, Tally::new(offer.kind)));
            self.unnamed.extend(offer.unnamed.then_some(offer.name));
        }
        self.check_density(layout, piece)?;
        let decoder = Decoder::new(layout, self.columns.iter().map(|(rule, _)| rule.clone()).collect())?;
        let (grid, cells) = decoder.split(piece);
        self.rows += grid.rows();
        self.first_fault = self.first_fault.take().or(grid.faults.first().map(|fault| fault.reason.clone()));
        self.cells += grid.cells.len();
        // Row by row, as they lie in memory.
        for (row, all) in grid.cells.chunks_exact(grid.width).enumerate() {
            for ((rule, tally), cells) in self.columns.iter_mut().zip(&cells) {
                if !matches!(cells, Cells::Column(index) if all[*index].form() == Form::Absent) {
                    tally.add(cells.get(&grid, row), rule);
                }
            }
        }
        Ok(())
    }

    /// Keys that are data, such as devices' names, would make a table that is vast and nearly empty.
    fn check_density(&mut self, layout: &dyn Layout, piece: &Piece) -> Result<(), Vec<Problem>> {
        let fields = self.columns.len();
        if fields <= SPARSE_FIELDS || self.rules.declared.is_some() {
            return Ok(());
        }
        let Some((rows, values)) = layout.density(&piece.bytes) else { return Ok(()) };
        self.density = (self.density.0 + rows, self.density.1 + values);
        let cells = self.density.0.saturating_mul(fields);
        if cells <= CELLS_PER_CHUNK || cells / CELLS_PER_VALUE <= self.density.1 {
            return Ok(());
        }
        let message = format!(
            "there are at least {} different keys, and a row has fewer than 1 in {CELLS_PER_VALUE} of them",
            grouped(fields as u64)
        );
        let cure = "Name those to read under `fields`, or read each document whole: `fields: { document: { type: text, from: $ } }`.";
        Err(vec![Problem::error(message).cure(cure)])
    }

    /// Whether more of the input could change the outcome.
    pub fn wants_more(&self) -> bool {
        let doubts = || conclude(&mut self.columns.clone(), &self.scope(false)).problems;
        self.rules.declared.is_none() || doubts().iter().any(|problem| problem.severity == Severity::Error)
    }

    /// `complete` says that the survey has seen all that will ever be read.
    pub fn finish(mut self, complete: bool) -> (Vec<Rule>, Diagnostics) {
        self.columns.retain(|(rule, tally)| !(tally.is_empty() && self.unnamed.contains(&rule.name)));
        // A key that was null at first and an object later is read through its members.
        self.columns.retain(|(rule, tally)| !(rule.inferred && self.typed && tally.has_only_objects()));
        self.name_the_time_field();
        let scope = self.scope(complete);
        let mut findings = conclude(&mut self.columns, &scope);
        findings.problems.extend(self.warning.take());
        if self.columns.is_empty() {
            let why = self.first_fault.as_deref().unwrap_or("it is empty");
            let problem = Problem::error(format!("the input shows no fields: {why}"));
            findings.problems.push(problem.cure("Check its `format`, or name the fields under `fields`."));
        }
        if self.rows == 0 && self.rules.declared.is_none() && !self.columns.is_empty() {
            let problem = Problem::warning(match &self.first_fault {
                None => "the input has no rows to show its fields' types, so they are text".into(),
                Some(why) => format!("the input gives no rows, and its first record is rejected: {why}"),
            });
            findings.problems.push(problem.cure("Declare them under `fields`."));
        }
        if self.typed && self.rules.declared.is_some() && !self.offered.is_empty() {
            findings.problems.extend(self.never_seen().chain(self.spelled_two_ways()));
        }
        (self.columns.into_iter().map(|(rule, _)| rule).collect(), findings)
    }

    fn scope(&self, complete: bool) -> Scope<'a> {
        Scope {
            complete,
            typed: self.typed,
            decimal: self.decimal,
            suggests_comma: self.suggests_comma[1],
            mixed: self.suggests_comma == [true; 2],
            time: self.time,
        }
    }

    /// `time: timestamp` finds a column that is headed `Timestamp`.
    fn name_the_time_field(&mut self) {
        let Some(time) = self.time.filter(|time| !self.offered.contains(*time)) else { return };
        let is_it = |rule: &Rule| rule.inferred && plain_name(&rule.name) == plain_name(time);
        if let Some((rule, _)) = self.columns.iter_mut().find(|(rule, _)| is_it(rule)) {
            rule.name = time.into();
        }
    }

    /// A field reads one spelling, and would be null where a document has the other.
    fn spelled_two_ways(&self) -> impl Iterator<Item = Problem> {
        let read: Vec<Selector> = self.columns.iter().flat_map(|(rule, _)| rule.selectors()).collect();
        let mut spellings: HashMap<String, Vec<&str>> = HashMap::new();
        self.offered.iter().for_each(|name| spellings.entry(plain_name(name)).or_default().push(name));
        self.columns.iter().filter_map(move |(rule, _)| {
            let [Selector::Name(path)] = &rule.selectors()[..] else { return None };
            let alike = spellings.get(&plain_name(path)).filter(|alike| alike.len() > 1)?;
            let unread = alike.iter().find(|name| !read.contains(&Selector::Name(name.to_string())))?;
            let problem = Problem::warning(format!(
                "`{}` reads `{path}`, but the input also has `{unread}`",
                rule.name
            ));
            Some(rule.blame(
                problem.cure("If they mean the same, read both and join them with `coalesce` in `compute`."),
            ))
        })
    }

    /// A path may be absent from any one document, so a slip in it would otherwise give only nulls.
    fn never_seen(&self) -> impl Iterator<Item = Problem> {
        self.columns.iter().filter(|(_, tally)| tally.is_empty()).filter_map(|(rule, _)| {
            let [Selector::Name(path)] = &rule.selectors()[..] else { return None };
            let known = || self.offered.iter().map(String::as_str);
            let problem = Problem::warning(format!("the input does not begin with any `{path}`")).suggest(
                path,
                known(),
                format!("It has {}.", quoted_list(known())),
            );
            (!self.offered.contains(path) && rule.default.is_none()).then(|| rule.blame(problem))
        })
    }
}
