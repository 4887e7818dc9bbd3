//! Builds the tree from the parser's events, and expands aliases and merge keys.

use std::collections::{HashMap, HashSet};

use contextor_model::Problem;
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use super::{Content, Entry, Node, Scalar, Size};
use crate::document::Span;

const NO_BREAK_SPACE: char = '\u{a0}';

type Read<T> = Result<T, Box<(Span, Problem)>>;

fn fail<T>(span: Span, problem: Problem) -> Read<T> {
    Err(Box::new((span, problem)))
}

pub struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The byte offset of each character, since the parser counts characters.
    byte_offsets: Vec<u32>,
    anchors: HashMap<usize, Node>,
    size: Size,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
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

    pub fn document(&mut self) -> Read<Node> {
        let mut root: Option<Node> = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => break,
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) => {
                    let node = self.node(event, span, 0)?;
                    if !node.is_null() && root.replace(node.clone()).is_some() {
                        let problem = Problem::error("a second YAML document starts here");
                        return fail(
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
                    return fail(span, Problem::error("this alias stands inside the value that it names"));
                };
                self.count(node.size(), depth, &span)?;
                return Ok(node);
            }
            _ => return fail(span, Problem::error("a value is missing here")),
        };
        let node = Node { span, content };
        if anchor != 0 {
            self.count(node.size(), depth, &node.span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn count(&mut self, size: Size, depth: usize, span: &Span) -> Read<()> {
        self.size.grow(size, depth).or_else(|problem| fail(span.clone(), problem))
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
                return fail(
                    key_span,
                    problem.cure("If this is text that starts with `{` or `[`, put it in quotes."),
                );
            };
            if key == "<<" && !quoted {
                let maps = if let Content::List(maps) = value.content { maps } else { vec![value] };
                for map in maps {
                    let Content::Map(more) = map.content else {
                        return fail(key_span, Problem::error("`<<` merges maps, such as `<<: *defaults`"));
                    };
                    merged.extend(more);
                }
            } else if keys.insert(key.clone()) {
                entries.push(Entry { key, key_span, value });
            } else {
                let problem = Problem::error(format!("`{key}` stands here for the second time"));
                return fail(key_span, problem.cure("Remove one, or give it another name."));
            }
        }
        // Merged entries come first, as the order of `fields` matters.
        merged.retain(|entry| keys.insert(entry.key.clone()));
        merged.extend(entries);
        Ok(merged)
    }

    /// Explains the common mistakes, for which the parser's own message is no help.
    fn explain<T>(&self, error: &ScanError) -> Read<T> {
        let offset = self.offset(error.marker());
        let line_start = self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[line_start..].lines().next().unwrap_or_default();
        let indentation = &line[..line.len() - line.trim_start().len()];
        if indentation.contains('\t') {
            let problem =
                Problem::error("this line is indented with a tab").cure("YAML allows only spaces there.");
            return fail(line_start..line_start + indentation.len(), problem);
        }
        // The parser may fail only on the line after a no-break space.
        let line_before =
            self.text[..line_start.saturating_sub(1)].rfind('\n').map_or(0, |newline| newline + 1);
        if let Some(found) = self.text[line_before..line_start + line.len()].find(NO_BREAK_SPACE) {
            let problem = Problem::error("this is a no-break space, as text copied from a web page may have");
            let start = line_before + found;
            return fail(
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
            return fail(line_start + variable.start..line_start + variable.end, problem);
        }
        let cure = "Check the indentation, and put quotes around text that holds `:`, `#`, `{`, `[` or `,`.";
        fail(offset..offset, Problem::error(format!("this is not valid YAML: {}", error.info())).cure(cure))
    }
}

/// Returns the span of the `${...}` in which the parser failed at `column`.
fn unquoted_variable(line: &str, column: usize) -> Option<Span> {
    line.match_indices("${").find_map(|(start, _)| {
        let end = start + line[start..].find('}')? + 1;
        (start..=end).contains(&column).then_some(start..end)
    })
}
