//! Kafka, with kcat at the other end.

mod empty_broker_list;
mod exactly_once;
mod settings;
mod sink;
mod source;

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{Folder, Live, Outcome, Service};

const STATE: &[&str] = &["--state", "state"];

/// A broker on whose secure port a client has only the rights that `allow` gives it.
pub fn broker_with_rights() -> Service {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    Service::start("kafka", &[authorizer, "super.users=User:ANONYMOUS"])
}

pub struct Topic<'a> {
    kafka: &'a Service,
    name: &'a str,
}

impl<'a> Topic<'a> {
    /// On the shared broker.
    pub fn new(name: &'a str, partitions: u32) -> Self {
        Topic::on(Service::shared("kafka"), name, partitions, &[])
    }

    pub fn on(kafka: &'a Service, name: &'a str, partitions: u32, configs: &[&str]) -> Self {
        kafka.create_topic(name, partitions, configs);
        Topic::existing(kafka, name)
    }

    pub fn existing(kafka: &'a Service, name: &'a str) -> Self {
        Topic { kafka, name }
    }

    /// What a source or a sink needs inside `kafka: { }`.
    pub fn address(&self) -> String {
        format!("brokers: '{}', topic: '{}'", self.kafka.address, self.name)
    }

    /// Like [`Self::address`], with the secure port and its credentials.
    pub fn secure_address(&self) -> String {
        let Service { secure_port, username, password, ca, .. } = self.kafka;
        let access =
            format!("username: {username}, password: {}, tls: {{ ca: '{ca}' }}", Value::from(&**password));
        format!("brokers: '127.0.0.1:{secure_port}', topic: '{}', {access}", self.name)
    }

    fn kcat(&self, options: &[&str]) -> Command {
        let mut command = Command::new("kcat");
        command.args(["-b", &self.kafka.address, "-t", self.name]).args(options);
        command
    }

    /// A message for each line.
    pub fn publish(&self, options: &[&str], lines: &str) {
        feed(self.kcat(&["-P"]).args(options), lines);
    }

    /// `{"n": 1}` and so on, each with its number as its key.
    fn publish_numbers(&self, numbers: Range<i64>) {
        self.publish(&["-K|"], &numbers.map(|n| format!("{n}|{{\"n\":{n}}}\n")).collect::<String>());
    }

    /// What is committed, in kcat's notation.
    fn read(&self, format: &str) -> Vec<String> {
        self.read_with(&[], format)
    }

    fn read_with(&self, options: &[&str], format: &str) -> Vec<String> {
        let mut kcat = self.kcat(&["-C", "-e", "-q", "-X", "fetch.wait.max.ms=10"]);
        kcat.args(options).args(["-f", &format!("{format}\n")]);
        Outcome::of(&mut kcat).succeeded().stdout.lines().map(String::from).collect()
    }

    /// Committed or not, because readers learn of a commit a moment after its writer does.
    pub fn message_count(&self) -> usize {
        self.read_with(&["-X", "isolation.level=read_uncommitted"], "%o").len()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.read("%s").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn numbers(&self) -> Vec<i64> {
        self.rows().iter().map(number).collect()
    }

    /// From this topic to standard output.
    fn printer(&self, inside: &str, beside: &str) -> Folder {
        Folder::with_topology(&format!(
            "sources:\n  in: {{ kafka: {{ {}, {inside} }}, fields: {{ n: int }}, {beside} }}\n\
             sinks:\n  out: {{ from: in, file: '-', format: json }}\n",
            self.address()
        ))
    }
}

fn feed(command: &mut Command, lines: &str) {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

fn number(row: &Value) -> i64 {
    row["n"].as_i64().unwrap()
}

fn sorted(numbers: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut numbers: Vec<_> = numbers.into_iter().collect();
    numbers.sort();
    numbers
}

#[track_caller]
fn expect_rows(run: &mut Live, numbers: Range<i64>) {
    assert_eq!(sorted(numbers.clone().map(|_| number(&run.row()))), sorted(numbers));
}

#[track_caller]
fn stop_with_no_more_rows(run: Live) {
    let outcome = run.stop();
    assert_eq!(outcome.stdout, "", "{}", outcome.stderr);
}
