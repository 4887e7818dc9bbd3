//! The `file` sink. Encoding and writing happen on threads that may block.

mod files;
mod finish;
mod journal;
mod layout;
mod locked;
mod numbered;
mod offset;
mod open_files;
mod output;
mod pattern;
mod recovery;
mod retention;
mod settings;
mod unfinished;
mod writer;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::{BoxFuture, Error, STANDARD, Sink, SinkInfo, Writer, WriterContext};

use self::files::AppendedFiles;
use self::layout::FileLayout;
use self::offset::SinkOffset;
use self::output::Output;
use self::pattern::{Pattern, resolved};
pub use self::settings::{Settings, plan};
use self::writer::{FileWriter, blocking};

#[derive(Clone)]
struct FileSink {
    info: SinkInfo,
    /// The `file` setting if the sink rotates. Otherwise the path of the one file.
    path: PathBuf,
    pattern: Arc<Pattern>,
    layout: FileLayout,
    /// How many fields the rows have. Hidden columns follow them.
    width: usize,
    keep: Option<Duration>,
}

impl Sink for FileSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn may_write(&self, file: &Path) -> bool {
        let (own, file) = (resolved(&self.path), resolved(file));
        let is_numbered_sibling = || {
            let original = numbered::original(&file.to_string_lossy());
            self.writes_whole_files() && original.is_some_and(|original| Path::new(&original) == own)
        };
        own == file
            || if self.pattern.rotates() { self.pattern.matches(&file) } else { is_numbered_sibling() }
    }

    fn existing_files(&self) -> Vec<PathBuf> {
        if self.pattern.rotates() {
            return self.pattern.existing().iter().map(|name| self.pattern.path_of(name)).collect();
        }
        let max = if self.writes_whole_files() { usize::MAX } else { 1 };
        numbered::taken(&self.path).take(max).filter(|file| !output::is_stream(file)).collect()
    }

    fn check_unused(&self) -> Result<(), Error> {
        let locks = match self.pattern.rotates() {
            true => vec![self.pattern.lock_file()],
            false if self.is_stream() => Vec::new(),
            false => vec![self.path.clone(), finish::journal_of(&self.path)],
        };
        locks
            .iter()
            .try_for_each(|lock| locked::check_unused(lock))
            .map_err(|cause| failure(self.name(), cause))
    }

    fn probe(&self, context: &WriterContext) -> BoxFuture<'_, Result<(), Error>> {
        let (sink, context) = (self.clone(), context.clone());
        Box::pin(blocking(move || {
            sink.check(&context)?;
            let file = if sink.pattern.rotates() { sink.pattern.lock_file() } else { sink.path.clone() };
            output::probe(&file).map_err(|cause| failure(sink.name(), cause))
        }))
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let sink = Arc::new(self.clone());
        Box::pin(blocking(move || {
            sink.check(&context)?;
            if SinkOffset::of(&context)?.is_reset {
                sink.set_aside().map_err(|cause| failure(sink.name(), cause))?;
            }
            // Retry only in a run that cannot simply be repeated, and never on a stream, which cannot take back half a
            // write.
            let retries = !context.may_overwrite && !sink.is_stream();
            let writer = FileWriter::new(sink.name(), sink.output(&context)?, context.link, retries)?;
            Ok(Box::new(writer) as Box<dyn Writer>)
        }))
    }
}

impl FileSink {
    /// Fills in `info` from the other fields.
    fn described(self, format_name: &str) -> Self {
        let files = if self.pattern.rotates() { "the files " } else { "" };
        let after_reset = || SinkOffset { is_reset: true, ..SinkOffset::default() }.into_offset();
        let info = SinkInfo {
            file: Some(self.path.clone()),
            keeps_for: self.keep,
            offset_after_reset: self.has_one_file_of_lines().then(after_reset),
            syncs_between_writes: true,
            can_commit: !self.is_stream(),
            takes_hidden_columns: self.pattern.has_time(),
            ..SinkInfo::new(format!("{files}{}, as {format_name}", self.name()), Vec::new())
        };
        FileSink { info, ..self }
    }

    fn is_stream(&self) -> bool {
        !self.pattern.rotates() && output::is_stream(&self.path)
    }

    fn writes_whole_files(&self) -> bool {
        matches!(self.layout, FileLayout::Journal(_))
    }

    /// Whether the sink appends to one fixed file. Only such a sink can be blocked by an existing file; the others set
    /// that file aside or use a numbered name.
    fn has_one_file_of_lines(&self) -> bool {
        !self.pattern.rotates() && !self.writes_whole_files() && !self.is_stream()
    }

    fn check(&self, context: &WriterContext) -> Result<(), Error> {
        match self.has_one_file_of_lines() && !context.is_trial {
            true => recovery::check(&self.path, &self.layout, context),
            false => Ok(()),
        }
    }

    fn set_aside(&self) -> io::Result<()> {
        if self.path.metadata().is_ok_and(|found| found.len() > 0) {
            locked::check_unused(&self.path)?;
            let aside = numbered::set_aside(&self.path)?;
            tracing::info!("{} is now {}, and a new one is begun", self.name(), aside.display());
        }
        Ok(())
    }

    fn output(self: &Arc<Self>, context: &WriterContext) -> Result<Box<dyn Output>, Error> {
        let is_written_once = context.may_overwrite && !context.is_resumable && !self.pattern.rotates();
        let output = match &self.layout {
            layout if self.is_stream() => output::stream(&self.path, self.name(), layout),
            FileLayout::Journal(format) if is_written_once => output::whole_file(&self.path, format),
            _ => return Ok(Box::new(AppendedFiles::open(self.clone(), context)?)),
        };
        output.map_err(|cause| failure(self.name(), cause))
    }

    fn name(&self) -> String {
        if self.path == Path::new(STANDARD) {
            "standard output".into()
        } else {
            self.path.display().to_string()
        }
    }
}

fn failure(name: impl Display, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::PipeClosed,
        _ => Error::Io { action: format!("write {name}"), cause },
    }
}
