//! Dead letters: the rows that a sink or a plugin sets aside on a live run, if nothing reads its `.errors`.
//!
//! `folder` stores them, `writer` logs and adds them, and `resend` takes them back into a run.

mod folder;
mod resend;
mod writer;

use arrow_array::RecordBatch;
use contextor_model::plan::{NodePlan, Part, Plan, WINDOW_END, WINDOW_START};
use contextor_model::plugin::ROW_FAMILY;
use contextor_model::{Field, Kind, arrow_schema};
use serde::{Deserialize, Serialize};

pub use self::folder::DeadLetters;
pub use self::resend::{Resender, ResentRows};
pub use self::writer::DeadLetterWriter;
use crate::data::{Batch, record_batch};

/// Rows that one part set aside at one moment.
pub struct DeadLetter {
    pub part: String,
    pub at: i64,
    pub fields: Vec<Field>,
    pub rows: RecordBatch,
    /// A reason for each row.
    pub reasons: Vec<String>,
}

/// A [`DeadLetter`] as it is stored. Changing this type changes the format.
#[derive(Serialize, Deserialize)]
struct StoredLetter {
    part: String,
    at: i64,
    layout: RowLayout,
    rows: Batch,
    reasons: Vec<String>,
}

/// The fields and key of a part's rows as they enter the part.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RowLayout {
    fields: Vec<Field>,
    key: Vec<Field>,
    inputs: usize,
    /// Each row stands for a window, whose own rows are gone.
    is_of_windows: bool,
}

impl RowLayout {
    /// Returns None for a source.
    fn of(plan: &Plan, part: &Part) -> Option<Self> {
        match part {
            Part::Source(_) => None,
            Part::Node(node) => Some(RowLayout::of_node(node)),
            Part::Sink(sink) => {
                let stream = &plan.streams[sink.inputs[0]];
                let (fields, key) = (stream.fields().into(), stream.key.clone());
                Some(RowLayout { fields, key, inputs: sink.inputs.len(), is_of_windows: false })
            }
        }
    }

    fn of_node(node: &NodePlan) -> Self {
        let (key, is_of_windows) =
            (node.setup.key.clone(), node.plugin.description().input_family != ROW_FAMILY);
        let bounds = [WINDOW_START, WINDOW_END].map(|name| Field::new(name, Kind::Time));
        let fields =
            if is_of_windows { [&key[..], &bounds].concat() } else { node.row_fields().cloned().collect() };
        RowLayout { fields, key, inputs: node.inputs.len(), is_of_windows }
    }
}

impl StoredLetter {
    fn into_letter(self) -> Option<DeadLetter> {
        let StoredLetter { part, at, layout: RowLayout { fields, .. }, rows, reasons } = self;
        let count = rows.len();
        let rows = record_batch(arrow_schema(&fields), rows.columns.to_vec(), count).ok()?;
        Some(DeadLetter { part, at, fields, rows, reasons })
    }
}
