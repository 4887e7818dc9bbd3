//! Prints a converted topology as YAML, with a comment for everything that was not converted.

use std::collections::BTreeSet;
use std::path::Path;

use contextor_model::wording::{excerpt, quoted_list};
use contextor_topology::yaml::placeholders::next_placeholder;
use contextor_topology::yaml::print::{literal, number, template, to_string};
use contextor_topology::yaml::{Content, Entry, Node};
use contextor_topology::{Diagnostics, Span};
use serde_json::{Value, json};

use super::native::{NativeTopology, SECTIONS};

const MAX_COMMENTS_PER_PART: usize = 20;

/// `defaults` are the variables whose values may be printed.
pub fn topology(
    native: &NativeTopology,
    defaults: &[(String, String)],
    path: &Path,
    diagnostics: &Diagnostics,
) -> String {
    let gap = |(what, span): &(String, Span)| {
        comment(&format!("Not converted: {what} ({})", diagnostics.location_of(span)))
    };
    let mut body = String::new();
    for section in SECTIONS {
        let mut parts = native.parts.iter().filter(|part| part.section == section).peekable();
        if parts.peek().is_some() {
            body += &format!("\n{section}:\n");
        }
        for part in parts {
            // The name is printed by itself, so that the comments can stand between it and the settings.
            let name = to_string(&json!({ literal(&part.name): null }));
            body += &indented(name.trim_end_matches(" null\n"), 2);
            body.extend(part.gaps.iter().take(MAX_COMMENTS_PER_PART).map(|it| indented(&gap(it), 4)));
            if !part.settings.is_empty() {
                body += &indented(&to_string(&map(&part.settings)), 4);
            }
        }
    }

    let mut head = comment(&format!("Imported from {}.", path.file_name().unwrap_or_default().display()));
    head.extend(native.omissions.iter().map(gap));
    let mut variables = variables_in(native);
    let defaults: Vec<_> = defaults.iter().filter(|(name, _)| variables.remove(name.as_str())).collect();
    variables.retain(|name| !name.starts_with("env."));
    if !variables.is_empty() {
        head += &comment(&format!("Give these with --vars or --set: {}.", quoted_list(variables)));
    }
    head.extend(native.name.iter().map(|name| to_string(&json!({ "name": value(name) }))));
    if !defaults.is_empty() {
        let defaults =
            defaults.iter().map(|(name, text)| (literal(name), number(text).unwrap_or(literal(text))));
        head += &to_string(&json!({ "vars": Value::from_iter(defaults) }));
    }
    head + &body
}

fn variables_in(native: &NativeTopology) -> BTreeSet<&str> {
    let settings = native.parts.iter().flat_map(|part| &part.settings).map(|entry| &entry.value);
    let mut variables = BTreeSet::new();
    for scalar in settings.chain(&native.name).flat_map(Node::descendants).filter_map(Node::scalar) {
        let mut rest = scalar.template.as_deref().unwrap_or_default();
        while let Some((_, name, after)) = next_placeholder(rest) {
            variables.insert(name);
            rest = after;
        }
    }
    variables
}

fn value(node: &Node) -> Value {
    match (&node.content, node.scalar()) {
        (Content::List(items), _) => items.iter().map(value).collect(),
        (Content::Map(entries), _) => map(entries),
        (_, None) => Value::Null,
        (_, Some(scalar)) => match &scalar.template {
            Some(text) => template(text).into(),
            None if scalar.quoted => literal(&scalar.text).into(),
            None if let Ok(truth) = scalar.text.parse() => Value::Bool(truth),
            None => number(&scalar.text).unwrap_or(literal(&scalar.text)).into(),
        },
    }
}

fn map(entries: &[Entry]) -> Value {
    entries.iter().map(|entry| (literal(&entry.key), value(&entry.value))).collect()
}

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}\n", "")).collect()
}

fn comment(text: &str) -> String {
    format!("# {}\n", excerpt(text, 1000))
}
