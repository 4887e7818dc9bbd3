//! Formats that bring their own types and need a complete file to seek in, such as Parquet.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Origin, Reject};
use contextor_model::wording::grouped;
use contextor_model::{Kind, Problem, arrow_schema};

use super::columns::{self, Leaf};
use super::layout::Input;
use crate::field::print::Values;
use crate::field::{Rule, convert};
use crate::limits::{COLUMNS, REJECT_TEXT_BYTES};

/// Opens a file and reads its index.
pub type OpenFile = fn(&Path) -> io::Result<Box<dyn WholeFile>>;

/// An open file of such a format.
pub trait WholeFile {
    fn schema(&self) -> SchemaRef;

    fn rows(&self) -> u64;

    /// Returns the batches from `first_row` on. They have only `columns`, in the schema's order. Each column is given
    /// as the names of the structs around it, then its own name.
    fn read(
        self: Box<Self>,
        columns: &HashSet<&[String]>,
        first_row: u64,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<RecordBatch>>>>;
}

/// Reads a source's fields from a [`WholeFile`].
pub struct WholeFileReader {
    file: Box<dyn WholeFile>,
    path: Arc<Path>,
    leaves: Vec<Leaf>,
    rules: Vec<Rule>,
    /// The inputs of each rule.
    inputs: Vec<Vec<Input>>,
}

impl WholeFileReader {
    pub(crate) fn open(open: OpenFile, path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        let leaves = Leaf::all_of(&file.schema());
        if leaves.len() > COLUMNS {
            return Err(io::Error::other(format!("it has more than {} columns", grouped(COLUMNS as u64))));
        }
        let mut paths = HashSet::new();
        if let Some(name) = leaves.iter().find(|leaf| !paths.insert(&leaf.path)).map(Leaf::name) {
            return Err(io::Error::other(format!(
                "it has two columns named `{name}`; write it with other names"
            )));
        }
        Ok(WholeFileReader { file, path: path.into(), leaves, rules: Vec::new(), inputs: Vec::new() })
    }

    /// Returns each column's name, and its type if a field can hold that type.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (String, Option<Kind>)> {
        self.leaves.iter().map(|leaf| (leaf.name(), leaf.kind))
    }

    /// Chooses the fields to read. Fails if the file lacks a column that a field needs.
    pub fn select(self, rules: &[Rule]) -> Result<Self, Vec<Problem>> {
        Ok(WholeFileReader { inputs: columns::bind(&self.leaves, rules)?, rules: rules.into(), ..self })
    }

    /// Returns the chunks from `first_row` on, each with the number of rows up to its end. The chunks share the file's
    /// size as their work. `name` is the value of `$file`.
    pub fn chunks(
        self,
        name: Arc<str>,
        first_row: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<(Chunk, u64)>>> {
        let WholeFileReader { file, path, leaves, rules, inputs } = self;
        let leaf = |input: &Input| if let Input::Array(leaf) = input { Some(&leaves[*leaf]) } else { None };
        let wanted: Vec<&Leaf> = inputs.iter().flatten().filter_map(leaf).collect();
        let roots: BTreeSet<usize> = wanted.iter().map(|leaf| leaf.root).collect();
        let (size, total) = (u128::from(path.metadata()?.len()), u128::from(file.rows().max(1)));
        let work_before = move |row: u64| (size * u128::from(row).min(total) / total) as u64;
        let batches = file.read(&wanted.iter().map(|leaf| &leaf.path[..]).collect(), first_row)?;
        let schema = arrow_schema(&rules.iter().map(Rule::field).collect::<Vec<_>>());
        let roots = roots.into_iter().zip(0..).collect();
        let decoder = Arc::new(BatchDecoder { path, name, leaves, roots, rules, inputs, schema });
        let mut next_row = first_row;
        Ok(batches.map(move |batch| {
            let (batch, decoder, first) = (batch?, decoder.clone(), next_row);
            next_row += batch.num_rows() as u64;
            let work = work_before(next_row) - work_before(first);
            Ok((Chunk::new(work, move || decoder.decode(batch, first)), next_row))
        }))
    }
}

struct BatchDecoder {
    path: Arc<Path>,
    name: Arc<str>,
    leaves: Vec<Leaf>,
    /// For each root column that is read, its index in a batch.
    roots: HashMap<usize, usize>,
    rules: Vec<Rule>,
    inputs: Vec<Vec<Input>>,
    schema: SchemaRef,
}

impl BatchDecoder {
    fn decode(self: Arc<Self>, batch: RecordBatch, first: u64) -> Decoded {
        let (mut flawed, mut ambiguous) = (BTreeMap::new(), Vec::new());
        let read = |(field, (rule, inputs)): (usize, (&Rule, &Vec<Input>))| {
            let inputs: Vec<ArrayRef> = inputs.iter().filter_map(|input| self.array(input, &batch)).collect();
            let column = convert::read(rule, &inputs, batch.num_rows());
            ambiguous.extend(column.ambiguous_times(field));
            for (row, flaw) in column.flaws {
                flawed.entry(row).or_insert_with(|| format!("`{}`: the value {flaw}", rule.name));
            }
            column.array
        };
        let columns = self.rules.iter().zip(&self.inputs).enumerate().map(read).collect();
        AmbiguousTime::renumber(&mut ambiguous, &flawed.keys().copied().collect::<Vec<_>>());
        let rows = RecordBatch::try_new(self.schema.clone(), columns).expect("rules give schema and columns");
        let keep: Vec<bool> = (0..batch.num_rows()).map(|row| !flawed.contains_key(&row)).collect();
        let kept: Vec<usize> = (0..keep.len()).filter(|row| keep[*row]).collect();
        let rows = arrow_select::filter::filter_record_batch(&rows, &BooleanArray::from(keep))
            .expect("there is a flag for each row");
        let reject = |(dropped, (row, reason)): (usize, (usize, String))| Reject {
            rows_before: row - dropped,
            origin: self.origin(&batch, first, row),
            reason,
        };
        let rejects = flawed.into_iter().enumerate().map(reject).collect();
        let locate =
            move |rows: &[usize]| rows.iter().map(|row| self.origin(&batch, first, kept[*row])).collect();
        Decoded { rows, rejects, locate: Box::new(locate), ambiguous }
    }

    fn array(&self, input: &Input, batch: &RecordBatch) -> Option<ArrayRef> {
        let Input::Array(leaf) = *input else {
            return Some(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(
                &*self.name,
                batch.num_rows(),
            ))));
        };
        let leaf = &self.leaves[leaf];
        leaf.array(batch.columns().get(self.roots[&leaf.root])?)
    }

    /// Returns a row's origin, with the row's number as the line and its values as the text.
    fn origin(&self, batch: &RecordBatch, first: u64, row: usize) -> Origin {
        let (row_alone, mut text) = (batch.slice(row, 1), Vec::new());
        for array in self.inputs.iter().flatten().filter_map(|input| self.array(input, &row_alone)) {
            Values::of(&convert::native(&array).array).get(0).inspect(|value| value.print(&mut text));
            text.push(b',');
        }
        text.pop();
        text.truncate(REJECT_TEXT_BYTES);
        let text = String::from_utf8_lossy(&text).into();
        Origin { place: self.path.display().to_string(), line: Some(first + row as u64 + 1), text }
    }
}
