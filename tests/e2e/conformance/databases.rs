use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Destination, conforms, switch, too_long, trust};
use crate::harness::{Live, Outcome, Service};

const TABLE: &str = "(id text, n bigint, note text CHECK (length(note) < 100))";

fn last_column(rows: &Value) -> Vec<i64> {
    let last =
        |row: &Value| row.as_array().unwrap().last().unwrap().to_string().trim_matches('"').parse().unwrap();
    rows.as_array().unwrap().iter().map(last).collect()
}

/// Out of reach while another program holds its lock.
struct Sqlite(Option<Live>);

fn python(folder: &Path, lines: &str) -> Command {
    let mut command = Command::new("python3");
    let script =
        format!("import sqlite3\nit = sqlite3.connect('out.db', timeout=60, isolation_level=None)\n{lines}");
    command.current_dir(folder).args(["-u", "-c", &script]);
    command
}

impl Destination for Sqlite {
    fn sink(&self, folder: &Path) -> String {
        Outcome::of(&mut python(folder, &format!("it.execute('CREATE TABLE rows {TABLE}')"))).succeeded();
        "sql: { url: 'sqlite:out.db', table: rows }".into()
    }

    fn numbers(&mut self, folder: &Path) -> Vec<i64> {
        let mut select = python(folder, "print([list(row) for row in it.execute('SELECT n FROM rows')])");
        last_column(&Outcome::of(&mut select).succeeded().json_lines()[0])
    }

    fn set_reachable(&mut self, folder: &Path, is_reachable: bool) -> bool {
        let lock = "it.execute('BEGIN EXCLUSIVE')\nprint('locked')\ninput()";
        self.0 = (!is_reachable).then(|| Live::start(python(folder, lock)));
        self.0.iter_mut().for_each(|holder| assert_eq!(holder.line(), "locked"));
        true
    }

    fn set_permitted(&mut self, _: bool) -> bool {
        false
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        too_long()
    }
}

#[test]
fn sqlite() {
    conforms(Sqlite(None));
}

struct Postgres(Service);

impl Destination for Postgres {
    fn sink(&self, folder: &Path) -> String {
        let url = format!("postgres://writer:pw@{}/postgres", self.0.address);
        format!("sql: {{ url: '{url}', table: rows, {} }}", trust(&self.0, folder))
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        last_column(&self.0.run("SELECT n FROM rows"))
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        switch(&self.0, is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        self.0.run(if is_permitted {
            "GRANT INSERT ON rows TO writer"
        } else {
            "REVOKE INSERT ON rows FROM writer"
        });
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        too_long()
    }
}

#[test]
fn postgresql() {
    let postgres = Postgres(Service::start("postgresql", &[]));
    postgres.0.run(&format!("CREATE TABLE rows {TABLE}"));
    postgres.0.run("CREATE ROLE writer LOGIN PASSWORD 'pw'");
    postgres.0.run("GRANT SELECT, INSERT ON rows TO writer");
    conforms(postgres);
}

/// The rows have no time, and the same tags, so each needs a point of its own.
struct Influx(Service);

impl Influx {
    fn run(&self, statement: &str) -> Value {
        self.0.ask(&format!("secure run {}", json!(statement)))["rows"].take()
    }
}

impl Destination for Influx {
    fn sink(&self, folder: &Path) -> String {
        let (url, tls) = (format!("https://127.0.0.1:{}", self.0.secure_port), trust(&self.0, folder));
        format!(
            "influxdb: {{ url: '{url}', database: plant, measurement: SIDE, username: writer, password: pw, {tls} }}"
        )
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        last_column(&self.run("SELECT n FROM plant..inline, plant..named"))
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        switch(&self.0, is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        self.run(&format!("SET PASSWORD FOR writer = '{}'", if is_permitted { "pw" } else { "other" }));
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        Some((json!("a\nb"), "no tag has a line break".into()))
    }
}

#[test]
fn influxdb() {
    let influx = Influx(Service::start("influxdb", &[]));
    for statement in
        ["CREATE DATABASE plant", "CREATE USER writer WITH PASSWORD 'pw'", "GRANT WRITE ON plant TO writer"]
    {
        influx.run(statement);
    }
    conforms(influx);
}

struct Cassandra(Service);

impl Destination for Cassandra {
    fn sink(&self, _: &Path) -> String {
        format!(
            "cassandra: {{ nodes: '{}', keyspace: plant, table: rows, username: writer, password: pw }}",
            self.0.address
        )
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        last_column(&self.0.run("SELECT n FROM plant.rows"))
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        switch(&self.0, is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        self.0.run(if is_permitted {
            "GRANT MODIFY ON plant.rows TO writer"
        } else {
            "REVOKE MODIFY ON plant.rows FROM writer"
        });
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        Some((Value::Null, "no primary key is null".into()))
    }
}

#[test]
fn cassandra() {
    let rights = [
        "authenticator: PasswordAuthenticator",
        "authorizer: CassandraAuthorizer",
        "permissions_validity: 0ms",
    ];
    let mut cassandra = Cassandra(Service::start("cassandra", &rights));
    for statement in [
        "CREATE KEYSPACE plant WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
        "CREATE TABLE plant.rows (id text, n bigint, note text, PRIMARY KEY (id, n))",
        "CREATE ROLE writer WITH LOGIN = true AND PASSWORD = 'pw'",
    ] {
        cassandra.0.run(statement);
    }
    cassandra.set_permitted(true);
    conforms(cassandra);
}
