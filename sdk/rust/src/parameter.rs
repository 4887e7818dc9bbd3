//! Parameters that stand for something outside the plugin: a field to read, a field to add, a file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::{Duration, Error, FieldType, Json, Kind, Result, Setup, contract};

/// A type that a [`params`](crate::params) struct may hold.
pub trait Parameter {
    /// Connects the fields that it names to the node's inputs and outputs.
    fn bind(&mut self, _setup: &mut Setup) {}
}

/// A field that the plugin reads. As a parameter, it is the field's name.
#[derive(Clone, Debug)]
pub struct Field<T> {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) table: usize,
    pub(crate) column: usize,
    pub(crate) marker: PhantomData<T>,
}

/// A field that the plugin adds. As a parameter, it is the field's name.
#[derive(Clone, Debug)]
pub struct Added<T> {
    pub(crate) name: String,
    pub(crate) table: usize,
    pub(crate) column: usize,
    pub(crate) marker: PhantomData<T>,
}

/// A file that the topology's author lets the plugin read. As a parameter, it is the path.
#[derive(Clone, Debug, Default)]
pub struct File(String);

const UNBOUND: usize = usize::MAX;

impl<T> Field<T> {
    fn named(name: String) -> Self {
        Field { name, kind: Kind::Text, table: UNBOUND, column: UNBOUND, marker: PhantomData }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type in the input.
    pub fn kind(&self) -> Kind {
        self.kind
    }
}

impl<T> Added<T> {
    fn named(name: String) -> Self {
        Added { name, table: UNBOUND, column: UNBOUND, marker: PhantomData }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl File {
    fn named(path: String) -> Self {
        File(path)
    }

    /// As the topology spells it.
    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        contract::read_file(&self.0).map_err(Error::new)
    }

    /// The file as UTF-8, without a byte order mark.
    pub fn read_text(&self) -> Result<String> {
        let bytes = self.read()?;
        let text = str::from_utf8(&bytes).map_err(|_| Error::new(format!("{} is not UTF-8 text", self.0)))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }
}

/// A placeholder for `setup` to replace.
impl<T> Default for Field<T> {
    fn default() -> Self {
        Field::named(String::new())
    }
}

/// A placeholder for `setup` to replace.
impl<T> Default for Added<T> {
    fn default() -> Self {
        Added::named(String::new())
    }
}

impl<T: FieldType> Parameter for Field<T> {
    fn bind(&mut self, setup: &mut Setup) {
        match setup.read(&self.name) {
            Ok(field) => *self = field,
            Err(error) => setup.report(error),
        }
    }
}

impl<T: FieldType> Parameter for Added<T> {
    fn bind(&mut self, setup: &mut Setup) {
        *self = setup.add(&self.name);
    }
}

macro_rules! named_by_text {
    ($type:ident $(<$generic:ident>)?, $format:literal) => {
        impl<'de $(, $generic)?> Deserialize<'de> for $type $(<$generic>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(Self::named)
            }
        }

        impl $(<$generic>)? JsonSchema for $type $(<$generic>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "format": $format })
            }
        }
    };
}

named_by_text!(Field<T>, "field");
named_by_text!(Added<T>, "new-field");
named_by_text!(File, "path");

macro_rules! plain {
    ($($type:ty),+) => { $(impl Parameter for $type {})+ };
}

plain!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, f32, f64, String, Duration, File, Json);

impl<P: Parameter> Parameter for Option<P> {
    fn bind(&mut self, setup: &mut Setup) {
        if let Some(parameter) = self {
            parameter.bind(setup);
        }
    }
}

impl<P: Parameter> Parameter for Vec<P> {
    fn bind(&mut self, setup: &mut Setup) {
        for (position, parameter) in self.iter_mut().enumerate() {
            setup.bind(&position.to_string(), parameter);
        }
    }
}

impl<P: Parameter> Parameter for BTreeMap<String, P> {
    fn bind(&mut self, setup: &mut Setup) {
        for (name, parameter) in self {
            setup.bind(name, parameter);
        }
    }
}

/// A map parameter that keeps the order in which it was written.
#[derive(Clone, Debug)]
pub struct Entries<P>(pub Vec<(String, P)>);

impl<P> Default for Entries<P> {
    fn default() -> Self {
        Entries(Vec::new())
    }
}

impl<'de, P: Deserialize<'de>> Deserialize<'de> for Entries<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = serde_json::Map::deserialize(deserializer)?.into_iter();
        let entries = entries.map(|(name, value)| Ok((name, P::deserialize(value)?)));
        entries.collect::<serde_json::Result<_>>().map(Entries).map_err(serde::de::Error::custom)
    }
}

impl<P: JsonSchema> JsonSchema for Entries<P> {
    fn schema_name() -> Cow<'static, str> {
        <BTreeMap<String, P>>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        <BTreeMap<String, P>>::json_schema(generator)
    }
}

impl<P: Parameter> Parameter for Entries<P> {
    fn bind(&mut self, setup: &mut Setup) {
        for (name, parameter) in &mut self.0 {
            setup.bind(name, parameter);
        }
    }
}
