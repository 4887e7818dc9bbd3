//! A table of readings in any of the databases, filled and read by the server's own client, or by Python's SQLite.

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Outcome, Service};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Sqlite,
    Postgres,
    Influx,
    Cassandra,
}

impl System {
    pub const ALL: [System; 4] = [System::Sqlite, System::Postgres, System::Influx, System::Cassandra];

    pub fn service(self) -> Option<&'static str> {
        [None, Some("postgresql"), Some("influxdb"), Some("cassandra")][self as usize]
    }
}

/// Milliseconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// The same, from RFC 3339.
pub fn moment(text: &Value) -> i64 {
    text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub id: &'static str,
    pub at: i64,
    pub value: Option<f64>,
    pub n: i64,
}

impl Reading {
    pub fn time(&self) -> String {
        let time = jiff::Timestamp::from_millisecond(self.at).unwrap();
        if self.at % 1000 == 0 { time.to_string() } else { format!("{time:.3}") }
    }

    pub fn json(&self) -> Value {
        json!({ "id": self.id, "value": self.value, "n": self.n, "timestamp": self.time() })
    }
}

/// `name` is that of a keyspace, an InfluxDB database, or a PostgreSQL schema.
pub struct Database<'a> {
    pub system: System,
    service: Option<&'a Service>,
    pub name: &'a str,
    folder: TempDir,
}

impl<'a> Database<'a> {
    pub fn shared(system: System, name: &'a str) -> Self {
        Database::on(system, system.service().map(Service::shared), name)
    }

    pub fn on(system: System, service: Option<&'a Service>, name: &'a str) -> Self {
        let database = Database { system, service, name, folder: TempDir::new().unwrap() };
        let replication = "WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}";
        database.run(&match system {
            System::Sqlite => "PRAGMA user_version = 1".into(),
            System::Postgres => format!("CREATE SCHEMA {name}"),
            System::Influx => format!("CREATE DATABASE {name}"),
            System::Cassandra => format!("CREATE KEYSPACE {name} {replication}"),
        });
        database
    }

    pub fn service(&self) -> &Service {
        self.service.unwrap()
    }

    pub fn file(&self) -> String {
        self.folder.path().join("readings.db").display().to_string()
    }

    #[track_caller]
    pub fn run(&self, statement: &str) -> Value {
        let Some(service) = self.service else {
            let script = "import json, sqlite3, sys\n\
                          with sqlite3.connect(sys.argv[1], timeout=60) as it: print(json.dumps(it.execute(open(sys.argv[2]).read()).fetchall()))";
            let file = self.folder.path().join("statement.sql");
            std::fs::write(&file, statement).unwrap();
            return Outcome::of(Command::new("python3").args(["-c", script, &self.file()]).arg(file))
                .succeeded()
                .json_lines()
                .remove(0);
        };
        service.run(statement)
    }

    /// As a statement names it.
    pub fn qualified(&self, table: &str) -> String {
        match self.system {
            System::Sqlite => table.into(),
            System::Influx => format!("{}..{table}", self.name),
            _ => format!("{}.{table}", self.name),
        }
    }

    pub fn address(&self) -> String {
        let port = self.service.map_or(0, |service| service.port);
        match self.system {
            System::Sqlite => format!("sqlite:{}", self.file()),
            System::Postgres => format!("postgres://postgres@127.0.0.1:{port}/postgres"),
            System::Influx => format!("http://127.0.0.1:{port}"),
            System::Cassandra => format!("127.0.0.1:{port}"),
        }
    }

    /// A connector with its settings, among which `more` goes.
    pub fn connector(&self, table: &str, more: &str) -> String {
        let (address, name) = (self.address(), self.name);
        match self.system {
            System::Sqlite | System::Postgres => {
                format!("sql: {{ url: '{address}', table: '{}', {more} }}", self.qualified(table))
            }
            System::Influx => {
                format!("influxdb: {{ url: '{address}', database: {name}, measurement: '{table}', {more} }}")
            }
            System::Cassandra => {
                format!("cassandra: {{ nodes: '{address}', keyspace: {name}, table: '{table}', {more} }}")
            }
        }
    }

    /// With the columns `id`, `timestamp`, `value` and `n`.
    pub fn create(&self, table: &str, readings: &[Reading]) {
        let columns = match self.system {
            System::Sqlite => "id TEXT, timestamp TEXT, value REAL, n INTEGER",
            System::Postgres => "id text, timestamp timestamptz, value float8, n bigint",
            System::Cassandra => {
                "id text, timestamp timestamp, value double, n bigint, PRIMARY KEY (id, timestamp)"
            }
            System::Influx => return self.add(table, readings),
        };
        self.run(&format!("CREATE TABLE {} ({columns})", self.qualified(table)));
        self.add(table, readings);
    }

    pub fn add(&self, table: &str, readings: &[Reading]) {
        let insert = format!("INSERT INTO {} (id, timestamp, value, n) VALUES", self.qualified(table));
        let values = |it: &Reading| format!("('{}', '{}', {}, {})", it.id, it.time(), json!(it.value), it.n);
        let line = |it: &Reading| {
            let value = it.value.map(|value| format!(",value={value}")).unwrap_or_default();
            format!("{table},id={} n={}i{value} {}000000\n", it.id, it.n, it.at)
        };
        for some in readings.chunks(if self.system == System::Cassandra { 200 } else { 1500 }) {
            match self.system {
                System::Influx => self.write(&some.iter().map(line).collect::<String>()),
                System::Cassandra => {
                    let inserts: String = some.iter().map(|it| format!("{insert} {};", values(it))).collect();
                    self.run(&format!("BEGIN UNLOGGED BATCH {inserts} APPLY BATCH"));
                }
                _ => {
                    _ = self
                        .run(&format!("{insert} {}", some.iter().map(values).collect::<Vec<_>>().join(", ")))
                }
            }
        }
    }

    /// InfluxDB's line protocol.
    pub fn write(&self, lines: &str) {
        self.service().ask(&format!("write {}", json!({ "database": self.name, "lines": lines })));
    }

    /// The column `n`, sorted.
    pub fn numbers(&self, table: &str) -> Vec<i64> {
        let rows = self.run(&format!("SELECT n FROM {}", self.qualified(table)));
        let last = |row: &Value| {
            row.as_array().unwrap().last().unwrap().to_string().trim_matches('"').parse().unwrap()
        };
        let mut numbers: Vec<i64> = rows.as_array().unwrap().iter().map(last).collect();
        numbers.sort_unstable();
        numbers
    }
}
