//! The `fields`, `missing` and `zone` settings, as a topology spells them.

use std::collections::BTreeMap;

use contextor_model::Kind;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::{OneOrMany, Setting, Spelling};

/// The settings about fields that every source with a format has.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct FieldSettings {
    /// The fields to read, each with its type. Without it, the input's own names and values give them.
    #[schemars(with = "Option<BTreeMap<String, FieldSetting>>")]
    pub(super) fields: Option<IndexMap<String, FieldSetting>>,
    /// Values that mean "no reading", such as -200, in every field that names none of its own.
    pub(super) missing: Option<OneOrMany<Spelling>>,
    /// The time zone, such as Europe/Berlin, of times that state none. UTC unless given.
    pub(super) zone: Option<String>,
}

/// A file's `types`: some fields as under `fields`, while all others are inferred.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct FieldTypes(
    #[schemars(with = "BTreeMap<String, FieldSetting>")] pub(super) IndexMap<String, FieldSetting>,
);

pub(super) type FieldSetting = Setting<Kind, LongField>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LongField {
    /// The field's type.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// A column's name or number (from 0), a JSON path, `$file`, `$index`, `$key`, `$time`, or from a message
    /// `$topic[1]`, `$header[name]` or Kafka's `$timestamp`, `$partition` and `$offset`; or a list of these, to
    /// join with a space. The field's own name unless given.
    pub from: Option<OneOrMany<FromSetting>>,
    /// How a time is written, in strftime's notation, such as "%d/%m/%Y %H:%M".
    pub format: Option<String>,
    /// The time zone, such as Europe/Berlin, of times that state none.
    pub zone: Option<String>,
    /// What a time that is a number counts since 1970, or `excel` for a spreadsheet's days. Without it, the number's size tells.
    pub unit: Option<Unit>,
    /// Stands in where the value is absent, null or empty.
    pub default: Option<Spelling>,
    /// Values that mean "no reading", such as -200. They are read as null.
    pub missing: Option<OneOrMany<Spelling>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum FromSetting {
    Number(usize),
    Name(String),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Unit {
    S,
    Ms,
    Us,
    Ns,
    Excel,
}

impl Unit {
    pub fn nanoseconds(self) -> i64 {
        match self {
            Unit::S => 1_000_000_000,
            Unit::Ms => 1_000_000,
            Unit::Us => 1000,
            Unit::Ns => 1,
            Unit::Excel => contextor_model::time::DAY,
        }
    }

    pub fn of_nanoseconds(nanoseconds: i64) -> Option<Self> {
        [Unit::S, Unit::Ms, Unit::Us, Unit::Ns, Unit::Excel]
            .into_iter()
            .find(|unit| unit.nanoseconds() == nanoseconds)
    }
}

impl FieldSetting {
    pub(super) fn long(&self) -> LongField {
        match self {
            FieldSetting::Long(long) => long.clone(),
            &FieldSetting::Short(kind) => LongField {
                kind,
                from: None,
                format: None,
                zone: None,
                unit: None,
                default: None,
                missing: None,
            },
        }
    }
}
