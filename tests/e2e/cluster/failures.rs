//! The rule of the cluster: what it commits is what one process would write, whatever befalls hosts and brokers.
//! With `CRASHES` there is a round for every ten, on three brokers.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;

use serde_json::Value;

use super::{at_work, host};
use crate::harness::{Folder, Live, Service, wait_until};
use crate::kafka::Topic;

/// A step spans ten minutes of the rows' time, and its rows are out before the next begins. So none is late.
const ROWS_PER_STEP: u64 = 2400;
const SITES: u64 = 5;

const ROWS: &str = "fields: { id: text, site: text, n: int, value: float, at: time }, key: id, time: at";
const NODES: &str = "
nodes:
  drift: { from: rows, use: ewma, with: { field: value, lambda: 0.3, target: 6, sigma: 1 } }
  sites:
    from: drift
    key: site
    window: { size: 3m, slide: 1m, lateness: 11m, idle: 1d }
    use: aggregate
    with: { field: ewma, functions: [count, mean, max] }
";

fn reading(n: u64, milliseconds: u64) -> String {
    let (id, site, at) = (n % 37, n % 37 % SITES, 1_700_000_000_000 + milliseconds);
    format!(r#"{{"id":"k{id}","site":"s{site}","n":{n},"value":{}.1,"at":{at}}}"#, n * 7919 % 13)
}

struct Trial<'a> {
    kafka: &'a Service,
    topics: &'a [Topic<'a>; 3],
    folder: Folder,
    hosts: VecDeque<Live>,
    sent: Vec<String>,
}

impl Trial<'_> {
    fn add_host(&mut self) {
        self.hosts.push_back(at_work(host(&self.folder, self.kafka, &[]), "drift"));
    }

    fn next_numbers(&self, count: u64) -> Range<u64> {
        self.sent.len() as u64..self.sent.len() as u64 + count
    }

    fn publish(topic: &Topic, rows: &[String]) {
        let keyed: String =
            rows.iter().map(|row| format!("{}|{row}\n", row.split('"').nth(3).unwrap())).collect();
        topic.publish(&["-K|", "-E", "-Xenable.idempotence=true"], &keyed);
    }

    /// Rows arrive before, while and after it happens.
    fn step<T>(&mut self, disturb: impl FnOnce(&mut Self) -> T) -> T {
        let rows: Vec<_> = self.next_numbers(ROWS_PER_STEP).map(|n| reading(n, n * 250)).collect();
        let ([input, drift, _], (early, late)) = (self.topics, rows.split_at(rows.len() / 3));
        Trial::publish(input, early);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| late.chunks(200).for_each(|some| Trial::publish(input, some)));
            disturb(self)
        });
        self.sent.extend(rows);
        wait_until("the step's rows are out", || {
            assert!(self.hosts.iter_mut().all(|host| !host.has_ended()), "{:?}", self.last_words());
            drift.rows().len() >= self.sent.len()
        });
        outcome
    }

    fn last_words(&mut self) -> Vec<String> {
        self.hosts.drain(..).map(|host| host.kill().stderr).collect()
    }

    fn round(&mut self, number: u64) {
        self.step(Trial::add_host);
        self.step(|it| it.hosts.pop_front().unwrap().stop().succeeded().said("hands over"));
        self.add_host();
        self.step(|it| it.hosts.pop_back().unwrap().kill());
        self.add_host();

        self.step(|it| it.hosts[2].signal("STOP"));
        self.step(|it| it.hosts[2].signal("CONT"));
        self.hosts[2].await_said("has lost partition");

        let (how, has_others) = (["kill", "stop"][number as usize % 2], self.kafka.address.contains(','));
        if has_others {
            self.step(|it| it.kafka.order(&format!("{how} {}", number % 3 + 1)));
            self.step(|it| it.kafka.order(&format!("start {}", number % 3 + 1)));
        } else {
            self.step(|it| {
                it.kafka.order(how);
                it.kafka.start_again();
            });
        }
        self.hosts.pop_front().unwrap().stop().succeeded();
    }
}

#[track_caller]
fn assert_alike(mut found: Vec<Value>, mut expected: Vec<Value>) {
    let identity =
        |row: &Value| (row["n"].as_u64(), row["site"].to_string(), row["window_start"].to_string());
    [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort_by_key(identity));
    assert_eq!(found.len(), expected.len());
    for (row, other) in found.iter().zip(&expected) {
        let is_alike = |(name, value): (&String, &Value)| match value.as_f64().zip(row[name].as_f64()) {
            Some((one, other)) => (one - other).abs() <= 1e-9,
            None => *value == row[name],
        };
        assert!(other.as_object().unwrap().iter().all(is_alike), "{row} in place of {other}");
    }
}

#[test]
fn the_committed_output_is_that_of_one_process() {
    let rounds = std::env::var("CRASHES").ok().map(|count| count.parse::<u64>().unwrap().div_ceil(10));
    let kafka = Service::start(if rounds.is_some() { "kafka-trio" } else { "kafka" }, &[]);
    let topics = ["in", "drift", "sites"].map(|name| Topic::on(&kafka, name, 4, &[]));
    let [input, drift, sites] = topics.each_ref().map(Topic::address);
    let folder = Folder::with_topology(&format!(
        "sources:\n  rows: {{ kafka: {{ {input} }}, {ROWS} }}{NODES}sinks:
  drift-out: {{ from: drift, kafka: {{ {drift}, key: id }} }}
  sites-out: {{ from: sites, kafka: {{ {sites}, key: site }} }}"
    ));
    let mut trial =
        Trial { kafka: &kafka, topics: &topics, folder, hosts: VecDeque::new(), sent: Vec::new() };
    trial.add_host();
    trial.add_host();
    (0..rounds.unwrap_or(1)).for_each(|number| trial.round(number));

    // A row for each site from years later closes all windows but its own, which one process closes at the end.
    let last: Vec<_> = trial.next_numbers(37).map(|n| reading(n, 50_000_000_000)).collect();
    Trial::publish(&topics[0], &last);
    let alone = Folder::with_topology(&format!(
        "sources:\n  rows: {{ file: in.jsonl, {ROWS} }}{}sinks:
  drift-out: {{ from: drift, file: drift.jsonl }}
  sites-out: {{ from: sites, file: sites.jsonl }}",
        NODES.replace(", idle: 1d", "")
    ));
    alone.write("in.jsonl", [trial.sent.clone(), last].concat().join("\n")).run(&["--strict"]).succeeded();
    let (drifts, mut windows) = (alone.json_lines("drift.jsonl"), alone.json_lines("sites.jsonl"));
    windows.retain(|row| row["window_start"].as_str().unwrap() < "2025");
    assert!(windows.len() as u64 > 50 * SITES);

    wait_until("all is out", || {
        topics[1].rows().len() >= drifts.len() && topics[2].rows().len() >= windows.len()
    });
    trial.hosts.drain(..).for_each(|host| _ = host.stop().succeeded());
    assert_alike(topics[1].rows(), drifts);
    assert_alike(topics[2].rows(), windows);
}
