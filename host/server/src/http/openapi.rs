//! Generates the OpenAPI document from the routes' declarations.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::auth::{CONFIRM, COOKIE, CSRF_HEADER};
use super::route::{Content, Permission, Route};
use contextor_api as api;

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), Map::new());
    for route in routes {
        let path = paths.entry(route.path.replace("{*", "{")).or_insert(json!({}));
        path[route.method.as_str().to_lowercase()] = operation(route, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Contextor",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "In a path, `me` stands for the caller. What the caller may not see is answered with 404.",
        },
        "security": [{ "token": [] }, { "session": [] }],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer" },
                "session": {
                    "type": "apiKey", "in": "cookie", "name": COOKIE,
                    "description": format!("Every request but GET also needs the header `{CSRF_HEADER}`."),
                },
            },
        },
    })
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let failure = content(Content::Json(SchemaGenerator::subschema_for::<api::Failure>), generator);
    let mut operation = json!({
        "operationId": operation_id(route),
        "summary": route.summary,
        "x-needs": match route.permission {
            Permission::Public => json!("nothing"),
            Permission::Role(role) => json!({ "role": role }),
            Permission::Access(_, access) => json!({ "access": access }),
            Permission::Workspace => json!("workspace"),
        },
        "parameters": parameters(route, generator),
        "responses": { "default": { "description": "It was refused.", "content": failure } },
    });
    match content(route.gives, generator) {
        Some(content) => {
            operation["responses"]["200"] = json!({ "description": "It is done.", "content": content })
        }
        None => operation["responses"]["204"] = json!({ "description": "It is done." }),
    }
    if let Some(content) = content(route.takes, generator) {
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    if route.is_internal {
        operation["x-internal"] = json!(true);
    }
    if matches!(route.permission, Permission::Public) {
        operation["security"] = json!([]);
    }
    operation
}

/// Returns an id such as `post_topologies_by_name_pause`.
fn operation_id(route: &Route) -> String {
    let path = route.path.replace("/api/", "/").replace("{owner}/", "").replace('{', "by/");
    let words = path.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    [route.method.as_str()].into_iter().chain(words).collect::<Vec<_>>().join("_").to_lowercase()
}

fn parameters(route: &Route, generator: &mut SchemaGenerator) -> Vec<Value> {
    let in_path = route.path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        json!({ "name": name.trim_start_matches('*'), "in": "path", "required": true, "schema": { "type": "string" } })
    });
    let query: Value = route.query.map(|schema_of| schema_of(generator).into()).unwrap_or_default();
    let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let is_required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        json!({ "name": name, "in": "query", "required": is_required, "schema": schema })
    });
    let confirm = route.takes_confirmation.then(|| {
        json!({
            "name": CONFIRM, "in": "query", "required": false,
            "description": "Once for each of the `losses` with which the request was refused: its `name`.",
            "schema": { "type": "array", "items": { "type": "string" } },
        })
    });
    in_path.chain(in_query).chain(confirm).collect()
}

fn content(content: Content, generator: &mut SchemaGenerator) -> Option<Value> {
    Some(match content {
        Content::Nothing => return None,
        Content::Json(schema_of) => json!({ "application/json": { "schema": schema_of(generator) } }),
        Content::Events(schema_of) => json!({ "text/event-stream": { "schema": schema_of(generator) } }),
        Content::Other(media_type) => json!({ media_type: {} }),
    })
}
