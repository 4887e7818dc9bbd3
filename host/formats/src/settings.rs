//! Types and helpers that the settings of several connectors share.

use std::borrow::Cow;

use contextor_model::Problem;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn parse<T: DeserializeOwned>(settings: Value) -> Result<T, Vec<Problem>> {
    serde_json::from_value(settings).map_err(|error| vec![Problem::error(error.to_string())])
}

/// Checks the text of a setting that names something in a database.
pub fn name(setting: &str, text: String) -> Result<String, Problem> {
    if text.trim().is_empty() || text.contains('\0') {
        return Err(Problem::error(format!("`{setting}` is empty, or holds a zero byte")).at([setting]));
    }
    Ok(text)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            OneOrMany::One(one) => std::slice::from_ref(one),
            OneOrMany::Many(many) => many,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Setting<S, L> {
    Short(S),
    Long(L),
}

/// A value as its author spelled it, to be read as whatever type its field has.
#[derive(Clone, Debug)]
pub struct Spelling(pub String);

impl<'de> Deserialize<'de> for Spelling {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Spelling(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Spelling(scalar.to_string())),
            _ => Err(D::Error::custom("expected a single value")),
        }
    }
}

impl JsonSchema for Spelling {
    fn schema_name() -> Cow<'static, str> {
        "Spelling".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
