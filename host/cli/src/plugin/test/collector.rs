//! Keeps a stream's rows in memory, as text to compare.

use contextor::MemorySink;
use parking_lot::Mutex;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use contextor_model::plan::{Plan, StreamId};
use contextor_model::time::timestamp;
use contextor_model::wording::excerpt;
use contextor_model::{Field, Kind};

const MAX_VALUE_SHOWN: usize = 200;

type Row = Vec<Option<String>>;

#[derive(Clone)]
pub struct Output {
    pub stream: String,
    pub is_errors: bool,
    pub fields: Vec<Field>,
    pub rows: Vec<Row>,
}

impl Output {
    pub fn show(&self, row: usize) -> String {
        let cell = |(field, value): (&Field, &Option<String>)| {
            excerpt(&format!("{}={}", field.name, value.as_deref().unwrap_or("null")), MAX_VALUE_SHOWN)
        };
        let cells = |row: &Row| self.fields.iter().zip(row).map(cell).collect::<Vec<_>>().join(", ");
        self.rows.get(row).map_or("(no such row)".into(), cells)
    }

    pub fn never_set(&self) -> impl Iterator<Item = &str> {
        let is_null =
            |column: &usize| !self.rows.is_empty() && self.rows.iter().all(|row| row[*column].is_none());
        (0..self.fields.len()).filter(is_null).map(|column| self.fields[column].name.as_str())
    }
}

pub struct Collector {
    stream: StreamId,
    output: Arc<Mutex<Output>>,
}

impl Collector {
    pub fn new(plan: &Plan, stream: StreamId, is_errors: bool) -> Self {
        let (name, fields) = (plan.streams[stream].name.clone(), plan.streams[stream].fields().into());
        Collector {
            stream,
            output: Arc::new(Mutex::new(Output { stream: name, is_errors, fields, rows: Vec::new() })),
        }
    }

    pub fn attach(&self, plan: &mut Plan) {
        let output = self.output.clone();
        let sink = MemorySink::for_each("memory", move |rows, _| {
            let output = &mut *output.lock();
            for row in 0..rows.num_rows() {
                let cells = output.fields.iter().zip(rows.columns());
                output.rows.push(cells.map(|(field, column)| text_of(field.kind, column, row)).collect());
            }
        });
        plan.add_sink(format!("{}/tap", plan.streams[self.stream].name), vec![self.stream], Arc::new(sink));
    }

    /// Returns the rows since the last call.
    pub fn take(&self) -> Output {
        let mut output = self.output.lock();
        let rows = std::mem::take(&mut output.rows);
        Output { rows, ..output.clone() }
    }
}

/// Values that differ have texts that differ.
fn text_of(kind: Kind, column: &ArrayRef, row: usize) -> Option<String> {
    column.is_valid(row).then(|| match kind {
        Kind::Text => format!("{:?}", column.as_string::<i32>().value(row)),
        Kind::Int => column.as_primitive::<Int64Type>().value(row).to_string(),
        Kind::Float => format!("{:?}", column.as_primitive::<Float64Type>().value(row)),
        Kind::Bool => column.as_boolean().value(row).to_string(),
        Kind::Time => timestamp(column.as_primitive::<TimestampNanosecondType>().value(row)).to_string(),
        Kind::Bytes => {
            column.as_binary::<i32>().value(row).iter().map(|byte| format!("{byte:02x}")).collect()
        }
    })
}
