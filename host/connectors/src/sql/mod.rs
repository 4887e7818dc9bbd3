//! The `sql` source and sink, for SQLite and PostgreSQL.

mod postgres;
mod sqlite;

use std::sync::Arc;

use contextor_formats::field::FieldSettings;
use contextor_formats::settings::{name, parse};
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::net::AccessSettings;
use crate::store::{self, ReadSettings, SinkTable, SourceTable};

const KEY: &str = "sql";

/// The table of commit markers. For each exactly-once sink, it holds the last checkpoint whose rows are stored.
const MARKER_TABLE: &str = "contextor_checkpoints";

pub struct SqlConnector;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// A table or a query in SQLite or PostgreSQL.
    sql: SelectSettings,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
struct DatabaseSettings {
    /// `sqlite:readings.db` for a file, or such as `postgres://localhost:5432/database`.
    #[schemars(extend(
        "x-file-scheme" = "sqlite",
        "x-file-parameters" = { "sslrootcert": ["system"], "sslcert": [], "sslkey": [] }
    ))]
    url: String,
    #[serde(flatten)]
    access: AccessSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SelectSettings {
    #[serde(flatten)]
    database: DatabaseSettings,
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
    sql: InsertSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct InsertSettings {
    #[serde(flatten)]
    database: DatabaseSettings,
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

    /// Returns what follows FROM. The line break ends a comment that the query may end with.
    fn clause(&self, quote: impl Fn(&str) -> String) -> String {
        match self {
            Relation::Table(table) => format!("{} AS t", quote(table)),
            Relation::Query(query) => format!("(\n{}\n) AS t", query.trim().trim_end_matches(';')),
        }
    }
}

/// The table that a sink writes to, and the fields of its rows.
struct TargetTable {
    table: String,
    fields: Vec<Field>,
}

impl DatabaseSettings {
    fn is_file(&self) -> bool {
        !self.url.contains("://")
    }

    fn table(&self, relation: Relation) -> Result<Box<dyn SourceTable>, Problem> {
        Ok(match self.is_file() {
            true => Box::new(sqlite::SqliteSourceTable { file: sqlite::file_of(self)?, relation }),
            false => Box::new(postgres::PostgresSourceTable {
                server: postgres::PostgresServer::of(self)?,
                relation,
            }),
        })
    }

    fn destination(&self, target: TargetTable) -> Result<Arc<dyn SinkTable>, Problem> {
        Ok(match self.is_file() {
            true => {
                Arc::new(sqlite::SqliteSinkTable { file: sqlite::file_of(self)?, target: Arc::new(target) })
            }
            false => {
                Arc::new(postgres::PostgresSinkTable { server: postgres::PostgresServer::of(self)?, target })
            }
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
        let SourceSettings { sql: SelectSettings { database, table, query, cursor, reading }, fields } =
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
        let InsertSettings { database, table } = parse::<SinkSettings>(settings)?.sql;
        let target = name("table", table).map(|table| TargetTable { table, fields: context.fields.into() });
        store::plan_sink(KEY, target.and_then(|target| database.destination(target)))
    }
}
