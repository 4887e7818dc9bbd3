//! Turns a file's name or a URL into the settings of a source.

use contextor_api::InspectionRequest;
use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use serde_json::{Map, Value, json};

pub type Settings = Map<String, Value>;

const DEFAULT_SECONDS: f64 = 5.0;

const FORMS: &str = "Name a file, `mqtt://HOST/TOPIC`, `kafka://HOST:PORT/TOPIC`, `postgres://HOST/DATABASE`, `sqlite:FILE`, \
                     `influxdb://HOST:PORT/DATABASE/MEASUREMENT` or `cassandra://HOST:PORT/KEYSPACE/TABLE`.";

#[derive(Clone)]
pub struct Target {
    /// The connector's key, such as `mqtt`.
    pub connector: &'static str,
    /// The source's settings, as the topology is to spell them.
    pub settings: Settings,
    pub seconds: f64,
    /// `${name}` in the settings is a variable, and not text.
    pub has_variables: bool,
    /// The user's choice of the key and the time, which are not the connector's settings.
    pub(crate) key: Option<Vec<String>>,
    pub(crate) time: Option<String>,
}

impl Target {
    pub fn parse(request: &InspectionRequest, max_seconds: f64) -> Result<Self, Problem> {
        let seconds = request.seconds.unwrap_or(DEFAULT_SECONDS);
        if !(seconds > 0.0 && seconds <= max_seconds) {
            return Err(Problem::error(format!("`seconds` must be more than 0, and at most {max_seconds}"))
                .cure("Try 10."));
        }
        let (connector, address) = address(&request.target, request.table.as_deref())?;
        let mut settings = Settings::from_iter([(connector.into(), address)]);
        for (key, value) in request.settings.clone() {
            match (settings.get_mut(&key), value) {
                (Some(Value::Object(own)), Value::Object(more)) => own.extend(more),
                (Some(_), _) => {
                    let problem = Problem::error(format!("`{key}` is given by the target"));
                    return Err(problem.cure(format!(
                        "Add to it with a map, as in `{key}={{ username: ada }}`, or name another target."
                    )));
                }
                (None, value) => _ = settings.insert(key, value),
            }
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let key = settings
            .shift_remove("key")
            .map(|key| key.as_array().map_or_else(|| vec![text(&key)], |all| all.iter().map(text).collect()));
        let time = settings.shift_remove("time").as_ref().map(text);
        if let Some(setting) = ["fields", "follow"].into_iter().find(|it| settings.contains_key(*it)) {
            return Err(Problem::error(format!("`{setting}` cannot be set for an inspection"))
                .cure("Add it to the topology that is written."));
        }
        Ok(Target { connector, settings, seconds, has_variables: false, key, time })
    }

    /// Returns the settings as the YAML of a source's definition.
    pub fn definition(&self) -> String {
        crate::yaml::flow(&self.settings.clone().into(), self.has_variables)
    }

    pub(crate) fn has_topics(&self) -> bool {
        ["mqtt", "kafka"].contains(&self.connector)
    }

    pub(crate) fn lacks_table(&self) -> bool {
        self.connector == "sql" && ["table", "query"].iter().all(|it| self.settings["sql"].get(it).is_none())
    }
}

fn address(target: &str, table: Option<&str>) -> Result<(&'static str, Value), Problem> {
    let (scheme, rest) = target.split_once("://").unwrap_or(("", target));
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let lacking = |what: &str| Problem::error(format!("the URL names no {what}")).cure(FORMS);
    let database_and_table = || {
        let (database, own) = path.split_once('/').unwrap_or((path, ""));
        Some((database, table.unwrap_or(own)))
            .filter(|it| !it.0.is_empty() && !it.1.is_empty())
            .ok_or_else(|| lacking("database and table"))
    };
    let sql = |url: &str| {
        ("sql", table.map_or_else(|| json!({ "url": url }), |table| json!({ "url": url, "table": table })))
    };
    let is_sqlite = table.is_some()
        || [".db", ".sqlite", ".sqlite3"].iter().any(|it| target.to_lowercase().ends_with(it));
    Ok(match scheme {
        _ if target == STANDARD => {
            return Err(Problem::error("the input is read several times, so it cannot be a pipe")
                .cure("Save it to a file."));
        }
        _ if let Some(file) = target.strip_prefix("sqlite:") => {
            sql(&format!("sqlite:{}", file.strip_prefix("//").unwrap_or(file)))
        }
        "" if is_sqlite => sql(&format!("sqlite:{target}")),
        "" => ("file", target.into()),
        "postgres" | "postgresql" => sql(target),
        "mqtt" | "mqtts" => (
            "mqtt",
            json!({ "url": format!("{scheme}://{host}"), "topic": if path.is_empty() { "#" } else { path } }),
        ),
        "kafka" if path.is_empty() => return Err(lacking("topic")),
        "kafka" => ("kafka", json!({ "brokers": host, "topic": path.split(',').collect::<Vec<_>>() })),
        "influxdb" | "influxdbs" => {
            let ((database, measurement), url) =
                (database_and_table()?, format!("{}://{host}", scheme.replace("influxdb", "http")));
            ("influxdb", json!({ "url": url, "database": database, "measurement": measurement }))
        }
        "cassandra" => {
            let (keyspace, table) = database_and_table()?;
            ("cassandra", json!({ "nodes": host, "keyspace": keyspace, "table": table }))
        }
        _ => return Err(Problem::error(format!("`{scheme}://` cannot be inspected")).cure(FORMS)),
    })
}
