//! Makes points of rows.

use contextor_formats::field::print::Values;
use contextor_formats::line_protocol::{Measurement, PointEncoder, PointSettings};
use contextor_model::Problem;
use contextor_model::connector::SinkContext;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{field_named, time_field};

pub struct LineEncoder(pub PointEncoder);

pub struct Point {
    pub row: usize,
    pub line: Vec<u8>,
    /// The columns for which the point has no tag or field.
    pub nulls: Vec<usize>,
}

impl LineEncoder {
    pub fn new(
        measurement: &str,
        tags: Option<Vec<String>>,
        time: Option<&str>,
        context: SinkContext,
    ) -> Result<Self, Problem> {
        let time = time_field(time, context)?;
        let tags = tags.unwrap_or_else(|| context.key.iter().map(|field| field.name.clone()).collect());
        let tags = tags.iter().map(|tag| field_named("tags", tag, context)).collect::<Result<_, _>>()?;
        let settings = PointSettings { measurement: Measurement::Named(measurement), tags, time };
        PointEncoder::new(context.fields, settings).map(LineEncoder)
    }

    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.0.names.iter().position(|it| it == name)
    }

    /// The hash of a row's tags.
    pub fn series(&self, columns: &[Values], row: usize) -> u64 {
        let mut text = Vec::new();
        for tag in self.0.tag_columns() {
            columns[tag].get(row).inspect(|value| value.print(&mut text));
            text.push(b'\n');
        }
        xxh3_64(&text)
    }

    /// Returns the row's point, or the reason why the row makes none.
    pub fn point(&self, columns: &[Values], row: usize, time: i64) -> Result<Point, String> {
        let mut line = self.0.without_time(columns, row)?;
        self.0.time(columns, row)?;
        line.extend(format!(" {time}\n").bytes());
        let nulls = (0..columns.len()).filter(|column| columns[*column].get(row).is_none()).collect();
        Ok(Point { row, line, nulls })
    }
}
