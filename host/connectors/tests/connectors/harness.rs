//! Plans and runs a connector as the engine would, and shows what came out as text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_formats::format::SinkFormat;
use contextor_model::connector::{
    Chunk, Connector, Error, Feed, FeedParts, Input, Link, Offset, Planned, Reject, Sink, SinkContext,
    Source, SourceContext, WriterContext,
};
use contextor_model::{Field, Problem, arrow_schema};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

pub fn connector(settings: &Value) -> Arc<dyn Connector> {
    contextor_connectors::all().into_iter().find(|connector| settings.get(connector.key()).is_some()).unwrap()
}

/// `time` stands among the settings, as it does in a topology.
pub fn plan(mut settings: Value) -> Planned<dyn Source> {
    let time = settings.as_object_mut().unwrap().shift_remove("time");
    connector(&settings).plan_source(settings, SourceContext::unnamed(time.as_ref().and_then(Value::as_str)))
}

pub fn plan_sink(settings: Value, fields: &[Field]) -> Planned<dyn Sink> {
    connector(&settings).plan_sink(settings, SinkContext::of(fields))
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

pub struct Running {
    runtime: Runtime,
    inputs: mpsc::Receiver<Input>,
    stop: watch::Sender<bool>,
    task: JoinHandle<Result<(), Error>>,
    fields: Vec<Field>,
}

impl Running {
    pub fn start(source: &dyn Source) -> Self {
        Running::resume(source, None)
    }

    pub fn resume(source: &dyn Source, offset: Option<Offset>) -> Self {
        let (runtime, (sender, inputs), (stop, stopped)) =
            (runtime(), mpsc::channel(2), watch::channel(false));
        let (link, settled) = (Link::new("source"), watch::channel(None).1);
        let identity = Some("test".into());
        let parts = FeedParts {
            inputs: sender,
            stop: stopped,
            link,
            identity,
            offset,
            settled,
            is_recorded: false,
            session: Default::default(),
        };
        let task = runtime.spawn(source.run(Feed::new(parts)));
        Running { runtime, inputs, stop, task, fields: source.fields().into() }
    }

    /// Waits until this many rows have come, or the source has ended.
    pub fn take(&mut self, rows: usize) -> Read {
        let mut read = Read::new(&self.fields);
        while read.rows.num_rows() < rows
            && let Some(Input::Chunk(chunk)) = self.runtime.block_on(self.inputs.recv())
        {
            read.add(chunk);
        }
        read
    }

    pub fn stop(mut self) -> Result<(), Error> {
        self.stop.send_replace(true);
        self.take(usize::MAX);
        self.runtime.block_on(self.task).unwrap()
    }
}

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
        let encoder = format.encoder(&self.fields, false).unwrap();
        encoder.messages(&self.rows).map(|row| String::from_utf8(row).unwrap()).collect()
    }
}

/// Fails with the problems of planning, or the error of the run.
pub fn try_run(settings: Value) -> Result<Read, String> {
    let source = plan(settings).map_err(|problems| show(&problems))?;
    let mut running = Running::start(&*source);
    let read = running.take(usize::MAX);
    running.stop().map_err(|error| error.to_string())?;
    Ok(Read { described: source.describe()[1..].join("; "), warnings: show(&source.warnings()), ..read })
}

#[track_caller]
pub fn run(settings: Value) -> Read {
    try_run(settings).unwrap()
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

pub fn try_read(name: &str, content: impl AsRef<[u8]>, settings: Value) -> Result<Read, String> {
    let folder = Folder::new();
    try_run(at(&folder.file(name, content), settings))
}

#[track_caller]
pub fn csv(content: impl AsRef<[u8]>, settings: Value) -> Read {
    try_read("in.csv", content, settings).unwrap()
}

#[track_caller]
pub fn jsonl(content: impl AsRef<[u8]>, settings: Value) -> Read {
    try_read("in.jsonl", content, settings).unwrap()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, String>, phrases: &[&str]) {
    let refusal = outcome.err().expect("it should have been refused");
    assert!(
        phrases.iter().all(|phrase| refusal.contains(phrase)) && !refusal.contains("no cure"),
        "{refusal}"
    );
}

pub fn write(settings: Value, fields: &[Field], batches: &[RecordBatch]) -> Result<(), Error> {
    let sink = plan_sink(settings, fields).unwrap_or_else(|problems| panic!("{}", show(&problems)));
    runtime().block_on(async {
        let mut writer = sink
            .open(WriterContext {
                may_overwrite: true,
                link: Link::new("sink"),
                identity: None,
                is_continued: false,
                offset: None,
                commits: false,
                is_trial: false,
                lookahead: Default::default(),
            })
            .await?;
        for rows in batches {
            assert_eq!(writer.write(rows.clone(), Box::new(std::iter::empty())).await?.refusals, []);
            writer.flush().await?;
        }
        writer.close().await
    })
}

#[cfg(unix)]
pub fn named_pipe(path: PathBuf) -> PathBuf {
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}
