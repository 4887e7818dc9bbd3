//! Reads the input under some settings.

use std::sync::Arc;
use std::time::Duration;

use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::{Connector, Source, SourceContext};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, find_field};
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};

use crate::sample::{Limits, Sample, take_sample};
use crate::target::Settings;

const MAX_ROWS: usize = 1_000_000;

/// A file is read for this long, however short the wait for a network is.
const MIN_FILE_WAIT: Duration = Duration::from_secs(30);

pub type Outcome<T> = Result<T, Vec<Problem>>;

/// The rows that some settings give.
pub struct Reading {
    pub fields: Vec<Field>,
    pub sample: Sample,
    /// See [`contextor_model::connector::SourceInfo::detected`].
    pub detected: Json,
    pub description: Vec<String>,
    pub warnings: Vec<Problem>,
}

impl Reading {
    pub fn field(&self, name: &str) -> Outcome<usize> {
        let names = || self.fields.iter().map(|field| field.name.as_str());
        let unknown =
            || Problem::error(format!("there is no field `{name}`")).suggest(name, names(), "Name another.");
        find_field(&self.fields, name).ok_or_else(|| vec![unknown()])
    }

    pub fn values(&self, field: usize) -> impl Iterator<Item = Option<Value<'_>>> {
        self.sample.batches.iter().flat_map(move |rows| {
            let values = Values::of(rows.column(field));
            (0..rows.num_rows()).map(move |row| values.get(row))
        })
    }

    pub fn numbers(&self, field: usize) -> impl Iterator<Item = Option<f64>> {
        self.values(field).map(|value| match value? {
            Value::Int(whole) => Some(whole as f64),
            Value::Float(number) => Some(number),
            _ => None,
        })
    }

    pub fn texts(&self, field: usize) -> impl Iterator<Item = Option<&str>> {
        self.values(field).map(|value| if let Value::Text(text) = value? { Some(text) } else { None })
    }

    pub fn times(&self, field: usize) -> impl Iterator<Item = Option<i64>> {
        self.values(field).map(|value| if let Value::Time(time) = value? { Some(time) } else { None })
    }
}

/// An input that can be read again and again.
pub trait Rereadable {
    /// `settings` come on top of the target's own. Without `fields`, those are inferred.
    fn read(&self, settings: &Settings) -> Outcome<Reading>;
}

pub struct Reader {
    pub connector: Arc<dyn Connector>,
    pub settings: Settings,
    pub wait: Duration,
    pub runtime: Handle,
}

pub fn failed(reason: impl std::fmt::Display) -> Vec<Problem> {
    vec![Problem::error(reason.to_string())]
}

fn is_postgres(sql: &Json) -> bool {
    sql["url"].as_str().is_some_and(|url| url.contains("://"))
}

impl Reader {
    fn plan(&self, more: &Settings) -> Outcome<Arc<dyn Source>> {
        let mut settings = self.settings.clone();
        settings.extend(more.clone());
        if settings.contains_key("fields") {
            settings.shift_remove("types");
        }
        self.connector.plan_source(settings.into(), SourceContext::unnamed(None))
    }

    /// Asks a database for its columns.
    fn columns(&self, settings: &Settings) -> Outcome<Json> {
        let typed = |fields: &[Field]| {
            fields.iter().map(|it| (it.name.clone(), json!({ "type": it.kind }))).collect()
        };
        // A database in a file shows its columns at planning.
        match self.plan(settings) {
            Ok(source) => return Ok(typed(&source.info().fields)),
            Err(problems) if self.settings.get("sql").is_some_and(|sql| !is_postgres(sql)) => {
                return Err(problems);
            }
            Err(_) => {}
        }
        let mut settings = settings.clone();
        settings.insert("fields".into(), json!({ "any": "text" }));
        let source = self.plan(&settings)?;
        let asked = self.runtime.block_on(async { timeout(self.wait, source.store()?.columns()).await.ok() });
        match asked.transpose().map_err(failed)?.flatten() {
            Some(columns) => Ok(typed(&columns)),
            // Reading tells why.
            None => Err(self.read(&settings).err().unwrap_or_else(|| failed("the database does not answer"))),
        }
    }

    /// Returns the name of an SQL database's table, if there is only one.
    pub fn only_table(&self) -> Outcome<String> {
        let mut sql = self.settings["sql"].clone();
        sql["query"] = json!(match is_postgres(&sql) {
            true =>
                "SELECT table_name::text AS name FROM information_schema.tables WHERE table_schema = current_schema()",
            false =>
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'",
        });
        let listing = self.read(&Settings::from_iter([
            ("sql".into(), sql),
            ("fields".into(), json!({ "name": "text" })),
        ]))?;
        let mut tables: Vec<&str> =
            listing.texts(0).flatten().filter(|name| !name.starts_with("contextor_")).collect();
        tables.sort_unstable();
        match tables[..] {
            [only] => Ok(only.into()),
            _ => Err(vec![
                Problem::error(format!("the database's tables are {}", quoted_list(tables)))
                    .cure("Name one as the `table`."),
            ]),
        }
    }
}

impl Rereadable for Reader {
    fn read(&self, settings: &Settings) -> Outcome<Reading> {
        let (mut settings, is_file) = (settings.clone(), self.settings.contains_key("file"));
        let mut detected = Json::Null;
        if !is_file && !settings.contains_key("fields") {
            detected = json!({ "fields": self.columns(&settings)? });
            settings.insert("fields".into(), detected["fields"].clone());
        }
        let source = self.plan(&settings)?;
        let info = source.info();
        let deadline =
            Instant::now() + if info.addresses.is_empty() { self.wait.max(MIN_FILE_WAIT) } else { self.wait };
        let sample = self
            .runtime
            .block_on(take_sample(&source, Limits { rows: MAX_ROWS, rejects: MAX_ROWS, deadline }));
        if let Some(failure) = &sample.failure {
            return Err(failed(failure));
        }
        let (fields, description) = (info.fields.clone(), info.description.clone());
        Ok(Reading {
            fields,
            sample,
            detected: info.detected.clone().unwrap_or(detected),
            description,
            warnings: source.warnings(),
        })
    }
}
