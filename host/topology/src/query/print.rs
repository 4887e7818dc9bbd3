//! Writes a topology as YAML, in which every name stays text.

use serde_json::{Value, json};

use crate::yaml::print;

/// It is a map whose one key is empty, as no name is.
pub fn variable(name: &str) -> Value {
    json!({ "": name })
}

pub fn yaml(topology: &Value) -> String {
    print::to_string(&escaped(topology))
}

fn escaped(value: &Value) -> Value {
    match value {
        Value::String(text) => print::literal(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(_) if let Some(name) = value[""].as_str() => {
            print::template(&format!("${{{name}}}")).into()
        }
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (print::literal(key), escaped(value))).collect()
        }
        other => other.clone(),
    }
}

/// A topology with only this end, to find out what that has.
pub fn probe(endpoint: &super::Endpoint) -> String {
    let mut source = endpoint.settings.clone();
    if !["file", "source", "sqlite"].contains(&endpoint.origin.system) && source.get("source").is_none() {
        source["fields"] = json!({ "any": "text" });
    }
    if let Some(time) = &endpoint.time {
        source["time"] = json!(time);
    }
    yaml(
        &json!({ "sources": { "readings": source }, "sinks": { "output": { "from": "readings", "file": "-" } } }),
    )
}
