//! The `cassandra` source and sink.

mod cluster;
mod datacenter;
mod insert;
mod select;
mod table;

use std::sync::Arc;

use contextor_formats::field::FieldSettings;
use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::cluster::{CassandraTable, TableSettings};
use crate::store::{self, ReadSettings};

const KEY: &str = "cassandra";

pub struct CassandraConnector;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// A table in Cassandra.
    cassandra: SelectSettings,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SelectSettings {
    #[serde(flatten)]
    table: TableSettings,
    #[serde(flatten)]
    reading: ReadSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// A table in Cassandra. If it is missing, it is made.
    cassandra: InsertSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct InsertSettings {
    #[serde(flatten)]
    table: TableSettings,
    /// For a table that is made: the field that orders it. Unless given, the rows' own time or a window's end.
    time: Option<String>,
}

impl Connector for CassandraConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<SourceSettings>),
            sink_schema: Some(settings_schema::<SinkSettings>),
            address_settings: &["nodes", "keyspace", "table"],
            has_history: true,
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let SourceSettings { cassandra: SelectSettings { table, reading }, fields } = parse(settings)?;
        store::plan_source(
            (KEY, CassandraTable::of(table).map(|it| Box::new(it) as _)),
            (reading, None),
            &fields,
            context,
        )
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let InsertSettings { table, time } = parse::<SinkSettings>(settings)?.cassandra;
        let table = CassandraTable::of(table)
            .and_then(|it| table::CassandraSinkTable::new(it, time.as_deref(), context));
        store::plan_sink(KEY, table.map(|it| Arc::new(it) as _))
    }
}
