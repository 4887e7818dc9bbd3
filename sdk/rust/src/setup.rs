//! What a plugin learns about its node, and declares in return.

use std::marker::PhantomData;

use serde::Serialize;

use crate::contract::{algorithm, wire};
use crate::{Added, Any, Error, Field, FieldType, Json, Kind, Parameter, Result, Time};

/// A field's `name` and `kind`.
pub type FieldInfo = wire::Field;

/// One stream of rows, or one table of a stream of windows: its `name`, its `fields`, and the field that gave
/// the rows their `time`.
pub type Input = algorithm::Input;

/// A table in an output. See [`Setup::table`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Table(pub(crate) usize);

/// A named output. See [`Setup::output`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Output {
    pub(crate) output: usize,
    pub(crate) table: Table,
}

impl From<Output> for Table {
    fn from(output: Output) -> Table {
        output.table
    }
}

const BUCKET_FIELDS: [&str; 4] = ["$count", "$sum", "$min", "$max"];

/// What a store has worked out of one field, for a span of time. In a row that is no bucket, `count` is null.
/// See [`Setup::read_bucket`].
#[non_exhaustive]
pub struct Bucket {
    pub count: Field<i64>,
    pub sum: Field<Any>,
    pub min: Field<Any>,
    pub max: Field<Any>,
}

pub(crate) struct TableDraft {
    pub output: usize,
    name: String,
}

pub(crate) struct ColumnDraft {
    pub table: usize,
    pub kind: Kind,
    name: String,
    parameter: Option<String>,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It stands for a field of the input, so it goes where a carried field would.
    Front,
    Back,
    Replacing,
}

pub struct Setup {
    inputs: Vec<Input>,
    key: Vec<FieldInfo>,
    parameter_path: Vec<String>,
    problems: Vec<Error>,
    reads: Vec<Vec<u32>>,
    kept: Option<Vec<(usize, String)>>,
    signature: String,
    global: bool,
    windowed_input: bool,
    pub(crate) outputs: Vec<String>,
    pub(crate) tables: Vec<TableDraft>,
    pub(crate) columns: Vec<ColumnDraft>,
    pub(crate) windowed_output: bool,
    pub(crate) stands_alone: bool,
    pub(crate) timers: bool,
    pub(crate) mergeable: bool,
    pub(crate) uses_state: bool,
    pub(crate) seed: Option<u64>,
}

impl Setup {
    pub(crate) fn new(
        inputs: Vec<Input>,
        key: Vec<FieldInfo>,
        input_family: &str,
        output_family: &str,
    ) -> Self {
        let (windowed_input, windowed_output) = (input_family != "row", output_family != "row");
        let united = matches!(input_family, "row" | "window");
        Setup {
            reads: vec![Vec::new(); if united { 1 } else { inputs.len() }],
            inputs,
            key,
            parameter_path: Vec::new(),
            problems: Vec::new(),
            kept: None,
            signature: String::new(),
            global: false,
            windowed_input,
            outputs: vec![String::new()],
            tables: if windowed_output {
                Vec::new()
            } else {
                vec![TableDraft { output: 0, name: String::new() }]
            },
            columns: Vec::new(),
            windowed_output,
            stands_alone: windowed_input || windowed_output,
            timers: false,
            mergeable: false,
            uses_state: true,
            seed: None,
        }
    }

