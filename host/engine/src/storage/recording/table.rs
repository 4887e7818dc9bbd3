//! Decoded rows in a recording.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use contextor_model::connector::{Decoded, Origin, Reject};
use contextor_model::{Field, arrow_schema};
use serde::{Deserialize, Serialize};

use crate::data::{Decoder, Encoder, example, record_batch};

#[derive(Serialize, Deserialize)]
pub struct RecordedRows {
    rows: usize,
    /// Each column's values, as `cells` writes them.
    columns: Vec<Vec<u8>>,
    rejects: Vec<Reject>,
}

impl RecordedRows {
    pub fn of(Decoded { rows, rejects, .. }: &Decoded) -> Self {
        let encode = |column: &ArrayRef| {
            let (encoder, mut bytes) = (Encoder::new(column), Vec::new());
            (0..column.len()).for_each(|row| encoder.write(row, &mut bytes));
            bytes
        };
        let columns = rows.columns().iter().map(encode).collect();
        RecordedRows { rows: rows.num_rows(), columns, rejects: rejects.clone() }
    }

    /// Returns the `wanted` fields, matched by name and type. None if the data does not have the `recorded` fields.
    pub fn decode(self, recorded: &[Field], wanted: &[Field]) -> Option<Decoded> {
        let RecordedRows { rows, columns, rejects } = self;
        let is_sound = columns.len() == recorded.len()
            && columns.iter().map(Vec::len).min().unwrap_or(0) >= rows
            && rejects.iter().map(|reject| reject.rows_before).chain([rows]).is_sorted();
        let decode = |field: &Field| {
            let Some(index) = recorded.iter().position(|other| other == field) else {
                return Some(new_null_array(&field.kind.data_type(), rows));
            };
            let (mut decoder, mut bytes) = (Decoder::new(field.kind), &columns[index][..]);
            (0..rows).for_each(|_| decoder.read(&mut bytes));
            decoder.finish().ok()
        };
        let columns: Vec<ArrayRef> = is_sound.then(|| wanted.iter().map(decode).collect::<Option<_>>())??;
        let fields = Arc::<[_]>::from(wanted);
        let rows = record_batch(arrow_schema(wanted), columns.clone(), rows).ok()?;
        let origin =
            move |row: &usize| Origin { text: example::row(&*fields, &columns, *row), ..Origin::default() };
        let locate = Box::new(move |rows: &[usize]| rows.iter().map(origin).collect());
        Some(Decoded { rejects, locate, ..Decoded::of(rows) })
    }
}
