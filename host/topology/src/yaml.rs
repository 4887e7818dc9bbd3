//! YAML as a tree that remembers where everything stood and how it was spelled. Scalars get their types
//! later, from what is expected in their place, so that `0710` can stay an id.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::wording::grouped;
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use crate::document::{Document, Finding, Span};

const NO_BREAK_SPACE: char = '\u{a0}';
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
        let stays = self.from_command_line || self.text == "-" || self.text.is_empty();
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

pub fn parse(document: Arc<Document>) -> Result<(Arc<Document>, Node), Box<Finding>> {
    match Reader::new(&document.text).document() {
        Ok(root) => Ok((document, root)),
        Err(fault) => Err(Box::new(Finding { problem: fault.1, document, span: Some(fault.0) })),
    }
}

pub fn read(path: &Path) -> Result<(Arc<Document>, Node), Box<Finding>> {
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

type Read<T> = Result<T, Box<(Span, Problem)>>;

fn fault<T>(span: Span, problem: Problem) -> Read<T> {
    Err(Box::new((span, problem)))
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The parser counts characters.
    byte_offsets: Vec<u32>,
    anchors: HashMap<usize, Node>,
    size: Size,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        let byte_offsets = text.char_indices().map(|(offset, _)| offset as u32).collect();
        Reader {
            text,
            parser: Parser::new_from_str(text),
            byte_offsets,
            anchors: HashMap::new(),
            size: Size::default(),
        }
    }

    fn offset(&self, marker: &saphyr_parser::Marker) -> usize {
        self.byte_offsets.get(marker.index()).map_or(self.text.len(), |offset| *offset as usize)
    }

    fn next(&mut self) -> Read<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let start = self.offset(&span.start);
                Ok((event, start..self.offset(&span.end).max(start)))
            }
            Some(Err(error)) => self.explain(&error),
            None => Ok((Event::StreamEnd, self.text.len()..self.text.len())),
        }
    }

    fn document(&mut self) -> Read<Node> {
        let mut root: Option<Node> = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => break,
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) => {
                    let node = self.node(event, span, 0)?;
                    if !node.is_null() && root.replace(node.clone()).is_some() {
                        let problem = Problem::error("a second YAML document starts here");
                        return fault(
                            node.span,
                            problem.cure("Remove the `---`, or give it a file of its own."),
                        );
                    }
                }
            }
        }
        Ok(root.unwrap_or(Node { span: 0..0, content: Content::Map(Vec::new()) }))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Read<Node> {
        self.count(Size { values: 1, bytes: 0, depth: 1 }, depth, &span)?;
        let (content, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                self.count(Size::of_text(&text), depth, &span)?;
                (Content::Scalar(Scalar { text: text.into(), quoted, ..Scalar::default() }), anchor)
            }
            Event::SequenceStart(anchor, _) => (Content::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => (Content::Map(self.entries(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let Some(node) = self.anchors.get(&anchor).cloned() else {
                    return fault(span, Problem::error("this alias stands inside the value that it names"));
                };
                self.count(node.size(), depth, &span)?;
                return Ok(node);
            }
            _ => return fault(span, Problem::error("a value is missing here")),
        };
        let node = Node { span, content };
        if anchor != 0 {
            self.count(node.size(), depth, &node.span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn count(&mut self, size: Size, depth: usize, span: &Span) -> Read<()> {
        self.size.grow(size, depth).or_else(|problem| fault(span.clone(), problem))
    }

    fn items(&mut self, depth: usize) -> Read<Vec<Node>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(items),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Read<Vec<Entry>> {
        let mut items = self.items(depth)?.into_iter();
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let (Some(Node { span: key_span, content: key }), Some(value)) = (items.next(), items.next()) {
            let Content::Scalar(Scalar { text: key, quoted, .. }) = key else {
                let problem = Problem::error("a key must be a name");
                return fault(
                    key_span,
                    problem.cure("If this is text that starts with `{` or `[`, put it in quotes."),
                );
            };
            if key == "<<" && !quoted {
                let maps = if let Content::List(maps) = value.content { maps } else { vec![value] };
                for map in maps {
                    let Content::Map(more) = map.content else {
                        return fault(key_span, Problem::error("`<<` merges maps, such as `<<: *defaults`"));
                    };
                    merged.extend(more);
                }
            } else if keys.insert(key.clone()) {
                entries.push(Entry { key, key_span, value });
            } else {
                let problem = Problem::error(format!("`{key}` stands here for the second time"));
                return fault(key_span, problem.cure("Remove one, or give it another name."));
            }
        }
        // Merged entries come first, as the order of `fields` matters.
        merged.retain(|entry| keys.insert(entry.key.clone()));
        merged.extend(entries);
        Ok(merged)
    }

    /// Names the usual slips, for which the parser's own words are no help.
    fn explain<T>(&self, error: &ScanError) -> Read<T> {
        let offset = self.offset(error.marker());
        let line_start = self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[line_start..].lines().next().unwrap_or_default();
        let indentation = &line[..line.len() - line.trim_start().len()];
        if indentation.contains('\t') {
            let problem =
                Problem::error("this line is indented with a tab").cure("YAML allows only spaces there.");
            return fault(line_start..line_start + indentation.len(), problem);
        }
        // The parser may stumble only on the line after it.
        let line_before =
            self.text[..line_start.saturating_sub(1)].rfind('\n').map_or(0, |newline| newline + 1);
        if let Some(found) = self.text[line_before..line_start + line.len()].find(NO_BREAK_SPACE) {
            let problem = Problem::error("this is a no-break space, as text copied from a web page may have");
            let start = line_before + found;
            return fault(
                start..start + NO_BREAK_SPACE.len_utf8(),
                problem.cure("Type a plain space in its place."),
            );
        }
        if let Some(variable) = unquoted_variable(line, offset - line_start) {
            let written = &line[variable.clone()];
            let problem = Problem::error(format!(
                "inside `{{ }}` or `[ ]`, YAML cannot read `{written}` without quotes"
            ))
            .cure(format!("Write \"{written}\". It still takes the type that is expected there."));
            return fault(line_start + variable.start..line_start + variable.end, problem);
        }
        let cure = "Check the indentation, and put quotes around text that holds `:`, `#`, `{`, `[` or `,`.";
        fault(offset..offset, Problem::error(format!("this is not valid YAML: {}", error.info())).cure(cure))
    }
}

/// The `${...}` on which the parser stumbled at `column`.
fn unquoted_variable(line: &str, column: usize) -> Option<Span> {
    line.match_indices("${").find_map(|(start, _)| {
        let end = start + line[start..].find('}')? + 1;
        (start..=end).contains(&column).then_some(start..end)
    })
}
