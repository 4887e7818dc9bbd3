//! Where the engine meets the outside. A connector knows its transport and formats, and nothing of keys,
//! order, clocks or windows.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use arrow_array::RecordBatch;
use tokio::sync::{mpsc, watch};

use crate::{Field, Problem};

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One kind of outside system. Planning may look at local files, but opens no connection and writes nothing.
pub trait Connector: Send + Sync {
    /// The key that picks it in a source or a sink, such as `file`.
    fn key(&self) -> &'static str;

    /// A JSON Schema, without `$ref`, of an object that holds [`Self::key`] and the settings that may stand
    /// beside it. None if it cannot be a source.
    fn source_schema(&self) -> Option<serde_json::Value>;

    fn sink_schema(&self) -> Option<serde_json::Value>;

    /// `settings` fit the schema. A problem's path starts inside them.
    fn plan_source(&self, settings: serde_json::Value, context: SourceContext<'_>) -> Planned<dyn Source>;

    fn plan_sink(&self, settings: serde_json::Value, context: SinkContext<'_>) -> Planned<dyn Sink>;
}

pub type Planned<T> = Result<Arc<T>, Vec<Problem>>;

#[derive(Clone, Copy, Debug)]
pub struct SourceContext<'a> {
    /// The field that the topology takes event time from.
    pub time: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub struct SinkContext<'a> {
    pub fields: &'a [Field],
}

pub trait Source: Send + Sync {
    fn fields(&self) -> &[Field];

    /// Rows arrive in real time, and there may be no end. A bounded source is read flat out.
    fn is_live(&self) -> bool;

    /// For `check`: where the rows come from, then whatever was detected, a line each.
    fn describe(&self) -> Vec<String>;

    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether it would read this file, which need not exist yet. `-` is standard input.
    fn reads(&self, file: &Path) -> bool;

    /// The sum of every [`Chunk::work`] to come, if that is known.
    fn total_work(&self) -> Option<u64>;

    /// Delivers everything, in order. Runs on the I/O runtime, and so must not block.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>>;
}

/// Input that is read but not yet decoded. The engine decodes several at once, on its worker pool.
pub struct Chunk {
    /// Its share of [`Source::total_work`], such as its bytes in the file.
    pub work: u64,
    pub decode: Box<dyn FnOnce() -> Decoded + Send>,
}

pub struct Decoded {
    pub rows: RecordBatch,
    /// In the order of the input.
    pub rejects: Vec<Reject>,
    /// Where the given rows, in ascending order, came from. Asked only if the engine rejects some.
    pub locate: Locate,
}

pub type Locate = Box<dyn FnOnce(&[usize]) -> Vec<Origin> + Send>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// How many of the chunk's good rows came before it.
    pub rows_before: usize,
    pub origin: Origin,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The file or topic.
    pub place: String,
    /// From 1.
    pub line: Option<u64>,
    pub text: String,
}

/// A source's end of the bounded queue into the engine.
#[derive(Clone)]
pub struct Feed {
    chunks: mpsc::Sender<Chunk>,
    stop: watch::Receiver<bool>,
}

/// The run is stopping, and the source should return. The chunk just sent was not lost.
#[derive(Debug)]
pub struct Stopped;

impl Feed {
    pub fn new(chunks: mpsc::Sender<Chunk>, stop: watch::Receiver<bool>) -> Self {
        Feed { chunks, stop }
    }

    pub async fn send(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.chunks.send(chunk).await.map_err(|_| Stopped)?;
        self.go_on()
    }

    /// For a source that reads on a thread of its own.
    pub fn blocking_send(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.chunks.blocking_send(chunk).map_err(|_| Stopped)?;
        self.go_on()
    }

    pub fn go_on(&self) -> Result<(), Stopped> {
        if *self.stop.borrow() || self.chunks.is_closed() { Err(Stopped) } else { Ok(()) }
    }

    /// Resolves when the run is stopping. [`Source::run`] must then return soon, even if no input comes.
    pub async fn stopped(&self) {
        let mut stop = self.stop.clone();
        tokio::select! {
            _ = stop.wait_for(|stop| *stop) => {}
            () = self.chunks.closed() => {}
        }
    }
}

pub trait Sink: Send + Sync {
    /// For `check`: where the rows go.
    fn describe(&self) -> String;

    /// The file that it writes. `-` is standard output.
    fn writes(&self) -> Option<PathBuf>;

    /// Fails where [`Self::open`] would, but changes nothing. No sink is opened until all have passed this.
    fn probe(&self) -> BoxFuture<'_, Result<(), Error>>;

    fn open(&self) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>>;
}

/// Runs on the I/O runtime, and so must not block.
pub trait Writer: Send {
    /// Returns the rows that the destination will never accept.
    fn write(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>>;

    /// Hands over all that was written. Called whenever no more rows are waiting.
    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>>;

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub row: usize,
    pub reason: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nobody reads the output any more, as after `| head`. That is no failure.
    #[error("the pipe was closed")]
    PipeClosed,
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: std::io::Error },
    /// The input as a whole cannot be read any further.
    #[error("{0}")]
    Input(String),
}

/// The schema of `T`, in the form that [`Connector::source_schema`] asks for.
pub fn settings_schema<T: schemars::JsonSchema>() -> serde_json::Value {
    let settings =
        schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}
