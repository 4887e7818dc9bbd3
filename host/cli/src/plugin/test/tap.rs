//! A sink that keeps a stream's rows in memory, as text to compare.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use contextor_model::connector::{
    Address, BoxFuture, Committer, Error, Offset, Position, Positions, Sink, SinkInfo, Writer, WriterContext,
    Written, nothing_to_do,
};
use contextor_model::plan::{Part, Plan, SinkPlan, StreamId};
use contextor_model::time::timestamp;
use contextor_model::wording::excerpt;
use contextor_model::{Field, Kind};

const LONGEST_VALUE_SHOWN: usize = 200;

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
            excerpt(&format!("{}={}", field.name, value.as_deref().unwrap_or("null")), LONGEST_VALUE_SHOWN)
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

#[derive(Clone)]
pub struct Tap {
    stream: StreamId,
    output: Arc<Mutex<Output>>,
}

impl Tap {
    pub fn new(plan: &Plan, stream: StreamId, is_errors: bool) -> Self {
        let (name, fields) = (plan.streams[stream].name.clone(), plan.streams[stream].fields().into());
        Tap {
            stream,
            output: Arc::new(Mutex::new(Output { stream: name, is_errors, fields, rows: Vec::new() })),
        }
    }

    pub fn attach(&self, plan: &mut Plan) {
        // It refuses no row, so any stream will do for its errors.
        plan.streams.push(plan.streams[self.stream].clone());
        plan.parts.push(Part::Sink(Box::new(SinkPlan {
            connector: "tap",
            transport: serde_json::Value::Null,
            name: format!("{}/tap", plan.streams[self.stream].name),
            sink: Arc::new(self.clone()),
            inputs: vec![self.stream],
            edges: vec![Default::default()],
            errors: plan.streams.len() - 1,
            replies: None,
            exactly_once: false,
            exchange: None,
        })));
    }

    /// The rows since it was last asked.
    pub fn take(&self) -> Output {
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = std::mem::take(&mut output.rows);
        Output { rows, ..output.clone() }
    }
}

impl Sink for Tap {
    fn info(&self) -> &SinkInfo {
        static INFO: std::sync::LazyLock<SinkInfo> =
            std::sync::LazyLock::new(|| SinkInfo::new("memory".into(), Vec::new()));
        &INFO
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Writer>) })
    }
}

impl Writer for Tap {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        let output = &mut *self.output.lock().unwrap_or_else(PoisonError::into_inner);
        for row in 0..rows.num_rows() {
            let cells = output.fields.iter().zip(rows.columns());
            output.rows.push(cells.map(|(field, column)| text_of(field.kind, column, row)).collect());
        }
        Box::pin(async { Ok(Written::default()) })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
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
