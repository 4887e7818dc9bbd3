//! YAML as a tree that keeps every value's span and spelling, which serde's readers do not. Scalars get their types
//! later, from a schema, so that `0710` can stay an id.

pub mod placeholders;
pub mod print;
mod reader;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use contextor_model::wording::grouped;

use self::reader::Reader;
use crate::document::{Diagnostic, Document, Span};

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 200_000;
const MAX_TEXT_MEGABYTES: usize = 16;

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
    /// A value whose error has been reported already.
    Broken,
}

#[derive(Clone, Debug, Default)]
pub struct Scalar {
    pub text: String,
    /// The scalar is written as text: in quotes, or made of several pieces.
    pub quoted: bool,
    /// The text as it was written, if variables have been filled in since.
    pub template: Option<String>,
    /// The text starts with a value from the command line, so as a path it is relative to the working directory.
    pub from_command_line: bool,
    /// The variables in the text, each with its value, or with None if the value is the topology's own default.
    pub variables: BTreeMap<String, Option<Arc<str>>>,
    /// The text comes from a file that has only texts, such as .env, so it may spell a list or a map.
    pub may_be_inline: bool,
    /// Part of the text is from a server's store of secrets.
    pub has_secret: bool,
    /// The folder of the file in which the text starts. None for the topology's own file.
    pub folder: Option<Arc<Path>>,
    /// For a stream's name that expanding a flow has changed: the name that the user wrote.
    pub alias: Option<String>,
}

impl Scalar {
    /// A variable's value, which is never null.
    pub fn of_variable(text: String) -> Self {
        Scalar { text, template: Some(String::new()), ..Scalar::default() }
    }

    pub fn at(self, span: &Span) -> Node {
        Node { span: span.clone(), content: Content::Scalar(self) }
    }

    /// Resolves the text as a path. `folder` is the topology's folder.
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
    /// An unquoted scalar: a number, a truth value or a keyword.
    pub fn plain(span: &Span, text: impl ToString) -> Self {
        Scalar { text: text.to_string(), ..Scalar::default() }.at(span)
    }

    pub fn broken(span: &Span) -> Self {
        Node { span: span.clone(), content: Content::Broken }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.content, Content::Broken)
    }

    /// None for a list, a map or null.
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) if !self.is_null() => Some(scalar),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar().map(|scalar| scalar.text.as_str())
    }

    pub fn has_secret(&self) -> bool {
        self.descendants().any(|node| node.scalar().is_some_and(|scalar| scalar.has_secret))
    }

    /// Returns this node and every node below it, in the order of the file.
    pub fn descendants(&self) -> impl Iterator<Item = &Node> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            match &node.content {
                Content::List(items) => waiting.extend(items.iter().rev()),
                _ => waiting.extend(node.entries().iter().rev().map(|entry| &entry.value)),
            }
            Some(node)
        })
    }

    /// Calls `change` on this node, and then on every node below it.
    pub fn visit_mut(&mut self, change: &mut impl FnMut(&mut Node)) {
        change(self);
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(|item| item.visit_mut(change)),
            _ => self.entries_mut().iter_mut().for_each(|entry| entry.value.visit_mut(change)),
        }
    }

    /// Moves every span later, into the range that the node's document has among a topology's documents.
    pub fn shift(&mut self, distance: usize) {
        self.change_spans(|span| *span = span.start + distance..span.end + distance);
    }

    /// Gives every node the same span. The errors of a value from elsewhere can only be shown where it is used.
    pub fn move_to(&mut self, target: &Span) {
        self.change_spans(|span| span.clone_from(target));
    }

    fn change_spans(&mut self, change: impl Fn(&mut Span)) {
        self.visit_mut(&mut |node| {
            change(&mut node.span);
            node.entries_mut().iter_mut().for_each(|entry| change(&mut entry.key_span));
        });
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        if let Content::Map(entries) = &mut self.content { entries } else { &mut [] }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn entries_under(&self, key: &str) -> &[Entry] {
        self.entry(key).map_or(&[], |entry| entry.value.entries())
    }

    /// Returns a list's items. A single value counts as a list of one, and null as an empty list.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entry_mut(&mut self, key: &str) -> Option<&mut Entry> {
        self.entries_mut().iter_mut().find(|entry| entry.key == key)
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
    /// Returns the span of the setting at `path` below this entry, or of the nearest setting above it that exists.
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

    /// Adds `more`, which stands `depth` levels down, and fails past the limits.
    pub fn grow(&mut self, more: Size, depth: usize) -> Result<(), Problem> {
        (self.values, self.bytes) = (self.values + more.values, self.bytes + more.bytes);
        if self.values > MAX_VALUES || self.bytes > MAX_TEXT_MEGABYTES << 20 {
            return Err(Problem::error(format!(
                "with its aliases, variables and flows expanded, the file passes the limit of {} values or {MAX_TEXT_MEGABYTES} MB",
                grouped(MAX_VALUES as u64)
            )));
        }
        if depth + more.depth > MAX_DEPTH {
            return Err(Problem::error(format!(
                "this is nested deeper than the limit of {MAX_DEPTH} levels"
            )));
        }
        Ok(())
    }
}

pub fn parse(document: &Arc<Document>) -> Result<Node, Box<Diagnostic>> {
    Reader::new(&document.text).document().map_err(|error| {
        Box::new(Diagnostic { problem: error.1, document: document.clone(), span: Some(error.0) })
    })
}

pub(crate) fn read(path: &Path) -> Result<(Arc<Document>, Node), Box<Diagnostic>> {
    let document = Document::read(path)?;
    parse(&document).map(|root| (document, root))
}

/// Parses a list or a map that was given as text. All its nodes get `span`.
pub fn parse_inline(text: &str, span: &Span) -> Option<Node> {
    let mut node = Reader::new(text).document().ok()?;
    node.move_to(span);
    Some(node)
}

pub fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
