//! The rule of durability, against `kill -9` at seeded random moments and against brokers that restart.
//! `CRASHES` sets how many there are.

mod redelivery;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::OpenOptions;
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Folder, Live, Outcome, Service, post, reserve_port, wait_until};

const ROWS_PER_ROUND: u64 = 300;
const KEYS: u64 = 7;

fn crashes() -> u64 {
    std::env::var("CRASHES").map_or(6, |count| count.parse().unwrap())
}

/// Twice in the tests, and more often in a soak.
fn restarts_broker(round: u64) -> bool {
    round % 20 == 2 || round % 20 == 4
}

fn numbers_of(round: u64) -> Range<u64> {
    round * ROWS_PER_ROUND..(round + 1) * ROWS_PER_ROUND
}

fn reading(number: u64) -> String {
    let (id, second) = (number % KEYS, 1_700_000_000 + number);
    format!(r#"{{"id":"k{id}","number":{number},"value":{}.25,"at":{second}}}"#, number * 7919 % 13)
}

fn start(folder: &Folder, round: u64) -> Live {
    let tasks = (1 + round % 3).to_string();
    folder.start(&["--plugins=extra", "--state=state", "--checkpoint-every=30ms", "--parallelism", &tasks])
}

#[track_caller]
fn kill_at_random(run: Live, round: u64) {
    let draw = (round + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    thread::sleep(Duration::from_micros(draw % 400_000));
    let outcome = run.kill();
    assert_eq!(outcome.code, None, "it ended by itself in round {round}:\n{}", outcome.stderr);
}

/// Gives a client its lines over a third of a second, so that a crash finds some under way.
fn publish(client: &mut Command, lines: impl Iterator<Item = String>) {
    let mut client = client.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = client.stdin.take().unwrap();
    for line in lines {
        input.write_all(format!("{line}\n").as_bytes()).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    drop(input);
    assert!(client.wait().unwrap().success());
}

fn whole_lines(text: &str) -> Vec<Value> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn no_message_of_mqtt_rabbitmq_or_http_goes_missing() {
    let (mosquitto, rabbitmq) = (Service::start("mosquitto", &[]), Service::start("rabbitmq", &[]));
    let (http, _holder) = reserve_port();
    let folder = Folder::with_topology(&format!(
        "
sources:
  mqtt: {{ mqtt: {{ url: 'mqtt://127.0.0.1:{}', topic: in }}, fields: &fields {{ id: text, number: int }}, key: id }}
  amqp: {{ amqp: {{ url: 'amqp://127.0.0.1:{}', queue: in }}, fields: *fields, key: id }}
  http: {{ http: {{ listen: {http} }}, fields: *fields, key: id }}
nodes:
  a: &held {{ from: mqtt, window: {{ size: 200ms }}, use: trace, with: {{ field: number, mergeable: true }} }}
  b: {{ <<: *held, from: amqp, with: {{ field: number, mergeable: false }} }}
  c: {{ <<: *held, from: http }}
sinks: {{ x: {{ from: a, file: mqtt.jsonl }}, y: {{ from: b, file: amqp.jsonl }}, z: {{ from: c, file: http.jsonl }} }}
",
        mosquitto.port, rabbitmq.port
    ));
    let mut first = start(folder.install(&["trace"]), 0);
    (0..3).for_each(|_| _ = first.await_said_any(&["`mqtt` is ", "`amqp` is ", "`http` is "]));
    first.kill();

    let total = numbers_of(crashes()).start;
    let posting = thread::spawn(move || {
        for first in (0..total).step_by(10) {
            let body: Vec<String> = (first..first + 10).map(reading).collect();
            wait_until("a post is accepted", || post(http, &body.join("\n")) == Some(202));
        }
    });
    let (mqtt_port, amqp_url) = (mosquitto.port.to_string(), format!("amqp://127.0.0.1:{}", rabbitmq.port));
    for round in 0..crashes() {
        let run = start(&folder, round);
        let lines = || numbers_of(round).map(reading);
        let mut to_mqtt = Command::new("mosquitto_pub");
        to_mqtt.args(["-h", "127.0.0.1", "-p", &mqtt_port, "-q", "1", "-t", "in", "-l"]);
        let mut to_amqp = Command::new("amqp-publish");
        to_amqp.args(["--url", &amqp_url, "--persistent", "--routing-key", "in", "--line-buffered"]);
        thread::scope(|scope| {
            let publishing = [
                scope.spawn(|| publish(&mut to_mqtt, lines())),
                scope.spawn(|| publish(&mut to_amqp, lines())),
            ];
            if restarts_broker(round) {
                publishing.into_iter().for_each(|publisher| publisher.join().unwrap());
                [&mosquitto, &rabbitmq][(round / 2 % 2) as usize].restart();
            }
            kill_at_random(run, round);
        });
    }

    let last = start(&folder, 0);
    posting.join().unwrap();
    for source in ["mqtt", "amqp", "http"] {
        wait_until(&format!("every message of `{source}` is in a window"), || {
            let windows = whole_lines(&folder.read(&format!("{source}.jsonl")));
            let held =
                |window: &Value| serde_json::from_str::<Vec<u64>>(window["held"].as_str().unwrap()).unwrap();
            windows.iter().flat_map(held).collect::<BTreeSet<u64>>().into_iter().eq(0..total)
        });
    }
    last.stop().succeeded();
}

/// From Kafka and from a file, each into Kafka and into a file.
fn exactly_once(kafka: &Service, output: &str, input: &Folder) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
delivery: exactly-once
vars: {{ brokers: '127.0.0.1:{}' }}
sources:
  topic:
    kafka: {{ brokers: '${{brokers}}', topic: in }}
    parallelism: 2
    <<: &rows {{ fields: {{ id: text, number: int, value: float, at: time }}, key: id, time: at }}
  file: {{ <<: *rows, file: '{}', follow: true }}
nodes:
  a-drift: &drift {{ from: topic, use: ewma, with: {{ field: value, lambda: 0.3, target: 6, sigma: 1 }} }}
  b-drift: {{ <<: *drift, from: file }}
  a: &sums {{ from: a-drift, window: {{ size: 1m, slide: 20s, idle: 1d }}, use: aggregate, with: {{ field: number, functions: [count, sum, max] }} }}
  b: {{ <<: *sums, from: b-drift, with: {{ field: number, functions: [median, max] }} }}
sinks:
  a-file: {{ from: a, file: a.jsonl }}
  b-file: {{ from: b, file: b.jsonl }}
  drift-file: {{ from: a-drift, file: drift.jsonl }}
  a-topic: {{ from: a, kafka: {{ brokers: '${{brokers}}', topic: {output}-a, key: id }} }}
  b-topic: {{ from: b, kafka: {{ brokers: '${{brokers}}', topic: {output}-b, key: id }} }}
",
        kafka.port,
        input.path("in.jsonl").display()
    ));
    ["a", "b"].iter().for_each(|sink| kafka.create_topic(&format!("{output}-{sink}"), 2, &[]));
    folder.write("extra/none", "");
    folder
}

