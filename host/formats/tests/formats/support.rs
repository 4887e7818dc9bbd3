//! Shows decoded rows and problems as text. The connectors' tests use this file too.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use contextor_formats::SinkFormat;
use contextor_model::connector::{Chunk, Reject};
use contextor_model::{Field, Problem, arrow_schema};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Read {
    pub fields: Vec<Field>,
    pub rows: RecordBatch,
    pub rejects: Vec<Reject>,
    /// The line of each row.
    pub row_lines: Vec<Option<u64>>,
    pub work: u64,
    pub described: String,
    pub warnings: String,
}

impl Read {
    pub fn new(fields: &[Field]) -> Self {
        Read {
            fields: fields.into(),
            rows: RecordBatch::new_empty(arrow_schema(fields)),
            rejects: Vec::new(),
            row_lines: Vec::new(),
            work: 0,
            described: String::new(),
            warnings: String::new(),
        }
    }

    pub fn add(&mut self, chunk: Chunk) {
        let (decoded, before) = ((chunk.decode)(), self.rows.num_rows());
        assert_eq!(decoded.rows.schema(), self.rows.schema());
        let all: Vec<usize> = (0..decoded.rows.num_rows()).collect();
        self.row_lines.extend((decoded.locate)(&all).iter().map(|origin| origin.line));
        self.rejects.extend(
            decoded.rejects.into_iter().map(|it| Reject { rows_before: before + it.rows_before, ..it }),
        );
        self.rows =
            arrow_select::concat::concat_batches(&self.rows.schema(), [&self.rows, &decoded.rows]).unwrap();
        self.work += chunk.work;
    }

    /// Such as `id: text, value: float`.
    pub fn schema(&self) -> String {
        self.fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Each row as clean CSV.
    pub fn lines(&self) -> Vec<String> {
        self.encoded(SinkFormat::CSV)
    }

    pub fn objects(&self) -> Vec<Value> {
        self.encoded(SinkFormat::JSON).iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    /// Such as `3: it has 1 cell, not 2`.
    pub fn reasons(&self) -> Vec<String> {
        let place =
            |reject: &Reject| reject.origin.line.map_or(reject.origin.place.clone(), |line| line.to_string());
        self.rejects.iter().map(|reject| format!("{}: {}", place(reject), reject.reason)).collect()
    }

    #[track_caller]
    pub fn clean(self) -> Self {
        assert_eq!(self.reasons(), [""; 0], "{}", self.described);
        self
    }

    fn encoded(&self, format: SinkFormat) -> Vec<String> {
        let encoder = format.row_encoder(&self.fields).unwrap();
        encoder.messages(&self.rows).map(|row| String::from_utf8(row).unwrap()).collect()
    }
}

pub fn show(problems: &[Problem]) -> String {
    let line = |it: &Problem| {
        format!("{}: {} | {}", it.path.join("."), it.message, it.cure.as_deref().unwrap_or("no cure"))
    };
    problems.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

pub fn at(file: &Path, mut settings: Value) -> Value {
    settings["file"] = json!(file);
    settings
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, String>, phrases: &[&str]) {
    let refusal = outcome.err().expect("it should have been refused");
    assert!(
        phrases.iter().all(|phrase| refusal.contains(phrase)) && !refusal.contains("no cure"),
        "{refusal}"
    );
}
