//! The `file` sink. Encoding and writing happen on a thread of its own.

mod kept;
mod output;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::Problem;
use contextor_model::connector::{
    Address, Bookmark, BoxFuture, Committer, Error, Opening, Planned, Position, Positions, Refusal, STANDARD,
    Sink, SinkContext, Writer, Written, nothing_to_do,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::kept::KeptFile;
use self::output::{Encoding, Output};
use super::place::extension;
use crate::format::{Encoder, SinkFormat, spreadsheet_needs_csv};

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
    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("{}, as {}", self.name(), self.format_name)
    }

    fn writes(&self) -> Option<PathBuf> {
        Some(self.path.clone())
    }

    fn can_commit(&self) -> bool {
        matches!(self.encoding, Encoding::Lines(_)) && !output::is_stream(&self.path)
    }

    fn probe(&self, opening: &Opening) -> BoxFuture<'_, Result<(), Error>> {
        let (sink, opening) = (self.clone(), opening.clone());
        Box::pin(blocking(move || {
            sink.kept_encoder(&opening)?
                .map(|it| kept::place_in(&sink.path, it, opening.bookmark.as_ref()))
                .transpose()?;
            output::probe(&sink.path).map_err(|cause| failure(&sink.name(), cause))
        }))
    }

    fn open(&self, opening: Opening) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let sink = self.clone();
        Box::pin(blocking(move || {
            let output = match sink.kept_encoder(&opening)? {
                None => output::create(&sink.path, sink.encoding.clone()),
                Some(encoder) => {
                    let place = kept::place_in(&sink.path, encoder, opening.bookmark.as_ref())?;
                    KeptFile::open(&sink.path, encoder.clone(), place, opening.commits)
                        .map(|it| Box::new(it) as _)
                }
            };
            let output = Some(output.map_err(|cause| failure(&sink.name(), cause))?);
            Ok(Box::new(FileWriter { name: sink.name(), output }) as Box<dyn Writer>)
        }))
    }
}

impl FileSink {
    /// Some if a later writer is to add to the file.
    fn kept_encoder(&self, opening: &Opening) -> Result<Option<&Arc<Encoder>>, Error> {
        match &self.encoding {
            _ if !opening.is_continued || output::is_stream(&self.path) => Ok(None),
 Encoding::Lines(encoder) => Ok(Some(encoder)),
 Encoding::Parquet(_) if opening.identity.is_none() => match opening.bookmark.is_some() && self.path.exists() {
   true => Err(Error::Changed("a Parquet file cannot be added to; name another".into())),
   false => Ok(None),
 },
            Encoding::Parquet(_) => Err(Error::Refused(
                "a Parquet file is unreadable after a crash, and cannot be added to; with `--state`, write CSV or JSON".into(),
            )),
        }
    }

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
    async fn with_output<T: Send + 'static>(
        &mut self,
        act: impl FnOnce(&mut dyn Output) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (lent, name) = (self.output.take(), self.name.clone());
        let acted = || {
            let mut output = lent.ok_or_else(|| io::Error::other("an earlier write failed"))?;
            act(&mut *output).map(|result| (result, output))
        };
        let (result, output) = blocking(move || acted().map_err(|cause| failure(&name, cause))).await?;
        self.output = Some(output);
        Ok(result)
    }
}

impl Writer for FileWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(self.with_output(move |output| output.write(&rows).map(|()| Written::default())))
    }

    fn reach(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.with_output(|output| output.flush()))
    }

    fn secure(&mut self) -> BoxFuture<'_, Result<Option<Bookmark>, Error>> {
        Box::pin(self.with_output(|output| output.secure()))
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move { self.with_output(|output| output.finish()).await })
    }
}

impl Committer for FileWriter {
    fn screen(&mut self, _: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        nothing_to_do()
    }

    fn commit(&mut self, _: u64, rows: Vec<RecordBatch>) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(async move {
            let is_committed = self.with_output(move |output| output.commit(&rows)).await?;
            is_committed.then(Vec::new).ok_or(Error::Ahead)
        })
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| failure("a file", io::Error::other(cause)))?
}

fn failure(name: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::PipeClosed,
        _ => Error::Io { action: format!("write {name}"), cause },
    }
}
