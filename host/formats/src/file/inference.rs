//! Schema inference: reads ahead in streams to settle what the settings leave open about the fields.

use std::collections::{HashMap, HashSet};

use contextor_model::wording::{grouped, plain_name, quoted_list};
use contextor_model::{Kind, Problem, Severity};
use serde_json::{Map, Value, json};

use super::names::unreadable;
use super::reader::{StreamReader, check_encoding};
use crate::decode::decoder::{Cells, Decoder};
use crate::decode::layout::{InputColumn, Layout};
use crate::decode::named::wider;
use crate::decode::raw::RawBatch;
use crate::decode::transcode::transcode;
use crate::field::cell::Form;
use crate::field::inference::{ColumnStats, Diagnostics, Scope, conclude};
use crate::field::number::Decimal;
use crate::field::time::zone_name;
use crate::field::{Rule, Rules, Selector};
use crate::limits::{
    CELLS_PER_CHUNK, CELLS_PER_VALUE, COLUMNS, INFERENCE_BYTES, INFERENCE_CELLS, MIB, SPARSE_FIELDS,
};

/// What planning found out about a source's fields.
#[derive(Default)]
pub struct InferredFields {
    /// None if there was no input to look at, or if the input cannot be read.
    pub rules: Option<Vec<Rule>>,
    /// What was detected, for `check`.
    pub notes: Vec<String>,
    pub problems: Vec<Problem>,
    /// The `format` setting that spells out what was detected. None if the files differ in that.
    pub format: Option<Value>,
    /// What a declared field would need beyond its rule: a column's number, or the zone that its heading names.
    pub details: HashMap<String, Map<String, Value>>,
    /// Words such as `ERR` that stand among numbers, and reject their rows.
    pub stray_words: Vec<String>,
}

impl InferredFields {
    /// Returns the `format` and the `fields` that read the input in the same way with nothing left to detect, and the
    /// words that `missing` could make null.
    pub fn settings(&self) -> Value {
        let field = |rule: &Rule| {
            let details = self.details.get(&rule.name).cloned().unwrap_or_default();
            (rule.name.clone(), rule.type_settings().into_iter().chain(details).collect::<Value>())
        };
        json!({ "format": self.format, "missing": self.stray_words, "fields": self.rules.iter().flatten().map(field).collect::<Map<_, _>>() })
    }
}

pub struct SchemaInference<'a> {
    rules: &'a Rules,
    time: Option<&'a str>,
    columns: Vec<(Rule, ColumnStats)>,
    /// Every name that the input has shown.
    input_names: indexmap::IndexSet<String>,
    unnamed: HashSet<String>,
    /// For each field under `types`, the index in `input_names` of the column that it replaces.
    replaced: HashMap<String, usize>,
    /// The streams' formats, each with what was detected as its settings.
    formats: Vec<(&'static str, Map<String, Value>)>,
    details: HashMap<String, Map<String, Value>>,
    is_sparse: bool,
    has_typed_numbers: bool,
    quotes_text: bool,
    decimal: Option<Decimal>,
    /// Whether some file's format does not suggest a decimal comma, and whether some file's format does.
    suggests_comma: [bool; 2],
    warning: Option<Problem>,
    /// The descriptions of the streams that were read.
    notes: Vec<String>,
    /// The first warning about text that is not valid in its encoding.
    invalid_text: Option<Problem>,
    /// The warnings of the first stream that had any when it was opened.
    opening_warnings: Vec<Problem>,
    bytes: usize,
    rows: usize,
    /// How many cells have been read, the empty ones included.
    cells: usize,
    /// The rows and the values that were seen while there were very many fields.
    density: (usize, usize),
    /// The reason for the first rejected record.
    first_fault: Option<String>,
}

