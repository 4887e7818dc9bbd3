use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_schema::{DataType, Fields, Schema, SchemaRef, TimeUnit};
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Origin, Reject};
use contextor_model::{Kind, Problem, arrow_schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::TypePtr;

use super::convert::{self, kind_of};
use crate::field::Rule;
use crate::field::print::Values;
use crate::format::layout::Input;
use crate::format::table::Names;

const ROWS_PER_CHUNK: usize = 8192;

pub struct ParquetFile {
    builder: ParquetRecordBatchReaderBuilder<File>,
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
        let builder = guarded(|| {
            let metadata = ArrowReaderMetadata::load(&file, options)?;
            with_int96_in_microseconds(metadata)
                .map(|it| ParquetRecordBatchReaderBuilder::new_with_metadata(file, it))
        })?;
        let mut leaves = Vec::new();
        collect_leaves(builder.schema().fields(), None, &mut leaves);
        let mut routes = HashSet::new();
        if let Some(second) = leaves.iter().find(|leaf| !routes.insert(&leaf.route)) {
            let name = second.route.join(".");
            return Err(io::Error::other(format!(
                "it has two columns named `{name}`; write it with other names"
            )));
        }
        Ok(ParquetFile { builder, path: path.into(), leaves })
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

    /// `inputs` come from [`Self::bind`], and `name` is for `$file`. The chunks share the file's size as their work.
    pub fn chunks(
        self,
        rules: &[Rule],
        inputs: Vec<Vec<Input>>,
        name: Arc<str>,
    ) -> io::Result<impl Iterator<Item = io::Result<Chunk>> + use<>> {
        let root =
            |input: &Input| if let Input::Cell(leaf) = input { Some(self.leaves[*leaf].root) } else { None };
        let mask =
            ProjectionMask::roots(self.builder.parquet_schema(), inputs.iter().flatten().filter_map(root));
        let size = u128::from(self.path.metadata()?.len());
        let total = self.builder.metadata().file_metadata().num_rows().max(1) as u128;
        let work_before = move |row: u64| (size * u128::from(row).min(total) / total) as u64;
        let mut batches =
            guarded(|| self.builder.with_projection(mask).with_batch_size(ROWS_PER_CHUNK).build())?;
        let schema = arrow_schema(&rules.iter().map(Rule::field).collect::<Vec<_>>());
        let decoder = Arc::new(BatchDecoder {
            path: self.path,
            name,
            leaves: self.leaves,
            rules: rules.into(),
            inputs,
            schema,
        });
        let mut next_row = 0;
        let mut chunk = move |batch: RecordBatch| {
            let (decoder, first) = (decoder.clone(), next_row);
            next_row += batch.num_rows() as u64;
            let work = work_before(next_row) - work_before(first);
            Chunk::new(work, move || decoder.decode(batch, first))
        };
        Ok(std::iter::from_fn(move || {
            guarded(|| batches.next().transpose()).map(|batch| batch.map(&mut chunk)).transpose()
        }))
    }
}

/// In nanoseconds, a legacy timestamp such as 9999-01-01 would wrap around to another date.
fn with_int96_in_microseconds(metadata: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    let is_int96 =
        |column: &TypePtr| column.is_primitive() && column.get_physical_type() == PhysicalType::INT96;
    let columns = metadata.parquet_schema().root_schema().get_fields();
    if !columns.iter().any(is_int96) {
        return Ok(metadata);
    }
    let fields =
        metadata.schema().fields().iter().zip(columns).map(|(field, column)| match field.data_type() {
            DataType::Timestamp(_, zone) if is_int96(column) => field
                .as_ref()
                .clone()
                .with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            _ => field.as_ref().clone(),
        });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Fields>())));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

/// The library may panic on a damaged file.
fn guarded<T, E: ToString>(read: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => {
            Err(io::Error::other(match error.to_string().split_once("Disabled feature at compile time: ") {
                Some((_, codec)) => {
                    format!("{codec} compression is not read; write the file with Snappy or Zstandard")
                }
                None => error.to_string(),
            }))
        }
        Err(_) => Err(io::Error::other("the Parquet file is damaged")),
    }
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
        let (root, inner) = self.leaves[leaf].route.split_first()?;
        inner.iter().try_fold(batch.column_by_name(root)?.clone(), |array, name| {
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
        let text = String::from_utf8_lossy(&text).into();
        Origin { place: self.path.display().to_string(), line: Some(first + row as u64 + 1), text }
    }
}
