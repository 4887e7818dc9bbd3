//! Chooses the mock sources of a test, and the decoders for the rows that the test gives them.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_formats::settings::parse as parse_settings;
use contextor_formats::{MessageDecoder, Transport};
use contextor_model::connector::{Planned, Source};
use contextor_model::{Field, Kind, Problem};
use contextor_topology::{TestCase, TestRows, TestValue};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::mock::{MockSource, SourceFactory, SourceRequest};

pub struct Sources {
    case: Arc<TestCase>,
    /// The decoder of each mock source, by its name.
    decoders: Mutex<HashMap<String, Arc<MessageDecoder>>>,
}

/// What a field is called in the JSON that its source's decoder reads, where its own name could be taken for a path.
pub fn alias_of(position: usize) -> String {
    format!("f{position}")
}

impl Sources {
    pub fn new(case: Arc<TestCase>) -> Self {
        Sources { case, decoders: Mutex::default() }
    }

    /// Returns None for a source that reads its real file.
    pub fn decoder_of(&self, name: &str) -> Option<Arc<MessageDecoder>> {
        self.decoders.lock().get(name).cloned()
    }
}

impl SourceFactory for Sources {
    fn source_for(&self, request: SourceRequest) -> Planned<dyn Source> {
        let given = self.case.given.iter().find(|rows| rows.name == request.name);
        let mock = if request.is_file() && (given.is_some() || request.is_standard_input()) {
            let surveyed = || {
                Some((!request.is_standard_input()).then(|| request.original())?.ok()?.info().fields.clone())
            };
            let fields = request
                .declared_fields()
                .or_else(surveyed)
                .unwrap_or_else(|| inferred(given, request.context.time));
            if fields.is_empty() {
                let problem =
                    Problem::error(format!("the fields of `{}` cannot be known in a test", request.name));
                return Err(vec![problem.cure("Declare its `fields`, or give it a row.")]);
            }
            MockSource::with_fields(fields, request.is_live_file())
        } else {
            match request.original()? {
                original
                    if given.is_none() && original.info().is_repeatable() && !original.info().is_endless =>
                {
                    return Ok(original);
                }
                original => MockSource::of(original),
            }
        };
        let decoder = Arc::new(decoder(&mock.info().fields, request.settings)?);
        self.decoders.lock().insert(request.name.into(), decoder);
        Ok(Arc::new(mock))
    }
}

/// Each field keeps its `unit`, `format`, `default` and so on, and only its `from` is replaced.
fn decoder(fields: &[Field], settings: &Value) -> Result<MessageDecoder, Vec<Problem>> {
    let setting = |(position, field): (usize, &Field)| {
        let own = ["fields", "types"]
            .map(|key| &settings[key][&field.name])
            .into_iter()
            .find(|own| own.is_object());
        let mut own = own.cloned().unwrap_or(json!({ "type": field.kind }));
        own["from"] = alias_of(position).into();
        (field.name.clone(), own)
    };
    let fields: Map<_, _> = fields.iter().enumerate().map(setting).collect();
    let settings = json!({ "fields": fields, "missing": settings["missing"], "zone": settings["zone"] });
    MessageDecoder::plan(None, &parse_settings(settings)?, Transport { separator: '/', is_log: false })
}

fn inferred(given: Option<&TestRows>, time: Option<&str>) -> Vec<Field> {
    let values =
        || given.iter().flat_map(|given| &given.rows).flatten().filter(|it| !it.name.starts_with('$'));
    let kind_of = |name: &str| {
        let all = |fits: fn(&Value) -> bool| {
            values().filter(|it| it.name == name && it.text.is_some()).all(|it: &TestValue| fits(&it.guess))
        };
        let kinds = [
            (Kind::Int, Value::is_i64 as fn(&_) -> _),
            (Kind::Float, Value::is_number),
            (Kind::Bool, Value::is_boolean),
        ];
        let fitting = kinds.into_iter().find(|(_, fits)| all(*fits)).map_or(Kind::Text, |(kind, _)| kind);
        if Some(name) == time { Kind::Time } else { fitting }
    };
    let mut fields: Vec<Field> = Vec::new();
    for value in values() {
        if fields.iter().all(|field| field.name != value.name) {
            fields.push(Field::new(&value.name, kind_of(&value.name)));
        }
    }
    fields
}
