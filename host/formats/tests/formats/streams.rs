//! Reads a stream in pieces of any size or from an offset, and writes rows in any format.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_formats::field::Rule;
use contextor_formats::field::print::Values;
use contextor_formats::file::{FileDecoder, FileOffset, SchemaInference, StreamDecoder, StreamReader};
use contextor_formats::{FormatEncoder, SinkFormat};
use contextor_model::{Field, Severity};
use serde_json::{Value, from_value, json};

use crate::harness::{Folder, Read, jsonl, plan, show};

/// The files of `make.py`.
pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/formats").join(name)
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

/// Gives at most so many bytes for each read.
struct Pieces(Cursor<Vec<u8>>, usize);

impl io::Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.1.min(buffer.len());
        self.0.read(&mut buffer[..size])
    }
}

/// A stream whose fields have been planned.
pub struct Stream {
    decoder: Arc<StreamDecoder>,
    bytes: Vec<u8>,
    fields: Vec<Field>,
}

impl Stream {
    pub fn plan(bytes: impl AsRef<[u8]>, settings: &Value) -> Result<Self, String> {
        let decoder = plan(settings, Path::new("in"), &mut Vec::new()).map_err(|it| show(&it))?;
        let FileDecoder::Stream(decoder) = decoder else { panic!("{settings} gives no stream") };
        let mut stream =
            Stream { decoder: Arc::new(decoder), bytes: bytes.as_ref().into(), fields: Vec::new() };
        let mut inference = SchemaInference::new(&stream.decoder.rules, settings["time"].as_str());
        let complete = inference.read(stream.open(usize::MAX)?, SchemaInference::wants_more);
        let inferred = inference.finish(complete.map_err(|it| show(&it))?);
        if inferred.problems.iter().any(|problem| problem.severity == Severity::Error) {
            return Err(show(&inferred.problems));
        }
        stream.fields = inferred.rules.iter().flatten().map(Rule::field).collect();
        Arc::make_mut(&mut stream.decoder).planned = inferred.rules;
        Ok(stream)
    }

    /// Pieces of a limited size arrive as a pipe's do.
    fn open(&self, size: usize) -> Result<StreamReader, String> {
        let pieces = Box::new(Pieces(Cursor::new(self.bytes.clone()), size));
        self.decoder.open(pieces, Path::new("in"), "in".into(), size < usize::MAX).map_err(|it| show(&[it]))
    }

    /// Also returns the offset after each batch, with the number of rows before that offset.
    pub fn read(
        &self,
        size: usize,
        from: Option<FileOffset>,
    ) -> Result<(Read, Vec<(FileOffset, usize)>), String> {
        let (mut reader, mut read, mut offsets) = (self.open(size)?, Read::new(&self.fields), Vec::new());
        from.map_or(Ok(()), |offset| reader.skip_to(offset)).map_err(|it| it.to_string())?;
        while let Some(raw) = reader.next_batch().map_err(|it| it.to_string())? {
            read.add(reader.chunk(raw, 0).map_err(|it| show(&it))?);
            offsets.push((reader.offset(), read.rows.num_rows()));
        }
        Ok((read, offsets))
    }
}

/// Asserts that the rows and rejects are the same however the bytes arrive, and wherever the reading resumes.
#[track_caller]
pub fn assert_steady(bytes: impl AsRef<[u8]>, settings: Value) {
    let stream = Stream::plan(bytes, &settings).unwrap();
    let whole = stream.read(usize::MAX, None).unwrap().0;
    for size in [1, 7, 50] {
        let read = stream.read(size, None).unwrap().0;
        assert_eq!((read.lines(), read.reasons()), (whole.lines(), whole.reasons()), "in pieces of {size}");
    }
    let offsets = stream.read(1, None).unwrap().1;
    assert!(offsets.len() > 1);
    for (offset, rows) in offsets {
        for size in [5, usize::MAX] {
            let rest = stream.read(size, Some(offset)).unwrap().0;
            assert_eq!(rest.lines(), whole.lines()[rows..], "from line {}", offset.line);
        }
    }
}

/// Returns the file that a sink would write, and the reasons for the rows that it would set aside.
pub fn write(format: Value, read: &Read) -> Result<(Vec<u8>, Vec<String>), String> {
    let format: SinkFormat = from_value(format).unwrap();
    match format.file_encoder(&read.fields, None).map_err(|it| show(&it))? {
        FormatEncoder::Rows(encoder) => {
            let (columns, rows, mut file) =
                (Values::of_batch(&read.rows), 0..read.rows.num_rows(), Vec::new());
            encoder.header(&mut file);
            encoder.records(&columns, rows.clone(), &mut file);
            let refusals = encoder.refusals(&columns, rows);
            Ok((file, refusals.iter().map(|it| format!("{}: {}", it.row, it.reason)).collect()))
        }
        FormatEncoder::WholeFile(encoder) => {
            let folder = Folder::new();
            let target = Box::new(std::fs::File::create(folder.path("out")).unwrap());
            let mut writer = encoder.create(target, &read.fields).unwrap();
            writer.write(&read.rows).and_then(|()| writer.finish()).unwrap();
            Ok((std::fs::read(folder.path("out")).unwrap(), Vec::new()))
        }
    }
}

/// Returns the payload that a sink would send for each row.
pub fn payloads(format: Value, read: &Read) -> Vec<Vec<u8>> {
    from_value::<SinkFormat>(format)
        .unwrap()
        .row_encoder(&read.fields)
        .unwrap()
        .messages(&read.rows)
        .collect()
}

pub fn every_type() -> Value {
    json!({ "id": "text", "n": "int", "value": "float", "ok": "bool", "at": "time", "raw": "bytes" })
}

/// The rows that `make.py` expects in the files named `written.*`.
pub fn written_rows() -> Read {
    let text = r#"{"id":"kühl","n":-3,"value":21.5,"ok":true,"at":"2024-03-10T08:00:00.25Z","raw":"YWI="}
{"id":"b","n":9007199254740993,"at":"1969-12-31T23:59:59.5Z"}"#;
    jsonl(text, json!({ "fields": every_type() })).clean()
}

/// Compares the file of [`written_rows`] with the one that `make.py` checks, or rewrites that if `UPDATE_GOLDEN` is set.
#[track_caller]
pub fn assert_golden(format: Value, name: &str) -> Vec<u8> {
    let (file, refusals) = write(format, &written_rows()).unwrap();
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(fixture_path(name), &file).unwrap();
    }
    assert_eq!((&file, refusals), (&fixture(name), Vec::new()));
    file
}

impl Read {
    /// The rejects' reasons alone, for a binary file, which has no lines.
    pub fn causes(&self) -> Vec<&str> {
        self.rejects.iter().map(|reject| reject.reason.as_str()).collect()
    }
}