    /// The first input. Unless the plugin separates them, all have its fields.
    pub fn input(&self) -> &Input {
        &self.inputs[0]
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    pub fn key(&self) -> &[FieldInfo] {
        &self.key
    }

    pub fn is_key(&self, field: &str) -> bool {
        self.key().iter().any(|key| key.name == field)
    }

    /// Lets the inputs have different fields; [`Row::input`](crate::Row::input) tells them apart. The output
    /// then stands alone.
    pub fn separate_inputs(&mut self) {
        self.reads.resize(self.inputs.len(), Vec::new());
        self.stands_alone = true;
    }

    /// The type of a field of the first input, without reading it.
    pub fn kind_of(&self, name: &str) -> Result<Kind> {
        Ok(self.input().fields[self.position_in(0, name)?].kind)
    }

    /// Reads a field of the first input.
    pub fn read<T: FieldType>(&mut self, name: &str) -> Result<Field<T>> {
        self.read_from(0, name)
    }

    pub fn read_from<T: FieldType>(&mut self, input: usize, name: &str) -> Result<Field<T>> {
        let position = self.position_in(input, name)?;
        let kind = self.inputs[input].fields[position].kind;
        match T::KIND {
            Some(Kind::Float) if !kind.is_number() => {
                Err(Error::new(format!("field `{name}` is {kind}, but a number is needed")))
            }
            Some(needed) if needed != kind && needed != Kind::Float => {
                Err(Error::new(format!("field `{name}` is {kind}, but {needed} is needed")))
            }
            _ => Ok(self.read_at(input, position)),
        }
    }

    /// Reads every field of an input, as a plugin must that holds rows for later.
    pub fn read_all(&mut self, input: usize) -> Vec<Field<Any>> {
        (0..self.inputs[input].fields.len()).map(|position| self.read_at(input, position)).collect()
    }

    /// For a mergeable plugin with `#[params(takes_buckets)]`. If the input has them, reads the fields by which one row
    /// stands for many values of this field. Saved state fits with and without them.
    pub fn read_bucket(&mut self, field: &str) -> Option<Bucket> {
        let [count, sum, min, max] =
            BUCKET_FIELDS.map(|summary| self.position_in(0, &format!("{field}{summary}")).ok());
        let (count, sum, min, max) = (count?, sum?, min?, max?);
        let mut read = |position| self.read_at(0, position);
        let (sum, min, max) = (read(sum), read(min), read(max));
        Some(Bucket { count: self.read_at(0, count), sum, min, max })
    }

    fn position_in(&self, input: usize, name: &str) -> Result<usize> {
        let fields = &self.inputs[input].fields;
        fields.iter().position(|field| field.name == name).ok_or_else(|| Error::unknown_field(name))
    }

    fn read_at<T>(&mut self, table: usize, position: usize) -> Field<T> {
        if table >= self.reads.len() {
            self.separate_inputs();
        }
        let reads = &mut self.reads[table];
        let column = reads.iter().position(|read| *read as usize == position).unwrap_or_else(|| {
            reads.push(position as u32);
            reads.len() - 1
        });
        let FieldInfo { name, kind } = self.inputs[table].fields[position].clone();
        Field { name, kind, table, column, marker: PhantomData }
    }

    /// Adds a field to the main output. A name that is taken is a problem at `check`.
    #[track_caller]
    pub fn add<T: FieldType>(&mut self, name: &str) -> Added<T> {
        self.add_to(Table(0), name)
    }

    #[track_caller]
    pub fn add_to<T: FieldType>(&mut self, table: impl Into<Table>, name: &str) -> Added<T> {
        let kind = T::KIND.expect("a field of any type is added with `add_as`");
        self.add_column(table.into(), name, kind, Place::Back)
    }

    /// Adds a field whose type is known only now. `Table::default()` is the main output's.
    pub fn add_as(&mut self, table: impl Into<Table>, name: &str, kind: Kind) -> Added<Any> {
        self.add_column(table.into(), name, kind, Place::Back)
    }

    /// Adds a field to the main output, in the place of the input's field of that name if there is one.
    pub fn replace_as(&mut self, name: &str, kind: Kind) -> Added<Any> {
        self.add_column(Table(0), name, kind, Place::Replacing)
    }

    /// Adds a field for the time of a row that stands alone, named like the first input's, or else `time`.
    pub fn add_time(&mut self) -> Added<Time> {
        let name = self.input().time.clone();
        self.add_column(Table(0), name.as_deref().unwrap_or("time"), Kind::Time, Place::Front)
    }

    /// Adds each field under its own name, ahead of other added fields, for [`Out::copy`](crate::Out::copy).
    pub fn add_copies(&mut self, table: impl Into<Table>, fields: &[Field<Any>]) -> Vec<Added<Any>> {
        let table = table.into();
        fields.iter().map(|field| self.add_column(table, &field.name, field.kind, Place::Front)).collect()
    }

    fn add_column<T>(&mut self, Table(table): Table, name: &str, kind: Kind, place: Place) -> Added<T> {
        let parameter = self.current_parameter();
        self.columns.push(ColumnDraft { table, kind, name: name.into(), parameter, place });
        Added { name: name.into(), table, column: self.columns.len() - 1, marker: PhantomData }
    }

    /// From the first call on, the main output carries only the input's fields that are named here.
    pub fn carry(&mut self, field: &str, as_name: &str) -> Result<()> {
        let position = self.position_in(0, field)?;
        self.kept.get_or_insert_default().push((position, as_name.into()));
        Ok(())
    }

    /// The outputs carry nothing of the input: they have the key's fields and those added, and a row only
    /// where one is emitted.
    pub fn stand_alone(&mut self) {
        self.stands_alone = true;
    }

    /// Another output, which topologies read as `node.name`. See [`Out::emit_to`](crate::Out::emit_to).
    pub fn output(&mut self, name: &str) -> Output {
        self.outputs.push(name.into());
        let output = self.outputs.len() - 1;
        self.tables.push(TableDraft { output, name: String::new() });
        Output { output, table: Table(self.tables.len() - 1) }
    }

    /// A table in each window that the plugin emits, if its output family is not `row`. See
    /// [`Out::push`](crate::Out::push).
    #[track_caller]
    pub fn table(&mut self, name: &str) -> Table {
        assert!(self.windowed_output, "an output of rows has one table, `Table::default()`");
        self.tables.push(TableDraft { output: 0, name: name.into() });
        Table(self.tables.len() - 1)
    }

    /// Gives each key a timer. The output then stands alone, as a timer has no row to carry.
    pub fn use_timers(&mut self) {
        self.timers = true;
        self.stands_alone = true;
    }

    /// Gives each key random numbers, seeded by the node's name, the key and `seed`.
    pub fn use_random(&mut self, seed: u64) {
        self.seed = Some(seed);
    }

    /// One state for all keys together.
    pub fn global_state(&mut self) {
        self.global = true;
    }

    /// With these parameters a partial result would be as large as its rows, so the host should keep those.
    pub fn not_mergeable(&mut self) {
        self.mergeable = false;
    }

    /// With these parameters it leaves its `State` alone, so the host need not keep one for each key.
    pub fn no_state(&mut self) {
        self.uses_state = false;
    }

    /// Saved state fits only if this is unchanged, as JSON. The fields read and the state's layout count already.
    pub fn state_depends_on(&mut self, setting: impl Serialize) {
        match serde_json::to_string(&setting) {
            Ok(json) => self.signature += &format!("; {json}"),
            Err(error) => self.report(error.into()),
        }
    }

    /// Records a problem and goes on, so that `check` can show them all at once.
    pub fn report(&mut self, mut error: Error) {
        error.0.parameter = error.0.parameter.or_else(|| self.current_parameter());
        self.problems.push(error);
    }

    /// Binds a parameter, and has its problems point at `name`.
    pub fn bind(&mut self, name: &str, parameter: &mut impl Parameter) {
        self.parameter_path.push(name.into());
        parameter.bind(self);
        self.parameter_path.pop();
    }

    fn current_parameter(&self) -> Option<String> {
        (!self.parameter_path.is_empty()).then(|| self.parameter_path.join("."))
    }

    pub(crate) fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }

