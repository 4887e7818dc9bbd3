//! Writes a native topology as a person would.

use std::collections::BTreeSet;
use std::path::Path;

use contextor_model::wording::{excerpt, quoted_list};

use super::native::{Native, SECTIONS};
use super::placeholders::next_placeholder;
use crate::document::{Diagnostics, Span};
use crate::yaml::{Content, Node};

const WIDEST_LINE: usize = 100;

#[derive(Default)]
struct Printer {
    text: String,
    variables: BTreeSet<String>,
}

pub fn topology(
    native: &Native,
    defaults: &[(String, String)],
    path: &Path,
    diagnostics: &Diagnostics,
) -> String {
    let gap = |(what, span): &(String, Span)| {
        comment(&format!("Not converted: {what} ({})", diagnostics.place_of(span)))
    };
    let mut printer = Printer::default();
    let name = native.name.as_ref().map(|name| format!("name: {}\n", printer.inline(name)));
    for section in SECTIONS {
        let mut parts = native.parts.iter().filter(|part| part.section == section).peekable();
        if parts.peek().is_some() {
            printer.text += &format!("\n{section}:\n");
        }
        for part in parts {
            printer.text += &format!("  {}:\n", literal(&part.name));
            printer.text.extend(part.gaps.iter().take(20).map(|it| format!("    {}", gap(it))));
            part.settings.iter().for_each(|entry| printer.setting(&entry.key, &entry.value, 4));
        }
    }

    let mut head = comment(&format!("Imported from {}.", path.file_name().unwrap_or_default().display()));
    head.extend(native.omissions.iter().map(gap));
    let defaults: Vec<_> = defaults.iter().filter(|(name, _)| printer.variables.remove(name)).collect();
    printer.variables.retain(|name| !name.starts_with("env."));
    if !printer.variables.is_empty() {
        let names = quoted_list(printer.variables.iter().map(String::as_str));
        head += &comment(&format!("Give these with --vars or --set: {names}."));
    }
    head.extend(name);
    if !defaults.is_empty() {
        head += "vars:\n";
        for (name, value) in defaults {
            let is_number =
                serde_json::from_str::<serde_json::Number>(value).is_ok() && value.trim() == value;
            head +=
                &format!("  {}: {}\n", literal(name), if is_number { value.clone() } else { literal(value) });
        }
    }
    head + &printer.text
}

impl Printer {
    fn setting(&mut self, key: &str, value: &Node, indent: usize) {
        let (start, inline) = (format!("{:indent$}{}:", "", literal(key)), self.inline(value));
        match &value.content {
            Content::Map(entries) if start.len() + inline.len() >= WIDEST_LINE && !entries.is_empty() => {
                self.text += &format!("{start}\n");
                entries.iter().for_each(|entry| self.setting(&entry.key, &entry.value, indent + 2));
            }
            Content::List(items) if start.len() + inline.len() >= WIDEST_LINE && !items.is_empty() => {
                self.text += &format!("{start}\n");
                for item in items {
                    let item = self.inline(item);
                    self.text += &format!("{:indent$}  - {item}\n", "");
                }
            }
            _ => self.text += &format!("{start} {inline}\n"),
        }
    }

    fn inline(&mut self, node: &Node) -> String {
        match &node.content {
            Content::Scalar(_) if node.is_null() => "null".into(),
            Content::Scalar(scalar) => match &scalar.template {
                Some(template) => {
                    let mut rest = template.as_str();
                    while let Some((_, name, after)) = next_placeholder(rest) {
                        self.variables.insert(name.into());
                        rest = after;
                    }
                    in_quotes(template)
                }
                None if !scalar.quoted && scalar.text != "-" && has_only_plain_letters(&scalar.text) => {
                    scalar.text.clone()
                }
                None => literal(&scalar.text),
            },
            Content::List(items) => {
                format!("[{}]", items.iter().map(|item| self.inline(item)).collect::<Vec<_>>().join(", "))
            }
            Content::Map(entries) if entries.is_empty() => "{}".into(),
            Content::Map(entries) => {
                let entries =
                    entries.iter().map(|it| format!("{}: {}", literal(&it.key), self.inline(&it.value)));
                format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
            }
            Content::Broken => "null".into(),
        }
    }
}

fn comment(text: &str) -> String {
    format!("# {}\n", excerpt(text, 1000))
}

fn has_only_plain_letters(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./+".contains(letter))
}

/// Reads back as the same text.
fn literal(text: &str) -> String {
    let is_word = text.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && has_only_plain_letters(text)
        && !["true", "false", "null"].contains(&text.to_lowercase().as_str());
    if is_word { text.into() } else { in_quotes(&text.replace("${", "$${")) }
}

fn in_quotes(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".into(),
        '\t' => "\\t".into(),
        _ if letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}') => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
