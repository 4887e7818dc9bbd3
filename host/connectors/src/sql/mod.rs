//! The `sql` source and sink, for SQLite and PostgreSQL.

mod postgres;
mod sqlite;

use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::net::Access;
use crate::store::{self, Destination, ReadSettings, Table};
use contextor_formats::field::FieldSettings;
use contextor_formats::settings::{name, parse};

const KEY: &str = "sql";

/// For each sink that delivers exactly once, the last checkpoint whose rows are in the database.
const MARKS: &str = "contextor_checkpoints";

pub struct SqlConnector;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// A table or a query in SQLite or PostgreSQL.
    sql: Selection,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
struct Database {
    /// `sqlite:readings.db` for a file, or such as `postgres://localhost:5432/database`.
    #[schemars(extend(
        "x-file-scheme" = "sqlite",
        "x-file-parameters" = { "sslrootcert": ["system"], "sslcert": [], "sslkey": [] }
    ))]
    url: String,
    #[serde(flatten)]
    access: Access,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Selection {
    #[serde(flatten)]
    database: Database,
    /// The table or view to read.
    table: Option<String>,
    /// In place of `table`: one SELECT.
    query: Option<String>,
    /// A column that only grows, such as an id, to read by. Without it, rows are read by their time.
    cursor: Option<String>,
    #[serde(flatten)]
    reading: ReadSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// A table in SQLite or PostgreSQL.
    sql: Insertion,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Insertion {
    #[serde(flatten)]
    database: Database,
    /// The table to add rows to. If it is missing, it is made.
    table: String,
}

#[derive(Clone)]
enum Relation {
    Table(String),
    Query(String),
}

impl Relation {
    fn name(&self) -> String {
        match self {
            Relation::Table(table) => format!("table `{table}`"),
            Relation::Query(_) => "the query".into(),
        }
    }

    /// What follows FROM. The line's end closes a comment that the query may end in.
    fn clause(&self, quote: impl Fn(&str) -> String) -> String {
        match self {
            Relation::Table(table) => format!("{} AS t", quote(table)),
            Relation::Query(query) => format!("(\n{}\n) AS t", query.trim().trim_end_matches(';')),
        }
    }
}

/// What a sink writes.
struct Target {
    table: String,
    fields: Vec<Field>,
}

impl Database {
    fn is_file(&self) -> bool {
        !self.url.contains("://")
    }

    fn table(&self, relation: Relation) -> Result<Box<dyn Table>, Problem> {
        Ok(match self.is_file() {
            true => Box::new(sqlite::Selecting { file: sqlite::file_of(self)?, relation }),
            false => Box::new(postgres::Selecting { server: postgres::Server::of(self)?, relation }),
        })
    }

    fn destination(&self, target: Target) -> Result<Arc<dyn Destination>, Problem> {
        Ok(match self.is_file() {
            true => Arc::new(sqlite::Inserting { file: sqlite::file_of(self)?, target: Arc::new(target) }),
            false => Arc::new(postgres::Inserting { server: postgres::Server::of(self)?, target }),
        })
    }
}

impl Connector for SqlConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<SourceSettings>),
            sink_schema: Some(settings_schema::<SinkSettings>),
            address_settings: &["url", "table", "query"],
            has_history: true,
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let SourceSettings { sql: Selection { database, table, query, cursor, reading }, fields } =
            parse(settings)?;
        let relation = match (table, query) {
            (Some(table), None) => name("table", table).map(Relation::Table),
            (None, Some(query)) => name("query", query).map(Relation::Query),
            (None, None) => {
                Err(Problem::error("`sql` needs `table` or `query`").cure("For example, `table: readings`."))
            }
            (Some(_), Some(_)) => {
                Err(Problem::error("`sql` has both `table` and `query`").cure("Keep one.").at(["query"]))
            }
        };
        store::plan_source(
            (KEY, relation.and_then(|it| database.table(it))),
            (reading, cursor),
            &fields,
            context,
        )
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let Insertion { database, table } = parse::<SinkSettings>(settings)?.sql;
        let target = name("table", table).map(|table| Target { table, fields: context.fields.into() });
        store::plan_sink(KEY, target.and_then(|target| database.destination(target)))
    }
}
