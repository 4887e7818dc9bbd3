//! The `file` sink. Encoding and writing happen on a thread of its own.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::Problem;
use contextor_model::connector::{BoxFuture, Error, Planned, Refusal, Sink, SinkContext, Writer};
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::place::{STANDARD, extension};
use crate::format::{Encoder, SinkFormat};

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The file to write, or `-` for standard output. A name that ends in `.gz` is compressed.
    #[schemars(extend("format" = "path"))]
    file: String,
    /// How rows are written. Without it the extension tells, or else it is CSV.
    format: Option<SinkFormat>,
    /// Put an apostrophe before CSV text that begins with = + - or @, so that no spreadsheet runs it.
    #[serde(default)]
    spreadsheet: bool,
}

#[derive(Clone)]
struct FileSink {
    path: PathBuf,
    format_name: &'static str,
    encoder: Arc<Encoder>,
}

pub fn plan(settings: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let path = PathBuf::from(&settings.file);
    let format = settings.format.unwrap_or_else(|| match extension(&path).0.as_str() {
        "json" | "jsonl" | "ndjson" => SinkFormat::JSON,
        "tsv" => SinkFormat::tab_separated(),
        _ => SinkFormat::CSV,
    });
    match (format.encoder(context.fields, settings.spreadsheet), obstacle(&settings.file)) {
        (Ok(encoder), None) => {
            Ok(Arc::new(FileSink { path, format_name: format.describe(), encoder: Arc::new(encoder) }))
        }
        (encoder, obstacle) => Err(obstacle.into_iter().chain(encoder.err().into_iter().flatten()).collect()),
    }
}

fn obstacle(file: &str) -> Option<Problem> {
    let path = Path::new(file);
    let message = if file != STANDARD
        && (path.is_dir() || file.is_empty() || file.ends_with(std::path::is_separator))
    {
        format!("`{file}` is a folder")
    } else {
        format!(
            "`{}` is a file, not a folder",
            path.ancestors().skip(1).find(|folder| folder.is_file())?.display()
        )
    };
    Some(Problem::error(message).cure("Name a file to write.").at(["file"]))
}

impl Sink for FileSink {
    fn describe(&self) -> String {
        format!("{}, as {}", self.name(), self.format_name)
    }

    fn writes(&self) -> Option<PathBuf> {
        Some(self.path.clone())
    }

    fn open(&self) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let sink = self.clone();
        Box::pin(async move {
            let name = sink.name();
            let output = blocking(move || sink.create()).await.map_err(|cause| failure(&name, cause))?;
            Ok(Box::new(FileWriter { name, output: Some(output) }) as Box<dyn Writer>)
        })
    }
}

impl FileSink {
    fn name(&self) -> String {
        if self.path == Path::new(STANDARD) {
            "standard output".into()
        } else {
            self.path.display().to_string()
        }
    }

    fn create(&self) -> io::Result<Box<dyn Output>> {
        let target = if self.path == Path::new(STANDARD) {
            Target::Plain(Box::new(io::stdout()))
        } else {
            std::fs::create_dir_all(self.path.parent().unwrap_or(Path::new("")))?;
            let file = File::create(&self.path)?;
            match extension(&self.path) {
                (_, true) => Target::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::fast()))),
                (_, false) => Target::Plain(Box::new(file)),
            }
        };
        let mut buffer = Vec::new();
        self.encoder.header(&mut buffer);
        Ok(Box::new(Lines { encoder: self.encoder.clone(), buffer, target }))
    }
}

/// An open file. Every method may block.
trait Output: Send {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}

enum Target {
    Plain(Box<dyn Write + Send>),
    Gzip(Box<GzEncoder<File>>),
}

struct Lines {
    encoder: Arc<Encoder>,
    /// Holds whole rows only, so that sinks which share standard output never tear each other's lines.
    buffer: Vec<u8>,
    target: Target,
}

impl Lines {
    fn drain(&mut self) -> io::Result<&mut dyn Write> {
        let target: &mut dyn Write = match &mut self.target {
            Target::Plain(plain) => plain,
            Target::Gzip(gzip) => gzip,
        };
        target.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(target)
    }
}

impl Output for Lines {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        self.encoder.lines(rows, &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.drain().map(drop) } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.drain()?.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        if let Target::Gzip(gzip) = &mut self.target { gzip.try_finish() } else { Ok(()) }
    }
}

struct FileWriter {
    name: String,
    /// Away while a call is at work.
    output: Option<Box<dyn Output>>,
}

impl FileWriter {
    async fn with_output(
        &mut self,
        act: impl FnOnce(&mut dyn Output) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let lent = self.output.take();
        let returned = blocking(move || {
            let mut output = lent.ok_or_else(|| io::Error::other("an earlier write failed"))?;
            act(&mut *output).map(|()| output)
        });
        self.output = Some(returned.await.map_err(|cause| failure(&self.name, cause))?);
        Ok(())
    }
}

impl Writer for FileWriter {
    fn write(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(
            async move { self.with_output(move |output| output.write(&rows)).await.map(|()| Vec::new()) },
        )
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.with_output(|output| output.flush()))
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move { self.with_output(|output| output.finish()).await })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

fn failure(name: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::PipeClosed,
        _ => Error::Io { action: format!("write {name}"), cause },
    }
}
