//! Prints a query's answers as they come.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use contextor_api::{Answer, Question};
use contextor_model::wording::excerpt;
use contextor_model::{Field, Kind};
use contextor_topology::Document;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::Value;

use crate::failure::Failure;
use crate::terminal::{FOOT, Format, csv_line, failed, is_interactive, say};

const MAX_CELL_WIDTH: usize = 200;

pub struct Printer {
    format: Format,
    fields: Vec<Field>,
    /// The widths of the table's columns, which only grow.
    widths: Vec<usize>,
    has_heading: bool,
    spinner: Option<ProgressBar>,
}

impl Printer {
    pub fn new(format: Option<Format>) -> Self {
        let format =
            format.unwrap_or(if std::io::stdout().is_terminal() { Format::Table } else { Format::Csv });
        Printer { format, fields: Vec::new(), widths: Vec::new(), has_heading: false, spinner: None }
    }

    /// Returns whether more answers are wanted.
    pub fn print(&mut self, answer: Answer) -> Result<bool, Failure> {
        match answer {
            Answer::Start(explanation) => {
                explanation.notes.iter().for_each(|note| say(excerpt(note, usize::MAX)));
                self.fields = explanation.fields;
            }
            Answer::Rows { rows } => return Ok(self.write(&rows)),
            Answer::Waiting { reason } => self.spin(excerpt(&reason, 100)),
            Answer::Warning { message } => say(format_args!("warning: {}", excerpt(&message, 1000))),
            Answer::End { failure: Some(failure) } => {
                return Err(failed(excerpt(&failure, 2000), None));
            }
            Answer::End { failure: None } => {
                self.write(&[]);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn spin(&mut self, reason: String) {
        self.spinner = (is_interactive() && !reason.is_empty()).then(|| {
            let spinner = FOOT
                .add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
                .with_message(reason);
            spinner.enable_steady_tick(std::time::Duration::from_millis(100));
            spinner
        });
    }

    /// Returns false if nobody reads the output any more.
    fn write(&mut self, rows: &[Value]) -> bool {
        let names = (!std::mem::replace(&mut self.has_heading, true))
            .then(|| self.fields.iter().map(|it| Value::from(&*it.name)).collect());
        let cells = rows.iter().map(|row| self.fields.iter().map(|field| row[&field.name].clone()).collect());
        let lines: Vec<Vec<Value>> = names.into_iter().chain(cells).collect();
        let text: String = match self.format {
            Format::Json => rows.iter().map(|row| format!("{row}\n")).collect(),
            Format::Csv => lines.iter().map(|cells| csv_line(cells)).collect(),
            Format::Table => self.as_table(&lines),
        };
        FOOT.suspend(|| std::io::stdout().write_all(text.as_bytes())).is_ok()
    }

    fn as_table(&mut self, lines: &[Vec<Value>]) -> String {
        let lines: Vec<Vec<String>> = lines.iter().map(|cells| cells.iter().map(as_cell).collect()).collect();
        self.widths.resize(self.fields.len(), 0);
        for (column, cell) in lines.iter().flat_map(|cells| cells.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.chars().count());
        }
        let padded = |((cell, width), field): ((&String, &usize), &Field)| match field.kind {
            Kind::Int | Kind::Float => format!("{cell:>width$}"),
            _ => format!("{cell:width$}"),
        };
        let line = |cells: &Vec<String>| {
            cells.iter().zip(&self.widths).zip(&self.fields).map(padded).collect::<Vec<_>>().join("  ")
        };
        lines.iter().map(|cells| format!("{}\n", line(cells).trim_end())).collect()
    }
}

/// Formats a table's cell, with floats rounded to seven significant digits.
fn as_cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => excerpt(text, MAX_CELL_WIDTH),
        Value::Number(number) if number.is_f64() => {
            let number = number.as_f64().unwrap_or_default();
            let rounded = if (1e6..1e15).contains(&number.abs()) {
                number.round()
            } else {
                format!("{number:.6e}").parse().unwrap_or(number)
            };
            format!("{rounded:?}").trim_end_matches(".0").into()
        }
        other => other.to_string(),
    }
}

/// Returns the query as a document, in which a diagnostic can show its place.
pub fn document_of(question: &Question) -> Arc<Document> {
    Arc::new(Document { path: PathBuf::from("query"), text: question.query.clone() })
}
