//! The `file` sink. Encoding and writing happen on a thread of its own.

mod output;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::Problem;
use contextor_model::connector::{BoxFuture, Error, Opening, Planned, Sink, SinkContext, Writer, Written};
use schemars::JsonSchema;
use serde::Deserialize;

use self::output::{Encoding, Output};
use super::place::{STANDARD, extension};
use crate::format::{SinkFormat, spreadsheet_needs_csv};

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
    encoding: Encoding,
}

pub fn plan(settings: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let path = PathBuf::from(&settings.file);
    let format = settings.format.unwrap_or_else(|| match extension(&path).0.as_str() {
        "json" | "jsonl" | "ndjson" => SinkFormat::JSON,
        "parquet" => SinkFormat::PARQUET,
        "tsv" => SinkFormat::tab_separated(),
        _ => SinkFormat::CSV,
    });
    let encoding = match (format.is_parquet(), settings.spreadsheet) {
        (true, true) => Err(vec![spreadsheet_needs_csv()]),
        (true, false) => Ok(Encoding::Parquet(context.fields.to_vec())),
        (false, spreadsheet) => {
            format.encoder(context.fields, spreadsheet).map(|it| Encoding::Lines(Arc::new(it)))
        }
    };
    match (encoding, obstacle(&settings.file)) {
        (Ok(encoding), None) => Ok(Arc::new(FileSink { path, format_name: format.describe(), encoding })),
        (encoding, obstacle) => {
            Err(obstacle.into_iter().chain(encoding.err().into_iter().flatten()).collect())
        }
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

    fn probe(&self, _: &Opening) -> BoxFuture<'_, Result<(), Error>> {
        let path = self.path.clone();
        Box::pin(async move {
            blocking(move || output::probe(&path)).await.map_err(|cause| failure(&self.name(), cause))
        })
    }

    fn open(&self, _: Opening) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let sink = self.clone();
        Box::pin(async move {
            let name = sink.name();
            let output = blocking(move || output::create(&sink.path, sink.encoding))
                .await
                .map_err(|cause| failure(&name, cause))?;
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
    fn write(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            self.with_output(move |output| output.write(&rows)).await.map(|()| Written::default())
        })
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
