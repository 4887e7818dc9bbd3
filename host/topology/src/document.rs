//! A file's text, and problems placed in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::{Problem, Severity};

use crate::Secrets;

const LARGEST_FILE_MEGABYTES: u64 = 4;

/// Bytes of a document's text. Where there are several documents, [`Diagnostics`] lays them end to end.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct Document {
    pub path: PathBuf,
    /// Without a byte order mark, and with `\n` for every line break.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub problem: Problem,
    pub document: Arc<Document>,
    /// None for the file as a whole.
    pub span: Option<Span>,
}

impl Diagnostic {
    /// Names a line without showing it, for a file in which any value may be a secret.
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

/// As a compiler prints it: `file:line: error: message`, and the cure on a second line.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Diagnostic { problem, document, span } = self;
        let line = span.as_ref().map(|span| format!(":{}", document.line_of(span.start))).unwrap_or_default();
        write!(f, "{}{line}: {}: {}", document.path.display(), problem.severity, problem.message)?;
        problem.cure.iter().try_for_each(|cure| write!(f, "\n  help: {cure}"))
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Arc<Self>, Box<Diagnostic>> {
        Self::decode(path, &Self::bytes_of(path)?, false)
    }

    /// What is not UTF-8 is Latin-1.
    pub(crate) fn read_with_latin1(path: &Path) -> Result<Arc<Self>, Box<Diagnostic>> {
        Self::decode(path, &Self::bytes_of(path)?, true)
    }

    fn refusal(path: &Path, message: String) -> Box<Diagnostic> {
        let document = Arc::new(Document { path: path.into(), text: String::new() });
        Box::new(Diagnostic { problem: Problem::error(message), document, span: None })
    }

    /// One more than the limit, if there are so many.
    fn bytes_of(path: &Path) -> Result<Vec<u8>, Box<Diagnostic>> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take((LARGEST_FILE_MEGABYTES << 20) + 1).read_to_end(&mut bytes))
            .map_err(|error| Self::refusal(path, format!("cannot read the file: {error}")))?;
        Ok(bytes)
    }

    pub(crate) fn decode(
        path: &Path,
        bytes: &[u8],
        may_be_latin1: bool,
    ) -> Result<Arc<Self>, Box<Diagnostic>> {
        let document = |text: &str| {
            let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
            Arc::new(Document { path: path.into(), text })
        };
        let refusal = |message: String| Self::refusal(path, message);
        if bytes.len() as u64 > LARGEST_FILE_MEGABYTES << 20 {
            return Err(refusal(format!("the file is larger than the limit of {LARGEST_FILE_MEGABYTES} MB")));
        }
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16(&units)
                .map(|text| document(&text))
                .map_err(|_| refusal("the file is not valid UTF-16".into()))
        };
        match (bytes, str::from_utf8(bytes)) {
            ([0xff, 0xfe, ..], _) => utf16(u16::from_le_bytes),
            ([0xfe, 0xff, ..], _) => utf16(u16::from_be_bytes),
            (_, Ok(text)) => Ok(document(text)),
            _ if may_be_latin1 => Ok(document(&bytes.iter().copied().map(char::from).collect::<String>())),
            (_, Err(_)) => {
                let document = document(&String::from_utf8_lossy(bytes));
                let span = document.text.find(char::REPLACEMENT_CHARACTER).map(|start| start..start + 3);
                let problem = Problem::error("this character is not UTF-8").cure("Save the file as UTF-8.");
                Err(Box::new(Diagnostic { problem, document, span }))
            }
        }
    }

    /// To be shown in place of [`Self::text`].
    pub fn text_without_secrets(&self) -> String {
        crate::secrets::masked(&self.text)
    }

    /// From 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}

/// The spans of one document. Each use of a flow has its own, so that a span tells which use it is in.
#[derive(Clone)]
struct Region {
    start: usize,
    document: Arc<Document>,
    line_breaks: Arc<[usize]>,
    /// What the use is called, and where it stands.
    user: Option<(String, Span)>,
}

pub struct Diagnostics {
    /// The topology's own comes first.
    regions: Vec<Region>,
    found: Vec<(Option<Span>, Problem)>,
}

impl Diagnostics {
    pub fn new(document: Arc<Document>) -> Self {
        let mut diagnostics = Diagnostics { regions: Vec::new(), found: Vec::new() };
        diagnostics.admit(document);
        diagnostics
    }

    /// Returns how far the spans of `document` must be shifted.
    pub fn admit(&mut self, document: Arc<Document>) -> usize {
        let (start, line_breaks) =
            (self.end(), document.text.match_indices('\n').map(|(at, _)| at).collect());
        self.regions.push(Region { start, document, line_breaks, user: None });
        start
    }

    /// Returns how far to shift the spans of a copy of the flow at `flow`, for one use of it.
    pub fn admit_again(&mut self, flow: &Span, title: String, user: &Span) -> usize {
        let (original, start) = (self.region_of(flow).clone(), self.end());
        let distance = start - original.start;
        self.regions.push(Region { start, user: Some((title, user.clone())), ..original });
        distance
    }

    pub fn own_document(&self) -> &Arc<Document> {
        &self.regions[0].document
    }

    fn end(&self) -> usize {
        self.regions.last().map_or(0, |last| last.start + last.document.text.len() + 1)
    }

    fn region_of(&self, span: &Span) -> &Region {
        &self.regions[self.regions.partition_point(|region| region.start <= span.start) - 1]
    }

    /// "common.yaml:12"
    pub fn place_of(&self, span: &Span) -> String {
        let Region { start, document, line_breaks, .. } = self.region_of(span);
        let line = line_breaks.partition_point(|at| start + at < span.start) + 1;
        format!("{}:{line}", document.path.display())
    }

    pub fn add(&mut self, span: &Span, problem: Problem) {
        self.found.push((Some(span.clone()), problem));
    }

    pub fn add_for_file(&mut self, problem: Problem) {
        self.found.push((None, problem));
    }

    pub fn errors(&self) -> usize {
        self.found.iter().filter(|(_, problem)| problem.severity == Severity::Error).count()
    }

    pub fn finish(mut self, secrets: &Secrets) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(span, _)| span.as_ref().map(|span| span.start));
        // An anchor's faults are found once for each alias.
        self.found.dedup();
        let found = std::mem::take(&mut self.found);
        let diagnostic = |(span, problem): (Option<Span>, Problem)| {
            let Region { start, document, user, .. } = self.region_of(span.as_ref().unwrap_or(&(0..0)));
            let user = user.as_ref().map(|(title, span)| format!(" (in {title} at {})", self.place_of(span)));
            let message = secrets.hide(&(problem.message + &user.unwrap_or_default()));
            let cure = problem.cure.as_deref().map(|cure| secrets.hide(cure));
            let span = span.map(|span| span.start - start..span.end - start);
            Diagnostic { problem: Problem { message, cure, ..problem }, document: document.clone(), span }
        };
        found.into_iter().map(diagnostic).collect()
    }
}
