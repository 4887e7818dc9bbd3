//! XMLBIF 0.3.

use contextor_sdk::{Error, Result, bail};
use roxmltree::{Document, Node, ParsingOptions};

use super::{define, number};
use crate::network::Draft;

fn is(node: &Node, tag: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(tag)
}

fn texts(parent: Node, tag: &str) -> Vec<String> {
    let text =
        |node: Node| node.children().filter(Node::is_text).filter_map(|part| part.text()).collect::<String>();
    parent.children().filter(|node| is(node, tag)).map(|node| text(node).trim().into()).collect()
}

fn only_text(parent: Node, tag: &str) -> Result<String> {
    match <[String; 1]>::try_from(texts(parent, tag)) {
        Ok([text]) => Ok(text),
        Err(_) => {
            let line = parent.document().text_pos_at(parent.range().start).row;
            bail!("line {line}: <{}> needs one <{tag}>", parent.tag_name().name())
        }
    }
}

pub fn parse(text: &str) -> Result<Vec<Draft>> {
    // These files carry their own DTD.
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options)
        .map_err(|error| Error::new(format!("the XML is broken: {error}")))?;
    let mut drafts = Vec::new();
    for node in document.descendants().filter(|node| is(node, "VARIABLE")) {
        drafts.push(Draft {
            name: only_text(node, "NAME")?,
            states: texts(node, "OUTCOME"),
            ..Draft::default()
        });
    }
    for node in document.descendants().filter(|node| is(node, "DEFINITION")) {
        let name = only_text(node, "FOR")?;
        let table = only_text(node, "TABLE")?
            .split_whitespace()
            .map(|word| number(word, &name))
            .collect::<Result<_>>()?;
        define(&mut drafts, &name, texts(node, "GIVEN"), table)?;
    }
    Ok(drafts)
}
