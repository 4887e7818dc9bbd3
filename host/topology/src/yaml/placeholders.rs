//! Parses YAML in which a `${name}` may stand without quotes inside `[ ]` or `{ }`. That is valid in languages
//! that fill in their placeholders before they parse.

use std::sync::Arc;

use super::{Content, Node};
use crate::document::{Diagnostic, Document};

/// YAML's brackets, each with the control character that replaces it inside a placeholder during parsing.
const ESCAPES: [(&str, &str); 4] = [("{", "\u{1}"), ("}", "\u{2}"), ("[", "\u{3}"), ("]", "\u{4}")];

pub fn parse(document: &Arc<Document>) -> Result<Node, Box<Diagnostic>> {
    super::parse(document).or_else(|error| {
        let (mut text, mut rest) = (String::new(), document.text.as_str());
        while let Some((before, name, after)) = next_placeholder(rest) {
            text += before;
            text +=
                &ESCAPES.iter().fold(format!("${{{name}}}"), |it, (plain, escape)| it.replace(plain, escape));
            rest = after;
        }
        if text.is_empty() {
            return Err(error);
        }
        let escaped = Arc::new(Document { path: document.path.clone(), text: text + rest });
        let mut root = super::parse(&escaped)
            .map_err(|error| Box::new(Diagnostic { document: document.clone(), ..*error }))?;
        root.visit_mut(&mut |node| match &mut node.content {
            Content::Scalar(scalar) => unescape(&mut scalar.text),
            _ => node.entries_mut().iter_mut().for_each(|entry| unescape(&mut entry.key)),
        });
        Ok(root)
    })
}

fn unescape(text: &mut String) {
    ESCAPES.iter().for_each(|(plain, escape)| *text = text.replace(escape, plain));
}

/// Returns the text before the first `${name}`, the name, and the text after it.
pub fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let end = rest.find(['}', '{', '\n'])?;
        rest[end..].starts_with('}').then(|| (&text[..start], &rest[..end], &rest[end + 1..]))
    })
}
