use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Origin, Reject};
use contextor_model::wording::grouped;
use contextor_model::{Kind, Problem, arrow_schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::TypePtr;

use super::batches::{Batches, guarded};
use super::convert::{self, kind_of};
use crate::field::Rule;
use crate::field::print::Values;
use crate::format::layout::Input;
use crate::format::table::Names;
use crate::limits::{COLUMNS, REJECT_TEXT_BYTES};

pub struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
    path: Arc<Path>,
    leaves: Vec<Leaf>,
}

/// A column that is no struct.
#[derive(Clone)]
struct Leaf {
    /// The names of the structs around it, then its own.
    route: Vec<String>,
    root: usize,
    kind: Option<Kind>,
}

impl ParquetFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Parquet's own types are enough, and spare the many ways in which Arrow can hold the same values.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let file = File::open(path)?;
        let metadata = guarded(|| with_int96_in_microseconds(ArrowReaderMetadata::load(&file, options)?))?;
        let mut leaves = Vec::new();
        collect_leaves(metadata.schema().fields(), None, &mut leaves);
        if leaves.len() > COLUMNS {
            return Err(io::Error::other(format!("it has more than {} columns", grouped(COLUMNS as u64))));
        }
        let mut routes = HashSet::new();
        if let Some(second) = leaves.iter().find(|leaf| !routes.insert(&leaf.route)) {
            let name = second.route.join(".");
            return Err(io::Error::other(format!(
                "it has two columns named `{name}`; write it with other names"
            )));
        }
        Ok(ParquetFile { file, metadata, path: path.into(), leaves })
    }

    /// Each column's name, and its type if a field can hold it.
    pub fn columns(&self) -> impl Iterator<Item = (String, Option<Kind>)> {
        self.leaves.iter().map(|leaf| (leaf.route.join("."), leaf.kind))
    }

    pub fn bind(&self, rules: &[Rule]) -> Result<Vec<Vec<Input>>, Vec<Problem>> {
        let (inputs, _) = Names::from_header(self.columns().map(|(name, _)| name).collect()).bind(rules)?;
        let is_unreadable =
            |input: &Input| matches!(input, Input::Cell(leaf) if self.leaves[*leaf].kind.is_none());
        let refuse = |(rule, _): (&Rule, _)| {
            let message =
                format!("`{}` reads a list, a map or another type that no field can hold", rule.name);
            rule.blame(Problem::error(message).cure("Leave the field out."))
        };
        let problems: Vec<_> = rules
            .iter()
            .zip(&inputs)
            .filter(|(_, inputs)| inputs.iter().any(is_unreadable))
            .map(refuse)
            .collect();
        if problems.is_empty() { Ok(inputs) } else { Err(problems) }
    }

    /// `inputs` come from [`Self::bind`], and `name` is for `$file`. Each chunk comes with the number of rows up to its
    /// end. The chunks share the file's size as their work.
    pub fn chunks(
        self,
        rules: &[Rule],
        inputs: Vec<Vec<Input>>,
        name: Arc<str>,
        first_row: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<(Chunk, u64)>> + use<>> {
        let leaf =
            |input: &Input| if let Input::Cell(leaf) = input { Some(&self.leaves[*leaf]) } else { None };
        let read: Vec<&Leaf> = inputs.iter().flatten().filter_map(leaf).collect();
        let routes: HashSet<&[String]> = read.iter().map(|leaf| &leaf.route[..]).collect();
        let columns = self.metadata.parquet_schema().columns().iter().enumerate();
        let columns =
            columns.filter(|(_, it)| routes.contains(it.path().parts())).map(|(at, _)| at).collect();
        let roots: BTreeSet<usize> = read.iter().map(|leaf| leaf.root).collect();
        let size = u128::from(self.path.metadata()?.len());
        let total = self.metadata.metadata().file_metadata().num_rows().max(1) as u128;
        let work_before = move |row: u64| (size * u128::from(row).min(total) / total) as u64;
        let mut batches = Batches::new(self.file, self.metadata, columns, first_row)?;
        let schema = arrow_schema(&rules.iter().map(Rule::field).collect::<Vec<_>>());
        let decoder = Arc::new(BatchDecoder {
            path: self.path,
            name,
            leaves: self.leaves,
            roots: roots.into_iter().zip(0..).collect(),
            rules: rules.into(),
            inputs,
            schema,
        });
        let mut next_row = first_row;
        let mut chunk = move |batch: RecordBatch| {
            let (decoder, first) = (decoder.clone(), next_row);
            next_row += batch.num_rows() as u64;
            let work = work_before(next_row) - work_before(first);
            (Chunk::new(work, move || decoder.decode(batch, first)), next_row)
        };
        Ok(std::iter::from_fn(move || batches.read().map(|batch| batch.map(&mut chunk)).transpose()))
    }
}

/// In nanoseconds, a legacy timestamp such as 9999-01-01 would wrap around to another date.
fn with_int96_in_microseconds(metadata: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    let schema = metadata.parquet_schema();
    if !schema.columns().iter().any(|column| column.physical_type() == PhysicalType::INT96) {
        return Ok(metadata);
    }
    let fields = in_microseconds(metadata.schema().fields(), schema.root_schema().get_fields());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

fn in_microseconds(fields: &Fields, columns: &[TypePtr]) -> Fields {
    let convert = |(field, column): (&FieldRef, &TypePtr)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Timestamp(_, zone) if column.get_physical_type() == PhysicalType::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            DataType::Struct(members) => DataType::Struct(in_microseconds(members, column.get_fields())),
            other => other.clone(),
        })
    };
    fields.iter().zip(columns).map(convert).collect()
}

fn collect_leaves(fields: &Fields, parent: Option<&Leaf>, leaves: &mut Vec<Leaf>) {
    for (position, field) in fields.iter().enumerate() {
        let (mut route, root) =
            parent.map_or((Vec::new(), position), |parent| (parent.route.clone(), parent.root));
        route.push(field.name().clone());
        let leaf = Leaf { route, root, kind: kind_of(field.data_type()) };
        match field.data_type() {
            DataType::Struct(inner) => collect_leaves(inner, Some(&leaf), leaves),
            _ => leaves.push(leaf),
        }
    }
}

struct BatchDecoder {
    path: Arc<Path>,
    name: Arc<str>,
    leaves: Vec<Leaf>,
    /// Where each root that is read stands in a batch.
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
        let Input::Cell(leaf) = *input else {
            return Some(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(
                &*self.name,
                batch.num_rows(),
            ))));
        };
        let Leaf { route, root, .. } = &self.leaves[leaf];
        route[1..].iter().try_fold(batch.columns().get(self.roots[root])?.clone(), |array, name| {
            let member = array.as_struct_opt()?.column_by_name(name)?;
            let absent: BooleanArray = (0..array.len()).map(|row| array.is_null(row)).collect();
            arrow_select::nullif::nullif(member, &absent).ok()
        })
    }

    /// The row's number stands for a line, and its values for the text.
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
