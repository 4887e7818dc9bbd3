//! YAML as a tree that remembers where everything stood and how it was spelled. Scalars get their types
//! later, from what is expected in their place, so that `0710` can stay an id.

mod reader;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use contextor_model::wording::grouped;

use self::reader::Reader;
use crate::document::{Diagnostic, Document, Span};

const DEEPEST_NESTING: usize = 64;
const MOST_VALUES: usize = 200_000;
const MOST_TEXT_MEGABYTES: usize = 16;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// Its problem is reported already.
    Broken,
}

#[derive(Clone, Debug, Default)]
pub struct Scalar {
    pub text: String,
    /// Written as text: in quotes, or made of several pieces.
    pub quoted: bool,
    /// As it was written, if variables have been filled in since.
    pub template: Option<String>,
    /// It starts with something from the command line, so as a path it is relative to the working directory.
    pub from_command_line: bool,
    /// The variables that went into it. Each has its value, unless that is the topology's own default.
    pub variables: BTreeMap<String, Option<Arc<str>>>,
    /// It comes from where there is only text, so it may spell a list or a map.
    pub may_be_inline: bool,
    /// Some of it is from a server's store of secrets.
    pub has_secret: bool,
    /// That of the file in which it starts, unless that is the topology itself.
    pub folder: Option<Arc<Path>>,
    /// For a stream's name that the expansion of a flow has changed: what its reader calls it.
    pub alias: Option<String>,
}

impl Scalar {
    /// Where it leads as a path. `folder` is the topology's.
    pub fn path_from(&self, folder: &Path) -> PathBuf {
        let stays = self.from_command_line || self.text == STANDARD || self.text.is_empty();
        if stays {
            PathBuf::from(&self.text)
        } else {
            self.folder.as_deref().unwrap_or(folder).join(&self.text)
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn entries_under(&self, key: &str) -> &[Entry] {
        self.entry(key).map_or(&[], |entry| entry.value.entries())
    }

    /// One item may stand for a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entry_mut(&mut self, key: &str) -> Option<&mut Entry> {
        let Content::Map(entries) = &mut self.content else { return None };
        entries.iter_mut().find(|entry| entry.key == key)
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(Scalar { text, quoted: false, template: None, .. })
            if ["", "~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    pub fn size(&self) -> Size {
        let one = Size { values: 1, bytes: 0, depth: 1 };
        let with = |sum: Size, key: &str, node: &Node| {
            let size = node.size();
            let (values, bytes) = (sum.values + size.values, sum.bytes + key.len() + size.bytes);
            Size { values, bytes, depth: sum.depth.max(size.depth + 1) }
        };
        match &self.content {
            Content::Scalar(scalar) => Size { bytes: scalar.text.len(), ..one },
            Content::List(items) => items.iter().fold(one, |sum, item| with(sum, "", item)),
            Content::Map(entries) => {
                entries.iter().fold(one, |sum, entry| with(sum, &entry.key, &entry.value))
            }
            Content::Broken => one,
        }
    }
}

impl Entry {
    /// What to point at for the setting at `path` below this entry, or for the nearest one above it.
    pub fn locate<S: AsRef<str>>(&self, path: &[S]) -> Span {
        let (mut span, mut node) = (&self.key_span, &self.value);
        for step in path.iter().map(AsRef::as_ref) {
            (span, node) = match (&node.content, step.parse::<usize>(), node.entry(step)) {
                (Content::List(items), Ok(index), _) if index < items.len() => {
                    (&items[index].span, &items[index])
                }
                (.., Some(entry)) => (&entry.key_span, &entry.value),
                _ => break,
            };
        }
        let is_visible_scalar = matches!(node.content, Content::Scalar(_)) && !node.is_null();
        if is_visible_scalar { node.span.clone() } else { span.clone() }
    }
}

/// How much a document has grown to, with aliases and variables expanded.
#[derive(Clone, Copy, Default)]
pub struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    pub fn of_text(text: &str) -> Self {
        Size { bytes: text.len(), ..Size::default() }
    }

    /// Counts `more`, which stands `depth` levels down.
    pub fn grow(&mut self, more: Size, depth: usize) -> Result<(), Problem> {
        (self.values, self.bytes) = (self.values + more.values, self.bytes + more.bytes);
        if self.values > MOST_VALUES || self.bytes > MOST_TEXT_MEGABYTES << 20 {
            return Err(Problem::error(format!(
                "with its aliases, variables and flows expanded, the file passes the limit of {} values or {MOST_TEXT_MEGABYTES} MB",
                grouped(MOST_VALUES as u64)
            )));
        }
        if depth + more.depth > DEEPEST_NESTING {
            return Err(Problem::error(format!(
                "this is nested deeper than the limit of {DEEPEST_NESTING} levels"
            )));
        }
        Ok(())
    }
}

pub fn parse(document: Arc<Document>) -> Result<(Arc<Document>, Node), Box<Diagnostic>> {
    match Reader::new(&document.text).document() {
        Ok(root) => Ok((document, root)),
        Err(fault) => Err(Box::new(Diagnostic { problem: fault.1, document, span: Some(fault.0) })),
    }
}

pub fn read(path: &Path) -> Result<(Arc<Document>, Node), Box<Diagnostic>> {
    Document::read(path).and_then(parse)
}

/// A list or a map that was given as text, placed at `span`.
pub fn parse_inline(text: &str, span: &Span) -> Option<Node> {
    let mut node = Reader::new(text).document().ok()?;
    move_to(&mut node, span);
    Some(node)
}

/// For a value from elsewhere, whose faults can only be shown where it is used.
pub fn move_to(node: &mut Node, span: &Span) {
    node.span = span.clone();
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(|item| move_to(item, span)),
        Content::Map(entries) => entries.iter_mut().for_each(|entry| {
            entry.key_span = span.clone();
            move_to(&mut entry.value, span);
        }),
        Content::Scalar(_) | Content::Broken => {}
    }
}