impl<'a> SchemaInference<'a> {
    pub fn new(rules: &'a Rules, time: Option<&'a str>) -> Self {
        SchemaInference {
            rules,
            time,
            columns: rules
                .declared
                .iter()
                .flatten()
                .chain(&rules.retyped)
                .map(|rule| (rule.clone(), ColumnStats::default()))
                .collect(),
            input_names: Default::default(),
            unnamed: HashSet::new(),
            replaced: HashMap::new(),
            formats: Vec::new(),
            details: HashMap::new(),
            is_sparse: false,
            has_typed_numbers: false,
            opening_warnings: Vec::new(),
            quotes_text: false,
            decimal: None,
            suggests_comma: [false; 2],
            warning: None,
            notes: Vec::new(),
            invalid_text: None,
            bytes: 0,
            rows: 0,
            cells: 0,
            density: (0, 0),
            first_fault: None,
        }
    }

    /// Infers the rules from one batch, for a run that planning could not read ahead of.
    pub(super) fn of_batch(
        rules: &'a Rules,
        layout: &dyn Layout,
        raw: &RawBatch,
    ) -> Result<Vec<Rule>, Vec<Problem>> {
        let mut inference = SchemaInference::new(rules, None);
        inference.add(layout, raw)?;
        let (rules, Diagnostics { mut problems, .. }) = inference.conclude(false);
        problems.retain(|problem| problem.severity == Severity::Error);
        if problems.is_empty() { Ok(rules) } else { Err(problems) }
    }

    /// Reads the stream's first batch, and more while `wants_more` and the limits allow. Returns whether the stream was
    /// read to its end.
    pub fn read(
        &mut self,
        mut reader: StreamReader,
        wants_more: impl Fn(&Self) -> bool,
    ) -> Result<bool, Vec<Problem>> {
        // The batches' size depends on the number of fields, which is not known yet.
        reader.max_batch_bytes = usize::MAX;
        if !self.notes.contains(&reader.describe()) {
            self.notes.push(reader.describe());
        }
        if !self.formats.contains(&reader.format) {
            self.formats.push(reader.format.clone());
        }
        if self.opening_warnings.is_empty() {
            self.opening_warnings = std::mem::take(&mut reader.warnings);
        }
        // A header has columns, and may lack some, even with no record under it.
        self.add(&*reader.layout, &RawBatch::empty())?;
        let mut is_first = true;
        while self.bytes < INFERENCE_BYTES
            && self.cells < INFERENCE_CELLS
            && (std::mem::take(&mut is_first) || wants_more(self))
            && let Some(raw) = reader.next_batch().map_err(|error| vec![unreadable(&reader.path, &error)])?
        {
            let warning = check_encoding(&raw, &reader.path).map_err(|problem| vec![problem])?;
            self.invalid_text = self.invalid_text.take().or(warning);
            self.bytes += raw.bytes.len();
            self.add(&*reader.layout, &raw)?;
        }
        Ok(reader.is_exhausted())
    }

    pub fn has_rows(&self) -> bool {
        self.rows > 0
    }

    pub(crate) fn add(&mut self, layout: &dyn Layout, raw: &RawBatch) -> Result<(), Vec<Problem>> {
        let transcoded = layout.transcoder().map(|transcoder| transcode(&*transcoder, raw));
        let raw = transcoded.as_ref().unwrap_or(raw);
        (self.is_sparse, self.quotes_text, self.decimal) =
            (layout.is_sparse(), layout.quotes_text(), layout.decimal());
        self.has_typed_numbers |= layout.has_typed_numbers();
        self.suggests_comma[usize::from(layout.suggests_decimal_comma())] = true;
        self.warning = self.warning.take().or_else(|| layout.warning());
        self.add_columns(&layout.columns(raw))?;
        self.check_density(layout, raw)?;
        let decoder = Decoder::new(layout, self.columns.iter().map(|(rule, _)| rule.clone()).collect())?;
        for ((rule, _), learned) in self.columns.iter_mut().zip(decoder.rules()) {
            rule.time.order = learned.time.order;
            if let Some(zone) = learned.time.zone.as_ref().filter(|_| rule.time.zone.is_none()) {
                self.details
                    .entry(rule.name.clone())
                    .or_default()
                    .insert("zone".into(), json!(zone_name(zone)));
            }
        }
        let (grid, cells) = decoder.split(raw);
        self.rows += grid.rows();
        self.first_fault = self.first_fault.take().or(grid.faults.first().map(|fault| fault.reason.clone()));
        self.cells += grid.cells.len();
        // Row by row, as they lie in memory.
        for (row, all) in grid.cells.chunks_exact(grid.width).enumerate() {
            for ((rule, stats), cells) in self.columns.iter_mut().zip(&cells) {
                if !matches!(cells, Cells::Column(index) if all[*index].form() == Form::Absent) {
                    stats.add(cells.get(&grid, row), rule);
                }
            }
        }
        Ok(())
    }

