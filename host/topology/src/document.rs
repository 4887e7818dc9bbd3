//! A file's text, and diagnostics that point into it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use encoding_rs::UTF_8;

use crate::masking::masked;

const MAX_MEGABYTES: usize = 4;

/// A range of bytes in a document's text. Where a topology has several documents, their ranges lie end to end.
pub type Span = Range<usize>;

pub struct Document {
    pub path: PathBuf,
    /// Without a byte order mark, and with `\n` for every line break.
    pub text: String,
}

/// Leaves out the text, which may hold secrets.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Document").field("path", &self.path).finish_non_exhaustive()
    }
}

/// A problem, and where it is in a file.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub problem: Problem,
    pub document: Arc<Document>,
    /// None if the problem concerns the file as a whole.
    pub span: Option<Span>,
}

impl Diagnostic {
    pub fn for_file(document: Arc<Document>, problem: Problem) -> Box<Self> {
        Box::new(Diagnostic { problem, document, span: None })
    }

    /// Points at a line without showing it, for a file in which any value may be a secret.
    pub fn on_line(path: &Path, line: usize, problem: Problem) -> Box<Self> {
        let document = Arc::new(Document { path: path.into(), text: "\n".repeat(line) });
        Box::new(Diagnostic { problem, document, span: Some(line - 1..line - 1) })
    }

    pub(crate) fn without_text(self: Box<Self>) -> Box<Self> {
        match &self.span {
            Some(span) => Self::on_line(&self.document.path, self.document.line_of(span.start), self.problem),
            None => self,
        }
    }
}

/// Prints `file:line: error: message` as a compiler does, and the cure on a second line.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Diagnostic { problem, document, span } = self;
        let line = span.as_ref().map(|span| format!(":{}", document.line_of(span.start))).unwrap_or_default();
        write!(f, "{}{line}: {}: {}", document.path.display(), problem.severity, problem.message)?;
        problem.cure.iter().try_for_each(|cure| write!(f, "\n  help: {cure}"))
    }
}

impl Document {
    /// Reads a file in UTF-8, or in the encoding that its byte order mark names.
    pub fn read(path: &Path) -> Result<Arc<Self>, Box<Diagnostic>> {
        let unreadable = |error| Self::unreadable(path, format!("cannot read the file: {error}"));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take((MAX_MEGABYTES << 20) as u64 + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        Self::check_size(path, bytes.len())?;
        let (text, encoding, is_damaged) = UTF_8.decode(&bytes);
        let document = Self::normalized(path, &text);
        // The decoder writes U+FFFD for what it cannot decode.
        let Some(start) = document.text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) else {
            return Ok(document);
        };
        let problem = Problem::error(format!("this character is not {}", encoding.name()))
            .cure("Save the file as UTF-8.");
        let span = Some(start..start + char::REPLACEMENT_CHARACTER.len_utf8());
        Err(Box::new(Diagnostic { problem, document, span }))
    }

    /// Makes a document of a text that is in no file. Messages call it `path`.
    pub(crate) fn of_text(path: &Path, text: &str) -> Result<Arc<Self>, Box<Diagnostic>> {
        Self::check_size(path, text.len()).map(|()| Self::normalized(path, text))
    }

    fn normalized(path: &Path, text: &str) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Document { path: path.into(), text })
    }

    fn check_size(path: &Path, bytes: usize) -> Result<(), Box<Diagnostic>> {
        if bytes > MAX_MEGABYTES << 20 {
            return Err(Self::unreadable(
                path,
                format!("the file is larger than the limit of {MAX_MEGABYTES} MB"),
            ));
        }
        Ok(())
    }

    fn unreadable(path: &Path, message: String) -> Box<Diagnostic> {
        Diagnostic::for_file(Self::normalized(path, ""), Problem::error(message))
    }

    /// Returns the text with its secrets masked, for showing to a user.
    pub fn text_without_secrets(&self) -> String {
        masked(&self.text)
    }

    /// Lines are numbered from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}
