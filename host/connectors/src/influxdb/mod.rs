//! The `influxdb` source and sink, by the 1.x API that later versions keep.

mod api;
mod line;
mod rejection;
mod reply;
mod select;
mod slices;
mod write;

use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::api::{Measurement, MeasurementSettings};
use self::line::Layout;
use self::write::{Duplicates, Writing};
use crate::store::{self, ReadSettings};
use contextor_formats::field::FieldSettings;
use contextor_formats::settings::parse;

const KEY: &str = "influxdb";

pub struct InfluxConnector;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// A measurement in InfluxDB.
    influxdb: Selection,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Selection {
    #[serde(flatten)]
    measurement: MeasurementSettings,
    #[serde(flatten)]
    reading: ReadSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// A measurement in InfluxDB.
    influxdb: Insertion,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Insertion {
    #[serde(flatten)]
    measurement: MeasurementSettings,
    /// The fields to write as tags. The rows' key unless given.
    tags: Option<Vec<String>>,
    /// The field that gives a point its time. Unless given: the rows' own, a window's end, or their arrival.
    time: Option<String>,
    /// For a row with the tags and the time of an earlier one. `keep`, the default, writes it a nanosecond later.
    /// `replace` overwrites the earlier one.
    duplicates: Option<Duplicates>,
}

impl Connector for InfluxConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<SourceSettings>),
            sink_schema: Some(settings_schema::<SinkSettings>),
            address_settings: &["url", "org", "bucket", "database", "measurement", "query"],
            has_history: true,
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let SourceSettings { influxdb: Selection { measurement, reading }, fields } = parse(settings)?;
        let table = Measurement::of(measurement).map(|measurement| Box::new(measurement) as _);
        store::plan_source((KEY, table), (reading, None), &fields, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let Insertion { measurement, tags, time, duplicates } = parse::<SinkSettings>(settings)?.influxdb;
        let destination = Measurement::of(measurement).and_then(|measurement| {
            let layout = Layout::new(&measurement.name, tags, time.as_deref(), context)?;
            Ok(Arc::new(Writing::new(measurement, layout, duplicates.unwrap_or_default())) as _)
        });
        store::plan_sink(KEY, destination)
    }
}
