//! Plans and runs a connector as the engine would, and shows what came out as text.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::Field;
use contextor_model::connector::{
    Connector, Error, Feed, FeedParts, Input, Link, Offset, Planned, Sink, SinkContext, Source,
    SourceContext, WriterContext,
};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

pub use crate::support::*;

pub fn connector(settings: &Value) -> Arc<dyn Connector> {
    contextor_connectors::all()
        .into_iter()
        .find(|connector| settings.get(connector.info().key).is_some())
        .unwrap()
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
    /// The offset after the last chunk that was taken.
    pub offset: Option<Offset>,
}

impl Running {
    pub fn start(source: &dyn Source) -> Self {
        Running::resume(source, None)
    }

    pub fn resume(source: &dyn Source, offset: Option<Offset>) -> Self {
        let (runtime, (sender, inputs), (stop, stopped)) =
            (runtime(), mpsc::channel(2), watch::channel(false));
        let (link, committed) = (Link::new("source"), watch::channel(None).1);
        let identity = Some("test".into());
        let parts = FeedParts {
            inputs: sender,
            stop: stopped,
            link,
            identity,
            offset,
            committed,
            is_recorded: false,
            session: Default::default(),
        };
        let task = runtime.spawn(source.run(Feed::new(parts)));
        Running { runtime, inputs, stop, task, offset: None, fields: source.info().fields.clone() }
    }

    /// Waits until this many rows have come, or the source has ended.
    pub fn take(&mut self, rows: usize) -> Read {
        let mut read = Read::new(&self.fields);
        while read.rows.num_rows() < rows
            && let Some(Input::Chunk(chunk)) = self.runtime.block_on(self.inputs.recv())
        {
            self.offset.clone_from(&chunk.offset);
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

/// Fails with the problems of planning, or the error of the run.
pub fn try_run(settings: Value) -> Result<Read, String> {
    let source = plan(settings).map_err(|problems| show(&problems))?;
    let mut running = Running::start(&*source);
    let read = running.take(usize::MAX);
    running.stop().map_err(|error| error.to_string())?;
    Ok(Read {
        described: source.info().description[1..].join("; "),
        warnings: show(&source.warnings()),
        ..read
    })
}

#[track_caller]
pub fn run(settings: Value) -> Read {
    try_run(settings).unwrap()
}

pub fn try_read(name: &str, content: impl AsRef<[u8]>, settings: Value) -> Result<Read, String> {
    let folder = Folder::new();
    try_run(at(&folder.file(name, content), settings))
}

#[track_caller]
pub fn csv(content: impl AsRef<[u8]>, settings: Value) -> Read {
    try_read("in.csv", content, settings).unwrap()
}

pub fn write(settings: Value, fields: &[Field], batches: &[RecordBatch]) -> Result<(), Error> {
    let sink = plan_sink(settings, fields).unwrap_or_else(|problems| panic!("{}", show(&problems)));
    runtime().block_on(async {
        let mut writer = sink
            .open(WriterContext {
                may_overwrite: true,
                link: Link::new("sink"),
                identity: None,
                is_resumable: false,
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

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    std::fs::File::options().append(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

#[cfg(unix)]
pub fn named_pipe(path: PathBuf) -> PathBuf {
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}
