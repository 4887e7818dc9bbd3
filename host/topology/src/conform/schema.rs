//! Inspects JSON Schemas. A plugin supplies its own schema, so no shape can be taken for granted.

use contextor_model::wording::quoted_list;
use serde_json::Value;

/// Returns the branches of the schema's `anyOf` or `oneOf`, or else the schema itself.
pub fn alternatives(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(branches) => branches.iter().flat_map(alternatives).collect(),
        None => vec![schema],
    }
}

pub fn allows(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|names| names.iter().any(|allowed| allowed == name))
}

pub fn is_null(schema: &Value) -> bool {
    schema["type"] == "null"
}

pub fn is_anything(schema: &Value) -> bool {
    ["type", "enum", "const"].iter().all(|keyword| schema.get(keyword).is_none())
}

/// Returns the allowed values, if the schema lists them.
pub fn constants(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

pub fn words(schema: &Value) -> impl Iterator<Item = &str> {
    constants(schema).into_iter().flatten().filter_map(Value::as_str)
}

/// Says what a schema expects, in a user's words: "a number", "a list of fields".
pub fn describe_type(schema: &Value) -> String {
    describe(schema, false)
}

fn describe(schema: &Value, plural: bool) -> String {
    let choices = alternatives(schema);
    let words: Vec<&str> = choices.iter().flat_map(|choice| words(choice)).collect();
    let mut parts = match words[..] {
        [] => Vec::new(),
        [word] => vec![format!("`{word}`")],
        _ => vec![format!("{}{}", if plural { "" } else { "one of " }, quoted_list(words))],
    };
    for choice in choices.iter().filter(|choice| constants(choice).is_none()) {
        let text = match choice["format"].as_str() {
            Some("duration" | "period") => ("a duration such as `10m`", "durations"),
            Some("field") => ("a field's name", "fields"),
            Some("new-field") => ("a name", "names"),
            Some("path") => ("a path", "paths"),
            _ => ("text", "texts"),
        };
        let list = format!(
            "a list of {}",
            choice.get("items").map_or("values".into(), |items| describe(items, true))
        );
        let names = [
            ("string", text),
            ("integer", ("a whole number", "whole numbers")),
            ("number", ("a number", "numbers")),
            ("boolean", ("true or false", "truth values")),
            ("array", (&list, "lists")),
            ("object", ("a map", "maps")),
        ];
        for (_, (one, many)) in names.iter().filter(|(name, _)| allows(choice, name)) {
            let part = if plural { many } else { one }.to_string();
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
    }
    match (parts.is_empty(), plural) {
        (true, true) => "values".into(),
        (true, false) => "any value".into(),
        (false, _) => parts.join(" or "),
    }
}
