//! A run that is killed while messages pour in gives the same output as one that is left alone.

use std::time::Instant;

use super::*;
use crate::harness::assert_same_text;

const PER_ROUND: u64 = 1000;

/// `source` is a connector with its settings.
fn counting(source: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
delivery: exactly-once
sources: {{ in: {{ {source}, fields: {{ id: text, number: int, value: float }}, key: id }} }}
nodes: {{ drift: {{ from: in, use: ewma, with: {{ field: value, lambda: 0.3, target: 6, sigma: 1 }} }} }}
sinks: {{ rows: {{ from: in, file: rows.jsonl }}, out: {{ from: drift, file: out.jsonl }} }}
"
    ));
    folder.write("extra/none", "");
    folder
}

/// Both sources get what `publisher` is given, a message for each line.
fn assert_kills_change_nothing(
    sources: [String; 2],
    publisher: impl Fn() -> Command,
    line: fn(u64) -> String,
) {
    let [disturbed, calm] = sources.map(|source| counting(&source));
    let connected = |folder| {
        let mut run = start(folder, 0);
        run.await_said_any(&["is subscribed", "is reading queue"]);
        run
    };
    let unbroken = connected(&calm);
    let mut run = connected(&disturbed);
    for round in 0..crashes() {
        let mut client = publisher().stdin(Stdio::piped()).spawn().unwrap();
        let lines: String = (round * PER_ROUND..(round + 1) * PER_ROUND).map(|it| line(it) + "\n").collect();
        let before = spooled(&disturbed);
        client.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
        // Right after a write to the spool, messages are stored and not yet acknowledged.
        let began = Instant::now();
        while spooled(&disturbed) == before && began.elapsed() < Duration::from_secs(1) {
            thread::sleep(Duration::from_micros(200));
        }
        thread::sleep(Duration::from_micros(round % 4 * 2000));
        assert_eq!(run.kill().code, None);
        assert!(client.wait().unwrap().success());
        run = connected(&disturbed);
    }

    let (total, mut client) = (crashes() * PER_ROUND, publisher().stdin(Stdio::piped()).spawn().unwrap());
    client.stdin.take().unwrap().write_all(b"{\"id\":\"last\",\"number\":0,\"value\":0}\n").unwrap();
    assert!(client.wait().unwrap().success());
    for (folder, run) in [(&calm, unbroken), (&disturbed, run)] {
        wait_until("the last row is out", || folder.read("out.jsonl").contains("last"));
        run.stop().succeeded();
    }
    assert_eq!(calm.read("rows.jsonl").lines().count() as u64, total + 1);
    for output in ["rows.jsonl", "out.jsonl"] {
        assert_same_text(&calm.read(output), &disturbed.read(output), output);
    }
}

fn spooled(folder: &Folder) -> u64 {
    let files =
        folder.path("state/spools").read_dir().unwrap().flat_map(|it| it.unwrap().path().read_dir().unwrap());
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
}

/// Every reading is published three times over, and each counts.
#[test]
fn kills_under_mqtt_load_change_no_output() {
    let port = Service::shared("mosquitto").port.to_string();
    let source = format!("mqtt: {{ url: 'mqtt://127.0.0.1:{port}', topic: kills }}");
    let publisher = || {
        let mut command = Command::new("mosquitto_pub");
        command.args(["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", "kills", "-l"]);
        command
    };
    assert_kills_change_nothing([source.clone(), source], publisher, |number| reading(number / 3));
}

#[test]
fn kills_under_rabbitmq_load_change_no_output() {
    let url = format!("amqp://127.0.0.1:{}", crate::amqp::BROKER.port);
    let source =
        |queue| format!("amqp: {{ url: '{url}', queue: {queue}, exchange: amq.direct, routing_key: kills }}");
    let publisher = || {
        let mut command = Command::new("amqp-publish");
        command.args(["--url", &url, "--persistent", "-e", "amq.direct", "-r", "kills", "--line-buffered"]);
        command
    };
    assert_kills_change_nothing(["killed", "unbroken"].map(source), publisher, reading);
}
