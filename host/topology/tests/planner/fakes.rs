//! Connectors and plugins that can be planned, but not run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Connector, ConnectorInfo, Error, Feed, Planned, Recovery, Sink, SinkContext, SinkInfo, Source,
    SourceContext, SourceInfo, Writer, WriterContext,
};
use contextor_model::plugin::{
    Catalog, Description, Fault, Instance, Objection, Output, OutputField, OutputTable, Plugin, ROW_FAMILY,
    Role, Scope, Setup, Shape, WINDOW_FAMILY,
};
use contextor_model::{Field, Kind, index_of};
use serde_json::{Value, json};

/// `file` comes to an end, and `mqtt` is live. Without `fields`, a source has `id`, `time` and `value`.
pub fn connectors() -> Vec<Arc<dyn Connector>> {
    let file: fn() -> Value = || schema("file", json!({ "type": "string", "format": "path" }));
    let mqtt: fn() -> Value = || {
        let text = json!({ "type": "string" });
        let properties = json!({ "topic": text, "password": text });
        schema(
            "mqtt",
            json!({ "type": "object", "properties": properties, "required": ["topic"], "additionalProperties": false }),
        )
    };
    let connector = |(key, schema)| {
        let info = ConnectorInfo {
            source_schema: Some(schema),
            sink_schema: Some(schema),
            ..ConnectorInfo::new(key)
        };
        Arc::new(FakeConnector(info)) as Arc<dyn Connector>
    };
    [("file", file), ("mqtt", mqtt)].map(connector).into()
}

fn schema(key: &str, settings: Value) -> Value {
    let fields =
        json!({ "type": "object", "additionalProperties": { "enum": ["text", "int", "float", "time"] } });
    json!({ "type": "object", "properties": { key: settings, "fields": fields }, "additionalProperties": false })
}

struct FakeConnector(ConnectorInfo);

impl Connector for FakeConnector {
    fn info(&self) -> ConnectorInfo {
        self.0
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        let default = json!({ "id": "text", "time": "time", "value": "float" });
        let field =
            |(name, kind): (&String, &Value)| Field::new(name, serde_json::from_value(kind.clone()).unwrap());
        let fields =
            settings.get("fields").unwrap_or(&default).as_object().unwrap().iter().map(field).collect();
        let file = settings["file"].as_str().map(PathBuf::from);
        let info = SourceInfo::new(fields, Vec::new(), Vec::new(), Recovery::Rereads);
        Ok(Arc::new(FakeSource { info: SourceInfo { is_live: file.is_none(), ..info }, file }))
    }

    fn plan_sink(&self, settings: Value, _: SinkContext<'_>) -> Planned<dyn Sink> {
        let file = settings["file"].as_str().map(PathBuf::from);
        Ok(Arc::new(FakeSink(SinkInfo {
            can_commit: file.is_some(),
            file,
            ..SinkInfo::new(String::new(), Vec::new())
        })))
    }
}

struct FakeSource {
    info: SourceInfo,
    file: Option<PathBuf>,
}

impl Source for FakeSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reads(&self, file: &Path) -> bool {
        self.file.as_deref() == Some(file)
    }

    fn run(&self, _: Feed) -> BoxFuture<'static, Result<(), Error>> {
        unreachable!("planning runs no source")
    }
}

struct FakeSink(SinkInfo);

impl Sink for FakeSink {
    fn info(&self) -> &SinkInfo {
        &self.0
    }

    fn may_write(&self, file: &Path) -> bool {
        self.0.file.as_deref() == Some(file)
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        unreachable!("planning opens no sink")
    }
}

pub struct FakeCatalog(Vec<Arc<dyn Plugin>>);

/// Each plugin reads the numeric `field` that its parameters name, and adds a `result`.
pub fn plugins() -> FakeCatalog {
    let plugin = |(name, family, scope, keyword): (&str, &str, Scope, &str)| {
        let properties = json!({
            "field": { "type": "string", "format": "field", "description": "The field to read." },
            "limit": { "type": "number", "minimum": 0 },
        });
        let mut parameters =
            json!({ "type": "object", "properties": properties, "additionalProperties": false });
        parameters[keyword] = true.into();
        if scope == Scope::Keyed {
            parameters["required"] = json!(["field"]);
        }
        let description = Description {
            name: name.into(),
            version: "1.0.0".into(),
            digest: 0,
            summary: String::new(),
            details: String::new(),
            parameters,
            input_family: family.into(),
            output_family: ROW_FAMILY.into(),
            role: Role::Algorithm,
        };
        Arc::new(FakePlugin { description, scope }) as Arc<dyn Plugin>
    };
    let plugins = [
        ("pass", ROW_FAMILY, Scope::Stateless, ""),
        ("sample", ROW_FAMILY, Scope::Stateless, "x-samples"),
        ("cusum", ROW_FAMILY, Scope::Keyed, "x-needs-order"),
        ("mean", WINDOW_FAMILY, Scope::Stateless, "x-needs-every-row"),
    ];
    FakeCatalog(plugins.map(plugin).into())
}

impl Catalog for FakeCatalog {
    fn names(&self) -> Vec<String> {
        self.0.iter().map(|plugin| plugin.description().name.clone()).collect()
    }

    fn find(&self, wanted: &str) -> Option<Result<Arc<dyn Plugin>, Fault>> {
        self.0.iter().find(|plugin| plugin.description().name == wanted).cloned().map(Ok)
    }

    fn versions(&self, name: &str) -> Vec<String> {
        self.find(name).map(|_| "1.0.0".into()).into_iter().collect()
    }

    fn formatters(&self) -> Vec<Arc<dyn Plugin>> {
        Vec::new()
    }

    fn refused(&self) -> Vec<(PathBuf, Fault)> {
        Vec::new()
    }
}

struct FakePlugin {
    description: Description,
    scope: Scope,
}

impl Plugin for FakePlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        let (input, name) = (&setup.inputs[0].fields, setup.parameters["field"].as_str());
        let read = name.and_then(|name| index_of(input, name));
        if let Some(name) =
            name.filter(|_| read.is_none_or(|at| !matches!(input[at].kind, Kind::Int | Kind::Float)))
        {
            let (unknown_field, message) =
                (read.is_none().then(|| name.into()), format!("`{name}` is not a number"));
            return Ok(Err(vec![Objection { parameter: Some("field".into()), unknown_field, message }]));
        }
        let stands_alone = self.description.input_family == WINDOW_FAMILY;
        let carried = input.iter().enumerate().filter(|(_, field)| !stands_alone && field.name != "result");
        let fields = carried
            .map(|(at, field)| OutputField { name: field.name.clone(), kind: field.kind, carried: Some(at) })
            .chain([OutputField { name: "result".into(), kind: Kind::Float, carried: None }]);
        let tables = vec![OutputTable { name: String::new(), fields: fields.collect() }];
        Ok(Ok(Shape {
            setup_bytes: 0,
            reads: vec![read.into_iter().collect()],
            outputs: vec![Output { name: String::new(), stands_alone, windowed: false, tables }],
            scope: self.scope,
            timers: false,
            mergeable: false,
            state_signature: String::new(),
        }))
    }

    fn prepare(&self, _: &Setup, _: &Shape) -> Result<Box<dyn Instance>, Fault> {
        unreachable!("planning starts no plugin")
    }
}