fn kcat(kafka: &Service, arguments: &[&str]) -> Command {
    let mut kcat = Command::new("kcat");
    kcat.args(["-b", &format!("127.0.0.1:{}", kafka.port), "-q"]).args(arguments);
    kcat
}

/// Each output's rows for each key, once the run has reported every key's last window everywhere.
fn settled(
    run: Live,
    kafka: &Service,
    output: &str,
    folder: &Folder,
    total: u64,
) -> Vec<BTreeMap<String, Vec<Value>>> {
    let outputs = || {
        let topic =
            |sink| Outcome::of(&mut kcat(kafka, &["-C", "-e", "-t", &format!("{output}-{sink}")])).stdout;
        let file = |name| std::fs::read_to_string(folder.path(name)).unwrap_or_default();
        [file("a.jsonl"), file("b.jsonl"), topic("a"), topic("b"), file("drift.jsonl")]
            .map(|text| whole_lines(&text))
    };
    wait_until("the last windows are out", || {
        let is_last = |row: &&Value| row["number_max"].as_u64().unwrap() >= total - KEYS;
        outputs()[..4].iter().all(|rows| rows.iter().filter(is_last).count() >= 3 * KEYS as usize)
    });
    run.stop().succeeded();
    let by_key = |rows: &Vec<Value>| {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|row| keys.entry(row["id"].to_string()).or_default().push(row.clone()));
        keys
    };
    outputs().iter().map(by_key).collect()
}

#[test]
fn exactly_once_output_equals_an_undisturbed_runs() {
    let (kafka, input) = (Service::start("kafka", &[]), Folder::new());
    kafka.create_topic("in", 3, &[]);
    input.write("in.jsonl", "");
    let give = |numbers: Range<u64>| {
        let mut file = OpenOptions::new().append(true).open(input.path("in.jsonl")).unwrap();
        let lines = numbers.map(|number| {
            file.write_all((reading(number) + "\n").as_bytes()).unwrap();
            format!("k{}|{}", number % KEYS, reading(number))
        });
        publish(&mut kcat(&kafka, &["-P", "-t", "in", "-K", "|"]), lines);
    };
    let (disturbed, total) = (exactly_once(&kafka, "disturbed", &input), numbers_of(crashes()).start);
    for round in 0..crashes() {
        let mut run = start(&disturbed, round);
        // In every other round it is killed while it starts and recovers.
        if round % 2 == 0 {
            run.await_said("`topic` is reading");
        }
        thread::scope(|scope| {
            let giving = scope.spawn(|| give(numbers_of(round)));
            if restarts_broker(round) {
                giving.join().unwrap();
                kafka.kill();
                kafka.start_again();
            }
            kill_at_random(run, round);
        });
    }
    // An hour later, which closes every window before.
    give(total + 3600..total + 3600 + KEYS);

    let actual = settled(start(&disturbed, 0), &kafka, "disturbed", &disturbed, total);
    let calm = exactly_once(&kafka, "calm", &input);
    let expected = settled(start(&calm, 1), &kafka, "calm", &calm, total);
    assert_eq!(expected[4].values().map(Vec::len).sum::<usize>() as u64, total + KEYS);
    for (number, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        assert!(actual == expected, "output {number} differs");
    }
    assert!(disturbed.read("b.jsonl") == calm.read("b.jsonl"));
}
