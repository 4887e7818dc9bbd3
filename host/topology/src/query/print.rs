//! Writes a topology as YAML, in which every name stays text.

use serde_json::{Value, json};

/// It is a map whose one key is empty, as no name is.
pub fn variable(name: &str) -> Value {
    json!({ "": name })
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_./-".contains(letter))
        && text.parse::<f64>().is_err()
        && !["null", "true", "false"].contains(&&*text.to_lowercase());
    if is_plain { text.into() } else { json!(text.replace("${", "$${")).to_string() }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(_) if let Some(name) = value[""].as_str() => format!("\"${{{name}}}\""),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| format!("{}: {}", scalar(key), inline(value));
            format!("{{ {} }}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Maps down to a part's settings, and a history's, have a line for each entry.
pub fn block(value: &Value, depth: usize) -> String {
    let entry = |(key, value): (&String, &Value)| match value.is_object()
        && (depth < 2 || depth == 2 && key == "history")
    {
        true => format!("{}{key}:\n{}", "  ".repeat(depth), block(value, depth + 1)),
        false => format!("{}{key}: {}\n", "  ".repeat(depth), inline(value)),
    };
    value.as_object().into_iter().flatten().map(entry).collect()
}

/// A topology with only this end, to find out what that has.
pub fn probe(end: &super::End) -> String {
    let mut source = end.settings.clone();
    if !["file", "source", "sqlite"].contains(&end.origin.system) && source.get("source").is_none() {
        source["fields"] = json!({ "any": "text" });
    }
    if let Some(time) = &end.time {
        source["time"] = json!(time);
    }
    block(
        &json!({ "sources": { "readings": source }, "sinks": { "output": { "from": "readings", "file": "-" } } }),
        0,
    )
}
