//! What a topology may say, as JSON Schemas for the console's forms and for editors.

use std::sync::Arc;

use contextor_model::connector::{Connector, settings_schema};
use contextor_model::plugin::Description;
use serde_json::{Map, Value, json};

use crate::compose::{FlowSpec, ParameterSpec};
use crate::conform::allows;
use crate::spec;

/// Returns the schemas of the settings that every source, history, node and sink has, in that order.
pub fn schemas_of_parts() -> [Value; 4] {
    [
        settings_schema::<spec::SourceSpec>(),
        settings_schema::<spec::HistorySpec>(),
        settings_schema::<spec::NodeSpec>(),
        settings_schema::<spec::SinkSpec>(),
    ]
}

/// Returns one schema for topologies, included files and flows' files. It knows less than `check`, and errs towards
/// accepting.
pub fn schema_for_editors<'a>(
    connectors: &[Arc<dyn Connector>],
    plugins: impl Iterator<Item = &'a Description>,
) -> Value {
    let [mut source, history, node, sink] = schemas_of_parts().map(|schema| lenient(&schema));
    let named = |definition: &str| json!({ "$ref": format!("#/definitions/{definition}") });
    let purpose = source["properties"]["history"]["description"].take();
    source["properties"]["history"] = json!({ "description": purpose, "allOf": [named("history")] });

    let each = |schema: &mut Value, key: &str, member: Value| {
        let purpose = schema["properties"][key]["description"].take();
        schema["properties"][key] =
            json!({ "description": purpose, "type": ["object", "null"], "additionalProperties": member });
    };
    let [mut whole, mut flow, parameter] = [
        settings_schema::<spec::TopologySpec>(),
        settings_schema::<FlowSpec>(),
        settings_schema::<ParameterSpec>(),
    ]
    .map(|schema| lenient(&schema));
    for schema in [&mut whole, &mut flow] {
        each(schema, "nodes", named("node"));
        each(schema, "sinks", named("sink"));
    }
    each(&mut flow, "parameters", json!({ "anyOf": [parameter, { "not": { "type": "object" } }] }));
    each(&mut whole, "sources", named("source"));
    // A flow may have a file to itself.
    for (key, schema) in flow["properties"].as_object().into_iter().flatten() {
        if whole["properties"].get(key).is_none() {
            whole["properties"][key] = schema.clone();
        }
    }
    each(&mut whole, "flows", flow);
    // An included file may supply the required sections.
    whole["required"] = json!([]);
    whole["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    whole["title"] = json!("A Contextor topology");
    whole["definitions"] = json!({
        "source": with_connectors(&source, connectors, |it| it.info().source_schema()),
        "history": with_connectors(&history, connectors, |it| it.info().source_schema()),
        "node": with_plugins(node, plugins),
        "sink": with_connectors(&sink, connectors, |it| it.info().sink_schema()),
    });
    whole
}

/// The key that names a connector decides which other settings there are.
fn with_connectors(
    own: &Value,
    connectors: &[Arc<dyn Connector>],
    schema_of: fn(&dyn Connector) -> Option<Value>,
) -> Value {
    let (mut end, mut cases, mut keys) = (own.clone(), Vec::new(), Vec::new());
    for (key, schema) in connectors.iter().filter_map(|it| Some((it.info().key, schema_of(&**it)?))) {
        let mut schema = lenient(&schema);
        keys.push(json!({ "required": [key] }));
        // A connector without settings works only on a server.
        if let Some(settings) = schema["properties"].get(key) {
            end["properties"][key] =
                json!({ "description": settings["description"].as_str().unwrap_or(key) });
            for name in own["properties"].as_object().into_iter().flat_map(Map::keys) {
                schema["properties"][name] = json!(true);
            }
            cases.push(json!({ "if": { "required": [key] }, "then": schema }));
        }
    }
    (end["allOf"], end["anyOf"]) = (cases.into(), keys.into());
    end
}

fn with_plugins<'a>(mut node: Value, plugins: impl Iterator<Item = &'a Description>) -> Value {
    let (mut cases, mut names) = (Vec::new(), Vec::new());
    for Description { name, summary, parameters, .. } in plugins {
        let is_used = json!({ "properties": { "use": { "const": name } }, "required": ["use"] });
        cases.push(json!({ "if": is_used, "then": { "properties": { "with": or_a_variable(parameters) } } }));
        names.push(json!({ "const": name, "description": summary }));
    }
    // `use` may also name a flow, or a plugin that is not installed here.
    names.push(json!({ "type": "string" }));
    node["properties"]["use"]["anyOf"] = names.into();
    // `from` may also be a map by the names of a flow's inputs.
    let from = node["properties"]["from"].take();
    let by_name = json!({ "type": "object", "not": { "required": ["node"] } });
    node["properties"]["from"] = json!({ "description": from["description"], "anyOf": [from, by_name] });
    node["allOf"] = cases.into();
    node
}

/// Any value may be a variable, and one item may stand for a list of one.
fn or_a_variable(schema: &Value) -> Value {
    let mut choices = vec![lenient(schema), json!({ "type": "string", "pattern": "\\$\\{" })];
    if allows(schema, "array") {
        choices.extend(schema.get("items").map(lenient));
    }
    let shown =
        ["description", "default"].into_iter().filter_map(|key| Some((key.into(), schema.get(key)?.clone())));
    Value::Object(shown.chain([("anyOf".into(), choices.into())]).collect())
}

/// Loosens a schema to what the planner accepts, which types a value by its setting: `topic: 7` is text. Formats are
/// removed, as an editor would take `duration` to mean ISO 8601.
fn lenient(schema: &Value) -> Value {
    let Some(keywords) = schema.as_object() else { return schema.clone() };
    let convert = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            ("$schema" | "title" | "format" | "description" | "default", _) => return None,
            ("properties", Value::Object(all)) => {
                Value::Object(all.iter().map(|(name, inner)| (name.clone(), or_a_variable(inner))).collect())
            }
            ("items" | "additionalProperties", Value::Object(_)) => or_a_variable(value),
            ("anyOf" | "oneOf", Value::Array(choices)) => {
                return Some(("anyOf".into(), choices.iter().map(or_a_variable).collect()));
            }
            ("type", _) if allows(schema, "string") => {
                let others = ["array", "object", "null"].into_iter().filter(|name| allows(schema, name));
                ["string", "number", "boolean"].into_iter().chain(others).collect()
            }
            ("type", Value::String(name)) if name == "object" => json!(["object", "null"]),
            ("enum", Value::Array(choices)) => choices.iter().flat_map(spellings).collect(),
            ("const", _) => return Some(("enum".into(), spellings(value).collect())),
            _ if keyword.starts_with("x-") => return None,
            _ => value.clone(),
        };
        Some((keyword.clone(), value))
    };
    Value::Object(keywords.iter().filter_map(convert).collect())
}

/// The choice `"5"` may be written without its quotes.
fn spellings(choice: &Value) -> impl Iterator<Item = Value> {
    let number = choice.as_str().and_then(|text| text.parse().ok()).map(Value::Number);
    [choice.clone()].into_iter().chain(number)
}
