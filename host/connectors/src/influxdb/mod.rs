//! The `influxdb` source and sink. They use the 1.x API, which later versions still offer.

mod api;
mod line;
mod rejection;
mod response;
mod select;
mod sliced_query;
mod write;

use std::sync::Arc;

use contextor_formats::field::FieldSettings;
use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::api::{Measurement, MeasurementSettings};
use self::line::LineEncoder;
use self::write::{Duplicates, InfluxSinkTable};
use crate::store::{self, ReadSettings};

const KEY: &str = "influxdb";

pub struct InfluxConnector;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// A measurement in InfluxDB.
    influxdb: SelectSettings,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SelectSettings {
    #[serde(flatten)]
    measurement: MeasurementSettings,
    #[serde(flatten)]
    reading: ReadSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// A measurement in InfluxDB.
    influxdb: InsertSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct InsertSettings {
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
            address_settings: &["url", "database", "measurement"],
            has_history: true,
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let SourceSettings { influxdb: SelectSettings { measurement, reading }, fields } = parse(settings)?;
        let table = Measurement::of(measurement).map(|measurement| Box::new(measurement) as _);
        store::plan_source((KEY, table), (reading, None), &fields, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let InsertSettings { measurement, tags, time, duplicates } =
            parse::<SinkSettings>(settings)?.influxdb;
        let destination = Measurement::of(measurement).and_then(|measurement| {
            let encoder = LineEncoder::new(&measurement.name, tags, time.as_deref(), context)?;
            Ok(Arc::new(InfluxSinkTable::new(measurement, encoder, duplicates.unwrap_or_default())) as _)
        });
        store::plan_sink(KEY, destination)
    }
}
