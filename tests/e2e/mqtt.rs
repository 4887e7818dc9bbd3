//! The MQTT source and sink, against Mosquitto and its own clients. Tests that share a broker keep to topics
//! of their own.

mod access;
mod gaps;
mod outages;
mod redelivery;
mod scripted;
mod sessions;
mod settings;
mod sink;
mod source;

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

use crate::harness::{Folder, Live, Outcome, Service};

const VERSIONS: [&str; 2] = ["5", "3.1.1"];
const NO_STATE: &[&str] = &["--no-state"];

fn shared() -> &'static Service {
    Service::shared("mosquitto")
}

/// Prints the `n` of each message. `settings` go inside `mqtt`.
fn reader(broker: &Service, settings: &str) -> Folder {
    Folder::with_topology(&reading(broker.port, settings))
}

fn reading(port: u16, settings: &str) -> String {
    format!(
        "sources:
  readings:
    mqtt: {{ url: 'mqtt://127.0.0.1:{port}', {settings} }}
    fields: {{ n: int }}
sinks:
  out: {{ from: readings, file: '-', format: json }}"
    )
}

/// Publishes the rows of `input`, and prints those that are refused.
fn writer(broker: &Service, input: &str, settings: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources:
  rows: {{ file: '{input}', format: json, fields: {{ id: text, n: int, note: text }} }}
sinks:
  out:
    from: rows
    mqtt: {{ url: 'mqtt://127.0.0.1:{}', {settings} }}
    format: {{ template: '{{n}}{{note}}' }}
  refused: {{ from: out.errors, file: '-', format: json }}",
        broker.port
    ))
}

fn subscribed(folder: &Folder, options: &[&str]) -> Live {
    let mut run = folder.start(options);
    run.await_said("is subscribed");
    run
}

/// `options` are split at spaces.
fn client(program: &str, port: u16, options: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", &port.to_string()]).args(options.split_whitespace());
    command
}

/// With `-l` each line of `input` is a message, and with `-s` all of it is.
#[track_caller]
fn mosquitto_pub(port: u16, options: &str, input: &str) {
    let mut child = client("mosquitto_pub", port, options).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

#[track_caller]
fn publish(broker: &Service, topic: &str, n: i64) {
    mosquitto_pub(broker.port, &format!("-t {topic} -q 1 -s"), &numbered(n..n + 1));
}

fn numbered(numbers: Range<i64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

#[track_caller]
fn next_numbers(run: &mut Live, count: usize) -> Vec<i64> {
    (0..count).map(|_| run.row()["n"].as_i64().unwrap()).collect()
}

/// Repeats are allowed, but each number must first come in its turn.
#[track_caller]
fn assert_none_missing(numbers: impl IntoIterator<Item = i64>, expected: Range<i64>) {
    let mut seen = BTreeSet::new();
    let firsts = numbers.into_iter().filter(|n| seen.insert(*n));
    let mut due = expected.start;
    for n in firsts.take(expected.clone().count()) {
        assert_eq!(n, due);
        due += 1;
    }
    assert_eq!(due, expected.end);
}

/// A session of `mosquitto_sub`, in which the broker keeps messages until they are asked for.
struct Inbox {
    port: u16,
    options: String,
}

impl Inbox {
    fn new(broker: &Service, filter: &str) -> Self {
        let inbox =
            Inbox { port: broker.port, options: format!("-c -i inbox-{filter} -q 1 -t {filter} -W 100") };
        inbox.ask("-E");
        inbox
    }

    /// Each as its topic, a space and its payload.
    #[track_caller]
    fn take(&self, count: usize) -> Vec<String> {
        self.ask(&format!("-v -C {count}")).lines().map(String::from).collect()
    }

    /// The payloads, as numbers, up to the first that is `last`.
    fn numbers_until(&self, last: i64) -> Vec<i64> {
        let mut live = Live::start(client("mosquitto_sub", self.port, &self.options));
        let numbers = std::iter::repeat_with(|| live.line().parse().unwrap());
        numbers.take_while(|n| *n != last).chain([last]).collect()
    }

    #[track_caller]
    fn ask(&self, options: &str) -> String {
        Outcome::of(&mut client("mosquitto_sub", self.port, &format!("{} {options}", self.options)))
            .succeeded()
            .stdout
    }
}

fn log_of(broker: &Service) -> String {
    std::fs::read_to_string(broker.folder.join("service.log")).unwrap()
}

/// The broker's own figure of that name. It needs `sys_interval 1` to be fresh.
fn statistic(broker: &Service, name: &str) -> u64 {
    let mut command = client("mosquitto_sub", broker.port, &format!("-C 1 -W 100 -t $SYS/broker/{name}"));
    Outcome::of(&mut command).succeeded().stdout.trim().parse().unwrap()
}
