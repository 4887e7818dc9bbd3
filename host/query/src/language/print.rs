//! Prints a compiled topology as YAML, in which every name from the query stays text.

use serde_json::{Value, json};

use contextor_topology::yaml::print;

/// Returns a value that is printed as `${name}`. It is a map with an empty key, which no name in a query can be.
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

/// Returns a topology that only reads this endpoint. Planning it shows the endpoint's fields.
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
