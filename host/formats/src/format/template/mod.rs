//! Text with `{field}` in it. If the text is JSON, values are escaped so that it stays JSON.

use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, position_of};

use super::encoder::Encode;
use super::json::escape;
use super::text::on_one_line;
use crate::field::print::{Value, Values};

pub struct Template {
    parts: Vec<Part>,
}

enum Part {
    Literal(String),
    Field(usize, Setting),
}

/// What surrounds a value.
#[derive(Clone, Copy)]
enum Setting {
    Text,
    JsonString,
    Json,
}

impl Template {
    pub fn parse(text: &str, fields: &[Field]) -> Result<Self, Vec<Problem>> {
        let (mut parts, mut problems) = (Vec::new(), Vec::new());
        let (mut literal, mut rest) = (String::new(), text.strip_suffix('\n').unwrap_or(text));
        let (mut in_string, mut escaped) = (false, false);
        while let Some(next) = rest.chars().next() {
            let Some((name, after)) = placeholder(rest, fields) else {
                in_string ^= next == '"' && !escaped;
                escaped = next == '\\' && !escaped;
                literal.push(next);
                rest = &rest[next.len_utf8()..];
                continue;
            };
            parts.push(Part::Literal(std::mem::take(&mut literal)));
            match position_of(fields, name) {
                Some(column) => parts
                    .push(Part::Field(column, if in_string { Setting::JsonString } else { Setting::Json })),
                None => problems.push(unknown_placeholder(name, fields)),
            }
            rest = after;
        }
        parts.push(Part::Literal(literal));
        if !problems.is_empty() {
            return Err(problems);
        }
        let mut template = Template { parts };
        if !template.is_json().map_err(|problem| vec![problem])? {
            for part in &mut template.parts {
                if let Part::Field(_, setting) = part {
                    *setting = Setting::Text;
                }
            }
        }
        Ok(template)
    }

    /// Fails for what is meant as a JSON object but is none, since its values would go unescaped.
    pub fn is_json(&self) -> Result<bool, Problem> {
        let filled = |part: &Part| if let Part::Literal(text) = part { text.clone() } else { "0".into() };
        let sample: String = self.parts.iter().map(filled).collect();
        let meant =
            sample.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
        match serde_json::from_str::<serde_json::Value>(&sample) {
            Ok(value) => Ok(value.is_object() || value.is_string() || value.is_array()),
            Err(error) if meant => {
                Err(Problem::error(format!("the template begins as JSON, but is none: {error}"))
                    .cure("Mend its quotes and brackets, as in '{\"text\": \"{id} is hot\"}'."))
            }
            Err(_) => Ok(false),
        }
    }
}

/// Braces are a placeholder if they hold a field's name, or a word that must be a slip for one.
pub fn placeholder<'a>(text: &'a str, fields: &[Field]) -> Option<(&'a str, &'a str)> {
    let (name, after) = text.strip_prefix('{')?.split_once('}')?;
    let is_word =
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    (is_word || position_of(fields, name).is_some()).then_some((name, after))
}

pub fn unknown_placeholder(name: &str, fields: &[Field]) -> Problem {
    let names = || fields.iter().map(|field| field.name.as_str());
    Problem::error(format!("the template has `{{{name}}}`, but the rows have {}", quoted_list(names())))
        .suggest(name, names(), "Use one of those.")
}

impl Encode for Template {
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        for part in &self.parts {
            match *part {
                Part::Literal(ref text) => out.extend_from_slice(text.as_bytes()),
                Part::Field(column, setting) => {
                    match (setting, columns.get(column).and_then(|it| it.get(row))) {
                        (Setting::Json, value) => super::json::write_value(value, out),
                        (Setting::JsonString, Some(Value::Text(text))) => escape(text, out),
                        (Setting::Text, Some(Value::Text(text))) => on_one_line(text, out),
                        (_, Some(value)) => value.print(out),
                        (_, None) => {}
                    }
                }
            }
        }
    }
}
