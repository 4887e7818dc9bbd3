//! The native topology under construction, and functions that make its YAML nodes.

use contextor_topology::Span;
use contextor_topology::yaml::{Content, Entry, Node, Scalar};

use super::placeholders::is_unfilled;

pub const SECTIONS: [&str; 3] = ["sources", "nodes", "sinks"];

#[derive(Default)]
pub struct NativeTopology {
    pub name: Option<Node>,
    pub parts: Vec<NativePart>,
    /// What could not be converted and belongs to no part, with its span in the Flux file.
    pub omissions: Vec<(String, Span)>,
}

pub struct NativePart {
    pub section: &'static str,
    pub name: String,
    pub span: Span,
    pub settings: Vec<Entry>,
    /// What could not be converted, and the user must still supply. Each gap has been reported.
    pub gaps: Vec<(String, Span)>,
}

impl NativePart {
    pub fn new(section: &'static str, name: String, span: &Span) -> Self {
        NativePart { section, name, span: span.clone(), settings: Vec::new(), gaps: Vec::new() }
    }

    pub fn set(&mut self, key: &str, value: Node) {
        put(&mut self.settings, key, value);
    }

    pub fn setting(&mut self, key: &str) -> Option<&mut Node> {
        self.settings.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.value)
    }
}

impl NativeTopology {
    /// Returns the tree for the planner. What has been reported is marked as broken, so that it is not reported
    /// again.
    pub fn into_tree(self) -> Node {
        let has_gaps = self.parts.iter().any(|part| !part.gaps.is_empty()) || !self.omissions.is_empty();
        let mut sections = SECTIONS.map(|section| (section, Vec::new()));
        for NativePart { section, name, span, mut settings, gaps } in self.parts {
            if !gaps.is_empty() {
                settings.retain(|entry| entry.key == "from");
                put(&mut settings, if section == "nodes" { "use" } else { "file" }, Node::broken(&span));
            }
            if let Some((_, entries)) = sections.iter_mut().find(|(key, _)| *key == section) {
                entries.push(Entry { key: name, value: map_of(&span, settings), key_span: span });
            }
        }
        let is_hollow = has_gaps || sections[0].1.is_empty();
        let sections = sections.map(|(key, entries)| {
            let content =
                if entries.is_empty() && is_hollow { Content::Broken } else { Content::Map(entries) };
            (key, Node { span: 0..0, content })
        });
        let mut root = map(&(0..0), self.name.map(|name| ("name", name)).into_iter().chain(sections));
        root.visit_mut(&mut |node| {
            if node.scalar().is_some_and(is_unfilled) {
                node.content = Content::Broken;
            }
        });
        root
    }
}

/// Sets an entry. A later value replaces an earlier one, as a second call of a setter would.
pub fn put(entries: &mut Vec<Entry>, key: &str, value: Node) {
    match entries.iter_mut().find(|entry| entry.key == key) {
        Some(entry) => (entry.key_span, entry.value) = (value.span.clone(), value),
        None => entries.push(Entry { key: key.into(), key_span: value.span.clone(), value }),
    }
}

/// An unquoted scalar: a number, a truth value or a keyword.
pub fn plain(span: &Span, text: impl ToString) -> Node {
    Node::plain(span, text)
}

/// A scalar that stays text, even if it looks like a number.
pub fn quoted(span: &Span, text: impl Into<String>) -> Node {
    Scalar { text: text.into(), quoted: true, ..Scalar::default() }.at(span)
}

pub fn list(span: &Span, items: impl IntoIterator<Item = Node>) -> Node {
    Node { span: span.clone(), content: Content::List(items.into_iter().collect()) }
}

pub fn map<'a>(span: &Span, pairs: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
    let entry = |(key, value): (&str, Node)| Entry { key: key.into(), key_span: value.span.clone(), value };
    map_of(span, pairs.into_iter().map(entry).collect())
}

pub fn map_of(span: &Span, entries: Vec<Entry>) -> Node {
    Node { span: span.clone(), content: Content::Map(entries) }
}