    fn add_columns(&mut self, columns: &[InputColumn]) -> Result<(), Vec<Problem>> {
        let typed: HashMap<&str, Kind> =
            columns.iter().filter_map(|it| Some((&*it.name, it.kind?))).collect();
        for (rule, stats) in self.columns.iter_mut().filter(|(rule, _)| rule.inferred) {
            if let Some(kind) = typed.get(&*rule.name) {
                stats.fixed = wider(stats.fixed, Some(*kind));
            }
        }
        for column in columns {
            if !self.input_names.insert(column.name.clone()) || self.rules.declared.is_some() {
                continue;
            }
            if let Some(at) =
                self.rules.retyping(&column.name, |name| columns.iter().any(|it| it.name == name))
            {
                self.replaced.insert(self.rules.retyped[at].name.clone(), self.input_names.len() - 1);
                continue;
            }
            if self.columns.len() >= COLUMNS {
                let message = format!("there are more than {} different fields", grouped(COLUMNS as u64));
                return Err(vec![Problem::error(message).cure("Name those to read under `fields`.")]);
            }
            let rule = self.rules.inferred(&column.name, column.kind.unwrap_or(Kind::Text));
            self.columns.push((rule, ColumnStats::new(column.kind)));
            if let Some(number) = column.number {
                self.details.entry(column.name.clone()).or_default().insert("from".into(), number.into());
            }
            self.unnamed.extend(column.unnamed.then(|| column.name.clone()));
        }
        Ok(())
    }

