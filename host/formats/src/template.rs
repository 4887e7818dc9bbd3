//! Text with `{field}` in it. If the text is JSON, values are escaped so that it stays JSON.

use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, index_of};

use crate::descriptor::{Format, FormatEncoder, FormatSettings, Support};
use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};
use crate::json::escape;
use crate::text::{self, on_one_line};

pub const FORMAT: Format = Format {
    name: "template",
    title: "text from a template",
    source: None,
    sink: Some(Support {
        settings: FormatSettings::required::<String>(
            "Text with `{field}` in it. If it is JSON, values are escaped so that it stays JSON.",
        ),
        extensions: &[],
        build: |selection, fields| {
            let text: String = selection.settings().map_err(|problem| vec![problem])?;
            Template::parse(&text, fields).map(FormatEncoder::rows)
        },
    }),
};

struct Template {
    tokens: Vec<Token>,
}

enum Token {
    Literal(String),
    Field(usize, Escaping),
}

/// How a value is escaped, which depends on what surrounds the value.
#[derive(Clone, Copy)]
enum Escaping {
    Text,
    JsonString,
    Json,
}

impl Template {
    fn parse(text: &str, fields: &[Field]) -> Result<Self, Vec<Problem>> {
        let (mut tokens, mut problems) = (Vec::new(), Vec::new());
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
            tokens.push(Token::Literal(std::mem::take(&mut literal)));
            match index_of(fields, name) {
                Some(column) => tokens.push(Token::Field(
                    column,
                    if in_string { Escaping::JsonString } else { Escaping::Json },
                )),
                None => problems.push(unknown_placeholder(name, fields)),
            }
            rest = after;
        }
        tokens.push(Token::Literal(literal));
        if !problems.is_empty() {
            return Err(problems);
        }
        let mut template = Template { tokens };
        if !template.is_json().map_err(|problem| vec![problem])? {
            for token in &mut template.tokens {
                if let Token::Field(_, escaping) = token {
                    *escaping = Escaping::Text;
                }
            }
        }
        Ok(template)
    }

    /// Whether the template is JSON. Fails for text that begins as a JSON object but is not JSON, since its values
    /// would go unescaped.
    fn is_json(&self) -> Result<bool, Problem> {
        let filled = |token: &Token| if let Token::Literal(text) = token { text.clone() } else { "0".into() };
        let sample: String = self.tokens.iter().map(filled).collect();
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

/// Returns the name in the placeholder that `text` begins with, and the rest of the text. Braces are a placeholder if
/// they hold a field's name, or a word that must be a typo for one.
pub fn placeholder<'a>(text: &'a str, fields: &[Field]) -> Option<(&'a str, &'a str)> {
    let (name, after) = text.strip_prefix('{')?.split_once('}')?;
    let is_word =
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    (is_word || index_of(fields, name).is_some()).then_some((name, after))
}

pub fn unknown_placeholder(name: &str, fields: &[Field]) -> Problem {
    let names = || fields.iter().map(|field| field.name.as_str());
    Problem::error(format!("the template has `{{{name}}}`, but the rows have {}", quoted_list(names())))
        .suggest(name, names(), "Use one of those.")
}

impl RowEncoder for Template {
    fn media_type(&self) -> &'static str {
        if self.is_json().unwrap_or(false) { "application/json" } else { text::MEDIA_TYPE }
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        for token in &self.tokens {
            match *token {
                Token::Literal(ref text) => out.extend_from_slice(text.as_bytes()),
                Token::Field(column, escaping) => {
                    match (escaping, columns.get(column).and_then(|it| it.get(row))) {
                        (Escaping::Json, value) => crate::json::write_value(value, out),
                        (Escaping::JsonString, Some(Value::Text(text))) => escape(text, out),
                        (Escaping::Text, Some(Value::Text(text))) => on_one_line(text, out),
                        (_, Some(value)) => value.print(out),
                        (_, None) => {}
                    }
                }
            }
        }
    }
}