    pub(crate) fn state_settings(&self) -> String {
        let read = self.reads.iter().zip(&self.inputs).flat_map(|(reads, input)| {
            reads.iter().map(|position| input.fields[*position as usize].name.as_str())
        });
        let read = read.filter(|name| !BUCKET_FIELDS.iter().any(|summary| name.ends_with(summary)));
        format!("{}{}", read.collect::<Json>(), self.signature)
    }

    /// The plan, and for each table its columns in the order of the plan's fields.
    pub(crate) fn finish(
        &mut self,
        has_state: bool,
        state_signature: String,
    ) -> Result<(algorithm::Plan, Vec<Vec<usize>>), Vec<Error>> {
        let mut outputs: Vec<_> = (self.outputs.iter().cloned())
            .map(|name| algorithm::Output { name, stands_alone: self.stands_alone, tables: Vec::new() })
            .collect();
        let mut orders = Vec::new();
        for table in 0..self.tables.len() {
            let (fields, order) = self.fields_of(table);
            let TableDraft { output, name } = &self.tables[table];
            outputs[*output].tables.push(algorithm::OutputTable { name: name.clone(), fields });
            orders.push(order);
        }
        if self.has_problems() {
            return Err(std::mem::take(&mut self.problems));
        }
        let scope = match (self.global, has_state || self.timers || self.seed.is_some()) {
            (true, _) => algorithm::Scope::Global,
            (false, true) => algorithm::Scope::Keyed,
            (false, false) => algorithm::Scope::Stateless,
        };
        let (timers, mergeable) = (self.timers, self.mergeable && self.reads.len() == 1);
        let reads = self.reads.clone();
        Ok((algorithm::Plan { reads, outputs, scope, timers, mergeable, state_signature }, orders))
    }

    fn fields_of(&mut self, table: usize) -> (Vec<algorithm::OutputField>, Vec<usize>) {
        let input = &self.inputs[0].fields;
        let carried = match &self.kept {
            _ if self.stands_alone || self.windowed_input => Vec::new(),
            Some(kept) if table == 0 => kept.clone(),
            _ => input.iter().map(|field| field.name.clone()).enumerate().collect(),
        };
        let mut fields: Vec<_> = carried
            .into_iter()
            .map(|(from, name)| {
                (algorithm::OutputField { name, kind: input[from].kind, carried: Some(from as u32) }, None)
            })
            .collect();
        let added = self.columns.iter().enumerate().filter(|(_, column)| column.table == table);
        let (front, back): (Vec<_>, Vec<_>) = added.partition(|(_, column)| column.place == Place::Front);
        for (index, column) in front.into_iter().chain(back) {
            let field =
                algorithm::OutputField { name: column.name.clone(), kind: column.kind, carried: None };
            match fields.iter_mut().find(|(other, _)| other.name == column.name) {
                None => fields.push((field, Some(index))),
                Some(taken) if column.place == Place::Replacing => *taken = (field, Some(index)),
                Some(_) => self.problems.push(name_clash(column)),
            }
        }
        let order = fields.iter().filter_map(|(_, column)| *column).collect();
        (fields.into_iter().map(|(field, _)| field).collect(), order)
    }
}

fn name_clash(column: &ColumnDraft) -> Error {
    let clash = format!("it adds field `{}`, but there is one of that name already", column.name);
    match &column.parameter {
        Some(parameter) => {
            Error::new(format!("{clash}; give it another with `{parameter}`")).about(parameter)
        }
        None => Error::new(format!("{clash}; rename that one first, with `select`")),
    }
}