    /// Fails if the JSON keys seem to be data, such as devices' names. They would make a table that is vast and nearly
    /// empty.
    fn check_density(&mut self, layout: &dyn Layout, raw: &RawBatch) -> Result<(), Vec<Problem>> {
        let fields = self.columns.len();
        if fields <= SPARSE_FIELDS || self.rules.declared.is_some() {
            return Ok(());
        }
        let Some((rows, values)) = layout.density(raw) else { return Ok(()) };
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

    /// `complete` says that the inference has seen all that the source will ever read.
    pub fn finish(mut self, complete: bool) -> InferredFields {
        let (rules, Diagnostics { notes: found, mut problems, stray_words }) = self.conclude(complete);
        let mut notes = [self.notes, found].concat();
        if self.rules.declared.is_none() && !complete {
            let limit = format!("{} MiB", INFERENCE_BYTES / MIB);
            let seen = if self.bytes < INFERENCE_BYTES { "rows" } else { &limit };
            notes.push(format!("fields are inferred from the first {seen}, so whole numbers are floats"));
        }
        problems.extend(self.opening_warnings.into_iter().chain(self.invalid_text));
        let format = <[_; 1]>::try_from(self.formats).ok().map(|[(name, mut settings)]| {
            // Only a delimited format has `decimal`.
            if settings.contains_key("delimiter") {
                let marks: Vec<Decimal> =
                    rules.iter().filter(|it| it.kind == Kind::Float).map(|it| it.decimal).collect();
                let only = |mark| {
                    marks.contains(&mark) && marks.iter().all(|it| [mark, Decimal::Unknown].contains(it))
                };
                let mark = only(Decimal::Point).then_some(".").or(only(Decimal::Comma).then_some(","));
                settings.extend(mark.map(|mark| ("decimal".to_owned(), json!(mark))));
            }
            if settings.is_empty() { json!(name) } else { json!({ name: settings }) }
        });
        InferredFields { rules: Some(rules), notes, problems, format, details: self.details, stray_words }
    }

    fn conclude(&mut self, complete: bool) -> (Vec<Rule>, Diagnostics) {
        self.columns.retain(|(rule, stats)| !(stats.is_empty() && self.unnamed.contains(&rule.name)));
        // A key that was null at first and an object later is read through its members.
        self.columns.retain(|(rule, stats)| !(rule.inferred && self.quotes_text && stats.has_only_objects()));
        if !self.rules.retyped.is_empty() {
            let place = |rule: &Rule| {
                self.replaced.get(&rule.name).copied().or(self.input_names.get_index_of(&rule.name))
            };
            self.columns.sort_by_key(|(rule, _)| place(rule).unwrap_or(usize::MAX));
        }
        self.name_the_time_field();
        let scope = self.scope(complete);
        let mut diagnostics = conclude(&mut self.columns, &scope);
        diagnostics.problems.extend(self.warning.take());
        if self.columns.is_empty() {
            let why = self.first_fault.as_deref().unwrap_or("it is empty");
            let problem = Problem::error(format!("the input shows no fields: {why}"));
            diagnostics.problems.push(problem.cure("Check its `format`, or name the fields under `fields`."));
        }
        let is_untyped = self.first_fault.is_some()
            || self.columns.iter().any(|(rule, stats)| rule.inferred && stats.fixed.is_none());
        if self.rows == 0 && self.rules.declared.is_none() && !self.columns.is_empty() && is_untyped {
            let problem = Problem::warning(match &self.first_fault {
                None => "the input has no rows to show its fields' types, so they are text".into(),
                Some(why) => format!("the input gives no rows, and its first record is rejected: {why}"),
            });
            diagnostics.problems.push(problem.cure("Declare them under `fields`."));
        }
        if self.is_sparse && !self.input_names.is_empty() {
            diagnostics.problems.extend(
                self.never_seen()
                    .filter(|_| complete || self.rules.declared.is_some())
                    .chain(self.spelled_two_ways()),
            );
        }
        (self.columns.drain(..).map(|(rule, _)| rule).collect(), diagnostics)
    }

    fn scope(&self, complete: bool) -> Scope<'a> {
        Scope {
            complete,
            quotes_text: self.quotes_text,
            has_typed_numbers: self.has_typed_numbers,
            decimal: self.decimal,
            suggests_comma: self.suggests_comma[1],
            mixed: self.suggests_comma == [true; 2],
            time: self.time,
        }
    }

    /// Lets `time: timestamp` find a column that is headed `Timestamp`.
    fn name_the_time_field(&mut self) {
        let is_field = |time: &str| self.columns.iter().any(|(rule, _)| rule.name == time);
        let Some(time) = self.time.filter(|time| !is_field(time)) else { return };
        let is_it = |rule: &Rule| rule.inferred && plain_name(&rule.name) == plain_name(time);
        if let Some((rule, _)) = self.columns.iter_mut().find(|(rule, _)| is_it(rule)) {
            rule.name = time.into();
        }
    }

    /// Warns of keys that the input spells in two ways. A field reads one spelling, and would be null where a document
    /// has the other.
    fn spelled_two_ways(&self) -> impl Iterator<Item = Problem> {
        let read: Vec<Selector> = self.columns.iter().flat_map(|(rule, _)| rule.selectors()).collect();
        let mut spellings: HashMap<String, Vec<&str>> = HashMap::new();
        self.input_names.iter().for_each(|name| spellings.entry(plain_name(name)).or_default().push(name));
        self.columns.iter().filter(|(rule, _)| !rule.inferred).filter_map(move |(rule, _)| {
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

    /// Warns of paths that no document has. A path may be absent from any one document, so a typo would otherwise give
    /// only nulls.
    fn never_seen(&self) -> impl Iterator<Item = Problem> {
        self.columns.iter().filter(|(rule, stats)| !rule.inferred && stats.is_empty()).filter_map(
            |(rule, _)| {
                let [Selector::Name(path)] = &rule.selectors()[..] else { return None };
                let known = || self.input_names.iter().map(String::as_str);
                let problem = Problem::warning(format!("the input does not begin with any `{path}`"))
                    .suggest(path, known(), format!("It has {}.", quoted_list(known())));
                (!self.input_names.contains(path) && rule.default.is_none()).then(|| rule.blame(problem))
            },
        )
    }
}
